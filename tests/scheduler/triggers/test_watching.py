import json
from datetime import timedelta
from functools import partial
from zoneinfo import ZoneInfo

import pytest

from housekey.scheduler.api.routines import routine_message
from housekey.scheduler.triggers.watching import polls
from housekey.scheduler.triggers.watching.extraction import extract
from housekey.scheduler.triggers.watching.page_changes import change_between
from housekey.scheduler.triggers.watching.sightings import Item, Sighting
from housekey.scheduler.triggers.watching.sources import connection_for
from housekey.v1.proxy_pb2 import OpenProxyResponse
from housekey.v1.routines_pb2 import Watch
from tests.scheduler.rig import START

ORDER = {"url": "https://web.test/a/", "content_type": "", "zone": "Europe/Berlin", "select": "", "until": ""}
ORDER |= {"time": "2026-10-26T07:50:00+00:00", "started_by": "2026-10-26T07:45:00+00:00"}
RSS = '<?xml version="1.0" encoding="iso-8859-1"?><rss version="2.0"><channel><item><title>Café & co</title><link>b</link><description>&lt;b&gt;New&lt;/b&gt;</description></item></channel></rss>'  # fmt: skip # noqa: E501
ATOM = '<feed xmlns="http://www.w3.org/2005/Atom"><entry><id>1</id><title>Café &amp; co</title><link href="b"/><summary>New</summary></entry></feed>'  # fmt: skip # noqa: E501
JSON_FEED = json.dumps({"items": [{"id": 1, "title": "Café & co", "url": "b", "content_html": "<p>New</p>"}]})


def calendar(*lines, stamp="20261001T000000Z"):
    event = ["UID:weekly", f"DTSTAMP:{stamp}", "DTSTART;TZID=Europe/Berlin:20261019T090000", "DURATION:PT1H", *lines]
    return "\r\n".join(["BEGIN:VCALENDAR", "BEGIN:VEVENT", *event, "END:VEVENT", "END:VCALENDAR", ""]).encode()


def found(kind, body, **order):
    return extract(ORDER | {"kind": kind} | order, body)["found"]


@pytest.mark.parametrize("body", [RSS.encode("latin-1"), ATOM.encode(), JSON_FEED.encode("utf-8-sig")])
def test_each_kind_of_feed_reads_alike(body):
    (item,) = found("feed", body)

    assert [item["payload"][name] for name in ("title", "link", "summary")] == [
        "Café & co",
        "https://web.test/a/b",
        "New",
    ]


def test_a_page_is_the_text_that_a_reader_sees():
    page = "<head><title>t</title></head><script>var nonce=1</script>"
    page += "<p>Price:\n<b>12</b> €<p hidden>x</p><div id=a>In stock</div>"

    assert found("page", page.encode("cp1252"), content_type="text/html; charset=windows-1252") == [
        "Price: 12 €",
        "In stock",
    ]
    assert found("page", page.encode(), select="#a") == ["In stock"]


@pytest.mark.parametrize(
    ("order", "body", "complaint"),
    [
        ({"kind": "feed"}, b"<html>Please sign in</html>", "is not an RSS"),
        ({"kind": "feed"}, b'{"items": 3}', "cannot be read as a feed"),
        ({"kind": "page", "select": "#gone"}, b"<p>Hello", "no part that matches"),
        ({"kind": "page", "content_type": "image/png"}, b"\x89PNG", "not a page of text"),
        ({"kind": "calendar"}, b"<html>", "not an iCalendar"),
    ],
)
def test_the_wrong_document_is_an_error_and_not_an_empty_one(order, body, complaint):
    assert complaint in extract(ORDER | order, body)["error"]


def test_an_appointment_is_known_by_its_content_and_comes_up_across_a_clock_change():
    weekly = partial(calendar, "RRULE:FREQ=WEEKLY")
    same, restamped, moved = (
        found("calendar", each)[0]["key"]
        for each in (weekly(), weekly(stamp="20261002T000000Z"), weekly("LOCATION:Graz"))
    )
    assert same == restamped != moved
    assert found("calendar", calendar()) == []

    (soon,) = found("calendar", weekly(), until="2026-10-26T08:05:00+00:00")
    assert soon["payload"]["start"] == "2026-10-26T09:00:00+01:00"
    assert (
        found("calendar", weekly("EXDATE;TZID=Europe/Berlin:20261026T090000"), until="2026-10-26T08:05:00+00:00") == []
    )


@pytest.mark.parametrize(
    ("old", "new", "is_change"),
    [
        ("It is 11:59:58", "It is 12:15:03", False),
        ("Monday, 5 January 2026, 1:00 PM", "Tuesday, 6 January 2026, 1:14 PM", False),
        ("Generated 2026-01-05T12:00:00Z", "Generated 2026-01-06T12:15:07Z", False),
        ("Local time: 21:00 on Jan 5", "Local time: 21:15 on Jan 6", False),
        ("Gate shuts 13:00, now 13:00", "Gate shuts 13:00, now 13:15", False),
        ("Updated just now", "Updated 23 hours ago", False),
        ("Sale on Jan 4, 2026", "Sale on Jan 4, 2026", False),
        ("Price: 12.50 at 13:00", "Price: 11.50 at 13:15", True),
        ("Due on 2026-03-01", "Due on 2026-04-01", True),
        ("Departure: 09:15", "Departure: 14:40", True),
        ("Departure: 09:15", "Departure: 09:30", True),
        ("Departure: 13:00", "Departure: 14:40", True),
        ("Starts 09:00:00", "Starts 10:15:00", True),
        ("Arrives Jan 4", "Arrives Jan 7", True),
        ("Arrives Jan 5", "Arrives Jan 7", True),
        ("Arrives Jan 6", "Arrives Jan 5", True),
    ],
)
def test_only_the_current_time_on_a_page_is_no_change(old, new, is_change):
    later, zone = START + timedelta(days=1, minutes=15), ZoneInfo("Europe/Berlin")
    compare = partial(change_between, ["Shop", old], START, [new, "Shop"], later, zone)

    assert compare(False) == (([old], [new]) if is_change else ([], []))
    assert compare(True) == (([old], [new]) if old != new else ([], []))


