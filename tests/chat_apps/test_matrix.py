"""What needs no homeserver: reading a message, and the rules for keys. The other devices are made here."""

import asyncio
import html
import json
import re
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
import vodozemac as olm

from housekey.chat_apps.interface import Document, Entry, Paired
from housekey.chat_apps.matrix import attachments, listening, sending
from housekey.chat_apps.matrix.devices import Device
from housekey.chat_apps.matrix.encryption import MEGOLM, OwnDevice, encoded
from housekey.chat_apps.matrix.reading import Said, read
from housekey.common.database.engine import insert_row
from housekey.common.errors import StateError
from housekey.common.proxy_client.system_runs import Reply
from housekey.gateway.channels.store import ChannelStore
from housekey.gateway.tables import channel_entries, channels
from tests.support.speech import NOTE, samples_of_the_note

BOT, ANA, ROOM = "@bot:a.test", "@ana:a.test", "!room:a.test"
PILL = '<a href="https://matrix.to/#/%40bot%3Aa.test">Key</a>'


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ({"body": "Key: !join", "formatted_body": f"{PILL}: !join"}, Said("!join", True)),
        ({"body": f"{BOT} !join"}, Said("!join", True)),
        ({"body": "Why?", "m.mentions": {"user_ids": [BOT]}}, Said("Why?", True)),
        (
            {"body": "[a](https://a.test)", "formatted_body": '<a href="https://a.test">a</a>'},
            Said("[a](https://a.test)"),
        ),
        ({"body": f"> <{BOT}> Old\n\nNew", "formatted_body": f"<mx-reply>{PILL}</mx-reply>New"}, Said("New")),
        ({"body": "Theirs", "formatted_body": "<blockquote>Theirs</blockquote>"}, Said("Theirs", is_untrusted=True)),
        ({"body": "Huge", "formatted_body": f"&#{'9' * 5000};"}, Said("Huge", is_untrusted=True)),
        ({"body": ["a"], "formatted_body": 1, "m.mentions": {"user_ids": 1}, "msgtype": {}}, Said("")),
    ],
)
def test_reading(content, said):
    assert read(content, BOT, True) == said


def test_a_recording_that_the_homeserver_could_swap_is_not_the_owners_words():
    note = {"msgtype": "m.audio", "org.matrix.msc3245.voice": {}, "url": "mxc://a.test/b"}
    assert [read(note, BOT, is_encrypted).is_untrusted for is_encrypted in (True, False)] == [True, False]


@pytest.mark.parametrize("url", ["mxc://a.test/../../b", "mxc://../b", "https://a.test/b", ""])
def test_a_file_comes_only_from_the_media_store(url):
    with pytest.raises(StateError, match="does not hold it"):
        asyncio.run(attachments.download(None, attachments.reference_to({"url": url})))


def test_speech_is_sent_as_a_voice_message_with_its_length():
    content = sending.file_content(Document("reply.ogg", NOTE, "audio/ogg"), is_voice=True)
    assert (content["msgtype"], content["org.matrix.msc3245.voice"]) == ("m.audio", {})
    assert content["info"]["duration"] == pytest.approx(len(samples_of_the_note()) / 16, abs=50)


@pytest.mark.parametrize("style", ["", "b", "c", "p"])
@pytest.mark.parametrize("is_encrypted", [True, False])
def test_text_never_becomes_markup(style, is_encrypted):
    text = '<img src="mxc://a.test/b"> &amp; </code><a href=//a.test/>'
    written = sending.text_content([(text, style)], is_encrypted)["formatted_body"]
    assert html.unescape(bare := re.sub("</?(strong|code|pre)>", "", written)) == text
    assert "<" not in bare


@pytest.mark.parametrize("link", ["a.test/secret", "http://3221225985/secret", "https://a\u3002test/secret"])
@pytest.mark.parametrize("padding", [[], [("a", "bis"), ("a", "bi")] * 1000])
def test_without_encryption_no_link_is_left_for_a_preview(link, padding):
    written = sending.text_content([(f"See {link} ", ""), *padding], is_encrypted=False)["formatted_body"]
    assert "secret" in written
    assert "secret" not in re.sub("<code>.*?</code>", "", written)
    assert len(written) < 10_000


def test_a_signing_key_of_the_wrong_length_has_signed_nothing():
    document = {"signatures": {ANA: {"ed25519:A": encoded(bytes(64))}}}
    assert not Device(ANA, "A", "", encoded(bytes(33))).has_signed(document)


def test_the_library_loads_only_for_a_channel():
    program = "import sys, housekey.chat_apps.kinds.matrix; print('vodozemac' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"False\n"


@pytest.fixture
def database(open_database):
    return open_database("gateway")


@pytest.fixture
def store(database):
    values = {"owner": "ana", "kind": "matrix", "holder": "one"}
    return ChannelStore(database, database.write_blocking("ana", lambda each: insert_row(each, channels, **values)))


