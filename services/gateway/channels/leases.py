"""Which replica of the gateway holds which channel. Each comes to hold an equal share. These are system queries."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Row, count_rows
from housekey.common.home import SYSTEM_OWNER
from housekey.gateway.tables import IS_DUE, IS_QUEUED, channels, holders, incoming, outgoing

LEASE = timedelta(seconds=30)
# In one round. Thousands that started together would all time out, and hold up the renewal of their leases.
MOVED_AT_ONCE = 50
WITH_WORK = sa.union(
    sa.select(incoming.c.channel_id).where(sa.text(IS_DUE)), sa.select(outgoing.c.channel_id).where(sa.text(IS_QUEUED))
)


def claim_all(holder: str, moment: datetime, connection: Connection) -> tuple[list[Row], list[str]]:
    """For a gateway that has no replicas."""
    connection.execute(channels.update().where(channels.c.holder != holder).values(holder=holder, start_time=moment))
    return list(connection.execute(sa.select(channels))), []


def claim_share(holder: str, moment: datetime, connection: Connection) -> tuple[list[Row], list[str]]:
    """Returns the channels to work on, and the ids of those to stop and then `release`."""
    connection.execute(holders.delete().where((holders.c.name == holder) | (holders.c.lease_time <= moment)))
    connection.execute(holders.insert(), {"owner": SYSTEM_OWNER, "name": holder, "lease_time": moment + LEASE})
    share = math.ceil(count_rows(connection, sa.select(channels.c.id)) / count_rows(connection, sa.select(holders)))
    renewing = channels.update().values(lease_time=moment + LEASE).returning(channels)
    held = list(connection.execute(renewing.where(channels.c.holder == holder)))
    some = sa.select(channels.c.id).limit(min(abs(share - len(held)), MOVED_AT_ONCE))
    if len(held) < share:
        free = some.where((channels.c.lease_time <= moment) | (channels.c.holder == ""))
        # A shared one first, since many people wait for it.
        free = free.order_by(channels.c.is_shared.desc(), channels.c.position)
        taking = renewing.where(channels.c.id.in_(connection.scalars(free).all()))
        return [*held, *connection.execute(taking.values(holder=holder, start_time=moment))], []
    # A message that is cut off as it leaves is not sent again, so only quiet channels move.
    is_sending = sa.exists().where(outgoing.c.channel_id == channels.c.id, outgoing.c.state == "sending")
    quiet = some.where(channels.c.holder == holder, ~channels.c.is_shared, channels.c.id.not_in(WITH_WORK), ~is_sending)
    spare = list(connection.scalars(quiet)) if len(held) > share else []
    return [channel for channel in held if channel.id not in spare], spare


def release(holder: str, ids: Sequence[str], connection: Connection) -> None:
    """So that another replica need not wait for their leases to end."""
    connection.execute(channels.update().where(channels.c.holder == holder, channels.c.id.in_(ids)).values(holder=""))


def leave(holder: str, connection: Connection) -> None:
    connection.execute(holders.delete().where(holders.c.name == holder))
    connection.execute(channels.update().where(channels.c.holder == holder).values(holder=""))
