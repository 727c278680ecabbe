"""Gets Sentinel's verdict on a request."""

from dataclasses import dataclass

from housekey.authd.mailbox.own_drafts import OwnDrafts
from housekey.authd.mcp.pins import CurrentTools
from housekey.authd.proxy.mitm.exchange import Exchange
from housekey.authd.proxy.refusals import RefusalError, denial
from housekey.authd.proxy.request.body import Body, BodyReader, must_wait_for_body
from housekey.authd.proxy.request.consequence import Consequences
from housekey.authd.proxy.request.describe import Described
from housekey.authd.proxy.sentinel_client import SentinelClient
from housekey.common.errors import StateError
from housekey.common.rpc.messages import to_word
from housekey.common.telemetry import tracing
from housekey.v1.decisions_pb2 import Decision
from housekey.v1.vocabulary_pb2 import VERDICT_ALLOW, Verdict


@dataclass(frozen=True)
class Allowed:
    """Every later stage needs one of these, and only `decide` makes them."""

    described: Described
    body: Body
    decision: Decision


@dataclass(frozen=True)
class Replay:
    """The same write has been sent already, and its reply is on record."""

    effect_id: str


@dataclass(frozen=True)
class Decider:
    sentinel: SentinelClient
    bodies: BodyReader
    drafts: OwnDrafts
    consequences: Consequences
    tools: CurrentTools

    async def decide(self, exchange: Exchange, described: Described) -> Allowed | Replay:
        """If the headers are enough for a verdict, the body is left to stream."""
        body = await self.bodies.read(exchange, described) if must_wait_for_body(exchange, described) else Body()
        while True:
            decision = await self._ask(exchange, described)
            if decision.needs_body and exchange.is_streaming:
                body = await self.bodies.read(exchange, described)
            elif kind := decision.needs_consequence:
                described.http.ClearField("worked_out")
                described.http.worked_out.CopyFrom(await self.consequences.work_out(exchange, described, kind))
            elif decision.replay_of:
                return Replay(decision.replay_of)
            elif decision.verdict != VERDICT_ALLOW:
                raise RefusalError(decision)
            elif not decision.approved_as_shown and not await self._pin_holds(
                exchange, described, decision.pinned_tool
            ):
                described.http.mcp.changed.append(decision.pinned_tool)
            elif decision.approved_as_shown or await self.drafts.is_claim_true(exchange.session.owner, described.http):
                if decision.new_body:
                    _replace_body(exchange, described, decision.new_body)
                return Allowed(described, body, decision)
            else:
                described.http.own_draft_id = ""

    async def _pin_holds(self, exchange: Exchange, described: Described, tool: str) -> bool:
        session = exchange.session
        if not (tool and described.account):
            return True
        try:
            return await self.tools.is_as_pinned(session.owner, session.run_id, described.account, tool)
        except StateError as error:
            described.for_sentinel.objection = str(error)
            return False

    async def overrule(self, exchange: Exchange, allowed: Allowed, objection: str) -> RefusalError:
        """Puts on record an objection that can arise only after an allow."""
        allowed.described.for_sentinel.objection = objection
        await self._ask(exchange, allowed.described)
        return RefusalError(denial(objection))

    async def _ask(self, exchange: Exchange, described: Described) -> Decision:
        with tracing.span("proxy request", exchange.session.run_id) as attributes:
            decision = await self.sentinel.decide(exchange.session, described.for_sentinel, exchange.abandoned)
            attributes |= {"action": decision.action, "verdict": to_word(Verdict, decision.verdict)}
        return decision


def _replace_body(exchange: Exchange, described: Described, body: bytes) -> None:
    """The ledger keeps the digest of what the sandbox sent, since that is what it would send again."""
    exchange.replace_body(body)
    described.http.body = body
    if exchange.spool and exchange.spool.has_overflowed:
        raise RefusalError(denial("There was no room for the approved text; check limits.spooled_mb and the disk."))
