import json
from datetime import timedelta
from functools import partial

import pytest

from housekey.scheduler.watching import polls
from housekey.scheduler.watching.extraction import extract
from housekey.scheduler.watching.page_changes import change_between
from housekey.scheduler.watching.sources import Item, Sighting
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
        ("It is 11:59:58", "It is 12:00:03", False),
        ("Monday, 5 January 2026, 11:00 PM", "Tuesday, 6 January 2026, 1:00 AM", False),
        ("Generated 2026-01-05T12:00:00Z", "Generated 2026-01-06T12:00:07Z", False),
        ("Updated just now", "Updated 23 hours ago", False),
        ("Sale on Jan 4, 2026", "Sale on Jan 4, 2026", False),
        ("Price: 12.50 at 11:00", "Price: 11.50 at 12:00", True),
        ("Due on 2026-03-01", "Due on 2026-04-01", True),
    ],
)
def test_a_clock_on_a_page_is_no_change(old, new, is_change):
    compare = partial(change_between, ["Shop", old], START, [new, "Shop"], START + timedelta(days=1))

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
