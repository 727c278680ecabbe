"""Runs the tools that the model calls. A mistake becomes a result, never a crash.

What is loaded on demand arrives as a result and is called through `use_tool`. So the list of tools, which is part of
the prompt's start, never changes.
"""

import inspect
import json
from collections.abc import Awaitable, Callable
from functools import cached_property
from types import ModuleType
from typing import Any

import grpc
from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from housekey.agent.harness import tools
from housekey.agent.harness.accounts.access import api_of
from housekey.agent.harness.host import Host
from housekey.agent.harness.mcp_servers import McpServer
from housekey.agent.harness.model.streams.calls import NO_NAME
from housekey.agent.harness.outputs import Output, ToolError, excerpt
from housekey.agent.harness.search import search_web
from housekey.agent.harness.sending import send_file
from housekey.agent.harness.toolsets import TOOLSETS
from housekey.agent.harness.toolsets.skills import load_skill
from housekey.v1 import harness_pb2 as pb


class Tool:
    """A function's docstring and signature are what the model reads."""

    def __init__(self, function: Callable[..., Awaitable[str | Output]]) -> None:
        self.function, self.name = function, function.__name__

    @cached_property
    def arguments(self) -> type[BaseModel]:
        _first, *parameters = inspect.signature(self.function).parameters.values()
        fields: dict[str, Any] = {
            each.name: (each.annotation, ... if each.default is each.empty else each.default) for each in parameters
        }
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)

    @cached_property
    def spec(self) -> dict[str, Any]:
        schema = self.arguments.model_json_schema()
        kept = ("type", "items", "additionalProperties")
        properties = {
            name: {key: each[key] for key in kept if key in each} for name, each in schema["properties"].items()
        }
        return {
            "name": self.name,
            "description": " ".join(str(self.function.__doc__).split()),
            "parameters_json_schema": {
                "type": "object",
                "properties": properties,
                "required": schema.get("required", []),
            },
            "strict": False,
        }


class Toolbox:
    def __init__(self, host: Host, task: pb.GetTaskResponse) -> None:
        self._host = host
        self._servers = {each.name: McpServer(each) for each in task.mcp_servers}
        self._engines, self._accounts = task.search_engines, task.connections
        self._core, self._on_demand = (_IN_A_CLEAN_ROOM, _BROWSER) if task.in_clean_room else (CORE, _ON_DEMAND)
        left_out = (tools.remember, tools.recall) if task.no_memory else ()
        self.specs = [tool.spec for tool in self._core.values() if tool.function not in left_out]

    async def search(self, query: str) -> str:
        """Search the web."""
        return await search_web(self._engines, query)

    async def load(self, name: str) -> str | Output:
        """Get a skill, or the tools of a tool set or MCP server. Loading permits nothing."""
        name = name.strip().lower()
        if toolset := TOOLSETS.get(name):
            lines = [_listing(toolset), *([await load_skill(self._host, name)] if name == "spaces" else [])]
            if namesake := self._servers.get(name):  # people call their servers files or browser too
                try:
                    lines.append((await namesake.describe()).text)
                except ToolError as error:
                    lines.append(str(error))
            return "\n".join(lines)
        if server := self._servers.get(name):
            return await server.describe()
        apis = {api_of(each) for each in self._accounts if each.connector == name}
        listings = [_listing(each) for each in (_account_toolsets() if apis else ()) if apis & set(each.PROVIDERS)]
        return "\n".join([await load_skill(self._host, name), *listings])

    async def use_tool(self, name: str, arguments: dict[str, Any]) -> Output:
        """Call a tool that `load` listed."""
        return await self._call(name, json.dumps(arguments))

    async def run(self, name: str, arguments: str, characters: int) -> tuple[Output, bool]:
        """Returns the output, and whether the tool failed."""
        try:
            output = await self._call(name, arguments)
            return Output(excerpt(output.text, characters), output.pictures), False
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))} {fault['msg']}".strip() for fault in error.errors())
            return Output(f"The arguments are wrong: {'; '.join(faults)}"), True
        except grpc.aio.AioRpcError as error:
            return Output(str(error.details())), True
        except (ToolError, OSError, ValueError, RuntimeError) as error:
            return Output(excerpt(str(error), characters)), True

    async def _call(self, name: str, arguments: str) -> Output:
        prefix, _, rest = name.partition(".")
        if rest and prefix in self._servers:
            return await self._servers[prefix].call(rest, json.loads(arguments))
        tool = self._core.get(name) or self._on_demand.get(name)
        first: object = self if tool and tool.function in _OWN else self._host
        if tool is None and self._accounts:
            functions = (each for toolset in _account_toolsets() for each in toolset.TOOLS)
            tool, first = _by_name(*functions).get(name), self._accounts
        if tool is None:
            fault = "The call named no tool" if name == NO_NAME else f"There is no tool {name!r}"
            raise ToolError(f"{fault}. There are: {', '.join(self._core)}.")
        given = tool.arguments.model_validate_json(arguments).model_dump()
        output = await tool.function(first, **given)
        return Output(output) if isinstance(output, str) else output


def _listing(toolset: ModuleType) -> str:
    specs = (Tool(function).spec for function in toolset.TOOLS)
    lines = (f"{each['name']}: {each['description']} {json.dumps(each['parameters_json_schema'])}" for each in specs)
    return "\n".join(["For use_tool:", *lines])


def _account_toolsets() -> tuple[ModuleType, ...]:
    # Their libraries would slow the start of every run.
    from housekey.agent.harness.toolsets import calendar, mail

    return mail, calendar


def _by_name(*functions: Callable[..., Awaitable[str | Output]]) -> dict[str, Tool]:
    return {function.__name__: Tool(function) for function in functions}


_OWN = (Toolbox.load, Toolbox.use_tool, Toolbox.search)
CORE = _by_name(*tools.TOOLS, send_file, Toolbox.load, Toolbox.use_tool)
_IN_A_CLEAN_ROOM = _by_name(
    Toolbox.search, tools.fetch_url, tools.read_file, tools.shell, Toolbox.load, Toolbox.use_tool
)
_BROWSER = _by_name(*TOOLSETS["browser"].TOOLS)
_ON_DEMAND = _by_name(*(function for toolset in TOOLSETS.values() for function in toolset.TOOLS))
