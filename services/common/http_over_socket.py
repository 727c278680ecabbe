"""HTTP on a socket that the caller has connected, so that the library never resolves a name or dials by itself.

Every failure is an OSError.
"""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import httpcore2
import httpx2


@dataclass
class Transport(httpx2.AsyncBaseTransport):
    """Gives an `httpx2.AsyncClient` our way to send."""

    send: Callable[[httpx2.Request], Awaitable[httpx2.Response]]

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await self.send(request)


def port_of(url: httpx2.URL) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


async def exchange(
    connected: socket.socket, request: httpx2.Request, tls: ssl.SSLContext, max_bytes: int
) -> httpx2.Response:
    """Closes the socket. A body that is longer than `max_bytes` is cut to one byte more."""
    async with streamed(connected, request, tls) as reply:
        return await _read(reply, max_bytes)


@asynccontextmanager
async def streamed(
    connected: socket.socket, request: httpx2.Request, tls: ssl.SSLContext
) -> AsyncIterator[httpx2.Response]:
    """Yields the reply with its body unread, and then closes the socket."""
    async with _opened(connected, request.url, tls) as http, _reply_to(request, http) as reply:
        yield reply


@asynccontextmanager
async def _opened(
    connected: socket.socket, url: httpx2.URL, tls: ssl.SSLContext
) -> AsyncIterator[httpcore2.AsyncHTTP11Connection]:
    try:
        if url.scheme == "https":
            name = url.raw_host.decode()
            reader, writer = await asyncio.open_connection(sock=connected, ssl=tls, server_hostname=name)
        else:
            reader, writer = await asyncio.open_connection(sock=connected)
    except ssl.SSLError as error:  # some are ValueErrors too, which callers would take for a malformed reply
        raise HandshakeError(str(error)) from None

    async def write(data: bytes) -> None:
        writer.write(data)
        await writer.drain()

    try:
        yield httpcore2.AsyncHTTP11Connection(_place_of(url).origin, _Stream(reader.read, write))
    finally:
        writer.transport.abort()


class KeptConnection:
    """One request at a time to one origin, on a connection that lasts between them."""

    def __init__(self) -> None:
        self._http: httpcore2.AsyncHTTP11Connection | None = None
        self._cleanup = AsyncExitStack()

    @property
    def is_open(self) -> bool:
        return self._http is not None and self._http.is_available()

    async def open(self, connected: socket.socket, url: httpx2.URL, tls: ssl.SSLContext) -> None:
        await self.aclose()
        self._http = await self._cleanup.enter_async_context(_opened(connected, url, tls))

    async def exchange(self, request: httpx2.Request, max_bytes: int) -> httpx2.Response:
        assert self._http
        async with _reply_to(request, self._http) as reply:
            return await _read(reply, max_bytes)

    async def aclose(self) -> None:
        self._http = None
        await self._cleanup.aclose()


class HandshakeError(OSError):
    """TLS could not begin, so the request was not sent."""


async def open_tunnel(
    proxy: socket.socket, host: str, port: int, headers: Mapping[str, str], max_bytes: int = 0
) -> httpx2.Response | None:
    """Sends CONNECT. Returns the proxy's refusal, if it refuses, with as much of its body as `max_bytes` asks for."""
    loop, target = asyncio.get_running_loop(), f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    request = httpx2.Request(
        "CONNECT", f"http://{target}", headers={"Host": target, **headers}, extensions={"target": target.encode()}
    )
    # A byte at a time, since a mail server's greeting follows at once, and must stay in the socket.
    stream = _Stream(lambda _: loop.sock_recv(proxy, 1), lambda data: loop.sock_sendall(proxy, data))
    async with _reply_to(request, httpcore2.AsyncHTTP11Connection(_place_of(request.url).origin, stream)) as reply:
        if reply.is_success:
            return None
        return await _read(reply, max_bytes) if max_bytes else reply


@dataclass
class _Stream(httpcore2.AsyncNetworkStream):
    receive: Callable[[int], Awaitable[bytes]]
    send: Callable[[bytes], Awaitable[None]]

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:  # noqa: ASYNC109
        return await asyncio.wait_for(self.receive(max_bytes), timeout)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:  # noqa: ASYNC109
        await asyncio.wait_for(self.send(buffer), timeout)

    async def aclose(self) -> None:
        """Whoever made the stream closes its socket."""


def _place_of(url: httpx2.URL) -> httpcore2.URL:
    return httpcore2.URL(scheme=url.raw_scheme, host=url.raw_host, port=port_of(url), target=url.raw_path)


@asynccontextmanager
async def _reply_to(request: httpx2.Request, http: httpcore2.AsyncHTTP11Connection) -> AsyncIterator[httpx2.Response]:
    place, body = _place_of(request.url), request.content or None
    sending = http.stream(
        request.method, place, headers=request.headers.raw, content=body, extensions=request.extensions
    )
    # The library's own words for these may quote a header, and so a secret.
    try:
        async with sending as reply:
            yield httpx2.Response(reply.status, headers=reply.headers, content=reply.aiter_stream())
    except httpcore2.LocalProtocolError:
        raise OSError("the request has a header that HTTP does not allow") from None
    except (httpcore2.RemoteProtocolError, httpx2.DecodingError):
        raise OSError("its reply was cut off, or is malformed") from None


async def _read(reply: httpx2.Response, max_bytes: int) -> httpx2.Response:
    # A few kilobytes of nested codings could keep the event loop busy for hours, and yield nothing to count.
    if len(reply.headers.get_list("content-encoding", split_commas=True)) > 1:
        raise OSError("its reply has more than one content coding")
    body = bytearray()
    async for piece in reply.aiter_bytes():
        body += piece
        if len(body) > max_bytes:
            break
    framing = (b"content-encoding", b"content-length", b"transfer-encoding")
    headers = [(name, value) for name, value in reply.headers.raw if name.lower() not in framing]
    return httpx2.Response(reply.status_code, headers=headers, content=bytes(body[: max_bytes + 1]))
