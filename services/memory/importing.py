"""Takes in a batch of records as they are. Importing the same again changes nothing."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from housekey.common.database.engine import Row
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import storable, to_word
from housekey.common.times import now
from housekey.formats.labels import checked_labels
from housekey.formats.secret_shapes import SecretError
from housekey.memory import following, records
from housekey.memory.forgettings import Forgettings
from housekey.memory.revising import correct
from housekey.memory.store import RecordStore
from housekey.memory.withdrawal import only_cites, supersede, withdraw
from housekey.v1 import memory_pb2 as pb

MAX_BATCH = 500
_ID = re.compile(r"mem_[a-z0-9]{12}")
_EDITABLE = ("kind", "scope", "use", "time", "expire_time", "source", "title", "speaker", "conversation", "confidence")
_MAX_SOURCES = 1000


@dataclass(frozen=True)
class Item:
    values: dict[str, Any]
    derived_from: Sequence[str]
    # Tells one edit of an exported record from another. Empty if it was not edited.
    fingerprint: str


def check_batch(request: pb.ImportMemoriesRequest) -> tuple[list[Item], list[pb.ImportProblem]]:
    if max(len(request.memories), len(request.documents)) > MAX_BATCH:
        raise HousekeyError(f"One request may import at most {MAX_BATCH} records and {MAX_BATCH} documents.")
    items, problems = [], []
    for index, imported in enumerate(request.memories):
        try:
            edit = hashlib.sha256(imported.memory.SerializeToString(deterministic=True)).hexdigest()
            sources = imported.memory.derived_from if imported.memory.id else ()
            items.append(Item(_values_of(imported), sources, edit if imported.edited else ""))
        except HousekeyError as error:
            problems.append(pb.ImportProblem(index=index, message=str(error), is_secret=isinstance(error, SecretError)))
    return items, problems


def _values_of(imported: pb.ImportedMemory) -> dict[str, Any]:
    memory = imported.memory
    values: dict[str, Any] = {"text": records.checked_memory(memory.text)}
    for name in ("source", "place", "title", "speaker", "conversation"):
        values[name] = records.checked_name(getattr(memory, name), name)
    values["kind"] = "episode" if memory.speaker or memory.conversation else "fact"
    values |= records.chosen_options(memory)
    if memory.HasField("time"):
        values["time"] = records.checked_time(memory.time)
    untrusted = "untrusted" in checked_labels(memory.labels)
    # Years of old notes would cost real money to read, so the nightly pass leaves them until it is asked.
    values |= {"origin": "import", "untrusted": untrusted, "confirmed": not untrusted, "upkeep": "on-request"}
    values["confidence"] = records.UNTRUSTED_CONFIDENCE if untrusted else records.CONFIDENCE["import"]
    if memory.id:
        return values | _as_exported(memory)
    return values | {"import_key": _key_of(imported)}


def _key_of(imported: pb.ImportedMemory) -> str:
    memory = imported.memory
    content = [memory.text, memory.source, memory.speaker, memory.conversation, memory.time.ToNanoseconds()]
    return following.stored_key(imported.key or json.dumps(content))


def unknown(record_store: RecordStore, given: Mapping[int, pb.ImportedMemory]) -> list[int]:
    """The places of those that would be added, or that carry an edit."""
    keys = {place: storable(each.memory.id) or _key_of(each) for place, each in given.items()}
    known = {getattr(row, name) for name in ("id", "import_key") for row in record_store.having(name, keys.values())}
    first_places = {key: place for place, key in reversed(keys.items())}
    new = (place for key, place in first_places.items() if key not in known or given[place].edited)
    forgettings = Forgettings(record_store)
    return sorted(place for place in new if not _is_forgotten(forgettings, keys[place], given[place].memory))


def _is_forgotten(forgettings: Forgettings, key: str, memory: pb.Memory) -> bool:
    text = storable(memory.text[: records.MAX_TEXT])
    is_erased = forgettings.has_record(key, storable(memory.import_key) if memory.id else key)
    return is_erased or forgettings.left_of(text) is None


def _without_forgotten(record_store: RecordStore, items: Sequence[Item]) -> list[Item]:
    forgettings, kept = Forgettings(record_store), []
    for item in items:
        is_erased = forgettings.has_record(item.values.get("id", ""), item.values["import_key"])
        if not is_erased and (text := forgettings.left_of(item.values["text"])) is not None:
            kept.append(Item(item.values | {"text": text}, item.derived_from, item.fingerprint))
    return kept


def _as_exported(memory: pb.Memory) -> dict[str, Any]:
    links = [memory.id, *filter(None, (memory.superseded_by, memory.conflicts_with)), *memory.derived_from]
    if len(links) > _MAX_SOURCES or not all(map(_ID.fullmatch, links)):
        raise HousekeyError("An id should be as Housekey wrote it: mem_ and twelve letters or digits.")
    if not 0 <= memory.confidence <= 1:
        raise HousekeyError("The confidence should lie between 0 and 1.")
    reads = [
        (storable(read.run_id[:100]), records.checked_time(read.time)) for read in memory.reads[-records.KEPT_READS :]
    ]
    values = {
        name: getattr(memory, name) for name in ("id", "confidence", "confirmed", "superseded_by", "conflicts_with")
    }
    values |= {
        "origin": to_word(pb.MemoryOrigin, memory.origin) or "import",
        "state": to_word(pb.MemoryState, memory.state) or "current",
        "import_key": storable(memory.import_key[:64]),
        "read_count": min(max(memory.read_count, 0), 1 << 40),
        "reads": [[run_id, time.isoformat()] for run_id, time in reads],
        "use_time": max((time for _, time in reads), default=None),
        "create_time": records.checked_time(memory.create_time) if memory.HasField("create_time") else now(),
    }
    return values


def import_batch(
    record_store: RecordStore, items: Sequence[Item], documents: Sequence[pb.ImportedDocument]
) -> tuple[pb.ImportMemoriesResponse, list[int]]:
    """Also returns the positions of the batch's records."""
    given_count, items = len(items), _without_forgotten(record_store, items)
    counts = pb.ImportMemoriesResponse(forgotten_count=given_count - len(items))
    known = {
        row.id: row for row in record_store.having("id", (item.values["id"] for item in items if "id" in item.values))
    }
    keys = (item.values["import_key"] for item in items if "id" not in item.values)
    known |= {row.import_key: row for row in record_store.having("import_key", keys)}
    batch = {item.values.get("id") or item.values["import_key"]: item for item in items}

    new = _not_retracted(record_store, [item for key, item in batch.items() if key not in known])
    added = record_store.add(*(item.values | {"last_edit": item.fingerprint} for item in new))
    for item, record in zip(new, added, strict=True):
        if item.derived_from:
            record_store.tie(record, item.derived_from)
    for key, item in batch.items():
        if key in known and item.fingerprint:
            # An earlier edit of this batch may have withdrawn it.
            counts.updated_count += sum(
                _apply_edit(record_store, row, item) for row in record_store.having("id", [key])
            )
    for document in documents:
        counts.updated_count += following.refresh(record_store, document)
        counts.superseded_count += len(gone := following.gone_from(record_store, document))
        if document.erases:
            following.erase(record_store, gone)
        for record in record_store.having("position", gone):
            supersede(record_store, record, None)
    counts.added_count = len(added)
    counts.unchanged_count = max(len(items) - len(added) - counts.updated_count, 0)
    return counts, [row.position for row in (*added, *known.values())]


