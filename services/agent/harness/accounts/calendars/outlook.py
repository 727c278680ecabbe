"""Outlook's calendars, through Microsoft Graph, which tells an event's guests of each change by itself."""

from datetime import UTC, date, datetime
from typing import Any

from housekey.agent.harness.accounts.access import Json, segment
from housekey.agent.harness.accounts.calendars.interface import MAX_EVENTS, Calendars, Change
from housekey.formats.documents.events import Event

_ANSWERS = {"accepted": "yes", "declined": "no", "tentativelyAccepted": "maybe"}
_VERBS = {"yes": "accept", "no": "decline", "maybe": "tentativelyAccept"}
_AS_TEXT = {"Prefer": 'outlook.body-content-type="text"'}


def _address(person: Json) -> str:
    return str(person["emailAddress"].get("address") or "")


def _event(each: Json) -> Event:
    # Unless it is asked for another zone, Graph gives UTC, and does not say so in the time.
    start, end = (datetime.fromisoformat(each[name]["dateTime"]).replace(tzinfo=UTC) for name in ("start", "end"))
    return Event(
        each["id"],
        each["subject"] or "",
        start.date() if each["isAllDay"] else start,
        end.date() if each["isAllDay"] else end,
        each["location"].get("displayName", ""),
        (each.get("body") or {}).get("content", ""),
        {_address(guest): _ANSWERS.get(guest["status"]["response"], "") for guest in each["attendees"]},
        _address(each["organizer"]),
        bool(each.get("seriesMasterId")),
    )


def _written(moment: date) -> Json:
    return {
        "dateTime": f"{moment.astimezone(UTC) if isinstance(moment, datetime) else moment:%Y-%m-%dT%H:%M:%S}",
        "timeZone": "UTC",
    }


def _fields(change: Change, guests: list[Json]) -> Json:
    fields: Json = {"subject": change.title} if change.title else {}
    fields |= {"location": {"displayName": change.place}} if change.place else {}
    fields |= {"body": {"contentType": "text", "content": change.notes}} if change.notes else {}
    if change.times:
        start, end = change.times
        fields |= {"start": _written(start), "end": _written(end), "isAllDay": not isinstance(start, datetime)}
    if change.invited or change.uninvited:
        kept = [
            {name: each[name] for name in ("emailAddress", "type")} for each in guests if change.keeps(_address(each))
        ]
        new = change.newcomers(map(_address, kept))
        fields["attendees"] = kept + [{"emailAddress": {"address": each}, "type": "required"} for each in new]
    return fields


def _within(calendar: str) -> str:
    return f"/calendars/{segment(calendar)}" if calendar else ""


class OutlookCalendars(Calendars):
    root = "/v1.0/me"

    async def calendars(self) -> dict[str, str]:
        return {each["id"]: each["name"] for each in (await self.get("/calendars", {"$top": 250}))["value"]}

    async def _read(self, path: str, query: Json | None = None) -> Any:
        return (await self.call("GET", path, params=query, headers=_AS_TEXT)).json()

    async def events(self, calendar: str, start: datetime, end: datetime) -> list[Event]:
        query = {"startDateTime": start.isoformat(), "endDateTime": end.isoformat(), "$top": 250}
        found = (page := await self._read(f"{_within(calendar)}/calendarView", query))["value"]
        while "@odata.nextLink" in page and len(found) <= MAX_EVENTS:
            found += (page := await self._read(page["@odata.nextLink"]))["value"]
        return [_event(each) for each in found if not each.get("isCancelled")]

    async def event(self, event_id: str) -> Event:
        return _event(await self._read(f"/events/{segment(event_id)}"))

    async def add(self, calendar: str, change: Change) -> str:
        return str((await self.call("POST", f"{_within(calendar)}/events", json=_fields(change, []))).json()["id"])

    async def change(self, event_id: str, change: Change) -> None:
        guests = (await self.get(path := f"/events/{segment(event_id)}"))["attendees"]
        await self.call("PATCH", path, json=_fields(change, guests))

    async def cancel(self, event_id: str) -> None:
        await self.call("DELETE", f"/events/{segment(event_id)}")

    async def answer(self, event_id: str, answer: str) -> None:
        await self.call("POST", f"/events/{segment(event_id)}/{_VERBS[answer]}", json={"sendResponse": True})
