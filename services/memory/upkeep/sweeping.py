"""Erases what has run out, and takes erased text off the disk."""

import asyncio
from datetime import timedelta
from functools import partial

import sqlalchemy as sa

from housekey.common.database.engine import Database
from housekey.common.database.erasure import purge
from housekey.common.home import SYSTEM_OWNER
from housekey.common.times import now
from housekey.memory.retrieval import word_index
from housekey.memory.store import RecordStore, change
from housekey.memory.tables import heads, memories
from housekey.memory.withdrawal import history_of, withdraw

_SWEEP_SECONDS = 3600
_TABLES_WITH_TEXT = ("memories", "word_index", "vectors", "statement_keys")


def _is_overdue(keep_conversations: timedelta) -> sa.ColumnElement[bool]:
    is_old_turn = (memories.c.origin == "conversation") & (memories.c.time < now() - keep_conversations)
    return (memories.c.expire_time <= now()) | is_old_turn


def _erase_overdue(keep_conversations: timedelta, record_store: RecordStore) -> None:
    overdue = {row.id: row for row in record_store.where(_is_overdue(keep_conversations))}
    for record in [row for row in overdue.values() if row.origin != "conversation"]:
        overdue |= {row.id: row for row in history_of(record_store, record)}
    # Nothing new has happened, so no model is called to rebuild.
    withdraw(record_store, list(overdue.values()), rebuild=False)
    record_store.erase(overdue.values())


async def purge_erased(database: Database) -> None:
    """The database says whether one is owed, so a purge that a crash cut short is done at the next start."""
    # A system query: the files hold every owner's records.
    if owed := await database.all(sa.select(heads).where(heads.c.purged != heads.c.removals)):
        await database.write(SYSTEM_OWNER, word_index.compact)
        await purge(database, _TABLES_WITH_TEXT)
        for head in owed:
            await change(database, head.owner, partial(RecordStore.set_head, purged=head.removals))


async def sweep(database: Database, keep_conversations: timedelta) -> None:
    # A system query: it reads only who has records that have run out.
    for row in await database.all(sa.select(memories.c.owner).where(_is_overdue(keep_conversations)).distinct()):
        await change(database, row.owner, partial(_erase_overdue, keep_conversations))
    await purge_erased(database)


async def sweep_regularly(database: Database, keep_conversations: timedelta) -> None:
    while True:
        await sweep(database, keep_conversations)
        await asyncio.sleep(_SWEEP_SECONDS)
