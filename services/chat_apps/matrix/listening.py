"""Long polls of the homeserver. The cursor moves on only once all that came before it is stored."""

import asyncio
import json
import logging
import time
from contextlib import suppress
from typing import Any

from housekey.chat_apps.interface import Entry, OpenRun, Paired, Receiver
from housekey.chat_apps.matrix import server
from housekey.chat_apps.matrix.devices import trusted_keys, user_of
from housekey.chat_apps.matrix.encryption import KEYS, ONE_TIME, OwnDevice
from housekey.chat_apps.matrix.inbox import Event, Inbox
from housekey.chat_apps.matrix.invitations import Invitations
from housekey.chat_apps.matrix.reading import is_attachment
from housekey.chat_apps.matrix.server import MALFORMED, is_id, object_at, objects_at, text_at
from housekey.chat_apps.replies import MAX_REPLY_BYTES
from housekey.common.errors import StateError
from housekey.common.proxy_client.system_runs import SystemRun

log = logging.getLogger(__name__)

_POLL_SECONDS, _RUN_SECONDS = 50, 3600
# Between two polls, however much a stranger sends.
_PAUSE_SECONDS = 0.25
# How long a message waits for its key, which takes another way from another server.
_KEY_SECONDS, _MAX_LOCKED = 5, 50
# Files that were sent together come one by one.
_ALBUM_SECONDS, _ALBUM_GAP_SECONDS, _MAX_ALBUM = 2, 10, 10
_PAGE, _MAX_PAGES = 50, 20
_NONE, _MESSAGES = {"not_types": ["*"]}, {"types": ["m.room.message", "m.room.encrypted", "m.reaction"]}
_OF_ROOMS = {"state": _NONE, "ephemeral": _NONE, "account_data": _NONE, "timeline": _MESSAGES | {"limit": 20}}

type Raw = tuple[str, dict[str, Any]]


async def listen(open_run: OpenRun, receiver: Receiver) -> None:
    async with open_run(KEYS) as run, run.polling() as polling:
        user, device_id = await server.who_am_i(run)
        device = await OwnDevice.load_or_make(receiver.store, user, device_id)
        await device.set_up_cross_signing(run)
        joined = (await server.call(run, "GET", "joined_rooms")).get("joined_rooms", [])
        kept = await receiver.store.get("listener")
        listener = _Listener(run, polling, receiver, device, Invitations(open_run, user, joined, kept or {}), kept)
        end, seconds = time.monotonic() + _RUN_SECONDS, 0
        while time.monotonic() < end:
            await listener.poll(seconds)
            await asyncio.sleep(_PAUSE_SECONDS)
            seconds = _POLL_SECONDS


