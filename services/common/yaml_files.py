"""Reads a YAML file into a model, and reports a fault with its line."""

from typing import Any

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from housekey.common.errors import FileError
from housekey.common.validation import first_complaint

type KeyPath = tuple[int | str, ...]

_MAX_NODES = 100_000
_MAX_DEPTH = 20


class YamlFile:
    """Every scalar stays text, so a channel named `no` or `012` means what it says."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self._lines: dict[KeyPath, int] = {}
        try:
            root = YAML(typ="base", pure=True).compose(text.replace("\u00a0", " "))
        except MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            problem = error.problem or error.context or "unreadable"
            if "\\t" in problem:
                problem = "a tab stands where YAML needs spaces"
            elif "alias" in f"{error.context} {problem}":
                problem = "a value that starts with * needs quotes"
            raise FileError(name, mark.line + 1 if mark else 0, f"not valid YAML ({problem})") from None
        except (YAMLError, RecursionError) as error:
            line = text.count("\n", 0, getattr(error, "position", 0)) + 1
            raise FileError(name, line, "not valid YAML (a control character, or too much nesting)") from None
        self._data = self._convert(root, ()) if root else None

    def parse[M: BaseModel](self, model: type[M], defaults: dict[str, Any] | None = None) -> M:
        data = {} if self._data is None else self._data
        try:
            return model.model_validate(defaults | data if defaults else data)
        except ValidationError as error:
            path, message = first_complaint(error, model)
            raise FileError(self.name, self.line_of(path), message) from None

    def line_of(self, path: KeyPath) -> int:
        return next((self._lines[path[:end]] for end in range(len(path), -1, -1) if path[:end] in self._lines), 1)

    def _convert(self, node: Node, path: KeyPath) -> Any:
        line = self._lines.setdefault(path, node.start_mark.line + 1)
        # Aliases can make a small file expand without end.
        if len(self._lines) > _MAX_NODES or len(path) > _MAX_DEPTH:
            raise FileError(self.name, line, f"has more than {_MAX_NODES:,} values or {_MAX_DEPTH} levels")
        if isinstance(node, SequenceNode):
            return [self._convert(item, (*path, index)) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            mapping = {}
            for key, value in node.value:
                if not isinstance(key, ScalarNode):
                    raise FileError(self.name, key.start_mark.line + 1, "a value that starts with { or [ needs quotes")
                if key.value in mapping:
                    raise FileError(self.name, key.start_mark.line + 1, f"the key {key.value!r} is repeated")
                self._lines[(*path, key.value)] = key.start_mark.line + 1
                mapping[key.value] = self._convert(value, (*path, key.value))
            return mapping
        return None if not getattr(node, "style", None) and node.value in ("", "~", "null") else node.value
