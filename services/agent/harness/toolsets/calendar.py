"""Tools for calendars. They are listed when the model loads an account that has one."""

import re
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from datetime import UTC, date, datetime, timedelta

from housekey.agent.harness.accounts.access import Accounts, opened
from housekey.agent.harness.accounts.calendars.caldav import CalDav
from housekey.agent.harness.accounts.calendars.google import GoogleCalendars
from housekey.agent.harness.accounts.calendars.interface import (
    MAX_EVENTS,
    Calendars,
    Change,
    as_instant,
    owners_zone,
)
from housekey.agent.harness.accounts.calendars.outlook import OutlookCalendars
from housekey.agent.harness.outputs import ToolError, as_data
from housekey.formats.documents.events import Event

PROVIDERS: dict[str, type[Calendars]] = {
    "google-calendar": GoogleCalendars,
    "outlook-calendar": OutlookCalendars,
    "caldav": CalDav,
}
_DAY, _NOTES_CHARACTERS = timedelta(days=1), 500
_UNTOLD = " This server sends no invitations or answers, so nobody was told; offer to write to them."


def _open(accounts: Accounts, account: str) -> AbstractAsyncContextManager[Calendars]:
    return opened(accounts, account, "calendar", PROVIDERS)


def _moment(text: str) -> date:
    try:
        return date.fromisoformat(text) if len(text) <= 10 else as_instant(datetime.fromisoformat(text))
    except ValueError:
        raise ToolError(f"{text[:40]!r} should be like 2026-03-02T09:00, or 2026-03-02 for a whole day.") from None


def _times(start: str, end: str, earlier: Event | None = None) -> tuple[date, date]:
    first = _moment(start) if start or not earlier else earlier.start
    is_timed = isinstance(first, datetime)
    if isinstance(first, datetime):
        first = as_instant(first).astimezone(UTC)
    if end:
        last = _moment(end) if is_timed else _moment(end) + _DAY
    elif earlier and isinstance(earlier.start, datetime) == is_timed:
        last = first + (earlier.end - earlier.start)
    else:
        last = first + (timedelta(hours=1) if is_timed else _DAY)
    if isinstance(last, datetime) != is_timed or last < first or (last == first and not is_timed):
        raise ToolError("`end` comes after `start`, and both are times or both are days.")
    return first, last


def _addresses(people: Sequence[str]) -> tuple[str, ...]:
    if not all(re.fullmatch(r"[^\s@<>,;]+@[^\s@<>,;]+", each.strip()) for each in people):
        raise ToolError("Give each guest as a bare address, like ana@example.com.")
    return tuple(dict.fromkeys(each.strip().lower() for each in people))


def _span(start: date, end: date) -> str:
    if not isinstance(start, datetime):
        return f"{start:%a %Y-%m-%d}" + f" to {end - _DAY:%a %Y-%m-%d}" * (end - start > _DAY) + ", all day"
    first, last = (as_instant(each).astimezone(owners_zone()) for each in (start, end))
    return f"{first:%a %Y-%m-%d %H:%M} to {last:{'%H:%M' if last.date() == first.date() else '%a %Y-%m-%d %H:%M'}}"


def _line(event: Event) -> str:
    guests = ", ".join(address + f" ({answer})" * bool(answer) for address, answer in event.guests.items())
    notes = event.notes[:_NOTES_CHARACTERS] + "…" * (len(event.notes) > _NOTES_CHARACTERS)
    labelled = {"at": event.place, "by": event.organiser if guests else "", "guests": guests, "notes": notes}
    parts = [f"id {event.id}", _span(event.start, event.end), event.title, *["one of a series"] * event.repeats]
    return " ".join(" | ".join(parts + [f"{label} {text}" for label, text in labelled.items() if text]).split())


async def _remark(calendars: Calendars, has_guests: bool) -> str:
    """It is worked out before the write, so that its failure cannot pass for the write's."""
    return "" if not has_guests else " The service tells the others." if await calendars.tells_guests() else _UNTOLD


