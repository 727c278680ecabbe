"""Loads only the parts of the model SDKs that a run uses. They have thousands of modules, and import nearly all."""

import ast
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, cast

_PACKAGES = tuple(f"{sdk}.{part}." for sdk in ("openai", "anthropic") for part in ("types", "resources"))


def _exports_in(source: bytes) -> dict[str, tuple[str, str]] | None:
    """Each name's module and its name there. None if the file does more than pass names on."""
    exports: dict[str, tuple[str, str]] = {}
    for statement in ast.parse(source).body:
        match statement:
            case ast.ImportFrom(module="__future__") | ast.Assign(targets=[ast.Name(id="__all__")]):
                pass
            case ast.ImportFrom(module=module, names=names, level=level) if names[0].name != "*":
                exports |= {each.asname or each.name: ("." * level + (module or ""), each.name) for each in names}
            case _:
                return None
    return exports


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        if (exports := _exports_in(self.get_data(self.path))) is None:
            return super().exec_module(module)

        def load(name: str) -> Any:
            if name not in exports:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            source, original = exports[name]
            if source == ".":
                return import_module(f".{original}", module.__name__)
            setattr(module, name, value := getattr(import_module(source, module.__name__), original))
            return value

        vars(module)["__getattr__"] = load
        return None


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if f"{name}.".startswith(_PACKAGES) else None
        if spec and spec.origin and spec.submodule_search_locations:
            spec.loader = _Loader(name, spec.origin)
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder())
    # The SDKs load these if they are there, and we use neither. The Docker image does not have them.
    sys.modules.update(cast(Any, {"aiohttp": None, "httpx": None}))
