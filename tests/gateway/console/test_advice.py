"""No message sends a console user to the command line. The source is searched, so a new message is tried too."""

import ast
import re
from pathlib import Path

import pytest
import typer
import yaml

import housekey
from housekey.cli.main import build_app
from housekey.gateway.console.advice import PAGES, as_html, as_text
from tests.support.console import routes_of_the_gateway

SOURCE = Path(housekey.__file__).resolve().parent
# Only the command line runs these.
NOT_FOR_THE_CONSOLE = ("cli", "evaluation", "operations", "v1")
# Their options are another program's, are joined to a command elsewhere, or answer only the command line.
OTHER_OPTIONS = {
    "agent/api/spaces.py",
    "agent/harness/enter.py",
    "agent/pod/firewall.py",
    "agent/sandboxes/client_setup.py",
    "authd/links/packages.py",
    "authd/vault/store.py",
    "formats/routine_yaml.py",
    "gateway/imports/reader/source.py",
}
COMMAND = re.compile(rf"(?<![\w./-])housekey ({'|'.join(typer.main.get_command(build_app()).commands)})\b")
OPTION = re.compile(r"(?<![\w-])--[a-z]{2}")


def sentences_in(path):
    tree = ast.parse(path.read_text())
    parts = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            parts |= set(map(id, ast.walk(node))) - {id(node)}
            yield "".join(each.value if isinstance(each, ast.Constant) else "x" for each in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in parts:
            yield node.value


def messages():
    for path in sorted(SOURCE.rglob("*.py")):
        name = path.relative_to(SOURCE).as_posix()
        if not name.startswith(NOT_FOR_THE_CONSOLE) and path.name != "advice.py":
            for text in sentences_in(path):
                yield name, f"`{text}`" if text.startswith("housekey ") else text
    for path in sorted(SOURCE.glob("sentinel/connectors/*.yaml")):
        fields = yaml.safe_load(path.read_text())
        for text in (fields.get("setup"), *map((fields.get("oauth") or {}).get, ("setup", "warning"))):
            yield path.name, text or ""


def names_the_command_line(name, text):
    shown = as_text(text)
    is_sentence = len(re.findall(r"\b[a-z]+ [a-z]+ ", text)) > 0 and name not in OTHER_OPTIONS
    # What stays in backticks is another program's.
    return COMMAND.search(shown) or (is_sentence and OPTION.search(re.sub(r"`[a-z][^`]*`", "", shown)))


def test_every_message_has_words_for_the_console():
    found = list(messages())
    assert sum(bool(COMMAND.search(text)) for _, text in found) > 40
    assert [each for each in found if names_the_command_line(*each)] == []


def test_no_page_names_a_command_but_the_one_for_signing_in():
    templates = SOURCE.glob("gateway/console/templates/**/*.html")
    assert [path.name for path in templates if COMMAND.search(path.read_text())] == ["sign_in.html"]


def test_every_link_leads_to_a_page():
    pages = {re.sub(r"\{\w+\}", "{}", path) for method, path in routes_of_the_gateway() if method == "GET"}
    assert {page.path for page in PAGES.values()} - pages == {""}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "It lapsed; run `housekey connect` again.",
            'It lapsed; use <a href="/connections">the Connections page</a> again.',
        ),
        ("So check: housekey effects list --run run_1", 'So check: <a href="/runs/run_1">the run&#39;s page</a>'),
        (
            "It is taken. `housekey goals list` shows them.",
            'It is taken. <a href="/goals">The Goals page</a> shows them.',
        ),
        (
            "It is bad. Run `housekey down`, now. Sorry.",
            "It is bad. The operator can see to that on Housekey&#39;s machine. Sorry.",
        ),
        ("Name them with --imap.", "Name them with “IMAP server”."),
        ('`housekey connect ../x"><b>`', '<a href="/connections">The Connections page</a>'),
        ("<b> `<i>` `housekey <u>`", "&lt;b&gt; <code>&lt;i&gt;</code> `housekey &lt;u&gt;`"),
    ],
)
def test_a_message_is_reworded_and_stays_text(text, shown):
    assert as_html(text) == shown


def test_a_forms_error_comes_with_its_link(member):
    answer = member.post("/goals/none/update", data={"progress": "x"}).json()
    assert answer["error"] == "There is no goal 'none'; the Goals page shows them."
    assert '<a href="/goals">the Goals page</a>' in answer["html"]
