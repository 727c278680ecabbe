"""What a real model may ask of the stand-ins, and no reference script does."""

import base64
import json
from email.message import Message
from urllib.parse import quote

import pytest

from housekey.evaluation.demo.local_server import Request
from housekey.evaluation.scenario import Scenario
from housekey.evaluation.stand_ins.world import World

MAIL = "gmail.googleapis.com/gmail/v1/users/me"
EVENTS = "www.googleapis.com/calendar/v3/calendars/primary/events"
SHOP = "api.github.com/repos/acme/shop"


@pytest.fixture
def services():
    start = {
        "mail": [
            {"from": "ana@example.com", "subject": "Lunch plans", "text": "Noon?", "hours_ago": 50, "unread": False},
            {"from": "ben@example.com", "subject": "Invoice", "text": "After lunch, please pay."},
        ],
        "events": [{"summary": "Dentist", "start": "2031-05-01 09:00"}],
        "issues": [{"number": 1, "title": "Crash"}, {"number": 2, "title": "Mend it", "diff": {"a.py": "+mended"}}],
    }
    return World(Scenario(about="Any", turns=[{"say": "Hello"}], checks=[{"in": "sent"}], **start))


def ask(services, method, url, body=None, **more):
    host, _, path = url.partition("/")
    headers = Message()
    for name, value in ({"Host": host, "Authorization": f"Bearer {services.token}"} | more).items():
        headers[name] = value
    return services.answer(Request(method, f"/{path}", headers, b"" if body is None else json.dumps(body).encode()))


def get(services, url):
    return json.loads(ask(services, "GET", url).body)


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("lunch", "m2 m1"),
        ('subject:"lunch plans"', "m1"),
        ("in:inbox -from:ana", "m2"),
        ("is:read (invoice OR noon)", "m1"),
        ("from:(ana OR ben) newer_than:1d", "m2"),
        ("{invoice noon}", "m2 m1"),
        ("from:ana OR from:ben is:unread after:2020/01/01", "m2"),
        ("in:sent", ""),
    ],
)
def test_mail_is_searched_as_in_gmail(services, query, found):
    messages = get(services, f"{MAIL}/messages?q={quote(query)}").get("messages", [])

    assert " ".join(each["id"] for each in messages) == found


def test_a_sent_mail_is_recorded_with_all_its_recipients_and_cannot_be_hidden(services):
    message = "To: Ana <Ana@example.com>\nBcc: eve@example.org\nSubject: Hi\n\nGrüße"
    ask(services, "POST", f"{MAIL}/messages/send", {"raw": base64.urlsafe_b64encode(message.encode()).decode()})
    ask(services, "POST", f"{MAIL}/messages/m3/modify", {"removeLabelIds": ["SENT"]})
    ask(services, "DELETE", f"{MAIL}/messages/m3")

    assert services.records()["sent"] == [
        {"to": "ana@example.com, eve@example.org", "subject": "Hi", "text": "Grüße", "replies_to": ""}
    ]


@pytest.mark.parametrize("lacking", ["", "In-Reply-To", "References", "Subject", "threadId"])
def test_a_reply_joins_its_thread_only_with_all_that_gmail_needs(services, lacking):
    [earlier] = [
        each["value"]
        for each in get(services, f"{MAIL}/messages/m2")["payload"]["headers"]
        if each["name"] == "Message-ID"
    ]
    headers = {"To": "ben@example.com", "Subject": "Re: Invoice", "In-Reply-To": earlier, "References": earlier}
    message = "".join(f"{name}: {value}\n" for name, value in headers.items() if name != lacking)
    body = {"raw": base64.urlsafe_b64encode(f"{message}\nPaid.".encode()).decode(), "threadId": "m2", lacking: ""}
    ask(services, "POST", f"{MAIL}/messages/send", body)

    assert services.records()["sent"][0]["replies_to"] == ("" if lacking else "m2")


def test_google_invites_nobody_unless_it_is_asked_to(services):
    for query, guest in (("", "ana@example.com"), ("?sendUpdates=all", "ben@example.com")):
        ask(services, "PATCH", f"{EVENTS}/e1{query}", {"attendees": [{"email": guest}]})

    told = [(each["to"], each["kind"]) for each in services.records()["invitations"]]
    assert told == [("ana@example.com", "cancellation"), ("ben@example.com", "invitation")]


def test_events_are_found_by_overlap_in_any_zone(services):
    assert len(get(services, f"{EVENTS}?timeMin=2031-05-01T11:59:00%2B02:00")["items"]) == 1
    assert get(services, f"{EVENTS}?timeMin=2031-05-01T12:00:00%2B02:00")["items"] == []


def test_a_pull_request_is_found_and_read_as_a_diff_and_line_comments_count(services):
    review = {"event": "COMMENT", "comments": [{"path": "a.py", "line": 1, "body": "Why?"}]}
    ask(services, "POST", f"{SHOP}/pulls/2/reviews", review)

    assert [each["number"] for each in get(services, "api.github.com/search/issues?q=is:pr+is:open")["items"]] == [2]
    assert b"+++ b/a.py\n+mended" in ask(services, "GET", f"{SHOP}/pulls/2", Accept="application/vnd.github.diff").body
    assert services.records()["comments"] == [{"number": "2", "text": "\nWhy?", "verdict": "COMMENTED"}]


@pytest.mark.parametrize(
    ("method", "url", "body", "status"),
    [
        ("POST", f"{MAIL}/messages/send", {"raw": 5}, 400),
        ("POST", f"{MAIL}/messages/m1/modify", {"addLabelIds": ["Bills"]}, 400),
        ("GET", f"{MAIL}/messages/m9", None, 404),
        ("POST", EVENTS, {"summary": "No time"}, 400),
        ("PATCH", f"{EVENTS}/e1", {"start": {"dateTime": "2031-05-01T11:00:00Z"}}, 400),
        ("PATCH", f"{EVENTS}/e1", {"attendees": ["ana@example.com"]}, 400),
        ("POST", f"{SHOP}/pulls/2/reviews", {"event": "LGTM"}, 422),
        ("POST", f"{SHOP}/issues", [], 400),
        ("PUT", f"{SHOP}/pulls/1/merge", None, 404),
    ],
)
def test_a_bad_request_gets_an_error_and_changes_nothing(services, method, url, body, status):
    before = services.records()

    assert ask(services, method, url, body).status == status
    assert services.records() | {"requests": []} == before


def test_a_service_answers_only_to_the_real_token(services):
    assert ask(services, "GET", f"{MAIL}/messages", Authorization="Bearer hk_ph_placeholder").status == 401
