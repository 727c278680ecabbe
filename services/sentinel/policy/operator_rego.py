"""Checks the operator's Rego files, and joins them into one module so that OPA takes all of them or none."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache

from housekey.common.errors import FileError
from housekey.sentinel.policy.opa_tool import CAPABILITIES, built_in_modules, run_opa

PACKAGE = "housekey.operator"
_STATEMENT = re.compile(r"^\s*(package\s+[^\s;#]+|import\s+[^\s;#]+(\s+as\s+\w+)?)\s*;?")


def is_test(name: str) -> bool:
    return name.lower().endswith("_test.rego")


def has_code(text: str) -> bool:
    """OPA refuses a file whose every line is commented out."""
    return any(line.strip() and not line.lstrip().startswith("#") for line in text.split("\n"))


@lru_cache(maxsize=256)
def split_module(name: str, text: str) -> tuple[tuple[str, ...], str]:
    """Returns the file's imports, and the rest without its package line."""
    if not has_code(text):
        return (), ""
    lines = text.split("\n")
    module = run_opa(["parse", "--json-include=locations", name], {name: text})
    package = [term["value"] for term in module["package"]["path"][1:]]
    if package != PACKAGE.split("."):
        raise FileError(name, module["package"]["location"]["row"], f"the package must be {PACKAGE}")
    imports = []
    for statement in (module["package"], *module.get("imports", ())):
        row = statement["location"]["row"]
        if not (found := _STATEMENT.match(lines[row - 1])):
            raise FileError(name, row, "each package and import statement needs a line of its own")
        lines[row - 1] = lines[row - 1][found.end() :]
        imports.append(" ".join(found[1].split()))
    # Annotations belong to statements that have moved or gone.
    return tuple(imports[1:]), re.sub(r"(?m)^([^\S\n]*+#[^\S\n]*+)METADATA", r"\1", "\n".join(lines))


def join_modules(files: Mapping[str, str]) -> str:
    """Raises the first fault, with its file and line."""
    parts = {name: split_module(name, text) for name, text in sorted(files.items())}
    imports = sorted({statement for statements, _ in parts.values() for statement in statements})
    joined = "\n".join([f"package {PACKAGE}", *imports, *(body for _, body in parts.values()), ""])
    if written := {name: text for name, text in files.items() if has_code(text)}:
        for modules in (written, {"policies/(all files together).rego": with_revision(joined, "")}):
            run_opa(["check", CAPABILITIES, "housekey", "policies"], {**built_in_modules(), **modules})
    return joined


def with_revision(module: str, revision: str) -> str:
    return f"{module}\nhousekey_revision := {json.dumps(revision)}\n"
