"""HTTP on a socket that the caller has connected, so that the library never resolves a name or dials by itself.

Every failure is an OSError.
"""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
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
    url = request.url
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
        async with _reply_to(request, _Stream(reader.read, write)) as reply:
            yield reply
    finally:
        writer.transport.abort()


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
    async with _reply_to(request, stream) as reply:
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


@asynccontextmanager
async def _reply_to(request: httpx2.Request, stream: _Stream) -> AsyncIterator[httpx2.Response]:
    url, body = request.url, request.content or None
    place = httpcore2.URL(scheme=url.raw_scheme, host=url.raw_host, port=port_of(url), target=url.raw_path)
    sending = httpcore2.AsyncHTTP11Connection(place.origin, stream).stream(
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
