"""Our own device: its keys, its Olm sessions with other devices, and the Megolm sessions of rooms.

Every step of a ratchet is stored before its result leaves, and before its message is confirmed.
"""

import json
import secrets
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import vodozemac as olm

from housekey.chat_apps.interface import Access, Entry, OpenRun, SendError, Store
from housekey.chat_apps.matrix.devices import Device, signed_part
from housekey.chat_apps.matrix.server import MALFORMED, READING, call, object_at, text_at
from housekey.common.json_values import parsed
from housekey.common.proxy_client.system_runs import SystemRun

OLM, MEGOLM, ONE_TIME = "m.olm.v1.curve25519-aes-sha2", "m.megolm.v1.aes-sha2", "signed_curve25519"
KEYS = Access("matrix", (*READING.actions, "matrix.keys"), ("upload", "claim", "device_signing", "m.room.encrypted"))
# The library insists on one. A key that lay in the same database would protect nothing.
_PICKLE_KEY = bytes(32)
_ONE_TIME_KEYS, _SESSIONS_A_DEVICE = 50, 5
# The specification's defaults for a room's session.
_ROTATE_MESSAGES, _ROTATE_SECONDS = 100, 7 * 86_400
_MAX_SEEN = 1000


def encoded(data: bytes, alphabet: bytes | None = None) -> str:
    return b64encode(data, alphabet).decode().rstrip("=")


def decoded(text: str) -> bytes:
    """In either alphabet, padded or not."""
    return b64decode(text.replace("-", "+").replace("_", "/") + "==")


class Opened(NamedTuple):
    """A room's event, decrypted."""

    type: str
    content: dict[str, Any]
    # Of the device that gave us the session.
    identity_key: str
    session: str
    number: int


