import asyncio
from collections.abc import AsyncIterator, Callable, Sequence

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Row, rows_of
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import build, checked_text, to_word
from housekey.common.rpc.server import Call, current_owner
from housekey.common.tasks import Signals
from housekey.sentinel import tables
from housekey.sentinel.api.grants import duration_of, grant_message
from housekey.sentinel.permissions import approvals
from housekey.sentinel.permissions.coverage import Coverage
from housekey.v1 import approvals_pb2 as pb
from housekey.v1.approvals_pb2_grpc import ApprovalServiceServicer
from housekey.v1.vocabulary_pb2 import Scope

MAX_NOTE = 2000
_MAX_RUNS = 100
# The database is asked, since another replica may make the change.
_LOOK_SECONDS = 0.2


def _message(row: Row) -> pb.Approval:
    shown = {"state": approvals.state_of(row), "targets": approvals.targets_of(row), "request_summary": row.summary}
    shown["has_picture"] = bool(row.picture)
    return build(pb.Approval, row._mapping, **shown, summary=(row.consequence or {}).get("summary") or row.summary)


class ApprovalApi(ApprovalServiceServicer):
    def __init__(self, database: Database, answers: Signals, coverage: Coverage) -> None:
        self._database, self._answers, self._coverage = database, answers, coverage

    async def ListApprovals(self, request: pb.ListApprovalsRequest, context: Call) -> pb.ListApprovalsResponse:
        query = rows_of(tables.approvals, current_owner())
        if request.run_id:
            query = query.where(tables.approvals.c.run_id == request.run_id)
        if len(request.run_ids) > _MAX_RUNS:
            raise HousekeyError(f"Name at most {_MAX_RUNS} runs.")
        if request.run_ids:
            query = query.where(tables.approvals.c.run_id.in_(list(request.run_ids)))
        if not request.include_settled:
            query = query.where(approvals.is_pending())
        rows, paging = await self._database.counted_page(query, request.page_size, request.page_token)
        return pb.ListApprovalsResponse(approvals=map(_message, rows), **paging)

    async def WatchApprovals(
        self, request: pb.WatchApprovalsRequest, context: Call
    ) -> AsyncIterator[pb.WatchApprovalsResponse]:
        owner, asked = current_owner(), tables.approvals.c
        own = sa.select(asked.id, asked.position, asked.state, asked.expire_time).where(asked.owner == owner)
        latest = await self._database.first(own.order_by(asked.position.desc()).limit(1))
        last = latest.position if latest else 0
        pending, wanted = set[int](), approvals.is_pending() | (asked.position > last)
        while True:
            for row in await self._database.all(own.where(wanted).order_by(asked.position)):
                if row.position in pending and approvals.state_of(row) == "pending":
                    continue
                whole = await self._database.get(tables.approvals, owner, row.id, "approval")
                (pending.add if approvals.state_of(whole) == "pending" else pending.discard)(row.position)
                last = max(last, row.position)
                yield pb.WatchApprovalsResponse(approval=_message(whole))
            wanted = (asked.position > last) | asked.position.in_(pending)
            await asyncio.sleep(_LOOK_SECONDS)

    async def GetApproval(self, request: pb.GetApprovalRequest, context: Call) -> pb.GetApprovalResponse:
        row = await self._database.get(tables.approvals, current_owner(), request.id, "approval")
        return pb.GetApprovalResponse(approval=_message(row), picture=row.picture)

    async def Approve(self, request: pb.ApproveRequest, context: Call) -> pb.ApproveResponse:
        scope, duration = to_word(Scope, request.scope) or "once", duration_of(request)
        is_edited = request.HasField("edited_text")
        if is_edited and len(request.ids) > 1:
            raise HousekeyError("An edited text is for one mail; approve the others by themselves.")

        def approve(connection: Connection, row: Row) -> Row:
            row = approvals.edit_mail(connection, row, request.edited_text) if is_edited else row
            if row.edited_text and (scope != "once" or duration):
                raise HousekeyError("A mail that you edited can be approved only once, with no wider scope or time.")
            return approvals.approve(connection, row, scope, duration, request.targets)

        grants = await self._answer(request.ids, approve)
        if any(grant.scope != "once" for grant in grants):
            await self._coverage.settle(current_owner())
        return pb.ApproveResponse(grants=map(grant_message, grants))

    async def Deny(self, request: pb.DenyRequest, context: Call) -> pb.DenyResponse:
        note = checked_text(request.note, "note", MAX_NOTE) if request.note.strip() else ""
        await self._answer(request.ids, lambda connection, row: approvals.settle(connection, row, "denied", note))
        return pb.DenyResponse()

    async def RequestChanges(self, request: pb.RequestChangesRequest, context: Call) -> pb.RequestChangesResponse:
        if not request.note.strip():
            raise HousekeyError("Say what the agent should change.")
        note = checked_text(request.note, "note", MAX_NOTE)

        def send_back(connection: Connection, row: Row) -> list[str]:
            approvals.settle(connection, row, "changes-requested", note)
            return approvals.end_holds_beside(connection, row)

        (others,) = await self._answer([request.id], send_back)
        for approval_id in others:
            self._answers.send(approval_id)
        return pb.RequestChangesResponse()

    async def _answer[T](self, ids: Sequence[str], answer: Callable[[Connection, Row], T]) -> list[T]:
        owner = current_owner()
        if not ids:
            raise HousekeyError("No approval was named.")

        def answer_all(connection: Connection) -> list[T]:
            return [answer(connection, approvals.get_pending(connection, owner, each)) for each in dict.fromkeys(ids)]

        results = await self._database.write(owner, answer_all)
        for approval_id in ids:
            self._answers.send(approval_id)
        return results
