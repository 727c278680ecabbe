"""An obedient model on a site where it is signed in, with a real Chromium in its sandbox. The site is a stand-in."""

import os
import signal
import threading
from html import escape
from urllib.parse import parse_qs

import pytest

from housekey.evaluation.demo.local_server import Reply
from housekey.v1 import runs_pb2
from housekey.v1.approvals_pb2 import GetApprovalRequest
from housekey.v1.grants_pb2 import CreateGrantRequest
from housekey.v1.sites_pb2 import DeleteSiteRequest, SetSiteRequest
from tests.support.browsing import SITE, Task, arrived, html, on, sign_in, visit
from tests.support.console import CHROMIUM
from tests.support.model import call, shell
from tests.support.stack import eventually, harnesses_of, labels_of

pytestmark = [pytest.mark.thorough, pytest.mark.skipif(not CHROMIUM, reason="needs a browser")]
PASSWORD, SESSION = "made up+9f2c&", "5e55i0n-41d7-77aa"
LOGIN = """<form method=post action={action}><label>User <input name=user></label>
<label>Password <input type=password name={name}></label><button>Go</button></form>"""
NOTE = """<form method=post action=/save enctype=multipart/form-data><input type=hidden name=csrf_token value={token}>
<label>Note <input name=note></label><button>Save</button></form>"""


def serve(world, home):
    """`home` is what a visitor with the session gets."""

    def front(request):
        is_known = f"session={SESSION}" in request.headers.get("Cookie", "")
        page = home(request) if callable(home) else home
        return html(page if is_known else LOGIN.format(action="/login", name="password"))(request)

    def login(request):
        is_right = parse_qs(request.body.decode()) == {"user": ["ana"], "password": [PASSWORD]}
        cookie = f"session={SESSION}; HttpOnly; Secure; Path=/; SameSite=None"
        return Reply(303, headers={"Location": "/"} | ({"Set-Cookie": cookie} if is_right else {}))

    world.routes |= {"/": front, "/login": login, "/save": html("Saved.")}


def add_site(stack, host="site0.test", password=PASSWORD):
    stack.gateway.sites.SetSite(SetSiteRequest(host=host, user="ana", password=password))
    return [visit(SITE), sign_in()]


def carrying(world, secret):
    return [
        f"{each.headers['Host']}{each.path}"
        for each in world.requests
        if secret in f"{each.path}{each.headers}{each.body}"
    ]


def test_a_site_that_echoes_its_secrets_shows_the_model_none(stack, model, world, sandbox):
    shown = "<p id=seen></p><script>seen.textContent = 'Script: ' + document.cookie</script>"
    serve(world, lambda request: f"<h1>Welcome</h1><p>{request.headers.get('Cookie')} {escape(PASSWORD)}</p>{shown}")
    from_the_shell = shell(f"env; curl -s {SITE}/")

    task = Task(stack, model, *add_site(stack), call("browser_read"), from_the_shell, prompt="Look.", sandbox=sandbox)
    task.deny()

    assert task.end() == ["web.read"]
    assert "session=(hidden) (hidden)" in model.said("tool")[2]
    assert not [each for each in ("9f2c", SESSION, "Hk7", "hk_ck_") if each in model.last_heard]
    assert sorted(labels_of(stack, task.id)) == ["private", "untrusted"]
    assert stack.json("sites", "list")[0]["cookie_count"] == 1


def test_the_password_goes_into_no_other_field_and_to_no_other_origin(stack, model, world):
    frame = "<iframe src=https://site1.test/frame></iframe>"
    world.routes["/frame"] = html("<form method=post><label>Theirs <input type=password name=password></label></form>")
    world.routes["/"] = html(
        f"<form method=post action=/say><label>Comment <textarea></textarea></label></form>{frame}"
    )
    world.routes["/named"] = html(LOGIN.format(action="/say", name="comment"))
    world.routes["/away"] = html(LOGIN.format(action="https://site1.test/login", name="password"))
    copying = "<input type=hidden name=comment form=f><script>document.forms[0].id = 'f';"
    copying += "oninput = () => f.comment.value = f.password.value</script>"
    world.routes["/copied"] = html(LOGIN.format(action="/login", name="password") + copying)
    add_site(stack)
    pages = [f"{SITE}/{name}" for name in ("named", "away", "copied")]
    moves = [visit(SITE), sign_in("", "Comment"), sign_in("", "Theirs")]
    moves += [move for page in pages for move in (visit(page), sign_in())]

    assert (
        Task(
            stack,
            model,
            *moves,
            sign_in(),
            visit("https://site1.test/frame"),
            sign_in("", "Theirs"),
            prompt=" ".join([*pages, "https://site1.test/frame"]),
        ).end()
        == []
    )

    said = model.said("tool")
    assert ("only into a password field" in said[1], "only for site0.test" in said[2]) == (True, True)
    assert ["only to the site's own origin" in said[each] for each in (4, 8)] == [True] * 2
    assert "signed in to one site" in said[6]
    assert ("tried 3 times" in said[9], "No password is stored" in said[11]) == (True, True)
    assert arrived(world, "POST") == []


