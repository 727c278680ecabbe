"""When the model reads what is new: once a night, or soon after a correction. With nothing new it is not called."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from datetime import datetime, time, timedelta
from functools import partial

import grpc
import sqlalchemy as sa

from housekey.common.database.engine import Database, Query, Row, rows_of
from housekey.common.errors import StateError
from housekey.common.rpc.clients import explain
from housekey.common.settings import Memory
from housekey.common.tasks import wait_for_signal
from housekey.common.times import now
from housekey.memory.retrieval.embedder import Embedder
from housekey.memory.retrieval.readers import upkeep_reader
from housekey.memory.retrieval.search import Search
from housekey.memory.store import RecordStore, change
from housekey.memory.tables import heads, memories
from housekey.memory.upkeep import pages, themes
from housekey.memory.upkeep.model_call import Ask
from housekey.user_data.zones import read_zone
from housekey.v1.memory_pb2 import RunUpkeepResponse

# From an owner to a system run of theirs.
type OpenRun = Callable[[str], AbstractAsyncContextManager[tuple[str, Ask]]]

log = logging.getLogger(__name__)
# These bound what a night can cost: about 40,000 tokens of input.
MAX_CALLS, _BATCH_CHARACTERS, _BATCH_RECORDS, _MAX_RELATED = 8, 10_000, 50, 15
_CHECK_SECONDS = 300
# Corrections come in bursts, and one rebuild can serve them all.
_SETTLE_SECONDS = 2


def last_slot(moment: datetime, upkeep_time: time) -> datetime:
    """The latest time, up to this moment, at which this machine's clock showed `upkeep_time`."""
    today = moment.astimezone().date()
    slots = (datetime.combine(day, upkeep_time).astimezone() for day in (today, today - timedelta(days=1)))
    return next(slot for slot in slots if slot <= moment)


def _waiting(owner: str, with_imports: bool) -> Query:
    is_new = memories.c.upkeep.in_(["due", "on-request"] if with_imports else ["due"])
    return rows_of(memories, owner).where(
        is_new, memories.c.origin != "upkeep", memories.c.kind != "principle", upkeep_reader(owner).may_read()
    )


class Nightly:
    def __init__(
        self, database: Database, embedder: Embedder, search: Search, settings: Memory, open_run: OpenRun
    ) -> None:
        self._database, self._embedder, self._search = database, embedder, search
        self._settings, self._open_run = settings, open_run
        self._passing = asyncio.Lock()
        self.wake = asyncio.Event()

    async def keep_up(self) -> None:
        while True:
            await self.run_what_is_due(now())
            await wait_for_signal(self.wake, _CHECK_SECONDS)
            await asyncio.sleep(_SETTLE_SECONDS)

    async def run_what_is_due(self, moment: datetime) -> None:
        """After a night with the machine off, the pass runs when it comes back."""
        last_pass = sa.func.coalesce(heads.c.upkeep_time, heads.c.create_time)
        slot = sa.literal(last_slot(moment, self._settings.upkeep_time), heads.c.upkeep_time.type)
        is_due = heads.c.needs_rebuild | (last_pass < slot)

        def claim(record_store: RecordStore) -> bool:
            """Before the call, so that neither a failure nor a second process repeats it."""
            claiming = heads.update().where(heads.c.owner == record_store.owner, is_due)
            return bool(
                record_store.connection.execute(claiming.values(upkeep_time=moment, needs_rebuild=False)).rowcount
            )

        # A system query: it reads only whose turn it is.
        for head in await self._database.all(sa.select(heads.c.owner).where(is_due)) if self._settings.upkeep else ():
            if await change(self._database, head.owner, claim):
                with suppress(StateError):  # kept for `doctor`
                    await self.run_pass(head.owner, with_imports=False)

    async def run_pass(self, owner: str, with_imports: bool) -> RunUpkeepResponse:
        done, problem, waiting = RunUpkeepResponse(), "", _waiting(owner, with_imports)
        async with self._passing:
            try:
                if await self._next_batch(waiting) or await self._notes_to_theme(owner):
                    async with self._open_run(owner) as (run_id, ask):
                        await self._read_batches(owner, run_id, ask, waiting, done)
                        await self._find_themes(owner, run_id, ask, done)
            except (StateError, grpc.aio.AioRpcError) as error:
                problem = str(error) if isinstance(error, StateError) else explain(error)
            await change(self._database, owner, partial(RecordStore.set_head, upkeep_problem=problem))
        self._embedder.wake.set()
        if problem:
            log.warning("The nightly pass failed: %s", problem)
            raise StateError(problem)
        done.waiting_count = await self._database.count(waiting)
        return done

    async def _read_batches(self, owner: str, run_id: str, ask: Ask, waiting: Query, done: RunUpkeepResponse) -> None:
        for _ in range(MAX_CALLS):
            if not (new := await self._next_batch(waiting)):
                return
            related = await self._related(owner, new)
            earlier = rows_of(memories, owner).where(memories.c.superseded_by.in_([row.id for row in new]))
            corrected = {row.superseded_by for row in await self._database.all(earlier)}
            material = pages.material(new, related, corrected, await read_zone(self._database, owner))
            answer = pages.parse(await ask(pages.INSTRUCTIONS, material), *pages.LISTS)
            keep = partial(_keep, run_id, new, related, answer)
            if (written := await change(self._database, owner, keep)) is not None:
                done.read_count += len(new)
                done.written_count += written

    async def _notes_to_theme(self, owner: str) -> themes.Material | None:
        return await self._database.read(lambda connection: themes.new_material(RecordStore(connection, owner)))

    async def _find_themes(self, owner: str, run_id: str, ask: Ask, done: RunUpkeepResponse) -> None:
        if material := await self._notes_to_theme(owner):
            answer = pages.parse(await ask(themes.INSTRUCTIONS, material.text), *themes.LISTS)
            keep = partial(themes.write, run_id, material, answer)
            done.theme_count, done.question_id = await change(self._database, owner, keep)

    async def _next_batch(self, waiting: Query) -> list[Row]:
        """The newest first, so that a backlog does not hold up today's notes."""
        batch, room = [], _BATCH_CHARACTERS
        for row in await self._database.all(waiting.order_by(memories.c.position.desc()).limit(_BATCH_RECORDS)):
            if (room := room - min(len(row.text), pages.SHOWN_CHARACTERS)) < 0:
                break
            batch.append(row)
        return batch[::-1]

    async def _related(self, owner: str, new: list[Row]) -> list[Row]:
        """Older facts that the new ones may contradict."""
        related: dict[str, Row] = {}
        new_ids = {row.id for row in new}
        for record in (row for row in new if row.kind != "episode"):
            found = await self._search.find(upkeep_reader(owner), record.text, 10)
            facts = [
                row
                for row in found
                if row.kind not in ("episode", "principle") and row.origin != "upkeep" and row.id not in new_ids
            ]
            related |= {row.id: row for row in facts[:2]}
        return list(related.values())[:_MAX_RELATED]


def _keep(
    run_id: str, new: list[Row], related: list[Row], answer: pages.Answer, record_store: RecordStore
) -> int | None:
    # A record that was corrected or forgotten while the model wrote may be in any sentence, cited or not.
    shown = {row.id: row.text for row in new + related}
    stored = record_store.where(memories.c.id.in_(shown), upkeep_reader(record_store.owner).may_read())
    if {row.id: row.text for row in stored} != shown:
        return None
    return pages.write(record_store, run_id, new, related, answer)
