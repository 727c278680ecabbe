"""The connector files that Housekey writes by itself: for any API with a key, for an MCP server, and for a proposal."""

import json
import re
from collections.abc import Sequence
from typing import Any

from housekey.common.errors import FileError, HousekeyError
from housekey.formats.yaml_files import YamlFile
from housekey.sentinel.naming.connectors import Connector, variable_for
from housekey.sentinel.policy.built_ins import parse_connector

_MAX_HOSTS = 100
_DELETES = ["DELETE /**", "POST|PUT|PATCH /**/*delete*|destroy|purge", "GET /**/delete|*.delete|destroy|purge"]


def checked_name(written: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", name := written.strip().lower()):
        raise HousekeyError("A connector's name is a letter, then up to 39 letters, digits, hyphens or underscores.")
    return name


def api_text(name: str, hosts: Sequence[str], places: Sequence[str], **more: Any) -> str:
    """Reads pass, deletes are critical, and all else asks. Further `actions` come after the deletes."""
    if not 1 <= len(hosts) <= _MAX_HOSTS:
        raise HousekeyError(f"Name between 1 and {_MAX_HOSTS} hosts.")
    actions = [
        {"name": f"{name}.delete", "match": _DELETES, "risk": "critical"},
        *more.pop("actions", ()),
        {"name": f"{name}.read", "match": "GET /**", "risk": "read"},
    ]
    keys = {"name": name, "hosts": list(hosts), "credential": {"env": variable_for(name), "places": list(places)}}
    keys |= {"check": {"path": "/", "conclusive": False}} | more
    return _as_yaml(keys) + "actions:\n" + "".join(f"  - {json.dumps(each, ensure_ascii=False)}\n" for each in actions)


def mcp_text(name: str, url: str, money: bool, paths: Sequence[str] = ()) -> str:
    keys = {"name": name, "mcp": url, "money": money, "paths": paths}
    return _as_yaml({key: value for key, value in keys.items() if value})


def read_generated(text: str) -> Connector:
    try:
        return parse_connector(YamlFile("", text))
    except FileError as error:
        raise HousekeyError(f"{error.message}.") from None


def is_unedited(connector: Connector, text: str | None) -> bool:
    if connector.mcp:
        return text == mcp_text(connector.name, connector.mcp, connector.money, connector.paths)
    return bool(connector.hosts) and text == api_text(connector.name, connector.hosts, connector.credential.places)


def sharing_a_host(connector: Connector, others: Sequence[Connector]) -> list[Connector]:
    def covers(one: Connector, other: Connector) -> bool:
        return any(one.ports_on(host.partition(":")[0]) for host in other.hosts)

    return [
        each for each in others if each.name != connector.name and (covers(each, connector) or covers(connector, each))
    ]


def _as_yaml(keys: dict[str, Any]) -> str:
    return "".join(f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items())
