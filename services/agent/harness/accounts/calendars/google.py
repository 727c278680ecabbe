"""Google Calendar. An event's id in any but the main calendar is that calendar's, a slash, and its own."""

from datetime import date, datetime

from housekey.agent.harness.accounts.access import Json, segment
from housekey.agent.harness.accounts.calendars.interface import (
    MAX_EVENTS,
    NOT_INVITED,
    Calendars,
    Change,
    owners_zone,
)
from housekey.agent.harness.outputs import ToolError
from housekey.formats.documents.events import Event

_ANSWERS = {"accepted": "yes", "declined": "no", "tentative": "maybe"}
# Without it, Google tells no guest.
_NOTIFY = {"sendUpdates": "all"}


def _events_path(calendar: str) -> str:
    return f"/calendars/{segment(calendar or 'primary')}/events"


def _path(event_id: str) -> str:
    calendar, _, own = event_id.rpartition("/")
    return f"{_events_path(calendar)}/{segment(own)}"


def _moment(written: Json) -> date:
    return date.fromisoformat(written["date"]) if written.get("date") else datetime.fromisoformat(written["dateTime"])


def _written(moment: date, stored: Json) -> Json:
    is_timed = isinstance(moment, datetime)
    zone = stored.get("timeZone") or owners_zone().key
    written: Json = {"dateTime": moment.isoformat(), "timeZone": zone} if is_timed else {"date": moment.isoformat()}
    # A patch merges, so the other form must be taken out.
    return dict.fromkeys(stored) | written


def _event(calendar: str, each: Json) -> Event:
    return Event(
        f"{calendar}/{each['id']}".removeprefix("/"),
        each.get("summary", ""),
        _moment(each["start"]),
        _moment(each["end"]),
        each.get("location", ""),
        each.get("description", ""),
        {guest["email"]: _ANSWERS.get(guest.get("responseStatus"), "") for guest in each.get("attendees", [])},
        each.get("organizer", {}).get("email", ""),
        "recurringEventId" in each,
    )


def _fields(change: Change, stored: Json) -> Json:
    fields: Json = {"summary": change.title, "location": change.place, "description": change.notes}
    fields = {name: value for name, value in fields.items() if value}
    for name, moment in zip(("start", "end"), change.times or (), strict=False):
        fields[name] = _written(moment, stored.get(name, {}))
    if change.invited or change.uninvited:
        kept = [each for each in stored.get("attendees", []) if change.keeps(each["email"])]
        fields["attendees"] = kept + [{"email": each} for each in change.newcomers(each["email"] for each in kept)]
    return fields


class GoogleCalendars(Calendars):
    root = "/calendar/v3"

    async def calendars(self) -> dict[str, str]:
        listed = await self.get("/users/me/calendarList", {"maxResults": 250})
        return {each["id"]: each["summary"] for each in listed["items"]}

    async def events(self, calendar: str, start: datetime, end: datetime) -> list[Event]:
        query = {
            "singleEvents": "true",
            "orderBy": "startTime",
            "timeMin": start.isoformat(),
            "timeMax": end.isoformat(),
        }
        found: list[Event] = []
        while len(found) <= MAX_EVENTS:
            page = await self.get(_events_path(calendar), query)
            found += [_event(calendar, each) for each in page.get("items", [])]
            if "nextPageToken" not in page:
                break
            query["pageToken"] = page["nextPageToken"]
        return found

    async def event(self, event_id: str) -> Event:
        return _event(event_id.rpartition("/")[0], await self.get(_path(event_id)))

    async def add(self, calendar: str, change: Change) -> str:
        added = await self.call("POST", _events_path(calendar), params=_NOTIFY, json=_fields(change, {}))
        return _event(calendar, added.json()).id

    async def change(self, event_id: str, change: Change) -> None:
        await self.call("PATCH", _path(event_id), params=_NOTIFY, json=_fields(change, await self.get(_path(event_id))))

    async def cancel(self, event_id: str) -> None:
        await self.call("DELETE", _path(event_id), params=_NOTIFY)

    async def answer(self, event_id: str, answer: str) -> None:
        guests = (await self.get(_path(event_id))).get("attendees", [])
        if not (own := next((each for each in guests if each.get("self")), None)):
            raise ToolError(NOT_INVITED)
        own["responseStatus"] = next(status for status, word in _ANSWERS.items() if word == answer)
        await self.call("PATCH", _path(event_id), params=_NOTIFY, json={"attendees": guests})
