"""One user's permission for another to use a connection. A row's owner is its lender.

To its borrower, the account `default` of the user `ana` is named `ana/default`. No account's own name has a slash.
"""

from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.bus.outbox import emit
from housekey.common.database.engine import Database, Query, Row, rows_of
from housekey.common.times import now
from housekey.sentinel.audit import chain
from housekey.sentinel.decision.cases import Case
from housekey.sentinel.naming.routes import fits
from housekey.sentinel.permissions.standings import is_suspended
from housekey.sentinel.tables import delegations, marks
from housekey.v1.events_pb2 import GrantRevoked


def in_force(user: str) -> Query:
    # A system query: a delegation is its borrower's to see too.
    is_party = (delegations.c.owner == user) | (delegations.c.borrower == user)
    return sa.select(delegations).where(is_party, delegations.c.expire_time > now())


def covering(connection: Connection, borrower: str, case: Case) -> Row | None:
    """The one that covers all that the request might be."""
    action, account = case.action, case.account.partition("/")[2]
    query = in_force(borrower).filter_by(owner=case.lender, borrower=borrower, connector=action.connector)
    query = query.filter_by(account=account, held=False).order_by(delegations.c.position)
    needed = {action.name, *action.could_be}
    return next((row for row in connection.execute(query).all() if needed <= set(row.actions)), None)


def objection_to_borrowing(connection: Connection, borrower: str, case: Case) -> str:
    action, lender = case.action, case.lender
    if not lender:
        return ""
    if covering(connection, borrower, case) is None:
        return f"{lender} has not delegated {action.name} on that connection, or the delegation has ended."
    if is_suspended(connection, lender):
        return f"{lender} is suspended, and so is what they have lent."
    # Each of these needs a fresh yes, which is the lender's to give.
    sensitive = connection.execute(rows_of(marks, lender).where(marks.c.kind == "sensitive")).all()
    is_marked = any(_touches(mark.target, case) for mark in sensitive)
    if is_marked or action.risk == "critical" or action.unclear:
        return only_the_lender(lender)
    return ""


def only_the_lender(lender: str) -> str:
    return f"Only {lender} can decide on this request, so no delegation covers it."


def _touches(pattern: str, case: Case) -> bool:
    """As `touches` in patterns.rego, which is given only the borrower's marks."""
    action, (place, _, rest) = case.action, pattern.partition("#")
    if any(fits(pattern, each) for each in (*action.targets, case.request.http.host)):
        return True
    if rest and fits(place, action.targets[0]):
        return bool(action.unlisted) or any(fits(rest, each) for each in (*action.branches, *action.people))
    may_be_unlisted = action.unlisted == "people" and "/" not in pattern
    return "@" in pattern and (may_be_unlisted or any(fits(pattern, each) for each in action.people))


def on_record(row: Row) -> dict[str, Any]:
    return {
        "delegation_id": row.id,
        "lender": row.owner,
        "borrower": row.borrower,
        "credential": f"{row.connector}/{row.account}",
    }


def record(row: Row, event: str, user: str, connection: Connection) -> None:
    details = {"event": event, "actions": row.actions, "expire_time": row.expire_time.isoformat()}
    chain.append(connection, user, "delegation", on_record(row) | details)


async def end(database: Database, query: Query, why: str) -> int:
    """Each chain is written under its owner's lock. The borrower's streams close as they do for a grant."""

    def take_back(row: Row, connection: Connection) -> bool:
        if is_ours := bool(connection.execute(delegations.delete().where(delegations.c.id == row.id)).rowcount):
            record(row, why, row.owner, connection)
            emit(connection, row.borrower, grant_revoked=GrantRevoked(grant_id=row.id))
        return is_ours

    rows = await database.all(query)
    for row in rows:
        if await database.write(row.owner, partial(take_back, row)):
            await database.write(row.borrower, partial(record, row, why, row.borrower))
    return len(rows)
