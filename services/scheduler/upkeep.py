"""Hourly: announces again what nobody has taken up, and forgets old history."""

import asyncio
from datetime import datetime, timedelta
from functools import partial

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.bus.outbox import emit
from housekey.common.database.engine import Database, rows_of
from housekey.common.times import now
from housekey.scheduler.routines.slots.firing import announce_run
from housekey.scheduler.routines.slots.routine_state import RoutineState, find_routine
from housekey.scheduler.tables import dead_letters, events, feed_items, ideas, seen, slots
from housekey.v1.events_pb2 import DeliveryRequested

_OVERDUE = timedelta(minutes=10)


async def keep_up(database: Database, keep: timedelta) -> None:
    while True:
        await asyncio.sleep(_OVERDUE.total_seconds())
        await go_round(database, keep)
        await asyncio.sleep((timedelta(hours=1) - _OVERDUE).total_seconds())


async def go_round(database: Database, keep: timedelta) -> None:
    # System queries: they read only who has something to announce or to forget.
    for row in await database.all(sa.select(slots.c.owner).where(_is_overdue(now())).distinct()):
        await database.write(row.owner, partial(announce_again, row.owner, now()))
    old = (sa.select(table.c.owner).where(is_old) for table, is_old in _old_rows(now() - keep).items())
    for row in await database.all(sa.select(sa.union(*old).subquery())):
        await database.write(row.owner, partial(forget_before, row.owner, now() - keep))


def _is_overdue(time: datetime) -> sa.ColumnElement[bool]:
    is_open = slots.c.state.in_(["fired", "parked"]) | (slots.c.delivery == "pending")
    return is_open & (slots.c.slot < time - _OVERDUE)


def announce_again(owner: str, time: datetime, connection: Connection) -> None:
    """NATS can lose its data. Those who listen know a slot that they have dealt with."""
    for row in connection.execute(rows_of(slots, owner).where(_is_overdue(time))).all():
        if row.delivery == "pending":
            emit(connection, owner, delivery_requested=DeliveryRequested(slot_id=row.id))
        if row.state in ("fired", "parked"):
            routine_state = RoutineState(connection, find_routine(connection, owner, row.routine_id), time)
            announce_run(routine_state, routine_state.slot(row), is_repeat=True)
            routine_state.save()


def _old_rows(limit: datetime) -> dict[sa.Table, sa.ColumnElement[bool]]:
    """In the order in which they go."""
    is_needed = (sa.exists().where(table.c.event_id == events.c.id) for table in (slots, dead_letters))
    conditions: dict[sa.Table, sa.ColumnElement[bool]] = {
        slots: slots.c.end_time < limit,
        dead_letters: sa.true(),
        events: ~sa.or_(*is_needed),
        feed_items: feed_items.c.kind != "note",
        ideas: ideas.c.state == "open",
        # Those of a hook stay, since GitHub signs no time and only they tell a replay. So do a watcher's.
        seen: seen.c.source == "client",
    }
    return {table: (table.c.create_time < limit) & condition for table, condition in conditions.items()}


def forget_before(owner: str, limit: datetime, connection: Connection) -> None:
    for table, is_old in _old_rows(limit).items():
        connection.execute(table.delete().where(table.c.owner == owner, is_old))
