"""From the texts of the operator's files to a policy, with the last good text in place of each broken one."""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from housekey.common.errors import FileError
from housekey.formats.policy_files import is_data
from housekey.formats.yaml_files import YamlFile
from housekey.sentinel.naming.connectors import BUILT_IN_ACTIONS, Connector
from housekey.sentinel.policy.built_ins import all_built_in, built_in_texts, parse_connector
from housekey.sentinel.policy.opa_tool import built_in_modules
from housekey.sentinel.policy.operator_rego import (
    OperatorRego,
    check_data,
    has_code,
    is_test,
    join_modules,
    split_module,
)
from housekey.sentinel.policy.rego_mistakes import loose_ends, mistakes_in
from housekey.sentinel.policy.rules import ineffective_rules, parse_rules

# A file's text, or why it cannot be read.
type Files = Mapping[str, str | FileError]


@dataclass(frozen=True)
class Policy:
    # The texts in force, by name.
    files: dict[str, str]
    connectors: list[Connector]
    rules: list[dict[str, Any]]
    rego: OperatorRego
    problems: list[FileError]
    # Set when a broken file might hold restrictions and there is no good version to fall back on.
    objection: str
    # The same for a new file beside a policy that is in force. It spares system runs.
    gap: str

    @cached_property
    def revision(self) -> str:
        texts = [built_in_modules(), built_in_texts(), self.files]
        return hashlib.sha256(json.dumps(texts, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def data(self) -> dict[str, Any]:
        """What the Rego finds at data.housekey.loaded."""
        return {"revision": self.revision, "rules": self.rules}

    @property
    def action_names(self) -> list[str]:
        return _action_names(self.connectors)


def _action_names(connectors: list[Connector]) -> list[str]:
    return [*BUILT_IN_ACTIONS, *(name for connector in connectors for name in connector.action_names)]


def _is_blank(name: str, text: str) -> bool:
    with suppress(FileError):  # an older version may have accepted it
        if name.startswith("rules."):
            return not parse_rules(name, text)
        if name.startswith("policies/"):
            return not has_code(text if is_data(name) else split_module(name, text).body)
    return False


def compile_policy(files: Files, last_good: Mapping[str, str] | None) -> Policy:
    """`last_good` is None if no policy was ever in force."""
    # To fall back on a text that says nothing would drop the restrictions of a broken edit.
    fallbacks = {
        name: text for name, text in (last_good or {}).items() if files.get(name) == text or not _is_blank(name, text)
    }
    compiler = _Compiler(files, fallbacks)
    connectors = compiler.connectors()
    rules = compiler.rules(_action_names(connectors))
    rego = compiler.operator_rego(_action_names(connectors))
    objection = gap = ""
    if lost := {
        name for name in files.keys() - compiler.in_force if not (name.startswith("connectors/") or is_test(name))
    }:
        fault = min(compiler.problems, key=lambda each: (each.file not in lost, each.file.startswith("connectors/")))
        objection = f"No policy is in force until this is mended: {fault}" if last_good is None else ""
        gap = f"A new policy file is broken, and may hold restrictions, so nothing runs until it is mended: {fault}"
    return Policy(compiler.in_force, connectors, rules, rego, compiler.problems, objection, gap)


class _Compiler:
    def __init__(self, files: Files, last_good: Mapping[str, str]) -> None:
        self._files, self._last_good = files, last_good
        self.in_force: dict[str, str] = {}
        self.problems: list[FileError] = []

    def _load[T](self, prefix: str, parse: Callable[[str, str], T]) -> list[T]:
        loaded = []
        # Files that are in force go first, so that a newcomer cannot take their names or hosts.
        names = [name for name in self._files if name.startswith(prefix) and not is_test(name)]
        for name in sorted(names, key=lambda name: (self._files[name] != self._last_good.get(name), name)):
            for is_fallback, text in enumerate((self._files[name], self._last_good.get(name))):
                try:
                    if isinstance(text, FileError):
                        raise text
                    if text is not None:
                        loaded.append(parse(name, text))
                        self.in_force[name] = text
                    break
                except FileError as error:
                    self.problems += [] if is_fallback else [error]
        return loaded

    def connectors(self) -> list[Connector]:
        claimed: dict[tuple[str, str], str] = {}

        def parse(name: str, text: str) -> Connector:
            file = YamlFile(name, text)
            connector = parse_connector(file)
            places = [host + path.lower() for host in connector.hosts for path in connector.paths or [""]]
            claims = [("name", connector.name), *(("hosts", place) for place in places)]
            for key, value in claims:
                if other := claimed.get((key, value)):
                    hint = "; to share a host, give each its own paths" * (key == "hosts")
                    raise FileError(name, file.line_of((key,)), f"{value} already belongs to {other}{hint}")
            claimed.update(dict.fromkeys(claims, name))
            return connector

        own = self._load("connectors/", parse)
        # A broken file hides its namesake too, or a token for the operator's own host would go to the public one.
        broken = [each.file for each in self.problems if each.file not in self.in_force]
        hidden = {each.name for each in own} | {PurePosixPath(name).stem.lower() for name in broken}
        return [*own, *(each for name, each in all_built_in().items() if name not in hidden)]

    def rules(self, actions: list[str]) -> list[dict[str, Any]]:
        def parse(name: str, text: str) -> list[dict[str, Any]]:
            rules = parse_rules(name, text)
            if text == self._files[name] and (faults := list(ineffective_rules(rules, actions))):
                # A misspelt edit would drop a restriction. With no other version, the rest of the file beats nothing.
                if self._last_good.get(name, text) != text:
                    self.problems += faults[:-1]
                    raise faults[-1]
                self.problems += faults
            return rules

        return [rule for rules in self._load("rules.", parse) for rule in rules]

    def operator_rego(self, actions: list[str]) -> OperatorRego:
        self._load(
            "policies/", lambda name, text: check_data(name, text) if is_data(name) else split_module(name, text)
        )
        texts = {name: text for name, text in self.in_force.items() if name.startswith("policies/")}
        # The files compile together, so try without one broken file at a time before giving up on all edits.
        earlier = {name: text for name, text in self._last_good.items() if name.startswith("policies/")}
        while True:
            try:
                rego = join_modules(texts)
                # What was in force is all that there is to fall back on.
                if (loose := list(loose_ends(texts, rego.data))) and texts != earlier:
                    raise loose[0]
                break
            except FileError as error:
                if texts == earlier:
                    raise
                self.problems.append(error)
                if texts.get(error.file) == earlier.get(error.file):
                    texts = dict(earlier)
                elif error.file in earlier:
                    texts[error.file] = earlier[error.file]
                else:
                    del texts[error.file]
        self.in_force = {name: text for name, text in self.in_force.items() if not name.startswith("policies/")} | texts
        self.problems += [*loose, *mistakes_in(texts, actions)]
        return rego
