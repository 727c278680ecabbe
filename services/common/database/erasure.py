"""Takes deleted text off the disk. A DELETE alone leaves it in free space and in the write-ahead log."""

import asyncio
import time
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from housekey.common.database.engine import Database
from housekey.common.errors import StateError

# A rewrite stops every owner's writes, so a pause of so many times its length follows it.
_PAUSE_FACTOR, _MAX_PAUSE_SECONDS = 3, 20


def _rewrite(database: Database, tables: Sequence[str]) -> None:
    with database.engine.connect() as connection:
        if database.is_postgres:
            # ANALYZE, since the planner's statistics hold sampled values.
            connection = connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(tables)}")
            return
        # Its scratch copy has the same key, and would otherwise lie whole in memory.
        connection.exec_driver_sql("PRAGMA temp_store=FILE")
        try:
            connection.exec_driver_sql("VACUUM")
        finally:
            connection.exec_driver_sql("PRAGMA temp_store=MEMORY")
        if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
            raise StateError("The text is deleted, but another program holds the database open with a copy of it.")


class _Queue:
    """One database's rewrites. Each serves all who asked before it began."""

    def __init__(self) -> None:
        self._lock, self._due = asyncio.Lock(), 0.0
        self._waiting: dict[object, Sequence[str]] = {}

    async def join(self, database: Database, tables: Sequence[str]) -> None:
        self._waiting[request := object()] = tables
        async with self._lock:
            if request not in self._waiting:
                return
            await asyncio.sleep(self._due - time.monotonic())
            served, began = dict(self._waiting), time.monotonic()
            try:
                await asyncio.to_thread(_rewrite, database, sorted(set[str]().union(*served.values())))
            finally:
                del self._waiting[request]
                self._due = (ended := time.monotonic()) + min(_PAUSE_FACTOR * (ended - began), _MAX_PAUSE_SECONDS)
            self._waiting = {each: its for each, its in self._waiting.items() if each not in served}


_queues = WeakKeyDictionary[Database, _Queue]()


async def purge(database: Database, tables: Sequence[str]) -> None:
    """Rewrites the files, so it takes time in proportion to their size."""
    # A caller that gives up cannot stop the thread, so it must not end its turn either.
    await asyncio.shield(_queues.setdefault(database, _Queue()).join(database, tables))
