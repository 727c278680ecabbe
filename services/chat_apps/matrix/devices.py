"""Other people's devices, and which of them count as a paired user.

A pairing made in an encrypted room has the device's identity key in its sender: `@ana:example.org KEY`. Only that key's
owner can open an Olm session under it, so nothing that the homeserver says can make a message theirs.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from vodozemac import Curve25519PublicKey, Ed25519PublicKey, Ed25519Signature

from housekey.chat_apps.interface import Entry, Paired, Store
from housekey.chat_apps.matrix.server import MALFORMED, call, object_at
from housekey.common.proxy_client.system_runs import SystemRun

_MAX_ADDED = 20
# On a key of 33 bytes the library panics, which no `except Exception` catches.
_SIGNING_KEY = re.compile(r"[A-Za-z0-9+/]{43}")


class Device(NamedTuple):
    user: str
    id: str
    # Curve25519, and the Ed25519 key that has signed it. Clients show the second as the session's key.
    identity_key: str
    signing_key: str

    def has_signed(self, document: dict[str, Any]) -> bool:
        with suppress(*MALFORMED):
            if not _SIGNING_KEY.fullmatch(self.signing_key):
                return False
            signature = Ed25519Signature.from_base64(document["signatures"][self.user][f"ed25519:{self.id}"])
            Ed25519PublicKey.from_base64(self.signing_key).verify_signature(signed_part(document), signature)
            return True
        return False


def signed_part(document: dict[str, Any]) -> bytes:
    part = {name: value for name, value in document.items() if name not in ("signatures", "unsigned")}
    return json.dumps(part, ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode()


async def listed_devices(run: SystemRun, users: Sequence[str]) -> list[Device]:
    """Those that have signed their own keys. The homeserver can make up more."""
    answer, devices = await call(run, "POST", "keys", "query", body={"device_keys": {each: [] for each in users}}), []
    for user in users:
        for name, listed in object_at(answer, "device_keys", user).items():
            with suppress(*MALFORMED):
                identity_key = Curve25519PublicKey.from_base64(listed["keys"][f"curve25519:{name}"]).to_base64()
                device = Device(user, name, identity_key, listed["keys"][f"ed25519:{name}"])
                if (listed["user_id"], listed["device_id"]) == (user, name) and device.has_signed(listed):
                    devices.append(device)
    return devices


def pinned_sender(user: str, identity_key: str) -> str:
    return f"{user} {identity_key}"


def user_of(pairing: Paired) -> str:
    return pairing.sender.partition(" ")[0]


def pin_of(pairing: Paired) -> str:
    """Nothing, if it was made without encryption."""
    return pairing.sender.partition(" ")[2]


async def trusted_keys(store: Store, pairing: Paired) -> list[str]:
    """Of a private pairing. Those that were added end with it."""
    return [pin_of(pairing), *(await store.get(f"added/{pairing.id}") or [])]


async def add_trusted_key(store: Store, pairing: Paired, identity_key: str) -> None:
    _, *added = await trusted_keys(store, pairing)
    await store.put(Entry(f"added/{pairing.id}", [*added, identity_key][-_MAX_ADDED:], "added"))
