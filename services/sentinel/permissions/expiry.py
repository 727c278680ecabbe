"""Records what has run out. Nothing depends on it being prompt: every reader checks the time itself."""

import asyncio
from datetime import timedelta
from functools import partial

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.bus.outbox import emit
from housekey.common.database.engine import Database, rows_of
from housekey.common.times import now
from housekey.sentinel.audit import polls
from housekey.sentinel.audit.chain import erase_details, owners_with_details
from housekey.sentinel.permissions.approvals import settle
from housekey.sentinel.permissions.delegations import end as end_delegations
from housekey.sentinel.permissions.grants import end_grants
from housekey.sentinel.permissions.suggestions import WINDOW
from housekey.sentinel.tables import approvals, delegations, grants, poll_counts
from housekey.v1.events_pb2 import GrantRevoked

_SWEEP_SECONDS = 5
_ERASE_SECONDS = 3600


def expire(owner: str, connection: Connection) -> None:
    overdue = rows_of(approvals, owner).where(approvals.c.state == "pending", approvals.c.expire_time <= now())
    for approval in connection.execute(overdue).all():
        settle(connection, approval, "expired")
    for grant in end_grants(connection, owner, "expired", grants.c.expire_time <= now()):
        emit(connection, owner, grant_revoked=GrantRevoked(grant_id=grant.id))  # which closes its streams


def forget_old(owner: str, keep: timedelta, connection: Connection) -> None:
    polls.close(connection, owner, now() - polls.PERIOD)
    erase_details(connection, owner, now() - keep)
    connection.execute(approvals.delete().where(approvals.c.owner == owner, approvals.c.settle_time < now() - WINDOW))


async def expire_regularly(database: Database) -> None:
    while True:
        # System queries: they cross owners, and read only who has something overdue.
        with_approvals = sa.select(approvals.c.owner).filter_by(state="pending").where(approvals.c.expire_time <= now())
        with_grants = sa.select(grants.c.owner).where(grants.c.expire_time <= now())
        for row in await database.all(sa.select(sa.union(with_approvals, with_grants).subquery())):
            await database.write(row.owner, partial(expire, row.owner))
        await end_delegations(database, sa.select(delegations).where(delegations.c.expire_time <= now()), "expired")
        await asyncio.sleep(_SWEEP_SECONDS)


async def forget_all_old(database: Database, keep: timedelta) -> None:
    # System queries: they cross owners, and read only who has something that old.
    owners = sa.union(
        sa.select(poll_counts.c.owner).where(poll_counts.c.create_time < now() - polls.PERIOD),
        owners_with_details(before=now() - keep),
        sa.select(approvals.c.owner).where(approvals.c.settle_time < now() - WINDOW),
    )
    for row in await database.all(sa.select(owners.subquery())):
        await database.write(row.owner, partial(forget_old, row.owner, keep))


async def forget_regularly(database: Database, keep: timedelta) -> None:
    while True:
        await forget_all_old(database, keep)
        await asyncio.sleep(_ERASE_SECONDS)