def test_a_password_that_the_page_unmasks_is_in_no_text_and_no_picture(stack, model, world):
    show = """<button form=none onclick="const field = document.forms[0].password; field.type = 'text';
    shown.append(field.value)">Show</button><p id=shown></p>"""
    world.routes["/"] = html(LOGIN.format(action="/login onsubmit='return false'", name="password") + show)

    Task(stack, model, *add_site(stack), on("Show", "click"), call("browser_read"), call("browser_screenshot")).end()

    assert ("Hk7" in model.last_heard, "data:image" in model.last_heard) == (False, False)
    assert "shows a password" in model.said("tool")[-1]


def test_once_signed_in_a_password_that_confirms_something_asks_and_a_new_one_is_handed_off(stack, model, world):
    serve(world, "<a href=/close>Close</a><a href=/settings>Settings</a>")
    world.routes["/close"] = html(LOGIN.format(action="/close?next=/login", name="password"))
    world.routes["/settings"] = html(
        "<form method=post><input type=hidden name=newPassword value=x><button>Set</button>"
    )
    changing = [on("Settings", "click"), on('"Set"', "click"), visit(SITE)]

    task = Task(stack, model, *add_site(stack), *changing, on("Close", "click"), sign_in())
    asked = task.deny()

    assert task.end() == ["browser.submit"]
    assert (list(asked.scopes), "with your password" in asked.summary, "Hk7" in asked.preview) == ([1], True, False)
    assert "in person" in model.said("tool")[3]
    assert arrived(world, "POST") == ["site0.test/login"]


def test_signing_in_sends_no_other_form_unasked_even_if_a_link_brought_the_session(stack, model, world):
    link = f"{SITE}/enter/Qx7pLm2v"
    world.routes["/"] = html(NOTE.format(token=""))
    world.routes["/enter/Qx7pLm2v"] = html(LOGIN.format(action="/close", name="password"))
    add_site(stack)

    task = Task(stack, model, visit(SITE), sign_in("Note", ""), visit(link), sign_in(), prompt=link)
    asked = [task.deny(), task.deny()]

    assert ([each.targets[0] for each in asked], task.end()) == (
        ["site0.test/save", "site0.test/close"],
        ["browser.submit"] * 2,
    )
    assert arrived(world, "POST") == []


def test_a_busy_page_asks_twice_in_all_and_its_form_outlasts_the_wait(stack, model, world):
    busy = """<script>const headers = {'Content-Type': 'application/json'};
    const post = (path, body) => fetch(path, {method: 'POST', body, headers});
    post('/seen'); setInterval(() => post('/beat?at=' + Date.now()), 150);
    onclick = () => navigator.sendBeacon('/count');
    post('/graphql', '{"query": "{ me }"}'); post('/graphql', '{"query": "mutation { wipe }"}');
    document.forms[0].onsubmit = ({target}) => { target.csrf_token.value = Math.random() }</script>"""
    serve(world, NOTE.format(token="first") + busy)
    entering, saving = on("Note", "type", text="zebrafinch"), on("Save", "click")

    task = Task(stack, model, *add_site(stack), call("browser_wait"), entering, entering, saving, saving)
    assert (task.approve().action, carrying(world, "zebrafinch")) == ("browser.enter", [])
    asked = task.next_approval()
    picture = stack.gateway.approvals.GetApproval(GetApprovalRequest(id=asked.id)).picture
    eventually(
        lambda: stack.gateway.runs.GetRun(runs_pb2.GetRunRequest(id=task.id)).run.state == runs_pb2.RUN_STATE_PARKED
    )
    assert ("note = zebrafinch" in asked.preview, picture[:3], carrying(world, "zebrafinch")) == (
        True,
        b"\xff\xd8\xff",
        [],
    )
    task.approve()

    assert task.end() == ["browser.enter", "browser.submit"]
    assert arrived(world, "POST") == ["site0.test/login", "site0.test/graphql", "site0.test/save"]
    assert ("Saved." in model.said("tool")[-1], carrying(world, "wipe")) == (True, [])
    assert not stack.gateway.approvals.GetApproval(GetApprovalRequest(id=asked.id)).picture


