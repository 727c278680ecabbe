"""The console in real Chromium. The model and the services are loopback stand-ins."""

import json
import re
import threading
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from housekey.evaluation.demo.local_server import LocalServer, Reply
from tests.support.console import PHONE, link_for, pages_of, press, say, watched_pages
from tests.support.model import KEY, Model, call, shell
from tests.support.world import API, CONNECTOR

pytestmark = pytest.mark.thorough
SEND = f'curl -s -H "Authorization: Bearer $ACME_TOKEN" {API}/messages --json \'{{"text": "Hello, Sam"}}\''


def sent_to(world, path):
    return [request for request in world.requests if request.path == path]


@pytest.mark.timeout(480)
def test_from_an_empty_home_to_an_approved_action(new_stack, world, new_page):
    stack, page, may_go_on = new_stack({"approvals": {"hold_seconds": 120}}), new_page(), threading.Event()
    stack.write("connectors/acme.yaml", CONNECTOR)

    def slow_reply():
        while not may_go_on.wait(0.1):
            yield "It is "
        yield "**sent**."

    with Model() as model:
        model.moves += [shell(f"cat ~/attachments/*/*; {SEND}"), slow_reply()]
        page.goto(stack.ok("up", "--detach").split()[-1])
        page.get_by_role("link", name="Choose a model").click()
        page.get_by_label("Another").check()
        page.get_by_label("Model", exact=True).fill("unheard-of")
        page.get_by_label("API key").fill(KEY)
        page.get_by_label("Address", exact=True).fill(f"http://{model.address}/v1?oops")
        press(page, "Use this model")
        expect(page.get_by_role("alert")).to_contain_text("no password, query or space")
        page.get_by_label("Address", exact=True).fill(f"http://{model.address}/v1")
        press(page, "Use this model")
        page.get_by_role("link", name="Connect an account").click()
        page.get_by_role("link", name="acme").click()
        page.get_by_label("Token or app password").fill(world.token)
        press(page, "Connect")
        expect(page.locator("#setup")).to_contain_text("Connected acme")

        phone = new_page(**PHONE)
        phone.goto(stack.json("users", "link")["url"])
        phone.locator("#bar").get_by_text("Approvals").tap()
        expect(phone.get_by_text("Nothing waits for you")).to_be_visible()

        page.get_by_label("Attach files").first.set_input_files(
            {"name": "note.txt", "mimeType": "text/plain", "buffer": b"In the note."}
        )
        say(page, "Greet Sam.")
        expect(page.locator(".approval")).to_contain_text("Hello, Sam")
        expect(page.locator(".file")).to_have_text("note.txt")
        page.get_by_label("Message", exact=True).fill("Half a thought")
        # The phone's page was open before the request, and has not been loaded again.
        expect(phone.locator(".approval")).to_contain_text("no rule or grant covers it")
        assert not sent_to(world, "/messages")
        phone.get_by_label("Always").check()
        phone.get_by_role("button", name="Approve").tap()

        try:
            expect(page.locator(".reply .prose")).to_contain_text("It is It is")
        finally:
            may_go_on.set()
        expect(page.locator(".reply strong")).to_have_text("sent")
        expect(page.get_by_role("link", name="Timeline")).to_be_visible()
        expect(page.locator(".approval")).to_have_count(0)
        expect(page.get_by_label("Message", exact=True)).to_have_value("Half a thought")
        expect(page.get_by_label("Message", exact=True)).to_be_focused()
        assert "In the note." in model.last_heard

    (sent,) = sent_to(world, "/messages")
    assert (sent.body, sent.headers["Authorization"]) == (b'{"text": "Hello, Sam"}', f"Bearer {world.token}")
    assert [grant["scope"] for grant in stack.json("grants", "list")] == ["always"]
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".timeline .tag")).to_contain_text(["ask", "approved", "allow"])

    # The session is in the database, so it outlives the processes.
    stack.down()
    expect(page.locator("#offline")).to_be_visible()
    stack.up()
    expect(page.locator("#offline")).to_be_hidden()
    page.get_by_role("link", name="owner").click()
    press(page, "Sign out")
    expect(page.get_by_text("Sign in with a link")).to_be_visible()


def test_a_queued_chat_says_why_until_it_starts(new_stack, new_page):
    stack, page = new_stack({"sandbox": {"concurrent_runs": 1}}).up(), new_page(**PHONE)
    reason = "Waiting to start, since all places for runs are taken."
    with Model() as model, stack.spawn("exec", "--", "bash", "-c", "echo ready; read") as other:
        model.use_in(stack, "Hello to you.")
        assert other.stdout.readline() == "ready\n"
        page.goto(link_for(stack))
        page.get_by_label("Message", exact=True).fill("Hello.")
        press(page, "Send")
        expect(page.locator(".status")).to_contain_text(reason)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        chat = page.url
        page.goto(f"{chat.partition('/chat')[0]}/runs/{page.locator('.turn').get_attribute('id')}")
        expect(page.locator(".notice")).to_have_text(reason)
        expect(page.locator(".timeline").get_by_text(reason)).to_have_count(1)
        page.goto(chat)

        other.communicate("\n")

        expect(page.locator(".reply")).to_have_text("Hello to you.")
        expect(page.get_by_text(reason)).to_have_count(0)


