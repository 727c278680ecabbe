"""Works on each run that the queue starts, and sees it to its end."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC
from functools import partial
from pathlib import Path

import grpc
import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.queue.run_queue import RunQueue
from housekey.agent.routines.reports import report
from housekey.agent.routines.slot_runs import SlotRuns, queue
from housekey.agent.runs.attempts import Attempts, Orders
from housekey.agent.runs.journal import ENDED, Journal, add_event, move
from housekey.agent.runs.leases import BEAT_SECONDS, LeaseLostError
from housekey.agent.runs.resuming import end_attempt, interrupt, take_away
from housekey.agent.runs.steering import answer_connect_requests
from housekey.agent.runs.steps import look
from housekey.agent.sandboxes.backend import SandboxLostError
from housekey.agent.tables import AWAITS_RELEASE, runs
from housekey.common.bus.outbox import handle_once
from housekey.common.database.damage import DamageError
from housekey.common.database.engine import Row, rows_of
from housekey.common.errors import HousekeyError, StateError
from housekey.common.rpc.clients import explain, is_outage
from housekey.common.rpc.statuses import is_database_outage, is_disk_full
from housekey.common.service import Service
from housekey.common.tasks import cancel_and_wait, wait_for_signal
from housekey.common.telemetry import metrics, tracing
from housekey.v1.events_pb2 import Event

log = logging.getLogger(__name__)
_STOPPED = "Housekey stopped"
_RETRY_SECONDS = 10
_SUSPECT_SECONDS = 3
AWAITING_RELEASE = (
    sa.select(runs).where(sa.text(AWAITS_RELEASE), runs.c.position > sa.bindparam("after")).order_by(runs.c.position)
).limit(50)
_ACTIVE = metrics.Gauge("runs_active", "The runs that this replica works on.")


class Dispatcher:
    def __init__(self, service: Service, journal: Journal, attempts: Attempts) -> None:
        self._attempt_seconds = service.settings.sandbox.attempt_seconds
        self._database, self._peers, self._journal, self._attempts = service.database, service.peers, journal, attempts
        self._slot_runs = SlotRuns(service, journal, attempts)
        self._active: dict[str, tuple[Row, asyncio.Task[None]]] = {}
        self._leases, self._has_replicas = journal.leases, bool(service.mesh)
        self._suspected_since: dict[tuple[str, str, int], float] = {}
        self._may_need_release = asyncio.Event()
        self.queue = RunQueue(service, journal, self._start, self._slot_runs.checks)

    async def recover(self) -> None:
        self._attempts.sandboxes.remove_leftovers()
        await self._attempts.folders.recover()
        if self._has_replicas:  # the runs under way may be theirs
            await self._leases.beat()
            return
        for run in await self._unreleased((runs.c.state == "running") | (runs.c.worker != "")):
            if run.shared_folder and os.getuid() == 0:
                await asyncio.to_thread(self._attempts.folders.loans.take_back, Path(run.shared_folder))
            await self._journal.change(run, partial(take_away, run=run, cause=_STOPPED))
        for run in await self._unreleased(runs.c.state == "parked"):
            await self._journal.update(run, has_news=True)  # it may have been about to resume

    async def stop(self) -> None:
        await cancel_and_wait(*(task for _, task in self._active.values()))

    async def drain(self) -> None:
        self.queue.drain()
        while self._active:
            await asyncio.wait([task for _, task in self._active.values()])

    async def keep_leases(self) -> None:
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            await self._leases.beat()
            for run_id in await self._leases.no_longer_ours():
                if run_id in self._leases.held and not self._active[run_id][1].cancelling():
                    self._active[run_id][1].cancel()

    async def _take_over_lapsed(self) -> None:
        """Not at first sight, since a claim may be on its way, or the database just back from an outage."""
        lapsed = {(run.id, run.worker, run.attempt): run for run in await self._leases.lapsed()}
        self._suspected_since = {key: self._suspected_since.get(key, time.monotonic()) for key in lapsed}
        for key, run in lapsed.items():
            if time.monotonic() > self._suspected_since[key] + _SUSPECT_SECONDS and run.id not in self._active:
                await self._journal.change(run, partial(take_away, run=run, cause="Its worker stopped answering"))
                self.queue.wake.set()

    async def keep_tidying(self) -> None:
        while True:
            await self._take_over_lapsed()
            after = 0
            while batch := await self._database.all(AWAITING_RELEASE.params(after=after)):
                for run in batch:
                    if run.id not in self._active:
                        await self._release(run)
                after = batch[-1].position
            await wait_for_signal(self._may_need_release, BEAT_SECONDS if self._has_replicas else _RETRY_SECONDS)

    def _start(self, run: Row) -> asyncio.Task[None]:
        return self.supervise(run, partial(self._work, run))

    def supervise(self, run: Row, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        """For a run in this worker's name. However the work stops, the run is not left running."""

        async def hold() -> None:
            is_on_record = True
            try:
                with tracing.span("attempt", run.id):
                    await see_through()
            except LeaseLostError as error:
                log.warning("%s", error)
            except (sa.exc.DBAPIError, DamageError) as error:
                # Left in our name, it is taken over as lapsed. Given up, it would count as running for ever.
                is_on_record = False
                log.warning("What became of %s could not be stored (%s)", run.id, getattr(error, "orig", error))
            finally:
                if is_on_record:
                    await self._leases.give_up(run)

        async def see_through() -> None:
            try:
                await work()
            except asyncio.CancelledError:
                await self._journal.change(run, partial(interrupt, run=run, cause=_STOPPED, counts=False))
                raise
            except Exception as error:
                if cause := _passing_cause(error):
                    # It would use up its resumes within seconds, long before anyone has made room.
                    counts = not is_disk_full(error)
                    await self._journal.change(run, partial(interrupt, run=run, cause=cause, counts=counts))
                    await asyncio.sleep(1 if counts else _RETRY_SECONDS)
                else:
                    await self._journal.move(run, "failed", error=_sentence_for(error))
            if (ended := await self._journal.get(run.owner, run.id)).state in ENDED and not ended.released:
                await self._release(ended)
            elif ended.state == "parked" and ended.slot_id:
                with suppress(grpc.aio.AioRpcError):  # its slot is announced again, and then this is too
                    await report(self._peers, ended, "parked")

        def forget(_task: object) -> None:
            del self._active[run.id]
            self._leases.held.discard(run.id)
            _ACTIVE.set(len(self._active))
            self._may_need_release.set()

        self._leases.held.add(run.id)
        task = asyncio.create_task(hold())
        self._active[run.id] = run, task
        _ACTIVE.set(len(self._active))
        task.add_done_callback(forget)
        return task

    async def cancel(self, run: Row) -> Row:
        # Whoever holds it.
        run = await self._database.write(run.owner, partial(move, run=run, state="cancelled"))
        self._journal.changes.send(run.id)
        await cancel_and_wait(*(task for each, task in self._active.values() if run.id in (each.id, each.parent_id)))
        for ended in await self._unreleased((runs.c.id == run.id) | (runs.c.parent_id == run.id)):
            await self._release(ended)
        self.queue.wake.set()  # for its parent
        return run

    async def _release(self, run: Row) -> None:
        with suppress(grpc.aio.AioRpcError, LeaseLostError):  # `keep_tidying` tries again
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
            try:
                async with asyncio.timeout(self._attempt_seconds):
                    tails = await asyncio.gather(*map(sandbox.last_line, sandbox.outputs))
                    code = await sandbox.wait()
            except TimeoutError:
                raise StateError(
                    f"It worked for more than sandbox.attempt_seconds ({self._attempt_seconds:g})."
                ) from None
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
        self.queue.wake.set()
        self._may_need_release.set()

    async def on_approval_requested(self, event: Event) -> None:
        asked = event.approval_requested

        def tell_watchers(connection: Connection) -> None:
            for run in connection.execute(rows_of(runs, event.owner).where(runs.c.id == asked.run_id)).all():
                add_event(connection, run, approval_id=asked.approval_id)

        await handle_once(self._database, event, tell_watchers)
        self._journal.changes.send(asked.run_id)

    async def on_user_suspended(self, event: Event) -> None:
        """The event may come late, when they are back and have started more."""
        is_older = runs.c.create_time <= event.create_time.ToDatetime(UTC)
        for run in await self._database.all(rows_of(runs, event.owner).where(runs.c.state.not_in(ENDED), is_older)):
            await self.cancel(run)

    async def on_connection_made(self, event: Event) -> None:
        answer = partial(answer_connect_requests, owner=event.owner, connector=event.connection_made.connector)
        await handle_once(self._database, event, answer)
        self.queue.wake.set()

    async def on_approval_settled(self, event: Event) -> None:
        flag = (
            runs.update()
            .where(runs.c.owner == event.owner, runs.c.id == event.approval_settled.run_id)
            .values(has_news=True)
        )
        await handle_once(self._database, event, lambda connection: connection.execute(flag))
        self.queue.wake.set()


def _passing_cause(error: Exception) -> str:
    if isinstance(error, SandboxLostError):
        return str(error).removesuffix(".")
    if is_disk_full(error):
        return "The disk was full"
    is_peer_away = isinstance(error, grpc.aio.AioRpcError) and is_outage(error)
    return "A service did not answer" if is_peer_away or is_database_outage(error) else ""


def _sentence_for(error: Exception) -> str:
    if isinstance(error, HousekeyError | DamageError):
        return str(error)
    if isinstance(error, grpc.aio.AioRpcError):
        return explain(error)
    log.error("A run failed", exc_info=error)
    return "Housekey met an internal error; `housekey logs` has the details."
