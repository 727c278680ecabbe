"""Mistakes that leave an operator's Rego valid but silent: a misspelt action, input field or rule name."""

import difflib
import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from housekey.common.errors import FileError
from housekey.formats.policy_files import is_data
from housekey.sentinel.policy.opa_tool import CAPABILITIES, built_in_modules, run_opa
from housekey.sentinel.policy.operator_rego import PACKAGE, has_code, split_module
from housekey.sentinel.policy.rules import unknown_action

_ANSWERS = ("deny", "ask", "ask_always", "allow")
_ACTION = re.compile(r'^[^#\n]*input\.action\.name\s*(?:[=!]=\s*("[^"\n]*")|in\s*[{\[]([^}\]]*))', re.M)
_RULE_HEAD = re.compile(r"^(\w+)\s+(?:contains|if)\b", re.M)
_ANSWER_HEAD = re.compile(rf"^({'|'.join(_ANSWERS)})(?:\s+(?:contains|if)\b|\s*(?::?=|\[))", re.M)
_NOT_CODE = re.compile(r'"(?:[^"\\\n]|\\.)*"|`[^`]*`|#.*')
_REFERENCE = re.compile(r"(?<![\w.])(\w+)((?:\.\w+)+)")
_IMPORT = re.compile(r"\bimport\s+data((?:\.\w+)*)(?:\s+as\s+(\w+))?(?![\w.\[])")
_TEXT, _FLAG, _NUMBER = {"type": "string"}, {"type": "boolean"}, {"type": "number"}
_TEXTS = {"type": "array", "items": _TEXT}


def _rego_in(files: Mapping[str, str]) -> tuple[dict[str, str], str]:
    """The Rego files, and all their code without strings and comments."""
    rego = {name: text for name, text in files.items() if has_code(text) and not is_data(name)}
    return rego, _NOT_CODE.sub("", "\n".join(rego.values()))


def _located(name: str, text: str, complaints: list[tuple[re.Match[str], str]]) -> Iterator[FileError]:
    return (FileError(name, text.count("\n", 0, found.start()) + 1, each) for found, each in complaints if each)


def _data_paths(code: str) -> Iterator[tuple[re.Match[str], list[str]]]:
    """What the code reads under `data`, directly or by the name of an import."""
    roots = {"data": ""} | {alias or path.rpartition(".")[2]: path for path, alias in _IMPORT.findall(code)}
    for found in _REFERENCE.finditer(code):
        if found[1] in roots:
            yield found, (roots[found[1]] + found[2]).split(".")[1:]


def loose_ends(files: Mapping[str, str], data: Mapping[str, Any]) -> Iterator[FileError]:
    """Data that is not there, and answers in a library. Either silences a restriction. The files must compile."""
    files, code = _rego_in(files)
    packages = [split_module(name, text).package.split(".") for name, text in files.items()]
    for name, text in files.items():
        blanked = _NOT_CODE.sub(lambda found: " " * len(found[0]), text)
        complaints = [(found, _missing_data(path, data, packages)) for found, path in _data_paths(blanked)]
        if split_module(name, text).package != PACKAGE:
            complaints += [(found, _unread_answer(found[1], code)) for found in _ANSWER_HEAD.finditer(text)]
        yield from _located(name, text, complaints)


def mistakes_in(files: Mapping[str, str], actions: Collection[str]) -> Iterator[FileError]:
    """The files must compile."""
    files, code = _rego_in(files)
    for name, text in files.items():
        complaints = [
            (found, unknown_action(action, actions))
            for found in _ACTION.finditer(text)
            for action in re.findall(r'"([^"]*)"', found[1] or found[2])
        ]
        if split_module(name, text).package == PACKAGE:
            complaints += [(found, _unread_rule(found[1], code)) for found in _RULE_HEAD.finditer(text)]
        yield from _located(name, text, complaints)
    if files:
        schema = {"schema.json": json.dumps(INPUT_SCHEMA)}
        try:
            run_opa(
                ["check", CAPABILITIES, "--schema=schema.json", "housekey", "policies"],
                built_in_modules() | files | schema,
            )
        except FileError as error:
            yield error


def _unread_rule(name: str, code: str) -> str:
    guesses = difflib.get_close_matches(name.lower(), _ANSWERS, n=1)
    if name in _ANSWERS or not guesses or re.search(rf"(?m)(?<!^)\b{name}\b", code):
        return ""
    return f"nothing reads the rule {name!r}; did you mean {guesses[0]!r}?"


def _unread_answer(name: str, code: str) -> str:
    is_unread = not re.search(rf"\.{name}\b", code)
    return f"nothing reads the rule {name!r}; the package must be {PACKAGE}" * is_unread


def _missing_data(path: list[str], data: Any, packages: list[list[str]]) -> str:
    if path[0] == "housekey" or any(path[: len(each)] == each[: len(path)] for each in packages):
        return ""
    for part in path:
        if not isinstance(data, dict) or part not in data:
            return f"no data file or package has data.{'.'.join(path)}"
        data = data[part]
    return ""


def _fields(texts: str = "", lists: str = "", flags: str = "", numbers: str = "", **more: Any) -> dict[str, Any]:
    kinds = ((texts, _TEXT), (lists, _TEXTS), (flags, _FLAG), (numbers, _NUMBER))
    properties = {name: kind for names, kind in kinds for name in names.split()} | more
    return {"type": "object", "properties": properties, "additionalProperties": False}


# So that OPA can point out a misspelt field. See docs/reference/policy-input.md.
INPUT_SCHEMA = _fields(
    texts="user",
    lists="groups",
    numbers="time_ms",
    action=_fields(
        texts="name risk connector account unclear unlisted",
        lists="targets could_be branches people",
        flags="connected hand_off plain_text catch_all",
    ),
    request=_fields(texts="method scheme host path digest", flags="has_body", numbers="port", query={"type": "object"}),
    run=_fields(
        texts="id parent kind conversation routine routine_id",
        lists="labels actions targets",
        numbers="routine_revision",
    ),
    facts=_fields(
        texts="objection repeat browsing",
        lists="presented sensitive_targets own_targets",
        flags="paused wrong_port wrong_path known_link past_link_limit acting_link unsearchable anonymous_browser",
    ),
    grants={"type": "array", "items": {"type": "object"}},
)
