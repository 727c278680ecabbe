"""Acts on a change in a user's standing: as an operator, or with the sign-in provider."""

from collections.abc import Sequence
from functools import partial

from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, rows_of
from housekey.common.rpc.clients import Peers
from housekey.common.rpc.messages import build
from housekey.common.times import now
from housekey.gateway.channels.outgoing import note_work
from housekey.gateway.restoring import waiting_since
from housekey.gateway.tables import pairings, users
from housekey.gateway.users.accounts import has_lapsed, is_operator
from housekey.v1.household_pb2 import SetMembershipsRequest, SetStandingRequest
from housekey.v1.household_pb2_grpc import MembershipServiceStub


def _settle(name: str, connection: Connection) -> SetStandingRequest:
    user = connection.execute(rows_of(users, name)).one()
    if (is_held := has_lapsed(user)) or not waiting_since(connection):  # a restore holds chats too
        change = pairings.update().filter_by(owner=name, held=not is_held).values(held=is_held)
        note_work(connection, *connection.scalars(change.returning(pairings.c.channel_id)).all())
    standing = {"is_suspended": is_held, "is_operator": is_operator(user), "subject": user.subject}
    return build(SetStandingRequest, standing, read_time=now())


async def put_in_force(database: Database, peers: Peers, name: str, groups: Sequence[str] | None = None) -> None:
    """Tokens go by the user's row. This brings their chats and Sentinel in line with it, and is safe to repeat."""
    standing = await database.write(name, partial(_settle, name))
    sentinel, options = MembershipServiceStub(peers.to("sentinel")), peers.as_owner(name)
    if groups is not None:  # first, so that nothing resumes under the old ones
        await sentinel.SetMemberships(SetMembershipsRequest(groups=groups), **options)
    await sentinel.SetStanding(standing, **options)
