"""The model's tools for mail and calendars, in a real run, alike on every provider.

Dovecot, aiosmtpd and Radicale are real. Google and Microsoft are the stand-ins of `eval`.
"""

import json
import re
from email import message_from_bytes, policy
from email.message import EmailMessage

import pytest

from housekey.agent.harness.accounts.calendars.interface import Change
from housekey.agent.harness.accounts.calendars.objects import CalendarObject
from housekey.evaluation.scenario import Scenario
from housekey.evaluation.stand_ins.world import World
from tests.sentinel.connectors.test_caldav import EVENT, PASSWORD, stored  # noqa: F401
from tests.sentinel.connectors.test_mail import SIGN_IN, inbox  # noqa: F401
from tests.support.model import Model, call, use_tool
from tests.support.stack import eventually

pytestmark = pytest.mark.thorough
MAIL = [
    {"from": "shop@shop.test", "subject": "Sign in", "text": f"Grüße. {SIGN_IN}", "hours_ago": 1},
    {
        "from": "Ben <ben@example.com>",
        "to": "sam@example.com, cy@example.org",
        "subject": "Grüße",
        "text": "Lunch? 金曜日",
    },
]
EVENTS = [{"summary": "Party", "start": "2031-05-02 18:00", "organiser": "cy@example.org"}]


@pytest.fixture
def hosted(world, owner, described):
    """A function that connects a hosted service, and returns the stand-ins."""

    def connect(name):
        services = World(
            Scenario(about="Any", turns=[{"say": "Hi"}], checks=[{"in": "sent"}], mail=MAIL, events=EVENTS)
        )
        world.routes |= dict.fromkeys(
            ("gmail.googleapis.com", "www.googleapis.com", "graph.microsoft.com"), services.answer
        )
        owner.connect(name, services.token)
        return services

    return connect


@pytest.fixture
def play(stack, owner):
    """Runs a generator as the model: it yields each call, and gets its result. The owner says yes to each question."""

    def play(script):
        endings = []

        def move(request):
            results = [each["content"] for each in json.loads(request.body)["messages"] if each["role"] == "tool"]
            model.moves.append(move)
            try:
                return script.send(results[-1] if results else None)
            except BaseException as ending:
                endings.append(ending)
                return "Done."

        def has_ended():
            for approval in owner.pending:
                owner.asked.append(approval)
                owner.approve_once()
            return endings

        with Model() as model:
            model.use_in(stack, move, context_tokens=200_000)
            stack.run("run", "Go on.")
            eventually(has_ended, seconds=240)
        if not isinstance(endings[0], StopIteration):
            raise endings[0]

    owner.asked = []
    return play


def approved(owner, name, **arguments):
    """Returns the approval, and the result of repeating the call in the run's next attempt."""
    assert "approval_id" in (first := (yield use_tool(name, **arguments))), first
    result = yield use_tool(name, **arguments)
    assert "HTTP 4" not in result, result
    return owner.asked[-1], result


def grant(stack, action, *targets):
    stack.ok("grants", "add", action, *(f"--target={each}" for each in targets))


def id_in(text):
    return re.search(r"\bid (?:is )?(\S+?)\.?(?:\s|$)", text)[1]


