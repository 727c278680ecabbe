"""One stored iCalendar object: an event, or a series with its exceptions."""

from copy import deepcopy
from datetime import UTC, date, datetime
from itertools import islice, takewhile
from typing import Any

import icalendar
import recurring_ical_events

from housekey.agent.harness.accounts.calendars.interface import MAX_EVENTS, NOT_INVITED, Change, as_instant
from housekey.agent.harness.outputs import ToolError
from housekey.formats.documents.events import ANSWERS, Event, address_of, event_in, guests_of

# The stamp is fixed, so that a request that is repeated after its approval is the same.
_NEW = (
    "BEGIN:VCALENDAR\nVERSION:2.0\nPRODID:-//Housekey//EN\n"
    "BEGIN:VEVENT\nUID:{}\nDTSTAMP:20000101T000000Z\nEND:VEVENT\nEND:VCALENDAR\n"
)


def _put(part: Any, name: str, value: Any) -> None:
    part.pop(name, None)
    part.add(name, value)


class CalendarObject:
    def __init__(self, event_id: str, text: str) -> None:
        self.url, _, start = event_id.partition("#")
        self.occurrence = (datetime if "T" in start else date).fromisoformat(start) if start else None
        # As bytes, since the library takes a text for a file's name.
        self._calendar: Any = icalendar.Calendar.from_ical(text.encode())
        self._parts: list[Any] = self._calendar.walk("VEVENT")
        self._main: Any = next((each for each in self._parts if "RECURRENCE-ID" not in each), self._parts[0])

    @classmethod
    def new(cls, url: str, uid: str) -> "CalendarObject":
        return cls(url, _NEW.format(uid))

    def as_bytes(self) -> bytes:
        return bytes(self._calendar.to_ical())

    def _as_event(self, part: Any) -> Event:
        repeats = any(name in self._main for name in ("RRULE", "RDATE", "RECURRENCE-ID"))
        which = f"#{part['RECURRENCE-ID'].dt.isoformat()}" if repeats and "RECURRENCE-ID" in part else ""
        return event_in(part, self.url + which, repeats)

    def between(self, start: datetime, end: datetime) -> list[Event]:
        later: Any = recurring_ical_events.of(self._calendar, skip_bad_series=True).after(start)
        within = islice(takewhile(lambda each: as_instant(each.start) < end, later), MAX_EVENTS + 1)
        return [self._as_event(each) for each in within if each.get("STATUS") != "CANCELLED"]

    def _start_in_series(self) -> date:
        """In the zone of the series, as some programs need it."""
        assert self.occurrence
        zone = getattr(self._main.start, "tzinfo", None)
        return self.occurrence.astimezone(zone) if zone and isinstance(self.occurrence, datetime) else self.occurrence

    def _part(self) -> Any:
        """An occurrence that has no exception yet gets one."""
        if self.occurrence is None:
            return self._main
        start = self._start_in_series()
        if found := [each for each in self._parts if "RECURRENCE-ID" in each and each["RECURRENCE-ID"].dt == start]:
            return found[0]
        part, length = deepcopy(self._main), self._main.end - self._main.start
        for name in ("RRULE", "RDATE", "EXDATE", "DURATION"):
            part.pop(name, None)
        for name, value in {"RECURRENCE-ID": start, "DTSTART": start, "DTEND": start + length}.items():
            _put(part, name, value)
        self._calendar.add_component(part)
        self._parts.append(part)
        return part

    @property
    def event(self) -> Event:
        return self._as_event(self._part())

    def apply(self, change: Change, organiser: str) -> None:
        part = self._part()
        # Guests' programs ignore a change of time under the same number.
        if change.times and "DTSTART" in part:
            _put(part, "SEQUENCE", int(part.get("SEQUENCE", 0)) + 1)
        zone = getattr(part["DTSTART"].dt, "tzinfo", None) if "DTSTART" in part else None
        for name, moment in zip(("DTSTART", "DTEND"), change.times or (), strict=False):
            part.pop("DURATION", None)
            _put(part, name, moment.astimezone(zone or UTC) if isinstance(moment, datetime) else moment)
        for name, text in {"SUMMARY": change.title, "LOCATION": change.place, "DESCRIPTION": change.notes}.items():
            if text:
                _put(part, name, text)
        kept = [each for each in guests_of(part) if change.keeps(address_of(each))]
        part.pop("ATTENDEE", None)
        for each in kept:
            part.add("ATTENDEE", each)
        for address in change.newcomers(map(address_of, kept)):
            part.add("ATTENDEE", f"mailto:{address}", {"PARTSTAT": "NEEDS-ACTION", "RSVP": "TRUE"})
        # A server invites nobody to an event that has none.
        for each in self._parts if organiser else ():
            if "ORGANIZER" not in each:
                each.add("ORGANIZER", f"mailto:{organiser}")

    def skip(self) -> None:
        self._calendar.subcomponents.remove(self._part())
        self._main.add("EXDATE", self._start_in_series())
        _put(self._main, "SEQUENCE", int(self._main.get("SEQUENCE", 0)) + 1)

    def answer(self, addresses: list[str], answer: str) -> None:
        if not (own := [each for each in guests_of(self._part()) if address_of(each) in addresses]):
            raise ToolError(NOT_INVITED)
        own[0].params["PARTSTAT"] = next(status for status, word in ANSWERS.items() if word == answer)
