"""Grants and delegations that a restore brought back, and that count only once the operator has confirmed it.

A restore is the whole installation's, so these are system queries.
"""

from functools import partial

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database
from housekey.common.rpc.server import Call, require_first_user
from housekey.sentinel.audit import chain
from housekey.sentinel.permissions.coverage import Coverage
from housekey.sentinel.tables import delegations, grants
from housekey.user_data.restores import count_held
from housekey.v1 import restores_pb2 as pb
from housekey.v1.restores_pb2_grpc import HeldGrantServiceServicer

_TABLES = (grants, delegations)


def hold_grants(connection: Connection) -> int:
    owners = connection.scalars(sa.union(*(sa.select(table.c.owner) for table in _TABLES))).all()
    for owner in owners:
        _set_held(owner, True, connection)
    return len(owners)


def _set_held(owner: str, held: bool, connection: Connection) -> None:
    changes = (table.update().filter_by(owner=owner, held=not held).values(held=held) for table in _TABLES)
    if sum(connection.execute(change).rowcount for change in changes):
        chain.append(connection, owner, "restore", {"event": "held" if held else "confirmed"})


class HeldGrantApi(HeldGrantServiceServicer):
    def __init__(self, database: Database, coverage: Coverage) -> None:
        self._database, self._coverage = database, coverage

    async def CountHeldGrants(self, request: pb.CountHeldGrantsRequest, context: Call) -> pb.CountHeldGrantsResponse:
        return pb.CountHeldGrantsResponse(held=await self._database.read(partial(count_held, _TABLES)))

    async def ReleaseHeldGrants(
        self, request: pb.ReleaseHeldGrantsRequest, context: Call
    ) -> pb.ReleaseHeldGrantsResponse:
        require_first_user("confirm a restore")
        for owner in {each.id for each in await self._database.read(partial(count_held, _TABLES))}:
            await self._database.write(owner, partial(_set_held, owner, False))
            await self._coverage.settle(owner)
        return pb.ReleaseHeldGrantsResponse()
