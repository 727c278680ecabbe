"""Word, Excel and PowerPoint files as text."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, time
from typing import Any, BinaryIO

from housekey.agent.harness.outputs import MAX_DOCUMENT_CHARACTERS

_MAX_ROWS = 2000
_LEFT_OUT = "(The rest is left out. Read it with {} in the shell.)"


def _within_limit(lines: Iterable[str], library: str) -> str:
    kept, room = [], MAX_DOCUMENT_CHARACTERS
    for line in lines:
        kept.append(line[:room])
        if (room := room - len(line) - 1) < 0:
            kept.append(_LEFT_OUT.format(library))
            break
    return "\n".join(kept)


def _cell(value: object) -> str:
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    # Excel shows 15 digits, and so hides what binary fractions add.
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)


def _row(values: Iterable[object]) -> str:
    csv.writer(line := io.StringIO()).writerow(map(_cell, values))
    return line.getvalue().removesuffix("\r\n")


def _word(stream: BinaryIO) -> str:
    from housekey.formats.documents import word

    return _within_limit([word.body_of(stream), *word.margins_of(stream)], "python-docx")


def _excel(stream: BinaryIO) -> str:
    import openpyxl

    values, formulas = (openpyxl.load_workbook(stream, read_only=True, data_only=each) for each in (True, False))
    sheets = zip(values.worksheets, formulas.worksheets, strict=True)
    heading = f"Sheets: {_row(values.sheetnames)}. Each row is its number, then its cells from column A as CSV."
    return f"{heading}\n" + _within_limit((line for pair in sheets for line in _lines_of_sheet(*pair)), "openpyxl")


def _lines_of_sheet(values: Any, formulas: Any) -> Iterator[str]:
    yield f"\n## {values.title}{'' if values.sheet_state == 'visible' else ' (hidden)'}"
    for each in (values, formulas):
        each.reset_dimensions()  # some programs state a wrong size, and the library would stop there
    count = 0
    for number, pair in enumerate(zip(values.rows, formulas.values, strict=True), 1):
        cells = list(map(_value_of, *pair))
        while cells and cells[-1] is None:
            cells.pop()
        if cells:
            if (count := count + 1) > _MAX_ROWS:
                yield f"(Only the first {_MAX_ROWS:,} rows of this sheet are here. Use openpyxl in the shell for all.)"
                return
            yield f"{number}: {_row(cells)}"


def _value_of(cell: Any, written: Any) -> Any:
    """A workbook that no spreadsheet program has saved holds formulas without their results."""
    has_result = cell.value is not None or cell.data_type == "str"  # that is an empty text
    return cell.value if has_result else getattr(written, "text", written)


def _powerpoint(stream: BinaryIO) -> str:
    import pptx

    def lines() -> Iterator[str]:
        for number, slide in enumerate(pptx.Presentation(stream).slides, 1):
            yield f"\n## Slide {number}"
            yield from _lines_of_shapes(slide.shapes)
            if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) and notes.text:
                yield f"Notes: {notes.text}"

    return _within_limit(lines(), "python-pptx").replace("\v", "\n").strip()


def _lines_of_shapes(shapes: Iterable[Any]) -> Iterator[str]:
    from pptx.shapes.group import GroupShape
    from pptx.shapes.picture import Picture

    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from _lines_of_shapes(shape.shapes)
        elif isinstance(shape, Picture):
            yield f"(A picture: {shape.name})"
        elif shape.has_text_frame:
            yield from ("  " * each.level + each.text for each in shape.text_frame.paragraphs if each.text)
        elif getattr(shape, "has_table", False):
            yield from (_row(cell.text for cell in row.cells) for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            for plot in shape.chart.plots:
                yield _row(["(A chart)", *plot.categories])
                yield from (_row([series.name, *series.values]) for series in plot.series)


# By the folder that each kind has in its archive.
READERS: dict[str, Callable[[BinaryIO], str]] = {"word/": _word, "xl/": _excel, "ppt/": _powerpoint}
