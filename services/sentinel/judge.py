"""Gives a verdict: names the request, asks OPA, and records the answer with all that follows from it."""

import asyncio
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sqlalchemy.engine import Connection

from housekey.common import metrics
from housekey.common.database import Database, Row, update_row
from housekey.common.errors import StateError
from housekey.common.messages import build, to_word
from housekey.common.settings import Approvals
from housekey.common.times import now
from housekey.sentinel import approvals, delegations, tables
from housekey.sentinel.audit import chain
from housekey.sentinel.cases import Case, at_this_time, describe_action, gather_facts, open_case, without_secrets
from housekey.sentinel.grants import end_grants
from housekey.sentinel.naming.credentials import objection_to_credentials
from housekey.sentinel.naming.previews import clean
from housekey.sentinel.policy.compiler import Policy
from housekey.sentinel.policy.engine import Engine, NoVerdictError, OpaSilentError
from housekey.sentinel.policy.store import PolicyStore
from housekey.sentinel.repeats import Repeat, find_repeat, write_of
from housekey.sentinel.runs import add_labels, get_run
from housekey.sentinel.sources import objection_to_source
from housekey.v1.decisions_pb2 import DecideRequest, Decision
from housekey.v1.vocabulary_pb2 import VERDICT_ALLOW, VERDICT_DENY, Verdict

NEXT_STEPS = {
    "allow": "",
    "ask": "The owner has been asked. Once they approve, send exactly the same request again.",
    "hand-off": "Tell the owner what to do; they must do it themselves.",
    "deny": "Do not try another way to do the same thing. Tell the owner what was refused and why.",
}
_VERDICTS = metrics.Counter("verdicts", "Sentinel's decisions.", "verdict")
_MAX_TRIES = 8
_MAX_REASON = 2000
_BODY_WORTH_A_THREAD = 2 << 10


@dataclass(frozen=True)
class Outcome:
    verdict: str
    reason: str
    grants: list[str] = field(default_factory=list)
    findings: list[dict[str, str]] = field(default_factory=list)
    once_only: bool = True
    preview: str = ""
    is_transient: bool = False


