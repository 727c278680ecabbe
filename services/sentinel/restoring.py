"""Sentinel's part in a restore. These are system queries."""

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import insert_row
from housekey.sentinel import tables
from housekey.sentinel.audit import chain
from housekey.sentinel.permissions import delegations
from housekey.sentinel.permissions.grants import end_grants
from housekey.sentinel.permissions.groups import groups_of, set_groups
from housekey.sentinel.permissions.restores import hold_grants
from housekey.sentinel.tables import grants
from housekey.user_data.restores import Restoring, delete_gone, gone, without_position

__all__ = ["RESTORING", "carry_groups", "hold_grants"]

_WHY = "ended before a restore"


def _carry_removals(present: Connection, copy: Connection) -> None:
    for grant in gone(present, copy, tables.grants):
        end_grants(copy, grant.owner, _WHY, tables.grants.c.id == grant.id)
    for loan in delete_gone(present, copy, tables.delegations):
        for party in (loan.owner, loan.borrower):
            delegations.record(loan, _WHY, party, copy)
    # To mark a target as sensitive takes back its grants. To unmark one as your own takes back what that allowed.
    key, owners = ("owner", "target", "kind"), set(copy.scalars(sa.select(tables.audit_heads.c.owner)))
    for mark in delete_gone(present, copy, tables.marks, *key):
        chain.append(copy, mark.owner, "mark", {"event": "removed", "targets": [mark.target]})
    for mark in gone(copy, present, tables.marks, *key):
        if mark.kind == "sensitive" and mark.owner in owners:
            insert_row(copy, tables.marks, **without_position(mark))
            chain.append(copy, mark.owner, "mark", {"event": mark.kind, "targets": [mark.target]})


def carry_groups(users: list[str], present: Connection, copy: Connection) -> None:
    """Joining a group and leaving one can each take something away. Sentinel may not know all the copy's users."""
    for user in users:
        set_groups(copy, user, groups_of(present, user))


def _void_once_grants(connection: Connection) -> int:
    is_once = grants.c.scope == "once"
    owners = connection.scalars(sa.select(grants.c.owner).where(is_once).distinct()).all()
    return sum(len(end_grants(connection, owner, "voided by a restore", is_once)) for owner in owners)


RESTORING = Restoring(tables.metadata, _carry_removals, hold_back=_void_once_grants)
