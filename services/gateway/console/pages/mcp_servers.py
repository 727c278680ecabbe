"""Hosted MCP servers: adding one, and the review of its tools."""

from starlette.responses import Response

from housekey.common.rpc.messages import build
from housekey.gateway.api.own_client import PATIENT
from housekey.gateway.console.pages.connections import afterwards, begin_sign_in, connected
from housekey.gateway.console.visit import Visit, done, route
from housekey.v1 import connections_pb2 as pb


@route("POST /connections/mcp")
async def add(visit: Visit) -> Response:
    signs_in = bool(visit["sign_in"] or visit["client_id"] or visit["scopes"])
    request = pb.AddMcpServerRequest(name=visit["name"], url=visit["url"], account=visit["account"])
    request.sign_in = signs_in or bool(visit["secret"])
    added = await visit.api.connections.AddMcpServer(request, timeout=PATIENT)
    if visit["secret"]:
        setting = pb.SetConnectionRequest(connector=added.connector, account=visit["account"], secret=visit["secret"])
        setting.keep_existing = not visit["replace"]
        return connected(visit, await visit.api.connections.SetConnection(setting, timeout=PATIENT))
    if added.HasField("connection"):
        return done(f"Connected {added.connector}.", afterwards(visit, added.connection))
    return await begin_sign_in(visit, added.connector)


@route("GET /connections/tools")
async def tools(visit: Visit) -> Response:
    request = pb.ListMcpToolsRequest(connector=visit["connector"], account=visit["account"])
    listed = visit.api.connections.ListMcpTools(request, timeout=PATIENT) if request.connector else None
    return await visit.page("mcp_tools", listed=listed)


@route("POST /connections/tools")
async def confirm(visit: Visit) -> Response:
    request = pb.ConfirmMcpToolsRequest(connector=visit["connector"], account=visit["account"])
    for choice in visit.form.getlist("tool"):
        request.tools.append(build(pb.McpTool, dict(zip(("risk", "digest", "id"), str(choice).split(), strict=False))))
    await visit.api.connections.ConfirmMcpTools(request, timeout=PATIENT)
    return done("Confirmed.", afterwards(visit))