async def list_calendars(accounts: Accounts, account: str = "") -> str:
    """List the ids for `calendar`, which is otherwise the main or first one. In every tool, `account` is needed only
    if there are several."""
    async with _open(accounts, account) as calendars:
        return as_data(
            "calendars", "\n".join(f"id {key} | {name}" for key, name in (await calendars.calendars()).items())
        )


async def list_events(
    accounts: Accounts, start: str, end: str = "", words: str = "", calendar: str = "", account: str = ""
) -> str:
    """List the events from `start` through `end`, or of that one day. A time is like 2026-03-02T09:00, in the owner's
    zone unless it has an offset, and a day like 2026-03-02."""
    first, last = _moment(start), _moment(end or start[:10])
    since, until = as_instant(first), as_instant(last if isinstance(last, datetime) else last + _DAY)
    if until <= since:
        raise ToolError("`end` comes after `start`.")
    async with _open(accounts, account) as calendars:
        events = await calendars.events(calendar, since, until)
    if len(events) > MAX_EVENTS:
        raise ToolError(f"There are more than {MAX_EVENTS:,} events; ask for a shorter time.")
    lines = [_line(each) for each in sorted(events, key=lambda each: as_instant(each.start))]
    lines = [line for line in lines if all(word in line.casefold() for word in words.casefold().split())]
    return f"In {owners_zone()}:\n{as_data('calendar', '\n'.join(lines))}" if lines else "Nothing found."


async def add_event(
    accounts: Accounts,
    title: str,
    start: str,
    end: str = "",
    invite: Sequence[str] = (),
    place: str = "",
    notes: str = "",
    calendar: str = "",
    account: str = "",
) -> str:
    """Add one, of an hour or a day unless it has an `end`. Those in `invite` get an invitation."""
    change = Change(title, times := _times(start, end), place, notes, _addresses(invite))
    async with _open(accounts, account) as calendars:
        remark = await _remark(calendars, bool(invite))
        added = await calendars.add(calendar, change)
    return f"Added for {_span(*times)}.{remark} Its id is {added}"


async def change_event(
    accounts: Accounts,
    event_id: str,
    title: str = "",
    start: str = "",
    end: str = "",
    invite: Sequence[str] = (),
    uninvite: Sequence[str] = (),
    place: str = "",
    notes: str = "",
    account: str = "",
) -> str:
    """Change only what you give, and of a series only that occurrence. With only `start`, it keeps its length."""
    if not any((title, start, end, invite, uninvite, place, notes)):
        raise ToolError("Give something to change.")
    async with _open(accounts, account) as calendars:
        earlier = await calendars.event(event_id)
        times, remark = (
            _times(start, end, earlier) if start or end else None,
            await _remark(calendars, bool(earlier.guests or invite)),
        )
        await calendars.change(event_id, Change(title, times, place, notes, _addresses(invite), _addresses(uninvite)))
    return f"Changed. It is on {_span(*times or (earlier.start, earlier.end))}.{remark}"


async def cancel_event(accounts: Accounts, event_id: str, account: str = "") -> str:
    """Delete one, and of a series only that occurrence."""
    async with _open(accounts, account) as calendars:
        remark = await _remark(calendars, bool((await calendars.event(event_id)).guests))
        await calendars.cancel(event_id)
    return f"Cancelled.{remark}"


async def answer_invitation(accounts: Accounts, event_id: str, answer: str, account: str = "") -> str:
    """`event_id` is the event's, and `answer` is yes, no or maybe."""
    if answer not in ("yes", "no", "maybe"):
        raise ToolError("`answer` is yes, no or maybe.")
    async with _open(accounts, account) as calendars:
        remark = await _remark(calendars, True)
        await calendars.answer(event_id, answer)
    return f"Answered {answer}.{remark}"


TOOLS = (list_calendars, list_events, add_event, change_event, cancel_event, answer_invitation)
