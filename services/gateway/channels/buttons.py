"""What a press on one of an approval's buttons does."""

from collections.abc import Collection
from functools import partial

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Row
from housekey.common.rpc.clients import Peers, all_pages
from housekey.common.rpc.messages import build
from housekey.common.service import Service
from housekey.formats.outcomes import still_waiting
from housekey.gateway.channels.outgoing import queue, update_chat
from housekey.gateway.tables import outgoing, pairings
from housekey.v1 import approvals_pb2 as pb
from housekey.v1.approvals_pb2_grpc import ApprovalServiceStub


async def pending_ids(peers: Peers, owner: str, run_id: str) -> list[str]:
    listing = ApprovalServiceStub(peers.to("sentinel")).ListApprovals
    pending = await all_pages(listing, pb.ListApprovalsRequest(run_id=run_id), **peers.as_owner(owner))
    return [each.id for each in pending]


def approvable_with(connection: Connection, pairing_id: str, approval_ids: Collection[str]) -> list[Row]:
    """The messages that put these approvals to the chat whole. One that was too long to show cannot be approved."""
    query = sa.select(outgoing).where(outgoing.c.pairing_id == pairing_id, outgoing.c.approval_id.in_(approval_ids))
    return [row for row in connection.execute(query) if any(answer == "once" for _, answer in row.buttons)]


async def answer(service: Service, asked: Row, pressed: str) -> str:
    """`asked` is the message with the button. Returns what to tell the owner."""
    sentinel, options = ApprovalServiceStub(service.peers.to("sentinel")), service.peers.as_owner(asked.owner)
    if pressed == "deny":
        await sentinel.Deny(pb.DenyRequest(ids=[asked.approval_id]), **options)
        return "Denied."
    if pressed not in ("all", "changes"):
        request = build(pb.ApproveRequest, {"ids": [asked.approval_id], "scope": pressed})
        return still_waiting(await sentinel.Approve(request, **options)) or "Approved."
    approval = (await sentinel.GetApproval(pb.GetApprovalRequest(id=asked.approval_id), **options)).approval
    if approval.state != pb.APPROVAL_STATE_PENDING:
        return "It is no longer pending."
    if pressed == "changes":
        await service.database.write(asked.owner, partial(_await_note, asked, approval))
        return "Write what to change."
    pending = await pending_ids(service.peers, asked.owner, approval.run_id)
    shown = await service.database.read(partial(approvable_with, pairing_id=asked.pairing_id, approval_ids=pending))
    # Neither one that came after this message, nor one that never reached the chat.
    earlier = [row.approval_id for row in shown if row.position < asked.position and row.state == "sent"]
    response = await sentinel.Approve(pb.ApproveRequest(ids=[*earlier, approval.id]), **options)
    return still_waiting(response) or f"Approved {len(earlier) + 1}."


def _await_note(asked: Row, approval: pb.Approval, connection: Connection) -> None:
    pairing = connection.execute(sa.select(pairings).where(pairings.c.id == asked.pairing_id)).one()
    update_chat(connection, pairing, asked.thread, changing_approval_id=approval.id)
    spans = [("Your next message tells the agent what to change in: ", ""), (approval.summary[:1000], "c")]
    queue(connection, pairing, spans, reply=asked.reply, thread=asked.thread)
