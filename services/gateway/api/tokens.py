import re
from datetime import timedelta
from functools import partial

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Row, insert_row, rows_of
from housekey.common.errors import HousekeyError, NotFoundError, RefusedError, StateError
from housekey.common.home import FIRST_USER, SYSTEM_OWNER
from housekey.common.rpc.messages import build, checked_text, storable
from housekey.common.rpc.server import Call, current_owner, require_first_user, require_operator
from housekey.common.service import Service
from housekey.common.times import now
from housekey.gateway.tables import tokens, users
from housekey.gateway.users.accounts import HOME_TOKEN, current_token, digest, has_lapsed, is_operator, new_secret
from housekey.gateway.users.deletion import Deletions
from housekey.gateway.users.revocation import require_unrevoked, retire, revoke
from housekey.gateway.users.scopes import checked_scopes
from housekey.gateway.users.sessions import create_link
from housekey.gateway.users.sso import bind
from housekey.gateway.users.standing import put_in_force
from housekey.gateway.users.zone import get_zone, set_zone
from housekey.v1 import tokens_pb2 as pb
from housekey.v1.household_pb2 import ChangeLimitsRequest, GetMembershipsRequest, SetMembershipsRequest
from housekey.v1.household_pb2_grpc import BudgetServiceStub, MembershipServiceStub
from housekey.v1.tokens_pb2_grpc import TokenServiceServicer, UserServiceServicer

MAX_TOKENS = 100
_MAX_SECONDS = 100 * 366 * 86400


def _message(row: Row) -> pb.Token:
    return build(pb.Token, row._mapping, user=row.owner)


def _checked_name(written: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.@_-]{0,63}", name := written.strip().lower()):
        raise HousekeyError("A user's name has up to 64 letters, digits and . @ - _, and starts with no sign.")
    return name


