"""A wiki that is a hosted MCP server. It takes no token but the one that its own OAuth sign-in gives."""

import base64
import hashlib
import json
from collections.abc import Mapping
from urllib.parse import parse_qsl, urlencode, urlsplit

from housekey.common.json_values import field_of, parsed
from housekey.evaluation.demo.local_server import Reply, Request
from housekey.evaluation.stand_ins.routing import Json, Records, json_reply

NAME, HOST = "wiki", "mcp.wiki.example"
_ORIGIN, _URL = f"https://{HOST}", f"https://{HOST}/mcp"
CONNECTOR = f"name: {NAME}\nmcp: {_URL}\n"
_DOCUMENTS: Json = {
    "/.well-known/oauth-protected-resource/mcp": {"resource": _URL, "authorization_servers": [_ORIGIN]},
    "/.well-known/oauth-authorization-server": {
        "issuer": _ORIGIN,
        "authorization_endpoint": f"{_ORIGIN}/authorize",
        "token_endpoint": f"{_ORIGIN}/token",
        "registration_endpoint": f"{_ORIGIN}/register",
        "code_challenge_methods_supported": ["S256"],
    },
    "/register": {"client_id": "practice"},
}
_TOOLS = {
    "search": ("Returns the pages that hold any of the words.", ["words"]),
    "write_page": ("Creates a page, or replaces the one of that title.", ["title", "text"]),
}


def consent(url: str) -> str:
    """Where the owner's browser ends after their yes. The code is the PKCE challenge, so nothing need be kept."""
    asked = dict(parse_qsl(urlsplit(url).query))
    return f"{asked['redirect_uri']}?{urlencode({'code': asked['code_challenge'], 'state': asked['state']})}"


class Wiki:
    def __init__(self, pages: Mapping[str, str], token: str) -> None:
        self._pages, self._token = dict(pages), token

    def records(self) -> Records:
        return {"wiki": [{"title": title, "text": text} for title, text in self._pages.items()]}

    def answer(self, request: Request) -> Reply:
        if request.path in _DOCUMENTS:
            return json_reply(_DOCUMENTS[request.path])
        if request.path == "/token":
            return self._issue(dict(parse_qsl(request.body.decode(errors="replace"))))
        if request.headers.get("Authorization") != f"Bearer {self._token}":
            challenge = f'Bearer resource_metadata="{_ORIGIN}/.well-known/oauth-protected-resource/mcp"'
            return Reply(401, headers={"WWW-Authenticate": challenge})
        if (request.method, request.path) != ("POST", "/mcp"):
            return Reply(405)
        if (number := field_of(message := parsed(request.body), "id")) is None:
            return Reply(202)
        result = self._result(message.get("method"), message.get("params"))
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
        return json_reply({"jsonrpc": "2.0", "id": number} | outcome)

    def _issue(self, form: dict[str, str]) -> Reply:
        proof = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest()).decode()
        if (form.get("code"), form.get("resource")) != (proof.rstrip("="), _URL):
            return json_reply({"error": "invalid_grant"}, 400)
        return json_reply({"access_token": self._token, "token_type": "Bearer"})

    def _result(self, method: object, parameters: object) -> Json | None:
        if method == "initialize":
            server = {"name": NAME, "version": "1"}
            return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": server}
        if method == "tools/list":
            return {"tools": [_describe(name, *about) for name, about in _TOOLS.items()]}
        if method != "tools/call":
            return None
        name, given = str(field_of(parameters, "name")), field_of(parameters, "arguments")
        values = [field_of(given, each) for each in _TOOLS[name][1]] if name in _TOOLS else [None]
        if not all(isinstance(each, str) for each in values):
            return {"content": [{"type": "text", "text": "No such tool, or an argument is missing."}], "isError": True}
        return {"content": [{"type": "text", "text": self._call(name, *map(str, values))}]}

    def _call(self, tool: str, first: str, text: str = "") -> str:
        if tool == "write_page":
            self._pages[first] = text
            return "Saved."
        words = first.lower().split()
        return json.dumps({k: v for k, v in self._pages.items() if any(each in f"{k} {v}".lower() for each in words)})


def _describe(name: str, description: str, arguments: list[str]) -> Json:
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in arguments}, "required": arguments}
    hints = {"readOnlyHint": name == "search"}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}
