"""The run queue: starts what is due, one run of a conversation at a time, and sees each run to its end."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import grpc
import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.host.attempts import Attempts, Orders
from housekey.agent.host.journal import ENDED, Journal, add_event
from housekey.agent.host.resuming import end_attempt, interrupt
from housekey.agent.host.routines.queueing import queue
from housekey.agent.host.routines.reports import report
from housekey.agent.host.routines.slot_runs import SlotRuns
from housekey.agent.host.steps import look
from housekey.agent.tables import runs
from housekey.common.channels import explain, is_outage
from housekey.common.database import Row, rows_of
from housekey.common.errors import HousekeyError
from housekey.common.messages import storable
from housekey.common.outbox import handle_once
from housekey.common.service import Frame
from housekey.common.tasks import cancel_and_wait, wait_for_signal
from housekey.v1.events_pb2 import Event

log = logging.getLogger(__name__)
_STOPPED = "Housekey stopped"
_RETRY_SECONDS = 10


class Dispatcher:
    def __init__(self, frame: Frame, journal: Journal, attempts: Attempts) -> None:
        self._database, self._peers, self._journal, self._attempts = frame.database, frame.peers, journal, attempts
        self._capacity = frame.settings.sandbox.concurrent_runs
        self._slot_runs = SlotRuns(frame, journal, attempts)
        self._active: dict[str, tuple[Row, asyncio.Task[None]]] = {}
        self.wake = asyncio.Event()

    async def recover(self) -> None:
        self._attempts.sandboxes.remove_leftovers()
        for run in await self._unreleased(runs.c.state == "running"):
            if run.shared_folder and os.getuid() == 0:
                await asyncio.to_thread(self._attempts.sandboxes.loans.take_back, Path(run.shared_folder))
            await self._journal.change(run, partial(interrupt, run=run, cause=_STOPPED))
        for run in await self._unreleased(runs.c.state == "parked"):
            await self._journal.update(run, has_news=True)  # it may have been about to resume

    async def stop(self) -> None:
        await cancel_and_wait(*(task for _, task in self._active.values()))

    async def run(self) -> None:
        is_due = (runs.c.state == "queued") | ((runs.c.state == "parked") & runs.c.has_news)
        while True:
            for run in await self._unreleased(is_due):
                busy = [each.conversation_id for each, _ in self._active.values() if each.kind != "exec"]
                if len(busy) < self._capacity and run.conversation_id not in busy:
                    self.supervise(run, partial(self._work, run))
            for run in await self._unreleased(runs.c.state.in_(ENDED)):
                if run.id not in self._active:
                    await self._release(run)
            await wait_for_signal(self.wake, _RETRY_SECONDS)

    def supervise(self, run: Row, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        """However the work stops, the run is not left running."""

        async def see_through() -> None:
            try:
                await work()
            except asyncio.CancelledError:
                await self._journal.change(run, partial(interrupt, run=run, cause=_STOPPED, counts=False))
                raise
            except Exception as error:
                if isinstance(error, grpc.aio.AioRpcError) and is_outage(error):
                    await self._journal.change(run, partial(interrupt, run=run, cause="A service did not answer"))
                    await asyncio.sleep(1)
                else:
                    await self._journal.move(run, "failed", error=_sentence_for(error))
            if (ended := await self._journal.get(run.owner, run.id)).state in ENDED and not ended.released:
                await self._release(ended)
            elif ended.state == "parked" and ended.slot_id:
                with suppress(grpc.aio.AioRpcError):  # its slot is announced again, and then this is too
                    await report(self._peers, ended, "parked")

        def forget(_task: object) -> None:
            del self._active[run.id]
            self.wake.set()

        task = asyncio.create_task(see_through())
        self._active[run.id] = run, task
        task.add_done_callback(forget)
        return task

    async def cancel(self, run: Row) -> Row:
        run = await self._journal.move(run, "cancelled")
        await cancel_and_wait(*(task for each, task in self._active.values() if run.id in (each.id, each.parent_id)))
        for ended in await self._unreleased((runs.c.id == run.id) | (runs.c.parent_id == run.id)):
            await self._release(ended)
        self.wake.set()  # for its parent
        return run

    async def _release(self, run: Row) -> None:
        with suppress(grpc.aio.AioRpcError):  # the loop tries again
            await self._attempts.release(run)

    async def _unreleased(self, condition: sa.ColumnElement[bool]) -> list[Row]:
        # A system query: the queue crosses owners.
        return await self._database.all(sa.select(runs).where(~runs.c.released, condition).order_by(runs.c.position))

    async def _work(self, run: Row) -> None:
        run = await self._journal.get(run.owner, run.id)
        start, orders = dict[str, object](), Orders()
        if run.state == "parked":
            if (await look(self._journal, self._peers, run)).must_wait:
                return
        elif run.state != "queued":
            return
        if run.slot_id:
            if (begun := await self._slot_runs.begin(run)) is None:
                return
            start, orders = begun
        run = await self._journal.move(run, "running", attempt=run.attempt + 1, **start)
        if run.state != "running":
            return

        async with self._attempts.start(run, orders) as (sandbox, harness):
            assert harness
            tails = await asyncio.gather(*(_last_line(sandbox.read(output)) for output in sandbox.outputs))
            code = await sandbox.wait()
        if harness.ending is None:
            cause = "it was killed, perhaps at its memory limit" if code == 137 else tails[-1] or f"status {code}"
            await self._journal.change(run, partial(interrupt, run=run, cause=f"The sandbox ended ({cause})"))
            return
        state, texts = harness.ending
        owes_turns = state == "succeeded" and await self._attempts.try_recording_turns(run, texts["result"])
        run = await self._journal.change(
            run, lambda each: end_attempt(each, run, state, **texts, owes_turns=owes_turns)
        )
        if state == "parked":
            with suppress(grpc.aio.AioRpcError):  # the proxy closed with the sandbox; this only tidies up
                await self._attempts.close_proxy(run)

    async def on_routines_fired(self, event: Event) -> None:
        await self._database.write(event.owner, partial(queue, event.owner, event.routines_fired))
        self.wake.set()

    async def on_approval_requested(self, event: Event) -> None:
        asked = event.approval_requested

        def tell_watchers(connection: Connection) -> None:
            for run in connection.execute(rows_of(runs, event.owner).where(runs.c.id == asked.run_id)).all():
                add_event(connection, run, approval_id=asked.approval_id)

        await handle_once(self._database, event, tell_watchers)
        self._journal.changes.send(asked.run_id)

    async def on_approval_settled(self, event: Event) -> None:
        flag = (
            runs.update()
            .where(runs.c.owner == event.owner, runs.c.id == event.approval_settled.run_id)
            .values(has_news=True)
        )
        await handle_once(self._database, event, lambda connection: connection.execute(flag))
        self.wake.set()


async def _last_line(chunks: AsyncIterator[bytes]) -> str:
    tail = b""
    async for chunk in chunks:
        tail = (tail + chunk)[-1000:]
    return storable(tail.decode(errors="replace").strip().rpartition("\n")[2][:300])


def _sentence_for(error: Exception) -> str:
    if isinstance(error, HousekeyError):
        return str(error)
    if isinstance(error, grpc.aio.AioRpcError):
        return explain(error)
    log.error("A run failed", exc_info=error)
    return "Housekey met an internal error; `housekey logs` has the details."
