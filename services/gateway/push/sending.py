"""Empties the queue of pushes. Each is encrypted for its device as it is queued, and leaves through authd."""

import asyncio
import base64
import json
import math
from datetime import timedelta
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import grpc
import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Row, insert_row
from housekey.common.errors import HousekeyError
from housekey.common.proxy_client.system_runs import Reply, open_system_run
from housekey.common.service import Service
from housekey.common.tasks import wait_for_signal
from housekey.common.times import now
from housekey.gateway.tables import push_devices, pushes
from housekey.v1.proxy_pb2 import ConnectionNames, OpenProxyRequest
from housekey.v1.push_pb2 import SignForPushRequest
from housekey.v1.push_pb2_grpc import PushKeyServiceStub

_MAX_TEXT = 300
_AT_ONCE, _SECONDS = 20, 10
_RETRY_AFTER, _GIVE_UP_AFTER = timedelta(minutes=1), timedelta(hours=1)
_KEPT_SECONDS = 86_400
_SUBSCRIPTION_IS_GONE = (404, 410)


class Push(NamedTuple):
    # It says nothing of the owner's.
    title: str
    # Of the console's page that it opens. A push takes the place of an earlier one for the same page.
    path: str
    text: str = ""


def encrypted(content: bytes, p256dh: str, auth: str) -> bytes:
    """As RFC 8291 says. The libraries are loaded by the first push."""
    import http_ece
    from cryptography.hazmat.primitives.asymmetric import ec

    try:
        point, secret = (base64.urlsafe_b64decode(f"{each}==") for each in (p256dh, auth))
        if len(secret) != 16:
            raise ValueError
        own_key = ec.generate_private_key(ec.SECP256R1())
        return bytes(http_ece.encrypt(content, private_key=own_key, dh=point, auth_secret=secret))
    except ValueError:
        raise HousekeyError("The subscription's keys are not a P-256 point and 16 bytes, in base64url.") from None


def queue(connection: Connection, device: Row, push: Push) -> None:
    shown = push._replace(text=" ".join(push.text[: 10 * _MAX_TEXT].split())[:_MAX_TEXT] * device.shows_text)
    body = encrypted(json.dumps(shown._asdict()).encode(), device.p256dh, device.auth)
    insert_row(connection, pushes, owner=device.owner, push_device_id=device.id, body=body, due_time=now())


class Sender:
    """A push may be sent twice after a crash, and its device then shows it once."""

    def __init__(self, service: Service) -> None:
        self._service, self._database, self.wake = service, service.database, asyncio.Event()

    async def run(self) -> None:
        # A system query: the queue crosses owners. One for each device at a time keeps their order.
        firsts = sa.select(sa.func.min(pushes.c.position)).group_by(pushes.c.push_device_id)
        query = sa.select(pushes, push_devices.c.endpoint).join_from(pushes, push_devices)
        query = query.where(pushes.c.position.in_(firsts.correlate(None))).order_by(pushes.c.due_time).limit(_AT_ONCE)
        while True:
            waiting = await self._database.all(query)
            if due := [each for each in waiting if each.due_time <= now()]:
                await asyncio.gather(*map(self._send, due))
            else:
                seconds = (waiting[0].due_time - now()).total_seconds() if waiting else math.inf
                await wait_for_signal(self.wake, seconds)

    async def _send(self, push: Row) -> None:
        claiming = pushes.update().filter_by(position=push.position, due_time=push.due_time)
        if not await self._database.execute(push.owner, claiming.values(due_time=now() + _RETRY_AFTER)):
            return  # another replica has it
        try:
            reply = await self._post(push)
            status, may_pass_later = reply.status, reply.status >= 500 or "Retry-After" in reply.headers
            problem = reply.refusal or (f"Its push service answered {status}." if status >= 300 else "")
        except (OSError, HousekeyError, grpc.aio.AioRpcError):
            status, may_pass_later, problem = 0, True, "Its push service could not be reached."

        def settle(connection: Connection) -> None:
            if not may_pass_later or push.create_time < now() - _GIVE_UP_AFTER:
                connection.execute(pushes.delete().filter_by(position=push.position))
            noting = push_devices.update().values(problem=problem)
            change = push_devices.delete() if status in _SUBSCRIPTION_IS_GONE else noting
            connection.execute(change.where(push_devices.c.id == push.push_device_id))

        await self._database.write(push.owner, settle)

    async def _post(self, push: Row) -> Reply:
        home, peers, url = self._service.home, self._service.peers, urlsplit(push.endpoint)
        host = url.netloc.lower().removesuffix(":443")
        signing = SignForPushRequest(origin=f"https://{host}")
        signed = await PushKeyServiceStub(peers.to("authd")).SignForPush(signing, **peers.as_owner(push.owner))
        headers = {"Authorization": signed.authorization, "Content-Encoding": "aes128gcm"}
        headers |= {"Content-Type": "application/octet-stream", "TTL": str(_KEPT_SECONDS), "Urgency": "high"}
        opening, target = OpenProxyRequest(only_connections=ConnectionNames()), f"{host}/{unquote(url.path).strip('/')}"
        async with open_system_run(home, peers, push.owner, opening, (), lambda _: ["web.write"], [target]) as run:
            return await run.send("POST", push.endpoint, headers, push.body, _SECONDS, 4096)
