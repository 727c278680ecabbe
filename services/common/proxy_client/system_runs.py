"""A service's own outbound calls. They go through authd as a `system` run, so the service holds only placeholders."""

import asyncio
import json
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import httpx2

from housekey.common.database.engine import new_id
from housekey.common.errors import StateError
from housekey.common.handover import listen_at, unix_socket
from housekey.common.home import Home
from housekey.common.http_over_socket import KeptConnection, exchange, open_tunnel, port_of
from housekey.common.proxy_client.local import keep_connected
from housekey.common.rpc.clients import Peers
from housekey.common.tasks import cancel_and_wait
from housekey.v1.decisions_pb2 import EndRunRequest, RegisterAttemptRequest
from housekey.v1.decisions_pb2_grpc import DecisionServiceStub
from housekey.v1.proxy_pb2 import CloseProxyRequest, OpenProxyRequest, OpenProxyResponse
from housekey.v1.proxy_pb2_grpc import ProxyServiceStub
from housekey.v1.vocabulary_pb2 import RUN_KIND_SYSTEM

# The account that holds a channel's credential. No sandbox is given it.
CHANNEL_ACCOUNT = "channel"
# Nor is any given the accounts under which a new one is tried.
TRIAL_PREFIX = "channel.trial-"
# In the proxy's 502, if the server could not be reached.
NOTHING_SENT = "nothing was sent"


def is_channel_account(name: str) -> bool:
    return name == CHANNEL_ACCOUNT or name.startswith(TRIAL_PREFIX)


@lru_cache(maxsize=2)
def _trusting(certificate: str) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=certificate)


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx2.Headers
    # One byte more than the limit, if it was longer.
    body: bytes

    @classmethod
    def of(cls, response: httpx2.Response) -> "Reply":
        return cls(response.status_code, httpx2.Headers(response.headers.raw, "latin-1"), response.content)

    @property
    def refusal(self) -> str:
        """Why Housekey kept the request back, if it did."""
        return str(json.loads(self.body)["detail"]) if "Housekey-Verdict" in self.headers else ""


@dataclass(frozen=True)
class SystemRun:
    id: str
    proxy: OpenProxyResponse
    socket_path: Path
    kept: KeptConnection | None = None

    @asynccontextmanager
    async def polling(self) -> AsyncIterator["SystemRun"]:
        """This run, on one lasting connection, which spares a poll two handshakes. Only for reads at one HTTPS host."""
        async with aclosing(KeptConnection()) as kept:
            yield replace(self, kept=kept)

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, seconds: float, max_bytes: int
    ) -> Reply:
        """Raises OSError if there is no whole answer in time."""
        try:
            request = httpx2.Request(method, url, headers=headers, content=body)
        except httpx2.InvalidURL as error:
            raise OSError(str(error)) from None
        async with asyncio.timeout(seconds):
            return Reply.of(await self.exchange(request, max_bytes))

    async def exchange(self, request: httpx2.Request, max_bytes: int) -> httpx2.Response:
        """On a socket of our own, since the library cannot use a proxy on a Unix socket."""
        url = request.url
        if self.kept and self.kept.is_open:
            with suppress(OSError):  # the other side may have closed it meanwhile
                return await self.kept.exchange(request, max_bytes)
        with await self._connect() as proxy:
            if url.scheme != "https":
                request.extensions["target"] = b"http://" + url.netloc + url.raw_path
            elif refusal := await open_tunnel(proxy, url.raw_host.decode(), port_of(url), {}, max_bytes):
                return refusal
            if self.kept:
                await self.kept.open(proxy.dup(), url, self.tls())
                return await self.kept.exchange(request, max_bytes)
            return await exchange(proxy.dup(), request, self.tls(), max_bytes)

    async def tunnel(self, url: str) -> socket.socket:
        """For a client that speaks TLS itself, with `tls`."""
        parts = urlsplit(url)
        async with asyncio.timeout(30):
            with await self._connect() as proxy:
                if refusal := await open_tunnel(proxy, parts.hostname or "", parts.port or 443, {}, 2000):
                    reply = Reply.of(refusal)
                    raise StateError(reply.refusal or f"The proxy answered {reply.status} for {parts.netloc}.")
                return proxy.dup()

    def tls(self) -> ssl.SSLContext:
        return _trusting(self.proxy.ca_certificate)

    async def _connect(self) -> socket.socket:
        with unix_socket() as proxy:
            await asyncio.get_running_loop().sock_connect(proxy, str(self.socket_path))
            return proxy.dup()


@asynccontextmanager
async def open_system_run(
    home: Home,
    peers: Peers,
    owner: str,
    opening: OpenProxyRequest,
    labels: Sequence[str],
    actions_for: Callable[[OpenProxyResponse], Sequence[str]],
    targets: Sequence[str] = (),
) -> AsyncIterator[SystemRun]:
    """`actions_for` sees the owner's connections, and names all that the run may do. Its writes reach `targets`."""
    sentinel, authd = DecisionServiceStub(peers.to("sentinel")), ProxyServiceStub(peers.to("authd"))
    run_id, conversation_id, options = new_id("run"), new_id("cnv"), peers.as_owner(owner)
    attempt = RegisterAttemptRequest(run_id=run_id, attempt=1, conversation_id=conversation_id, kind=RUN_KIND_SYSTEM)
    opening.MergeFrom(OpenProxyRequest(run_id=run_id, attempt=1, conversation_id=conversation_id, kind=RUN_KIND_SYSTEM))

    async def tidy(call: Callable[..., Awaitable[object]], request: object) -> None:
        """The run's socket is gone by then, so a failure here must not hide its outcome, or hold up a stop."""
        with suppress(grpc.aio.AioRpcError):
            await call(request, **options | {"wait_for_ready": False})

    async with AsyncExitStack() as cleanup:
        proxy = await authd.OpenProxy(opening, **options)
        cleanup.push_async_callback(tidy, authd.CloseProxy, CloseProxyRequest(run_id=run_id))
        attempt.MergeFrom(RegisterAttemptRequest(actions=actions_for(proxy), labels=labels, targets=targets))
        await sentinel.RegisterAttempt(attempt, **options)
        cleanup.push_async_callback(tidy, sentinel.EndRun, EndRunRequest(run_id=run_id))

        # Whoever connects to it acts as this run, so it lies in the private folder and not on a port.
        listener = cleanup.enter_context(listen_at(path := home.socket(run_id)))
        cleanup.callback(path.unlink, missing_ok=True)
        link = asyncio.create_task(keep_connected(home.socket("proxy"), proxy.credential, listener.fileno()))
        cleanup.push_async_callback(cancel_and_wait, link)
        yield SystemRun(run_id, proxy, path)
