import asyncio
import itertools
import re

import pytest

from housekey.agent.harness.pages import fetch, fetch_text
from housekey.agent.harness.tools import read_file
from housekey.evaluation.demo.local_server import LocalServer, Reply
from housekey.formats.page_text import read_page
from tests.support.documents import pdf
from tests.support.model import call
from tests.support.world import OTHER, WEB

URL = "https://x.test/a/"
MENU = f"<nav>{''.join(f'<a href=/{number}>Section {number}</a>' for number in range(30))}</nav>"
STORY = " ".join(["The pump was mended."] * 40)


def html(text):
    return Reply(200, text.encode(), {"Content-Type": "text/html"})


def test_a_page_keeps_its_structure_and_every_link_and_loses_what_is_hidden():
    page = (
        "<title>T</title><h2>a_b</h2><script>no</script><svg><text>no</text></svg><ul><li>one<li><a href=b>two</a></ul>"
        "<pre>  <a href=/c>c</a></pre><a href=d><img src=e></a><a href=#top>up</a><a href='//['>bad</a>"
        "<table><tr><th colspan=999>f</th></tr><tr><td>g</td></tr></table>"
    )
    assert read_page(page, URL).content.splitlines() == [
        *("T", "## a_b", "- one", f"- two <{URL}b>", "```", "  c <https://x.test/c>", "```", f" <{URL}d>upbad"),
        *("| f |", "| --- |", "| g |"),
    ]


def test_a_page_that_never_closes_its_tags_keeps_its_words_and_links():
    assert read_page("<p>a" * 2000 + "<script>no</script><a href=b>c", URL).content.split() == [
        *"a" * 2000,
        "c",
        f"<{URL}b>",
    ]


@pytest.fixture
def site(monkeypatch, tmp_path):
    replies = {
        "/moved": Reply(302, itertools.repeat(b"endless"), {"Location": "/in/page"}),
        "/in/page": Reply(200, b"<a href=b>\xe9</a>", {"Content-Type": "text/html; charset=windows-1252"}),
        "/article": html(f"{MENU}<main><p>{STORY}</p></main>"),
        "/portal": html(f"{MENU}<main>Welcome</main>"),
        "/app": html('<title>App</title><div id="root"></div><script src="app.js"></script>'),
        "/refresh": html("<meta http-equiv=Refresh content=\"0; URL='/article'\">"),
        "/declared": Reply(200, "<meta charset=iso-8859-2><p>Łódź".encode("iso-8859-2"), {"Content-Type": "text/html"}),
        "/paper": Reply(200, pdf("A paper"), {"Content-Type": "application/pdf"}),
        "/loop": Reply(302, b"", {"Location": "/loop"}),
        "/endless": Reply(200, itertools.repeat(b"a" * 65536)),
    }
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    with LocalServer(lambda request: replies[request.path]) as server:
        yield f"http://{server.address}"


def test_links_start_from_where_a_redirect_ended(site):
    assert asyncio.run(fetch_text(f"{site}/moved")) == (
        200,
        f"(Redirected to <{site}/in/page>)\né <{site}/in/b>",
        False,
    )


def test_redirects_and_bodies_have_limits(site):
    with pytest.raises(OSError, match="redirects more than 10 times"):
        asyncio.run(fetch(f"{site}/loop", {}))
    assert len(asyncio.run(fetch(f"{site}/endless", {}))[1]) == 4 << 20
    assert asyncio.run(fetch_text(f"{site}/endless"))[1].startswith("(Only its first 4 MiB were read.)\naaa")


@pytest.mark.parametrize(
    ("page", "content", "surroundings"),
    [
        ("<p>Cookies?</p><main><header>By Ana</header><nav>Up</nav>Text</main>", "By Ana\nText", "Cookies?\nUp"),
        (
            "<header>Shop</header><article>Text<footer>Note</footer></article><footer>Map</footer>",
            "Text\nNote",
            "Shop\nMap",
        ),
        ("<div class='has sidebar'><h1>Text</h1><div id=footer>Map</div></div>", "# Text", "Map"),
        (
            "<main hidden>Old</main><div role=main><ol><li><p>Stir</li><li>Bake</li></ol></div>",
            "1. Stir\n2. Bake",
            "Old",
        ),
        ("<h2 id=search>Search</h2><article><div id=navigation>By stars</div></article>", "## Search\nBy stars", ""),
        ("<base href=/b/><a href=' c d '>Text</a>", "Text <https://x.test/b/c%20d>", ""),
    ],
)
def test_the_main_content_stands_apart_and_nothing_is_lost(page, content, surroundings):
    assert (read_page(page, URL).content, read_page(page, URL).surroundings) == (content, surroundings)


def test_only_a_page_with_scripts_and_little_text_needs_them():
    script, warning = "<script src=a></script>", "<noscript><p>Enable JavaScript.</p></noscript>"
    pages = (script, script + warning + STORY, "Closed today.", script + STORY, script + warning + STORY * 2)
    assert [read_page(page, URL).needs_scripts for page in pages] == [True, True, False, False, False]


def test_what_the_model_is_told_of_each_kind_of_page(site):
    told = lambda path: asyncio.run(fetch_text(site + path))[1]  # noqa: E731
    saved = lambda text: asyncio.run(read_file(None, re.search(r"~/[^)]+", text)[0])).text  # noqa: E731

    story, note = told("/article").splitlines()
    assert (story, saved(note).count(f"<{site}/")) == (STORY, 30)
    assert told("/portal").count(f"<{site}/") == 30
    assert told("/app") == "(It has little text, and seems to need scripts, which fetch_url does not run.)\nApp"
    assert told("/refresh") == f"(It redirects a browser to <{site}/article>)"
    assert told("/declared") == "Łódź"
    assert saved(told("/paper")).endswith("A paper")


def test_each_link_as_it_is_shown_is_a_given_one(stack, model, world):
    links = ("a b.html", " ../Zürich_(Stadt)?x=1&amp;y=2#top ", "//other.test/c")
    page = f"<nav><a href=/menu>Menu</a></nav><main>{''.join(f'<a href="{each}">Go</a>' for each in links)}</main>"
    world.routes["/"] = lambda request: Reply(302, b"", {"Location": "/in/page"})
    world.routes["/in/page"] = lambda request: html(page)
    follow = lambda at: lambda _: call("fetch_url", url=re.findall("<(http.*?)>", model.said("tool")[0])[at])  # noqa: E731
    model.use_in(stack, call("fetch_url", url=f"{WEB}/"), *map(follow, range(5)), call("fetch_url", url=f"{OTHER}/d"))

    stack.run("run", "--no-memory", f"Read {WEB}/")

    assert [each.path for each in world.requests[2:]] == [
        *("/in/page", "/in/a%20b.html", "/Z%C3%BCrich_(Stadt)?x=1&y=2", "/c", "/menu")
    ]
    assert len(stack.json("approvals", "list")) == 1  # for the one that it made up