class Judge:
    def __init__(self, database: Database, store: PolicyStore, engine: Engine, settings: Approvals) -> None:
        self._database, self._store, self._engine, self._settings = database, store, engine, settings

    async def decide(self, owner: str, request: DecideRequest) -> Decision:
        decision = await self._decide(owner, request)
        if decision.verdict:
            _VERDICTS.add(to_word(Verdict, decision.verdict))
        return decision

    async def _decide(self, owner: str, request: DecideRequest) -> Decision:
        policy = self._store.current
        is_large = len(request.http.body) > _BODY_WORTH_A_THREAD
        case = await asyncio.to_thread(open_case, request, policy) if is_large else open_case(request, policy)
        objection = request.objection or objection_to_credentials(request.http, case.action.places)
        if case.action.connector in request.http.withheld:
            objection = f"This run's persona was not given {case.action.connector}."
        repeat = find_repeat(case)
        if (case.action.needs_body or repeat.needs_body) and not objection:
            return Decision(needs_body=True)
        gather = partial(self._gather, owner, case, objection or policy.objection, repeat.reason)
        if self._database.is_postgres:
            _, facts = await self._database.read(gather)
        else:  # a SQLite reader never waits for a lock, and these lookups take less time than a change of thread
            with self._database.engine.connect() as connection:
                _, facts = gather(connection)
        # OPA is asked outside the transaction. Its answer counts only if the facts still stand inside it.
        for _ in range(_MAX_TRIES):
            policy_input = at_this_time(facts)
            outcome = await self.evaluate(policy, policy_input, case.other_reading)
            if case.lender and outcome.verdict in ("allow", "ask"):
                # Nobody can lend what they may not do themselves.
                as_lender = await self.evaluate(policy, policy_input | {"user": case.lender}, case.other_reading)
                outcome = outcome if as_lender.verdict in ("allow", "ask") else as_lender
            if outcome.verdict == "ask" and not case.digest:
                return Decision(needs_body=True)
            if outcome.verdict == "ask":
                outcome = replace(outcome, preview=await asyncio.to_thread(case.preview))

            def record(
                connection: Connection, judged: dict[str, Any] = policy_input, outcome: Outcome = outcome
            ) -> Decision | dict[str, Any]:
                run, current = gather(connection)
                if judged != current | {"time_ms": judged["time_ms"]}:
                    return current
                if repeat.replay_of and outcome.verdict in ("allow", "ask"):
                    return _record_replay(connection, run, case, repeat)
                decision = self._record(connection, run, case, judged, outcome, policy)
                decision.overrules.extend(repeat.effect_ids if outcome.verdict == "allow" else ())
                return decision

            recorded = await self._database.write(owner, record)
            if isinstance(recorded, Decision):
                if case.lender and recorded.verdict == VERDICT_ALLOW:
                    await self._database.write(case.lender, partial(_record_for_lender, owner, case, recorded))
                return recorded
            facts = recorded
        return Decision(verdict=VERDICT_DENY, reason="The owner's grants kept changing.", next_step="Try again.")

    async def evaluate(
        self, policy: Policy, policy_input: dict[str, Any], other_reading: Case | None = None
    ) -> Outcome:
        try:
            result = await self._engine.evaluate(policy, policy_input)
            # The operator's reason may quote the request, and is sent back in a reply.
            reason = clean(result["reason"][:_MAX_REASON])
            outcome = Outcome(result["verdict"], reason, result["grants"], result["findings"], result["once_only"])
            if other_reading is None or outcome.verdict == "deny":
                return outcome
            request = policy_input["request"] | {"path": other_reading.path}
            reread = policy_input | {"action": describe_action(other_reading), "request": request}
            if (await self._engine.evaluate(policy, reread))["mode"] != result["mode"]:
                return Outcome(
                    "deny", "Its path can be read in two ways that get different verdicts; spell it plainly."
                )
            return outcome
        except NoVerdictError as error:
            return Outcome("deny", str(error), is_transient=isinstance(error, OpaSilentError))

    def _gather(
        self, owner: str, case: Case, objection: str, repeat: str, connection: Connection
    ) -> tuple[Row, dict[str, Any]]:
        run = get_run(connection, owner, case.request.run_id)
        objection = objection or objection_to_source(run.sources, case)
        objection = objection or delegations.objection_to_borrowing(connection, owner, case)
        if run.ended or run.attempt != case.request.attempt:
            objection = "This attempt of the run is over."
        paused = approvals.count_unanswered(connection, run.id) >= self._settings.max_unanswered
        return run, gather_facts(connection, run, case, objection, paused, repeat)

    def _record(
        self,
        connection: Connection,
        run: Row,
        case: Case,
        policy_input: dict[str, Any],
        outcome: Outcome,
        policy: Policy,
    ) -> Decision:
        action, verdict = case.action, outcome.verdict
        decision = build(Decision, {"verdict": verdict, "reason": outcome.reason, "next_step": NEXT_STEPS[verdict]})
        decision.action = action.name
        if outcome.is_transient:
            decision.is_transient, decision.next_step = True, "Try again in a moment."
        details = {"run_id": run.id, "action": action.name, "targets": action.targets, "verdict": verdict}
        details |= {"reason": outcome.reason, "revision": policy.revision, "input": without_secrets(policy_input)}
        approval = None
        if verdict == "ask":
            approval = self._ask(connection, run, case, outcome)
            decision.approval_id = details["approval_id"] = approval.id
        elif verdict == "allow":
            decision.connector, decision.holds_mail = action.connector, action.holds_mail
            decision.places.extend(action.places)
            decision.signers.extend(action.signers)
            # A channel's queue is the ledger of its messages, whose text may be another user's.
            if not run.targets and (write := write_of(case)):
                decision.write.CopyFrom(write)
            decision.grant_ids.extend(outcome.grants)
            # With both labels, the sandbox's choice of headers is one more way out to a host that nobody vouched for.
            decision.strip_headers = not action.connected and not outcome.grants and len(run.labels) == 2
            details |= {
                "grant_ids": outcome.grants,
                "credential": case.account and f"{action.connector}/{case.account}",
            }
            if case.lender:
                # The lender's lock is not held, so it may have ended since the facts were gathered.
                if (delegation := delegations.covering(connection, run.owner, case)) is None:
                    raise StateError("The delegation has just ended.")
                decision.grant_ids.append(delegation.id)
                details |= delegations.on_record(delegation)
        decision.labels.extend(add_labels(connection, run, action.labels if verdict == "allow" else ()))
        sequence = chain.append(connection, run.owner, "decision", details)
        if approval is not None:
            update_row(connection, tables.approvals, approval, audit_sequence=sequence)
        for grant in (each for each in policy_input["grants"] if each["id"] in outcome.grants):
            if grant["approval_id"]:
                approvals.mark_delivered(connection, run.id, grant["approval_id"])
            if grant["scope"] == "once":
                for spent in end_grants(connection, run.owner, "spent", tables.grants.c.id == grant["id"]):
                    decision.approve_time.FromDatetime(spent.create_time)
                decision.approved_as_shown = True
        return decision

    def _ask(self, connection: Connection, run: Row, case: Case, outcome: Outcome) -> Row:
        return approvals.ask(
            connection,
            run,
            digest=case.digest,
            action=case.action.name,
            risk=case.action.risk,
            targets=list(case.action.targets),
            account=case.account,
            summary=case.summary,
            preview=outcome.preview,
            reason=outcome.reason,
            scopes=approvals.scopes_on_offer(run, outcome.once_only),
            expire_time=now() + self._settings.expire_after,
        )


def _record_replay(connection: Connection, run: Row, case: Case, repeat: Repeat) -> Decision:
    """Nothing leaves, so no grant is needed or spent."""
    details = {"run_id": run.id, "action": case.action.name, "targets": case.action.targets}
    chain.append(connection, run.owner, "replay", details | {"event": "replayed", "effect_id": repeat.replay_of})
    return Decision(action=case.action.name, replay_of=repeat.replay_of)


def _record_for_lender(borrower: str, case: Case, decision: Decision, connection: Connection) -> None:
    """Before the verdict is given, so that nothing leaves that the lender's log lacks."""
    details = {"event": "used", "action": case.action.name, "targets": case.action.targets, "verdict": "allow"}
    details |= {"delegation_id": decision.grant_ids[-1], "lender": case.lender, "borrower": borrower}
    chain.append(connection, case.lender, "delegation", details)