class OwnDevice:
    def __init__(self, store: Store, user: str, kept: dict[str, str]) -> None:
        self._store, self.user, self.id, self._kept = store, user, kept["id"], kept
        account = self._account()
        self.identity_key, self._signing_key = account.curve25519_key.to_base64(), account.ed25519_key.to_base64()

    @classmethod
    async def load(cls, store: Store, user: str) -> Self:
        if not (kept := await store.get("device")):
            raise SendError("The channel has not made its keys yet.", "queued")
        return cls(store, user, kept)

    @classmethod
    async def load_or_make(cls, store: Store, user: str, device_id: str) -> Self:
        """A new token is a new device. The key that signs the account's devices stays."""
        if (kept := await store.get("device")) and kept["id"] == device_id:
            return cls(store, user, kept)
        kept = kept or {"signer": olm.Account().pickle(_PICKLE_KEY)}
        made = cls(store, user, kept := kept | {"id": device_id, "pickle": olm.Account().pickle(_PICKLE_KEY)})
        await store.put(Entry("device", kept), Entry(made.identity_key, True, "own key", 1))
        return made

    def _account(self, name: str = "pickle") -> olm.Account:
        return olm.Account.from_pickle(self._kept[name], _PICKLE_KEY)

    async def _keep(self, account: olm.Account, *more: Entry) -> None:
        await self._store.put(Entry("device", kept := self._kept | {"pickle": account.pickle(_PICKLE_KEY)}), *more)
        self._kept = kept

    def _signed(self, account: olm.Account, document: dict[str, Any], key_id: str = "") -> dict[str, Any]:
        signature = account.sign(signed_part(document)).to_base64()
        signatures = object_at(document, "signatures", self.user) | {f"ed25519:{key_id or self.id}": signature}
        return document | {"signatures": {self.user: signatures}}

    def _description(self, account: olm.Account) -> dict[str, Any]:
        keys = {f"curve25519:{self.id}": self.identity_key, f"ed25519:{self.id}": self._signing_key}
        about = {"user_id": self.user, "device_id": self.id, "algorithms": [OLM, MEGOLM], "keys": keys}
        signer = self._account("signer")
        return self._signed(signer, self._signed(account, about), signer.ed25519_key.to_base64())

    async def set_up_cross_signing(self, run: SystemRun) -> None:
        """Clients may refuse a device that its account has not signed. A token can set that up, but not replace it."""
        listed = await call(run, "POST", "keys", "query", body={"device_keys": {self.user: [self.id]}})
        if object_at(listed, "master_keys", self.user):
            return

        def described(account: olm.Account, usage: str) -> dict[str, Any]:
            key = account.ed25519_key.to_base64()
            return {"user_id": self.user, "usage": [usage], "keys": {f"ed25519:{key}": key}}

        master, signer = olm.Account(), described(self._account("signer"), "self_signing")
        body = {"master_key": described(master, "master")}
        body["self_signing_key"] = self._signed(master, signer, master.ed25519_key.to_base64())
        with suppress(SendError):  # it works without, and the next start tries again
            await call(run, "POST", "keys", "device_signing", "upload", body=body)

    async def publish(self, run: SystemRun, count: int, needs_fallback: bool) -> None:
        """`count` one-time keys are at the homeserver. Each new one is stored first, so none there is unknown here."""
        if count >= _ONE_TIME_KEYS // 2 and not needs_fallback:
            return
        account: Any = self._account()  # its stubs lack the fallback key
        account.generate_one_time_keys(max(_ONE_TIME_KEYS - max(count, 0), 0))
        if needs_fallback:
            account.generate_fallback_key()

        def offered(keys: dict[str, olm.Curve25519PublicKey], **more: bool) -> dict[str, Any]:
            # Named after themselves, since the library's numbers would come again after a restore.
            texts = [each.to_base64() for each in keys.values()]
            return {f"{ONE_TIME}:{each[:16]}": self._signed(account, {"key": each, **more}) for each in texts}

        body = {"device_keys": self._description(account), "one_time_keys": offered(account.one_time_keys)}
        body["fallback_keys"] = offered(account.fallback_key, fallback=True)
        account.mark_keys_as_published()
        await self._keep(account)
        await call(run, "POST", "keys", "upload", body=body)

    async def withdraw_one_time_keys(self, run: SystemRun, count: int) -> None:
        """A restored device lacks those that it made after the backup. Only claiming one removes it."""
        for _ in range(min(count, 2 * _ONE_TIME_KEYS)):
            await call(run, "POST", "keys", "claim", body={"one_time_keys": {self.user: {self.id: ONE_TIME}}})

    def _olm_name(self, identity_key: str) -> str:
        return f"olm/{self.identity_key}/{identity_key}"

    def _olm_entry(self, identity_key: str, used: olm.Session, others: Sequence[olm.Session], **marks: bool) -> Entry:
        """The one that was used last comes first."""
        sessions = [used, *(each for each in others if each is not used)][:_SESSIONS_A_DEVICE]
        kept = {"sessions": [each.pickle(_PICKLE_KEY) for each in sessions], **marks}
        return Entry(self._olm_name(identity_key), kept, "olm", 5000, is_fleeting=True)

    async def take_room_key(
        self, event: dict[str, Any], is_wanted: Callable[[str], bool], trusted: Collection[str]
    ) -> None:
        """From an Olm message. Nothing is stored unless its device is trusted, or it is for a room that `is_wanted`."""
        identity_key = olm.Curve25519PublicKey.from_base64(event["content"]["sender_key"]).to_base64()
        ours = event["content"]["ciphertext"][self.identity_key]
        message = olm.AnyOlmMessage.from_parts(int(ours["type"] != 0), decoded(ours["body"]))
        async with self._store.lock:
            kept = await self._store.get(self._olm_name(identity_key)) or {"sessions": []}
            account, sessions = self._account(), _sessions_in(kept)
            try:
                session, plaintext = _decrypt(account, sessions, identity_key, message)
            except ValueError:
                if sessions:  # our next message to it begins a new one
                    await self._store.put(self._olm_entry(identity_key, sessions[0], sessions, is_broken=True))
                return
            said, entries = parsed(plaintext), [self._olm_entry(identity_key, session, sessions)]
            parties = (text_at(said, "sender"), text_at(said, "recipient"), text_at(said, "recipient_keys", "ed25519"))
            if parties != (event["sender"], self.user, self._signing_key):
                return
            room = text_at(said, "content", "room_id")
            # A forwarded key is left out, since it proves nothing about who writes with it.
            if said.get("type") == "m.room_key" and text_at(said, "content", "algorithm") == MEGOLM and is_wanted(room):
                inbound = olm.InboundGroupSession(olm.SessionKey(said["content"]["session_key"]))
                name = _inbound_name(room, event["sender"], inbound.session_id)
                if not await self._store.get_all([name, f"had/{name}"]):
                    entries.append(_inbound_entry(name, _new_inbound(inbound, identity_key), identity_key in trusted))
            elif not (sessions or identity_key in trusted):
                return
            await self._keep(account, *entries)

    async def decrypt(self, room: str, event: dict[str, Any]) -> Opened | None:
        """Nothing, if we have no key for it or it is damaged."""
        with suppress(*MALFORMED):
            name = _inbound_name(room, event["sender"], encoded(decoded(event["content"]["session_id"])))
            if kept := await self._store.get(name):
                session = olm.InboundGroupSession.from_pickle(kept["pickle"], _PICKLE_KEY)
                result = session.decrypt(olm.MegolmMessage.from_base64(event["content"]["ciphertext"]))
                said, number = parsed(result.plaintext), result.message_index
                if said["room_id"] == room:
                    return Opened(text_at(said, "type"), object_at(said, "content"), kept["from"], name, number)
        return None

    async def has_seen(self, opened: Opened) -> bool:
        """The homeserver could deliver it again under another id."""
        seen = (await self._store.get(opened.session) or {"seen": []})["seen"]
        return opened.number in seen or (len(seen) == _MAX_SEEN and opened.number < seen[0])

    async def note_seen(self, opened: Opened, is_trusted: bool) -> None:
        if kept := await self._store.get(opened.session):
            seen = sorted({*kept["seen"], opened.number})[-_MAX_SEEN:]
            # The name outlasts the session, whose key the homeserver could otherwise deliver again as new.
            had = [Entry(f"had/{opened.session}", True, f"had/{kept['from']}", 100_000)] if is_trusted else []
            await self._store.put(_inbound_entry(opened.session, kept | {"seen": seen}, is_trusted), *had)

    async def encrypt(
        self, open_run: OpenRun, room: str, readers: Sequence[Device], content: dict[str, Any]
    ) -> dict[str, Any]:
        """Gives the room's key to those of `readers` who lack it. If a reader has gone, the room gets a new one."""
        name, keys = f"outbound/{self.identity_key}/{room}", {each.identity_key for each in readers}
        async with self._store.lock:
            kept, entries = await self._store.get(name), []
            session = olm.GroupSession.from_pickle(kept["pickle"], _PICKLE_KEY) if kept else olm.GroupSession()
            is_old = kept and (session.message_index >= _ROTATE_MESSAGES or time.time() > kept["end"])
            if not kept or is_old or not keys.issuperset(kept["readers"]):
                session, kept = olm.GroupSession(), {"readers": [], "end": time.time() + _ROTATE_SECONDS}
                # To quote our own message when it is answered.
                own = _new_inbound(olm.InboundGroupSession(session.session_key), self.identity_key)
                entries.append(_inbound_entry(_inbound_name(room, self.user, session.session_id), own, True))
            key = {"algorithm": MEGOLM, "room_id": room, "session_id": session.session_id}
            key["session_key"] = session.session_key.to_base64()
            have_it = sorted({*kept["readers"], *await self._share(open_run, key, readers, kept["readers"])})
            if readers and not have_it:
                raise SendError("The homeserver has no key to reach any of its readers' sessions.", "queued")
            said = json.dumps({"type": "m.room.message", "room_id": room, "content": content}, ensure_ascii=False)
            ciphertext = session.encrypt(said.encode(errors="replace")).to_base64()
            kept |= {"pickle": session.pickle(_PICKLE_KEY), "readers": have_it}
            await self._store.put(*entries, Entry(name, kept, "outbound", is_fleeting=True))
        sealed = {"algorithm": MEGOLM, "sender_key": self.identity_key, "device_id": self.id}
        return sealed | {"session_id": session.session_id, "ciphertext": ciphertext}

    async def _share(
        self, open_run: OpenRun, key: dict[str, str], readers: Sequence[Device], have_it: Collection[str]
    ) -> list[str]:
        """Returns the identity keys of those that it was sent to."""
        found = await self._store.get_all([self._olm_name(each.identity_key) for each in readers])
        kept = {
            each: found.get(self._olm_name(each.identity_key), {"sessions": [], "is_broken": True}) for each in readers
        }
        if not (lacking := [each for each in readers if each.identity_key not in have_it or "is_broken" in kept[each]]):
            return []
        account, entries, sent_to = self._account(), [], []
        messages: dict[str, dict[str, Any]] = {}
        ours = {"sender": self.user, "sender_device": self.id, "keys": {"ed25519": self._signing_key}}
        ours["sender_device_keys"] = self._description(account)
        async with open_run(KEYS) as run:
            begun = await _begin_sessions(run, account, [each for each in lacking if "is_broken" in kept[each]])
            for device in lacking:
                sessions = _sessions_in(kept[device])
                if session := begun.get(device) or next(iter(sessions), None):
                    theirs = {"recipient": device.user, "recipient_keys": {"ed25519": device.signing_key}}
                    said = json.dumps({"type": "m.room_key", "content": key} | ours | theirs).encode()
                    kind, body = session.encrypt(said).to_parts()
                    message = {"algorithm": OLM, "sender_key": self.identity_key}
                    ciphertext = {device.identity_key: {"type": kind, "body": encoded(body)}}
                    messages.setdefault(device.user, {})[device.id] = message | {"ciphertext": ciphertext}
                    entries.append(self._olm_entry(device.identity_key, session, sessions))
                    sent_to.append(device.identity_key)
            if messages:
                await self._store.put(*entries)
                path = ("sendToDevice", "m.room.encrypted", secrets.token_hex(8))
                await call(run, "PUT", *path, body={"messages": messages})
        return sent_to