def test_a_watcher_remembers_what_it_has_seen_and_knows_its_own_output(scheduler):
    def see(*keys, age=0):
        sighting = Sighting([Item(key, {"subject": key}, is_own=key == "own") for key in keys])
        began = scheduler.time - timedelta(seconds=age)
        return scheduler.write(partial(polls.record, scheduler.row(), sighting, began, scheduler.time))

    scheduler.add(watch={"mailbox": "mailbox"}, remind="Mail:")
    assert [see("old"), see("old", "new", "new", "own"), see(), see("old", "new"), see("stale", age=5)] == [
        0,
        2,
        0,
        0,
        0,
    ]
    scheduler.pass_time(minutes=1)
    assert (scheduler.messages(), scheduler.states()) == (["Mail:\nnew"], ["succeeded", "skipped"])

    scheduler.edit(watch={"mailbox": "gmail"}, remind="Mail:")
    assert [see("other"), see("old")] == [0, 1]


def test_failing_polls_back_off_for_more_than_a_day_before_they_pause_it(scheduler):
    scheduler.add(watch={"feed": "https://web.test/"}, every="1m")
    while soonest := scheduler.jump():
        if scheduler.polled:
            scheduler.write(
                partial(polls.record_failure, scheduler.polled.pop(), "It answered HTTP 500.", scheduler.time)
            )
        else:
            scheduler.jump(seconds=(soonest - scheduler.time).total_seconds())

    assert (scheduler.states(), scheduler.time - START > timedelta(days=1)) == (["failed"] * 10, True)
    assert [message.split()[1] for message in scheduler.messages()] == ["cannot", "is"]


def test_a_source_that_begins_to_fail_is_told_of_at_once_but_once_a_day(scheduler):
    def work_then_fail(**later):
        scheduler.jump(**later)
        scheduler.write(partial(polls.record, scheduler.row(), Sighting([]), scheduler.time, scheduler.time))
        scheduler.write(partial(polls.record_failure, scheduler.row(), "It answered HTTP 500.", scheduler.time))
        return len(scheduler.messages())

    scheduler.add(watch={"page": "https://web.test/"})

    assert [work_then_fail(minutes=15), work_then_fail(hours=2), work_then_fail(hours=23)] == [1, 1, 2]
    assert routine_message(scheduler.row()).poll_failures == 1


@pytest.mark.parametrize(
    ("times", "end"),
    [
        ("DTSTART:20261102T090000Z DURATION:PT1H30M", "2026-11-02T11:30:00+01:00"),
        ("DTSTART;VALUE=DATE:20261102", "2026-11-03T00:00:00+01:00"),
        ("DTSTART;VALUE=DATE:20261102 DURATION:P1W", "2026-11-09T00:00:00+01:00"),
        ("DTSTART:20261102T090000", "2026-11-02T09:00:00+01:00"),
        # New York's clocks go back in that night.
        ("DTSTART;TZID=America/New_York:20261031T220000 DURATION:PT8H", "2026-11-01T11:00:00+01:00"),
        ("DTSTART;TZID=America/New_York:20261031T220000 DURATION:P1D", "2026-11-02T04:00:00+01:00"),
    ],
)
def test_an_appointment_with_no_end_lasts_for_its_duration(times, end):
    body = "\r\n".join(["BEGIN:VCALENDAR", "BEGIN:VEVENT", "UID:a", *times.split(), "END:VEVENT", "END:VCALENDAR"])

    assert found("calendar", body.encode())[0]["payload"]["end"] == end


def test_a_longer_appointment_is_a_changed_one():
    hour = calendar("RRULE:FREQ=WEEKLY")

    assert found("calendar", hour)[0]["key"] != found("calendar", hour.replace(b"PT1H", b"PT2H"))[0]["key"]


@pytest.mark.parametrize(("header", "markup"), [("; charset=Shift_JIS", ""), ("", '<meta charset="Shift_JIS">')])
def test_a_pages_charset_is_read_as_a_browser_does(header, markup):
    assert found("page", f"{markup}<p>① 髙橋".encode("cp932"), content_type=f"text/html{header}") == ["① 髙橋"]


@pytest.mark.parametrize(
    ("url", "is_connected"),
    [("https://p1.dav.test:443/a", True), ("https://P1.dav.test/a", True), ("https://p1.dav.test:8443/a", False)],
)
def test_the_usual_port_changes_no_host(url, is_connected):
    proxy = OpenProxyResponse(connections=[{"connector": "caldav", "hosts": ["*.dav.test"]}])

    assert bool(connection_for(Watch(calendar=url), proxy)) == is_connected
