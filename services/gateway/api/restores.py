"""The one confirmation that a restore waits for, when it cannot tell what was taken back after its backup.

A restore is the whole installation's, so these are system queries.
"""

from collections import defaultdict
from datetime import datetime
from functools import partial

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, insert_row
from housekey.common.errors import StateError
from housekey.common.home import FIRST_USER, SYSTEM_OWNER
from housekey.common.rpc.clients import Peers
from housekey.common.rpc.messages import build
from housekey.common.rpc.server import Call, current_owner, require_first_user
from housekey.common.times import now
from housekey.gateway.channels.outgoing import note_work
from housekey.gateway.restoring import HELD_TABLES, waiting_since
from housekey.gateway.tables import channels, notices, pairings, restores, users
from housekey.user_data.restores import count_held
from housekey.v1 import restores_pb2 as pb
from housekey.v1.restores_pb2_grpc import HeldGrantServiceStub, RestoreServiceServicer


def _release(backup_time: datetime, connection: Connection) -> None:
    if not connection.execute(restores.delete()).rowcount:
        return
    for table in HELD_TABLES:
        connection.execute(table.update().where(table.c.held).values(held=False))
    suspended = sa.select(users.c.owner).where(users.c.access_end_time <= now())
    connection.execute(pairings.update().where(pairings.c.owner.in_(suspended)).values(held=True))
    text = (
        f"Housekey was restored from a backup of {backup_time:%Y-%m-%d %H:%M} UTC. If you revoked a grant, "
        "a delegation, a token or a paired chat after that, or forgot a memory, check that it is gone."
    )
    for owner in connection.scalars(sa.select(users.c.owner)).all():
        insert_row(connection, notices, owner=owner, kind="restore", text=text)
    note_work(connection, *connection.scalars(sa.select(channels.c.id)))


class RestoreApi(RestoreServiceServicer):
    def __init__(self, database: Database, peers: Peers) -> None:
        self._database, self._peers, self._sentinel = database, peers, HeldGrantServiceStub(peers.to("sentinel"))

    async def GetRestore(self, request: pb.GetRestoreRequest, context: Call) -> pb.GetRestoreResponse:
        backup_time = await self._database.look_up(waiting_since)
        return pb.GetRestoreResponse(restore=await self._describe(backup_time) if backup_time else None)

    async def ConfirmRestore(self, request: pb.ConfirmRestoreRequest, context: Call) -> pb.ConfirmRestoreResponse:
        require_first_user("confirm a restore")
        if (backup_time := await self._database.look_up(waiting_since)) is None:
            raise StateError("No restore waits for a confirmation.")
        restore = await self._describe(backup_time)
        # Sentinel first, so that the restore still waits if that fails.
        await self._sentinel.ReleaseHeldGrants(pb.ReleaseHeldGrantsRequest(), **self._peers.as_owner(FIRST_USER))
        await self._database.write(SYSTEM_OWNER, partial(_release, backup_time))
        return pb.ConfirmRestoreResponse(restore=restore)

    async def _describe(self, backup_time: datetime) -> pb.Restore:
        caller, by_user = current_owner(), defaultdict[str, pb.HeldAccess](pb.HeldAccess)
        counted = await self._sentinel.CountHeldGrants(pb.CountHeldGrantsRequest(), **self._peers.as_owner(caller))
        for each in (*counted.held, *await self._database.read(partial(count_held, HELD_TABLES))):
            if caller in (FIRST_USER, each.id):
                by_user[each.id].MergeFrom(each)
        return build(pb.Restore, {"backup_time": backup_time, "held": [by_user[name] for name in sorted(by_user)]})
