"""Works out who really sent each of a room's events, and hands it in as a message or as an answer to an approval."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from housekey.chat_apps.interface import Entry, Incoming, Paired, Receiver, SendError
from housekey.chat_apps.matrix import answers, server
from housekey.chat_apps.matrix.devices import (
    add_trusted_key,
    listed_devices,
    pin_of,
    pinned_sender,
    trusted_keys,
    user_of,
)
from housekey.chat_apps.matrix.encryption import Opened, OwnDevice
from housekey.chat_apps.matrix.reading import Said, read
from housekey.chat_apps.matrix.server import id_or_nothing, object_at, text_at
from housekey.common.proxy_client.system_runs import SystemRun

_TRUST_SECONDS = 600
_STRANGER = "a stranger"
_WARNINGS = {
    "undecryptable": "I could not decrypt a message from you, so I did nothing with it. Send it again. If that fails "
    "too, write /discardsession in Element, or pair in a new chat.",
    "unencrypted": "A message in your name came without encryption, so I ignored it. In a group, switch encryption on.",
    "unknown": "A message in your name came from a session that is not paired, so I ignored it. If that session is "
    "yours, write !trust in one that is paired.",
    "reaction": "A reaction is not encrypted, so it cannot answer an approval here. Send the answer's number.",
}


@dataclass(frozen=True)
class Event:
    room: str
    id: str
    user: str
    type: str
    content: dict[str, Any]
    # The homeserver can change this, even for an encrypted event.
    relation: dict[str, Any]
    milliseconds: int
    opened: Opened | None

    @property
    def thread(self) -> str:
        return id_or_nothing(self.relation.get("event_id"), "$") if self.relation.get("rel_type") == "m.thread" else ""

    @property
    def answers(self) -> str:
        answered = object_at(self.relation, "m.in_reply_to").get("event_id")
        return "" if self.relation.get("is_falling_back") else id_or_nothing(answered, "$")

    @property
    def key(self) -> str:
        """The homeserver chooses an event's id, but not its place in its session."""
        return f"{self.opened.session}/{self.opened.number}" if self.opened else f"{self.room}/{self.id}"


