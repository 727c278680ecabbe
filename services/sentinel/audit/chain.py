"""Appends to an owner's chain. It holds only hashes of details, so they can be erased and it still verifies."""

import json
import secrets
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.times import now
from housekey.formats.receipts import details_hash, link_hash
from housekey.sentinel.tables import audit_details, audit_entries, audit_heads

FILTERS = ("run_id", "action", "verdict")
# In a connection's `info`: the owners whose chains its transaction has added to.
APPENDED = "housekey.appended"

_is_owner = audit_heads.c.owner == sa.bindparam("whose")
_HEAD = sa.select(audit_heads.c.sequence, audit_heads.c.hash).where(_is_owner)
_MOVE_HEAD = audit_heads.update().where(_is_owner).values(sequence=sa.bindparam("last"), hash=sa.bindparam("top"))

_IS_ITS_ENTRY = (audit_details.c.owner == audit_entries.c.owner) & (
    audit_details.c.sequence == audit_entries.c.sequence
)
ENTRIES_WITH_DETAILS = sa.select(
    audit_entries, *(audit_details.c[name] for name in ("salt", "details", *FILTERS))
).outerjoin(audit_details, _IS_ITS_ENTRY)


def link_of(entry: Mapping[Any, Any], previous_hash: str) -> dict[str, Any]:
    """What an entry's hash covers."""
    link = {name: entry[name] for name in ("owner", "sequence", "kind", "details_hash", "erases_through")}
    return link | {"time": entry["create_time"].isoformat(timespec="microseconds"), "previous_hash": previous_hash}


def head_of(connection: Connection, owner: str) -> tuple[int, str]:
    found = connection.execute(_HEAD, {"whose": owner}).first()
    return (found.sequence, found.hash) if found else (0, "")


def append(connection: Connection, owner: str, kind: str, details: dict[str, Any], erases_through: int = 0) -> int:
    """Call it in the transaction that makes the change. Returns the entry's number."""
    last, previous_hash = head_of(connection, owner)
    key = {"owner": owner, "sequence": last + 1}
    salt, text = secrets.token_hex(16), json.dumps(details, separators=(",", ":"))
    entry = key | {"create_time": now(), "kind": kind, "details_hash": details_hash(salt, text)}
    entry["erases_through"] = erases_through
    entry["hash"] = link_hash(link_of(entry, previous_hash))
    connection.execute(audit_entries.insert(), entry)
    connection.execute(
        audit_details.insert(),
        key | {"salt": salt, "details": text} | {name: details.get(name, "") for name in FILTERS},
    )
    if last:
        connection.execute(_MOVE_HEAD, {"whose": owner, "last": last + 1, "top": entry["hash"]})
    else:
        connection.execute(audit_heads.insert(), key | {"hash": entry["hash"]})
    connection.info.setdefault(APPENDED, set()).add(owner)
    return last + 1


def owners_with_details(before: datetime) -> sa.Select[tuple[str]]:
    """Those for whom `erase_details` has work. It reads one entry of each chain."""
    detailed = sa.select(audit_entries.c.create_time).join_from(audit_details, audit_entries, _IS_ITS_ENTRY)
    detailed = detailed.where(audit_details.c.owner == audit_heads.c.owner, audit_entries.c.kind != "erasure")
    oldest = detailed.order_by(audit_details.c.sequence).limit(1).scalar_subquery()
    return sa.select(audit_heads.c.owner).where(oldest < before)


def erase_details(connection: Connection, owner: str, before: datetime) -> None:
    """The chain records how far, so that details which vanish in any other way are noticed."""
    kept = ENTRIES_WITH_DETAILS.with_only_columns(audit_entries.c.sequence).where(audit_entries.c.owner == owner)
    first_detailed = sa.select(sa.func.min(audit_details.c.sequence)).where(audit_details.c.owner == owner)
    if (start := connection.scalar(first_detailed)) is None:
        return
    recent = kept.where(audit_entries.c.sequence >= start, audit_entries.c.create_time >= before)
    first_kept = connection.scalar(recent.order_by(audit_entries.c.sequence).limit(1))
    through = first_kept - 1 if first_kept else head_of(connection, owner)[0]
    worth_erasing = kept.where(audit_entries.c.sequence.between(start, through), audit_entries.c.kind != "erasure")
    if connection.scalar(worth_erasing.limit(1)):
        connection.execute(
            audit_details.delete().where(audit_details.c.owner == owner, audit_details.c.sequence <= through)
        )
        append(connection, owner, "erasure", {"through": through}, erases_through=through)
