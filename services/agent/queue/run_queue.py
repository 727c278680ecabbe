"""Gives this replica's places to due runs and to the callers of `exec`, and tells the rest why they wait."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import grpc
import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.queue import due_runs
from housekey.agent.queue.held_runs import HeldRuns
from housekey.agent.queue.places import KINDS, Job, next_to_start, obstacle
from housekey.agent.queue.reasons import wait_message
from housekey.agent.runs.journal import Journal, add_event
from housekey.agent.runs.leases import BEAT_SECONDS
from housekey.agent.tables import IS_STILL_DUE, runs
from housekey.common.database.engine import Row, new_id
from housekey.common.service import Service
from housekey.common.tasks import wait_for_signal
from housekey.common.telemetry import metrics

_IDLE_SECONDS, _REVIEW_SECONDS = 10, 1
_KINDS_OF_RUNS = ("chat", "routine")
_DUE = metrics.Gauge(
    "runs_waiting", "The runs that are due in the whole installation, and this replica's queued execs."
)


@dataclass
class Ticket:
    """An `exec` becomes a run only once it has a place. Until then nothing is stored that could outlive its caller."""

    job: Job
    has_place: asyncio.Event = field(default_factory=asyncio.Event)
    _reason: str = ""
    _has_changed: asyncio.Event = field(default_factory=asyncio.Event)

    def admit(self) -> None:
        self.has_place.set()
        self._has_changed.set()

    def explain(self, reason: str) -> None:
        self._reason = reason
        self._has_changed.set()

    async def first_reason(self) -> str:
        """Why it waits, or "" if it gets its place before there is anything to say."""
        await self._has_changed.wait()
        return self._reason


class RunQueue:
    def __init__(
        self, service: Service, journal: Journal, start: Callable[[Row], asyncio.Task[None]], checks: Container[str]
    ) -> None:
        """`start` is given each run that has been claimed. `checks` are the runs that are a routine's check."""
        self._database, self._journal, self._start, self._checks = service.database, journal, start, checks
        self._places, self._held_runs = service.settings.sandbox.concurrent_runs, HeldRuns(service.peers)
        self._has_replicas, self._is_draining = bool(service.mesh), False
        # Those that have a place, oldest first, each with its conversation.
        self._running: dict[Job, str] = {}
        self._tickets: dict[Job, Ticket] = {}
        self._turns, self._last_turns = count(1), dict[str, int]()
        self._first_seen: dict[Job, float] = {}
        # For each kind of job, an owner.
        self._last_served = dict.fromkeys(KINDS, "")
        self._filling, self._is_anyone_waiting = asyncio.Lock(), asyncio.Event()
        self.wake = asyncio.Event()

    def drain(self) -> None:
        """Other replicas take the runs. An `exec` that has come here can start nowhere else."""
        self._is_draining = True

    def join(self, owner: str) -> Ticket:
        ticket = Ticket(Job(new_id("exec"), owner, "exec"))
        self._tickets[ticket.job] = ticket
        self.wake.set()
        return ticket

    def leave(self, job: Job) -> None:
        """Whether it has a place or waits for one. It is safe to repeat."""
        self._tickets.pop(job, None)
        self._running.pop(job, None)
        self.wake.set()

    async def keep_filling(self) -> None:
        while True:
            await self.fill()
            await wait_for_signal(self.wake, BEAT_SECONDS if self._has_replicas else _IDLE_SECONDS)

    async def keep_reviewing(self) -> None:
        """Apart from the filling, which must not wait for Sentinel."""
        while True:
            await self._is_anyone_waiting.wait()
            await asyncio.sleep(_REVIEW_SECONDS / 2)
            await self.review()
            await asyncio.sleep(_REVIEW_SECONDS / 2)

    async def fill(self) -> None:
        async with self._filling:
            try:
                while (kinds := self._open_kinds()) and await self._start_next(await self._first_in_line(kinds)):
                    pass
            finally:
                # Even if the database fails, which the exec then meets itself, and tells its caller.
                while await self._start_next({}):
                    pass
        is_any_due = await self._database.look_up(partial(due_runs.count, most=1))
        if is_any_due or self._tickets:
            self._is_anyone_waiting.set()
        else:
            self._is_anyone_waiting.clear()
            _DUE.set(0)

    async def review(self) -> None:
        """Tells those who have waited for a moment why, and makes room for them if a held run can."""
        async with self._filling:
            _DUE.set(await self._database.look_up(due_runs.count) + len(self._tickets))
            first = {} if self._is_draining else await self._first_in_line(_KINDS_OF_RUNS)
            others = [] if self._is_draining else await self._database.read(due_runs.unexplained)
            running, tickets = list(self._running), dict(self._tickets)
        rows = {_job_of(row): row for row in others} | first
        behind = {row.id for row in others if row.is_behind}
        reasons = {
            job: "conversation" if job.id in behind else obstacle(job, running, self._places)
            for job in self._not_new([*rows, *tickets])
        }
        changes = defaultdict[str, dict[str, str]](dict)
        for job, reason in reasons.items():
            if reason and job in tickets:
                tickets[job].explain(reason)
            elif reason and reason != rows[job].wait_reason:
                changes[job.owner][job.id] = reason
        for owner, changed in changes.items():
            await self._database.write(owner, partial(_store_reasons, changed))
            for run_id in changed:
                self._journal.changes.send(run_id)
        if waiting := [job for job in (*first, *tickets) if reasons.get(job)]:
            # An exec cannot park, and a check that is refused fails.
            able_to_park = [job for job in running if job.kind != "exec" and job.id not in self._checks]
            with suppress(grpc.aio.AioRpcError):  # the next review tries again
                await self._held_runs.make_room(waiting, running, self._places, able_to_park)

    def _open_kinds(self) -> list[str]:
        """What an owner who has no place could not start, nobody can, so it need not be read."""
        kinds, running = () if self._is_draining else _KINDS_OF_RUNS, list(self._running)
        return [kind for kind in kinds if not obstacle(Job("", "", kind), running, self._places)]

    def _not_new(self, jobs: list[Job]) -> list[Job]:
        """A wait of a moment is not worth a word, and another replica may be about to end it."""
        time_now, seconds = time.monotonic(), 2 * BEAT_SECONDS if self._has_replicas else 0
        self._first_seen = {job: self._first_seen.get(job, time_now) for job in jobs}
        return [job for job in jobs if self._first_seen[job] < time_now - seconds]

    async def _first_in_line(self, kinds: Sequence[str]) -> dict[Job, Row]:
        busy, last = {job.owner for job in self._running}, {kind: self._last_served[kind] for kind in kinds}
        rows = await self._database.read(partial(due_runs.first_in_line, last, len(busy)))
        # The database may have let go of a conversation whose work here is still winding up.
        return {_job_of(row): row for row in rows if row.conversation_id not in self._running.values()}

    async def _start_next(self, due: Mapping[Job, Row]) -> bool:
        """Returns whether to look again."""
        job = next_to_start([*due, *self._tickets], list(self._running), self._places, self._last_turns)
        if job is None:
            return False
        if ticket := self._tickets.pop(job, None):
            self._running[job] = ""
            ticket.admit()
        elif run := await self._journal.leases.claim(due[job]):
            self._running[job] = run.conversation_id
            self._start(run).add_done_callback(lambda _: self.leave(job))
        else:
            return True
        self._last_turns[job.owner], self._last_served[job.kind] = next(self._turns), job.owner
        self._first_seen.pop(job, None)
        return True


def _job_of(run: Row) -> Job:
    # Not by the run's kind, since both a routine and a person can start a research run.
    return Job(run.id, run.owner, "routine" if run.routine_id else "chat")


def _store_reasons(reasons: Mapping[str, str], connection: Connection) -> None:
    columns = sa.select(runs.c.id, runs.c.owner, runs.c.wait_reason).where(runs.c.id == sa.bindparam("run_id"))
    still_due = columns.where(sa.text(IS_STILL_DUE))
    change = runs.update().where(runs.c.id == sa.bindparam("run_id")).values(wait_reason=sa.bindparam("reason"))
    for run_id, reason in reasons.items():
        if (run := connection.execute(still_due, {"run_id": run_id}).first()) and run.wait_reason != reason:
            connection.execute(change, {"run_id": run_id, "reason": reason})
            # One event for a wait for a place, or the events would trace the comings and goings of others.
            if run.wait_reason in ("", "conversation"):
                add_event(connection, run, wait=wait_message(reason))
