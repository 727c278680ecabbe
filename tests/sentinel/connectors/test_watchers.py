"""Watchers poll through authd: a real Dovecot and Radicale, and stand-ins for the web and for Google."""

import asyncio
import json
import ssl
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode, urlsplit

import pytest

from housekey.authd.mailbox import api
from housekey.common.rpc.messages import to_plain
from housekey.evaluation.demo.local_server import Reply
from housekey.evaluation.scenario import Scenario
from housekey.evaluation.stand_ins.world import World
from housekey.formats.routine_files import to_spec
from housekey.scheduler.triggers.watching.accounts import Account, look_at_mailbox
from housekey.v1 import routines_pb2 as pb
from housekey.v1.connections_pb2 import Connection
from housekey.v1.triggers_pb2 import GetEventRequest
from tests.sentinel.connectors.test_caldav import PASSWORD, stored  # noqa: F401
from tests.sentinel.connectors.test_mail import inbox  # noqa: F401
from tests.support.stack import eventually
from tests.support.world import WEB

pytestmark = pytest.mark.thorough


class Watcher:
    def __init__(self, gateway, **watch):
        self.routines, self._triggers = gateway.routines, gateway.triggers
        spec = to_spec({"name": "watcher", "watch": watch, "every": "10m", "remind": "Look.", "overlap": "queue"})
        self.routines.CreateRoutine(pb.CreateRoutineRequest(spec=spec))
        eventually(
            lambda: (
                self.slots
                or self.routines.GetRoutine(pb.GetRoutineRequest(routine="watcher")).routine.HasField("poll_time")
            )
        )

    @property
    def slots(self):
        return [to_plain(slot) for slot in self.routines.ListSlots(pb.ListSlotsRequest(routine="watcher")).slots]

    def poll(self):
        """The payloads of all that it has found so far."""
        self.routines.RunRoutine(pb.RunRoutineRequest(routine="watcher"))
        events = (self._triggers.GetEvent(GetEventRequest(id=slot["event_id"])).event for slot in self.slots)
        return [json.loads(event.payload) for event in events]


@pytest.fixture
def watch(stack):
    def remove():
        for routine in stack.gateway.routines.ListRoutines(pb.ListRoutinesRequest()).routines:
            stack.gateway.routines.DeleteRoutine(pb.DeleteRoutineRequest(routine=routine.id))

    yield lambda **source: remove() or Watcher(stack.gateway, **source)
    remove()


def test_a_feed_and_a_page(watch, world):
    items, page = ["old"], {"price": 12}
    world.routes["/moved"] = lambda _: Reply(301, headers={"Location": "/feed?page=ü".encode().decode("latin-1")})
    world.routes["/feed"] = lambda _: Reply(
        body=json.dumps({"items": [{"id": each, "title": each} for each in items]}).encode()
    )
    watcher = watch(feed=f"{WEB}/moved")
    items[:0] = ["newer", "new"]
    assert [each["title"] for each in watcher.poll()] == ["new", "newer"]
    assert world.requests[-1].path == "/feed?page=%C3%BC"

    world.routes["/shop"] = lambda _: Reply(
        body=f"<p>Price {page['price']}<p>At {datetime.now(UTC):%H:%M:%S.%f}".encode(), headers={}
    )
    watcher = watch(page=f"{WEB}/shop")
    assert watcher.poll() == []
    page["price"] = 9
    assert [(each["removed"], each["added"]) for each in watcher.poll()] == [(["Price 12"], ["Price 9"])]


def test_a_poll_is_judged_like_any_request_and_has_limits(watch, world, stack):
    stack.write("rules.yaml", "rules: [{action: web.read, target: other.test, mode: ask}]")
    stack.ok("policy", "check")
    world.routes["/huge"] = lambda _: Reply(body=b" " * (6 << 20))
    world.routes["/loop"] = lambda _: Reply(302, headers={"Location": "/loop"})
    failures = {f"https://{world.address}/own-listener": "refused", "https://other.test/asks": "never asks"}
    failures |= {f"{WEB}/huge": "5 MiB", f"{WEB}/loop": "redirects more than"}
    for url, complaint in failures.items():
        (slot,) = watch(feed=url).slots
        assert (slot["state"], complaint in slot["message"]) == ("failed", True), slot
    assert {request.path for request in world.requests} == {"/huge", "/loop"}
    assert "housekey connect gmail" in watch(mailbox="gmail").slots[0]["message"]


def test_a_mailbox(watch, inbox, stack):  # noqa: F811
    def receive(sender, subject):
        inbox.append("INBOX", f"From: {sender}\nSubject: {subject}\n\nYour verification code is 482913.\n".encode())

    receive("ben@example.com", "Old")
    watcher = watch(mailbox="mailbox")
    for number in range(30):
        receive("ben@example.com", f"New {number}")
    inbox.select_folder("INBOX")
    receive(
        json.loads(
            stack.shell('curl -s -H "Authorization: Bearer $MAILBOX_TOKEN" https://mailbox.housekey.internal/folders')
        )["address"],
        "Own",
    )

    found = watcher.poll()
    assert [each["subject"] for each in found] == [*(f"New {number}" for number in range(30)), "Own"]
    assert (watcher.poll(), "482913" in str(found)) == (found, False)
    assert [slot["state"] for slot in watcher.slots] == ["succeeded"] * 30 + ["skipped"]
    assert len(inbox.search("UNSEEN")) == 32
    # A message that comes back has a new id, and is no news.
    inbox.copy([2], "INBOX")
    assert watcher.poll() == found