def _not_retracted(record_store: RecordStore, items: list[Item]) -> list[Item]:
    """An export must not bring back what was derived from a text that has since been changed or forgotten."""
    stored = record_store.having("id", (source for item in items for source in item.derived_from))
    retractions, kept = {row.id: row.retract_time for row in stored}, []
    for item in items:
        if only_cites(item.values["kind"], item.values["confirmed"]):
            kept.append(item)
            continue
        if item.fingerprint:  # the owner's words now, and no longer drawn from its sources
            item = Item(item.values | {"retract_time": now()}, (), item.fingerprint)
        changes = [retractions.get(source, now()) for source in item.derived_from]
        if all(time is None or time < item.values["create_time"] for time in changes):
            kept.append(item)
            retractions[item.values.get("id")] = item.values.get("retract_time")
    return kept


def _apply_edit(record_store: RecordStore, record: Row, item: Item) -> bool:
    # The same edit again must not undo a correction that came after it.
    if item.fingerprint == record.last_edit:
        return False
    values: dict[str, Any] = {"expire_time": None} | item.values
    changes = {name: values[name] for name in _EDITABLE if name in values and values[name] != getattr(record, name)}
    if record.state == "superseded":
        changes["text"] = values["text"]
    elif values["text"] != record.text:
        record, _ = correct(record_store, record, values["text"])
    if changes.get("use", "automatic") != "automatic" or changes.get("scope") == "conversation":
        withdraw(record_store, [record])
    record_store.update(record, **changes, last_edit=item.fingerprint)
    return True
