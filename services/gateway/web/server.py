"""Every HTTP route of the gateway, and what holds for all of them."""

import asyncio
import ipaddress
import socket
from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from housekey.common.service import Service
from housekey.gateway.console import frames
from housekey.gateway.console import routing as console
from housekey.gateway.web import health, identity, webhooks

# A group is a function of the service and the public origin. It authenticates its own callers.
ROUTE_GROUPS: Sequence[Callable[[Service, str], Sequence[BaseRoute]]] = (
    health.routes,
    identity.routes,
    webhooks.routes,
    frames.routes,
    console.routes,
)
_MAX_CONNECTIONS = 1000


async def serve(service: Service, listener: socket.socket, origin: str) -> None:
    """Runs until cancelled."""
    app = Starlette(
        routes=[route for group in ROUTE_GROUPS for route in group(service, origin)],
        middleware=[Middleware(_KnownHostsOnly, origin=origin)],
        exception_handlers={404: console.not_found},
    )
    config = uvicorn.Config(
        app,
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # a path or a query may hold a token
        proxy_headers=False,
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=1,
    )
    config.load()
    # Not Server.serve, which takes over the process's signals and wakes ten times a second.
    server, own_listener = uvicorn.Server(config), listener.dup()
    server.lifespan = config.lifespan_class(config)
    await server.startup([own_listener])
    try:
        await asyncio.Event().wait()
    finally:
        await server.shutdown([own_listener])


class _KnownHostsOnly:
    """Otherwise any web page could reach this port, by pointing a name of its own at it."""

    def __init__(self, app: ASGIApp, origin: str) -> None:
        self._app, self._names = app, {"localhost", urlsplit(origin).hostname}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = PlainTextResponse("This host name is not the one in web.public_url.\n", 421)
        await (self._app if self._knows(Headers(scope=scope).get("host", "")) else refusal)(scope, receive, send)

    def _knows(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False
