"""The connectors that come with Housekey, and the files in the home that are based on them."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from housekey.common.errors import FileError
from housekey.formats.yaml_files import YamlFile
from housekey.sentinel.naming.connectors import Connector, Hosts, as_word

_FOLDER = Path(__file__).parents[1] / "connectors"
_CATALOGUE = _FOLDER.parent / "mcp_catalogue.yaml"


class _BuiltIn(Connector):
    # A service that people host themselves has none until a file in the home names them.
    hosts: Hosts = ()


class _Catalogue(BaseModel):
    servers: list[Connector]


class _Derivation(BaseModel):
    based_on: Annotated[str, BeforeValidator(as_word)] = ""


@cache
def built_in_texts() -> dict[str, str]:
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(_FOLDER.glob("*.yaml"))}


@cache
def built_in_connectors() -> dict[str, Connector]:
    return {name: YamlFile(f"{name}.yaml", text).parse(_BuiltIn) for name, text in built_in_texts().items()}


@cache
def all_built_in() -> dict[str, Connector]:
    """With the catalogue of hosted MCP servers."""
    catalogue = YamlFile(_CATALOGUE.name, _CATALOGUE.read_text(encoding="utf-8")).parse(_Catalogue)
    return built_in_connectors() | {each.name: each for each in catalogue.servers}


def takes_hosts(name: str) -> bool:
    """A mailbox's servers belong to each connection instead."""
    return name in built_in_connectors() and name != "mailbox"


def parse_connector(file: YamlFile) -> Connector:
    """With `based_on`, the file's keys replace the built-in's, and its actions come before the built-in's."""
    if not (wanted := file.parse(_Derivation).based_on):
        return file.parse(Connector)
    if not (base := built_in_connectors().get(wanted)):
        known = ", ".join(built_in_connectors())
        raise FileError(file.name, file.line_of(("based_on",)), f"based_on: {wanted!r} is not one of {known}")
    inherited: dict[str, Any] = base.model_dump(exclude={"actions"} if base.hosts else {"actions", "hosts"})
    own = file.parse(Connector, inherited)
    # Another name is another service, which the first one's rules and grants must not reach.
    actions = [each.model_copy(update={"name": own.name + each.name.removeprefix(base.name)}) for each in base.actions]
    changes: dict[str, Any] = {"actions": (*own.actions, *actions)}
    # The provider's tokens are not for other hosts.
    if own.oauth == base.oauth and not set(own.hosts) >= set(base.hosts):
        changes["oauth"] = None
    if own.check and own.check.own_server_path and not set(own.hosts) & set(base.hosts):
        changes["check"] = own.check.model_copy(update={"path": own.check.own_server_path})
    return own.model_copy(update=changes)
