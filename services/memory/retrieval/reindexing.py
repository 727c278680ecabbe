"""Indexes again the words of the records that an earlier release indexed. Search finds them by the old terms meanwhile.

Each batch is one transaction, and a record says which version indexed it, so a kill loses nothing.
"""

import asyncio
from collections import defaultdict
from functools import partial

import sqlalchemy as sa

from housekey.common.database.engine import Database
from housekey.memory.retrieval import word_index
from housekey.memory.retrieval.languages import note_languages
from housekey.memory.retrieval.models import RETRY_SECONDS
from housekey.memory.retrieval.traits import traits_of
from housekey.memory.store import RecordStore, change
from housekey.memory.tables import memories

_BATCH = 200
IS_OUTDATED = memories.c.index_version < word_index.VERSION


def _reindex(positions: list[int], record_store: RecordStore) -> None:
    rows, by_traits = record_store.having("position", positions), defaultdict(list)
    word_index.remove(record_store.connection, [row.position for row in rows])
    word_index.add(record_store.connection, rows)
    for row in rows:
        by_traits[traits_of(row.text)].append(row.position)
    for traits, these in by_traits.items():
        record_store.mark(these, traits=traits, index_version=word_index.VERSION)
    note_languages(record_store.connection, record_store.owner, by_traits)


async def reindex_batch(database: Database) -> bool:
    """False if there was nothing to do."""
    # A system query: it crosses owners.
    rows = await database.all(sa.select(memories.c.owner, memories.c.position).where(IS_OUTDATED).limit(_BATCH))
    for owner in {row.owner for row in rows}:
        await change(database, owner, partial(_reindex, [row.position for row in rows if row.owner == owner]))
    return bool(rows)


async def reindex_regularly(database: Database, embedder_wake: asyncio.Event) -> None:
    """Not only at the start, since a pod of the earlier release may still be adding records."""
    while True:
        while await reindex_batch(database):
            embedder_wake.set()
        await asyncio.sleep(RETRY_SECONDS)