def _sessions_in(kept: dict[str, Any]) -> list[olm.Session]:
    return [olm.Session.from_pickle(each, _PICKLE_KEY) for each in kept["sessions"]]


def _decrypt(
    account: olm.Account, sessions: Sequence[olm.Session], identity_key: str, message: olm.AnyOlmMessage
) -> tuple[olm.Session, bytes]:
    first = message.to_pre_key()
    for session in sessions:
        if first and session.session_matches(first):
            return session, session.decrypt(message)
        with suppress(ValueError):
            return session, session.decrypt(message)
    if not first:
        raise ValueError("no session opens it")
    return account.create_inbound_session(olm.Curve25519PublicKey.from_base64(identity_key), first)


async def _begin_sessions(run: SystemRun, account: olm.Account, devices: Sequence[Device]) -> dict[Device, olm.Session]:
    """With those that have a one-time key to offer."""
    wanted: dict[str, dict[str, str]] = {}
    for device in devices:
        wanted.setdefault(device.user, {})[device.id] = ONE_TIME
    claimed, sessions = await call(run, "POST", "keys", "claim", body={"one_time_keys": wanted}) if wanted else {}, {}
    for device in devices:
        for offer in object_at(claimed, "one_time_keys", device.user, device.id).values():
            with suppress(*MALFORMED):
                if device.has_signed(offer):
                    keys = map(olm.Curve25519PublicKey.from_base64, (device.identity_key, offer["key"]))
                    sessions[device] = account.create_outbound_session(*keys)
    return sessions


def _inbound_name(room: str, user: str, session_id: str) -> str:
    """With the user, so that a message which names another sender finds no key."""
    return f"inbound/{room} {user} {session_id}"


def _new_inbound(session: olm.InboundGroupSession, identity_key: str) -> dict[str, Any]:
    return {"pickle": session.pickle(_PICKLE_KEY), "from": identity_key, "seen": []}


def _inbound_entry(name: str, kept: dict[str, Any], is_trusted: bool) -> Entry:
    """No number of other devices' sessions can push out a trusted one's."""
    return Entry(name, kept, f"inbound/{kept['from']}", 200) if is_trusted else Entry(name, kept, "inbound", 2000)
