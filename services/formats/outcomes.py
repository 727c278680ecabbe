"""What came of an approval, in the words that the console and the command line share."""

from collections.abc import Iterable

from housekey.v1 import approvals_pb2 as pb
from housekey.v1 import ledger_pb2 as ledger

_ANSWERS = {
    pb.APPROVAL_STATE_PENDING: "Needs your approval",
    pb.APPROVAL_STATE_APPROVED: "Approved",
    pb.APPROVAL_STATE_DENIED: "Denied",
    pb.APPROVAL_STATE_EXPIRED: "Expired",
    pb.APPROVAL_STATE_WITHDRAWN: "Withdrawn",
    pb.APPROVAL_STATE_CHANGES_REQUESTED: "Changes asked",
}
# git reports a rejected push inside a 200, so "sent" claims no more than that the server took the request.
_OUTCOMES = {
    ledger.EFFECT_STATE_SENDING: "sending",
    ledger.EFFECT_STATE_DONE: "sent",
    ledger.EFFECT_STATE_REJECTED: "failed",
    ledger.EFFECT_STATE_UNSENT: "failed",
    ledger.EFFECT_STATE_UNKNOWN: "unknown",
}


def answer_to(approval: pb.Approval) -> str:
    if approval.denied_by:
        return f"Denied by {approval.denied_by}"
    if approval.state == pb.APPROVAL_STATE_APPROVED and approval.seconded_by:
        return f"Approved by you and {', '.join(approval.seconded_by)}"
    if approval.covered_by:
        return "Covered by a grant"
    return "Approved with your text" if approval.edited_text else _ANSWERS[approval.state]


def still_waiting(response: pb.ApproveResponse) -> str:
    """Empty if that yes was all that it took."""
    needed = ", and of ".join(response.approvers)
    return needed and f"Your yes is on record. What needs a second person still waits for that of {needed}."


def outcome_of(approval: pb.Approval, effects: Iterable[ledger.Effect]) -> str:
    """Empty where the ledger has nothing, as for a read or a request that has not been repeated yet."""
    return next((_OUTCOMES[each.state] for each in effects if each.approval_id == approval.id), "")
