"""A PDF is a part for each page."""

import encodings.utf_16_le  # noqa: F401 - the library needs it, and the child can open no file
from collections.abc import Iterator

from housekey.common.errors import FileError
from housekey.formats.documents.pdf import LockedError, open_pdf, pages_of
from housekey.gateway.imports.reader.documents.apart import apart
from housekey.gateway.imports.reader.parts import Part
from housekey.gateway.imports.reader.source import Source
from housekey.gateway.imports.reader.tree import File

_MAX_MIB = 256
_SCAN = "has no text, so it is probably a scan; run it through text recognition (OCR) first"


def parts_of(source: Source, file: File) -> list[Part]:
    data = source.data(file, _MAX_MIB)
    parts = apart(lambda: _pages(data), may_open_files=False)
    if not any(part.text for part in parts):
        raise FileError(file.name, 0, _SCAN)
    return parts


def _pages(data: bytes) -> Iterator[Part]:
    try:
        opened = open_pdf(data)
    except LockedError:
        raise FileError("", 0, "is locked with a password; save a copy without one, and import that") from None
    for number, (_, text) in enumerate(pages_of(opened), 1):
        yield Part(text, f"page {number}", problem="" if text else "The page has no text: it is blank, or a scan.")
