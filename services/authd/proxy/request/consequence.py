"""Has Sentinel work out what a request would do, and makes the reads that it needs. Nothing is parsed here."""

import asyncio
import hashlib
from dataclasses import dataclass

import grpc
import httpx2
from mitmproxy import http

from housekey.authd.credentials.current import CurrentSecrets
from housekey.authd.credentials.mailbox import Mailboxes
from housekey.authd.credentials.token import SENT_KINDS, swap
from housekey.authd.network.http_client import HttpClient, cause_of
from housekey.authd.proxy.mitm.exchange import Exchange
from housekey.authd.proxy.reply.scrubbing import scrub
from housekey.authd.proxy.request.describe import Described
from housekey.authd.proxy.sentinel_client import SentinelClient
from housekey.authd.vault.store import Vault
from housekey.common.database.engine import Database
from housekey.common.errors import HousekeyError
from housekey.user_data.zones import read_zone
from housekey.v1 import decisions_pb2 as pb
from housekey.v1.approvals_pb2 import Consequence
from housekey.v1.vocabulary_pb2 import VERDICT_ALLOW

MAX_REPLY_BYTES = 24 << 20
_SECONDS = 45
_TOO_SLOW = f"What it would do is not known, since that could not be worked out within {_SECONDS} seconds."


@dataclass(frozen=True)
class Consequences:
    database: Database
    vault: Vault
    secrets: CurrentSecrets
    sentinel: SentinelClient
    client: HttpClient
    mailboxes: Mailboxes

    async def work_out(self, exchange: Exchange, described: Described, kind: str) -> pb.WorkedOut:
        owner = exchange.session.owner
        row = (await self.vault.connections(owner)).get(described.account) if described.account else None
        inquiry = pb.Inquiry(kind=kind, request=described.http, zone=str(await read_zone(self.database, owner)))
        inquiry.login = row.settings.get("user", "") if row else ""
        call = self.sentinel.work_out_consequence(owner, _SECONDS)
        try:
            async with asyncio.timeout(_SECONDS):
                await call.write(pb.WorkOutConsequenceRequest(inquiry=inquiry))
                async for response in call:
                    if response.HasField("worked_out"):
                        return response.worked_out
                    reply = await self._look_up(exchange, described, response.look_up)
                    await call.write(pb.WorkOutConsequenceRequest(reply=reply))
        except (TimeoutError, grpc.aio.AioRpcError, asyncio.InvalidStateError):
            pass
        finally:
            call.cancel()
        return pb.WorkedOut(consequence=Consequence(unknowns=[_TOO_SLOW]))

    async def _look_up(self, exchange: Exchange, described: Described, wanted: pb.LookUp) -> pb.LookUpReply:
        """It gets a verdict of its own, and goes only to the request's host."""
        session, account = exchange.session, described.account
        judged = _as_judged(described, wanted)
        decision = await self.sentinel.decide(session, judged, exchange.abandoned)
        if decision.verdict != VERDICT_ALLOW:
            return pb.LookUpReply(failure="the policy does not allow reading it at the service")
        try:
            stored, secret = await self.secrets.fresh(session.owner, account)
            row = stored[account] if account else None
            if (
                not row
                or row.connector != decision.connector
                or row.kind not in (*SENT_KINDS, "mailbox")
                or decision.signers
            ):
                return pb.LookUpReply(failure="the request has no plain token to read with")
            if decision.holds_mail and row.owner != session.owner:  # the reply is not searched for one-time codes
                return pb.LookUpReply(failure="it is in another user's mail")
            if row.kind == "mailbox":
                answer = await self.mailboxes.read(row, secret, wanted.target)
                if len(answer.body) > MAX_REPLY_BYTES:
                    return pb.LookUpReply(failure="it is too large")
                return pb.LookUpReply(status=answer.status, body=answer.body)
            # Of the sandbox's headers, only those that hold the credential.
            placeholder = next(held for held, each in session.placeholders.items() if each == account)
            request = http.Request.make("GET", described.url)
            request.headers.fields = tuple(
                (name, value)
                for name, value in exchange.request.headers.fields
                if f"header:{name.decode('latin-1').lower()}" in decision.places
            )
            echoes = swap(request, decision.places, placeholder, secret) | {secret.value: placeholder}
            headers = httpx2.Headers(list(request.headers.fields))
            headers.update({"User-Agent": "Housekey", **wanted.headers})
            url = httpx2.URL(
                scheme="https", host=judged.http.host, port=judged.http.port, raw_path=wanted.target.encode()
            )
            reply = await self.client.send(
                httpx2.Request(wanted.method, url, headers=headers, content=wanted.body), MAX_REPLY_BYTES
            )
        except (HousekeyError, OSError, httpx2.InvalidURL) as error:
            return pb.LookUpReply(failure=f"reading it at the service failed: {cause_of(error).removesuffix('.')}")
        return pb.LookUpReply(status=reply.status_code, body=await asyncio.to_thread(scrub, reply.content, echoes))


def _as_judged(described: Described, wanted: pb.LookUp) -> pb.DecideRequest:
    kept = ("scheme", "host", "port", "connected", "presented", "withheld", "in_clean_room")
    request = pb.HttpRequest(**{name: getattr(described.http, name) for name in kept})
    request.method, request.target, request.is_look_up = wanted.method, wanted.target, True
    request.body, request.has_body = wanted.body, bool(wanted.body)
    request.body_digest = hashlib.sha256(wanted.body).digest()
    request.content_type = wanted.headers.get("Content-Type", "")
    return pb.DecideRequest(run_id=described.for_sentinel.run_id, attempt=described.for_sentinel.attempt, http=request)
