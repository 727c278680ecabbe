"""Who is suspended, so that nothing runs in their name. Each change of a user's standing goes on record."""

from datetime import UTC

from sqlalchemy.engine import Connection

from housekey.common.bus.outbox import emit
from housekey.common.database.engine import insert_row, rows_of
from housekey.sentinel.audit import chain
from housekey.sentinel.tables import delegations, standings
from housekey.v1.events_pb2 import GrantRevoked, UserSuspended
from housekey.v1.household_pb2 import SetStandingRequest

SUSPENDED = "The sign-in provider no longer vouches for this user, so nothing runs in their name."
# For each part of a standing, what the audit log calls its end and its start.
_EVENTS = {
    "subject": ("unbound", "bound"),
    "is_operator": ("operator-ended", "made-operator"),
    "is_suspended": ("resumed", "suspended"),
}


def is_suspended(connection: Connection, user: str) -> bool:
    return bool(connection.execute(rows_of(standings, user).filter_by(is_suspended=True)).first())


def set_standing(owner: str, wanted: SetStandingRequest, connection: Connection) -> None:
    known, read_time = connection.execute(rows_of(standings, owner)).first(), wanted.read_time.ToDatetime(UTC)
    if known and known.read_time > read_time:
        return
    values = {name: getattr(wanted, name) for name in _EVENTS}
    changed = [name for name in _EVENTS if values[name] != getattr(known or SetStandingRequest(), name)]
    connection.execute(standings.delete().filter_by(owner=owner))
    insert_row(connection, standings, owner=owner, read_time=read_time, **values)
    for name in changed:
        details = {"event": _EVENTS[name][bool(values[name])], "targets": [owner], "subject": wanted.subject}
        chain.append(connection, owner, "user", details)
    if "is_suspended" in changed and wanted.is_suspended:
        emit(connection, owner, user_suspended=UserSuspended())
        for loan in connection.execute(rows_of(delegations, owner)).all():  # which closes the borrower's streams
            emit(connection, loan.borrower, grant_revoked=GrantRevoked(grant_id=loan.id))