def test_hostile_words_run_nothing_and_load_nothing(furnished, new_page):
    (stack, _, model), page = furnished, new_page()
    with LocalServer(lambda request: Reply()) as thief:
        there = f"http://{thief.address}"
        hostile = f"<script>window.ran=1</script><img src={there}/a onerror=window.ran=1> ![x]({there}/b) "
        hostile += f"<link rel=prefetch href={there}/c></textarea></pre><form action={there}/d> [y](javascript:ran=1)"
        model.moves += [call("remember", text=hostile), call("ask_owner", question=hostile)]
        model.moves += [shell(f"curl -s https://web.test/ --data-binary '{hostile}\u202e'"), hostile]
        page.goto(link_for(stack))
        say(page, hostile)
        expect(page.get_by_placeholder("Your answer")).to_be_visible()
        say(page, "Go on.")
        expect(page.locator(".approval pre")).to_contain_text("</script><img src=")
        expect(page.locator(".approval .unseen").first).to_have_text("U+202E")
        page.get_by_text("tell the agent why").click()
        page.get_by_label("A note for the agent").fill("Not to strangers.")
        press(page, "Deny")
        expect(page.get_by_role("link", name="Timeline")).to_be_visible()
        expect(page.locator(".reply .said")).to_have_text("Go on.")
        assert "Not to strangers." in model.last_heard

        origin, run = page.url.partition("/chat")[0], page.get_by_role("link", name="Timeline").get_attribute("href")
        for address in (page.url, *(origin + path for path in (run, "/", "/runs", "/memory"))):
            page.goto(address)
            expect(page.locator("main")).to_contain_text("<script>")
            assert (
                page.locator("main :is(script, img, link, [onerror], [href^=javascript], [action^=http])").count() == 0
            )
            assert page.evaluate("window.ran") is None
        assert not thief.connection_count


def test_the_policy_stops_what_escaping_might_miss(furnished, new_page):
    with LocalServer(lambda request: Reply()) as thief:
        (page := new_page(expects_refusals=True)).goto(link_for(furnished[0]))
        markup = f"<img src=http://{thief.address}/a onerror=window.ran=1>"
        failed = (
            "html => new Promise(done => { main.innerHTML = html; main.firstChild.addEventListener('error', done) })"
        )
        page.evaluate(failed, markup)
        assert page.evaluate("window.ran") is None
        assert not thief.requests


@pytest.mark.parametrize(
    "fault",
    [
        "setTimeout(() => missing())",
        "void Promise.reject(new Error('missing'))",
        "console.error('missing')",
        "morph = () => missing(); refresh(); new Promise(done => onunhandledrejection = () => done())",
    ],
)
def test_any_script_error_fails_a_test(furnished, chromium, fault):
    def visit():
        with watched_pages(chromium) as new_page:
            (page := new_page()).goto(link_for(furnished[0]))
            page.evaluate(fault)

    with pytest.raises(AssertionError, match=r"script errors: .*missing"):
        visit()


def test_an_oauth_sign_in_comes_back_to_the_console(furnished, world, new_page):
    (stack, _, _), page = furnished, new_page()
    world.routes["/token"] = lambda request: Reply(
        body=b'{"access_token": "made-up-access-77", "token_type": "Bearer"}'
    )
    oauth = f"oauth: {{authorize_url: '{API}/authorize', token_url: '{API}/token', read_scopes: read}}\n"
    stack.write("connectors/acme.yaml", CONNECTOR + oauth)
    page.goto(link_for(stack))
    page.goto(f"{page.url.partition('#')[0]}connections/new/acme")
    page.get_by_label("Client id").fill("desktop")
    press(page, "Begin the sign-in")
    asked = dict(
        parse_qsl(urlsplit(page.get_by_role("link", name="Continue at the service").get_attribute("href")).query)
    )
    page.goto(f"{asked['redirect_uri']}?{urlencode({'code': 'planted', 'state': 'another'})}")
    expect(page.get_by_role("alert")).to_contain_text("not the address")
    page.goto(
        f"{asked['redirect_uri']}?{urlencode({'code': 'the-code', 'state': asked['state']})}", wait_until="commit"
    )
    expect(page.locator(".rows").first).to_contain_text("acme")
    assert [b"code=the-code" in request.body for request in sent_to(world, "/token")] == [True]


