import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import partial

from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, rows_of
from housekey.common.errors import HousekeyError
from housekey.common.rpc.server import Call, current_owner
from housekey.common.tasks import Signals, wait_for_signal
from housekey.formats.answers import AFTER_A_REQUEST_FOR_CHANGES, after_a_denial
from housekey.sentinel import tables
from housekey.sentinel.api.grants import checked_grant
from housekey.sentinel.audit import chain
from housekey.sentinel.audit.inspections import begin_inspection
from housekey.sentinel.consequences.process import Readers
from housekey.sentinel.decision.judge import Judge
from housekey.sentinel.decision.recording import NEXT_STEPS
from housekey.sentinel.decision.runs import add_labels, get_run, register_attempt
from housekey.sentinel.permissions import approvals, delegations
from housekey.sentinel.permissions.coverage import Coverage
from housekey.sentinel.permissions.grants import create_grant, end_grants
from housekey.sentinel.policy.store import PolicyStore
from housekey.v1 import decisions_pb2 as pb
from housekey.v1.decisions_pb2_grpc import DecisionServiceServicer
from housekey.v1.vocabulary_pb2 import VERDICT_ALLOW, VERDICT_ASK, VERDICT_DENY

_REFUSALS = {
    "denied": "The owner denied it.",
    "changes-requested": "The owner asks for changes, so it was not sent.",
    "expired": "The owner did not answer in time.",
    "withdrawn": "The run was stopped.",
}
# The answer may reach another replica, which cannot signal this one.
_POLL_SECONDS = 1


def end_run(owner: str, request: pb.EndRunRequest, connection: Connection) -> None:
    is_it = (tables.runs.c.owner == owner) & (tables.runs.c.id == request.run_id)
    run = connection.execute(tables.runs.update().where(is_it).values(ended=True).returning(tables.runs)).first()
    if run is None:
        return
    scopes = [run.id, run.conversation_id] if run.kind == "exec" else [run.id]
    end_grants(connection, owner, "ended", tables.grants.c.scope_id.in_(scopes))
    if request.withdraw_approvals:
        pending = rows_of(tables.approvals, owner).where(tables.approvals.c.run_id == run.id, approvals.is_pending())
        for approval in connection.execute(pending).all():
            approvals.settle(connection, approval, "withdrawn")


