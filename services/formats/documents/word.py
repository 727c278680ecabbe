"""A Word file as Markdown."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

import docx
import mammoth
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from markdownify import markdownify

# A character that Unicode keeps out of every text.
_PAGE_END = "\ufdd0"
_BREAKS_AND_TEXTS = (
    ".//w:t | .//w:lastRenderedPageBreak | .//w:br[@w:type='page']"
    " | .//w:p[w:pPr/w:pageBreakBefore[not(@w:val='0' or @w:val='false')]]/w:r[1]"
)
_MOST_ON_A_PAGE = 4000


def body_of(stream: BinaryIO) -> str:
    no_data = mammoth.images.img_element(lambda image: {"src": "picture"})
    styles = "p.Title => h1:fresh\ncomment-reference => sup"
    html = mammoth.convert_to_html(stream, convert_image=no_data, style_map=styles).value
    return markdownify(
        html, heading_style="atx", escape_asterisks=False, escape_underscores=False, table_infer_header=True
    ).strip()


def margins_of(stream: BinaryIO) -> list[str]:
    """mammoth leaves these out, and a letter has its sender and bank account there."""
    margins = (
        f"({name}: {words})"
        for section in docx.Document(stream).sections
        for name in ("first_page_header", "header", "first_page_footer", "footer")
        if not (margin := getattr(section, name)).is_linked_to_previous
        if (words := " ".join(_words_in(margin)).strip())
    )
    return list(dict.fromkeys(margins))


def _words_in(margin: Any) -> Iterator[str]:
    yield from (each.text for each in margin.paragraphs)
    yield from (cell.text for table in margin.tables for row in table.rows for cell in row.cells)


def pages_of(stream: BinaryIO) -> tuple[list[str], bool]:
    """Also says whether they are its real pages. Word notes where each ended, and other programs do not."""
    document = docx.Document(stream)
    found, has_text, broken_row = document.element.body.xpath(_BREAKS_AND_TEXTS), False, None
    for each in found:
        if each.tag == qn("w:t"):
            has_text = True
            continue
        # Word notes a break that was typed once more, and one within a table's row in each of its cells.
        row = next(each.iterancestors(qn("w:tr")), None)
        if each.tag == qn("w:br") or (has_text and (row is None or row is not broken_row)):
            (mark := OxmlElement("w:t")).text = _PAGE_END
            if each.tag == qn("w:r"):
                each.insert(0, mark)
            else:
                each.addprevious(mark)
            has_text, broken_row = False, row
    document.save(marked := io.BytesIO())
    pages = [""]
    for line in body_of(marked).splitlines(keepends=True):
        first, *later = line.split(_PAGE_END)
        if later and not first.strip("#*-|> "):  # the signs of a heading or a list go with its words
            first, later[0] = "", first + later[0]
        pages[-1] += first
        pages += later
    is_noted = any(each.tag == qn("w:lastRenderedPageBreak") for each in found)
    return [page.strip() for page in pages], is_noted or max(map(len, pages)) <= _MOST_ON_A_PAGE
