"""Keeps every record's vector in step with its owner's embedding model."""

import asyncio
import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Row
from housekey.common.tasks import wait_for_signal
from housekey.memory.retrieval.encoder import Encoder, Vector, speaker_of
from housekey.memory.retrieval.languages import is_multilingual
from housekey.memory.retrieval.models import RETRY_SECONDS, Model
from housekey.memory.retrieval.word_index import is_postgres
from housekey.memory.store import RecordStore
from housekey.memory.tables import heads, memories, vectors

_BACKGROUND_BATCH = 64
_MAX_THREADS = 4
_EMBEDDED = sa.select(*(memories.c[name] for name in ("position", "owner", "origin", "speaker", "title", "text")))


def _text_of(row: Row) -> str:
    return f"{speaker_of(row)} {row.title} {row.text}"


def lacks_vector_of(*models: str) -> sa.ColumnElement[bool]:
    """As ranges, since an index is no help with "not equal"."""
    names, used = sorted(models), memories.c.embedded_with
    return sa.or_(used < names[0], *((used > low) & (used < high) for low, high in pairwise(names)), used > names[-1])


class Embedder:
    def __init__(self, database: Database, model: str, home: Path, multilingual_model: str = "") -> None:
        self._database, self.wake = database, asyncio.Event()
        self.models = {name: Model(name, home, Encoder, self.wake.set) for name in (model, multilingual_model or model)}
        self.usual, self._multilingual = self.models[model], self.models[multilingual_model or model]
        self._threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS), thread_name_prefix="embedder")
        # Apart from those, so that a search does not queue behind an import.
        self.query_threads = ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="query")
        self._indexing = asyncio.Lock()

    def close(self) -> None:
        for threads in (self._threads, self.query_threads):
            threads.shutdown(cancel_futures=True)

    async def encoder(self, patience: float | None) -> Encoder | None:
        """The usual one for every owner, since the thresholds by which statements are compared were set with it."""
        return await self.usual.get(patience)

    async def model_of(self, owner: str) -> Model[Encoder]:
        if self._multilingual is self.usual or not await self._database.look_up(partial(is_multilingual, owner)):
            return self.usual
        return self._multilingual

    async def problem(self) -> str:
        """Why search goes by words alone for now. Asking starts no download."""
        if not self.usual.name:
            return "memory.embedding_model is empty"
        return await self.usual.problem()

    async def index(self, positions: Sequence[int], patience: float) -> None:
        """Returns once these records can be found by meaning, or leaves them to `keep_up` if there is no model."""
        if positions and self.usual.name:
            these = memories.c.position.in_(positions)
            for row in await self._database.all(sa.select(memories.c.owner).where(these).distinct()):
                await self._index(row.owner, these, len(positions), patience)
            # The owner's older records may now be due for another model.
            self.wake.set()

    async def catch_up(self) -> None:
        """The owners take turns. It ends early when woken, since there may be another one."""
        if not self.usual.name:
            return
        # A system query: it crosses owners.
        behind = sa.select(memories.c.owner).where(lacks_vector_of(*self.models)).distinct()
        has_others = sa.exists().where(memories.c.owner == heads.c.owner, lacks_vector_of(self._multilingual.name))
        switching = sa.select(heads.c.owner).where(heads.c.is_multilingual, has_others)
        rows = [*await self._database.all(behind), *await self._database.all(switching)]
        owners = deque({row.owner for row in rows})
        while owners:
            for _ in range(len(owners)):
                if await self._index(owner := owners.popleft(), sa.true(), _BACKGROUND_BATCH, 0):
                    owners.append(owner)
            if self.wake.is_set():
                return

    async def keep_up(self) -> None:
        while True:
            await self.catch_up()
            await wait_for_signal(self.wake, RETRY_SECONDS)

    async def _index(self, owner: str, condition: sa.ColumnElement[bool], limit: int, patience: float) -> bool:
        """Until the owner's own model is here, the usual one stands in. False if nothing was done."""
        for model in dict.fromkeys((await self.model_of(owner), self.usual)):
            behind = _EMBEDDED.where(memories.c.owner == owner, condition, lacks_vector_of(model.name))
            if not await self._database.all(behind.limit(1)):
                break
            if encoder := await model.get(patience):
                async with self._indexing:
                    rows, loop = await self._database.all(behind.limit(limit)), asyncio.get_running_loop()
                    made = await asyncio.gather(
                        *(loop.run_in_executor(self._threads, encoder.encode_record, _text_of(row)) for row in rows)
                    )
                    own = {row.position: (row, vector) for row, vector in zip(rows, made, strict=True)}
                    await self._database.write(owner, partial(self._store, owner, model.name, own))
                return True
        return False

    def _store(
        self, owner: str, model: str, made: dict[int, tuple[Row, Vector | None]], connection: Connection
    ) -> None:
        # A record may have been corrected or forgotten meanwhile.
        rows = connection.execute(_EMBEDDED.where(memories.c.position.in_(made))).all()
        same = [row.position for row in rows if row == made[row.position][0]]
        connection.execute(vectors.delete().where(vectors.c.record.in_(same)))
        values = [
            {"record": position, "vector": vector if is_postgres(connection) else vector.astype(np.float16).tobytes()}
            for position in same
            if (vector := made[position][1]) is not None
        ]
        if values:
            connection.execute(vectors.insert().values(owner=owner, model=model), values)
        RecordStore(connection, owner).mark(same, embedded_with=model)
