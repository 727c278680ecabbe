"""An iCalendar file is a part for each event or task. A series is one part, which says how it repeats."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

import icalendar

from housekey.common.errors import FileError
from housekey.formats.documents.events import event_in
from housekey.gateway.imports.reader.documents.apart import apart
from housekey.gateway.imports.reader.documents.folded_lines import without_trailing_spaces
from housekey.gateway.imports.reader.parts import Part
from housekey.gateway.imports.reader.source import MAX_DOCUMENT_MIB, Source
from housekey.gateway.imports.reader.tree import File

_NOUNS = {"VEVENT": "event", "VTODO": "task"}


def parts_of(source: Source, file: File) -> list[Part]:
    text = source.text(file, MAX_DOCUMENT_MIB)
    return apart(lambda: entries_in(text, source.zone))


def entries_in(text: str, zone: tzinfo) -> Iterator[Part]:
    tidy = without_trailing_spaces(text.replace("\ufeff", "")).strip()
    if tidy and not tidy.upper().endswith("END:VCALENDAR"):
        raise FileError("", 0, "is cut off, or is no calendar")
    # As bytes, since the library takes a text for a file's name.
    calendars: Any = icalendar.Calendar.from_ical(tidy.encode(), multiple=True) if tidy else []
    for name, noun in _NOUNS.items():
        for number, entry in enumerate((each for calendar in calendars for each in calendar.walk(name)), 1):
            try:
                yield _part_of(entry, noun, f"{noun} {number}", zone)
            except Exception:  # the library raises errors of many kinds
                yield Part("", f"{noun} {number}", problem="Its time is missing or malformed.", is_damage=True)


def _part_of(entry: Any, noun: str, place: str, zone: tzinfo) -> Part:
    status = str(entry.get("STATUS", "")).lower().replace("confirmed", "")
    if noun == "task":
        start = entry["DUE"].dt if "DUE" in entry else None
        title, notes = (str(entry.get(name, "")) for name in ("SUMMARY", "DESCRIPTION"))
        fields = {"Task": title, "Due": _spelled(start, zone) if start else "", "Status": status, "Notes": notes}
    else:
        event = event_in(entry, "", repeats="RRULE" in entry)
        title, start = event.title, event.start
        last = event.end if isinstance(event.end, datetime) else max(event.end - timedelta(days=1), start)
        fields = {
            "Event": title,
            "When": " to ".join(dict.fromkeys(_spelled(each, zone) for each in (start, last))),
            "Repeats": ", ".join(rule.to_ical().decode() for rule in entry.rrules),
            "Except": ", ".join(_spelled(each, zone) for each in entry.exdates),
            "In place of": _spelled(entry["RECURRENCE-ID"].dt, zone) if "RECURRENCE-ID" in entry else "",
            "Status": status,
            "Where": event.place,
            "Organiser": event.organiser,
            "Guests": ", ".join(f"{who} ({answer})" if answer else who for who, answer in event.guests.items()),
            "Notes": event.notes,
        }
    text = "\n".join(f"{name}: {value.strip()}" for name, value in fields.items() if value.strip())
    exact = start if isinstance(start, datetime | None) else datetime.combine(start, time())
    seconds = exact.replace(tzinfo=exact.tzinfo or zone).timestamp() if exact else None
    return Part(text, place, title, seconds, is_foreign="ORGANIZER" in entry)


def _spelled(moment: date, zone: tzinfo) -> str:
    if not isinstance(moment, datetime):
        return f"{moment:%A %Y-%m-%d}"
    # Google writes most times in UTC, which nobody meant.
    is_utc = moment.tzname() == str(UTC)
    return f"{moment.astimezone(zone) if is_utc else moment:%A %Y-%m-%d %H:%M %Z}".strip()
