"""What `housekey export` wrote."""

import io
import re
from collections.abc import Iterator
from copy import copy
from dataclasses import replace

from google.protobuf import json_format

from housekey.common.errors import FileError
from housekey.common.json_values import field_of
from housekey.formats import export_layout as layout
from housekey.formats.inert_text import restored
from housekey.formats.stored_files import PART_BYTES, count_parts
from housekey.gateway.imports.reader.lenient_values import text_at
from housekey.gateway.imports.reader.source import MAX_DOCUMENT_MIB, Found, Source, require_decoded
from housekey.gateway.imports.reader.tree import File
from housekey.v1.imports_pb2 import FilePart, Item
from housekey.v1.personas_pb2 import OwnPersona

_ID = re.compile(r"\b(cnv|run|rtn|gol|ida|itm|skl|gnt|mrk|fil|spc)_[a-z0-9]{12}(?![a-z0-9])")


def read(source: Source) -> Iterator[Found]:
    tree = source.tree
    manifest = source.json(tree.files[layout.MANIFEST]) if tree.has(layout.MANIFEST) else None
    if field_of(manifest, "format") != layout.FORMAT or not isinstance(version := field_of(manifest, "version"), int):
        raise FileError(layout.MANIFEST, 0, "It names no format and version.")
    if version > layout.VERSION:
        raise FileError(layout.MANIFEST, 0, f"It has version {version}, from a newer Housekey; upgrade this one first.")
    if not isinstance(counts := field_of(manifest, "lines"), dict):
        raise FileError(layout.MANIFEST, 0, "The export was not finished; make it again.")
    # Most ids are unique within an installation, which may hold the user that they came from.
    is_theirs = text_at(manifest, "user") == source.user

    for file in (each for each in tree.under(layout.PERSONAS) if each.pure.suffix == ".md"):
        with source.reading(file.name):
            text = restored(source.text(file)) if field_of(manifest, "escaped") is True else source.text(file)
            yield Found(file.name, Item(persona=OwnPersona(name=file.pure.stem, text=text)))
    has_labels = True
    contents = {file.pure.parent.name: file for file in tree.under(layout.CONTENTS) if file.pure.name[0] != "."}
    for kind, name in layout.FILES.items():
        if kind in ("conversation", "transcript") and not has_labels:
            source.skip_files([tree.files[name]] if tree.has(name) else [], "The conversations' labels are not whole.")
            continue
        count = 0
        with source.reading(name):
            for number, line in source.lines(tree.files[name], MAX_DOCUMENT_MIB) if tree.has(name) else ():
                with source.reading(name):
                    found = Found(name, _item(kind, line, number, "" if is_theirs else source.user), number)
                    if part := layout.part_in(found.item):
                        exported = getattr(_item(kind, line, number, ""), kind).file
                        yield from _parts(source, found, part, contents.get(exported.id))
                    else:
                        yield found
                    count += 1
        if isinstance(expected := counts.get(name), int) and count < expected:
            source.skip(name, f"It gave {count:,} of its {expected:,} lines.", is_damage=True)
            has_labels = has_labels and kind != "labels"
    source.skip_files(tree.under(layout.RECORDS), "It records what happened on that installation, and stays with it.")
    for file in (*tree.under(layout.READABLE), *filter(None, [tree.files.get("README.md")])):
        source.take(file)
    source.skip_files(tree.under(""), "It is no part of an export.")


def _parts(source: Source, found: Found, part: FilePart, content: File | None) -> Iterator[Found]:
    file = part.file
    if content is None or content.size != file.size_bytes:
        raise FileError("", found.line, f"The content of {file.name[:200]} is missing, or was changed.")
    source.take(content)
    numbers = range(count_parts(content.size) or 1)
    # A trial does without the content, which may take long to send.
    with io.BytesIO() if source.is_trial else content.open() as opened:
        for number in numbers[-1:] if source.is_trial else numbers:
            part.number, part.data = number, opened.read(PART_BYTES)
            yield replace(found, item=copy(found.item))


def _item(kind: str, line: str, number: int, new_user: str) -> Item:
    require_decoded(line, number)
    if new_user:
        from housekey.common.database.engine import id_of_request  # SQLAlchemy is slow to load

        line = _ID.sub(lambda found: id_of_request(found[1], new_user, found[0]), line)
    (message := layout.line_of(item := Item(), kind)).SetInParent()
    try:
        json_format.Parse(line, message)
    except json_format.ParseError as error:
        raise FileError("", number, f"It cannot be read ({str(error).splitlines()[0][:200]}).") from None
    return item