class Inbox:
    """For one batch of events."""

    def __init__(self, run: SystemRun, receiver: Receiver, device: OwnDevice, pairings: Sequence[Paired]) -> None:
        self._run, self._receiver, self._store, self._device = run, receiver, receiver.store, device
        self._pairings = pairings

    def _private_pairings(self, user: str) -> list[Paired]:
        return [each for each in self._pairings if user_of(each) == user and not each.is_group]

    async def _pairing_for(self, event: Event) -> Paired | None:
        """The private one that its sender has proved to be theirs."""
        for each in self._private_pairings(event.user):
            if not pin_of(each) or (
                event.opened and event.opened.identity_key in await trusted_keys(self._store, each)
            ):
                return each
        return None

    async def warn(self, user: str, cause: str) -> None:
        """At most once a minute."""
        reply = {"in_the_clear": "yes"} if cause == "unknown" else {}
        for each in self._private_pairings(user):
            await self._receiver.tell(each.sender, f"{cause}/{each.id}/{time.time() // 60}", _WARNINGS[cause], reply)

    async def open(self, room: str, raw: dict[str, Any]) -> Event | None:
        """Nothing, if it cannot be decrypted."""
        kind, content, opened = text_at(raw, "type"), object_at(raw, "content"), None
        relation = object_at(content, "m.relates_to")
        if kind == "m.room.encrypted":
            if not (opened := await self._device.decrypt(room, raw)):
                return None
            kind, content = opened.type, opened.content
        moment = moment if isinstance(moment := raw.get("origin_server_ts"), int) else 0
        relation = object_at(content, "m.relates_to") or relation
        return Event(room, raw["event_id"], raw["sender"], kind, content, relation, moment, opened)

    async def take(self, events: Sequence[Event]) -> None:
        """Several are files that were sent together."""
        if not (events := [each for each in events if not await self._is_repeat(each)]):
            return
        event, pairing = events[-1], await self._pairing_for(events[-1])
        # An edit changes nothing that was said, and a notice is another bot's.
        is_new = "m.new_content" not in event.content and event.content.get("msgtype") != "m.notice"
        if event.type == "m.reaction":
            await self._take_reaction(event, pairing)
        elif event.type == "m.room.message" and is_new and event.content:
            await self._take_message(events, pairing)
        for opened in filter(None, (each.opened for each in events)):
            await self._device.note_seen(opened, is_trusted=bool(pairing and pin_of(pairing)))

    async def _is_repeat(self, event: Event) -> bool:
        return bool(event.opened and await self._device.has_seen(event.opened))

    async def _take_reaction(self, event: Event, pairing: Paired | None) -> None:
        about, sign = id_or_nothing(event.relation.get("event_id"), "$"), text_at(event.relation, "key")
        if self._private_pairings(event.user) and (data := await answers.meant_by_reaction(self._store, about, sign)):
            if pairing and not pin_of(pairing):
                await self._press(event, pairing, data)
            else:
                await self.warn(event.user, "reaction")

    async def _press(self, event: Event, pairing: Paired, data: str) -> None:
        said = await self._receiver.press(pairing.sender, data) if data and event.room == pairing.address else ""
        await self._receiver.tell(pairing.sender, event.key, said or "No approval here has that number.", {})

    async def _take_message(self, events: Sequence[Event], pairing: Paired | None) -> None:
        event, here = events[-1], [each for each in self._pairings if each.address == events[-1].room]
        parts = [read(each.content, self._device.user, bool(each.opened)) for each in events]
        said = Said("\n".join(filter(None, (each.text for each in parts))), voice_seconds=parts[0].voice_seconds)
        said.files = [file for each in parts for file in each.files]
        said.is_mention, said.is_untrusted = (
            any(each.is_mention for each in parts),
            any(each.is_untrusted for each in parts),
        )
        has_code, is_known = await self._receiver.is_expected("", said.text), bool(self._private_pairings(event.user))
        if not (here or is_known or has_code):
            return None
        is_group = here[0].is_group if here else await self._is_group(event)
        is_overheard = is_group and not said.is_mention
        is_downgraded = not event.opened and any(map(pin_of, here))
        if has_code and (is_group or is_downgraded):
            # Others have read it. One that is handed in as from a group is spent, and pairs nothing.
            await self._receiver.take(Incoming(event.key, _STRANGER, event.room, "", said.text, is_group=True))
            return None if is_group else await self.warn(event.user, "unencrypted")
        if is_downgraded:
            return None if is_overheard else await self.warn(event.user, "unencrypted")
        sender, name = pairing.sender if pairing else "", event.user
        if has_code and not event.opened:
            sender = event.user
        elif has_code and event.opened:
            # Its owner can compare the key with the one that their client shows.
            if not (key := await self._signing_key_of(event.user, event.opened)):
                return await self.warn(event.user, "unknown")
            sender, name = pinned_sender(event.user, event.opened.identity_key), f"{event.user[:44]}, session {key}"
        elif said.text.lower().startswith("!trust") and not is_group:
            return await self._trust(event, pairing, said.text[len("!trust") :].strip())
        elif pairing and answers.is_number(said.text) and not is_overheard:
            return await self._press(event, pairing, await answers.meant_by_number(self._store, said.text))
        elif not (pairing or is_overheard):
            await self.warn(event.user, "unknown" if event.opened else "unencrypted")
        if is_group and pairing and not here:
            name = text_at(await server.look_up(self._run, "rooms", event.room, "state", "m.room.name"), "name")
        message = Incoming(
            # What is overheard is sorted into threads by its event's id.
            key=f"{event.room}/{event.id}" if is_overheard else event.key,
            sender=sender or _STRANGER,
            sender_name=event.user,
            address=event.room,
            name=name,
            text=said.text,
            answers=event.answers,
            is_untrusted=said.is_untrusted,
            is_group=is_group,
            is_overheard=is_overheard,
            thread=event.thread,
            reply={"thread": event.thread, "message": event.id if is_group else ""},
            files=said.files,
            voice_seconds=said.voice_seconds,
        )
        if pairing and event.answers and not is_overheard:
            message = replace(message, quoted=await self._quotation(event, pairing, is_group))
        return await self._receiver.take(message)

    async def _is_group(self, event: Event) -> bool:
        try:
            return not await server.is_private(self._run, event.room, self._device.user, event.user)
        except server.TooLargeError:
            return True
        except SendError as error:
            if error.outcome != "failed":  # otherwise we have left it
                raise
            return True

    async def _signing_key_of(self, user: str, opened: Opened) -> str:
        devices = await listed_devices(self._run, [user])
        return next((each.signing_key for each in devices if each.identity_key == opened.identity_key), "")

    async def _quotation(self, event: Event, pairing: Paired, is_group: bool) -> str:
        """Not one that the homeserver could have made up, in a chat that is closed to it."""
        raw = await server.look_up(self._run, "rooms", event.room, "event", event.answers)
        if not (
            server.is_id(raw.get("sender"), "@") and (quoted := await self.open(event.room, raw | {"event_id": ""}))
        ):
            return ""
        is_own = quoted.opened and quoted.opened.identity_key == self._device.identity_key
        is_sound = quoted.opened and (is_group or is_own or await self._pairing_for(quoted) == pairing)
        return read(quoted.content, self._device.user, True).text if is_sound or not pin_of(pairing) else ""

    async def _trust(self, event: Event, pairing: Paired | None, given: str) -> None:
        """A paired session asks for a code, which only paired ones can read. The new one sends it back."""
        if pairing:
            told = "This chat was paired without encryption, so all your sessions count."
            if pin_of(pairing):
                code = f"{secrets.randbelow(10**8):08}"
                await self._store.put(
                    Entry(f"trust/{pairing.id}", [code, time.time() + _TRUST_SECONDS], "trust", is_fleeting=True)
                )
                told = f"Within ten minutes, send this from the session that you want to add: !trust {code}"
            return await self._receiver.tell(pairing.sender, event.key, told, {})
        for each in self._private_pairings(event.user):
            code, end = await self._store.get(f"trust/{each.id}") or ("", 0)
            if not (given and time.time() < end and event.opened):
                continue
            # One try, so that it cannot be guessed.
            await self._store.put(Entry(f"trust/{each.id}", ["", 0], "trust"))
            if given == code and (key := await self._signing_key_of(event.user, event.opened)):
                await add_trusted_key(self._store, each, event.opened.identity_key)
                return await self._receiver.tell(each.sender, event.key, f"I now trust the session {key}.", {})
        return await self.warn(event.user, "unknown" if event.opened else "unencrypted")
