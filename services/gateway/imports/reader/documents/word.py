"""A Word file is a part for each page, and one for its headers and footers."""

import io
import zipfile
from collections.abc import Iterator

from housekey.common.errors import FileError
from housekey.formats.documents import word
from housekey.gateway.imports.reader.documents.apart import apart
from housekey.gateway.imports.reader.parts import Part
from housekey.gateway.imports.reader.source import Source
from housekey.gateway.imports.reader.tree import File

_MAX_MIB = 128


def parts_of(source: Source, file: File) -> list[Part]:
    if (data := source.data(file, _MAX_MIB)).startswith(b"\xd0\xcf\x11\xe0"):
        raise FileError("", 0, "is locked with a password, or in Word's format from before 2007; save a plain .docx")
    return apart(lambda: _pages(io.BytesIO(data)))


def _pages(stream: io.BytesIO) -> Iterator[Part]:
    # The library unpacks no more of an entry than its stated size.
    if sum(entry.file_size for entry in zipfile.ZipFile(stream).infolist()) > 2 * _MAX_MIB << 20:
        raise FileError("", 0, f"unpacks to more than the limit of {2 * _MAX_MIB} MiB")
    pages, are_real = word.pages_of(stream)
    for number, text in enumerate(pages, 1):
        yield Part(text.replace("![](picture)", ""), f"page {number}" if are_real else "")
    yield Part("\n".join(word.margins_of(stream)), "header and footer")
