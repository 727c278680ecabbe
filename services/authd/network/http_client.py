"""HTTP for authd's own calls, to OAuth servers, companies, models and a secret store. Every failure is an OSError."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import httpx2

from housekey.authd.network.dialling import Dialler
from housekey.common.http_over_socket import exchange, port_of, streamed

MAX_REPLY_BYTES = 1 << 20
_SILENCE_SECONDS = 15
_TOTAL_SECONDS = 60


class RedirectError(OSError):
    def __init__(self, location: str) -> None:
        super().__init__("it answered with a redirect")
        self.location = location


@dataclass(frozen=True)
class HttpClient:
    """Dials through the address guard, trusts our roots, and follows no redirect."""

    dialler: Dialler
    roots: Path
    may_be_private: bool = False

    async def get(self, url: str, headers: Mapping[str, str], max_bytes: int = MAX_REPLY_BYTES) -> httpx2.Response:
        return await self.send(new_request("GET", url, headers), max_bytes)

    async def send(self, request: httpx2.Request, max_bytes: int = MAX_REPLY_BYTES) -> httpx2.Response:
        request.extensions["timeout"] = httpx2.Timeout(_SILENCE_SECONDS).as_dict()
        async with asyncio.timeout(_TOTAL_SECONDS):
            return await send_over(await self._dial(request.url), request, self.roots, max_bytes)

    @asynccontextmanager
    async def stream(self, request: httpx2.Request) -> AsyncIterator[httpx2.Response]:
        """The caller limits its time and size, and sees any redirect."""
        async with streamed(await self._dial(request.url), request, _trusting(self.roots)) as reply:
            yield reply

    async def _dial(self, url: httpx2.URL) -> socket.socket:
        return await self.dialler.dial(url.raw_host.decode(), port_of(url), self.may_be_private)


def new_request(method: str, url: str, headers: Mapping[str, str], document: object = None) -> httpx2.Request:
    try:
        return httpx2.Request(method, url, headers={"User-Agent": "Housekey", **headers}, json=document)
    except (httpx2.InvalidURL, UnicodeError):
        raise OSError("its address or a header has characters that HTTP does not allow") from None


async def send_over(connected: socket.socket, request: httpx2.Request, roots: Path, max_bytes: int) -> httpx2.Response:
    reply = await exchange(connected, request, _trusting(roots), max_bytes)
    # A redirect would carry the secrets in the request to a server that nobody named.
    if reply.has_redirect_location:
        raise RedirectError(reply.headers["location"])
    if len(reply.content) > max_bytes:
        raise OSError(f"its reply is larger than {max_bytes >> 20} MiB")
    return reply


def cause_of(error: BaseException) -> str:
    return " ".join(str(error).split())[:200] or "no answer"


@cache
def _trusting(roots: Path) -> ssl.SSLContext:
    """Reading the roots takes longer than the rest of a request."""
    return ssl.create_default_context(cafile=roots)
