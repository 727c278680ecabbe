"""Checks the operator's Rego and data files, and joins each package's files, since OPA takes one module at a time."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from housekey.common.errors import FileError
from housekey.formats.policy_files import is_data
from housekey.formats.yaml_files import YamlFile
from housekey.sentinel.policy.opa_tool import CAPABILITIES, built_in_modules, run_opa

PACKAGE = "housekey.operator"
_RESERVED = ("housekey", "system")
_PLAIN_PACKAGE = re.compile(r"\w+(\.\w+)*")
_STATEMENT = re.compile(r"^\s*(package\s+[^\s;#]+|import\s+[^\s;#]+(\s+as\s+\w+)?)\s*;?")


def is_test(name: str) -> bool:
    return name.lower().endswith("_test.rego")


def has_code(text: str) -> bool:
    """OPA refuses a file whose every line is commented out."""
    return any(line.strip() and not line.lstrip().startswith("#") for line in text.split("\n"))


class Module(NamedTuple):
    package: str
    imports: tuple[str, ...]
    body: str


class OperatorRego(NamedTuple):
    module: str
    # Each compiles after those before it.
    libraries: list[str]
    data: dict[str, Any]


@lru_cache(maxsize=256)
def split_module(name: str, text: str) -> Module:
    if not has_code(text):
        return Module(PACKAGE, (), "")
    lines = text.split("\n")
    module = run_opa(["parse", "--json-include=locations", name], {name: text})
    package = ".".join(term["value"] for term in module["package"]["path"][1:])
    if package != PACKAGE and (package.partition(".")[0] in _RESERVED or not _PLAIN_PACKAGE.fullmatch(package)):
        fault = f"the package must be {PACKAGE}, or a library with a plain name outside housekey and system"
        raise FileError(name, module["package"]["location"]["row"], fault)
    imports = []
    for statement in (module["package"], *module.get("imports", ())):
        row = statement["location"]["row"]
        if not (found := _STATEMENT.match(lines[row - 1])):
            raise FileError(name, row, "each package and import statement needs a line of its own")
        lines[row - 1] = lines[row - 1][found.end() :]
        imports.append(" ".join(found[1].split()))
    # Annotations belong to statements that have moved or gone.
    return Module(package, tuple(imports[1:]), re.sub(r"(?m)^([^\S\n]*+#[^\S\n]*+)METADATA", r"\1", "\n".join(lines)))


@lru_cache(maxsize=256)
def check_data(name: str, text: str) -> None:
    if not has_code(text):
        return
    # OPA names no line, and sets no limits.
    if name.endswith(".json"):
        try:
            json.loads(text)
        except (ValueError, RecursionError) as error:
            raise FileError(
                name, getattr(error, "lineno", 0), f"not valid JSON ({getattr(error, 'msg', 'too deep')})"
            ) from None
    else:
        YamlFile(name, text)
    try:
        data = _data_in({name: text})
    except FileError:
        raise FileError(name, 0, "should hold keys and values, or lie in a folder of its own") from None
    if taken := next((key for key in _RESERVED if key in data), None):
        raise FileError(name, 0, f"data.{taken} is Housekey's own")


def _data_in(files: Mapping[str, str]) -> dict[str, Any]:
    """As OPA reads a folder: what a file holds lies at the path of its folder, whatever its name."""
    return dict(run_opa(["eval", "-dpolicies", "data"], files)["result"][0]["expressions"][0]["value"]) if files else {}


def _joined(package: str, parts: list[Module]) -> str:
    imports = sorted({statement for part in parts for statement in part.imports})
    return "\n".join([f"package {package}", *imports, *(part.body for part in parts), ""])


def _libraries_in_order(packages: Mapping[str, str], files: Mapping[str, Module]) -> list[str]:
    def uses(text: str, package: str) -> bool:
        """An import of `data.lib` may be for `lib.time`."""
        code, parts = re.sub(r"#.*", "", text), package.split(".")
        parents = (re.escape(".".join(parts[:count])) for count in range(1, len(parts)))
        is_through_parent = any(re.search(rf"import data\.{each}(?![\w.])", code) for each in parents)
        return bool(
            re.search(rf"\bdata\.{re.escape(package)}\b", code) or (is_through_parent and f".{parts[-1]}" in code)
        )

    needs = {name: {each for each in packages if each != name and uses(text, each)} for name, text in packages.items()}
    # The operator's package is loaded last.
    needs[PACKAGE] = packages.keys() - {PACKAGE}
    try:
        return [packages[name] for name in TopologicalSorter(needs).static_order() if name != PACKAGE]
    except CycleError as error:
        circle = error.args[1]
        file = next(name for name, part in files.items() if part.package in circle and part.package != PACKAGE)
        raise FileError(file, 0, f"packages may not use each other in a circle: {', '.join(circle)}") from None


def join_modules(files: Mapping[str, str]) -> OperatorRego:
    """Raises the first fault, with its file and line."""
    written = {name: text for name, text in sorted(files.items()) if has_code(text)}
    data_files = {name: text for name, text in written.items() if is_data(name)}
    parts = {name: split_module(name, text) for name, text in written.items() if not is_data(name)}
    names = sorted({PACKAGE, *(part.package for part in parts.values())})
    packages = {name: _joined(name, [part for part in parts.values() if part.package == name]) for name in names}
    joined = {f"policies/(all files of {name}).rego": with_revision(text, "") for name, text in packages.items()}
    for modules in ({name: written[name] for name in parts}, joined) if parts else ():
        run_opa(["check", CAPABILITIES, "housekey", "policies"], {**built_in_modules(), **modules})
    if data_files and parts:  # a rule and data may claim one path
        run_opa(["eval", CAPABILITIES, "-dhousekey", "-dpolicies", "true"], {**built_in_modules(), **written})
    return OperatorRego(packages[PACKAGE], _libraries_in_order(packages, parts), _data_in(data_files))


def with_revision(module: str, revision: str) -> str:
    return f"{module}\nhousekey_revision := {json.dumps(revision)}\n"
