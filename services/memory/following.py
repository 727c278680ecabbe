"""Compares a document's records with the document as it now stands. What the owner has corrected is no longer its."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import PurePosixPath

import sqlalchemy as sa

from housekey.common.database.engine import Row
from housekey.common.rpc.messages import storable
from housekey.memory.records import checked_name
from housekey.memory.store import RecordStore
from housekey.memory.tables import memories
from housekey.memory.withdrawal import withdraw
from housekey.v1.imports_pb2 import ImportedFolder
from housekey.v1.memory_pb2 import ImportedDocument

_IS_PASSAGE = (memories.c.origin == "import") & (memories.c.title != "")


def stored_key(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:32]


def _passages_of(record_store: RecordStore, document: ImportedDocument) -> list[Row]:
    """Without their texts, since a mailbox may have very many."""
    columns = (memories.c[name] for name in ("position", "import_id", "import_key", "place", "state", "superseded_by"))
    query = sa.select(*columns).filter_by(owner=record_store.owner, source=storable(document.source))
    return list(record_store.connection.execute(query.where(_IS_PASSAGE)))


def gone_from(record_store: RecordStore, document: ImportedDocument) -> list[int]:
    """The positions of the records that hold, though it no longer has them."""
    keys = set(map(stored_key, document.keys))
    passages = _passages_of(record_store, document)
    return [row.position for row in passages if row.import_key not in keys and row.state == "current"]


def gone_from_folder(record_store: RecordStore, import_id: str, folder: ImportedFolder) -> list[int]:
    """The positions of the import's records whose files it no longer has. The history of a correction stays."""
    query = sa.select(memories.c.position, memories.c.source).where(_IS_PASSAGE)
    query = query.filter_by(owner=record_store.owner, import_id=import_id, superseded_by="")
    top, names = f"{folder.path.rstrip('/')}/", set(folder.names)

    @cache
    def is_gone(source: str) -> bool:
        name = source.removeprefix(top)
        return name != source and name not in names and names.isdisjoint(map(str, PurePosixPath(name).parents))

    return [row.position for row in record_store.connection.execute(query) if import_id and is_gone(row.source)]


def adopt(record_store: RecordStore, import_id: str, document: ImportedDocument) -> None:
    """What another import brought from a folder that is now in step must go with its file too."""
    passages = _passages_of(record_store, document)
    record_store.mark((row.position for row in passages if row.import_id != import_id), import_id=import_id)


def erase(record_store: RecordStore, positions: Iterable[int]) -> None:
    rows = record_store.having("position", positions)
    withdraw(record_store, rows)
    record_store.erase(rows)


def refresh(record_store: RecordStore, document: ImportedDocument) -> int:
    """Notes where each passage stands now. Returns how many were gone and are back."""
    keys, back = list(map(stored_key, document.keys)), []
    places = dict.fromkeys(keys, "") | dict(zip(keys, document.places, strict=False))
    for row in (each for each in _passages_of(record_store, document) if each.import_key in places):
        if (place := places[row.import_key]) != row.place:
            record_store.mark([row.position], place=checked_name(place, "place"))
        if row.state == "superseded" and not row.superseded_by:
            back.append(row.position)
    for record in record_store.having("position", back):
        record_store.update(record, state="current")
    return len(back)
