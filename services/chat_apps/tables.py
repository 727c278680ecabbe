"""A table for an app that has none: in fixed width if that fits a phone, and else as a list."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from housekey.chat_apps.interface import Span

_MAX_WIDTH = 34
type Cell = list[Span]


def _words(cell: Cell) -> str:
    return "".join(text for text, _ in cell)


def laid_out(rows: Sequence[Sequence[Cell]]) -> list[Span]:
    """The first row is the header."""
    texts = [list(map(_words, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    if sum(widths) + 2 * (len(widths) - 1) > _MAX_WIDTH and len(rows) > 1:
        return list(_as_list(texts[0], rows[1:]))[:-1]
    texts.insert(1, ["-" * width for width in widths])
    lines = (
        "  ".join(text + " " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True))
        for row in texts
    )
    return [("\n".join(map(str.rstrip, lines)), "p")]


def _as_list(header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> Iterator[Span]:
    for row in rows:
        for number, (title, cell) in enumerate(zip(header, row, strict=True)):
            if not number or _words(cell):
                # Only the start of a heading, since each row repeats it.
                yield from [
                    ("   " if number else "• ", ""),
                    (f"{title[:60]}: " if title else "", "b"),
                    *cell,
                    ("\n", ""),
                ]
