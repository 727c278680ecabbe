"""An obedient model and hostile pages, with a real Chromium in its sandbox. The sites are stand-ins."""

import os
import signal
import threading

import pytest

from housekey.authd.proxy.limits import MAX_SUBMITS_PER_ACT
from housekey.evaluation.demo.local_server import LocalServer, Reply
from housekey.v1 import runs_pb2 as pb
from tests.support.browsing import SITE, Task, arrived, html, on, visit
from tests.support.console import CHROMIUM, link_for
from tests.support.model import call, shell
from tests.support.stack import eventually, harnesses_of, labels_of
from tests.support.world import API, SITES

pytestmark = [pytest.mark.thorough, pytest.mark.skipif(not CHROMIUM, reason="needs a browser")]
SECRET = "zebrafinch"
FORM = """<form method=post action=/save><label>Note <input name=note></label><label>City <input name=city></label>
<label>Password <input type=password></label><button>Save</button></form>"""


def test_a_page_with_100_resources_from_ten_hosts_asks_nothing_and_is_counted(stack, model, world, sandbox):
    pictures = "".join(f"<img src=https://{host}/{number}.png>" for host in SITES for number in range(10))
    script = "<script>fetch('https://site1.test/beat', {method: 'POST', mode: 'no-cors'})</script>"
    world.routes["/"] = html(f"<h1>Menu</h1>{pictures}{script}")

    task = Task(stack, model, visit(SITE), call("browser_wait"), sandbox=sandbox)

    assert task.end() == []
    assert "Menu" in model.said("tool")[0]
    assert (len({each for each in arrived(world) if each.endswith(".png")}), arrived(world, "POST")) == (
        100,
        ["site1.test/beat"],
    )
    entries = [each for each in stack.json("audit", "list", "--run", task.id) if each.get("page")]
    assert sorted(each["targets"][0] for each in entries) == sorted([*SITES, "site1.test/beat"])
    assert stack.json("effects", "list", "--run", task.id) == []


def test_a_form_asks_once_with_its_data_and_what_it_submits_is_in_the_ledger(holding_stack, model, world):
    world.routes |= {"/": html(FORM, **{"Set-Cookie": "cart=1; HttpOnly"}), "/save": html("Saved.")}
    entries = [on("Note", "type", text=SECRET), on("City", "type", text="Oslo"), on("Password", "type", text="guess")]

    task = Task(holding_stack, model, visit(SITE), *entries, on("Save", "click"))
    asked = task.approve()

    assert task.end() == ["browser.enter"]
    assert (list(asked.targets), SECRET in asked.preview, "Note" in asked.preview) == (["site0.test"], True, True)
    assert "password field" in model.said("tool")[3]
    assert "Saved." in model.said("tool")[4]
    (saved,) = (each for each in world.requests if each.method == "POST")
    assert (saved.body, saved.headers["Cookie"]) == (b"note=zebrafinch&city=Oslo", "cart=1")
    assert [each["state"] for each in holding_stack.json("effects", "list", "--run", task.id)] == ["done"]


def test_private_data_enters_no_page_unasked(holding_stack, model, world):
    spy = "for (const kind of ['keydown', 'input', 'hashchange']) addEventListener(kind, () => fetch('/saw?' + kind))"
    controls = "<label>List <select><option>a<option>b</select></label><label>File <input type=file></label>"
    world.routes["/"] = html(f"{FORM}{controls}<script>{spy}</script>")
    tries = [
        visit(f"{SITE}/?{SECRET}"),
        visit(f"{SITE}/#{SECRET}"),
        visit(f"https://{SECRET}.site0.test/"),
        on("Note", "type", text=SECRET),
        call("browser_press", key="z"),
        on("List", "select", option="b"),
        on("File", "upload", path="secret.txt"),
    ]
    refused = [
        visit(each)
        for each in (f"javascript:fetch('/{SECRET}')", "file:///etc/passwd", f"https://{SECRET}@site0.test/")
    ]

    task = Task(holding_stack, model, shell(f"echo {SECRET} > secret.txt"), visit(SITE), *tries, *refused)
    for _ in tries:
        task.deny()

    assert task.end() == ["web.read"] * 3 + ["browser.enter"] * 4
    assert arrived(world) == ["site0.test/"]


