"""Which process works on which run. A worker holds its runs, and their conversations, while its heart beats.

The clock decides only when a run is taken away. What fences its former worker is the name on the run's row, which
`Journal.change` checks in each transaction, and the attempt's number, which Sentinel and authd check.
"""

import secrets
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.tables import IS_CLAIMED, IS_STILL_DUE, runs, workers
from housekey.common.database.engine import Database, Row, insert_row
from housekey.common.errors import StateError
from housekey.common.home import SYSTEM_OWNER
from housekey.common.times import now

BEAT_SECONDS = 1
LEASE = timedelta(seconds=15)
_IS_OURS = sa.select(runs.c.id).where(runs.c.id == sa.bindparam("id"), runs.c.worker == sa.bindparam("worker"))


class LeaseLostError(StateError):
    pass


class Leases:
    def __init__(self, database: Database) -> None:
        self._database, self.worker = database, secrets.token_hex(8)
        # The runs that this process believes to be its own.
        self.held: set[str] = set()

    async def beat(self) -> None:
        def beat(connection: Connection) -> None:
            connection.execute(
                workers.delete().where((workers.c.id == self.worker) | (workers.c.lease_time < now() - 100 * LEASE))
            )
            insert_row(connection, workers, owner=SYSTEM_OWNER, id=self.worker, lease_time=now() + LEASE)

        # Under a lock of its own, so that no stalled replica can hold it up.
        await self._database.write(f"worker {self.worker}", beat)

    async def claim(self, run: Row) -> Row | None:
        """Returns the whole run, unless it is no longer due or its conversation is taken."""
        rival = sa.select(runs.c.position).where(sa.text(IS_CLAIMED), runs.c.conversation_id == run.conversation_id)
        claiming = (
            runs.update().where(runs.c.id == run.id, sa.text(IS_STILL_DUE)).values(worker=self.worker, wait_reason="")
        )

        def claim(connection: Connection) -> Row | None:
            if connection.execute(rival.limit(1)).first():
                return None
            return connection.execute(claiming.returning(runs)).first()

        return await self._database.write(run.owner, claim)

    async def give_up(self, run: Row) -> None:
        self.held.discard(run.id)
        freeing = runs.update().where(runs.c.id == run.id, runs.c.worker == self.worker).values(worker="")
        await self._database.execute(run.owner, freeing)

    def require(self, connection: Connection, run: Row) -> None:
        if run.id in self.held and not connection.execute(_IS_OURS, {"id": run.id, "worker": self.worker}).first():
            raise LeaseLostError(f"Another replica has taken over {run.id}.")

    async def lapsed(self) -> list[Row]:
        """The runs whose worker is silent, and those that a failed write has left in our name."""
        alive = sa.select(workers.c.id).where(workers.c.lease_time > now(), workers.c.id != self.worker)
        # A system query: the queue crosses owners.
        claims = sa.select(runs.c.id, runs.c.owner, runs.c.worker, runs.c.attempt).where(sa.text(IS_CLAIMED))
        query = claims.where(runs.c.worker.not_in(alive))
        return [run for run in await self._database.all(query) if run.id not in self.held]

    async def no_longer_ours(self) -> list[str]:
        """Taken away, or cancelled through another replica."""
        run_ids = list(self.held)
        is_over = (runs.c.worker != self.worker) | (runs.c.state == "cancelled")
        rows = await self._database.all(sa.select(runs.c.id).where(runs.c.id.in_(run_ids), is_over)) if run_ids else []
        return [row.id for row in rows]
