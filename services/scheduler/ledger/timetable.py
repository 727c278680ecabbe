"""Gives each time of a schedule that has come its slot."""

from collections import deque
from datetime import datetime, timedelta

import sqlalchemy as sa

from housekey.scheduler.ledger.firing import admit
from housekey.scheduler.ledger.sheet import Record, Sheet
from housekey.scheduler.schedules import times_after
from housekey.scheduler.tables import slots
from housekey.v1.routines_pb2 import MISSED_POLICY_ALL, MISSED_POLICY_SKIP, OVERLAP_POLICY_QUEUE

# A slot that is later than this was missed.
GRACE = timedelta(minutes=1)
CATCH_UP_PACE = timedelta(seconds=10)
_MAX_CATCH_UPS = 100
_MAX_ROWS = 1000


def record_due(sheet: Sheet) -> None:
    spec, due = sheet.spec, _take_due(sheet, "Housekey was not running.")
    on_time = [time for time in due if sheet.time - time <= GRACE]
    missed = due[: len(due) - len(on_time)]
    wanted = {MISSED_POLICY_SKIP: 0, MISSED_POLICY_ALL: _MAX_CATCH_UPS}.get(spec.missed, 0 if on_time else 1)
    first_wanted = max(len(missed) - wanted, 0)
    for time in missed[:first_wanted]:
        sheet.close(_add(sheet, time, "schedule"), "skipped", "Housekey was not running.")
    if catch_ups := missed[first_wanted:]:
        ready = sheet.time if spec.reminder and not spec.check else _next_free_turn(sheet)
        for time in catch_ups:
            slot = _add(sheet, time, "catch-up")
            slot.ready_time, slot.alone = ready, spec.missed == MISSED_POLICY_ALL
            _admit_timed(sheet, slot)
    for time in on_time:
        _admit_timed(sheet, _add(sheet, time, "schedule"))


def skip_due(sheet: Sheet, reason: str) -> None:
    due = _take_due(sheet, reason)
    for time in due:
        sheet.close(_add(sheet, time, "schedule"), "skipped", reason)


def _take_due(sheet: Sheet, reason: str) -> list[datetime]:
    """Moves the schedule on, and returns the times that need a slot. A watcher's polls need none."""
    routine, due, count = sheet.routine, deque[datetime](maxlen=_MAX_ROWS), 0
    if routine.next_time is None or routine.next_time > sheet.time:
        return []
    later, first = times_after(sheet.spec.schedule, routine.next_time), routine.next_time
    while routine.next_time and routine.next_time <= sheet.time:
        # A clock that was set back, and then an edit, can bring a time round again.
        if routine.last_slot is None or routine.next_time > routine.last_slot:
            first, count = first if count else routine.next_time, count + 1
            due.append(routine.next_time)
        routine.next_time = next(later, None)
    if not due or sheet.spec.HasField("watch"):
        return []
    if count > len(due):
        summary = f"{reason} This stands for {count - len(due):,} slots in a row."
        sheet.close(_add(sheet, first, "schedule"), "skipped", summary)
    routine.last_slot = due[-1]
    return list(due)


def _add(sheet: Sheet, time: datetime, cause: str) -> Record:
    return sheet.add(time.isoformat(), cause, slot=time, alone=sheet.spec.overlap == OVERLAP_POLICY_QUEUE)


def _admit_timed(sheet: Sheet, slot: Record) -> None:
    admit(sheet, slot)
    if slot.state != "waiting" or slot.alone:
        return
    for earlier in sheet.slots_in("waiting"):
        if earlier is not slot and earlier.cause in ("schedule", "catch-up") and not earlier.alone:
            sheet.close(earlier, "skipped", f"A later slot took its place. {sheet.routine.hold_reason}".strip())


def _next_free_turn(sheet: Sheet) -> datetime:
    """After downtime an owner's routines start one by one, and not all at once."""
    sheet.writes.flush()
    is_recent = (slots.c.cause == "catch-up") & (slots.c.ready_time > sheet.time - CATCH_UP_PACE)
    last = sheet.connection.scalar(
        sa.select(slots.c.ready_time)
        .where(is_recent, slots.c.owner == sheet.owner)
        .order_by(slots.c.ready_time.desc())
        .limit(1)
    )
    return last + CATCH_UP_PACE if last else sheet.time
