"""The groups that users are in, which rules and Rego may name."""

from collections.abc import Iterable
from functools import partial

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database
from housekey.common.errors import HousekeyError
from housekey.common.home import MAX_GROUPS
from housekey.common.rpc.server import Call, current_owner, require_operator
from housekey.sentinel.audit import chain
from housekey.sentinel.permissions.standings import set_standing
from housekey.sentinel.tables import memberships
from housekey.v1 import household_pb2 as pb
from housekey.v1.household_pb2_grpc import MembershipServiceServicer
from housekey.v1.tokens_pb2 import User

_NAMES = (
    sa.select(memberships.c.name).where(memberships.c.owner == sa.bindparam("whose")).order_by(memberships.c.position)
)


def groups_of(connection: Connection, owner: str) -> list[str]:
    return list(connection.scalars(_NAMES, {"whose": owner}))


def _checked(written: Iterable[str]) -> list[str]:
    names = sorted({" ".join(name.lower().split()) for each in written for name in each.split(",")} - {""})
    if wrong := next((name for name in names if len(name) > 200 or "*" in name or not name.isprintable()), None):
        raise HousekeyError(f"{wrong[:100]!r} is no name for a group: it may have 200 characters, and no *.")
    if len(names) > MAX_GROUPS:
        raise HousekeyError(f"A user may be in {MAX_GROUPS} groups.")
    return names


def set_groups(connection: Connection, owner: str, names: list[str]) -> None:
    if names != groups_of(connection, owner):
        connection.execute(memberships.delete().where(memberships.c.owner == owner))
        if names:
            connection.execute(memberships.insert(), [{"owner": owner, "name": name} for name in names])
        chain.append(connection, owner, "user", {"event": "groups-set", "targets": [owner], "groups": names})


class MembershipApi(MembershipServiceServicer):
    def __init__(self, database: Database) -> None:
        self._database = database

    async def SetMemberships(self, request: pb.SetMembershipsRequest, context: Call) -> pb.SetMembershipsResponse:
        owner, names = current_owner(), _checked(request.groups)
        await self._database.write(owner, partial(set_groups, owner=owner, names=names))
        return pb.SetMembershipsResponse(groups=names)

    async def SetStanding(self, request: pb.SetStandingRequest, context: Call) -> pb.SetStandingResponse:
        await self._database.write(current_owner(), partial(set_standing, current_owner(), request))
        return pb.SetStandingResponse()

    async def GetMemberships(self, request: pb.GetMembershipsRequest, context: Call) -> pb.GetMembershipsResponse:
        require_operator("see users' groups")
        # A system query.
        found = (
            sa.select(memberships).where(memberships.c.owner.in_(list(request.users))).order_by(memberships.c.position)
        )
        users = {name: User(id=name) for name in request.users}
        for row in await self._database.all(found):
            users[row.owner].groups.append(row.name)
        return pb.GetMembershipsResponse(users=users.values())