def test_a_shelf_keeps_its_latest_and_a_former_replica_writes_nothing(database, store):
    async def check():
        await store.put(Entry("other", 0))
        for name in "abac":
            await store.put(Entry(name, name, "letters", 2))
        await database.execute("ana", channels.update().values(holder="two"))
        with pytest.raises(StateError, match="another replica"):
            await store.put(Entry("a", "late"))
        assert await store.get_all(["other", *"abc"]) == {"other": 0, "a": "a", "c": "c"}

    asyncio.run(check())


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"sender": "@eve:a.test"},
        {"recipient": "@eve:a.test"},
        {"type": "m.forwarded_room_key"},
        {"room_id": "!not-ours:a.test"},
    ],
)
def test_a_room_key_counts_only_for_its_own_sender_and_room(database, store, change):
    async def check():
        device, giving, session = device_and_room_key(store, change)
        await device.take_room_key(giving, ROOM.__eq__, ())

        async def opens(sender, meant_for):
            return bool(await device.decrypt(ROOM, sealed_by(session, sender, meant_for)))

        assert await opens(ANA, ROOM) == bool(await database.all(channel_entries.select())) == (not change)
        assert not await opens("@eve:a.test", ROOM)
        assert not await opens(ANA, "!other:a.test")

    asyncio.run(check())


def test_a_key_that_was_pushed_out_cannot_bring_its_messages_back(database, store):
    async def check():
        device, giving, session = device_and_room_key(store, {})
        await device.take_room_key(giving, ROOM.__eq__, ())
        await device.note_seen(await device.decrypt(ROOM, order := sealed_by(session, ANA, ROOM)), is_trusted=True)
        for shelf in ("olm", f"inbound/{giving['content']['sender_key']}"):
            await store.put(Entry(f"newer/{shelf}", True, shelf, 1))

        await device.take_room_key(giving, ROOM.__eq__, ())

        assert await device.decrypt(ROOM, order) is None

    asyncio.run(check())


def test_an_event_that_cannot_be_read_holds_up_no_other_and_an_idle_poll_moves_no_cursor(store):
    def said(text):
        return {"type": "m.room.message", "event_id": f"${text}", "sender": ANA, "content": {"body": text}}

    news = {"join": {ROOM: {"timeline": {"events": [said("odd"), said("plain")]}}}}
    updates, read_texts, cursors = [{}, {"rooms": news}, {}], [], []

    async def send(method, url, *rest):
        answer = {"user_id": BOT, "device_id": "A"}
        if "/sync" in url:
            if not updates:
                raise OSError
            answer = {"next_batch": f"left{len(updates)}"} | updates.pop(0)
        return Reply(200, {}, json.dumps(answer).encode())

    async def is_expected(sender, text):
        read_texts.append(text)
        if text == "odd":
            raise ValueError

    async def note_poll(cursor):
        cursors.append(cursor)
        receiver.cursor = cursor

    async def pairings():
        return [Paired("1", "@ben:a.test", ROOM, is_group=True)]

    proxy = SimpleNamespace(connections=[SimpleNamespace(env="T", hosts=["a.test"])], environment={"T": ""})
    run, store.pairings = SimpleNamespace(proxy=proxy, send=send, polling=lambda: nullcontext(run)), pairings
    receiver = SimpleNamespace(store=store, cursor="", is_expected=is_expected, note_poll=note_poll, take=AsyncMock())

    with pytest.raises(OSError):  # noqa: PT011
        asyncio.run(listening.listen(lambda access: nullcontext(run), receiver))

    assert (read_texts, cursors[-3:]) == (["odd", "plain"], ["left3", "left2", "left2"])


def device_and_room_key(store, change):
    """It comes under our fallback key, which works more than once."""
    ours, theirs, session = olm.Account(), olm.Account(), olm.GroupSession()
    ours.generate_fallback_key()
    device = OwnDevice(store, BOT, {"id": "A", "pickle": ours.pickle(bytes(32))})
    key = {"algorithm": MEGOLM, "room_id": change.get("room_id", ROOM), "session_key": session.session_key.to_base64()}
    said = {"type": "m.room_key", "sender": ANA, "recipient": BOT, "content": key} | change
    said["recipient_keys"] = {"ed25519": ours.ed25519_key.to_base64()}
    channel = theirs.create_outbound_session(ours.curve25519_key, *ours.fallback_key.values())
    kind, body = channel.encrypt(json.dumps(said).encode()).to_parts()
    content = {"ciphertext": {device.identity_key: {"type": kind, "body": encoded(body)}}}
    return device, {"sender": ANA, "content": content | {"sender_key": theirs.curve25519_key.to_base64()}}, session


def sealed_by(session, sender, meant_for):
    sealed = session.encrypt(json.dumps({"room_id": meant_for}).encode()).to_base64()
    return {"sender": sender, "content": {"session_id": session.session_id, "ciphertext": sealed}}
