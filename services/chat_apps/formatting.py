"""Markdown as styled spans. The apps are sent text and styles apart, so they parse nothing and reject nothing."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from housekey.chat_apps.interface import Span
from housekey.chat_apps.tables import Cell, laid_out
from housekey.common.markdown import has_too_many_cells, keeping_signs

_STYLES = {"strong": "b", "em": "i", "s": "s"}
_MAX_OPEN_BRACKETS = 20
_REST_OF_URL = re.compile(r"://[^\s<>\]`]*")


def _keep_url(state: StateInline, silent: bool) -> bool:
    """The signs in a bare URL are not emphasis."""
    has_scheme = state.src.endswith(("http", "https"), 0, state.pos)
    if not (has_scheme and (found := _REST_OF_URL.match(state.src, state.pos, state.posMax))):
        return False
    rest = found[0].rstrip("*_~.,;!?)")
    state.pending += "" if silent else rest
    state.pos += len(rest)
    return True


class _Parser(MarkdownIt):
    """Keeps each URL as it was written."""

    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


@cache
def _parser_without(*rules: str) -> MarkdownIt:
    parser = keeping_signs(_Parser("commonmark", {"html": False, "maxNesting": 100})).enable(["strikethrough", "table"])
    parser.disable(["entity", "reference", "lheading", *rules])
    parser.inline.ruler.after("text", "bare_url", _keep_url)
    return parser


def _parser_for(markdown: str) -> MarkdownIt:
    """Each open bracket is searched to its end for a link. Among very many, a link stays as it was written."""
    depth, left_out = 0, ["table"] * has_too_many_cells(markdown)
    for bracket in re.findall(r"[\[\]]", markdown):
        if (depth := depth + 1 if bracket == "[" else max(depth - 1, 0)) > _MAX_OPEN_BRACKETS:
            return _parser_without("link", "image", *left_out)
    return _parser_without(*left_out)


def units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def plain(spans: Sequence[Span]) -> str:
    return "".join(text for text, _ in spans)


def from_markdown(markdown: str) -> list[Span]:
    spans: list[Span] = []
    gap, lead, style, depth = "", "", "", 0
    rows: list[list[Cell]] = []
    for token in _parser_for(markdown).parse(markdown):
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline" and rows:
            rows[-1].append(list(_inline(token.children or [], "")))
        elif token.type == "table_close":
            spans += [(gap + lead, ""), *laid_out(rows)]
            gap, lead, rows = "\n" if depth else "\n\n", "", []
        elif token.type == "list_item_open":
            lead += f"{'  ' * depth * (not lead)}{f'{token.info}.' if token.info else '•'} "
        elif token.type == "blockquote_open":
            lead += "> "
        elif token.type in ("inline", "fence", "code_block", "hr"):
            code = [(token.content.rstrip("\n"), "p") if token.tag == "code" else ("———", "")]
            spans += [(gap + lead, ""), *(_inline(token.children or [], style) if token.type == "inline" else code)]
            gap, lead = "\n" if depth else "\n\n", ""
        depth += token.nesting if token.tag == "li" else 0
        if token.type.endswith("list_close") and not depth:
            gap = "\n\n"
        style = "b" if token.type == "heading_open" else ""
    return _joined([*spans, (gap + lead if lead else "", "")])


def _inline(tokens: Sequence[Token], style: str) -> Iterator[Span]:
    """A link's address is always shown, since a tap on a hidden one could carry data away."""
    styles, url, label = [style], "", ""
    for token in tokens:
        now = "".join(sorted(set("".join(styles))))
        if token.tag in _STYLES:
            styles = [*styles, _STYLES[token.tag]] if token.nesting > 0 else styles[:-1]
        elif token.type == "link_open":
            url, label = str(token.attrs["href"]), ""
        elif token.type == "link_close":
            yield ("" if url in (label, f"mailto:{label}", "") else f" ({url})"), now
        elif token.type == "image":
            yield f"{token.content} ({token.attrs['src']})".lstrip(), now
        elif token.type.endswith("break"):
            yield "\n", now
        else:
            label += token.content
            yield token.content, "c" if token.type == "code_inline" else now


def _joined(spans: Sequence[Span]) -> list[Span]:
    joined: list[Span] = []
    for text, style in spans:
        if joined and joined[-1][1] == style:
            joined[-1] = joined[-1][0] + text, style
        elif text:
            joined.append((text, style))
    return joined


def split(spans: Sequence[Span], limit: int) -> list[list[Span]]:
    """Into messages of at most `limit` UTF-16 units, at a paragraph, a line or a word if it can. None is blank."""
    text, start, parts = plain(spans), 0, []
    while start < len(text):
        window = text[start : start + limit].encode("utf-16-le")[: 2 * limit].decode("utf-16-le", "ignore")
        length = len(window)
        if start + length < len(text):
            breaks = (window.rfind(sign, length // 2) for sign in ("\n\n", "\n", " "))
            length = next((place + 1 for place in breaks if place >= 0), length)
        if window[:length].strip():
            parts.append(_between(spans, start, start + length))
        start += length
    return parts


def _between(spans: Sequence[Span], start: int, end: int) -> list[Span]:
    found, place = [], 0
    for text, style in spans:
        if piece := text[max(start - place, 0) : max(end - place, 0)]:
            found.append((piece, style))
        place += len(text)
    return found