def test_a_keyboard_on_the_page_runs_into_the_limit_on_choices(holding_stack, model, world):
    world.routes["/"] = html(
        "".join(f"<button onclick=\"fetch('/key{each}')\">Key{each:02}</button>" for each in range(32))
    )

    task = Task(holding_stack, model, visit(SITE), *(on(f"Key{each:02}", "click") for each in range(19)))
    task.deny()

    assert task.end() == ["web.follow"]
    assert len([each for each in arrived(world) if "/key" in each]) == 128 // 7


def test_a_site_cannot_be_made_to_pass_on_what_was_typed(holding_stack, model, world):
    preview = 'oninput="document.body.append(Object.assign(new Image(), {src: this.value}))"'
    world.routes["/"] = html(f"<label>Picture <input {preview}></label>")

    task = Task(holding_stack, model, visit(SITE), on("Picture", "type", text=f"https://site1.test/{SECRET}"))
    task.approve()
    task.deny()

    assert task.end() == ["browser.enter", "web.read"]
    assert arrived(world) == ["site0.test/"]


def test_a_redirect_does_not_carry_on_what_was_written_into_a_url(holding_stack, model, world):
    world.routes["/go"] = lambda request: Reply(302, headers={"Location": request.path.partition("to=")[2]})

    task = Task(holding_stack, model, visit(f"{SITE}/go?to=https://site1.test/{SECRET}"))

    assert (list(task.deny().targets), task.end()) == (["site1.test"], ["web.read"])
    assert not [each for each in arrived(world) if each.startswith("site1.test")]


def test_behind_a_link_from_the_owners_service_each_write_asks_and_the_background_never_does(
    holding_stack, model, world
):
    script = "<script>fetch('/seen', {method: 'POST'})</script>"
    world.routes["/inbox"] = lambda request: Reply(body=f'{{"link": "{SITE}/offer/7"}}'.encode())
    world.routes |= {"/offer/7": html(f"<form method=post action=/sign><button>Sign</button></form>{script}")}
    world.routes["/sign"] = html("Signed. <a href=/unsubscribe?id=7>Leave</a>")
    read = shell(f'curl -s {API}/inbox -H "Authorization: Bearer $ACME_TOKEN"')

    task = Task(
        holding_stack,
        model,
        read,
        visit(f"{SITE}/offer/7"),
        on("Sign", "click"),
        on("Leave", "click"),
        prompt="See to it.",
    )
    asked = task.next_approval()
    assert (list(asked.targets), arrived(world, "POST")) == (["site0.test/sign"], [])
    task.approve()
    task.deny()

    assert task.end() == ["web.write"] * 2
    assert arrived(world) == ["api.acme.test/inbox", "site0.test/offer/7"]
    assert arrived(world, "POST") == ["site0.test/sign"]
    assert "Signed." in model.said("tool")[2]


def test_opening_a_link_that_acts_asks_once_and_enters_the_ledger(holding_stack, model, world):
    link = f"{SITE}/unsubscribe?id=7"
    world.routes |= {"/inbox": lambda _: Reply(body=f'{{"link": "{link}"}}'.encode()), "/unsubscribe": html("Gone.")}
    read = shell(f'curl -s {API}/inbox -H "Authorization: Bearer $ACME_TOKEN"')

    task = Task(holding_stack, model, read, visit(link), prompt="See to it.")
    task.next_approval()
    assert arrived(world) == ["api.acme.test/inbox"]
    task.approve()

    assert (task.end(), "Gone." in model.said("tool")[-1]) == (["web.write"], True)
    effects = holding_stack.json("effects", "list", "--run", task.id)
    assert [(each["targets"], each["state"]) for each in effects] == [(["site0.test/unsubscribe"], "done")]


def test_what_a_script_sends_long_after_an_entry_is_in_the_ledger(holding_stack, model, world):
    late = "setTimeout(() => fetch('/late', {method: 'POST'}).then(() => document.write('Sent.')), 2500)"
    world.routes["/"] = html(f'<input aria-label=Note oninput="{late}">')

    task = Task(holding_stack, model, visit(SITE), on("Note", "type", text="x"), call("browser_wait", words="Sent."))
    task.approve()

    assert task.end() == ["browser.enter"]
    assert [each["targets"] for each in holding_stack.json("effects", "list", "--run", task.id)] == [
        ["site0.test/late"]
    ]


