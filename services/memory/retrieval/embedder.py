"""Loads the embedding model on first need, and keeps every record's vector in step with it."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Row
from housekey.common.errors import StateError
from housekey.common.model_folders import folder_of, is_hub_name
from housekey.common.tasks import wait_for_signal
from housekey.memory.retrieval.encoder import Encoder, Vector, fetch, find_graph
from housekey.memory.retrieval.word_index import is_postgres
from housekey.memory.store import RecordStore
from housekey.memory.tables import memories, vectors

log = logging.getLogger(__name__)
_RETRY_SECONDS = 600
_BACKGROUND_BATCH = 64
_MAX_THREADS = 4
_EMBEDDED = sa.select(*(memories.c[name] for name in ("position", "owner", "origin", "speaker", "title", "text")))


def _text_of(row: Row) -> str:
    """The speakers of Housekey's own chats are roles, not names."""
    return f"{'' if row.origin == 'conversation' else row.speaker} {row.title} {row.text}"


class Embedder:
    def __init__(self, database: Database, model: str, home: Path) -> None:
        self._database, self.model, self._folder = database, model, folder_of(model, home)
        self._loading: Future[Encoder | None] | None = None
        self._load_time, self._problem = 0.0, ""
        self._threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS), thread_name_prefix="embedder")
        # Apart from those, so that a search does not queue behind an import.
        self.query_threads = ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="query")
        self._indexing = asyncio.Lock()
        self.wake = asyncio.Event()
        # Two ranges, since an index is no help with "not equal".
        self.is_behind = (memories.c.embedded_with < model) | (memories.c.embedded_with > model)

    def close(self) -> None:
        for threads in (self._threads, self.query_threads):
            threads.shutdown(cancel_futures=True)

    async def encoder(self, patience: float | None) -> Encoder | None:
        """Waits for a download until `patience` seconds after it began, so a stuck one delays the first calls only."""
        if not self.model:
            return None
        if self._loading is None or (self._problem and time.monotonic() > self._load_time + _RETRY_SECONDS):
            self._loading, self._load_time, self._problem = Future(), time.monotonic(), ""
            # A daemon, since a download cannot be interrupted and must not hold up a stop.
            threading.Thread(target=self._load, args=(self._loading,), daemon=True).start()
        loading = self._loading
        if not loading.done():
            left = (
                None if patience is None or find_graph(self._folder) else self._load_time + patience - time.monotonic()
            )
            await asyncio.wait([asyncio.wrap_future(loading)], timeout=left)
        return loading.result() if loading.done() else None

    async def problem(self) -> str:
        """Why search goes by words alone for now. Asking starts no download."""
        if not self.model:
            return "memory.embedding_model is empty"
        if is_hub_name(self.model) and not find_graph(self._folder) and not self._problem:
            return (
                f"{self.model} is {'being fetched' if self._loading else 'not here yet, and is fetched on first need'}"
            )
        await self.encoder(0)
        return self._problem

    def _load(self, loading: Future[Encoder | None]) -> None:
        step = "fetched"
        try:
            if is_hub_name(self.model) and not find_graph(self._folder):
                fetch(self.model, self._folder)
            step = "loaded"
            loading.set_result(Encoder(self._folder))
        except Exception as error:  # the hub's client, the tokenizer and ONNX each have errors of their own
            cause = str(error) if isinstance(error, StateError) else f"{type(error).__name__}: {error}"
            self._problem = f"{self.model} could not be {step} ({' '.join(cause.split())[:300]})"
            log.warning("Memory is searched by words alone: %s", self._problem)
            loading.set_result(None)

    async def index(self, positions: Sequence[int], patience: float) -> None:
        """Returns once these records can be found by meaning, or leaves them to `keep_up` if there is no model."""
        if positions and (encoder := await self.encoder(patience)):
            await self._index(encoder, memories.c.position.in_(positions), len(positions))
        elif positions:
            self.wake.set()

    async def catch_up(self) -> None:
        # A system query: it crosses owners.
        while self.model and await self._database.all(sa.select(memories.c.position).where(self.is_behind).limit(1)):
            if (encoder := await self.encoder(None)) is None:
                return
            await self._index(encoder, sa.true(), _BACKGROUND_BATCH)

    async def keep_up(self) -> None:
        while True:
            await self.catch_up()
            await wait_for_signal(self.wake, _RETRY_SECONDS)

    async def _index(self, encoder: Encoder, condition: sa.ColumnElement[bool], limit: int) -> None:
        loop = asyncio.get_running_loop()
        async with self._indexing:
            rows = await self._database.all(_EMBEDDED.where(condition, self.is_behind).limit(limit))
            made = await asyncio.gather(
                *(loop.run_in_executor(self._threads, encoder.encode_record, _text_of(row)) for row in rows)
            )
            for owner in {row.owner for row in rows}:
                own = {
                    row.position: (row, vector) for row, vector in zip(rows, made, strict=True) if row.owner == owner
                }
                await self._database.write(owner, partial(self._store, owner, own))

    def _store(self, owner: str, made: dict[int, tuple[Row, Vector | None]], connection: Connection) -> None:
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
            connection.execute(vectors.insert().values(owner=owner, model=self.model), values)
        RecordStore(connection, owner).mark(same, embedded_with=self.model)