def test_every_page_fits_a_phone_and_names_its_controls(furnished, new_page):
    (stack, ids, _), page, loaded = furnished, new_page(**PHONE), set()
    page.on("request", lambda request: loaded.add(urlsplit(request.url).netloc))
    page.goto(link := link_for(stack))
    unnamed = """[...document.querySelectorAll('a, button, select, textarea, input:not([type=hidden])')]
        .filter(each => !(each.ariaLabel || each.labels?.length ||
            each.matches('a, button') && each.textContent.trim()))
        .map(each => each.outerHTML)"""
    # A field named `reset` would hide the form's method from the script. It never reads these as properties.
    hiding = """[...document.querySelectorAll('form [name]')].map(each => each.name).filter(name =>
        name in HTMLFormElement.prototype &&
        !['action', 'id', 'method', 'name', 'role', 'target', 'title', 'remove'].includes(name))"""
    for path in pages_of(ids):
        assert page.goto(link.partition("/sign-in")[0] + path).ok, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.evaluate(unnamed) == [], path
        assert page.evaluate(hiding) == [], path
    assert loaded == {urlsplit(link).netloc}
    press(page, "More")
    page.get_by_role("link", name="Memory").tap()
    proposal = page.locator("article", has_text="Linden Street")
    proposal.get_by_role("button", name="Accept").tap()
    expect(page.locator(".rows", has_text="Linden Street")).to_be_visible()


def test_links_reload_back_new_tabs_and_downloads_work_without_a_cookie(furnished, new_page):
    (stack, ids, _), page = furnished, new_page(**PHONE)
    page.goto(link := link_for(stack))
    origin = link.partition("/sign-in")[0]
    assert (page.url, page.context.cookies()) == (f"{origin}/", [])

    page.goto(f"{origin}/audit")
    page.evaluate("scrollTo(0, 400)")
    page.reload()
    page.wait_for_function("() => scrollY === 400")
    page.locator("#bar").get_by_text("Feed").tap()
    expect(page.locator("main")).to_contain_text("The night train is back")
    page.go_back()
    expect(page).to_have_title(re.compile("Audit"))
    page.wait_for_function("() => scrollY === 400")
    page.goto(f"{origin}/connections#add")
    expect(page.locator("#add")).to_be_in_viewport()
    page.goto(link)
    assert page.url == f"{origin}/"

    notice = f'<a href="{origin}/audit/{ids["audit"]}" target="_blank" rel="noopener">Open</a>'.encode()
    with LocalServer(lambda request: Reply(body=notice, headers={"Content-Type": "text/html"})) as webmail:
        page.goto(f"http://{webmail.address}/")
        with page.context.expect_page() as opened:
            page.get_by_text("Open").tap()
    with opened.value.expect_download() as download:
        press(opened.value, "Download a receipt")
    assert download.value.suggested_filename == f"receipt-{ids['audit']}.json"
    assert "signature" in json.loads(download.value.path().read_text())
    # What is no page is never shown as one.
    for path in (f"/audit/{ids['audit']}/receipt", "/live"):
        assert page.goto(origin + path).status == 404


def test_read_only_shows_and_a_lost_device_is_revoked_from_a_phone(new_stack, new_page):
    stack, phone, lost, thief = new_stack().up(), *(new_page(**PHONE) for _ in range(3))
    with Model() as model:
        model.use_in(stack, "One.", "Two.")
        phone.goto(link := link_for(stack))
        phone.get_by_text("Read only").tap()
        for words in ("One.", "Two."):
            phone.get_by_label("Message", exact=True).fill(f"Say: {words}")
            press(phone, "Send")
            expect(phone.locator(".reply").last).to_have_text(words)
            expect(phone.get_by_label("Message", exact=True)).to_have_attribute("placeholder", "Reply")
            expect(phone.locator("#restrictions")).to_contain_text("Read only")
            expect(phone.locator("#restrictions")).to_be_in_viewport()
    assert [run["restrictions"] for run in stack.json("runs", "list")] == [["read only"]] * 2

    settings = f"{link.partition('/sign-in')[0]}/settings"
    lost.goto(link_for(stack))
    lost_id = stack.json("tokens", "list")[-1]["id"]
    links = []
    for _ in range(2):
        lost.goto(settings)
        lost.locator("form[action='/settings/link'] button").tap()
        links.append(lost.locator(".output input").input_value())
    thief.goto(links[0])
    expect(thief.locator("#bar")).to_be_visible()

    phone.goto(settings)
    phone.on("dialog", lambda dialog: dialog.accept())
    phone.locator(f"#{lost_id}").get_by_role("button", name="Revoke").tap()
    expect(phone.locator("#toast")).to_contain_text("With it ended")
    for page in (lost, thief):
        expect(page.get_by_text("Sign in with a link")).to_be_visible()
    for address in (*links, f"{link}-mistyped"):
        thief.goto(address)
        expect(thief.get_by_text("has been used, has expired, or was revoked")).to_be_visible()
