"""Outlook's calendar through Microsoft Graph. It shows the events of Google's stand-in, and always tells guests."""

from datetime import timedelta

from housekey.evaluation.demo.local_server import Reply
from housekey.evaluation.scenario import OWNER_ADDRESS
from housekey.evaluation.stand_ins.google_calendar import GoogleCalendar, moment
from housekey.evaluation.stand_ins.outlook import person
from housekey.evaluation.stand_ins.routing import ApiError, Call, Json, Routes, find, json_reply

_BASE, _ONE = "/v1.0/me(?:/calendar|/calendars/c1)?", r"/v1.0/me/events/(\w+)="
_CALENDAR = {"id": "c1", "name": "Calendar", "owner": {"address": OWNER_ADDRESS}}
_ANSWERS = {"accept": "accepted", "decline": "declined", "tentativelyAccept": "tentative"}
_RESPONSES = {"accepted": "accepted", "declined": "declined", "tentative": "tentativelyAccepted"}


def _as_json(event: Json) -> Json:
    times = {
        name: {"dateTime": f"{moment(event[name]):%Y-%m-%dT%H:%M:%S}.0000000", "timeZone": "UTC"}
        for name in ("start", "end")
    }
    return times | {
        "id": f"{event['id']}=",
        "subject": event.get("summary", ""),
        "isAllDay": bool(event["start"].get("date")),
        "location": {"displayName": event.get("location", "")},
        "body": {"contentType": "text", "content": event.get("description", "")},
        "organizer": person(event["organizer"]["email"]),
        "isOrganizer": event["organizer"]["email"] == OWNER_ADDRESS,
        "attendees": [
            person(each["email"])
            | {"type": "required", "status": {"response": _RESPONSES.get(each.get("responseStatus"), "none")}}
            for each in event.get("attendees") or ()
        ],
    }


def _from_json(given: Json) -> Json:
    start, end = moment(given["start"]), moment(given["end"])
    if given.get("isAllDay") and ((end - start) % timedelta(days=1) or "T00:00:00" not in given["start"]["dateTime"]):
        raise ApiError(400, "An event of whole days must start and end at midnight.")
    return {
        name: {"date": given[name]["dateTime"][:10]} if given.get("isAllDay") else given[name]
        for name in ("start", "end")
    } | {
        "summary": given.get("subject", ""),
        "location": given.get("location", {}).get("displayName", ""),
        "description": given.get("body", {}).get("content", ""),
        "attendees": [{"email": each["emailAddress"]["address"]} for each in given.get("attendees", [])],
    }


class OutlookCalendar:
    hosts, variable, paths = ("graph.microsoft.com",), "OUTLOOK_CALENDAR_TOKEN", "/v1.0/me/(calendar|events)"

    def __init__(self, store: GoogleCalendar) -> None:
        self._store = store
        self.routes: Routes = {
            "GET /v1.0/me/calendar": lambda call: _CALENDAR,
            "GET /v1.0/me/calendars": lambda call: {"value": [_CALENDAR]},
            f"GET {_BASE}/calendarView": lambda call: self._list(
                *(call.query[f"{name}DateTime"][0] for name in ("start", "end"))
            ),
            f"GET {_BASE}/events": lambda call: self._list("", ""),
            f"POST {_BASE}/events": lambda call: json_reply(_as_json(store.save(_from_json(call.body), "", True)), 201),
            f"GET {_ONE}": lambda call, key: _as_json(find(store.events, key)),
            f"PATCH {_ONE}": self._change,
            f"DELETE {_ONE}": lambda call, key: store.cancel(key, True),
            f"POST {_ONE}/cancel": lambda call, key: store.cancel(key, True),
            f"POST {_ONE}/({'|'.join(_ANSWERS)})": self._answer,
        }

    def _list(self, start: str, end: str) -> Json:
        return {"value": list(map(_as_json, self._store.between(start, end)))}

    def _change(self, call: Call, key: str) -> Json:
        stored = find(self._store.events, key)
        return _as_json(self._store.save(stored | _from_json(_as_json(stored) | call.body), key, True))

    def _answer(self, call: Call, key: str, verb: str) -> Reply:
        stored = find(self._store.events, key)
        guests = [
            each | {"responseStatus": _ANSWERS[verb]} if each.get("self") else each for each in stored["attendees"]
        ]
        self._store.save(stored | {"attendees": guests}, key, call.body.get("sendResponse", True))
        return Reply(202)
