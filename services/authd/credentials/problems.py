"""Tells the owner, and through them the agent, that a credential does not work and how to mend it."""

from datetime import timedelta

from sqlalchemy.engine import Connection

from housekey.authd.tables import connections
from housekey.authd.vault.store import account_of
from housekey.common.bus.outbox import emit
from housekey.common.database.engine import Row, update_row
from housekey.common.home import FIRST_USER, SYSTEM_OWNER
from housekey.common.proxy_client.system_runs import TRIAL_PREFIX
from housekey.common.times import now
from housekey.v1.events_pb2 import ConnectionFailed

# One route may answer 401 while others work, and a sandbox could alternate between them.
_QUIET_FOR = timedelta(days=1)


def advice_for(row: Row, what_happened: str) -> str:
    if row.account.startswith(TRIAL_PREFIX):
        return f"The credential {what_happened}."
    account = account_of(row)
    if row.owner == SYSTEM_OWNER:
        return f"The key of the shared {account} {what_happened}; the operator must replace it."
    is_kept_elsewhere = row.kind in ("file", "vault")
    how = f"by replacing it in its {row.kind}, or " if is_kept_elsewhere else ""
    return (
        f"The credential for {account} {what_happened}; the owner can mend that {how}with `{account.connect_command}`."
    )


def report_problem(connection: Connection, row: Row, what_happened: str, is_final: bool = False) -> None:
    advice = advice_for(row, what_happened)
    is_news = is_final or row.problem_time is None or row.problem_time + _QUIET_FOR < now()
    update_row(connection, connections, row, problem=advice, problem_time=now() if is_news else row.problem_time)
    # Whoever is trying a chat app's new token gets the answer at once.
    if is_news and not row.account.startswith(TRIAL_PREFIX):
        failed = ConnectionFailed(connection_id=row.id, connector=row.connector, account=row.account, advice=advice)
        emit(connection, FIRST_USER if row.owner == SYSTEM_OWNER else row.owner, connection_failed=failed)
