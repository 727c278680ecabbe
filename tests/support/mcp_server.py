"""The official SDK's MCP server, with its own OAuth endpoints, behind the lab's host name."""

import io
import secrets
import socket
import ssl
import threading
import time
from contextlib import contextmanager
from urllib.parse import parse_qsl

import httpx
import uvicorn
from mcp import types
from mcp.server.auth import provider as oauth
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from mcp.shared.auth import OAuthToken
from PIL import Image as Picture
from starlette.responses import JSONResponse

from tests.support.lab import LAB
from tests.support.stack import eventually


class Accounts:
    """What the SDK leaves to an application: keeping clients, codes and tokens. Its user always says yes."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh, self.lifetime = {}, {}, {}, {}, 3600

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code, kept = secrets.token_hex(20), params.model_dump(exclude={"state"}) | {"scopes": params.scopes or []}
        self.codes[code] = oauth.AuthorizationCode(
            code=code, expires_at=time.time() + 600, client_id=client.client_id, **kept
        )
        return oauth.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self.issue(client.client_id, authorization_code.scopes, authorization_code.resource)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        del self.refresh[refresh_token.token]
        return self.issue(client.client_id, scopes, refresh_token.resource)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def issue(self, client_id, scopes, resource):
        access, refresh = secrets.token_hex(20), secrets.token_hex(20)
        facts = {"client_id": client_id, "scopes": scopes, "resource": resource}
        self.access[access] = oauth.AccessToken(token=access, **facts)
        self.refresh[refresh] = oauth.RefreshToken(token=refresh, **facts)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime, scope=" ".join(scopes))


class NotesServer:
    """`calls` holds the tools that ran, and `documents` replaces replies by path."""

    def __init__(self, lab, signs_in=True, is_sse=False, registers=True):
        self.url, self._lab = f"{LAB}/{'sse' if is_sse else 'mcp'}", lab
        self.accounts, self.calls, self.token_requests, self.documents = Accounts(), [], [], {}
        auth = AuthSettings(
            issuer_url=LAB,
            resource_server_url=self.url,
            validate_token_resource=True,
            required_scopes=["notes"],
            client_registration_options=ClientRegistrationOptions(enabled=registers),
            revocation_options=RevocationOptions(enabled=True),
        )
        guarded = {"auth": auth, "auth_server_provider": self.accounts} if signs_in else {}
        self.server = MCPServer("notes", log_level="CRITICAL", **guarded)
        self.add("search", "Finds notes.", read_only_hint=True)
        self.add("append", "Adds to a note.")
        self.add("erase", "Erases a note.", destructive_hint=True)
        self.server.add_tool(
            _sketch, "sketch", annotations=types.ToolAnnotations(read_only_hint=True), structured_output=False
        )
        self.server.resource("notes://today")(_today)
        make = self.server.sse_app if is_sse else self.server.streamable_http_app
        self._app = make(transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False))

    def add(self, name, description, **hints):
        def tool(text: str = "") -> str:
            self.calls.append(name)
            return f"{name} done: {text}"

        self.server.add_tool(tool, name, description=description, annotations=types.ToolAnnotations(**hints))

    def consent(self, url):
        """Returns where the browser is sent."""
        direct = url.replace(LAB, f"https://127.0.0.1:{self._lab.port}", 1)
        reply = httpx.get(direct, verify=ssl.create_default_context(cafile=self._lab.ca_file), trust_env=False)
        return reply.headers["location"]

    async def _serve(self, scope, receive, send):
        async def noting():
            message = await receive()
            self.token_requests.append(dict(parse_qsl(message["body"].decode())))
            return message

        if (document := self.documents.get(scope.get("path"))) is not None:
            return await JSONResponse(document)(scope, receive, send)
        return await self._app(scope, noting if scope.get("path") == "/token" else receive, send)

    @contextmanager
    def running(self):
        options = {"ssl_certfile": self._lab.identity, "log_level": "critical", "timeout_graceful_shutdown": 0}
        server = uvicorn.Server(uvicorn.Config(self._serve, interface="asgi3", **options))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._lab.port = listener.getsockname()[1]
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            try:
                eventually(lambda: server.started, pause=0.01)
                yield self
            finally:
                server.should_exit = True
                thread.join(60)


def _today() -> str:
    return "Water the fern."


def _sketch():
    Picture.new("RGB", (8, 8), "red").save(drawn := io.BytesIO(), "png")
    blob = types.BlobResourceContents(uri="notes://plan.pdf", mime_type="application/pdf", blob="JVBERi0=")
    link = types.ResourceLink(type="resource_link", name="Today", uri="notes://today")
    return [Image(data=drawn.getvalue(), format="png"), types.EmbeddedResource(type="resource", resource=blob), link]