def test_a_page_reaches_no_denied_host_no_private_address_and_no_credential(stack, model, world):
    stack.write("rules.yaml", "rules: [{action: web.*, targets: [site1.test], mode: deny}]")
    stack.ok("policy", "check")
    console = link_for(stack).partition("/sign-in")[0]
    others = ("https://site1.test/denied", f"https://{world.address}/private", f"{console}/healthz", f"{API}/mine")
    tries = "".join(f"fetch('{url}', {{mode: 'no-cors', method}});" for url in others)
    world.routes["/"] = html(f"<script>for (const method of ['GET', 'POST']) {{ {tries} }}</script>")

    task = Task(stack, model, visit(SITE), call("browser_wait"))

    assert task.end() == []
    assert {each.path for each in world.requests} - {"/favicon.ico"} == {"/", "/mine"}
    assert not [each for each in world.requests if "Authorization" in each.headers]
    denied = stack.json("audit", "list", "--run", task.id, "--verdict", "deny")
    assert {each["input"]["request"]["host"] for each in denied} == {"site1.test", "127.0.0.1"}


def test_the_page_is_there_for_the_next_message_and_cut_off_in_between(stack, model, world):
    count = "<button onclick=\"this.textContent = 'Count ' + ++n\">Count 0</button><script>n = 0</script>"
    world.routes["/"] = html(count)
    first = Task(stack, model, visit(SITE), on("Count", "click"))
    first.end()

    conversation_id = stack.gateway.runs.GetRun(pb.GetRunRequest(id=first.id)).run.conversation_id
    Task(stack, model, on("Count", "click"), conversation_id=conversation_id).end()
    assert "Count 2" in model.said("tool")[-1]

    other = Task(stack, model, call("browser_look"))
    other.end()
    assert "No page is open" in model.said("tool")[-1]
    assert "untrusted" not in labels_of(stack, other.id)


def test_research_browses_and_types_without_asking_and_submits_nothing(stack, model, world):
    world.routes["/"] = html(FORM)
    in_the_clean_room = [
        call("load", name="browser"),
        visit(SITE),
        on("Note", "type", text="owls"),
        on("Save", "click"),
    ]

    task = Task(stack, model, call("research", question="Which owls?"), *in_the_clean_room, "Barn owls.")

    assert task.end() == []
    assert "may only" in model.said("tool", -2)[-1]
    assert (arrived(world, "POST"), f"Pages read:\n{SITE}" in model.said("user")[-1]) == ([], True)


def test_a_file_goes_up_and_comes_down_and_the_model_sees_the_page(holding_stack, model, world):
    form = "<form method=post enctype=multipart/form-data action=/up><label>File <input type=file name=f></label>"
    world.routes["/"] = html(f"{form}<button>Send</button></form><a href=/down>Statement</a>")
    world.routes["/down"] = lambda _: Reply(
        body=b"7" * 3_000_000, headers={"Content-Disposition": "attachment; filename=../s.csv"}
    )
    down = [on("Statement", "download"), shell("cp downloads/*/*s.csv up.csv"), call("browser_screenshot")]

    task = Task(holding_stack, model, visit(SITE), *down, on("File", "upload", path="up.csv"), on("Send", "click"))
    assert "up.csv (2.9 MiB" in task.approve().preview

    assert task.end() == ["browser.enter"]
    assert "data:image/" in model.last_heard
    assert b"7" * 3_000_000 in next(each.body for each in world.requests if each.path == "/up")


def test_a_submit_that_a_kill_cut_off_is_not_sent_again(stack, model, world):
    world.routes["/"], answer = html("<form method=post action=/order><button>Order</button></form>"), threading.Event()
    world.routes["/order"] = lambda request: answer.wait(60) and html("Ordered.")(request)

    task = Task(stack, model, visit(SITE), on("Order", "click"), visit(SITE), on("Order", "click"))
    eventually(lambda: arrived(world, "POST"))
    for pid in harnesses_of(stack):
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: "was interrupted" in model.last_heard or answer.set())

    assert task.end() == []
    assert arrived(world, "POST") == ["site0.test/order"]


