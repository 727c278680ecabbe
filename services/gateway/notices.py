"""Turns events into the list of things that an owner should know."""

from housekey.common.channels import Peers
from housekey.common.database import Database, insert_row, rows_of
from housekey.common.home import FIRST_USER
from housekey.common.messages import build
from housekey.common.outbox import handle_once
from housekey.common.rpc import Call, current_owner
from housekey.gateway.tables import notices
from housekey.v1 import notices_pb2 as pb
from housekey.v1.events_pb2 import Event
from housekey.v1.notices_pb2_grpc import NoticeServiceServicer
from housekey.v1.runs_pb2 import GetRunRequest
from housekey.v1.runs_pb2_grpc import RunServiceStub


class Notices(NoticeServiceServicer):
    def __init__(self, database: Database, peers: Peers) -> None:
        self._database, self._peers = database, peers
        self._runs = RunServiceStub(peers.channel("agent"))

    async def ListNotices(self, request: pb.ListNoticesRequest, context: Call) -> pb.ListNoticesResponse:
        rows, token = await self._database.page(
            rows_of(notices, current_owner()), request.page_size, request.page_token
        )
        return pb.ListNoticesResponse(notices=[build(pb.Notice, row._mapping) for row in rows], next_page_token=token)

    async def on_approval_requested(self, event: Event) -> None:
        asked = event.approval_requested
        text = f"{asked.action} waits for your answer: housekey approvals show {asked.approval_id}"
        await self._store(event, "approval", text, asked.approval_id)

    async def on_connection_failed(self, event: Event) -> None:
        failed = event.connection_failed
        await self._store(event, "connection", failed.advice, failed.connection_id)

    async def on_effect_unknown(self, event: Event) -> None:
        effect = event.effect_unknown
        text = f"{effect.action} may or may not have happened, so check: housekey effects list --run {effect.run_id}"
        await self._store(event, "effect", text, effect.effect_id)

    async def on_budget_reached(self, event: Event) -> None:
        await self._store(event, "budget", event.budget_reached.reason, event.budget_reached.run_id)

    async def on_question_asked(self, event: Event) -> None:
        run_id = event.question_asked.run_id
        await self._store(event, "question", f"The agent has a question for you: housekey runs show {run_id}", run_id)

    async def on_skill_proposed(self, event: Event) -> None:
        skill = event.skill_proposed
        text = f"The skill {skill.name} waits for your review: housekey skills show {skill.revision_id}"
        await self._store(event, "skill", text, skill.revision_id)

    async def on_reminder_fired(self, event: Event) -> None:
        await self._store(event, "reminder", event.reminder_fired.text, event.reminder_fired.routine_id)

    async def on_run_ended(self, event: Event) -> None:
        """Someone watches a chat or an exec. Nobody watches a routine."""
        if not event.run_ended.slot_id:
            return
        run = (
            await self._runs.GetRun(GetRunRequest(id=event.run_ended.run_id), **self._peers.as_owner(event.owner))
        ).run
        if run.error or run.result:
            await self._store(event, "failure" if run.error else "result", run.error or run.result, run.id)

    async def on_policy_rejected(self, event: Event) -> None:
        event.owner = FIRST_USER  # who operates this installation
        await self._store(event, "policy", "Not loaded: " + "; ".join(event.policy_rejected.problems), "")

    async def _store(self, event: Event, kind: str, text: str, subject_id: str) -> None:
        row = {"owner": event.owner, "kind": kind, "text": text, "subject_id": subject_id}
        await handle_once(self._database, event, lambda connection: insert_row(connection, notices, **row))
