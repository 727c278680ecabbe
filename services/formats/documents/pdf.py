"""A PDF's text, page by page."""

from collections.abc import Iterator
from pathlib import Path

import pypdfium2 as pdfium


class LockedError(Exception):
    """It opens only with a password."""


def open_pdf(file: Path | bytes) -> pdfium.PdfDocument:
    try:
        document = pdfium.PdfDocument(file)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise LockedError from None
        raise
    document.init_forms()
    return document


def pages_of(document: pdfium.PdfDocument) -> Iterator[tuple[pdfium.PdfPage, str]]:
    """Each is open until the next is asked for."""
    is_form = document.get_formtype() != pdfium.raw.FORMTYPE_NONE
    for index, page in enumerate(document):
        if is_form:  # what was filled in is no part of the page's text until then
            pdfium.raw.FPDFPage_Flatten(page, pdfium.raw.FLAT_NORMALDISPLAY)
            page.close()
            page = document[index]
        # The library marks a hyphen at the end of a line with a control character.
        yield page, page.get_textpage().get_text_bounded().replace("\r\n", "\n").replace("\x02", "-").strip()
        page.close()
