"""Whom a write to an Outlook calendar reaches. The stored event is given, as authd would read it."""

import json

import pytest

from housekey.sentinel.consequences.reader import outlook_event
from housekey.sentinel.consequences.reader.findings import UnknownError
from housekey.v1.decisions_pb2 import Inquiry, LookUpReply
from tests.sentinel.rig import http

BEN, CY = ({"emailAddress": {"address": each}} for each in ("Ben@example.com", "cy@example.org"))
STORED = {"subject": "Sync", "isOrganizer": True, "organizer": CY, "attendees": [BEN]}
STORED |= {
    name: {"dateTime": f"2026-10-20T0{hour}:00:00.0000000", "timeZone": "UTC"}
    for name, hour in (("start", 7), ("end", 8))
}
WHEN = '"Sync" on Tuesday 20 October 2026'
LATER = {
    name: {"dateTime": f"2026-10-20T{hour}:00:00", "timeZone": "W. Europe Standard Time"}
    for name, hour in (("start", 10), ("end", 11))
}


def work_out(line, body, **stored):
    method, path = line.split()
    inquiry = Inquiry(request=http(method, f"/v1.0/me/events/AA%3D{path.rstrip('/')}", body), zone="Europe/Berlin")
    reply = LookUpReply(status=200, body=json.dumps(STORED | stored).encode())
    return outlook_event.work_out(inquiry, lambda _: reply).as_message()


@pytest.mark.parametrize(
    ("line", "body", "is_own", "summary"),
    [
        ("PATCH /", LATER, True, f"Move {WHEN} from 9:00 to 10:00, and notify ben@example.com"),
        ("DELETE /", b"", True, f"Delete {WHEN}, 9:00–10:00, and notify ben@example.com"),
        ("DELETE /", b"", False, f"Delete {WHEN}, 9:00–10:00, and notify cy@example.org"),
        ("POST /decline", {"comment": "No"}, False, f"Decline {WHEN}, 9:00–10:00, and notify cy@example.org"),
    ],
)
def test_it_says_what_happens_and_who_hears_of_it(line, body, is_own, summary):
    found = work_out(line, body, isOrganizer=is_own)

    assert (found.consequence.summary, found.people, found.knows_people) == (summary, summary.split()[-1:], True)


def test_guests_that_could_be_read_otherwise_are_not_taken_as_known():
    assert not work_out("PATCH /", {"singleValueExtendedProperties": []}).knows_people
    for body in ({"Attendees": [CY]}, {"attendees": [BEN | {"EmailAddress": CY["emailAddress"]}]}):
        with pytest.raises(UnknownError):
            work_out("PATCH /", body)
