"""A form that says it has saved has saved what was entered, and nothing else. In real Chromium, at phone width."""

import json
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from housekey.client import Client
from housekey.evaluation.demo.local_server import Reply
from housekey.formats.routine_files import to_fields, to_spec
from housekey.v1 import channels_pb2, grants_pb2, memory_pb2, routines_pb2, tokens_pb2
from tests.support.chat_apps import Telegram
from tests.support.console import GMAIL, press
from tests.support.session import Exec
from tests.support.stack import eventually
from tests.support.world import API, CONNECTOR

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def ana(bare):
    bare.gateway.users.CreateUser(tokens_pb2.CreateUserRequest(id="ana"))
    token = bare.gateway.tokens.CreateToken(tokens_pb2.CreateTokenRequest(name="test", scopes=["all"], user="ana"))
    client = Client.of_home(bare.home, token.secret)
    yield client
    client.close()


def toast(page):
    return expect(page.locator("#toast"))


def add_routine(stack, **fields):
    return stack.gateway.routines.CreateRoutine(routines_pb2.CreateRoutineRequest(spec=to_spec(fields))).routine


def start(stack, routine):
    stack.gateway.routines.RunRoutine(routines_pb2.RunRoutineRequest(routine=routine.id))


def fields_of(stack, routine):
    return to_fields(stack.gateway.routines.GetRoutine(routines_pb2.GetRoutineRequest(routine=routine.id)).routine.spec)


def test_a_routine_is_edited_with_the_form_that_creates_one(bare, phone):
    grants = [{"action": "web.read", "targets": ["web.test"]}]
    routine = add_routine(bare, name="digest", cron="30 7 * * 1-5", zone="Asia/Tokyo", prompt="Sum up.", grants=grants)
    before, prompt, form = fields_of(bare, routine), "Sum up channel #general and the weather", phone.locator("#edit")
    phone.goto(f"/routines/{routine.id}")
    form.get_by_text("Edit", exact=True).tap()
    expect(form.get_by_label("Time", exact=True)).to_have_value("07:30")
    form.get_by_label("The task or the reminder").fill(prompt)
    press(form, "Preview")
    expect(form.locator(".output")).to_contain_text(prompt)
    press(form, "Save")
    toast(phone).to_have_text("Saved as revision 2.")
    assert fields_of(bare, routine) == before | {"prompt": prompt}

    expect(phone.locator("#about")).to_contain_text(prompt)
    form.get_by_label("Every so often").check()
    form.get_by_label("Such as 30m").fill("30d")
    press(form, "Save")
    toast(phone).to_have_text("Saved as revision 3.")
    del before["cron"]
    assert fields_of(bare, routine) == before | {"prompt": prompt, "every": "30d"}


def test_the_yaml_editor_refuses_what_it_would_cut_or_choke_on(bare, phone):
    routine, form = add_routine(bare, name="plain", every="30d", prompt="Sum up."), phone.locator("#yaml")
    phone.goto(f"/routines/{routine.id}")
    form.get_by_text("as YAML").tap()
    for text, complaint in {
        "name: plain\nevery: 30d\nprompt: Sum up channel #general": "routine:3: YAML would cut prompt at the #",
        "[" * 5000: "more than 20 levels of brackets",
    }.items():
        form.get_by_label("The routine, in YAML").fill(text)
        press(form, "Save")
        expect(form.get_by_role("alert")).to_contain_text(complaint)
    assert fields_of(bare, routine)["prompt"] == "Sum up."


def test_run_now_starts_once_for_each_press_that_was_answered(bare, phone):
    routine = add_routine(bare, name="ping", every="30d", remind="Ping.")
    phone.goto(f"/routines/{routine.id}")
    phone.route("**/run", lambda route: (route.fetch(), route.abort()), times=1)
    press(phone, "Run now")
    toast(phone).to_contain_text("try again")
    for count in (1, 2):
        with phone.expect_response("**/run"):
            press(phone, "Run now")
        expect(phone.locator("[aria-busy]")).to_have_count(0)
        assert len(bare.gateway.routines.ListSlots(routines_pb2.ListSlotsRequest(routine=routine.id)).slots) == count


def verdict_on_mail(stack, address):
    raw = f'$(printf "To: {address}\\nSubject: Hi\\n\\nHi." | base64 -w0)'
    output = stack.shell(f'{GMAIL}/send -i --json "{{\\"raw\\": \\"{raw}\\"}}"').lower()
    return next((each for each in ("ask", "deny") if f"housekey-verdict: {each}" in output), "allow")


