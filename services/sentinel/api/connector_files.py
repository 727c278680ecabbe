"""Writes the connector files that `connect --host`, `mcp add` and an approved proposal ask for."""

import asyncio
import json
import re
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from housekey.common.errors import FileError, HousekeyError, StateError
from housekey.common.rpc.server import Call, is_operator_calling, require_operator
from housekey.formats.policy_files import read_policy_files
from housekey.formats.yaml_files import YamlFile
from housekey.sentinel.api.policy import describe_connector
from housekey.sentinel.naming.connectors import Connector
from housekey.sentinel.policy.built_ins import all_built_in, built_in_connectors, parse_connector, takes_hosts
from housekey.sentinel.policy.compiler import Policy, compile_policy
from housekey.sentinel.policy.generated import (
    api_text,
    checked_name,
    is_unedited,
    mcp_text,
    read_generated,
    sharing_a_host,
)
from housekey.sentinel.policy.proposals import proposed_text
from housekey.sentinel.policy.rule_editing import write_policy_file
from housekey.sentinel.policy.store import PolicyStore
from housekey.v1.policy_pb2 import (
    RemoveConnectorRequest,
    RemoveConnectorResponse,
    WriteConnectorHostsRequest,
    WriteConnectorHostsResponse,
    WriteConnectorRequest,
    WriteConnectorResponse,
)
from housekey.v1.policy_pb2_grpc import ConnectorFileServiceServicer

_UNEDITED = re.compile(r"based_on: [\w-]+\nhosts: \[.*\]\n")
_MAX_HOSTS = 100


class ConnectorFileApi(ConnectorFileServiceServicer):
    def __init__(self, store: PolicyStore) -> None:
        self._store, self._writing = store, asyncio.Lock()

    async def WriteConnectorHosts(
        self, request: WriteConnectorHostsRequest, context: Call
    ) -> WriteConnectorHostsResponse:
        name, file = request.connector, f"connectors/{request.connector}.yaml"
        wanted = _checked_hosts(name, file, list(request.hosts))
        async with self._writing:
            hosts = next((each.hosts for each in (await self._store.refresh()).connectors if each.name == name), ())
            if set(hosts) == set(wanted):
                return WriteConnectorHostsResponse()
            if request.is_connected:
                raise StateError(
                    f"{name} is connected at {', '.join(hosts) or 'another host'}, and that credential must not go "
                    "elsewhere; disconnect it first, for every user, or give the second server a connector of its "
                    "own (docs/guides/accounts.md)."
                )
            text = _text(name, wanted)
            await asyncio.to_thread(self._write, file, text, lambda old: bool(_UNEDITED.fullmatch(old)))
            await self._store.refresh()
        return WriteConnectorHostsResponse(file=file)

    async def WriteConnector(self, request: WriteConnectorRequest, context: Call) -> WriteConnectorResponse:
        async with self._writing:
            policy = await self._store.refresh()
            text = await asyncio.to_thread(_wanted_text, request, policy)
            if isinstance(text, Connector):
                return WriteConnectorResponse(connector=describe_connector(text))
            require_operator("add a service that has no connector")
            wanted = read_generated(text)
            file, existing = f"connectors/{wanted.name}.yaml", _named(wanted.name, policy)
            if existing and not is_unedited(existing, policy.files.get(file)):
                raise StateError(f"There is a connector {wanted.name} already, for other hosts; choose another name.")
            if wanted.name in request.connected and not (existing and request.HasField("proposal")):
                raise StateError(
                    f"{wanted.name} is connected at another address, and that credential must not go elsewhere; "
                    "disconnect it first, for every user, or choose another name."
                )
            if not wanted.mcp and (others := sharing_a_host(wanted, policy.connectors)):
                raise StateError(f"That host has a connector already; use `housekey connect {others[0].name}`.")
            if not request.validate_only:
                await asyncio.to_thread(
                    self._write, file, text, lambda old: old == policy.files.get(file) and bool(existing)
                )
                await self._store.refresh()
        return WriteConnectorResponse(connector=describe_connector(wanted), file=file, text=text)

    async def RemoveConnector(self, request: RemoveConnectorRequest, context: Call) -> RemoveConnectorResponse:
        async with self._writing:
            policy, file = await self._store.refresh(), f"connectors/{request.name}.yaml"
            found = _named(request.name, policy)
            is_ours = found and found.mcp and is_unedited(found, policy.files.get(file))
            if is_ours and is_operator_calling():
                with suppress(OSError):  # in a cluster the file comes from the chart
                    (self._store.folder / file).unlink()
                    await self._store.refresh()
                    return RemoveConnectorResponse(file=file)
        return RemoveConnectorResponse()

    def _write(self, file: str, text: str, may_replace: Callable[[str], bool]) -> None:
        files = read_policy_files(self._store.folder)
        if file in files and not may_replace(str(files[file])):
            raise StateError(f"{file} has been written by hand; change its hosts there.")
        if any(file in str(problem) for problem in compile_policy(files | {file: text}, {}).problems):
            raise StateError("Another file in connectors/ has this name or one of these hosts.")
        write_policy_file(self._store.folder / file, file, text)