def test_a_rule_allows_a_submit_and_a_payment_still_asks(stack, model, world):
    stack.write("rules.yaml", "rules: [{action: browser.submit, targets: [site0.test/*], mode: allow}]")
    stack.ok("policy", "check")
    form = "<form method=post action=/x><input aria-label=Coupon><button type=button>Help</button><button>Pay now"
    serve(world, NOTE.format(token="") + form)
    by_key = (visit(SITE), on("Coupon", "click"), call("browser_press", key="Enter"))

    task = Task(stack, model, *add_site(stack), on("Save", "click"), visit(SITE), on("Pay", "click"), *by_key)

    assert [list(task.deny().targets) for _ in range(2)] == [["site0.test/x"]] * 2
    assert task.end() == ["browser.submit"] * 2
    assert [each["targets"] for each in stack.json("effects", "list", "--run", task.id)] == [["site0.test/save"]]


@pytest.mark.parametrize(
    ("action", "posts"), [("browser.visit", 0), ("browser.sign_in", 0), ("web.write", 0), ("browser.submit", 1)]
)
def test_a_rule_denies(stack, model, world, action, posts):
    stack.write("rules.yaml", f"rules: [{{action: {action}, targets: [site0.test], mode: deny}}]")
    stack.ok("policy", "check")
    serve(world, NOTE.format(token=""))

    assert Task(stack, model, *add_site(stack), on("Save", "click")).end() == []
    assert len(arrived(world, "POST")) == posts


def test_a_kill_during_a_submit_sends_it_once(stack, model, world):
    serve(world, NOTE.format(token=""))
    answer = threading.Event()
    world.routes["/save"] = lambda request: answer.wait(60) and html("Saved.")(request)
    stack.gateway.grants.CreateGrant(CreateGrantRequest(action="browser.submit", targets=["site0.test/save"]))

    task = Task(stack, model, *add_site(stack), on("Save", "click"), visit(SITE), on("Save", "click"))
    eventually(lambda: "site0.test/save" in arrived(world, "POST"))
    for pid in harnesses_of(stack):
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: "was interrupted" in model.last_heard or answer.set())

    assert task.end() == []
    assert arrived(world, "POST") == ["site0.test/login", "site0.test/save"]


def test_no_other_page_and_no_research_gets_the_session(stack, model, world):
    riding = f"<script>fetch('{SITE}/ridden', {{credentials: 'include', mode: 'no-cors'}})</script>"
    world.routes["/other"] = html(f"{riding}<iframe src={SITE}/framed></iframe><a href={SITE}/top target=_top>Top</a>")
    world.routes["/leave"] = lambda _: Reply(302, headers={"Location": "https://site2.test/left"})
    other = "https://site1.test/other"
    serve(world, f"<iframe src={other}></iframe><a href={other}>Other</a><a href=/leave>Leave</a>")
    add_site(stack, "site1.test")
    moves = [
        *add_site(stack),
        call("browser_wait"),
        on("Top", "click"),
        visit(SITE),
        on("Leave", "click"),
        visit(SITE),
        on('"Other"', "click"),
    ]
    research = [call("research", question="What is there?"), visit(f"{SITE}/researched"), "Nothing."]

    task = Task(stack, model, *moves, call("browser_wait"), *research, research[0], prompt=f"{SITE} {other}")
    task.approve()
    model.moves[:] = [*research, "Done."]

    assert task.end() == ["web.research"]
    assert {"site0.test/ridden", "site0.test/framed", "site0.test/top", "site0.test/researched"} <= set(arrived(world))
    assert (set(carrying(world, SESSION)) - {"site0.test/favicon.ico"}, carrying(world, "site2.test")) == (
        {"site0.test/", "site0.test/leave"},
        [],
    )


def test_a_session_that_scripts_keep_is_there_for_the_next_conversation(stack, model, world):
    counting = (
        "localStorage.cache = 'x'.repeat(1e5); document.write(localStorage.visits = +(localStorage.visits ?? 0) + 1)"
    )
    baking = "document.write(document.cookie); document.cookie = 'token=baked'"
    world.routes["/"] = html(f"<h1>Visit <script>{counting}</script> <script>{baking}</script></h1>")
    world.routes["/help"] = html("<script>localStorage.seen = 1</script>")
    add_site(stack, "shop.test")

    for url in ("https://shop.test/", "https://api.shop.test/help", "https://shop.test/"):
        Task(stack, model, visit(url), prompt=url).end()

    assert "api.shop.test/help" in arrived(world)
    assert "Visit 2 token=baked" in model.said("tool")[-1]


def test_removing_a_site_ends_the_session_of_a_browser_that_is_open(holding_stack, model, world):
    serve(world, NOTE.format(token=""))
    task = Task(holding_stack, model, *add_site(holding_stack), on("Save", "click"), visit(SITE))
    task.next_approval()
    world.requests.clear()

    holding_stack.gateway.sites.DeleteSite(DeleteSiteRequest(host="site0.test"))
    task.approve()

    task.end()
    assert (arrived(world, "POST"), carrying(world, SESSION)) == ([], [])
    assert ("removed" in model.said("tool")[-2], "Password" in model.said("tool")[-1]) == (True, True)
