import html

import pytest
from rich.console import Console

from housekey.chat_apps.formatting import from_markdown, plain
from housekey.cli.display.markdown import rendered
from housekey.gateway.console.hostile_text import markdown


def at_a_terminal(text):
    with (console := Console(width=200)).capture() as shown:
        console.print(rendered(text))
    return shown.get().strip()


@pytest.mark.parametrize(
    "text",
    [
        "80*30*200 cm",
        "a*b*c and (1+2)*(3+4)*(5) or 2**10 and 3**4",
        "__init__.py and __main__",
        "src/*/tests/*/x and a/**/*.py, docs/_static_/x",
        r"C:\Users\ana\.ssh and C:\_work\(old)\[1]",
        r"\\server\share and C:\Program Files\_x",
    ],
)
def test_signs_that_are_text_stay_everywhere(text):
    assert plain(from_markdown(text)) == at_a_terminal(text) == text
    assert markdown(text) == f"<p>{html.escape(text)}</p>\n"


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("**80*30** cm", [("80*30", "b"), (" cm", "")]),
        (r"**C:\Users\ana**", [(r"C:\Users\ana", "b")]),
        ("*5* and _so_.", [("5", "i"), (" and ", ""), ("so", "i"), (".", "")]),
        ("这是**重点**内容", [("这是", ""), ("重点", "b"), ("内容", "")]),
        ("**Note**(1) and **/etc/hosts**", [("Note", "b"), ("(1) and ", ""), ("/etc/hosts", "b")]),
        ("**https://a.test/**", [("https://a.test/", "b")]),
        (r"\*not\* so", [("*not* so", "")]),
    ],
)
def test_styles_and_escapes_still_work(text, spans):
    assert from_markdown(text) == spans
