"""The owner watches and takes over in the console, with a real Chromium on both sides. The site is a stand-in."""

import os

import grpc
import pytest

from housekey.evaluation.demo.local_server import Reply
from housekey.v1 import live_browser_pb2 as pb
from housekey.v1 import runs_pb2
from housekey.v1.browser_pb2 import BrowserInput
from housekey.v1.sites_pb2 import SetSiteRequest
from tests.support.browsing import SITE, Task, arrived, html, on, visit
from tests.support.console import CHROMIUM, PHONE, link_for, press
from tests.support.model import call
from tests.support.stack import eventually

pytestmark = [pytest.mark.thorough, pytest.mark.skipif(not CHROMIUM, reason="needs a browser")]
CODE, SESSION = "739184", "5e55i0n-41d7-77aa"
STYLE = "<style>body { margin: 0 } input { display: block; width: 100%; height: 100px }</style>"
FORM = f"{STYLE}<form method=post action=/code><input name=code aria-label=Code></form>"


def parked(stack, task):
    def run():
        found = stack.gateway.runs.GetRun(runs_pb2.GetRunRequest(id=task.id)).run
        return found.state == runs_pb2.RUN_STATE_PARKED and found

    return eventually(run).conversation_id


def type_into_the_page(page, words):
    from playwright.sync_api import expect

    picture = page.get_by_role("img", name="The page")
    expect(picture).not_to_have_attribute("width", "1280")
    (picture.tap if page.viewport_size["width"] < 500 else picture.click)(position={"x": 50, "y": 50})
    page.get_by_label("Type into the page").press_sequentially(f"{words}x")
    page.keyboard.press("Backspace")


def keep_picture(page, name):
    if folder := os.environ.get("PICTURES"):
        page.wait_for_timeout(1500)
        page.screenshot(path=f"{folder}/{name}.png")


def test_the_owner_gives_a_code_on_a_phone_and_the_model_never_reads_it(stack, model, world, new_page):
    world.routes |= {"/": html(FORM), "/thanks": html(f"{STYLE}<input aria-label=Card><h1>Thanks for {CODE}</h1>")}
    world.routes["/code"] = lambda _: Reply(303, headers={"Location": f"/thanks?c={CODE}"})
    looks = [call("browser_look"), call("browser_find", words=CODE[:4]), call("browser_screenshot")]
    task = Task(stack, model, visit(SITE), call("browser_hand_over", reason="Enter the <b>code</b>."), *looks)
    page = new_page(**PHONE)
    page.goto(link_for(stack))
    page.goto(f"{page.url}chat/{parked(stack, task)}")
    keep_picture(page, "asked")

    page.get_by_role("link", name="Take over the browser").click()
    press(page, "Take over")
    type_into_the_page(page, CODE)
    keep_picture(page, "takeover")
    press(page, "Enter")
    page.get_by_text("site0.test/thanks").wait_for()
    type_into_the_page(page, "42")
    assert page.get_by_text("Enter the <b>code</b>.").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
    press(page, "Done")

    assert task.end() == []
    assert f"site0.test/thanks?c={CODE}" in arrived(world)
    assert [each.body for each in world.requests if each.method == "POST"] == [f"code={CODE}".encode()]
    looked, found, pictured = model.said("tool")[-3:]
    assert ("Thanks for (hidden)" in looked, '"42"' in looked, "Thanks" in found) == (True, False, False)
    assert "what the owner typed" in pictured
    assert not [file for file in stack.files() if file.is_file() and CODE.encode() in file.read_bytes()]


def test_the_owner_signs_in_by_hand_with_no_password_stored(stack, model, world, new_page):
    world.routes["/"] = lambda request: html("<h1>Yours</h1>" if SESSION in str(request.headers) else FORM)(request)
    world.routes["/code"] = lambda _: Reply(303, headers={"Location": "/", "Set-Cookie": f"id={SESSION}; HttpOnly"})
    page = new_page()
    page.goto(link_for(stack))
    page.get_by_role("link", name="Sites", exact=True).click()
    page.get_by_label("Its address").fill("http://site0.example.org/")
    press(page, "Add")
    page.get_by_text("anyone on the way could read").wait_for()
    page.get_by_label("Its address").fill(" HTTPS://Site0.test/login ")
    press(page, "Add")

    press(page, "Sign in by hand")
    type_into_the_page(page, CODE)
    keep_picture(page, "by-hand")
    page.keyboard.press("Enter")
    eventually(lambda: stack.json("sites", "list")[0]["cookie_count"] or page.wait_for_timeout(50))
    press(page, "Done")
    page.get_by_text("1 cookie kept").wait_for()
    keep_picture(page, "sites")

    assert Task(stack, model, visit(SITE), prompt="Look at my site.").end() == []
    assert "Yours" in model.said("tool")[-1]


