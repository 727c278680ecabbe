"""Names a request to a hosted MCP server. A tool's risk is the one that its owner's connection has pinned."""

import json
from urllib.parse import urlsplit

from housekey.common.rpc.messages import to_word
from housekey.sentinel.naming.actions import Action, strictest
from housekey.sentinel.naming.calls import MCP_READS, MCP_SESSION, Call, mcp_calls
from housekey.sentinel.naming.connectors import Connector
from housekey.sentinel.naming.content import Content
from housekey.sentinel.naming.previews import clean
from housekey.sentinel.naming.routes import fits_one, normal_path
from housekey.sentinel.naming.unclear import UnclearError
from housekey.v1.decisions_pb2 import HttpRequest
from housekey.v1.vocabulary_pb2 import Risk


def name_mcp_request(connector: Connector, other: Action, request: HttpRequest, path: str, content: Content) -> Action:
    """`other` is the action that the request would be if nothing were known of it."""
    name, url = connector.name, urlsplit(connector.mcp)
    # The same token may work on the host's other routes, which no pin describes.
    other = other._replace(risk="critical") if connector.money or request.method == "DELETE" else other
    session = other._replace(name=f"{name}.session", risk="read", catch_all=False)
    unknown_call = other._replace(name=f"{name}.call", risk="critical", catch_all=False)
    # The query may restrict the server, as read_only=true does.
    is_endpoint = path == normal_path(url.path) and request.target.partition("?")[2] == url.query
    is_for_messages = bool(request.mcp.message_path) and path == normal_path(request.mcp.message_path)
    if is_endpoint and request.method in ("GET", "DELETE") and not (request.has_body or request.websocket):
        return session
    if request.method != "POST" or not (is_endpoint or is_for_messages):
        return other
    if not request.HasField("body_digest"):
        return other._replace(needs_body=True)
    try:
        call, *more = mcp_calls(content)
        if more:
            raise UnclearError("it holds several messages")
    except UnclearError as error:
        return strictest([other, unknown_call], str(error))
    if call.kind == "tools/call":
        action = _name_tool_call(connector, unknown_call, request, call)
    elif call.kind == "response" or fits_one(MCP_SESSION, call.kind):
        action = session
    else:
        action = session._replace(name=f"{name}.read") if fits_one(MCP_READS, call.kind) else other
    return action._replace(bound_to=_without_ids(content.json))


def _name_tool_call(connector: Connector, action: Action, request: HttpRequest, call: Call) -> Action:
    tool, pins = clean(call.name)[:200] or "?", request.mcp
    risk = to_word(Risk, pins.risks.get(call.name, 0))
    is_pinned = bool(risk) and call.name not in pins.changed
    if not is_pinned and risk != "critical":
        risk = "write"
    summary = f"Use the tool {json.dumps(tool, ensure_ascii=False)} of {connector.name}"
    action = action._replace(risk="critical" if connector.money and risk != "read" else risk, targets=(tool,))
    if is_pinned:
        return action._replace(summary=summary, pinned_tool=call.name)
    why = f"the tool is new or has changed; see `housekey mcp review {connector.name}`"
    return action._replace(summary=summary, unclear=why)


def _without_ids(message: object) -> str:
    """A client numbers its messages afresh in each session, and an approval must outlast that."""
    if not isinstance(message, dict):
        return ""
    kept = {key: value for key, value in message.items() if key != "id"}
    if isinstance(parameters := kept.get("params"), dict) and isinstance(meta := parameters.get("_meta"), dict):
        kept["params"] = parameters | {"_meta": {key: value for key, value in meta.items() if key != "progressToken"}}
    return json.dumps(kept)
