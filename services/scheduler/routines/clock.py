"""Looks at each routine when its time comes. Several replicas may, since an owner's transactions never overlap."""

import asyncio
import logging
import random
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Row
from housekey.common.errors import HousekeyError
from housekey.common.tasks import wait_for_signal
from housekey.common.times import now
from housekey.scheduler.routines.slots.firing import settle
from housekey.scheduler.routines.slots.pausing import pause
from housekey.scheduler.routines.slots.routine_state import Writes, open_routine_states
from housekey.scheduler.routines.slots.timetable import record_due
from housekey.scheduler.tables import routines

log = logging.getLogger(__name__)
# Timers stand still while a machine sleeps, and another replica's changes send no signal.
_MAX_SLEEP_SECONDS = 5
# A system query: it crosses owners, and reads only ids and times.
_SOONEST = sa.select(routines.c.owner, routines.c.id, routines.c.wake_time).where(routines.c.wake_time.is_not(None))
_SOONEST = _SOONEST.order_by(routines.c.wake_time)
_AT_ONCE, _OWNERS_AT_ONCE = 500, 25


class Clock:
    def __init__(
        self, database: Database, start_poll: Callable[[Row], object], time: Callable[[], datetime] = now
    ) -> None:
        self._database, self._start_poll, self._now = database, start_poll, time
        self._changed = asyncio.Event()

    async def run(self) -> None:
        while True:
            soonest = await self.tick()
            seconds = (soonest - self._now()).total_seconds() if soonest else _MAX_SLEEP_SECONDS
            await wait_for_signal(self._changed, min(seconds, _MAX_SLEEP_SECONDS))

    async def write[T](self, owner: str, work: Callable[[Connection], T]) -> T:
        """For a transaction that may bring a routine's time forward."""
        try:
            return await self._database.write(owner, work)
        finally:
            self.wake()

    def wake(self) -> None:
        self._changed.set()

    async def tick(self) -> datetime | None:
        """Deals with all that is due, and says when the next is."""
        while rows := await self._database.all(_SOONEST.limit(1)):
            if rows[0].wake_time > (time := self._now()):
                return rows[0].wake_time  # type: ignore[no-any-return]
            due = await self._database.all(_SOONEST.where(routines.c.wake_time <= time).limit(_AT_ONCE))
            # A few by chance, and then a fresh look, so that replicas share a rush and do not each go through it all.
            owners = list({row.owner for row in due})
            for owner in random.sample(owners, min(len(owners), _OWNERS_AT_ONCE)):
                await self._look_at(owner, [row.id for row in due if row.owner == owner])
        return None

    async def _look_at(self, owner: str, ids: Sequence[str]) -> None:
        try:
            for routine in await self._database.write(owner, partial(advance, owner, ids, self._now)):
                self._start_poll(routine)
        except Exception as error:
            if isinstance(error, sa.exc.SQLAlchemyError) and not isinstance(error, sa.exc.IntegrityError):
                raise  # the database is at fault, and no routine
            # One routine that cannot be read, say for a zone that no longer exists, must not stop the others.
            for each in ids if len(ids) > 1 else ():
                await self._look_at(owner, [each])
            if len(ids) == 1:
                log.exception("The routine %s cannot be scheduled, and is paused", ids[0])
                cause = str(error) if isinstance(error, HousekeyError) else "See `housekey logs`."
                reason = f"It cannot be scheduled. {cause}"
                await self._database.write(owner, lambda each: pause(each, reason, routines.c.id == ids[0]))


def advance(owner: str, ids: Sequence[str], clock: Callable[[], datetime], connection: Connection) -> list[Row]:
    """The slots, their events and the next times are one transaction. Returns the watchers that should poll."""
    time, writes, to_poll = clock(), Writes(connection, owner), []
    # By id alone: given the owner too, SQLite would go through all of that owner's routines.
    found = connection.execute(sa.select(routines).where(routines.c.id.in_(ids)))
    due = [row for row in found if row.owner == owner and row.wake_time and row.wake_time <= time]
    for routine, routine_state in zip(due, open_routine_states(connection, due, time, writes), strict=True):
        if not routine.pause_reason:
            record_due(routine_state)
            if routine_state.spec.HasField("watch") and routine_state.routine.next_time != routine.next_time:
                to_poll.append(routine)
        settle(routine_state)
    writes.flush()
    return to_poll
