"""Turns events into pushes. Each opens the page where the owner can read the rest, or answer."""

from datetime import timedelta
from functools import partial

import grpc
from sqlalchemy.engine import Connection

from housekey.common.bus.outbox import handle_once
from housekey.common.database.engine import Query, rows_of
from housekey.common.rpc.clients import ignoring
from housekey.common.service import Service
from housekey.common.times import now
from housekey.gateway.push.sending import Push, Sender, queue
from housekey.gateway.tables import incoming, push_devices, tokens
from housekey.gateway.users.sessions import MAX_UNUSED
from housekey.v1 import runs_pb2
from housekey.v1.approvals_pb2 import APPROVAL_STATE_PENDING, GetApprovalRequest
from housekey.v1.approvals_pb2_grpc import ApprovalServiceStub
from housekey.v1.events_pb2 import Event
from housekey.v1.routines_pb2 import GetSlotRequest
from housekey.v1.routines_pb2_grpc import RoutineServiceStub
from housekey.v1.runs_pb2_grpc import RunServiceStub
from housekey.v1.vocabulary_pb2 import RUN_KIND_EXEC

# Whoever asked is still looking at a reply that comes sooner.
_LONG_TASK = timedelta(seconds=30)
_OF_A_ROUTINE = {"reminder": "A reminder is due", "result": "A routine has a result"}


def _devices_of(owner: str) -> Query:
    is_valid = ~tokens.c.held & (tokens.c.expire_time.is_(None) | (tokens.c.expire_time > now()))
    is_valid &= tokens.c.use_time.is_(None) | (tokens.c.use_time > now() - MAX_UNUSED)
    return rows_of(push_devices, owner).join(tokens, tokens.c.id == push_devices.c.token_id).where(is_valid)


def _queue_for_all(owner: str, push: Push, connection: Connection) -> None:
    for device in connection.execute(_devices_of(owner)).all():
        queue(connection, device, push)


class Pushes:
    def __init__(self, service: Service, sender: Sender) -> None:
        self._database, self._peers, self._sender = service.database, service.peers, sender

    async def on_event(self, event: Event) -> None:
        if await self._database.first(_devices_of(event.owner)):
            with ignoring(grpc.StatusCode.NOT_FOUND):  # its conversation or its routine has been deleted
                await self._push_for(event)

    async def _push_for(self, event: Event) -> None:
        options, once, push = self._peers.as_owner(event.owner), event.id, None
        if approval_id := event.approval_requested.approval_id or event.approval_referred.approval_id:
            request = GetApprovalRequest(id=approval_id)
            approval = (await ApprovalServiceStub(self._peers.to("sentinel")).GetApproval(request, **options)).approval
            if approval.state == APPROVAL_STATE_PENDING:
                push = Push("An approval waits for you", f"/approvals/{approval.id}", approval.summary)
        elif event.HasField("delivery_requested"):
            scheduler = RoutineServiceStub(self._peers.to("scheduler"))
            slot = (await scheduler.GetSlot(GetSlotRequest(id=event.delivery_requested.slot_id), **options)).slot
            title, once = _OF_A_ROUTINE.get(slot.message_kind), f"{slot.id}/{slot.message_kind}"
            page = f"/runs/{slot.run_id}" if slot.run_id else f"/routines/{slot.routine_id}"
            push = Push(title or "A routine needs a look", page, slot.message) if slot.message else None
        else:
            push = await self._of_run(event)
        if push:
            queuing = partial(_queue_for_all, event.owner, push)
            await handle_once(self._database, Event(id=f"{once}/push", owner=event.owner), queuing)
            self._sender.wake.set()

    async def _of_run(self, event: Event) -> Push | None:
        ended, agent = event.run_ended, RunServiceStub(self._peers.to("agent"))
        if ended.parent_id or ended.slot_id or ended.kind == RUN_KIND_EXEC:
            return None
        request = runs_pb2.GetRunRequest(id=ended.run_id or event.question_asked.run_id)
        run = (await agent.GetRun(request, **self._peers.as_owner(event.owner))).run
        page = f"/runs/{run.id}" if run.parent_id or run.routine_id else f"/chat/{run.conversation_id}"
        if event.HasField("question_asked"):
            return Push("The agent has a question", page, run.question) if run.question else None
        is_long = run.end_time.ToDatetime() - run.create_time.ToDatetime() > _LONG_TASK
        # A chat app tells of its own replies.
        if not is_long or await self._database.first(rows_of(incoming, event.owner).filter_by(run_id=run.id)):
            return None
        if run.state == runs_pb2.RUN_STATE_CANCELLED:
            return None
        return Push("A task has failed" if run.error else "The agent has replied", page, run.error or run.result)
