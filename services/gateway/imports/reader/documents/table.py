"""A CSV file is a part for each row, in which each cell stands after its column's name."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, zip_longest

from housekey.common.errors import FileError
from housekey.formats.secret_shapes import MARK, looks_secret
from housekey.gateway.imports.reader.parts import Part
from housekey.gateway.imports.reader.source import HAD_A_SECRET, MAX_DOCUMENT_MIB, Source
from housekey.gateway.imports.reader.tree import File

_SAMPLE_ROWS, _SAMPLE_CHARACTERS, _MAX_NAME = 100, 1 << 18, 100
# Excel's own way to name the separator.
_STATED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
# An address, a date, an amount or a long number, which no column is named.
_VALUE = re.compile(r"[^@\s]+@\S+|\d{1,4}[-./]\d\d?[-./]\d{1,4}(?:[ T].*)?|[-+]?\d+[.,]\d+|\+?\d[\d ]{5,}")
_OF_A_SECOND_FACTOR = re.compile(r"(?i)(?<![a-z])t?otp")


def parts_of(source: Source, file: File) -> Iterator[Part]:
    return rows_in(source.text(file, MAX_DOCUMENT_MIB))


def rows_in(text: str) -> Iterator[Part]:
    """Rows are counted as a spreadsheet counts them. No value is converted."""
    stated = _STATED.match(text)
    text = text[stated.end() :] if stated else text
    separator = stated[1] if stated else max("\t;,|", key=lambda each: _fit(text[:_SAMPLE_CHARACTERS], each))
    rows = ((number, cells) for number, cells in enumerate(_rows(text, separator), 1) if any(cells))
    start = list(islice(rows, _SAMPLE_ROWS))
    header_row, names = _header_in(start)
    # A password manager's export has passwords that nothing but their column gives away.
    hidden = {name for name in names if looks_secret(f"{name}: hunter") or _OF_A_SECOND_FACTOR.search(name)}
    for number, cells in chain(start, rows):
        if number == header_row or cells == names:
            continue
        pairs = [pair for pair in zip_longest(names[: len(cells)] * (number > header_row), cells) if pair[1]]
        lines = (f"{name}: {MARK if name in hidden else cell}" if name else cell for name, cell in pairs)
        yield Part("\n".join(lines), f"row {number}", problem=HAD_A_SECRET * any(name in hidden for name, _ in pairs))


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        yield from ([cell.strip() for cell in row] for row in reader)
    except (csv.Error, ValueError):
        raise FileError("", reader.line_num, "A cell is too long, or a quote is never closed.") from None


def _fit(sample: str, separator: str) -> int:
    """How many rows it splits alike. The library's own guess fails on a title, and can take quadratic time."""
    widths = Counter[int]()
    with suppress(FileError):
        widths.update(len(row) for row in islice(filter(any, _rows(sample, separator)), _SAMPLE_ROWS))
    return max((count for width, count in widths.items() if width > 1), default=0)


def _header_in(start: list[tuple[int, list[str]]]) -> tuple[int, list[str]]:
    """Its number and its names, or 0 and none. Rows before it, such as a title, fill few cells."""
    filled = [sum(map(bool, cells)) for _, cells in start]
    most = max(filled, default=0)
    for (number, cells), count in zip(start[:-1], filled, strict=False):
        if count > max(most / 2, 1):
            is_data = any(len(cell) > _MAX_NAME or _VALUE.fullmatch(cell) for cell in cells)
            return (0, []) if is_data else (number, [" ".join(cell.split()) for cell in cells])
    return 0, []
