"""Shows what a model, a mail or a request says. It can run nothing, load nothing, and hide nothing."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from housekey.common.markdown import has_too_many_cells, keeping_signs
from housekey.formats.disguises import pieces_of

# Beyond this a text is shown as it is, since some Markdown takes long to parse.
_MAX_MARKDOWN = 40_000
_BARE_URL = re.compile(r"""(https?://[^\s<>"]{1,2000}(?<![.,;:!?)\]'*]))""")


def exact(text: str) -> Markup:
    """For what the user decides on: a character that is invisible, turns the text around or mimics one is spelt out."""
    mark = Markup('<mark class="unseen">{}</mark>')
    return Markup().join(mark.format(piece) if is_spelling else piece for piece, is_spelling in pieces_of(text))


def _host_of(url: str) -> str:
    """Empty unless it is a web address that a browser reads as we do."""
    try:
        parts = urlsplit(url)
        is_plain = re.match(r"https?://[^/]", url, re.I) and not re.search(r"[\s\x00-\x1f\\]", url)
        host = (parts.hostname or "").encode("idna").decode() if is_plain and "@" not in parts.netloc else ""
    except ValueError:
        return ""
    return host if re.fullmatch(r"[\w.:-]+", host, re.A) else ""


def _opening(url: str) -> Markup:
    return Markup('<a href="{0}" title="{0}" target="_blank" rel="noopener noreferrer nofollow">').format(url)


def _closing(url: str, is_evident: bool, is_whole: bool = True) -> Markup:
    """All of the address is shown, since all of it reaches the host, and a model may have put data there."""
    rest = url.partition("//")[2].removeprefix(urlsplit(url).netloc)
    shown = _host_of(url) + (rest if is_whole and rest != "/" else "")
    return Markup("</a>" if is_evident else '</a> <span class="host">{}</span>').format(shown)


def link(url: str, label: str = "", is_whole: bool = True) -> Markup:
    """A link that says where it leads, or plain text if it is no web address."""
    if not _host_of(url):
        return escape(label or url)
    return _opening(url) + (label or url) + _closing(url, url.isascii() and not label, is_whole)


def _link_open(_: Any, tokens: Sequence[Token], index: int, options: Any, state: dict[str, str]) -> str:
    url = str(tokens[index].attrs["href"])
    state["url"] = url if _host_of(url) else ""
    return str(_opening(url)) if state["url"] else ""


def _link_close(_: Any, tokens: Sequence[Token], index: int, options: Any, state: dict[str, str]) -> str:
    return (
        str(_closing(url, tokens[index - 1].content == url and tokens[index - 2].type == "link_open"))
        if (url := state.pop("url", ""))
        else ""
    )


def _text(_: Any, tokens: Sequence[Token], index: int, options: Any, state: dict[str, str]) -> str:
    pieces = [tokens[index].content] if state.get("url") else _BARE_URL.split(tokens[index].content)
    return str(Markup().join(link(each) if number % 2 else each for number, each in enumerate(pieces)))


def _image(_: Any, tokens: Sequence[Token], index: int, options: Any, state: dict[str, str]) -> str:
    if ":" not in str(tokens[index].attrs["src"]).removeprefix("sandbox:"):  # a file, which is handed over by itself
        return str(escape(tokens[index].content))
    shown = link("" if state.get("url") else str(tokens[index].attrs["src"]), tokens[index].content or "image")
    return str(Markup('<span class="tag">Image not loaded</span> {}').format(shown))


def _cell(_: Any, tokens: Sequence[Token], index: int, options: Any, state: dict[str, str]) -> str:
    """Without its inline style, which the content security policy refuses."""
    end = ' class="number"' if "right" in str(tokens[index].attrs.get("style")) else ""
    return f"<{tokens[index].tag}{end}>"


_parser = keeping_signs(MarkdownIt("commonmark", {"html": False, "breaks": True})).enable(["table", "strikethrough"])
# One long address could be repeated by a thousand short references.
_parser.disable("reference")
for _name, _rule in {
    "link_open": _link_open,
    "link_close": _link_close,
    "text": _text,
    "image": _image,
    "th_open": _cell,
    "td_open": _cell,
}.items():
    _parser.add_render_rule(_name, _rule)


def markdown(text: str) -> Markup:
    if len(text) <= _MAX_MARKDOWN and not has_too_many_cells(text):
        tokens = _parser.parse(text)
        # The parser drops what lies deeper than its limit.
        if all(token.level < _parser.options["maxNesting"] - 1 for token in tokens):
            return Markup(_parser.renderer.render(tokens, _parser.options, {}))
    return Markup('<p class="lines">{}</p>').format(text)
