import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Row, get_row, rows_of, update_row
from housekey.common.errors import HousekeyError, RefusedError
from housekey.common.rpc.messages import build, checked_text, storable, to_word
from housekey.common.rpc.server import Call, current_owner
from housekey.common.tasks import Signals
from housekey.sentinel import tables
from housekey.sentinel.api.grants import duration_of, grant_message
from housekey.sentinel.permissions import approvals, referrals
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
    shown |= {"approvers": referrals.still_needed(row), "seconded_by": referrals.seconders(row)}
    shown |= {"is_referred": bool(row.seconds)} | (
        {} if row.owner == current_owner() else {"user": row.owner, "run_id": ""}
    )
    return build(pb.Approval, row._mapping, **shown, summary=(row.consequence or {}).get("summary") or row.summary)


def _referred_to(user: str) -> sa.ColumnElement[bool]:
    return referrals.waits_for(user) & approvals.is_pending()


def _shown_to(user: str, approval_id: str, connection: Connection) -> Row:
    referred = sa.select(tables.approvals).filter_by(id=storable(approval_id)).where(_referred_to(user))
    return connection.execute(referred).first() or get_row(connection, tables.approvals, user, approval_id, "approval")


def _news_of(user: str, sent: set[str], connection: Connection) -> list[pb.Approval]:
    """Of the approvals that are referred to a user. It keeps `sent` up to date."""
    asked = tables.approvals.c
    new = connection.execute(sa.select(tables.approvals).where(_referred_to(user), asked.id.not_in(sent))).all()
    over = sa.select(asked.id, asked.state, asked.expire_time).where(asked.id.in_(sent), ~approvals.is_pending())
    settled = connection.execute(over).all() if sent else []
    sent ^= {row.id for row in (*new, *settled)}
    return [
        *map(_message, new),
        *(build(pb.Approval, {"id": row.id, "state": approvals.state_of(row)}) for row in settled),
    ]


class ApprovalApi(ApprovalServiceServicer):
    def __init__(self, database: Database, answers: Signals, coverage: Coverage) -> None:
        self._database, self._answers, self._coverage = database, answers, coverage

    async def ListApprovals(self, request: pb.ListApprovalsRequest, context: Call) -> pb.ListApprovalsResponse:
        query = rows_of(tables.approvals, current_owner())
        if request.include_referred and not (request.run_id or request.run_ids):
            # As ids, so that each half can use its index.
            own = query.with_only_columns(tables.approvals.c.id)
            own = own if request.include_settled else own.where(approvals.is_pending())
            referred = sa.select(tables.approvals.c.id).where(_referred_to(current_owner()))
            query = sa.select(tables.approvals).where(tables.approvals.c.id.in_(sa.union_all(own, referred)))
        elif not request.include_settled:
            query = query.where(approvals.is_pending())
        if request.run_id:
            query = query.where(tables.approvals.c.run_id == request.run_id)
        if len(request.run_ids) > _MAX_RUNS:
            raise HousekeyError(f"Name at most {_MAX_RUNS} runs.")
        if request.run_ids:
            query = query.where(tables.approvals.c.run_id.in_(list(request.run_ids)))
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
        referred = set[str]()
        while True:
            for message in (
                await self._database.read(partial(_news_of, owner, referred)) if request.include_referred else ()
            ):
                yield pb.WatchApprovalsResponse(approval=message)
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
        row = await self._database.read(partial(_shown_to, current_owner(), request.id))
        return pb.GetApprovalResponse(approval=_message(row), picture=row.picture)

    async def Approve(self, request: pb.ApproveRequest, context: Call) -> pb.ApproveResponse:
        scope, duration = to_word(Scope, request.scope) or "once", duration_of(request)
        is_edited = request.HasField("edited_text")
        if is_edited and len(request.ids) > 1:
            raise HousekeyError("An edited text is for one mail; approve the others by themselves.")

        user, awaited = current_owner(), list[str]()

        def approve(connection: Connection, row: Row) -> Row | None:
            row = approvals.edit_mail(connection, row, request.edited_text) if is_edited else row
            if row.edited_text and (scope != "once" or duration):
                raise HousekeyError("A mail that you edited can be approved only once, with no wider scope or time.")
            if row.approvers:
                if scope != "once" or duration or request.targets:
                    raise HousekeyError(
                        f"The approval {row.id} needs a second person, so a yes is for this once alone."
                    )
                if needed := referrals.still_needed(row := referrals.take_yes_of(connection, row, user)):
                    awaited.extend(needed)
                    return None
            return approvals.approve(connection, row, scope, duration, request.targets)

        grants = [each for each in await self._answer(request.ids, approve, "seconded") if each and each.owner == user]
        if any(grant.scope != "once" for grant in grants):
            await self._coverage.settle(current_owner())
        return pb.ApproveResponse(grants=map(grant_message, grants), approvers=dict.fromkeys(awaited))

    async def Deny(self, request: pb.DenyRequest, context: Call) -> pb.DenyResponse:
        note = checked_text(request.note, "note", MAX_NOTE) if request.note.strip() else ""
        user = current_owner()

        def deny(connection: Connection, row: Row) -> None:
            if row.owner != user:  # their words must not reach the agent as the owner's
                row = update_row(connection, tables.approvals, row, denied_by=user, approver_note=note)
            approvals.settle(connection, row, "denied", "" if row.denied_by else note)

        await self._answer(request.ids, deny, "denied")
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

    async def _answer[T](self, ids: Sequence[str], answer: Callable[[Connection, Row], T], event: str = "") -> list[T]:
        """With an event, a second person may give this answer, and that is what their own audit log calls it."""
        user, ids = current_owner(), list(dict.fromkeys(ids))
        if not ids:
            raise HousekeyError("No approval was named.")

        def shown(connection: Connection) -> list[Row]:
            return [_shown_to(user, each, connection) for each in ids]

        owner, *others = {row.owner for row in await self._database.read(shown)}
        if others:
            raise HousekeyError("These approvals are of several users; answer each user's by themselves.")
        if owner != user and not event:
            raise RefusedError(f"Only {owner} can do that. You can deny it, with a note for them.")

        def answer_all(connection: Connection) -> tuple[list[Row], list[T]]:
            rows = shown(connection)  # again, now that nobody else can answer
            return rows, [answer(connection, approvals.get_pending(connection, owner, each)) for each in ids]

        rows, results = await self._database.write(owner, answer_all)
        for row in rows:
            self._answers.send(row.id)
            if owner != user:
                await self._database.write(user, partial(referrals.record_for_approver, user, row, event))
        return results
