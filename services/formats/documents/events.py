"""An event of a calendar, and how it is read from a component of the library icalendar."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

ANSWERS = {"ACCEPTED": "yes", "DECLINED": "no", "TENTATIVE": "maybe"}


@dataclass(frozen=True)
class Event:
    id: str
    title: str
    # Dates for an event that takes whole days. The end is not part of it.
    start: date
    end: date
    place: str = ""
    notes: str = ""
    # Each address with its answer: yes, no, maybe or nothing.
    guests: dict[str, str] = field(default_factory=dict)
    organiser: str = ""
    repeats: bool = False


def guests_of(part: Any) -> list[Any]:
    return guests if isinstance(guests := part.get("ATTENDEE", []), list) else [guests]


def address_of(person: Any) -> str:
    return str(person.params.get("EMAIL") or person).lower().removeprefix("mailto:")


def event_in(part: Any, event_id: str, repeats: bool) -> Event:
    title, place, notes = (str(part.get(name, "")) for name in ("SUMMARY", "LOCATION", "DESCRIPTION"))
    guests = {address_of(each): ANSWERS.get(each.params.get("PARTSTAT"), "") for each in guests_of(part)}
    organiser = address_of(part["ORGANIZER"]) if "ORGANIZER" in part else ""
    return Event(event_id, title, part.start, part.end, place, notes, guests, organiser, repeats)
