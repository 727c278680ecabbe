"""The calls of ConnectionService for services that have no connector yet: any API with a key, and MCP servers."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from housekey.authd.api.connections import ConnectionApi, checked_account
from housekey.authd.mcp.listing import Listing, UnauthorizedError, list_tools
from housekey.authd.mcp.pins import CurrentTools, Pin, Pins
from housekey.authd.tables import connections
from housekey.authd.vault.audit import record_change
from housekey.authd.vault.sealing import Secret
from housekey.authd.vault.store import account_of
from housekey.common.errors import HousekeyError, NotFoundError, StateError
from housekey.common.rpc.messages import build, from_word, to_word
from housekey.common.rpc.server import Call, current_owner
from housekey.v1 import connections_pb2 as pb
from housekey.v1.policy_pb2 import RemoveConnectorRequest, WriteConnectorRequest, WriteConnectorResponse
from housekey.v1.policy_pb2_grpc import ConnectorFileServiceStub
from housekey.v1.vocabulary_pb2 import Risk


@dataclass(eq=False, repr=False)
class OwnServicesApi(ConnectionApi):
    _tools: CurrentTools

    async def write_connector(self, validate_only: bool, **described: Any) -> WriteConnectorResponse:
        request = WriteConnectorRequest(**described, connected=await self._all_connected(), validate_only=validate_only)
        sentinel = ConnectorFileServiceStub(self._peers.to("sentinel"))
        return await sentinel.WriteConnector(request, **self._peers.as_owner(current_owner()))

    async def ConnectApi(self, request: pb.ConnectApiRequest, context: Call) -> pb.ConnectApiResponse:
        owner, wanted = current_owner(), request.connection
        account = checked_account(wanted.connector, wanted.account)
        described = {"name": account.connector, "api": {"hosts": request.hosts, "header": request.header}}
        tried = await self._try(owner, account, (await self.write_connector(True, **described)).connector, wanted)
        written = await self.write_connector(False, **described)
        return pb.ConnectApiResponse(result=await self._keep(owner, account, tried, wanted), file=written.file)

    async def AddMcpServer(self, request: pb.AddMcpServerRequest, context: Call) -> pb.AddMcpServerResponse:
        owner, described = current_owner(), {"name": request.name, "mcp_url": request.url.strip()}
        connector = (await self.write_connector(True, **described)).connector
        account, listing = checked_account(connector.id, request.account), None
        async with self._keeping_earlier(owner, account):
            with suppress(UnauthorizedError):
                listing = await list_tools(self._http, connector.mcp_url, Secret(b""))
        response = pb.AddMcpServerResponse(connector=connector.id)
        response.file = (await self.write_connector(False, **described)).file
        earlier = (await self._vault.connections(owner)).get(account)
        # A server that lists its tools to anyone may have more for those who have signed in.
        if listing and not request.sign_in and (not earlier or earlier.settings.get("is_anonymous")):
            pins = Pins.kept_from(earlier, connector.mcp_url).after_connecting(listing)
            await self._store(owner, account, "token", Secret(b""), pins.as_settings() | {"is_anonymous": True}, False)
            response.connection.CopyFrom((await self.describe(owner))[account])
        return response

    async def RemoveMcpServer(self, request: pb.RemoveMcpServerRequest, context: Call) -> pb.RemoveMcpServerResponse:
        owner, name = current_owner(), await self._mcp_name(request.name)
        rows = [row for row in (await self._vault.connections(owner)).values() if row.connector == name]
        response = pb.RemoveMcpServerResponse(accounts=[await self._disconnect(row) for row in rows])
        if name not in await self._all_connected():
            sentinel, removing = ConnectorFileServiceStub(self._peers.to("sentinel")), RemoveConnectorRequest(name=name)
            response.file = (await sentinel.RemoveConnector(removing, **self._peers.as_owner(owner))).file
        if not (rows or response.file):
            raise NotFoundError(f"{name} is not connected; `housekey mcp list` shows what is.")
        return response

    async def ListMcpTools(self, request: pb.ListMcpToolsRequest, context: Call) -> pb.ListMcpToolsResponse:
        account = account_of(await self._find(await self._mcp_name(request.connector), request.account))
        pins, listing = await self._tools.fetch(current_owner(), account)
        money = (await self._connector(current_owner(), account.connector)).money
        return pb.ListMcpToolsResponse(tools=[_describe(name, pins, listing, money) for name in listing.tools])

    async def ConfirmMcpTools(self, request: pb.ConfirmMcpToolsRequest, context: Call) -> pb.ConfirmMcpToolsResponse:
        row = await self._find(await self._mcp_name(request.connector), request.account)
        pins, listing = await self._tools.fetch(row.owner, account_of(row))
        confirmed = {}
        for tool in request.tools:
            if not (risk := to_word(Risk, tool.risk)):
                raise HousekeyError(f"The tool {tool.id[:128]!r} needs a risk.")
            if not (current := listing.tools.get(tool.id)) or current.digest != tool.digest:
                raise StateError(f"The tool {tool.id[:128]!r} has changed since it was shown; review the tools again.")
            confirmed[tool.id] = Pin(tool.digest, risk, is_confirmed=True)
        kept = {name: pin for name, pin in pins.tools.items() if name in listing.tools}
        pins = replace(pins, message_path=listing.message_path, tools=kept | confirmed)
        await record_change(self._peers, row.owner, account_of(row), removed=False)
        await self._vault.change_settings(row, pins.as_settings())
        return pb.ConfirmMcpToolsResponse()

    async def _mcp_name(self, typed: str) -> str:
        """`mcp add` puts -mcp after a name that a built-in connector has."""
        owner, name = current_owner(), typed.strip().lower()
        known = {each.id for each in (await self._connectors(owner)).connectors if each.mcp_url}
        known |= {row.connector for row in (await self._vault.connections(owner)).values() if Pins.of(row)}
        if found := next((each for each in (name, f"{name}-mcp") if each in known), None):
            return found
        raise NotFoundError(f"There is no hosted MCP server {name[:100]!r}. One from mcp.json is changed in that file.")

    async def _all_connected(self) -> list[str]:
        # A system query: a connector's file holds for every user's credential.
        return [row.connector for row in await self._database.all(sa.select(connections.c.connector).distinct())]


def _describe(name: str, pins: Pins, listing: Listing, money: bool) -> pb.McpTool:
    tool, pin = listing.tools[name], pins.tools.get(name)
    state = "new" if not pin else "changed" if pin.digest != tool.digest else "proposed"
    risk = tool.hinted_risk
    if pin and pin.is_confirmed and state == "proposed":
        state, risk = "confirmed", pin.risk
    elif pin and pin.is_confirmed:  # a server must not undo the owner's choice by changing its hints
        risk = max(risk, pin.risk, key=lambda each: from_word(Risk, each))
    risk = "critical" if money and risk != "read" else risk
    return build(pb.McpTool, vars(tool), id=name, state=state, risk=risk)
