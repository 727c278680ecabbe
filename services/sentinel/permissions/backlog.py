"""The metrics of approvals that wait."""

import asyncio

import sqlalchemy as sa

from housekey.common.database.engine import Database
from housekey.common.telemetry import metrics
from housekey.common.times import now
from housekey.sentinel.tables import approvals

_SECONDS = 15
_PENDING = metrics.Gauge("approvals_pending", "The approvals that wait, in the whole installation.")
_OLDEST = metrics.Gauge("approvals_oldest_seconds", "How long the oldest of them has waited.")


async def measure_regularly(database: Database) -> None:
    # A system query: it reads only a count and a time.
    query = sa.select(sa.func.count(), sa.func.min(approvals.c.create_time)).where(approvals.c.state == "pending")
    while True:
        ((count, oldest),) = await database.all(query)
        _PENDING.set(count)
        _OLDEST.set((now() - oldest).total_seconds() if oldest else 0)
        await asyncio.sleep(_SECONDS)
