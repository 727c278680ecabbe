"""Spaces in a real browser."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from housekey.agent.spaces import code
from housekey.gateway import console
from housekey.v1.runs_pb2 import CreateRunRequest
from tests.support.console import PHONE, another_chromium, link_for, press, say
from tests.support.model import use_tool
from tests.support.spaces import ADD_RUN, PAGE, TRACKER, building, publish, rows

pytestmark = pytest.mark.thorough
# In JSON each of its characters takes six, so the name passes the limit of a result.
LONG_NAMES = f'CREATE TABLE "{chr(1) * (3 << 20)}" (a)'


def app_in(page):
    return page.frame_locator("#space-frame iframe")


def picture(page, name):
    if folder := os.environ.get("SPACE_PICTURES"):
        page.wait_for_timeout(1200)
        page.screenshot(path=f"{folder}/{name}.png")


def test_a_tracker_is_built_used_rebuilt_and_outlasts_a_restart(bare, phone, model):
    model.use_in(bare, *building(), "It is ready.")
    say(phone, "Build me a running tracker.")
    expect(phone.get_by_text("It is ready.")).to_be_visible()
    picture(phone, "chat")
    phone.get_by_role("link", name="Open runs").click()
    app = app_in(phone)
    app.get_by_label("km").fill("7.5")
    app.get_by_role("button", name="Add").click()
    expect(app.get_by_role("listitem")).to_contain_text(["7.5 km"])

    app.get_by_label("km").fill("3")
    model.moves += [use_tool("query_space", name="runs", sql=ADD_RUN), "Noted."]
    bare.gateway.wait(bare.gateway.start("I ran 5 km.").id)
    expect(app.get_by_text("2030-01-01: 5 km")).to_be_visible()
    expect(app.get_by_label("km")).to_have_value("3")
    picture(phone, "app")

    page = PAGE.replace("AS km FROM", "AS km, mood FROM").replace("} km`", "} km, ${d.mood}`")
    second = {"index.html": page, "migrations/002.sql": "ALTER TABLE runs ADD mood DEFAULT 'fine'"}
    model.moves += [*building(TRACKER | second), "Rebuilt."]
    bare.gateway.wait(bare.gateway.start("Add my mood.").id)
    expect(app.get_by_text("7.5 km, fine")).to_be_visible()

    address = phone.url
    phone.goto("about:blank")
    bare.down()
    bare.up()
    phone.emulate_media(color_scheme="dark")
    phone.goto(address)
    expect(app.get_by_role("listitem")).to_contain_text(["2030-01-01: 5 km, fine", "7.5 km, fine"])
    expect(phone.locator("#space-error")).to_be_hidden()
    assert app.locator("html").evaluate("page => page.scrollWidth") <= PHONE["viewport"]["width"]
    manifest = phone.context.new_cdp_session(phone).send("Page.getAppManifest")["manifest"]
    assert (manifest["name"], manifest["startUrl"]) == ("runs", address)
    picture(phone, "dark")

    phone.get_by_role("link", name="Settings").click()
    with phone.expect_download() as download:
        press(phone, "runs as CSV")
    assert '"2030-01-01",5.0,"fine"' in Path(download.value.path()).read_text()
    press(phone, "Go back")
    expect(phone.get_by_text("went back to 1")).to_be_visible()
    picture(phone, "settings")
    phone.on("dialog", lambda dialog: dialog.accept())
    press(phone, "Delete this space")
    expect(phone.get_by_role("heading", name="Spaces", exact=True)).to_be_visible()
    expect(phone.get_by_role("link", name="runs", exact=True)).to_have_count(0)


def test_an_app_of_several_files_follows_changes_without_listening(bare, phone):
    script = 'import { count } from "./lib/data.js"; document.body.append(`${await count()} runs`);'
    library = """export const count = async () => {
        const { table } = await (await fetch("lib/names.json")).json();
        return (await housekey.sql(`SELECT count(*) AS n FROM ${table}`))[0].n;
    };"""
    files = {
        "index.html": '<a href="second.html">On</a>',
        "second.html": '<script type="module" src="app.js"></script>',
    }
    files |= {"app.js": script, "lib/data.js": library, "lib/names.json": '{"table": "runs"}'}
    publish(bare.gateway, "modules", TRACKER | files)
    phone.goto("/spaces")
    picture(phone, "list")
    phone.get_by_role("link", name="modules", exact=True).click()
    app_in(phone).get_by_text("On").click()
    expect(app_in(phone).get_by_text("0 runs")).to_be_visible()

    rows(bare.gateway, ADD_RUN, "modules")
    expect(app_in(phone).get_by_text("1 runs")).to_be_visible()


@pytest.fixture
def careless_page(chromium, bare):
    """A signed-in browser in which an app may throw errors."""
    link = link_for(bare)
    with chromium.new_context(**PHONE, base_url=link.partition("/sign-in")[0]) as context:
        context.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        (page := context.new_page()).goto(link)
        yield page


def test_errors_and_messages_reach_the_agent_only_with_a_press(bare, careless_page, model):
    page, script = careless_page, 'housekey.offer("Plan <b>next</b> week"); housekey.sql("SELECT typo");\nmissing();'
    space = publish(bare.gateway, "faulty", {"index.html": f"<script>{script}</script>"})
    for button, words in {
        "Ask the agent to mend it": ["missing is not defined (index.html:2)", "no such column: typo"],
        "Send to the agent": ["Plan <b>next</b> week"],
    }.items():
        model.use_in(bare, "I will.")
        model.requests.clear()
        page.goto(f"/spaces/{space.id}")
        expect(page.get_by_label("The app met an error")).to_have_value(re.compile("typo"))
        picture(page, "errors")
        assert not model.requests
        press(page, button)
        expect(page.get_by_text("I will.")).to_be_visible()
        assert [each for each in [*words, "The space faulty"] if each not in model.said("user")[0]] == []


def test_an_untrusted_app_opens_only_under_isolation_or_once_accepted(bare, chromium, careless_page, model, tmp_path):
    def build(words):
        model.use_in(bare, *building({"index.html": words}, "doubtful"), "Built.")
        bare.gateway.wait(bare.gateway.start(CreateRunRequest(prompt="Build it.", untrusted=True)).id)

    build("First")
    careless_page.goto("/spaces/doubtful")
    expect(app_in(careless_page).get_by_text("First")).to_be_visible()

    with another_chromium(chromium, tmp_path, "--disable-features=ConnectionAllowlists") as like_safari:
        (page := like_safari.new_page(**PHONE)).set_default_timeout(90_000)
        page.goto(link_for(bare))
        page.goto(careless_page.url)
        page.locator("#space-frame[data-held], #space-frame iframe").wait_for(state="attached")
        assert not page.locator("#space-frame iframe").count()
        expect(warning := page.get_by_text("This browser cannot keep the app off the network")).to_be_visible()
        picture(page, "warning")
        press(page, "Accept it for any browser")
        expect(app_in(page).get_by_text("First")).to_be_visible()

        build("Second")
        expect(warning).to_be_visible()
        expect(page.locator("#space-frame iframe")).to_have_count(0)
        assert page.frames == [page.main_frame]


def test_an_app_sends_three_queries_at_once_and_nothing_but_texts(bare, phone):
    publish(bare.gateway, "busy", TRACKER | {"index.html": "Ready"})
    phone.goto("/spaces/busy")
    (app := app_in(phone).get_by_text("Ready")).wait_for()
    phone.evaluate("""() => {
        const real = fetch;
        Object.assign(window, { now: 0, most: 0, longest: 0 });
        window.fetch = (address, options) => {
            if (!address.endsWith?.("/query")) return real(address, options);
            [most, longest] = [Math.max(most, ++now), Math.max(longest, options.body.length)];
            return real(address, options).finally(() => now--);
        };
    }""")
    counted = "Promise.all([1, 2, 3, 4, 5, 6, 7, 8].map(async (n) => (await housekey.sql('SELECT ? n', [n]))[0].n))"
    flood = """new Promise((done) => {
        onmessage = ({ data }) => done(data.error);
        const statements = Array(20000).fill({ sql: "SELECT 1", values: Array(20).fill([]) });
        parent.postMessage({ kind: "sql", statements }, "*");
    })"""

    assert app.evaluate(f"() => {counted}") == [1, 2, 3, 4, 5, 6, 7, 8]
    assert "1,000 statements" in app.evaluate(f"() => {flood}")
    assert (phone.evaluate("most"), phone.evaluate("longest") < 40_000) == (3, True)


def test_settings_open_whatever_a_migration_has_done(bare, visitor_at):
    space = publish(bare.gateway, "awkward", {"index.html": "", "migrations/1.sql": LONG_NAMES})

    assert "Delete this space" in visitor_at(link_for(bare)).sign_in().read(f"/spaces/{space.id}/settings")


def test_a_ticket_opens_one_revision_while_its_session_lasts(bare, visitor_at):
    space, other = (publish(bare.gateway, name) for name in ("ticketed", "other"))
    owner, frame = visitor_at(link_for(bare)).sign_in(), visitor_at(link_for(bare))
    folder = re.search(r'data-files="(.*?)"', owner.read(f"/spaces/{space.id}"))[1]

    assert frame.get(folder).headers["Content-Security-Policy"].startswith("sandbox allow-scripts allow-forms")
    assert frame.get(folder, headers={"Sec-Fetch-Dest": "document"}).status_code == 403
    assert frame.get(f"{folder}%2e%2e/%00").status_code == 404
    for forged in (folder.replace(space.id, other.id), folder.replace(".1.", ".2."), "/frames/é/"):
        assert frame.get(forged).status_code == 401
    publish(bare.gateway, "ticketed")
    assert frame.get(folder).status_code == 404
    bare.ok("tokens", "revoke", folder.split("/")[2].partition(".")[0])
    assert frame.get(folder).status_code == 401


def test_the_stylesheet_has_the_consoles_colours():
    own, consoles = code.built_in("housekey/style.css").decode(), Path(console.__path__[0], "static/console.css")
    colours = set(re.findall(r"--[\w-]+: light-dark.*;", own))

    assert len(colours) > 10
    assert colours <= set(re.findall(r"--[\w-]+: light-dark.*;", consoles.read_text()))
