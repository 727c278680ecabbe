"""The life of an approval: asked, then approved, denied, sent back for changes, expired or withdrawn."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.bus.outbox import emit
from housekey.common.database.engine import Row, get_row, insert_row, rows_of, update_row
from housekey.common.errors import HousekeyError, StateError
from housekey.common.rpc.messages import checked_text, from_word
from housekey.common.times import now
from housekey.sentinel.audit import chain
from housekey.sentinel.decision import link_limit
from housekey.sentinel.decision.runs import get_run
from housekey.sentinel.naming.previews import MAX_PREVIEW_CHARACTERS
from housekey.sentinel.naming.subtargets import left_out, narrowest_grant, shown_targets
from housekey.sentinel.permissions import referrals
from housekey.sentinel.permissions.grants import checked_patterns, create_grant
from housekey.sentinel.tables import approvals, runs
from housekey.v1.approvals_pb2 import ApprovalState
from housekey.v1.events_pb2 import ApprovalRequested, ApprovalSettled

# A yes that was never used must not wait for ever for a request that happens to match.
_ONCE_LIFETIME = timedelta(days=1)
_DENIALS_COUNT_FOR = timedelta(hours=1)

_UNANSWERED = sa.select(sa.func.count()).where(
    approvals.c.run_id == sa.bindparam("run_id"),
    ((approvals.c.state == "pending") & (approvals.c.expire_time > sa.bindparam("now")))
    | ((approvals.c.state == "denied") & (approvals.c.settle_time > sa.bindparam("since"))),
)
_DELIVER = (
    approvals.update()
    .where(
        approvals.c.id == sa.bindparam("which"),
        approvals.c.run_id == sa.bindparam("run"),
        ~approvals.c.answer_delivered,
    )
    .values(answer_delivered=True)
)


def is_pending() -> sa.ColumnElement[bool]:
    return (approvals.c.state == "pending") & (approvals.c.expire_time > now())


def state_of(approval: Row) -> str:
    """An approval expires on time, even before the sweep has recorded it."""
    return "expired" if approval.state == "pending" and approval.expire_time <= now() else str(approval.state)


def targets_of(approval: Row) -> list[str]:
    return shown_targets(approval.targets, approval.branches, approval.people)


def count_unanswered(connection: Connection, run_id: str) -> int:
    """Recent denials count too, or a run could go on asking as fast as the owner says no."""
    time = now()
    values = {"run_id": run_id, "now": time, "since": time - _DENIALS_COUNT_FOR}
    return connection.execute(_UNANSWERED, values).scalar_one()


def scopes_on_offer(run: Row, once_only: bool) -> list[str]:
    # A check, and a step that an approval follows, have no revision, and so none of the routine's grants.
    routine = ["routine"] if run.routine_id and run.routine_revision else []
    return ["once"] if once_only else ["once", "task", "session", *routine, "always"]


def ask(connection: Connection, run: Row, **question: Any) -> Row:
    """Returns the pending approval for this very request, which is new unless it was asked before."""
    identical = rows_of(approvals, run.owner).where(is_pending(), approvals.c.digest == question["digest"])
    identical = identical.where(approvals.c.action == question["action"], approvals.c.account == question["account"])
    # Two live runs would each send a copy, so each needs an answer. An exec that was run again takes over its question.
    has_ended = sa.select(runs.c.ended).where(runs.c.id == approvals.c.run_id).scalar_subquery()
    is_mergeable = (approvals.c.run_id == run.id) | has_ended if run.kind == "exec" else approvals.c.run_id == run.id
    same = next(
        (row for row in connection.execute(identical.where(is_mergeable)) if row.targets == question["targets"]), None
    )
    if same:
        # It may have come to repeat a write, or to need other approvers. All must see that before they answer.
        is_current = (same.effect_ids, same.approvers) == (question["effect_ids"], question["approvers"])
        if is_current and same.run_id == run.id:
            return same
        if not is_current:
            referrals.withdraw(connection, same)
        approval = update_row(connection, approvals, same, run_id=run.id, seconds=same.seconds * is_current, **question)
        if same.run_id == run.id and not same.seconds:
            return approval
    else:
        approval = insert_row(connection, approvals, owner=run.owner, run_id=run.id, state="pending", **question)
    asked = ApprovalRequested(approval_id=approval.id, run_id=run.id, action=approval.action)
    emit(connection, run.owner, approval_requested=asked)
    return approval


def get_pending(connection: Connection, owner: str, approval_id: str) -> Row:
    approval = get_row(connection, approvals, owner, approval_id, "approval")
    if approval.covered_by:
        raise StateError(
            f"The approval {approval_id} is no longer pending: the grant {approval.covered_by[0]} covers it."
        )
    if state_of(approval) != "pending":
        raise StateError(f"The approval {approval_id} is no longer pending: it is {state_of(approval)}.")
    return approval


def settle(connection: Connection, approval: Row, state: str, note: str = "", covered_by: Sequence[str] = ()) -> None:
    answer = {"state": state, "note": note, "covered_by": list(covered_by)}
    erased: dict[str, Any] = {"preview": "", "mail_text": None, "picture": None}
    erased["consequence"] = approval.consequence and {"summary": approval.consequence["summary"]}
    update_row(connection, approvals, approval, **answer, **erased, settle_time=now())
    details = {name: getattr(approval, name) for name in ("run_id", "action", "account")}
    details |= {"targets": targets_of(approval)} | ({"edited": True} if approval.edited_text else {})
    details |= {"grant_ids": list(covered_by)} if covered_by else {}
    details |= {"approver": approval.denied_by} if approval.denied_by else {}
    referrals.withdraw(connection, approval)
    chain.append(connection, approval.owner, "approval", {"event": state, "approval_id": approval.id} | details)
    settled = ApprovalSettled(approval_id=approval.id, run_id=approval.run_id, state=from_word(ApprovalState, state))
    emit(connection, approval.owner, approval_settled=settled)


def approve(connection: Connection, approval: Row, scope: str, duration: timedelta | None, widen: Sequence[str]) -> Row:
    """Returns the grant that the yes creates."""
    assert not referrals.still_needed(approval)
    scope = approval.scopes[0] if scope == "once" else scope  # a plain yes is the narrowest on offer
    if scope not in approval.scopes:
        offered = ", ".join(approval.scopes)
        raise HousekeyError(f"The approval {approval.id} cannot have the scope {scope}; it offers: {offered}.")
    run, is_for_links = get_run(connection, approval.owner, approval.run_id), approval.action == link_limit.ACTION
    scope = "task" if is_for_links and scope == "once" else scope  # or the very next link would ask again
    if run.ended and (scope == "task" or (scope == "session" and run.kind == "exec")):
        lasting = "always" if is_for_links else "once or always"
        raise StateError(f"The run of {approval.id} has ended, so that scope would cover nothing; use {lasting}.")
    if widen and approval.action in (link_limit.ACTION, "web.research"):
        raise HousekeyError(f"A grant for {approval.action} cannot be widened.")
    subtargets = [*approval.branches, *approval.people]
    exact = approval.targets if scope == "once" else narrowest_grant(approval.targets, subtargets)
    targets = checked_patterns(widen, approval.action) if widen else exact
    if widen and scope == "once":
        raise HousekeyError("A once grant is for one request, so it cannot be widened; choose a scope.")
    if widen and (missed := left_out(targets, approval.targets, subtargets)):
        raise HousekeyError(f"The wider targets leave out {missed[0]}, which this request needs.")
    scope_ids = {"once": approval.digest, "task": run.id, "session": run.conversation_id, "routine": run.routine_id}
    if is_for_links and run.parent_id:  # a task's children share its limit
        scope_ids["task"] = run.parent_id
    duration = duration or (_ONCE_LIFETIME if scope == "once" else None)
    settle(connection, approval, "approved")
    return create_grant(
        connection,
        approval.owner,
        action=approval.action,
        targets=targets,
        wildcards=bool(widen),
        account=approval.account,
        scope=scope,
        scope_id=scope_ids.get(scope, ""),
        routine_revision=run.routine_revision if scope == "routine" else 0,
        approval_id=approval.id,
        seconded=approval.approvers,
        expire_time=now() + duration if duration else None,
    )


def edit_mail(connection: Connection, approval: Row, text: str) -> Row:
    if approval.approvers:
        raise HousekeyError(
            f"The approval {approval.id} needs a second person, so it cannot be edited; ask for changes."
        )
    if approval.mail_text is None:
        raise HousekeyError(f"The approval {approval.id} is not for a mail with one plain text; ask for changes.")
    # Browsers and editors change line ends, and that is no edit.
    text = re.sub(r"\r\n?", "\n", text)
    if text.rstrip() == approval.mail_text.replace("\r", "\n").rstrip():
        return approval
    return update_row(connection, approvals, approval, edited_text=checked_text(text, "text", MAX_PREVIEW_CHARACTERS))


def end_holds_beside(connection: Connection, approval: Row) -> list[str]:
    """The agent hears of an answer only once its whole step has ended. Returns the approvals that no longer hold it."""
    if get_run(connection, approval.owner, approval.run_id).kind == "exec":
        return []
    are_beside = (approvals.c.owner == approval.owner) & (approvals.c.run_id == approval.run_id) & is_pending()
    ending = approvals.update().where(are_beside).values(hold_ended=True)
    return list(connection.execute(ending.returning(approvals.c.id)).scalars())


def take_yes(
    connection: Connection, run: Row, digest: str, action: str, targets: Sequence[str], grants: list[dict[str, Any]]
) -> Row | None:
    """The approval that a request carries out as it passes under these grants. Each is carried out once."""
    query = rows_of(approvals, run.owner)
    if once := next((each for each in grants if each["scope"] == "once"), None):
        found = connection.execute(query.filter_by(id=once["approval_id"])).first()
    else:
        # An exec that is run again is another run.
        is_ours = (approvals.c.run_id == run.id) | approvals.c.id.in_([each["approval_id"] for each in grants])
        waiting = connection.execute(query.where(is_ours).filter_by(state="approved", action=action, is_used=False))
        # Under a standing grant, the verdict may come before the body, and so with no digest.
        found = next(
            (row for row in waiting.all() if row.targets == list(targets) and digest in ("", row.digest)), None
        )
    return found and update_row(connection, approvals, found, is_used=True)


def mark_delivered(connection: Connection, run_id: str, approval_id: str) -> None:
    connection.execute(_DELIVER, {"which": approval_id, "run": run_id})
