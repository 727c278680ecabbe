"""Approvals that a rule sends on to a second person, once their owner has said yes.

These are system queries: such an approval is its approvers' to see too, for as long as it waits for them.
"""

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.bus.outbox import emit
from housekey.common.database.engine import Row, update_row
from housekey.common.errors import StateError
from housekey.sentinel.audit import chain
from housekey.sentinel.permissions.groups import groups_of
from housekey.sentinel.policy.rules import GROUP_PREFIX
from housekey.sentinel.tables import approvals, memberships, referrals
from housekey.v1.events_pb2 import ApprovalReferred

# For each list of approvers. The others find it among their approvals.
_MAX_TOLD = 50


def _open_lists(approval: Row) -> list[list[str]]:
    seconds = approval.seconds or [""] * len(approval.approvers)
    return [choices for choices, who in zip(approval.approvers, seconds, strict=True) if not who]


def still_needed(approval: Row) -> list[str]:
    return [" or ".join(choices) for choices in _open_lists(approval)]


def seconders(approval: Row) -> list[str]:
    return sorted(set(approval.seconds) - {""})


def waits_for(user: str) -> sa.ColumnElement[bool]:
    """By the groups that they are in now, and never their own."""
    groups = sa.select(sa.literal(GROUP_PREFIX) + memberships.c.name).where(memberships.c.owner == user)
    names = sa.union_all(sa.select(sa.cast(sa.literal(user), sa.Text)), groups)
    theirs = sa.select(referrals.c.approval_id).where(referrals.c.approver.in_(names), referrals.c.owner != user)
    return approvals.c.id.in_(theirs)


def withdraw(connection: Connection, approval: Row) -> None:
    if approval.seconds:
        connection.execute(referrals.delete().filter_by(owner=approval.owner, approval_id=approval.id))


def take_yes_of(connection: Connection, approval: Row, user: str) -> Row:
    """The owner's refers it. An approver's counts for each list that has them."""
    if user == approval.owner and approval.seconds:
        return approval
    if user == approval.owner:
        seconds, details = [""] * len(approval.approvers), {"event": "referred", "approvers": still_needed(approval)}
        _tell_approvers(connection, approval)
    else:
        names = {user, *(GROUP_PREFIX + each for each in groups_of(connection, user))}
        lists = zip(approval.approvers, approval.seconds, strict=True)
        seconds = [who or (user if names & set(choices) else "") for choices, who in lists]
        details = {"event": "seconded", "approver": user}
    withdraw(connection, approval)
    approval = update_row(connection, approvals, approval, seconds=seconds)
    for name in {name for choices in _open_lists(approval) for name in choices}:
        connection.execute(referrals.insert(), {"owner": approval.owner, "approval_id": approval.id, "approver": name})
    about = {"approval_id": approval.id, "run_id": approval.run_id, "action": approval.action}
    chain.append(connection, approval.owner, "approval", about | {"targets": approval.targets} | details)
    return approval


def _tell_approvers(connection: Connection, approval: Row) -> None:
    told = set[str]()
    for choices in approval.approvers:
        groups = [each.removeprefix(GROUP_PREFIX) for each in choices if each.startswith(GROUP_PREFIX)]
        members = sa.select(memberships.c.owner).where(memberships.c.name.in_(groups)).limit(_MAX_TOLD + 1)
        people = {
            *connection.scalars(members.distinct()),
            *(each for each in choices if not each.startswith(GROUP_PREFIX)),
        }
        if not (others := sorted(people - {approval.owner})):
            raise StateError(f"It needs the yes of {' or '.join(choices)}, and that is nobody else. Tell the operator.")
        told.update(others[:_MAX_TOLD])
    referred = ApprovalReferred(approval_id=approval.id, user=approval.owner, action=approval.action)
    for user in sorted(told):
        emit(connection, user, approval_referred=referred)


def record_for_approver(user: str, approval: Row, event: str, connection: Connection) -> None:
    """It outlasts the owner's deletion, so it has nothing of the request."""
    details = {"event": event, "approval_id": approval.id, "action": approval.action, "targets": [approval.owner]}
    chain.append(connection, user, "approval", details)
