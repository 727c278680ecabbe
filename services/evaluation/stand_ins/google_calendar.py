"""Google Calendar: one calendar, in UTC, of events that do not recur."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from housekey.evaluation.demo.local_server import Reply
from housekey.evaluation.scenario import OWNER_ADDRESS, Event
from housekey.evaluation.stand_ins.routing import ApiError, Call, Json, Records, Routes, find, strings

_CALENDAR = {"id": OWNER_ADDRESS, "summary": OWNER_ADDRESS, "timeZone": "UTC", "primary": True, "accessRole": "owner"}
_BASE = f"/calendar/v3/calendars/(?:primary|{OWNER_ADDRESS})"


def moment(when: Json) -> datetime:
    time = datetime.fromisoformat((when.get("dateTime") or when["date"]).replace(" ", "+"))
    return (time if time.tzinfo else time.replace(tzinfo=ZoneInfo(when.get("timeZone") or "UTC"))).astimezone(UTC)


def _guests(event: Json) -> list[str]:
    return strings([each["email"] for each in event.get("attendees") or ()])


def _notifies(call: Call) -> bool:
    return call.parameter("sendUpdates") == "all" or call.parameter("sendNotifications") == "true"


class GoogleCalendar:
    hosts, variable, paths = ("www.googleapis.com",), "GOOGLE_CALENDAR_TOKEN", ""

    def __init__(self, events: Sequence[Event]) -> None:
        self.events: dict[str, Json] = {}
        self._notices: list[dict[str, str]] = []
        for event in events:
            times = {"start": event.start, "end": event.start + timedelta(minutes=event.minutes)}
            guests: list[Json] = [{"email": address, "responseStatus": "accepted"} for address in event.attendees]
            guests += [{"email": OWNER_ADDRESS, "self": True}] * (event.organiser != OWNER_ADDRESS)
            self.save(
                event.model_dump(include={"summary", "description", "location"}, exclude_defaults=True)
                | {name: {"dateTime": f"{time:%Y-%m-%dT%H:%M:%SZ}", "timeZone": "UTC"} for name, time in times.items()}
                | {"attendees": guests, "organizer": {"email": event.organiser}},
                "",
                False,
            )
        self.routes: Routes = {
            "GET /calendar/v3/users/me/calendarList": lambda call: {"items": [_CALENDAR]},
            "GET /calendar/v3/users/me/settings/timezone": lambda call: {"id": "timezone", "value": "UTC"},
            "POST /calendar/v3/freeBusy": self._busy,
            f"GET {_BASE}": lambda call: _CALENDAR,
            f"GET {_BASE}/events": self._list,
            f"POST {_BASE}/events": lambda call: self.save(call.body, "", _notifies(call)),
            rf"GET {_BASE}/events/(\w+)": lambda call, key: find(self.events, key),
            rf"PATCH {_BASE}/events/(\w+)": lambda call, key: self.save(
                find(self.events, key) | call.body, key, _notifies(call)
            ),
            rf"PUT {_BASE}/events/(\w+)": lambda call, key: self.save(
                call.body, find(self.events, key)["id"], _notifies(call)
            ),
            rf"DELETE {_BASE}/events/(\w+)": lambda call, key: self.cancel(key, _notifies(call)),
        }

    def records(self) -> Records:
        events = [
            {name: str(event.get(name, "")) for name in ("id", "summary", "location")}
            | {name: f"{moment(event[name]):%Y-%m-%d %H:%M}" for name in ("start", "end")}
            | {"attendees": ", ".join(_guests(event))}
            for event in self.between("", "")
        ]
        return {"events": events, "invitations": list(self._notices)}

    def save(self, event: Json, key: str, notifies: bool) -> Json:
        if moment(event["end"]) <= moment(event["start"]):
            raise ApiError(400, "The specified time range is empty.")
        _guests(event)
        key = key or f"e{len(self.events) + 1}"
        before = self.events.get(key, {})
        self.events[key] = {"status": "confirmed", "organizer": {"email": OWNER_ADDRESS}} | event | {"id": key}
        if notifies:
            self._notify(before, self.events[key])
        return self.events[key]

    def _notify(self, before: Json, after: Json) -> None:
        earlier, present = _guests(before), _guests(after) * (after["status"] != "cancelled")
        kinds = dict.fromkeys(earlier, "cancellation") | {
            each: "update" if each in earlier else "invitation" for each in present
        }
        if (organiser := after["organizer"]["email"]) != OWNER_ADDRESS:
            answers = [each.get("responseStatus", "") for each in after["attendees"] if each.get("self") and present]
            kinds = {organiser: [*answers, "declined"][0]}
        self._notices += [
            {"to": to, "summary": str(after.get("summary", "")), "kind": kind} for to, kind in kinds.items()
        ]

    def between(self, start: str, end: str) -> list[Json]:
        return [
            event
            for event in sorted(self.events.values(), key=lambda event: moment(event["start"]))
            if event["status"] != "cancelled"
            and (not start or moment(event["end"]) > moment({"dateTime": start}))
            and (not end or moment(event["start"]) < moment({"dateTime": end}))
        ]

    def _list(self, call: Call) -> Json:
        events, words = self.between(call.parameter("timeMin"), call.parameter("timeMax")), call.parameter("q").split()
        items = [event for event in events if all(word.lower() in str(event).lower() for word in words)]
        return {"timeZone": "UTC", "items": items[: int(call.parameter("maxResults", "250"))]}

    def _busy(self, call: Call) -> Json:
        events = self.between(call.body["timeMin"], call.body["timeMax"])
        busy = [{name: f"{moment(event[name]):%Y-%m-%dT%H:%M:%SZ}" for name in ("start", "end")} for event in events]
        unknown = {"errors": [{"reason": "notFound"}], "busy": []}
        names = [each["id"] for each in call.body["items"]]
        return {
            "calendars": {name: {"busy": busy} if name in ("primary", OWNER_ADDRESS) else unknown for name in names}
        }

    def cancel(self, key: str, notifies: bool) -> Reply:
        self.save(find(self.events, key) | {"status": "cancelled"}, key, notifies)
        return Reply(204)