def _named(name: str, policy: Policy) -> Connector | None:
    return next((each for each in policy.connectors if each.name == name), None)


def _wanted_text(request: WriteConnectorRequest, policy: Policy) -> str | Connector:
    """A connector in place of a text is in force already, and serves."""
    if request.HasField("proposal"):
        return proposed_text(request.proposal, policy)
    name = checked_name(request.name)
    if request.HasField("mcp_url"):
        return _wanted_mcp_text(name, request.mcp_url, policy)
    place, existing = f"header:{request.api.header or 'Authorization'}", _named(name, policy)
    wanted = read_generated(api_text(name, request.api.hosts, [place]))
    has_hosts = existing and set(existing.hosts) == set(wanted.hosts)
    if existing and has_hosts and (not request.api.header or wanted.credential.places == existing.credential.places):
        return existing
    return api_text(name, wanted.hosts, wanted.credential.places)


def _wanted_mcp_text(name: str, url: str, policy: Policy) -> str | Connector:
    existing = _named(name, policy)
    if name in built_in_connectors() or not (existing or url):
        existing = _named(name := f"{name}-mcp", policy)
    if not url:
        if not (existing and existing.mcp):
            raise HousekeyError("Give the server's URL; `housekey connectors list` shows those that need none.")
        return existing
    wanted = read_generated(mcp_text(name, url, money=False))
    if existing and existing.mcp.removesuffix("/") == wanted.mcp.removesuffix("/"):
        return existing
    others = sharing_a_host(wanted, policy.connectors)
    # The rest of a shared host stays with the connector that describes it.
    sharing = [each for each in others if not (each.mcp and each is all_built_in().get(each.name))]
    if sharing and not (path := urlsplit(wanted.mcp).path.removesuffix("/")):
        raise StateError(f"That host has a connector already; use `housekey connect {sharing[0].name}`.")
    return mcp_text(name, wanted.mcp, any(each.money for each in others), [path] if sharing else [])


def _checked_hosts(name: str, file: str, hosts: list[str]) -> list[str]:
    if name == "mailbox":
        raise HousekeyError("Name a mailbox's servers with --imap and --smtp.")
    if not takes_hosts(name):
        raise HousekeyError(f"--host is for the built-in connectors: {', '.join(built_in_connectors())}.")
    if not 1 <= len(hosts) <= _MAX_HOSTS:
        raise HousekeyError(f"Name between 1 and {_MAX_HOSTS} hosts.")
    try:
        return list(parse_connector(YamlFile(file, _text(name, hosts))).hosts)
    except FileError as error:
        raise HousekeyError(f"{error.message.removeprefix('hosts: ')}, with no path and no http://.") from None


def _text(name: str, hosts: list[str]) -> str:
    return f"based_on: {name}\nhosts: {json.dumps(hosts)}\n"
