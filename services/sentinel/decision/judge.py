"""Gives verdicts: names each request, asks OPA, and has the answer recorded."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Row
from housekey.common.rpc.messages import to_word
from housekey.common.settings import Approvals
from housekey.common.telemetry import metrics
from housekey.sentinel.decision.cases import Case, Choices, at_this_time, describe_action, gather_facts, open_case
from housekey.sentinel.decision.objections import objection_to_credentials, objection_to_source
from housekey.sentinel.decision.recording import Outcome, record_for_lender, record_replay, record_verdict
from housekey.sentinel.decision.repeats import Answers, Repeat, answers_for, find_repeat
from housekey.sentinel.decision.runs import get_run
from housekey.sentinel.naming.previews import clean
from housekey.sentinel.permissions import approvals, delegations
from housekey.sentinel.permissions.groups import groups_of
from housekey.sentinel.permissions.standings import SUSPENDED
from housekey.sentinel.policy.compiler import Policy
from housekey.sentinel.policy.engine import Engine, NoVerdictError, OpaSilentError
from housekey.sentinel.policy.store import PolicyStore
from housekey.v1.decisions_pb2 import DecideRequest, Decision
from housekey.v1.vocabulary_pb2 import VERDICT_ALLOW, VERDICT_DENY, Verdict

_VERDICTS = metrics.Counter("verdicts", "Sentinel's decisions.", "verdict")
_FAULTS = metrics.Counter("policy_faults", "Requests that were denied because OPA gave no verdict.")
_NEVER_ASKS = "It seems to be the page's own request, and those never ask; if an act was meant to send it, repeat that."
_MAX_TRIES = 8
_MAX_REASON = 2000
_BODY_WORTH_A_THREAD = 2 << 10


@dataclass
class _Pending:
    """One request on its way to a decision."""

    case: Case
    objection: str
    policy_gap: str
    repeat: Repeat
    decision: Decision | None = None
    policy_input: dict[str, Any] = field(default_factory=dict)
    outcome: Outcome = field(default=Outcome("deny", "The policy was not asked."))


class _RunFacts:
    """What holds for all the requests of one run."""

    def __init__(self, connection: Connection, owner: str, run_id: str, settings: Approvals) -> None:
        self.run, self.choices = get_run(connection, owner, run_id), Choices(connection, owner)
        self.is_paused = approvals.count_unanswered(connection, run_id) >= settings.max_unanswered


class Judge:
    def __init__(self, database: Database, store: PolicyStore, engine: Engine, settings: Approvals) -> None:
        _FAULTS.add(amount=0)  # so that the first one shows as an increase
        self._database, self._store, self._engine, self._settings = database, store, engine, settings

    async def decide(self, owner: str, request: DecideRequest) -> Decision:
        return (await self.decide_all(owner, [request]))[0]

    async def decide_all(self, owner: str, requests: Sequence[DecideRequest]) -> list[Decision]:
        """Each gets the verdict that it would get alone, had they come one after another."""
        policy = self._store.current
        batch = [await _open(request, policy) for request in requests]
        for pending in batch:
            if pending.repeat.reason:  # seldom, so the owner's answers are looked up only now
                answers = await self._database.read(partial(answers_for, owner, pending.case.request.run_id))
                pending.repeat = find_repeat(pending.case, answers)
        await self._database.look_up(partial(self._gather_all, owner, batch))
        # OPA is asked outside the transaction. Its answer counts only if the facts still stand inside it.
        for _ in range(_MAX_TRIES + len(batch)):
            await self._weigh_all(policy, _undecided(batch))
            if not _undecided(batch):
                break
            await self._database.write(owner, partial(self._record_all, owner, policy, batch))
        unsettled = Decision(verdict=VERDICT_DENY, reason="The owner's grants kept changing.", next_step="Try again.")
        decisions = [each.decision or unsettled for each in batch]
        for pending, decision in zip(batch, decisions, strict=True):
            if pending.case.lender and decision.verdict == VERDICT_ALLOW:
                await self._database.write(
                    pending.case.lender, partial(record_for_lender, owner, pending.case, decision)
                )
            if decision.verdict:
                _VERDICTS.add(to_word(Verdict, decision.verdict))
        return decisions

    async def evaluate(
        self,
        policy: Policy,
        policy_input: dict[str, Any],
        other_reading: Case | None = None,
        result: dict[str, Any] | None = None,
    ) -> Outcome:
        """`result` is OPA's answer to this input, if it has been asked already."""
        try:
            result = result or await self._engine.evaluate(policy, policy_input)
            # The operator's reason may quote the request, and is sent back in a reply.
            reason = clean(result["reason"][:_MAX_REASON])
            outcome = Outcome(
                result["verdict"], reason, result["grants"], result["findings"], result["once_only"], result["link"]
            )
            outcome = replace(outcome, approvers=result["approvers"]) if result["approvers"] else outcome
            if other_reading is None or outcome.verdict == "deny":
                return outcome
            request = policy_input["request"] | {"path": other_reading.path}
            reread = policy_input | {"action": describe_action(other_reading), "request": request}
            other = await self._engine.evaluate(policy, reread)
            is_stricter = other["once_only"] and not result["once_only"]
            if other["mode"] != result["mode"] or is_stricter or other["approvers"] != result["approvers"]:
                return Outcome(
                    "deny", "Its path can be read in two ways that get different verdicts; spell it plainly."
                )
            return outcome
        except NoVerdictError as error:
            _FAULTS.add()
            return Outcome("deny", str(error), is_transient=isinstance(error, OpaSilentError))

    async def _weigh_all(self, policy: Policy, batch: list[_Pending]) -> None:
        results = await self._engine.evaluate_together(policy, [each.policy_input for each in batch])
        silence: Outcome | None = None
        for pending, result in zip(batch, results, strict=True):
            case = pending.case
            outcome = silence or await self.evaluate(policy, pending.policy_input, case.other_reading, result)
            if case.lender and outcome.verdict in ("allow", "ask"):
                # Nobody can lend what they may not do themselves.
                lender = {
                    "user": case.lender,
                    "groups": await self._database.look_up(partial(groups_of, owner=case.lender)),
                }
                lenders = await self.evaluate(policy, pending.policy_input | lender, case.other_reading)
                if lenders.verdict not in ("allow", "ask"):
                    outcome = lenders
                elif any(each["mode"] == "ask-always" for each in lenders.findings):
                    outcome = Outcome("deny", delegations.only_the_lender(case.lender), findings=lenders.findings)
            if outcome.is_transient:
                silence = outcome  # or each would wait for OPA in its turn
            elif case.request.http.is_look_up and (outcome.verdict == "ask" or case.action.risk != "read"):
                outcome = Outcome("deny", "A look-up for an approval may only read, and never asks.")
            elif outcome.verdict == "ask" and case.browsing == "background":
                outcome = Outcome("deny", f"{_NEVER_ASKS} {outcome.reason}")
            elif outcome.verdict == "ask" and not case.digest:
                pending.decision = Decision(needs_body=True)
            elif outcome.verdict == "ask" and case.lacks_consequence and not pending.repeat.replay_of:
                pending.decision = Decision(needs_consequence=case.action.consequence)
            elif outcome.verdict == "ask":
                preview = await asyncio.to_thread(case.preview)
                outcome = replace(outcome, preview=preview, effect_ids=pending.repeat.effect_ids)
            pending.outcome = outcome

    def _gather_all(self, owner: str, batch: list[_Pending], connection: Connection) -> None:
        by_run: dict[str, _RunFacts] = {}
        for pending in _undecided(batch):
            pending.policy_input = at_this_time(self._gather(connection, owner, pending, by_run)[1])

    def _record_all(self, owner: str, policy: Policy, batch: list[_Pending], connection: Connection) -> None:
        by_run: dict[str, _RunFacts] = {}
        for pending in _undecided(batch):
            case, judged, outcome, repeat = pending.case, pending.policy_input, pending.outcome, pending.repeat
            run, facts = self._gather(connection, owner, pending, by_run)
            if judged != facts | {"time_ms": judged["time_ms"]}:
                pending.policy_input = at_this_time(facts)
            elif repeat.replay_of and outcome.verdict in ("allow", "ask"):
                pending.decision = record_replay(connection, run, case, repeat)
            else:
                pending.decision = record_verdict(connection, run, case, judged, outcome, policy, self._settings)
                pending.decision.overrules.extend(repeat.effect_ids if outcome.verdict == "allow" else ())
                if outcome.verdict != "allow" or outcome.grants or list(pending.decision.labels) != run.labels:
                    by_run.clear()

    def _gather(
        self, connection: Connection, owner: str, pending: _Pending, by_run: dict[str, _RunFacts]
    ) -> tuple[Row, dict[str, Any]]:
        case, run_id = pending.case, pending.case.request.run_id
        if run_id not in by_run:
            by_run[run_id] = _RunFacts(connection, owner, run_id, self._settings)
        of_run = by_run[run_id]
        run = of_run.run
        objection = pending.objection or objection_to_source(run.sources, case)
        # Channels go on, or the operator would not hear of it.
        objection = objection or (pending.policy_gap if run.kind != "system" else "")
        objection = objection or delegations.objection_to_borrowing(connection, owner, case)
        if run.ended or run.attempt != case.request.attempt:
            objection = "This attempt of the run is over."
        objection = SUSPENDED if run.is_suspended else objection
        return run, gather_facts(
            connection, run, of_run.choices, case, objection, of_run.is_paused, pending.repeat.reason
        )


async def _open(request: DecideRequest, policy: Policy) -> _Pending:
    is_large = len(request.http.body) > _BODY_WORTH_A_THREAD
    case = await asyncio.to_thread(open_case, request, policy) if is_large else open_case(request, policy)
    objection = request.objection or objection_to_credentials(request.http, case.action.places)
    if case.action.connector in request.http.withheld:
        objection = f"This run's persona was not given {case.action.connector}."
    pending = _Pending(case, objection or policy.objection, policy.gap, find_repeat(case, Answers()))
    # Whom it reaches bears on the verdict. Any other consequence is worked out only for the owner to see.
    needs_people = case.lacks_consequence and case.depends_on_service
    if (case.action.needs_body or pending.repeat.needs_body or (needs_people and not case.digest)) and not objection:
        pending.decision = Decision(needs_body=True)
    elif needs_people and not objection:
        pending.decision = Decision(needs_consequence=case.action.consequence)
    return pending


def _undecided(batch: list[_Pending]) -> list[_Pending]:
    return [each for each in batch if each.decision is None]
