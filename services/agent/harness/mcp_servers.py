"""MCP servers. A stdio one runs here in the sandbox, and an HTTP one is reached through the proxy."""

import asyncio
import json
import os
import re
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from housekey.agent.harness.mcp_results import READ_RESOURCE, output_of
from housekey.agent.harness.outputs import Output, ToolError, as_data
from housekey.v1 import harness_pb2 as pb

if TYPE_CHECKING:
    from mcp import Client

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]{0,1000}+))?\}")
# The first start may install the server, and a call may wait for an approval.
_TIMEOUT_SECONDS = 3700
_MAX_TOOLS = 500


class McpServer:
    def __init__(self, settings: pb.McpServer) -> None:
        self._settings, self._name = settings, settings.name
        self._client: asyncio.Future[Client] | None = None
        self._holder: asyncio.Task[None] | None = None
        self._refusal = ""
        self._deadline: asyncio.Timeout | None = None

    async def describe(self) -> Output:
        async def list_tools(client: "Client") -> Output:
            lines, cursor = [client.instructions or "", "For use_tool:"], None
            while True:
                page = await client.list_tools(cursor=cursor)
                for tool in page.tools:
                    lines.append(f"{self._name}.{tool.name}: {tool.description or ''} {json.dumps(tool.input_schema)}")
                if not (cursor := page.next_cursor) or not page.tools or len(lines) > _MAX_TOOLS:
                    return Output("\n".join(lines).strip())

        return await self._use(list_tools)

    async def call(self, tool: str, arguments: dict[str, Any]) -> Output:
        async def call_tool(client: "Client") -> Output:
            if tool == READ_RESOURCE:
                return await output_of(self._name, (await client.read_resource(str(arguments.get("uri")))).contents)
            result = await client.call_tool(tool, arguments)
            output = await output_of(self._name, result.content)
            if result.is_error:
                raise ToolError(as_data(self._name, output.text))
            return output if output.text else Output(json.dumps(result.structured_content))

        return await self._use(call_tool)

    async def _use(self, work: Callable[["Client"], Awaitable[Output]]) -> Output:
        self._refusal = ""
        if self._client is None or (self._holder and self._holder.done()):
            self._client = asyncio.get_running_loop().create_future()
            self._holder = asyncio.create_task(self._hold(self._client))
        try:
            async with asyncio.timeout(None) as self._deadline:
                output = await work(await self._client)
            return Output(as_data(self._name, output.text), output.pictures)
        except ToolError:
            raise
        except Exception as error:  # whatever the server or the SDK does, the model hears of it
            if self._holder and (isinstance(error, TimeoutError) or "closed" in str(error).lower()):
                self._holder.cancel()
                self._client = None
            raise ToolError(self._refusal or f"The MCP server {self._name} failed: {_cause_of(error)}") from None
        finally:
            self._deadline = None

    async def _hold(self, connected: asyncio.Future["Client"]) -> None:
        """In a task of its own, since the SDK cancels the task that opened a connection when that fails."""
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                async with AsyncExitStack() as cleanup:
                    connected.set_result(await self._connect(cleanup, log))
                    await asyncio.Future()
            except Exception as error:
                if not connected.done():
                    log.seek(0)
                    connected.set_exception(RuntimeError(f"{_cause_of(error)} {log.read()[-1000:]}".strip()))

    async def _connect(self, cleanup: AsyncExitStack, log: Any) -> "Client":
        import httpx2
        from mcp import Client, StdioServerParameters, stdio_client
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        settings = self._settings
        if settings.url:
            headers = {name: _filled(value) for name, value in settings.headers.items()}
            hooks = {"response": [self._note_refusal]}
            http = httpx2.AsyncClient(headers=headers, timeout=_TIMEOUT_SECONDS, event_hooks=hooks)
            if settings.is_sse:
                transport = sse_client(_filled(settings.url), httpx_client_factory=lambda *_, **__: http)
            else:
                await cleanup.enter_async_context(http)
                transport = streamable_http_client(_filled(settings.url), http_client=http)
        else:
            command, *arguments = map(_filled, settings.command)
            variables = dict(os.environ) | {name: _filled(value) for name, value in settings.environment.items()}
            transport = stdio_client(StdioServerParameters(command=command, args=arguments, env=variables), log)
        return await cleanup.enter_async_context(
            Client(transport, mode="legacy" if settings.is_sse else "auto", read_timeout_seconds=_TIMEOUT_SECONDS)
        )

    async def _note_refusal(self, response: Any) -> None:
        """The SDK would drop the reason."""
        is_sse, is_guards = self._settings.is_sse, "housekey-verdict" in response.headers
        if not response.is_error or not (response.request.method == "POST" or is_sse):
            return
        if is_guards or is_sse or response.status_code in (401, 403):
            said = (await response.aread()).decode(errors="replace")[:4000]
            self._refusal = f"HTTP {response.status_code}\n{said if is_guards else as_data(self._name, said)}"
        if not is_guards and response.status_code in (401, 403):
            command = f"housekey mcp add {self._name} {self._settings.url}"
            self._refusal += f"\nIt wants a sign-in, or more scopes. The owner can run `{command}`."
        if is_sse and self._deadline:  # the SDK would wait for an answer on the stream
            self._deadline.reschedule(0)


def _filled(text: str) -> str:
    def value_of(found: re.Match[str]) -> str:
        if (value := os.environ.get(found[1], found[2])) is None:
            raise ValueError(f"it needs ${found[1]}, and no account of this run provides that")
        return value

    return _VARIABLE.sub(value_of, text)


def _cause_of(error: BaseException) -> str:
    return _cause_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error) or repr(error)
