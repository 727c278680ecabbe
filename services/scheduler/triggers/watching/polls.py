"""Runs polls, and records what they found. A lost poll loses nothing, since the next one finds the same."""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

import grpc
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Row, new_id, rows_of
from housekey.common.errors import HousekeyError, StateError
from housekey.common.proxy_client.system_runs import open_system_run
from housekey.common.rpc.clients import explain
from housekey.common.rpc.messages import storable
from housekey.common.service import Service
from housekey.common.tasks import cancel_and_wait
from housekey.common.times import now
from housekey.scheduler.routines.slots import intake
from housekey.scheduler.routines.slots.firing import settle
from housekey.scheduler.routines.slots.outcomes import pause_after_failures
from housekey.scheduler.routines.slots.routine_state import RoutineState
from housekey.scheduler.routines.specs import spec_from
from housekey.scheduler.tables import pages, routines, slots
from housekey.scheduler.triggers.watching.page_changes import change_between
from housekey.scheduler.triggers.watching.sightings import Item, Sighting
from housekey.scheduler.triggers.watching.sources import Look, actions_for
from housekey.user_data.zones import zone_named
from housekey.v1.proxy_pb2 import OpenProxyRequest

log = logging.getLogger(__name__)
MAX_POLL_FAILURES = 10
_FIRST_BACKOFF, _MAX_BACKOFF = timedelta(minutes=1), timedelta(hours=8)
_AT_ONCE = 2
_NAMES = {"feed": "feed.item", "page": "page.changed", "mailbox": "mailbox.message", "calendar": "calendar.changed"}


class Polls:
    def __init__(self, service: Service) -> None:
        self._service, self._database, self._turns = service, service.database, asyncio.Semaphore(_AT_ONCE)
        self._running: dict[str, asyncio.Task[int | str]] = {}
        self.on_recorded: Callable[[], None] = lambda: None

    def start(self, routine: Row) -> asyncio.Task[int | str]:
        key = f"{routine.id}/{routine.revision}"
        if key not in self._running:
            self._running[key] = asyncio.create_task(self._poll(routine))
            self._running[key].add_done_callback(lambda _: self._running.pop(key))
        return self._running[key]

    async def poll_now(self, routine: Row) -> int:
        outcome = await asyncio.shield(self.start(routine))
        if isinstance(outcome, str):
            raise StateError(outcome)
        return outcome

    async def stop(self) -> None:
        await cancel_and_wait(*self._running.values())

    async def _poll(self, routine: Row) -> int | str:
        """Returns how many new things there were, or why it failed."""
        try:
            async with self._turns:
                began = now()
                sighting = await self._look(routine, began)
            return await self._database.write(routine.owner, partial(record, routine, sighting, began, now()))
        except grpc.aio.AioRpcError as error:
            return explain(error)  # our own fault, which does not count against the source
        except Exception as error:
            if not isinstance(error, HousekeyError):
                log.exception("The poll of %s failed", routine.id)
            cause = storable(str(error)) if isinstance(error, HousekeyError) else "It met an internal error."
            await self._database.write(routine.owner, partial(record_failure, routine, cause, now()))
            return cause
        finally:
            self.on_recorded()

    async def _look(self, routine: Row, time: datetime) -> Sighting:
        service, watch = self._service, spec_from(routine.spec).watch

        async def is_seen(key: str) -> bool:
            return bool(await self._database.read(lambda each: intake.find_seen(each, routine.owner, routine.id, key)))

        # An address that an untrusted run composed is not the owner's word.
        opening = OpenProxyRequest()
        opening.offer.owner_text = "" if "untrusted" in routine.labels else watch.feed or watch.page or watch.calendar
        actions = partial(actions_for, watch)
        async with open_system_run(service.home, service.peers, routine.owner, opening, routine.labels, actions) as run:
            zone = routine.spec["schedule"]["zone"]
            return await Look(run, watch, zone, time, routine.poll_time, is_seen).take()


