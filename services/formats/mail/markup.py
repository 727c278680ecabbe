"""HTML as the text that a reader sees, with a way back to the source. html.parser gives no such way."""

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass

type Edit = tuple[int, int, str]

# A stray < or > makes the rest of a tag count as text, so nothing escapes being read.
_TAG = re.compile(r"<(/?)([A-Za-z!?][^\s<>/]*+)[^<>]*+>")
_ATTRIBUTE = re.compile(r"""\s(?:href|alt)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|([^\s>]++))""", re.I)
_INLINE = {"a", "b", "i", "u", "em", "strong", "span", "font", "code", "tt", "small", "big", "wbr", "mark"}
_UNSEEN = {"style", "script"}


@dataclass(frozen=True, slots=True)
class _Piece:
    start: int
    end: int
    text: str


class Page:
    def __init__(self, source: str) -> None:
        self._source = source
        self._pieces: list[_Piece] = []
        position, is_unseen = 0, False
        for tag in _TAG.finditer(source):
            if not is_unseen:
                self._add_text(position, tag.start())
            name, position = tag[2].lower(), tag.end()
            if name in _UNSEEN or name == "body":
                is_unseen = name in _UNSEEN and not tag[1]
            if name not in _INLINE:
                self._add_gap(tag.start(), " " if name in ("td", "th", "img") else "\n")
            for attribute in _ATTRIBUTE.finditer(source, tag.start(), tag.end()):
                start, end = attribute.span(attribute.lastindex or 0)
                self._add_gap(start, " ")
                self._add_text(start, end)
                self._add_gap(end, " ")
        self._add_text(position, len(source))
        self.text = "".join(piece.text for piece in self._pieces)

    def _add_text(self, start: int, end: int) -> None:
        text = re.sub(r"\s+", " ", html.unescape(self._source[start:end]))
        if text == " ":
            self._add_gap(start, " ")
        elif text:
            self._pieces.append(_Piece(start, end, text))

    def _add_gap(self, at: int, gap: str) -> None:
        if self._pieces and self._pieces[-1].text == " ":
            self._pieces.pop()
        if self._pieces and self._pieces[-1].text != "\n":
            self._pieces.append(_Piece(at, at, gap))

    def edited(self, edits: list[Edit]) -> str:
        """The source, after edits to `text` that are in order and do not overlap. One may span several tags."""
        changes, offset, first = [], 0, 0
        for piece in self._pieces:
            end, own = offset + len(piece.text), []
            while first < len(edits) and edits[first][0] < end:
                start, stop, new = edits[first]
                own.append((max(start - offset, 0), stop - offset, new if start >= offset else ""))
                if stop > end:
                    break
                first += 1
            if own and piece.end > piece.start:
                changes.append((piece.start, piece.end, html.escape(apply(piece.text, own))))
            offset = end
        return apply(self._source, changes)


def apply(text: str, edits: Iterable[Edit]) -> str:
    pieces, position = [], 0
    for start, end, new in edits:
        pieces += [text[position:start], new]
        position = end
    return "".join([*pieces, text[position:]])


def looks_like_html(text: str) -> bool:
    return bool(re.search(r"</(?:html|body|div|p|td|a|span|b|strong|h\d)>|<br ?/?>", text, re.I))
