"""Stores one text: merges it with a duplicate, supersedes the record that it names, or notes a look-alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from housekey.common.database.engine import Row, count_rows, rows_of
from housekey.common.errors import StateError
from housekey.common.times import now
from housekey.memory.records import CONFIDENCE, PROPOSAL_LIFE, UNTRUSTED_CONFIDENCE
from housekey.memory.retrieval.readers import is_unexpired
from housekey.memory.store import RecordStore
from housekey.memory.tables import CORE_KINDS, memories, statement_keys
from housekey.memory.withdrawal import supersede
from housekey.memory.wording import is_about_owner, leans_on_another, statements, wording_key

MAX_PROPOSALS = 500


@dataclass(frozen=True)
class Draft:
    text: str
    # "owner" or "agent".
    origin: str
    source: str
    conversation: str = ""
    untrusted: bool = False
    # The kind, scope, use and expiry, where the writer chose them.
    options: dict[str, Any] = field(default_factory=dict)
    # What the model takes to be outdated, and whether its word is enough for that.
    replaces: Row | None = None
    trust_replaces: bool = False
    # The model wrote it in a clean run, from what the owner had just said.
    rests_on_owner: bool = False
    # The ids of the records that it resembles, newest first.
    look_alikes: Sequence[str] = ()


@dataclass(frozen=True)
class Saved:
    record: Row
    merged: bool = False
    superseded: list[Row] = field(default_factory=list)


def save(record_store: RecordStore, draft: Draft) -> Saved:
    parts = statements(draft.text)
    known = {part: _duplicate(record_store, draft, part) for part in (draft.text, *parts)}
    fresh = [part for part in parts if known[part] is None]
    if duplicate := known[draft.text] or (None if fresh else known[parts[0]]):
        record = _merge(record_store, draft, duplicate)
        is_change = draft.replaces is not None or duplicate.state != record.state
        if not is_change or (draft.origin != "owner" and (draft.untrusted or record.state == "proposed")):
            return Saved(record, merged=True)
        return replace(_settle(record_store, draft, record), merged=True)

    # A sentence that begins with "She" needs the one before it, known or not.
    is_cut = len(fresh) < len(parts) and not any(map(leans_on_another, fresh))
    text = "\n".join(fresh) if is_cut else draft.text
    values: dict[str, Any] = {"kind": "profile" if is_about_owner(text) else "fact"}
    if (older := draft.replaces) is not None and draft.trust_replaces:
        values |= {"use": older.use} | ({"kind": older.kind} if older.kind in CORE_KINDS else {})
    values |= _provenance(draft) | draft.options | {"text": text, "conversation": draft.conversation}
    values["confirmed"] |= draft.rests_on_owner and values["kind"] in CORE_KINDS
    if draft.untrusted or (draft.trust_replaces and _overrules_owner(draft)):
        _require_room_for_proposal(record_store)
        values |= {"state": "proposed", "expire_time": now() + PROPOSAL_LIFE}
    return _settle(record_store, draft, record_store.add(values)[0])


def _overrules_owner(draft: Draft) -> bool:
    is_models_idea = draft.origin != "owner" and not draft.rests_on_owner
    return is_models_idea and draft.replaces is not None and draft.replaces.confirmed


def _provenance(draft: Draft) -> dict[str, Any]:
    return {
        "origin": draft.origin,
        "source": draft.source,
        "untrusted": draft.untrusted,
        "confirmed": draft.origin == "owner",
        "confidence": UNTRUSTED_CONFIDENCE if draft.untrusted else CONFIDENCE[draft.origin],
    }


def _with_wording(record_store: RecordStore, draft: Draft, text: str) -> list[Row]:
    """Live records in the draft's own scope, newest first."""
    holders = sa.select(statement_keys.c.record).where(
        statement_keys.c.owner == record_store.owner, statement_keys.c.key == wording_key(text)
    )
    conditions = [memories.c.position.in_(holders), memories.c.state != "superseded", is_unexpired()]
    if draft.options.get("scope") == "conversation":
        conditions += [memories.c.scope == "conversation", memories.c.conversation == draft.conversation]
    else:
        conditions.append(memories.c.scope != "conversation")
    if draft.origin != "owner":  # or a run could test its guesses at what they say
        conditions.append(memories.c.use != "owner-only")
    return sorted(record_store.where(*conditions), key=lambda row: -row.position)


def _duplicate(record_store: RecordStore, draft: Draft, text: str) -> Row | None:
    for row in _with_wording(record_store, draft, text):
        # One true sentence in an untrusted record must not vouch for the rest, nor vanish with it.
        is_sound = row.state == "current" and not row.untrusted and row.expire_time is None
        is_sound = is_sound and not draft.options and (row.confirmed or draft.origin != "owner")
        if is_sound or draft.untrusted or wording_key(row.text) == wording_key(draft.text):
            return row
    return None


def _merge(record_store: RecordStore, draft: Draft, known: Row) -> Row:
    if draft.untrusted:
        return known
    values: dict[str, Any] = {"use_time": now()}
    if draft.origin == "owner":
        values |= draft.options
        if known.untrusted or not known.confirmed or known.confidence < 1:
            values |= _provenance(draft)
        if known.state == "proposed":
            values = {"state": "current", "expire_time": None, "conflicts_with": ""} | values
    return record_store.update(known, **values)


def _settle(record_store: RecordStore, draft: Draft, record: Row) -> Saved:
    named = draft.replaces if draft.replaces is not None and draft.replaces.id != record.id else None
    # What waits for review, or holds only for a while, takes nothing's place for good.
    is_lasting = record.state == "current" and record.expire_time is None
    if named is not None and draft.trust_replaces and is_lasting and not _overrules_owner(draft):
        superseded = [supersede(record_store, named, record)]
        return Saved(record_store.having("id", [record.id])[0], superseded=superseded)
    current = {row.id for row in record_store.having("id", draft.look_alikes) if row.state == "current"} - {record.id}
    rival_id = named.id if named is not None else next(filter(current.__contains__, draft.look_alikes), "")
    return Saved(record_store.update(record, conflicts_with=rival_id) if rival_id else record)


def _require_room_for_proposal(record_store: RecordStore) -> None:
    proposals = rows_of(memories, record_store.owner).where(memories.c.state == "proposed", is_unexpired())
    if count_rows(record_store.connection, proposals) >= MAX_PROPOSALS:
        raise StateError(f"{MAX_PROPOSALS} proposals wait for `housekey memory review`, so no more are kept.")