class _Listener:
    def __init__(
        self,
        run: SystemRun,
        polling: SystemRun,
        receiver: Receiver,
        device: OwnDevice,
        invitations: Invitations,
        kept: Any,
    ) -> None:
        self._run, self._receiver, self._store, self._device = run, receiver, receiver.store, device
        self._polling, self._invitations, self._kept = polling, invitations, kept
        # With nothing kept, the channel is new or restored. What was said until now is then not for it to act on.
        self._since = receiver.cursor if kept else ""
        # Each a room, an event with no key yet, and until when it waits.
        self._locked: list[list[Any]] = list(kept["locked"]) if kept else []

    async def poll(self, seconds: int) -> None:
        update = await self._sync(min(seconds, 2) if self._locked else seconds)
        has_news = any(object_at(update, "rooms").values()) or objects_at(update, "to_device", "events")
        if is_eventful := bool(has_news or self._locked):
            await self._handle(update)
        else:
            await self._keep_keys_in_stock(update)
            self._since = update["next_batch"]
        if self._invitations.waiting or self._invitations.on_trial:
            await self._invitations.answer(await self._store.pairings(), await self._store.has_open_code())
        if (kept := self._invitations.kept | {"locked": list(self._locked)}) != self._kept:
            if not self._kept:  # or a kill would leave a restored cursor in force
                await self._receiver.note_poll(self._since)
            await self._store.put(Entry("listener", kept, is_fleeting=True))
            self._kept = kept
        # Other people's traffic moves the cursor too, which is not worth a write.
        await self._receiver.note_poll(self._since if is_eventful or not seconds else self._receiver.cursor)

    async def _sync(self, seconds: int) -> dict[str, Any]:
        async def ask(rooms: dict[str, Any], max_bytes: int) -> dict[str, Any]:
            wanted = json.dumps({"presence": _NONE, "account_data": _NONE, "room": rooms}, separators=(",", ":"))
            query = {"filter": wanted, "timeout": seconds * 1000} | ({"since": self._since} if self._since else {})
            return await server.call(self._polling, "GET", "sync", query=query, max_bytes=max_bytes)

        try:
            update = await ask(_OF_ROOMS, MAX_REPLY_BYTES)
        except server.TooLargeError:
            # A flood must not stop the channel for good. It is passed over, and the paired rooms are read one by one.
            seconds, gap = 0, {"timeline": {"limited": True}}
            update = await ask({"rooms": []}, server.MAX_BATCH_BYTES)
            update["rooms"] = {"join": {each.address: gap for each in await self._store.pairings()}}
        if not (cursor := text_at(update, "next_batch")) or not (cursor.isascii() and cursor.isprintable()):
            raise StateError("The homeserver's answer to a poll cannot be read.")
        return update

    async def _keep_keys_in_stock(self, update: dict[str, Any]) -> None:
        count = object_at(update, "device_one_time_keys_count").get(ONE_TIME)
        count, unused = count if isinstance(count, int) else 0, update.get("device_unused_fallback_key_types")
        if not self._since:
            await self._device.withdraw_one_time_keys(self._run, count)
            count, unused = 0, []
        await self._device.publish(self._run, count, needs_fallback=unused == [])

    async def _handle(self, update: dict[str, Any]) -> None:
        pairings, has_code = await self._store.pairings(), await self._store.has_open_code()
        inbox = Inbox(self._run, self._receiver, self._device, pairings)
        albums = _albums_in(events := await self._events_in(update, inbox, pairings, has_code))
        for _ in range(_MAX_ALBUM):
            if not (albums and _is_file(albums[-1][-1]) and albums[-1][-1].user in map(user_of, pairings)):
                break
            await asyncio.sleep(_ALBUM_SECONDS)
            if not (more := await self._events_in(await self._sync(0), inbox, pairings, has_code)):
                break
            albums = _albums_in(events := events + more)
        for album in albums:
            # The one before may have paired a chat.
            inbox = Inbox(self._run, self._receiver, self._device, await self._store.pairings())
            try:
                await inbox.take(album)
            except (*MALFORMED, RecursionError):  # it would come again with each poll, and hold up all that follow
                log.exception("A Matrix event could not be read, and was passed over")

    async def _events_in(
        self, update: dict[str, Any], inbox: Inbox, pairings: list[Paired], has_code: bool
    ) -> list[Event]:
        """It stores the keys that came with them, since the next poll confirms those."""
        self._invitations.note(update, pairings)
        users, rooms = set(map(user_of, pairings)), {each.address for each in pairings}
        if messages := objects_at(update, "to_device", "events"):
            trusted = {key for each in pairings if not each.is_group for key in await trusted_keys(self._store, each)}
            for message in messages:
                with suppress(*MALFORMED):
                    if message["type"] == "m.room.encrypted" and is_id(message["sender"], "@"):
                        await self._device.take_room_key(message, self._invitations.is_ours, trusted)
        await self._keep_keys_in_stock(update)
        arrived = [[room, raw, time.time() + _KEY_SECONDS] for room, raw in await self._said_in(update, rooms)]
        candidates, self._locked, self._since, events = [*self._locked, *arrived], [], update["next_batch"], []
        for room, raw, end in candidates:
            if not (room in rooms or raw["sender"] in users or has_code):
                continue
            if event := await inbox.open(room, raw):
                events.append(event)
            elif time.time() > end or len(self._locked) >= _MAX_LOCKED:
                await inbox.warn(raw["sender"], "undecryptable")
            elif raw["sender"] in users or has_code:
                self._locked.append([room, raw, end])
        return events

    async def _said_in(self, update: dict[str, Any], paired_rooms: set[str]) -> list[Raw]:
        said: list[Raw] = []
        for room, news in object_at(update, "rooms", "join").items() if self._since else ():
            events = objects_at(news, "timeline", "events")
            if object_at(news, "timeline").get("limited") and room in paired_rooms:
                events = (
                    await self._missed(room, text_at(news, "timeline", "prev_batch") or update["next_batch"]) + events
                )
            said += [(room, each) for each in events if is_id(room, "!") and self._is_of_another(each)]
        return said

    def _is_of_another(self, raw: dict[str, Any]) -> bool:
        """A redacted event has no content."""
        is_whole = is_id(raw.get("event_id"), "$") and is_id(raw.get("sender"), "@") and object_at(raw, "content")
        return bool(is_whole) and raw["sender"] != self._device.user

    async def _missed(self, room: str, end: str) -> list[dict[str, Any]]:
        """A poll gives only a room's latest events."""
        events, start = [], end
        for _ in range(_MAX_PAGES):
            query = {"dir": "b", "from": start, "to": self._since, "limit": _PAGE, "filter": json.dumps(_MESSAGES)}
            page = await server.look_up(self._run, "rooms", room, "messages", query=query)
            events += objects_at(page, "chunk")
            if not (objects_at(page, "chunk") and (start := text_at(page, "end"))):
                break
        return events[::-1]


def _is_file(event: Event) -> bool:
    return event.type == "m.room.message" and is_attachment(event.content)


def _albums_in(events: list[Event]) -> list[list[Event]]:
    """Files that one device sent to one place in quick succession go together. Most albums are one event."""

    def origin(event: Event) -> tuple[str, ...]:
        return event.room, event.user, event.thread, event.opened.identity_key if event.opened else ""

    albums: list[list[Event]] = []
    for event in events:
        last = albums[-1][-1] if albums and len(albums[-1]) < _MAX_ALBUM else None
        is_close = last and abs(event.milliseconds - last.milliseconds) <= _ALBUM_GAP_SECONDS * 1000
        if last and is_close and _is_file(last) and _is_file(event) and origin(last) == origin(event):
            albums[-1] += [event] if event.key not in (each.key for each in albums[-1]) else []
        else:
            albums.append([event])
    return albums
