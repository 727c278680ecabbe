"""The latest decisions of all users, for trying a draft on. These are system queries."""

import json
from collections.abc import AsyncIterator
from functools import partial
from typing import Any, NamedTuple

import sqlalchemy as sa

from housekey.common.database.engine import Database
from housekey.sentinel.audit.chain import ENTRIES_WITH_DETAILS
from housekey.sentinel.permissions.groups import groups_of
from housekey.sentinel.tables import audit_details, audit_entries

DECISIONS = ENTRIES_WITH_DETAILS.where(audit_entries.c.kind == "decision", audit_details.c.details.is_not(None))
_BATCH = 2000


class PastDecision(NamedTuple):
    sequence: int
    # With its user's groups as they are today.
    input: dict[str, Any]


async def latest_decisions(database: Database, count: int) -> AsyncIterator[list[PastDecision]]:
    """In batches, user by user, and each user's oldest first."""
    entries, batch = audit_entries.c, list[PastDecision]()
    latest = sa.select(entries.owner, entries.sequence).where(entries.kind == "decision")
    chosen = latest.order_by(entries.create_time.desc()).limit(count).subquery().c
    spans = sa.select(chosen.owner, sa.func.min(chosen.sequence), sa.func.max(chosen.sequence)).group_by(chosen.owner)
    for owner, first, last in await database.all(spans.order_by(chosen.owner)):
        groups = await database.look_up(partial(groups_of, owner=owner))
        theirs = DECISIONS.where(entries.owner == owner).order_by(entries.sequence).limit(_BATCH)
        while first <= last and (rows := await database.all(theirs.where(entries.sequence.between(first, last)))):
            batch += [PastDecision(row.sequence, json.loads(row.details)["input"] | {"groups": groups}) for row in rows]
            first = rows[-1].sequence + 1
            if len(batch) >= _BATCH:
                yield batch
                batch = []
    if batch:
        yield batch
