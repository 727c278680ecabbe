"""Passes public calls on to the services that host them, byte for byte, with the owner that the token proved."""

import asyncio
import importlib
import pkgutil
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import grpc
import sqlalchemy as sa

from housekey import v1
from housekey.common.database.engine import MAX_PAGE_SIZE, Database, rows_of
from housekey.common.errors import NotFoundError
from housekey.common.proxy_client.system_runs import is_channel_account
from housekey.common.rpc.callers import HOSTS, PUBLIC
from housekey.common.rpc.clients import Peers
from housekey.common.rpc.messages import storable
from housekey.common.rpc.server import Call, current_owner, require_operator
from housekey.gateway.tables import users
from housekey.gateway.users.accounts import current_token, require_scope, require_scope_for_grants, until_token_ends
from housekey.v1.connections_pb2 import Connection, GetModelRequest, ListConnectionsRequest
from housekey.v1.connections_pb2_grpc import ConnectionServiceStub
from housekey.v1.delegations_pb2 import CreateDelegationRequest
from housekey.v1.policy_pb2 import CheckPolicyRequest, ExplainDecisionRequest
from housekey.v1.spaces_pb2 import ShareSpaceRequest

DEFAULT_TIMEOUT_SECONDS = 30


def forwarding_handlers(peers: Peers, database: Database) -> list[grpc.GenericRpcHandler]:
    names = [module.name for module in pkgutil.iter_modules(v1.__path__) if module.name.endswith("_pb2")]
    files = [importlib.import_module(f"{v1.__name__}.{name}").DESCRIPTOR for name in names]
    return [
        grpc.method_handlers_generic_handler(
            service.full_name, {method.name: _forward(peers, database, service, method) for method in service.methods}
        )
        for file in files
        for service in file.services_by_name.values()
        if service.name in PUBLIC and HOSTS[service.name] != ["gateway"]
    ]


def _forward(peers: Peers, database: Database, service: Any, method: Any) -> Any:
    shape = "_".join("stream" if on else "unary" for on in (method.client_streaming, method.server_streaming))
    send = getattr(peers.to(HOSTS[service.name][0]), shape)(path := f"/{service.full_name}/{method.name}")

    async def answer(request: Any, call: Call) -> Any:
        require_scope_for_grants(method.name, request)
        if method.name == "CreateDelegation":
            await _require_parties(peers, database, CreateDelegationRequest.FromString(request))
        if method.name == "ShareSpace" and (sharing := ShareSpaceRequest.FromString(request)).access:
            await _require_user(database, sharing.member)
        if method.name == "DeleteConversation":  # it erases memories too
            require_scope(current_token(), "/housekey.v1.MemoryService/ForgetMemory")
        if method.name == "ExplainDecision":
            request = await _with_own_connections(peers, database, ExplainDecisionRequest.FromString(request))
        if method.name == "CheckPolicy":
            request = await _with_known_users(database, CheckPolicyRequest.FromString(request))
        seconds = call.time_remaining() or (None if method.client_streaming else DEFAULT_TIMEOUT_SECONDS)
        options = peers.as_owner(current_owner(), seconds)
        if service.name == "BrowserService":
            reply = asyncio.create_task(peers.ask_whichever_has_it("agent", path, request, options))
        else:
            reply = send(request, **options)
        with _while_token_lasts(database, reply):
            return await reply

    async def answer_with_stream(request: Any, call: Call) -> AsyncIterator[bytes]:
        responses = send(request, **peers.as_owner(current_owner(), call.time_remaining()))
        with _while_token_lasts(database, responses):
            async for response in responses:
                yield response

    return getattr(grpc, f"{shape}_rpc_method_handler")(answer_with_stream if method.server_streaming else answer)


@contextmanager
def _while_token_lasts(database: Database, forwarded: grpc.aio.Call | asyncio.Task[bytes]) -> Iterator[None]:
    """Not only for streams: the call that finishes an OAuth sign-in may wait for 15 minutes."""
    revoked = asyncio.create_task(until_token_ends(database))
    revoked.add_done_callback(lambda _: forwarded.cancel())
    try:
        yield
    except asyncio.CancelledError:
        if revoked.done():
            revoked.result()
        raise
    finally:
        revoked.cancel()
        forwarded.cancel()


async def _require_user(database: Database, name: str) -> None:
    if not await database.all(rows_of(users, storable(name.strip().lower()))):
        raise NotFoundError(f"There is no user {name[:100]!r}.")


async def _require_parties(peers: Peers, database: Database, request: CreateDelegationRequest) -> None:
    """Sentinel knows neither who the users are nor what they have connected."""
    await _require_user(database, request.borrower)
    wanted = request.connector.strip().lower(), request.account.strip() or "default"
    connected = await _connections(peers, current_owner())
    if is_channel_account(wanted[1]) or wanted not in ((each.connector, each.account) for each in connected):
        raise NotFoundError(
            f"You have no connection {'/'.join(wanted)[:200]} to lend; see `housekey connections list`."
        )


async def _with_known_users(database: Database, request: CheckPolicyRequest) -> bytes:
    # A system query: it reads only who they are.
    request.known_users[:] = [row.owner for row in await database.all(sa.select(users.c.owner))]
    return request.SerializeToString()


async def _with_own_connections(peers: Peers, database: Database, request: ExplainDecisionRequest) -> bytes:
    request.user = owner = request.user.strip().lower() or current_owner()
    if owner != current_owner():
        require_operator("explain another user's requests")
        await _require_user(database, owner)
    if (imagined := request.request).with_own_connections:
        require_scope(current_token(), "/housekey.v1.ConnectionService/ListConnections")
        imagined.connected.extend(each.connector for each in await _connections(peers, owner))
        authd = ConnectionServiceStub(peers.to("authd"))
        imagined.model.CopyFrom((await authd.GetModel(GetModelRequest(), **peers.as_owner(owner))).model)
    return request.SerializeToString()


async def _connections(peers: Peers, owner: str) -> Sequence[Connection]:
    authd, listing = ConnectionServiceStub(peers.to("authd")), ListConnectionsRequest(page_size=MAX_PAGE_SIZE)
    return (await authd.ListConnections(listing, **peers.as_owner(owner))).connections