@pytest.mark.parametrize("name", ["gmail", "outlook", "mailbox"])
def test_mail_is_read_marked_answered_in_its_thread_and_filed(name, request, stack, owner, play):
    if name == "mailbox":
        client, postbox = request.getfixturevalue("inbox"), request.getfixturevalue("mail_servers").postbox
        own = next(iter(stack.json("connections", "list")))["user"]
        received = World(Scenario(about="Any", turns=[{"say": "Hi"}], checks=[{"in": "sent"}], mail=MAIL)).mail.messages
        for each in received.values():
            client.append("INBOX", each.source.replace(b"sam@example.com", own.encode()))
    else:
        services = request.getfixturevalue("hosted")(name)

    def sent():
        if name == "mailbox":
            return [message_from_bytes(each.content, EmailMessage, policy=policy.default) for each in postbox.envelopes]
        assert all(each["replies_to"] == "m2" for each in services.records()["sent"])
        return [each.parsed for each in services.mail.own("SENT")]

    def script():
        assert "write_mail: " in (yield call("load", name=name))
        code = yield use_tool("read_mail", mail_id=id_in((yield use_tool("search_mail", sender="shop@shop.test"))))
        assert ("Grüße. Your verification code is" in code, "482913" in code, "f3a9c1d27be84" in code) == (
            True,
            False,
            False,
        )
        assert "482913" not in (yield use_tool("search_mail"))
        ben = id_in((yield use_tool("search_mail", words="lunch", unread_only=True, since="2020-01-01")))
        assert "Subject: Grüße\n\nLunch? 金曜日" in (yield use_tool("read_mail", mail_id=ben))
        for mark in ("read", "starred"):
            yield use_tool("mark_mail", ids=[ben], mark=mark)
        assert "Lunch" not in (yield use_tool("search_mail", unread_only=True))
        assert "| starred | Grüße" in (yield use_tool("search_mail"))

        yield call("write_file", path="menu.txt", content="Soup")
        draft = id_in(
            (yield use_tool("write_mail", reply_to_id=ben, reply_all=True, text="No.", attach=["menu.txt"], send=False))
        )
        draft = id_in(
            (yield use_tool("write_mail", draft_id=draft, text="Ja, gern.", bcc=["dee@example.org"], send=False))
        )
        assert (yield use_tool("search_mail", folder="drafts")).count("Re: Grüße") == 1
        assert (owner.asked, sent()) == ([], [])
        approval, _ = yield from approved(owner, "send_draft", draft_id=draft)
        assert (
            approval.summary
            == 'Send the stored draft to ben@example.com, cy@example.org, dee@example.org, subject "Re: Grüße"'
        )
        assert "Nothing found" in (yield use_tool("search_mail", folder="drafts"))

        approval, _ = yield from approved(
            owner, "write_mail", reply_to_id=ben, text="At noon.", attach=["menu.txt"], send=True
        )
        assert (approval.action, approval.targets) == (f"{name}.send", ["ben@example.com"])
        assert "At noon." in approval.preview

        assert "Moved" in (yield use_tool("move_mail", ids=[ben], folder="Archive"))
        assert "Lunch" not in (yield use_tool("search_mail"))
        ben = id_in((yield use_tool("search_mail", folder="archive")))
        assert "Lunch" in (yield use_tool("read_mail", mail_id=ben))
        assert "Give `to`" in (yield use_tool("write_mail", text="To whom?", send=True))
        assert "as an address" in (yield use_tool("write_mail", to=["Ben"], text="Hi", send=True))

    play(script())

    assert [each.get_body().get_content().strip() for each in sent()] == ["Ja, gern.", "At noon."]
    for each in sent():
        assert [part.get_filename() for part in each.iter_attachments()] == ["menu.txt"]
        headers = dict(each.raw_items())
        assert (
            headers["In-Reply-To"].strip()
            == headers["References"].strip()
            == f"<m2.{'0123456789' * 6}@mail.example.com>"
        )


def test_a_draft_that_the_owner_has_changed_in_outlook_is_binned_only_on_a_yes(play, owner, hosted):
    services = hosted("outlook")

    def script():
        draft = id_in((yield use_tool("write_mail", to=["ben@example.com"], text="Mine.", send=False)))
        services.mail.messages[draft.rstrip("=")].source += b"And the owner's."
        assert "The new draft is saved" in (yield use_tool("write_mail", draft_id=draft, text="Again.", send=False))
        assert len(services.records()["drafts"]) == 2
        assert owner.asked[0].action == "outlook.trash"

    play(script())


