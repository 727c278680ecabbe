"""Which files are documents, and what reads each."""

import importlib
from collections.abc import Iterator

from housekey.gateway.imports.reader.items import start_of
from housekey.gateway.imports.reader.parts import document
from housekey.gateway.imports.reader.source import Found, Source
from housekey.gateway.imports.reader.tree import File, Tree

# Each names a module beside this one, which has `parts_of(source, file)`.
_BY_SUFFIX = {".pdf": "pdf", ".docx": "word", ".doc": "word", ".vcf": "contacts", ".vcard": "contacts"}
_BY_SUFFIX |= {".csv": "table", ".tsv": "table", ".ics": "calendar", ".ical": "calendar"}
_BY_SUFFIX |= {".mbox": "mailbox", ".mbx": "mailbox", ".eml": "mailbox"}
_BY_START = {b"%PDF-": "pdf", b"From ": "mailbox", b"BEGIN:VCARD": "contacts", b"BEGIN:VCALENDAR": "calendar"}
DOCUMENT_SUFFIXES = tuple(_BY_SUFFIX)


def kind_of(tree: Tree, file: File) -> str:
    """Empty if it is no document. Mail programs give a mailbox no ending."""
    if file.pure.name.startswith("~$"):  # Word's lock on a file that is open
        return ""
    if tree.is_one_file and not file.pure.suffix:
        start = start_of(file, 64)
        return next((kind for mark, kind in _BY_START.items() if start.startswith(mark)), "")
    return "mailbox" if file.pure.name == "mbox" else _BY_SUFFIX.get(file.pure.suffix.lower(), "")


def documents_among(source: Source, files: list[File]) -> Iterator[Found]:
    """Those that nothing has dealt with yet."""
    for file in files:
        if not source.has_taken(file) and (kind := kind_of(source.tree, file)) and source.take(file):
            with source.reading(file.name):
                parts = importlib.import_module(f"{__package__}.{kind}").parts_of(source, file)
                yield from document(source, file.name, file.path, file.pure.name, parts, file.time, source.is_vouched)