def record(polled: Row, sighting: Sighting, began: datetime, time: datetime, connection: Connection) -> int:
    routine_state = _state_of(connection, polled, time)
    # Another replica may have polled since.
    if routine_state is None or (routine_state.routine.poll_time and routine_state.routine.poll_time > began):
        return 0
    routine, watch = routine_state.routine, routine_state.spec.watch
    new = (
        _changes_of_page(routine_state, sighting.lines, began) if watch.page else _unseen(routine_state, sighting.items)
    )
    _unseen(routine_state, [Item(mark, {}) for mark in sighting.marks])
    # The first look only learns what is there. An appointment that is about to start is reported even then.
    if routine.poll_time is None and not watch.before:
        new = []
    name = "calendar.upcoming" if watch.before else _NAMES[watch.WhichOneof("source") or ""]
    labels = ["private"] if watch.mailbox or watch.calendar else []
    for item in new:
        arrival = intake.Arrival(name, routine.id, item.payload, labels, [routine.id] if item.is_own else [])
        intake.offer(routine_state, intake.store(connection, routine_state.owner, arrival, time, 1), item.payload)
    routine.poll_time, routine.poll_failures = began, 0
    settle(routine_state)
    return len(new)


def record_failure(polled: Row, cause: str, time: datetime, connection: Connection) -> None:
    if (routine_state := _state_of(connection, polled, time)) is None:
        return
    # A source that comes and goes is told of once a day.
    told = rows_of(slots, routine_state.owner).where(slots.c.routine_id == polled.id, slots.c.cause == "poll")
    told = told.where(slots.c.message_kind == "failure", slots.c.create_time > time - timedelta(days=1))
    is_untold = routine_state.routine.poll_time is None or connection.execute(told.limit(1)).first() is None
    routine, slot = routine_state.routine, routine_state.add(new_id("pol"), "poll")
    routine_state.close(slot, "failed", cause)
    routine.poll_failures += 1
    backoff = min(_FIRST_BACKOFF * 3 ** min(routine.poll_failures - 1, MAX_POLL_FAILURES), _MAX_BACKOFF)
    routine.next_time = max(routine.next_time or time, time.replace(microsecond=0) + backoff)
    if routine.poll_failures >= MAX_POLL_FAILURES and not routine.pause_reason:
        pause_after_failures(routine_state, slot, f"{routine.poll_failures} polls in a row failed.")
    elif routine.poll_failures == 1 and is_untold:
        routine_state.tell(slot, "failure", f"{routine.name} cannot watch its source: {cause}")
    settle(routine_state)


def _state_of(connection: Connection, polled: Row, time: datetime) -> RoutineState | None:
    """Nothing, if the routine is gone or now watches something else."""
    row = connection.execute(rows_of(routines, polled.owner).where(routines.c.id == polled.id)).first()
    return RoutineState(connection, row, time) if row and row.spec.get("watch") == polled.spec["watch"] else None


def _unseen(routine_state: RoutineState, items: list[Item]) -> list[Item]:
    new = []
    for item in items:
        if not intake.find_seen(routine_state.connection, routine_state.owner, routine_state.routine.id, item.key):
            intake.note_seen(routine_state.connection, routine_state.owner, routine_state.routine.id, item.key)
            new.append(item)
    return new


def _changes_of_page(routine_state: RoutineState, lines: list[str], time: datetime) -> list[Item]:
    is_its, watch = pages.c.routine_id == routine_state.routine.id, routine_state.spec.watch
    before = routine_state.connection.execute(pages.delete().where(is_its).returning(pages)).first()
    row = {"owner": routine_state.owner, "routine_id": routine_state.routine.id, "lines": lines, "create_time": time}
    routine_state.connection.execute(pages.insert(), row)
    if before is None:
        return []
    zone = zone_named(routine_state.spec.schedule.zone)
    removed, added = change_between(before.lines, before.create_time, lines, time, zone, watch.exact)
    title = f"Now: {added[0]}" if added else f"Gone: {removed[0]}" if removed else ""
    return [Item("", {"title": title, "link": watch.page, "added": added, "removed": removed})] if title else []