class TokenApi(TokenServiceServicer, UserServiceServicer):
    def __init__(self, service: Service, deletions: Deletions, origin: str) -> None:
        self._database, self._peers, self._deletions, self._origin = service.database, service.peers, deletions, origin
        self._sso = service.settings.sso

    async def CreateToken(self, request: pb.CreateTokenRequest, context: Call) -> pb.CreateTokenResponse:
        user, secret = await self._user(request.user), new_secret()
        if user != current_owner():
            require_first_user("make another user's token")
        name, scopes = checked_text(request.name, "token's name", 100).strip(), checked_scopes(request.scopes)
        maker = current_token()
        ends = [maker.expire_time]
        if request.HasField("duration"):
            if not 1 <= request.duration.seconds <= _MAX_SECONDS:
                raise HousekeyError("A token must last between one second and 100 years.")
            ends.append(now() + timedelta(seconds=request.duration.seconds))

        def create(connection: Connection) -> Row:
            retire(connection, (tokens.c.owner == user) & (tokens.c.expire_time <= now()))
            require_unrevoked(connection, maker)
            names = [row.name for row in connection.execute(rows_of(tokens, user))]
            if name in (*names, HOME_TOKEN):
                raise StateError(f"The name {name!r} is taken; revoke that token, or choose another name.")
            if len(names) >= MAX_TOKENS:
                raise StateError(f"A user may have {MAX_TOKENS} tokens; revoke one first.")
            values = {"name": name, "scopes": scopes, "expire_time": min(filter(None, ends), default=None)}
            return insert_row(connection, tokens, owner=user, digest=digest(secret), parent_id=maker.id, **values)

        return pb.CreateTokenResponse(token=_message(await self._database.write(user, create)), secret=secret)

    async def ListTokens(self, request: pb.ListTokensRequest, context: Call) -> pb.ListTokensResponse:
        query = rows_of(tokens, await self._user(request.user))
        rows, paging = await self._database.counted_page(query, request.page_size, request.page_token)
        return pb.ListTokensResponse(tokens=map(_message, rows), **paging)

    async def RevokeToken(self, request: pb.RevokeTokenRequest, context: Call) -> pb.RevokeTokenResponse:
        user, wanted, caller = await self._user(request.user), storable(request.token.strip()), current_token()
        if user == FIRST_USER:
            require_first_user(f"revoke the tokens of {FIRST_USER}")

        def end(connection: Connection) -> tuple[list[Row], list[Row]]:
            found = rows_of(tokens, user).where((tokens.c.id == wanted) | (tokens.c.name == wanted))
            if (row := connection.execute(found).first()) is None:
                raise NotFoundError("There is no token with that id or name; `housekey tokens list` shows them.")
            if row.name == HOME_TOKEN:
                raise StateError("That is the operator's own token; delete its file or Secret, and restart Housekey.")
            return revoke(connection, row, caller)

        others, pairings = await self._database.write(user, end)
        chats = [f"{each.owner}'s {each.kind} chat" for each in pairings]
        return pb.RevokeTokenResponse(tokens=map(_message, others), chats=chats)

    async def CreateUser(self, request: pb.CreateUserRequest, context: Call) -> pb.CreateUserResponse:
        require_operator("add users")
        name = _checked_name(request.id)

        def create(connection: Connection) -> Row:
            if name in (SYSTEM_OWNER, FIRST_USER) or connection.execute(rows_of(users, name)).first():
                raise StateError(f"The name {name!r} is taken.")
            return insert_row(connection, users, owner=name)

        return pb.CreateUserResponse(user=build(pb.User, (await self._database.write(name, create))._mapping, id=name))

    async def InviteUser(self, request: pb.InviteUserRequest, context: Call) -> pb.InviteUserResponse:
        require_operator("invite users")
        name, maker = _checked_name(request.id), current_token()
        if name in (SYSTEM_OWNER, FIRST_USER):
            raise StateError(f"The name {name!r} is taken. `housekey users link` signs you in.")

        def invite(connection: Connection) -> pb.SignInLink:
            if not connection.execute(rows_of(users, name)).first():
                insert_row(connection, users, owner=name)
            elif maker.owner != FIRST_USER:
                raise RefusedError(
                    f"{name} exists, and only {FIRST_USER} may make a link that signs in as another user."
                )
            return create_link(self._origin, name, maker, True, connection)

        return pb.InviteUserResponse(link=await self._database.write(name, invite))

    async def CreateSignInLink(self, request: pb.CreateSignInLinkRequest, context: Call) -> pb.CreateSignInLinkResponse:
        create = partial(create_link, self._origin, current_owner(), current_token(), False)
        return pb.CreateSignInLinkResponse(link=await self._database.write(current_owner(), create))

    async def ListUsers(self, request: pb.ListUsersRequest, context: Call) -> pb.ListUsersResponse:
        require_operator("list users")
        # A system query: it reads only who they are.
        rows, paging = await self._database.counted_page(sa.select(users), request.page_size, request.page_token)
        return pb.ListUsersResponse(users=await self._with_groups(rows), **paging)

    async def GetUser(self, request: pb.GetUserRequest, context: Call) -> pb.GetUserResponse:
        require_operator("see users")
        (user,) = await self._with_groups(await self._database.all(rows_of(users, await self._user(request.user))))
        return pb.GetUserResponse(user=user)

    async def SetUserGroups(self, request: pb.SetUserGroupsRequest, context: Call) -> pb.SetUserGroupsResponse:
        require_operator("set users' groups")
        options = self._peers.as_owner(name := await self._user(request.user))
        if await self._database.first(rows_of(users, name).where(users.c.subject.is_not(None))):
            raise StateError(f"The groups of {name} come from the sign-in provider; change them there.")
        sentinel = MembershipServiceStub(self._peers.to("sentinel"))
        stored = await sentinel.SetMemberships(SetMembershipsRequest(groups=request.groups), **options)
        return pb.SetUserGroupsResponse(groups=stored.groups)

    async def SetOperator(self, request: pb.SetOperatorRequest, context: Call) -> pb.SetOperatorResponse:
        require_first_user("appoint operators")
        if (name := await self._user(request.user)) == FIRST_USER:
            raise StateError(f"{FIRST_USER} is always an operator.")
        await self._database.execute(
            name, users.update().filter_by(owner=name).values(is_appointed=request.is_operator)
        )
        return pb.SetOperatorResponse(user=await self._in_force(name))

    async def BindUser(self, request: pb.BindUserRequest, context: Call) -> pb.BindUserResponse:
        require_first_user("bind users to the sign-in provider")
        name, subject = await self._user(request.user), request.subject.strip()
        await self._database.write(
            name, partial(bind, self._sso, name, subject and checked_text(subject, "subject", 255))
        )
        return pb.BindUserResponse(user=await self._in_force(name))

    async def _in_force(self, name: str) -> pb.User:
        await put_in_force(self._database, self._peers, name)
        return (await self._with_groups(await self._database.all(rows_of(users, name))))[0]

    async def _with_groups(self, rows: list[Row]) -> list[pb.User]:
        sentinel, asking = (
            MembershipServiceStub(self._peers.to("sentinel")),
            GetMembershipsRequest(users=[row.owner for row in rows]),
        )
        found = (await sentinel.GetMemberships(asking, **self._peers.as_owner(current_owner()))).users
        return [
            build(
                pb.User,
                row._mapping,
                id=row.owner,
                groups=each.groups,
                is_operator=is_operator(row),
                is_suspended=has_lapsed(row),
            )
            for row, each in zip(rows, found, strict=True)
        ]

    async def DeleteUser(self, request: pb.DeleteUserRequest, context: Call) -> pb.DeleteUserResponse:
        require_operator("delete users")
        name = storable(request.id.strip().lower())
        if any(map(is_operator, await self._database.all(rows_of(users, name)))):
            require_first_user("delete an operator")
        await self._deletions.delete(name)
        return pb.DeleteUserResponse()

    async def GetBudget(self, request: pb.GetBudgetRequest, context: Call) -> pb.GetBudgetResponse:
        return pb.GetBudgetResponse(budget=await self._change_limits(pb.SetBudgetRequest(user=request.user)))

    async def SetBudget(self, request: pb.SetBudgetRequest, context: Call) -> pb.SetBudgetResponse:
        require_operator("set budgets")
        return pb.SetBudgetResponse(budget=await self._change_limits(request))

    async def GetZone(self, request: pb.GetZoneRequest, context: Call) -> pb.GetZoneResponse:
        return await get_zone(self._database, current_owner())

    async def SetZone(self, request: pb.SetZoneRequest, context: Call) -> pb.SetZoneResponse:
        await set_zone(self._database, self._peers, current_owner(), request)
        found = await get_zone(self._database, current_owner())
        return pb.SetZoneResponse(zone=found.zone, is_default=found.is_default)

    async def _change_limits(self, change: pb.SetBudgetRequest) -> pb.Budget:
        authd, options = (
            BudgetServiceStub(self._peers.to("authd")),
            self._peers.as_owner(await self._user(change.user)),
        )
        return (await authd.ChangeLimits(ChangeLimitsRequest(change=change), **options)).budget

    async def _user(self, written: str) -> str:
        name = storable(written.strip().lower()) or current_owner()
        if name != current_owner():
            require_operator("manage another user's tokens or budget")
            if not await self._database.all(rows_of(users, name)):
                raise NotFoundError(f"There is no user {name[:100]!r}; `housekey users add` adds one.")
        return name