class DecisionApi(DecisionServiceServicer):
    def __init__(
        self, database: Database, judge: Judge, answers: Signals, store: PolicyStore, coverage: Coverage
    ) -> None:
        self._coverage, self._readers = coverage, Readers()
        self._database, self._judge, self._answers, self._store = database, judge, answers, store

    async def RegisterAttempt(self, request: pb.RegisterAttemptRequest, context: Call) -> pb.RegisterAttemptResponse:
        owner = current_owner()
        await self._database.write(owner, lambda connection: register_attempt(connection, owner, request))
        return pb.RegisterAttemptResponse()

    async def EndRun(self, request: pb.EndRunRequest, context: Call) -> pb.EndRunResponse:
        await self._database.write(current_owner(), partial(end_run, current_owner(), request))
        return pb.EndRunResponse()

    async def AddLabels(self, request: pb.AddLabelsRequest, context: Call) -> pb.AddLabelsResponse:
        owner = current_owner()
        labels = await self._database.write(
            owner, lambda connection: add_labels(connection, get_run(connection, owner, request.run_id), request.labels)
        )
        return pb.AddLabelsResponse(labels=labels)

    async def Decide(self, request: pb.DecideRequest, context: Call) -> pb.DecideResponse:
        return pb.DecideResponse(decision=await self._judge.decide(current_owner(), request))

    async def BatchDecide(self, request: pb.BatchDecideRequest, context: Call) -> pb.BatchDecideResponse:
        return pb.BatchDecideResponse(decisions=await self._judge.decide_all(current_owner(), request.requests))

    async def AwaitDecision(self, request: pb.AwaitDecisionRequest, context: Call) -> pb.AwaitDecisionResponse:
        owner, approval_id, clock = current_owner(), request.approval_id, asyncio.get_running_loop().time
        deadline = clock() + request.wait.ToTimedelta().total_seconds()
        while True:
            with self._answers.listen(approval_id) as answered:
                approval = await self._database.get(tables.approvals, owner, approval_id, "approval")
                state = approvals.state_of(approval)
                if state == "pending" and clock() < deadline and not approval.hold_ended:
                    await wait_for_signal(answered, min(deadline - clock(), _POLL_SECONDS))
                    continue
            deliver = partial(approvals.mark_delivered, run_id=approval.run_id, approval_id=approval_id)
            if state == "approved":
                # The event or the draft may have changed while the owner thought, so authd must read it again.
                if request.request.HasField("http"):
                    request.request.http.ClearField("worked_out")
                decision = await self._judge.decide(owner, request.request)
                # Perhaps under the grant of another yes.
                if decision.verdict == VERDICT_ALLOW or decision.needs_consequence:
                    await self._database.write(owner, deliver)
                if decision.verdict != VERDICT_ASK:
                    return pb.AwaitDecisionResponse(decision=decision)
                # An identical request spent the yes.
                approval_id = decision.approval_id
                continue
            decision = pb.Decision(action=approval.action)
            if state == "pending":
                decision.verdict, decision.approval_id = VERDICT_ASK, approval_id
                decision.reason, decision.next_step = approval.reason, NEXT_STEPS["ask"]
            else:
                await self._database.write(owner, deliver)
                decision.verdict, decision.next_step = VERDICT_DENY, NEXT_STEPS["deny"]
                if state in ("denied", "changes-requested"):
                    is_final = state == "denied"
                    decision.next_step = after_a_denial(approval.note) if is_final else AFTER_A_REQUEST_FOR_CHANGES
                decision.reason = _REFUSALS[state] + (f" Their note: {approval.note}" if approval.note else "")
                if approval.denied_by:
                    decision.reason = f"The approver {approval.denied_by} denied it."
                elif approval.seconds and state == "expired":
                    decision.reason = "The second person did not answer in time."
            return pb.AwaitDecisionResponse(decision=decision)

    async def WorkOutConsequence(
        self, requests: AsyncIterator[pb.WorkOutConsequenceRequest], context: Call
    ) -> AsyncIterator[pb.WorkOutConsequenceResponse]:
        async with aclosing(self._readers.work_out(current_owner(), requests)) as responses:
            async for response in responses:
                yield response

    async def EndHolds(self, request: pb.EndHoldsRequest, context: Call) -> pb.EndHoldsResponse:
        owner = current_owner()
        are_these = (tables.approvals.c.owner == owner) & tables.approvals.c.id.in_(request.approval_ids)
        ending = tables.approvals.update().where(are_these).values(hold_ended=True)
        await self._database.execute(owner, ending)
        for approval_id in request.approval_ids:
            self._answers.send(approval_id)
        return pb.EndHoldsResponse()

    async def GrantRoutine(self, request: pb.GrantRoutineRequest, context: Call) -> pb.GrantRoutineResponse:
        owner, policy = current_owner(), await self._store.refresh()
        wanted = [checked_grant(grant, policy) for grant in request.grants]
        scope = {"scope": "routine", "scope_id": request.routine_id, "routine_revision": request.routine_revision}
        if not request.validate_only:
            if not (request.routine_id and request.routine_revision > 0):
                raise HousekeyError("The grants need a routine and its revision.")
            await self._database.write(
                owner, lambda each: [create_grant(each, owner, **grant, **scope) for grant in wanted]
            )
            await self._coverage.settle(owner)
        return pb.GrantRoutineResponse()

    async def RecordConnectionChange(
        self, request: pb.RecordConnectionChangeRequest, context: Call
    ) -> pb.RecordConnectionChangeResponse:
        owner, account = current_owner(), request.account
        details = {
            "event": "removed" if request.removed else "set",
            "credential": f"{account.connector}/{account.account}",
        }
        await self._database.write(owner, lambda connection: chain.append(connection, owner, "connection", details))
        if request.removed:
            lent = rows_of(tables.delegations, owner).filter_by(connector=account.connector, account=account.account)
            await delegations.end(self._database, lent, "ended")
        return pb.RecordConnectionChangeResponse()

    async def RecordCostInspection(
        self, request: pb.RecordCostInspectionRequest, context: Call
    ) -> pb.RecordCostInspectionResponse:
        await begin_inspection(self._database, "cost-read", "*")
        return pb.RecordCostInspectionResponse()
