"""`mcp.json`, in the form that other MCP clients read. All of it enters the sandbox, so it may hold no secret."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, StringConstraints, ValidationError

from housekey.common.errors import FileError
from housekey.common.json_values import field_of
from housekey.common.validation import first_complaint
from housekey.formats.secret_shapes import looks_secret
from housekey.v1.connections_pb2 import Connection
from housekey.v1.harness_pb2 import McpServer

_SECRET_NAME = re.compile(r"token|secret|passw|key$|credential$|authorization|cookie|(^|_)pat$", re.I)
# These say where a secret is, or count a model's tokens.
_NO_SECRET = re.compile(r"[_-](path|file|dir|ur[il]|endpoint|type|name|limit)$|max[_-]\w{0,20}tokens$|tokenizer", re.I)
_LISTS = (("mcpServers",), ("servers",), ("mcp", "servers"), ("mcp",), ("context_servers",))
_VARIABLE = re.compile(r"\$\{(?:env:)?\w+(?::-|\})")
# Editors allow comments and a last comma in such files. A string is matched first, so that it is kept.
# One that is never closed is kept too, and so is such a comment, for the JSON parser to report.
_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+"?|/\*(?!.*?\*/).*)|//[^\n]*|/\*.*?\*/', re.S)
_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*+[}\]])')
_MAX_SERVERS = 100


def _as_text(value: object) -> object:
    return json.dumps(value) if isinstance(value, bool | int | float) else value


def _transport(value: object) -> object:
    return re.sub(r"[\s_-]", "", value.lower()) if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_as_text)]
Transport = Literal["", "stdio", "local", "http", "streamablehttp", "remote", "sse"]


class _Server(BaseModel):
    """Other clients add keys of their own, and spell ours in several ways."""

    type: Annotated[Transport, BeforeValidator(_transport)] = Field(
        "", validation_alias=AliasChoices("type", "transport")
    )
    description: str = ""
    command: Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = []
    args: list[Text] = []
    env: dict[str, Text] = Field({}, validation_alias=AliasChoices("env", "environment"))
    url: Annotated[str, StringConstraints(strip_whitespace=True)] = Field(
        "", validation_alias=AliasChoices("url", "serverUrl", "httpUrl")
    )
    headers: dict[str, Text] = {}

    @cached_property
    def words(self) -> list[str]:
        words = [*filter(None, map(str.strip, self.command)), *self.args]
        if len(words) == 1:
            words = shlex.split(words[0])
        # The sandbox is Linux, and on Windows npx needs this before it.
        return words[2:] if [each.lower() for each in words[:2]] == ["cmd", "/c"] else words


class _Switches(BaseModel):
    disabled: bool = False
    enabled: bool = True


def parse_mcp_servers(text: str, file: str) -> tuple[dict[str, McpServer], list[FileError]]:
    """Returns the good entries, and the fault of each other one."""
    servers: dict[str, McpServer] = {}
    faults, place = [], 0
    for written, entry in _entries(text.replace("\u00a0", " "), file).items():
        place = max(text.find(json.dumps(written, ensure_ascii=False), place), place)
        try:
            if server := _parse_entry(re.sub(r"[^\w-]+", "-", written.strip().lower()), entry):
                if not server.name or server.name in servers:
                    raise ValueError("its name is empty, or reads the same as an earlier one")
                servers[server.name] = server
        except ValueError as error:
            fault = first_complaint(error, _Server)[1] if isinstance(error, ValidationError) else error
            faults.append(FileError(file, text.count("\n", 0, place) + 1, f"{written[:100]}: {fault}"))
    return servers, faults


def servers_for(in_file: Mapping[str, McpServer], connections: Iterable[Connection]) -> dict[str, McpServer]:
    """With the hosted ones that a run is given, which take the place of a namesake."""
    servers = dict(in_file)
    for each in connections:
        if each.mcp_url:
            name = re.sub(r"[^\w-]+", "-", f"{each.connector}-{each.account}".lower().removesuffix("-default"))
            headers = {"Authorization": f"Bearer ${{{each.env}}}"}
            servers[name] = McpServer(name=name, url=each.mcp_url, headers=headers, is_sse=each.mcp_is_sse)
            servers[name].description = "not working" if each.problem else ""
    return servers


def _entries(text: str, file: str) -> dict[str, Any]:
    try:
        bare = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text).strip(" \t")
        plain = _LAST_COMMA.sub(lambda found: found[1] or "", bare) if bare.strip() else "{}"
        document = json.loads(plain, object_hook=lambda each: {k: v for k, v in each.items() if v is not None})
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too much nesting")
        raise FileError(file, getattr(error, "lineno", 0), f"not valid JSON ({cause})") from None
    listed = (field_of(document, *path) for path in _LISTS)
    # Some files have nothing around their entries.
    is_bare = isinstance(document, dict) and all(
        field_of(each, "command") or field_of(each, "url") for each in document.values()
    )
    entries = next((each for each in listed if each is not None), document if is_bare else None)
    if not isinstance(entries, dict):
        raise FileError(file, 1, "'mcpServers' should hold each server under its name")
    if len(entries) > _MAX_SERVERS:
        raise FileError(file, 1, f"has more than {_MAX_SERVERS} servers")
    return entries


def _parse_entry(name: str, entry: object) -> McpServer | None:
    """None if it is switched off."""
    if not isinstance(entry, dict):
        raise ValueError("should hold keys and values")
    if (switches := _Switches.model_validate(entry)).disabled or not switches.enabled:
        return None
    server = _Server.model_validate(entry)
    if fault := _fault_in(server):
        raise ValueError(fault)
    return McpServer(
        name=name,
        description=" ".join(server.description.split())[:200],
        command=server.words,
        environment=server.env,
        url=server.url,
        headers=server.headers,
        is_sse=server.type == "sse" or (server.type in ("", "remote") and bool(re.search(r"/sse/?(\?|$)", server.url))),
    )


def _fault_in(server: _Server) -> str:
    if bool(server.words) == bool(server.url):
        return "give either a command or a url"
    if server.url and not server.url.startswith(("https://", "http://")):
        return "the url should start with https://"
    arguments = server.words
    flags = [(name, value) for name, _, value in (each.partition("=") for each in arguments) if name.startswith("-")]
    flags += [pair for pair in pairwise(arguments) if re.fullmatch(r"-[\w-]+", pair[0])]
    named = [*server.env.items(), *server.headers.items(), *flags, *re.findall(r"[?&]([^=&?]++)=([^&]*)", server.url)]
    for name, value in [*named, ("the url", server.url), *(("an argument", each) for each in arguments)]:
        if "${input:" in value:
            return f"{name} uses ${{input:…}}, which an editor asks for; give that to `housekey connect` instead"
        is_literal = (
            len(value) >= 8
            and not re.search(r"\$\{[\w:]+\}", value)
            and not value.startswith(("/", "~", "./", "../", "--"))
        )
        if (is_literal and _SECRET_NAME.search(name) and not _NO_SECRET.search(name)) or looks_secret(
            _VARIABLE.sub("", value)
        ):
            return f"{name} seems to hold a secret; give that to `housekey connect`, and write its ${{VARIABLE}} here"
    return ""
