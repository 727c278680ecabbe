"""What happens between two calls to the model: the run parks, or hears its updates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.runs.children import describe_child
from housekey.agent.runs.journal import ENDED, Journal
from housekey.agent.tables import runs
from housekey.common.database.engine import Row, get_row, update_row
from housekey.common.rpc.clients import Peers, all_pages
from housekey.formats.answers import AFTER_A_REQUEST_FOR_CHANGES, after_a_denial
from housekey.v1 import approvals_pb2 as pb
from housekey.v1.approvals_pb2 import Approval
from housekey.v1.approvals_pb2_grpc import ApprovalServiceStub
from housekey.v1.decisions_pb2 import Doubt

_MAX_LISTED = 20
_CALL_FOR_WORK = (pb.APPROVAL_STATE_APPROVED, pb.APPROVAL_STATE_CHANGES_REQUESTED)

# The owner as an expression, so that the database does not prefer that column's index.
_WITH_CHILDREN = sa.union_all(
    *(
        sa.select(runs).where(column == sa.bindparam("id"), runs.c.owner.concat("") == sa.bindparam("owner"))
        for column in (runs.c.id, runs.c.parent_id)
    )
)


@dataclass(frozen=True)
class Outlook:
    run: Row
    approvals: list[Approval]
    children: list[Row]

    @property
    def must_wait(self) -> bool:
        is_unanswered = bool(self.run.question) and not self.run.steering
        # A yes is acted on at once, whatever else is pending. A no can wait for the rest.
        is_idle = self.pending_ids and not any(each.state in _CALL_FOR_WORK for each in self.untold_approvals)
        return bool(is_idle) or is_unanswered or any(each.state not in ENDED for each in self.children)

    @property
    def pending_ids(self) -> list[str]:
        return [each.id for each in self.approvals if each.state == pb.APPROVAL_STATE_PENDING]

    @property
    def untold_approvals(self) -> list[Approval]:
        """A request's reply does not say that the owner edited it, and a command may not show their note."""
        return [
            each
            for each in self.approvals
            if each.state != pb.APPROVAL_STATE_PENDING
            and each.id not in self.run.told
            and (not each.answer_delivered or each.edited_text or each.state == pb.APPROVAL_STATE_CHANGES_REQUESTED)
        ]

    @property
    def untold_children(self) -> list[Row]:
        return [each for each in self.children if each.id not in self.run.told]

    @property
    def updates(self) -> list[str]:
        run, results = self.run, map(describe_child, self.untold_children)
        answers = describe_approvals(self.untold_approvals)
        if self.pending_ids:
            answers += f"\nStill unanswered, so do not repeat them; you will be told: {', '.join(self.pending_ids)}"
        asked = f"The owner answers your question ({run.question[:200]}):" if run.question else ""
        return list(filter(None, [answers, *results, asked, *run.steering]))

    def note_heard(self, connection: Connection) -> None:
        """In the transaction that stores the updates, so that they are neither lost nor given twice."""
        run = get_row(connection, runs, self.run.owner, self.run.id, "run")
        answered = {each.id for each in self.approvals}.difference(self.pending_ids)
        told = sorted({*run.told, *answered, *(each.id for each in self.children)})
        steering = run.steering[len(self.run.steering) :]
        update_row(connection, runs, run, was_interrupted=False, told=told, steering=steering, question="")


async def look(journal: Journal, peers: Peers, run: Row) -> Outlook:
    def read(connection: Connection) -> tuple[Row, list[Row]]:
        rows = connection.execute(_WITH_CHILDREN, {"owner": run.owner, "id": run.id}).all()
        current, *children = sorted(rows, key=lambda row: row.position)
        return current, children

    while True:
        (current, children), approvals = await journal.database.look_up(read), await approvals_of(peers, run)
        if not current.has_news:
            return Outlook(current, approvals, children)
        # Cleared before looking again, so that an answer in between is not lost.
        await journal.update(run, has_news=False)


async def approvals_of(peers: Peers, run: Row) -> list[pb.Approval]:
    request = pb.ListApprovalsRequest(run_id=run.id, include_settled=True)
    return await all_pages(
        ApprovalServiceStub(peers.to("sentinel")).ListApprovals, request, **peers.as_owner(run.owner)
    )


def describe_approvals(approvals: Iterable[pb.Approval]) -> str:
    return "\n".join(map(_describe_answer, approvals))


def _describe_answer(approval: pb.Approval) -> str:
    what, note = f"{approval.id} ({approval.request_summary})", approval.note and f" Their note: {approval.note}"
    if approval.state == pb.APPROVAL_STATE_DENIED:
        who = f"The approver {approval.denied_by}" if approval.denied_by else "The owner"
        return f"{who} denied {what}.{note}\n{after_a_denial(approval.note)}"
    if approval.state == pb.APPROVAL_STATE_CHANGES_REQUESTED:
        return f"The owner asks for changes to {what}, so it was not sent.{note}\n{AFTER_A_REQUEST_FOR_CHANGES}"
    if approval.state != pb.APPROVAL_STATE_APPROVED:
        who = "The second person" if approval.is_referred else "The owner"
        return f"{who} did not answer {what} in time, so it did not happen."
    if approval.answer_delivered:
        told = f"The owner approved {what}, and your request went ahead. Do not repeat it."
    else:
        told = f"The owner approved {what}. It has not happened yet: repeat exactly the same request, and no other."
    edit = f" They edited the mail, and Housekey puts this text in place of yours:\n{approval.edited_text}"
    return told + (edit if approval.edited_text else "")


def describe_interruption(doubts: Sequence[Doubt], sandbox: str) -> str:
    kept = (
        "Recent changes to files may be lost, and processes are."
        if sandbox == "pod"
        else "Files are kept, and processes are not."
    )
    lines = [f"Housekey was interrupted, and has resumed this task. {kept}"]
    for doubt in doubts[-_MAX_LISTED:]:
        outcome = "May or may not have happened; tell the owner" if doubt.is_unknown else "Done already"
        lines.append(f"{outcome}: {doubt.write.summary}")
    return "\n".join(lines)