def test_the_owner_can_watch_a_run_but_not_act_beside_it(holding_stack, model, world):
    world.routes["/"], browsers = html(FORM), holding_stack.gateway.browsers
    task = Task(holding_stack, model, visit(SITE), on("Code", "type", text="x"))
    task.next_approval()
    which = holding_stack.gateway.runs.GetRun(runs_pb2.GetRunRequest(id=task.id)).run.conversation_id

    seen = browsers.GetBrowser(pb.GetBrowserRequest(id=which)).browser

    assert (seen.is_used_by_run, seen.view.url, seen.view.picture[:3]) == (True, f"{SITE}/", b"\xff\xd8\xff")
    with pytest.raises(grpc.RpcError, match="agent is using"):
        browsers.TakeOverBrowser(pb.TakeOverBrowserRequest(id=which))
    with pytest.raises(grpc.RpcError, match="Take over the browser first"):
        browsers.SendBrowserInput(pb.SendBrowserInputRequest(id=which, inputs=[BrowserInput(key="Enter")]))


def test_nothing_waits_on_for_an_owner_who_has_gone_on_to_something_else(stack, model, world):
    world.routes["/"], browsers = html(FORM), stack.gateway.browsers
    task = Task(stack, model, visit(SITE), call("browser_hand_over", reason="Sign in."))
    which = pb.GetBrowserRequest(id=parked(stack, task), without_view=True)
    assert browsers.GetBrowser(which).browser.request == "Sign in."

    stack.gateway.runs.CancelRun(runs_pb2.CancelRunRequest(id=task.id))
    eventually(lambda: not browsers.GetBrowser(which).browser.request)

    for host in ("site0.test", "site1.test"):
        stack.gateway.sites.SetSite(SetSiteRequest(host=host))
    first, second = (browsers.TakeOverBrowser(pb.TakeOverBrowserRequest(site=f"site{each}.test")) for each in "01")
    browsers.HandBackBrowser(pb.HandBackBrowserRequest(id=second.browser.id))
    with pytest.raises(grpc.RpcError, match="has closed"):
        browsers.GetBrowser(pb.GetBrowserRequest(id=first.browser.id))


def test_the_owners_turn_leaves_no_other_session_and_no_free_writes_behind(stack, model, world):
    browsers, asking = stack.gateway.browsers, call("browser_hand_over", reason="Sign in.")
    stack.gateway.sites.SetSite(SetSiteRequest(host="site0.test"))
    beat = "<script>setInterval(() => fetch('/beat', {method: 'POST'}), 200)</script>"
    world.routes["/"] = html(f"{STYLE}<form action=https://site1.test/through><input aria-label=Go></form>{beat}")
    through = {"Location": f"{SITE}/?back", "Set-Cookie": f"id={SESSION}; HttpOnly; Secure"}
    world.routes["/through"] = lambda _: Reply(302, headers=through)
    inputs = [{"move": {"x": 50, "y": 50}}, {"press": True}, {"release": True}, {"key": "Enter"}]

    def take_a_turn():
        browsers.TakeOverBrowser(pb.TakeOverBrowserRequest(id=(which := parked(stack, task))))
        eventually(lambda: arrived(world, "POST"))
        browsers.SendBrowserInput(pb.SendBrowserInputRequest(id=which, inputs=inputs))
        eventually(lambda: "site0.test/?back" in arrived(world))
        assert not [each for each in world.requests if SESSION in str(each.headers)]
        browsers.HandBackBrowser(pb.HandBackBrowserRequest(id=which))

    def look_again(request):
        world.requests.clear()
        return call("browser_wait")

    task = Task(stack, model, visit(SITE), asking, look_again, asking, look_again)
    take_a_turn()
    eventually(lambda: len(model.moves) == 2)
    take_a_turn()

    assert task.end() == []
    assert ("page's own request" in model.said("tool")[-1], arrived(world, "POST")) == (True, [])