def test_marks_grants_and_rules_read_targets_alike(bare, phone, world):
    bare.ok("connect", "gmail", "--token-stdin", stdin="made-up-gmail-token-41d7")
    phone.goto("/grants")
    phone.get_by_text("Give a grant beforehand").tap()
    phone.get_by_label("Action").fill("gmail.send")
    phone.get_by_label("Targets").fill('*@x.test; "Doe, Jo" <jo@y.test>')
    press(phone, "Grant")
    toast(phone).to_have_text("Granted.")
    for typed, read in {
        "a@x.test, b@x.test": "a@x.test, b@x.test",
        "c@x.test; D@x.test": "c@x.test, d@x.test",
        "Boss <e@x.test>": "e@x.test",
    }.items():
        phone.get_by_label("A target").fill(typed)
        press(phone, "Mark")
        toast(phone).to_have_text(f"Marked {read}.")
    phone.get_by_label("A target").fill("@x.test")
    press(phone, "Mark")
    toast(phone).to_contain_text("*@x.test stands for all")

    phone.goto("/rules")
    phone.get_by_label("Targets").fill("f@x.test; Gil <g@x.test>")
    press(phone, "Save")
    expect(phone.get_by_role("alert")).to_contain_text("Name the action")
    phone.get_by_label("Action").fill("gmail.send")
    phone.get_by_label("Then").select_option("deny")
    press(phone, "Save")
    toast(phone).to_have_text("The rules are in force.")
    saved = "rules:\n  - {action: gmail.send, targets: [f@x.test, g@x.test], mode: deny}\n"
    expect(phone.get_by_label("rules.yaml")).to_have_value(saved)
    expect(phone.get_by_label("Action", exact=True)).to_have_value("")
    phone.get_by_label("rules.yaml").fill(
        f"{saved}  - {{action: gmail.send, targets: 'h@x.test, i@x.test', mode: deny}}"
    )
    with phone.expect_response(lambda reply: reply.request.method == "POST"):
        press(phone, "Save")

    expected = {"jo@y.test": "allow", "z@x.test": "allow", "g@x.test": "deny", "i@x.test": "deny"}
    expected |= dict.fromkeys(("a@x.test", "d@x.test", "e@x.test"), "ask")
    assert {address: verdict_on_mail(bare, address) for address in expected} == expected
    assert len(world.requests) == 2
    bare.ok("targets", "unmark", "A <a@x.test>; b@x.test")
    marks = bare.gateway.grants.ListMarks(grants_pb2.ListMarksRequest()).marks
    assert [each.target for each in marks] == ["c@x.test", "d@x.test", "e@x.test"]


def test_adding_a_bot_again_keeps_what_works(bare, phone, world, ana):
    def add(token):
        phone.get_by_label("The bot's token").fill(token)
        press(phone, "Add")

    def pairings():
        return len(ana.channels.ListPairings(channels_pb2.ListPairingsRequest()).pairings)

    telegram = Telegram(world)
    try:
        phone.goto("/channels")
        phone.get_by_role("checkbox", name="Everyone in the household").check()
        add(telegram.token)
        expect(phone.get_by_text("this replaces the credential of @house_bot")).to_be_visible()
        code = ana.channels.CreatePairingCode(channels_pb2.CreatePairingCodeRequest(channel="telegram")).code
        telegram.write(7, f"/start {code}")
        telegram.await_message("Paired with ana.")

        add(f"{telegram.token}x")
        expect(phone.get_by_role("alert")).to_contain_text("nothing was changed. Telegram answered 401")
        assert "nothing was changed" in bare.refuses("channels", "add", "telegram", "--token-stdin", stdin="1:wrong")
        telegram.write(7, "!new")
        telegram.await_message("A new conversation begins.")
        assert [each["account"] for each in bare.json("connections", "list") if each["connector"] == "telegram"] == [
            "channel"
        ]

        with phone.expect_response(lambda reply: reply.request.method == "POST" and reply.ok):
            add(telegram.token)
        assert (pairings(), bare.json("channels", "list")[0]["shared"]) == (1, True)

        phone.on("dialog", lambda dialog: dialog.accept())
        press(phone, "Stop sharing")
        toast(phone).to_contain_text("Pairings that ended with this change: 1.")
        assert pairings() == 0
    finally:
        bare.run("channels", "remove", "telegram")
        telegram.close()


