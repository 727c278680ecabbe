"""The calls inside one request: the top-level fields of a GraphQL operation, or MCP's JSON-RPC messages."""

from dataclasses import dataclass
from typing import Any

from housekey.sentinel.naming.content import Content
from housekey.sentinel.naming.unclear import UnclearError

MAX_CALLS = 100
# MCP's methods that change nothing.
MCP_SESSION = "initialize|ping|server/discover|notifications/*|*/list"
MCP_READS = f"{MCP_SESSION}|resources/read|prompts/get"


@dataclass(frozen=True)
class Call:
    kind: str  # an operation type, or a JSON-RPC method
    name: str  # a field, or a tool
    arguments: Any


def _messages(document: Any, keys: tuple[str, ...]) -> list[dict[str, Any]]:
    messages = document if isinstance(document, list) else [document]
    if not 0 < len(messages) <= MAX_CALLS or not all(isinstance(message, dict) for message in messages):
        raise UnclearError(f"its body is not 1 to {MAX_CALLS} calls")
    if any(key not in keys and key.casefold() in map(str.casefold, keys) for message in messages for key in message):
        raise UnclearError("a call spells one of its keys in another case")
    return messages


def mcp_calls(content: Content) -> list[Call]:
    calls = []
    for message in _messages(content.json, ("method", "params")):
        method = message.get("method", "response")
        if not isinstance(method, str):
            raise UnclearError("a call has no method")
        if method != "tools/call":
            calls.append(Call(method, "", message.get("params")))
            continue
        parameters, *more = _messages(message.get("params"), ("name", "arguments"))
        if more or not isinstance(parameters.get("name"), str):
            raise UnclearError("a tool call names no tool")
        calls.append(Call(method, parameters["name"], parameters.get("arguments")))
    return calls


def graphql_calls(content: Content) -> list[Call]:
    # Slow to import, and most installations never need it.
    from housekey.sentinel.naming.graphql_fields import fields_of

    if content.body and content.query:
        raise UnclearError("it has both a GraphQL body and a query string")
    if content.body:
        document = content.json
    elif all(len(values) == 1 for values in content.query.values()):
        document = {key: values[0] for key, values in content.query.items()}
    else:
        raise UnclearError("its query string repeats a key")
    calls: list[Call] = []
    messages = _messages(document, ("query", "variables", "operationName"))
    for message in messages:
        for field in fields_of(message, len(messages)):
            calls.append(Call(*field))
            if len(calls) > MAX_CALLS:
                raise UnclearError(f"it makes more than {MAX_CALLS} calls")
    if not calls:
        raise UnclearError("it holds no GraphQL operation")
    return calls
