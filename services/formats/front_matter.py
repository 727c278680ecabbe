"""The YAML at the top of a Markdown file."""

import io
import re
import textwrap
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from housekey.common.errors import FileError
from housekey.formats.yaml_reading import yaml_reader

_BLOCK = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_PROPERTY = re.compile(r"""^["']?([A-Za-z][\w-]{0,63})["']?[ \t]{0,20}:(?!//)""", re.MULTILINE)
_BLOCK_SIGN = re.compile(r"\A[>|][-+\d]{0,2}\s")
_MAX_LENIENT = 1 << 16
_WRITER = YAML(typ="safe", pure=True)
_WRITER.default_flow_style, _WRITER.width = False, 1 << 20
_WRITER.representer.sort_base_mapping_type_on_output = False


def split(text: str) -> tuple[str, str]:
    """The YAML, and all that follows it."""
    block = _BLOCK.match(text)
    return (block[1], text[block.end() :]) if block else ("", text)


def parse(yaml: str, name: str) -> dict[str, Any]:
    try:
        fields = yaml_reader(yaml).load(yaml)
    except (YAMLError, RecursionError, TypeError) as error:
        line = mark.line + 2 if (mark := getattr(error, "problem_mark", None)) else 0
        raise FileError(name, line, "Its properties are not valid YAML.") from None
    return fields if isinstance(fields, dict) else {}


def texts_in(yaml: str) -> dict[str, str]:
    """Each property as one line of text. Much that agents load is not valid YAML, so each is read by itself."""
    texts: dict[str, str] = {}
    pieces = _PROPERTY.split(textwrap.dedent(yaml[:_MAX_LENIENT]))[1:]
    for name, written in zip(pieces[::2], pieces[1::2], strict=True):
        value = None
        with suppress(FileError):
            value = parse(f"a: {written}", "").get("a")
        if isinstance(value, list) and written.lstrip().startswith("- "):
            value = " ".join(each for each in value if isinstance(each, str))
        if not isinstance(value, str):
            value = _BLOCK_SIGN.sub("", written.strip(), count=1)
        texts[name.lower()] = " ".join(value.split())
    return texts


def join(fields: dict[str, Any], body: str) -> str:
    _WRITER.dump(fields, yaml := io.StringIO())
    return f"---\n{yaml.getvalue()}---\n{body}\n"