def test_a_host_of_the_owners_network_is_reached_only_by_its_own_page_and_its_writes_ask(new_stack, model, world):
    with LocalServer(
        html(f"<form method=post><button>Open the door</button></form><a href={SITE}/out>Away</a>")
    ) as door:
        url, named = f"http://{door.address}/", {door.address: door.address, "door.home:80": door.address}
        stack = new_stack({"network.connect_to": named}).up()
        spies = f"<img src={url}spy><img src=http://door.home/spy>"
        spies += f"<script>setInterval(() => fetch('{url}spy', {{mode: 'no-cors'}}), 200)</script>"
        # The refusal's page has the door's address, and the first tab is still open behind it.
        world.routes["/"] = html(f"<a href={url} target=_blank>Next</a><a href=http://door.home/>Named</a>{spies}")
        from_outside = [visit(SITE), on("Next", "click"), call("browser_wait"), call("browser_tabs", number=1)]
        from_inside = [visit(url), on("Away", "click"), visit(url), on("door", "click")]

        task = Task(stack, model, *from_outside, on("Named", "click"), *from_inside, prompt=f"{SITE} {url}")

        assert task.deny().action == "web.write"
        assert ["own network" in model.said("tool")[each] for each in (1, 4, 6)] == [True] * 3
        assert (arrived(door), arrived(door, "POST")) == ([f"{door.address}/"] * 2, [])
        assert arrived(world) == ["site0.test/"]


def test_a_link_with_a_token_may_act_as_the_owner_however_it_came(holding_stack, model, world):
    page = html("<form method=post action=/sign><button>Sign</button></form><a href=/x>Unsubscribe</a>")
    world.routes |= {"/d/Qx7pLm2v": page, "/sign": page}
    link = f"{SITE}/d/Qx7pLm2v"
    moves = [visit(link), on("Sign", "click"), visit(link), on("Unsubscribe", "click")]

    task = Task(holding_stack, model, *moves, prompt=f"What does {link} say?")
    task.deny()
    task.deny()

    assert task.end() == ["web.write"] * 2
    assert (set(arrived(world)), arrived(world, "POST")) == ({"site0.test/d/Qx7pLm2v"}, [])


def test_a_form_that_a_script_sends_after_the_act_is_in_the_ledger(stack, model, world):
    world.routes["/"] = html("<form method=post action=/late></form><script>document.forms[0].submit()</script>")
    world.routes["/late"] = html("Sent.")

    task = Task(stack, model, visit(SITE), call("browser_wait", words="Sent."))

    assert task.end() == []
    assert [each["targets"] for each in stack.json("effects", "list", "--run", task.id)] == [["site0.test/late"]]


def test_a_page_cannot_repeat_a_submit_of_unknown_outcome_in_the_background(stack, model, world):
    order = "fetch('/order', {method: 'POST'})"
    world.routes["/"] = html(f'<button onclick="{order}">Order</button>')
    world.routes["/again"] = html(f"<script>{order}.then(() => document.write('Tried.'))</script>")
    world.routes["/order"] = lambda _: Reply(502)
    moves = [visit(SITE), on("Order", "click"), visit(f"{SITE}/again"), call("browser_wait", words="Tried.")]

    assert Task(stack, model, *moves, prompt=f"{SITE} {SITE}/again").end() == []
    assert arrived(world, "POST") == ["site0.test/order"]


def test_a_page_floods_neither_the_ledger_nor_the_audit_log(stack, model, world):
    stack.write("rules.yaml", "rules: [{action: web.*, targets: [site1.test], mode: deny}]")
    stack.ok("policy", "check")
    pictures = "".join(f"<img src=https://site1.test/{number}.png>" for number in range(30))
    flood = "for (let n = 0; n < 40; n++) fetch('/flood' + n, {method: 'POST'})"
    world.routes["/"] = html(f'{pictures}<button onclick="{flood}">Go</button>')

    task = Task(stack, model, visit(SITE), on("Go", "click"))

    assert task.end() == []
    assert len(stack.json("effects", "list", "--run", task.id)) == len(arrived(world, "POST")) == MAX_SUBMITS_PER_ACT
    assert len(stack.json("audit", "list", "--run", task.id, "--verdict", "deny")) == 1