@pytest.mark.parametrize("name", ["google-calendar", "outlook-calendar"])
def test_guests_hear_of_each_change(name, stack, owner, hosted, play):
    services = hosted(name)
    stack.ok("users", "zone", "Europe/Berlin")

    def script():
        assert "add_event: " in (yield call("load", name=name))
        assert "| " in (yield use_tool("list_calendars"))
        approval, added = yield from approved(
            owner, "add_event", title="Sync", start="2031-05-01T09:00", invite=["Ben@example.com"]
        )
        assert approval.summary == 'Add "Sync" on Thursday 1 May 2031, 9:00–10:00, and notify ben@example.com'
        approval, _ = yield from approved(owner, "change_event", event_id=id_in(added), start="2031-05-01T14:00")
        assert approval.summary == 'Move "Sync" on Thursday 1 May 2031 from 9:00 to 14:00, and notify ben@example.com'
        assert "ben@example.com" in approval.targets
        assert "Thu 2031-05-01 14:00 to 15:00 | Sync" in (yield use_tool("list_events", start="2031-05-01"))
        for action in ("change", "cancel", *["answer"] * (name == "outlook-calendar")):
            grant(stack, f"{name}.{action}", "primary", "me", "*@example.com", "*@example.org")
        yield use_tool("change_event", event_id=id_in(added), start="2031-05-05", end="2031-05-06")
        assert "Mon 2031-05-05 to Tue 2031-05-06, all day" in (yield use_tool("list_events", start="2031-05-06"))
        yield use_tool("cancel_event", event_id=id_in(added))
        party = id_in((yield use_tool("list_events", start="2031-05-01", end="2031-05-09", words="party")))
        yield use_tool("answer_invitation", event_id=party, answer="maybe")
        assert "should be like" in (yield use_tool("add_event", title="Soon", start="tomorrow"))

    play(script())

    told = [(each["to"], each["kind"]) for each in services.records()["invitations"]]
    to_ben = [("ben@example.com", kind) for kind in ("invitation", "update", "update", "cancellation")]
    assert told == [*to_ben, ("cy@example.org", "tentative")]


def test_one_occurrence_is_moved_or_cancelled_over_caldav(stack, owner, stored, play, tmp_path):  # noqa: F811
    (folder := tmp_path / "data/collection-root/ana/büro").mkdir(parents=True)
    (folder / ".Radicale.props").write_text('{"tag": "VCALENDAR"}')
    (folder / "weekly.ics").write_text(EVENT)
    stack.ok("connect", "caldav", "--host", "other.test", "--user", "ana", "--token-stdin", stdin=PASSWORD)
    stack.ok("users", "zone", "Europe/Berlin")

    def script():
        def listed():
            lines = (yield use_tool("list_events", start="2026-10-01", end="2026-11-30")).splitlines()[2:-1]
            return {line.split(" | ")[1]: id_in(line) for line in lines}

        first, second, _ = (yield from listed()).values()
        approval, _ = yield from approved(owner, "change_event", event_id=second, start="2026-10-26T14:00")
        assert approval.summary == 'Move one "Frühstück 会議" of a series on Monday 26 October 2026 from 9:00 to 14:00'
        grant(stack, "caldav.save", "other.test/ana/*")
        yield use_tool("cancel_event", event_id=first)
        added = yield use_tool("add_event", title="Trip", start="2026-11-20")
        assert list((yield from listed())) == [
            "Mon 2026-10-26 14:00 to 15:00",
            "Mon 2026-11-09 09:00 to 10:00",
            "Fri 2026-11-20, all day",
        ]
        assert "cannot invite anyone" in (
            yield use_tool("change_event", event_id=id_in(added), invite=["b@example.com"])
        )
        yield from approved(owner, "cancel_event", event_id=id_in(added))

    play(script())

    assert stored() == ["weekly.ics"]


def test_an_invitation_over_caldav_has_what_a_server_needs_to_send_it():
    event = CalendarObject("a.ics", EVENT)

    event.apply(Change(invited=("ben@example.com", "cy@example.org")), "ana@example.com")
    event.apply(Change(invited=("ben@example.com",), uninvited=("cy@example.org",)), "other@example.com")
    event.answer(["ben@example.com"], "yes")

    assert [line for line in event.as_bytes().decode().splitlines() if "mailto" in line] == [
        "ATTENDEE;PARTSTAT=ACCEPTED;RSVP=TRUE:mailto:ben@example.com",
        "ORGANIZER:mailto:ana@example.com",
    ]