def test_a_second_account_is_added_and_a_replacement_is_told(bare, phone, world):
    def sign_in(token, client):
        answer = json.dumps({"access_token": token, "token_type": "Bearer"}).encode()
        world.routes["/token"] = lambda request: Reply(body=answer)
        phone.get_by_label("Client id").fill(client)
        press(phone, "Begin the sign-in")
        address = phone.get_by_role("link", name="Continue at the service").get_attribute("href")
        asked = dict(parse_qsl(urlsplit(address).query))
        phone.goto(f"/?{urlencode({'code': 'code', 'state': asked['state']})}", wait_until="commit")

    def revoked():
        return [dict(parse_qsl(each.body.decode()))["token"] for each in world.requests if each.path == "/revoke"]

    urls = ", ".join(f"{name}_url: '{API}/{name}'" for name in ("authorize", "token", "revoke"))
    bare.write("connectors/acme.yaml", f"{CONNECTOR}setup: Make a token.\noauth: {{{urls}, read_scopes: read}}\n")
    phone.goto("/connections/new/acme")
    sign_in("made-up-first-token", "one")
    toast(phone).to_have_text("Connected acme.")
    phone.goto("/connections/new/acme")
    sign_in("made-up-second-token", "one")
    toast(phone).to_have_text("Connected acme as account-2.")

    phone.goto("/connections/new/acme")
    phone.get_by_label("Token or app password").fill("made-up-third-token")
    for form, button in ((phone.locator("#oauth"), "Begin the sign-in"), (phone.locator("#token"), "Connect")):
        form.get_by_label("A name for this account").fill("default")
        press(form, button)
        expect(form.get_by_role("alert")).to_contain_text("acme is connected already")
    with Exec(bare) as sandbox:
        sandbox.get(f"{API}/me")
    assert (world.requests[-1].headers["Authorization"], revoked()) == ("Bearer made-up-first-token", [])

    form.get_by_label("Replace the account").check()
    press(form, "Connect")
    toast(phone).to_contain_text("which its provider has revoked")
    phone.locator("li", has_text="account-2").get_by_role("link", name="Reconnect").tap()
    sign_in("made-up-fourth-token", "one")
    toast(phone).to_contain_text("may work until you revoke it")
    assert revoked() == ["made-up-first-token"]
    again = bare.run("connect", "acme", "--token-stdin", stdin="made-up-fifth-token")
    assert "It replaces the earlier credential of acme" in again.stderr


def test_a_budget_is_saved_and_confirmed(phone):
    phone.goto("/household/owner")
    (day := phone.get_by_label("A day", exact=True).first).fill("2.50")
    press(phone, "Save")
    toast(phone).to_have_text("Saved.")
    expect(day).to_have_attribute("placeholder", "2.5")
    expect(day).to_have_value("")


def test_a_reminder_and_a_notice_show_with_no_chat_app(bare, phone):
    bare.ok("feed", "read")
    bare.ok("notices", "read")
    phone.goto("/memory")
    feed = phone.locator("#bar a", has_text="Feed")
    expect(feed.locator(".count")).to_have_count(0)
    start(bare, add_routine(bare, name="fern", every="30d", remind="Water the *fern*."))
    expect(feed.locator(".count")).to_have_text("1")
    feed.tap()
    expect(phone.locator("article").first).to_contain_text("Water the *fern*.")
    press(phone, "Mark as read")
    expect(feed.locator(".count")).to_have_count(0)

    start(bare, add_routine(bare, name="broken", every="30d", steps=[{"command": "exit 3"}]))
    expect(feed.locator(".count")).to_have_text("1")
    phone.get_by_role("link", name="1 unread notice").tap()
    expect(phone.locator(".rows > li").first).to_contain_text("broken failed")
    press(phone, "Mark all as read")
    expect(feed.locator(".count")).to_have_count(0)


def test_a_memory_that_another_member_shared_is_theirs(bare, phone, ana):
    shared, private = (
        ana.memory.CreateMemory(memory_pb2.CreateMemoryRequest(text=text, scope=scope)).memory
        for text, scope in (("Bins go out on Tuesday.", "MEMORY_SCOPE_SHARED"), ("I hid the gift.", None))
    )
    eventually(lambda: bare.json("memory", "search", "bins"))
    phone.goto("/memory?q=bins")
    expect(phone.locator(f"#{shared.id}")).to_contain_text("Shared by ana")
    expect(phone.locator("main")).to_contain_text("Search goes by words alone")
    phone.get_by_role("link", name=shared.text).tap()
    expect(phone.locator("main")).to_contain_text("only they can change it")
    expect(phone.locator("main")).to_contain_text(shared.text)
    expect(phone.locator("main form")).to_have_count(0)
    assert "shared by ana" in bare.ok("memory", "show", shared.id)
    assert "no memory" in bare.refuses("memory", "show", private.id)


def test_what_is_typed_stays_when_a_list_appears_above_it(bare, phone):
    for grant in bare.json("grants", "list"):
        bare.ok("grants", "revoke", grant["id"])
    phone.goto("/grants")
    phone.get_by_label("A target").fill("half@typed.test")

    bare.ok("grants", "add", "web.read", "--target", "appears.test")
    phone.evaluate("refresh()")

    expect(phone.get_by_text("appears.test")).to_be_visible()
    assert phone.get_by_label("A target").input_value() == "half@typed.test"
    bare.ok("grants", "revoke", bare.json("grants", "list")[0]["id"])