def test_a_caldav_calendar(watch, stack, owner, stored, tmp_path):  # noqa: F811
    folder, start = tmp_path / "data/collection-root/ana/work", datetime.now(UTC) + timedelta(minutes=20)
    folder.mkdir(parents=True)
    (folder / ".Radicale.props").write_text('{"tag": "VCALENDAR"}')
    stack.ok("connect", "caldav", "--host", "other.test", "--user", "ana", "--token-stdin", stdin=PASSWORD)
    watcher = watch(calendar="https://other.test/ana/work/")
    lines = [
        "BEGIN:VCALENDAR",
        "VERSION:2.0",
        "PRODID:test",
        "BEGIN:VEVENT",
        "UID:a",
        "SUMMARY:Stand-up",
        "RRULE:FREQ=DAILY",
    ]
    lines += [f"DTSTART:{start - timedelta(days=3):%Y%m%dT%H%M%SZ}", "DURATION:PT15M", "END:VEVENT", "END:VCALENDAR"]
    (folder / "a.ics").write_text("\r\n".join(lines))
    assert [each["title"] for each in watcher.poll()] == ["Stand-up"]

    # iCloud spells out the port.
    (soon,) = watch(calendar="https://other.test:443/ana/work/", before="30m").poll()
    assert datetime.fromisoformat(soon["start"]) == start.replace(microsecond=0)
    assert datetime.fromisoformat(soon["end"]) == start.replace(microsecond=0) + timedelta(minutes=15)


def test_gmail_and_google_calendar(watch, world, owner):
    def serve(path, answer):
        world.routes[path] = lambda request: Reply(body=json.dumps(answer(request.path)).encode())

    for name in ("gmail", "google-calendar"):
        owner.connect(name, world.token)
    messages, base = [], "/gmail/v1/users/me/messages"
    serve(base, lambda path: {"messages": messages} if "pageToken" in path else {"nextPageToken": "2"})
    serve(f"{base}/m1", lambda _: {"labelIds": ["INBOX"], "payload": {"headers": [{"name": "Subject", "value": "Hi"}]}})
    watcher = watch(mailbox="gmail")
    messages.append({"id": "m1"})
    assert [each["subject"] for each in watcher.poll()] == ["Hi"]

    event = {
        "id": "e",
        "summary": "Lunch",
        "start": {"dateTime": (datetime.now(UTC) + timedelta(minutes=20)).isoformat()},
    }
    serve("/calendar/v3/calendars/primary/events", lambda _: {"items": [event]})
    watcher = watch(calendar="google-calendar")
    event["status"] = "cancelled"
    assert [each["status"] for each in watcher.poll()] == ["cancelled"]
    assert [each["title"] for each in watch(calendar="google-calendar", before="30m").poll()] == ["Lunch"]
    assert {request.headers["Authorization"] for request in world.requests} == {f"Bearer {world.token}"}


def test_a_poll_downloads_only_the_new_mail(mail_servers, world):
    account, tls = mail_servers.new_account(), ssl.create_default_context(cafile=world.mail_ca_file)
    seen, downloaded = set(), []

    async def get(url, query):
        target = f"{urlsplit(url).path}?{urlencode(query)}"
        page = json.loads(api.answer(account, mail_servers.dial, tls, "GET", target, "", b"").body)
        downloaded.extend(each["subject"] for each in page.get("messages", ()))
        return page

    async def is_seen(key):
        return key in seen

    def poll():
        downloaded.clear()
        watched = Account(Connection(kind="mailbox", hosts=["mail.test"]), get, datetime.now(UTC), is_seen)
        seen.update(asyncio.run(look_at_mailbox(watched)).marks)
        return downloaded

    with mail_servers.as_owner(account) as client:
        for subject in ("First", "Second"):
            client.append("INBOX", f"Subject: {subject}\n\nHi\n".encode())
        assert poll() == ["Second", "First"]
        assert poll() == []
        client.append("INBOX", b"Subject: New\n\nHi\n")
        assert poll() == ["New"]


def test_outlook_and_its_calendar(watch, world, owner, described):
    start = datetime.now(UTC) + timedelta(minutes=20)
    mail = [{"from": "ben@example.com", "subject": "Old", "text": "Hi"}]
    services = World(
        Scenario(
            about="Any",
            turns=[{"say": "Hi"}],
            checks=[{"in": "sent"}],
            mail=mail,
            events=[{"summary": "Lunch", "start": start}],
        )
    )
    world.routes["graph.microsoft.com"] = services.answer
    for name in ("outlook", "outlook-calendar"):
        owner.connect(name, services.token)
    watcher = watch(mailbox="outlook")
    for number, sender in enumerate(("ben@example.com", "sam@example.com")):
        services.mail.write(
            f"From: {sender}\nMessage-ID: <{number}@a>\nSubject: New\n\nYour verification code is 482913.".encode(),
            "INBOX",
        )

    found = watcher.poll()
    assert ([each["subject"] for each in found], "482913" in str(found)) == (["New", "New"], False)
    assert [slot["state"] for slot in watcher.slots] == ["succeeded", "skipped"]
    count = len(world.requests)
    assert (watcher.poll(), len(world.requests)) == (found, count + 1)

    (soon,) = watch(calendar="outlook-calendar", before="30m").poll()
    assert (soon["title"], datetime.fromisoformat(soon["start"])) == ("Lunch", start.replace(microsecond=0))
    assert watch(calendar="outlook-calendar").poll() == []
