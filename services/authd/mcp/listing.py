"""Asks an MCP server for its tools, with the official SDK. No error quotes the server, which may echo a token."""

import asyncio
import hashlib
import importlib
import json
import logging
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

import httpx2

from housekey.authd.network.http_client import HttpClient, cause_of
from housekey.authd.vault.sealing import Secret
from housekey.common.errors import StateError
from housekey.common.http_over_socket import Transport

if TYPE_CHECKING:
    from mcp import types

MAX_TOOLS = 500
_MAX_BYTES = 8 << 20
_SECONDS = 40
# A tool with another name is never pinned, and so always asks.
_NAME = re.compile(r"[\w./-]{1,128}", re.A)
# How a server with the older transport answers a POST.
_MAY_BE_SSE = (400, 404, 405)


class UnauthorizedError(StateError):
    def __init__(self, host: str, reply: httpx2.Response) -> None:
        super().__init__(f"{host} rejected the credential (HTTP 401)")
        self.reply = reply


@dataclass(frozen=True)
class Tool:
    digest: str
    description: str
    # What its annotations suggest. They are the server's word.
    hinted_risk: str


@dataclass(frozen=True)
class Listing:
    tools: dict[str, Tool]
    # Where messages go, if the server speaks the older transport, SSE.
    message_path: str


async def list_tools(http: HttpClient, url: str, token: Secret, is_sse: bool = False) -> Listing:
    """Raises StateError, with a clause that names the cause."""
    await asyncio.to_thread(importlib.import_module, "mcp")  # slow, and most installations never need it
    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it logs what the server says
    session = _Session(http, url, token)
    try:
        async with asyncio.timeout(_SECONDS), session.cleanup:
            listed = await session.list_tools(is_sse)
    except Exception as error:  # the SDK wraps and replaces errors, so the session has noted the cause
        if not is_sse and session.refusal and session.refusal.status_code in _MAY_BE_SSE:
            return await list_tools(http, url, token, is_sse=True)
        raise session.explain(error) from None
    if len(listed) > MAX_TOOLS:
        raise StateError(f"{session.host} has more than {MAX_TOOLS} tools")
    names = [each.name for each in listed]
    tools = {each.name: _tool(each) for each in listed if _NAME.fullmatch(each.name) and names.count(each.name) == 1}
    return Listing(tools, session.posted_to if is_sse else "")


def _tool(tool: "types.Tool") -> Tool:
    fields = {"title", "description", "input_schema", "output_schema", "annotations"}
    spelt = json.dumps(tool.model_dump(mode="json", by_alias=True, exclude_none=True, include=fields), sort_keys=True)
    hints = tool.annotations
    risk = "critical" if hints and hints.destructive_hint and not hints.read_only_hint else "write"
    # A read that reaches the open world, as fetching a URL does, could tell a stranger anything.
    risk = "read" if hints and hints.read_only_hint and not hints.open_world_hint else risk
    description = " ".join((tool.description or "").split())[:1000].encode(errors="replace").decode()
    return Tool(hashlib.sha256(spelt.encode()).hexdigest()[:32], description, risk)


class _Session:
    def __init__(self, http: HttpClient, url: str, token: Secret) -> None:
        self._http, self._url, self._token = http, httpx2.URL(url), token
        self.host, self.cleanup = self._url.netloc.decode(), AsyncExitStack()
        self.refusal: httpx2.Response | None = None
        self.posted_to, self._failure, self._room = "", "", _MAX_BYTES

    async def list_tools(self, is_sse: bool) -> list["types.Tool"]:
        from mcp import Client
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        headers = {b"User-Agent": b"Housekey", b"Accept-Encoding": b"identity"}
        headers |= {b"Authorization": b"Bearer " + self._token.value} if self._token.value else {}
        # With a transport of its own, the client takes no proxy from the environment.
        http = httpx2.AsyncClient(headers=headers, timeout=_SECONDS, transport=Transport(self._send))
        if is_sse:
            transport = sse_client(str(self._url), httpx_client_factory=lambda *_, **__: http)
        else:
            transport = streamable_http_client(str(self._url), http_client=http)
        async with Client(transport, mode="legacy" if is_sse else "auto") as client:
            page = await client.list_tools()
            tools = list(page.tools)
            while page.next_cursor and page.tools and len(tools) <= MAX_TOOLS:
                tools += (page := await client.list_tools(cursor=page.next_cursor)).tools
            return tools

    def explain(self, error: Exception) -> StateError:
        status = self.refusal.status_code if self.refusal else 0
        if self.refusal and status == 401:
            return UnauthorizedError(self.host, self.refusal)
        if status == 403:
            return StateError(f"{self.host} refused the request (HTTP 403); the credential may lack a scope")
        if status >= 500 or status == 429:
            return StateError(f"{self.host} is down or busy (HTTP {status})")
        if self._failure or isinstance(error, TimeoutError):
            return StateError(f"{self.host} could not be reached ({self._failure or 'no answer'})")
        detail = f" (HTTP {status})" if status else ""
        return StateError(f"{self.host}{self._url.path} does not answer as an MCP server does{detail}")

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        try:
            if (request.url.scheme, request.url.netloc) != (self._url.scheme, self._url.netloc):
                raise OSError("it points to another server")
            await request.aread()
            reply = await self.cleanup.enter_async_context(self._http.stream(request))
            if reply.headers.get("content-encoding", "identity") != "identity":
                raise OSError("its reply is compressed, though that was not offered")
        except OSError as error:
            self._failure = cause_of(error)
            raise
        if request.method == "POST":
            self.posted_to = request.url.path
        # After the first message, a server may refuse the optional GET and DELETE.
        if request.method == "POST" or not self.posted_to:
            self.refusal = httpx2.Response(reply.status_code, headers=reply.headers) if reply.is_error else None
        return httpx2.Response(reply.status_code, headers=reply.headers, content=self._counted(reply))

    async def _counted(self, reply: httpx2.Response) -> AsyncIterator[bytes]:
        async for piece in reply.aiter_raw():
            self._room -= len(piece)
            if self._room < 0:
                self._failure = f"its replies are larger than {_MAX_BYTES >> 20} MiB"
                raise OSError(self._failure)
            yield piece
