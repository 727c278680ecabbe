"""Calls to the homeserver. What it answers may have any shape, and any lie in it."""

import json
import re
from typing import Any
from urllib.parse import quote, urlencode

from housekey.chat_apps import replies
from housekey.chat_apps.interface import Access, SendError
from housekey.common.errors import StateError
from housekey.common.json_values import field_of
from housekey.common.proxy_client.system_runs import Reply, SystemRun

READING = Access("matrix", ("matrix.read", "matrix.relay"))
# What reading a value of the wrong shape raises. The errors of vodozemac and base64 are ValueErrors.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
# A hundred events of 64 KiB, each grown threefold by escapes. Anyone can send those, and no filter keeps them out.
MAX_BATCH_BYTES = 32 << 20
_ID = re.compile(r"[@$][!-~]{1,254}|![\w.:=+\[\]-]{1,254}", re.A)


class TooLargeError(StateError):
    pass


def is_id(value: object, sign: str) -> bool:
    """Of a user (@), an event ($) or a room (!)."""
    return isinstance(value, str) and value.startswith(sign) and bool(_ID.fullmatch(value))


def id_or_nothing(value: object, sign: str) -> str:
    return str(value) if is_id(value, sign) else ""


def object_at(value: Any, *path: str) -> dict[str, Any]:
    return found if isinstance(found := field_of(value, *path), dict) else {}


def objects_at(value: Any, *path: str) -> list[dict[str, Any]]:
    found = field_of(value, *path)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def text_at(value: Any, *path: str) -> str:
    return found if isinstance(found := field_of(value, *path), str) else ""


def _host_of(run: SystemRun) -> str:
    return run.proxy.connections[0].hosts[0]


async def exchange(
    run: SystemRun, method: str, path: str, body: bytes | None, media_type: str, seconds: float, max_bytes: int
) -> Reply:
    headers = {"Authorization": f"Bearer {replies.placeholder_of(run)}"}
    headers |= {} if body is None else {"Content-Type": media_type}
    url = f"https://{_host_of(run)}/_matrix/{path}"
    reply = await run.send(method, url, headers, body, seconds, max_bytes)
    if len(reply.body) > max_bytes:
        raise TooLargeError(f"The homeserver's answer is larger than {max_bytes >> 20} MiB.")
    if reply.status != 200:
        said = replies.document_of(reply)
        wait = said["retry_after_ms"] // 1000 + 1 if isinstance(said.get("retry_after_ms"), int) else None
        raise replies.failure_of(reply, "The homeserver", said.get("error"), wait)
    return reply


async def call(
    run: SystemRun,
    method: str,
    *path: str,
    body: object = None,
    query: dict[str, Any] | None = None,
    max_bytes: int = replies.MAX_REPLY_BYTES,
) -> dict[str, Any]:
    target = "/".join(quote(each, safe="") for each in path) + (f"?{urlencode(query)}" if query else "")
    data, seconds = None if body is None else json.dumps(body).encode(), 30 + (query or {}).get("timeout", 0) / 1000
    reply = await exchange(run, method, f"client/v3/{target}", data, "application/json", seconds, max_bytes)
    return replies.document_of(reply)


async def look_up(run: SystemRun, *path: str, query: dict[str, Any] | None = None) -> dict[str, Any]:
    """Nothing, if there is no such thing or we may not see it."""
    try:
        return await call(run, "GET", *path, query=query, max_bytes=MAX_BATCH_BYTES)
    except SendError as error:
        if error.outcome != "failed":
            raise
    return {}


async def who_am_i(run: SystemRun) -> tuple[str, str]:
    """The user and the device."""
    try:
        me = await call(run, "GET", "account", "whoami")
    except SendError as error:
        if error.outcome != "failed":
            raise
        raise StateError(f"{error} Check that {_host_of(run)} is the host that Matrix clients use.") from None
    if not is_id(me.get("user_id"), "@"):
        raise StateError(f"{_host_of(run)} does not answer as a Matrix homeserver does.")
    if not text_at(me, "device_id"):
        raise StateError("The token belongs to no device, so it cannot encrypt. Get one by logging in.")
    return me["user_id"], me["device_id"]


async def members_of(run: SystemRun, room: str) -> list[str]:
    joined = object_at(await call(run, "GET", "rooms", room, "joined_members"), "joined")
    return [each for each in joined if is_id(each, "@")]


async def is_private(run: SystemRun, room: str, *pair: str) -> bool:
    """Whether only these are in it. A bridge's bot, which the room names as such, does not count."""
    if not (others := set(await members_of(run, room)) - set(pair)):
        return True
    services = (await look_up(run, "rooms", room, "state", "io.element.functional_members")).get("service_members")
    return isinstance(services, list) and all(each in services for each in others)
