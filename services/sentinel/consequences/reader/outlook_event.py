"""A write to one event of an Outlook calendar, against the event as Microsoft has it."""

import json
import re
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

from housekey.sentinel.consequences.reader.events import Event, describe, listed
from housekey.sentinel.consequences.reader.findings import Ask, Findings, UnknownError, json_object, quoted, read
from housekey.sentinel.consequences.reader.times import span_of
from housekey.v1.decisions_pb2 import Inquiry, LookUp

_ROUTE = re.compile(
    r"(?P<path>/v1\.0/me(?:/calendars?(?:/[\w=%-]+)??)?/events(?P<id>/[\w=%-]+)?)(?:/(?P<verb>\w+))?", re.A
)
_READ = ("subject", "start", "end", "isAllDay", "recurrence", "attendees", "location", "body")
_ANSWERS = {"accept": "Accept", "tentativelyaccept": "Tentatively accept", "decline": "Decline"}


def work_out(inquiry: Inquiry, ask: Ask) -> Findings:
    request, zone = inquiry.request, ZoneInfo(inquiry.zone)
    if not (route := _ROUTE.fullmatch(request.target)):
        raise UnknownError("it does not plainly name one event")
    given, verb = json_object(request) if request.body else {}, (route["verb"] or "").lower()
    if any(name not in _READ and name.lower() in map(str.lower, _READ) for name in given):
        raise UnknownError("it spells a field in a way that Microsoft may or may not read")
    if not route["id"]:
        findings = describe(None, _read(given, given), zone)
    else:
        stored = json.loads(read(ask, LookUp(method="GET", target=route["path"])) or b"")
        before = _read(stored, {})
        findings = describe(before, _read(stored | given, given) if request.method == "PATCH" else None, zone)
        if verb in _ANSWERS:
            findings.summary = f"{_ANSWERS[verb]} {before.name} on {span_of(before.start, before.end, zone)}"
        if verb in _ANSWERS or (request.method != "PATCH" and not stored["isOrganizer"]):
            findings.people = {_address(stored["organizer"])}
        elif not stored["isOrganizer"]:
            findings.people.add(_address(stored["organizer"]))
        if verb:
            findings.facts += [("Also", f"{name}: {_as_text(value)}") for name, value in given.items()]
    # An extended property can stand for any field.
    findings.knows_people = not any("extendedproperties" in name.lower() for name in given)
    if findings.people:
        findings.summary += f", and notify {listed(findings.people)}"
        findings.facts.append(("Notified", listed(findings.people)))
    return findings


def _address(person: dict[str, Any]) -> str:
    spellings = [name.lower() for name in (*person, *person["emailAddress"])]
    if len(set(spellings)) < len(spellings):
        raise UnknownError("a guest's address can be read in two ways")
    return str(person["emailAddress"]["address"]).lower()


def _moment(written: dict[str, Any], is_all_day: bool) -> date:
    moment, name = datetime.fromisoformat(written["dateTime"]), written["timeZone"]
    if set(written) - {"dateTime", "timeZone"} or (moment.tzinfo and (moment.utcoffset() or name != "UTC")):
        raise UnknownError(f"its time {quoted(written['dateTime'])} can be read in two ways")
    return moment.date() if is_all_day else moment.replace(tzinfo=ZoneInfo(WINDOWS_TO_OLSON.get(name, name)))


def _as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _read(event: dict[str, Any], given: dict[str, Any]) -> Event:
    """Of the fields that have no words here, only those that the request gives are shown."""
    place = event.get("location") or {}
    return Event(
        title=event.get("subject") or "",
        start=_moment(event["start"], bool(event.get("isAllDay"))),
        end=_moment(event["end"], bool(event.get("isAllDay"))),
        repeats=f"by the rule {_as_text(event['recurrence'])}" if event.get("recurrence") else "",
        is_one_of_a_series=bool(event.get("seriesMasterId")),
        guests=frozenset(map(_address, event.get("attendees") or ())),
        details={"Place": place.get("displayName", ""), "Description": (event.get("body") or {}).get("content", "")},
        others={
            name: _as_text(value)
            for name, value in given.items()
            if name not in _READ or (name == "location" and set(place) - {"displayName"})
        },
    )
