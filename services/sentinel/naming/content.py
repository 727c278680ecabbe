"""Reads a request's query and body. Whatever a server might read in a second way is refused as unclear."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import parse_qs

from housekey.formats.mime import MAX_PARTS, parse_mime
from housekey.sentinel.naming.headers import qualifying_headers
from housekey.sentinel.naming.unclear import UnclearError

MAX_FIELDS = 1000
MAX_DEPTH = 100
# Parsing costs time and memory for each value and each escape, and a body has room for millions.
MAX_VALUES = 500_000
MAX_ESCAPES = 1_000_000
_HIDE_LINE_ENDS = bytes.maketrans(b"\r\n", b"\xff\xff")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len({key for key, _ in pairs}) < len(pairs):
        raise UnclearError("its JSON repeats a key")
    return dict(pairs)


def parse_json(text: bytes | str, batch_size: int = 1) -> Any:
    """The texts of one batch share the limit."""
    try:
        text = text.decode() if isinstance(text, bytes) else text
        if sum(map(text.count, ",[{")) > MAX_VALUES // batch_size:
            raise UnclearError("its JSON has too many values")
        document = json.loads(text, object_pairs_hook=_unique_keys)
    except (ValueError, RecursionError):
        raise UnclearError("its body is not valid JSON") from None
    level = [document]
    for _ in range(MAX_DEPTH):
        containers = [
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        ]
        if not (level := [child for container in containers for child in container]):
            return document
    raise UnclearError(f"its JSON is nested more than {MAX_DEPTH} deep")


def _spelling(key: str) -> str:
    return key.casefold().replace("_", "")


def nodes_at(node: Any, path: list[str]) -> Iterator[Any]:
    """Follows the keys through any lists. Some servers ignore a key's case or underscores, so every spelling counts."""
    if isinstance(node, list):
        for item in node:
            yield from nodes_at(item, path)
    elif not path:
        yield node
    elif isinstance(node, dict):
        wanted = _spelling(path[0])
        for key, value in node.items():
            if _spelling(key) == wanted:
                yield from nodes_at(value, path[1:])
    elif node is not None:
        raise UnclearError("a field has an unexpected shape")


def values_at(document: Any, dotted_path: str) -> list[str]:
    nodes = [node for node in nodes_at(document, dotted_path.split(".")) if node is not None]
    if any(isinstance(node, dict) for node in nodes):
        raise UnclearError("a field has an unexpected shape")
    return [node if isinstance(node, str) else json.dumps(node) for node in nodes]


def _strings_in(document: Any) -> Iterator[str]:
    waiting = [document]
    while waiting:
        if isinstance(node := waiting.pop(), str):
            yield node
        elif isinstance(node, dict | list):
            waiting += [*node, *node.values()] if isinstance(node, dict) else node


def field_values(fields: dict[str, list[str]], name: str) -> list[str]:
    """Frameworks also read `to[]` and `to[0]` as `to`."""
    wanted = _spelling(name) + "["
    keys = [key for key in fields if (_spelling(key.strip()) + "[").startswith(wanted)]
    return [value for key in keys for value in fields[key]]


def _with_files_on_one_line(body: bytes, boundary: str) -> bytes:
    """Only a file's size is read, and its lines could be more than the parser takes.

    A line end becomes a byte that is not UTF-8, so a field that only looked like a file is refused, and never misread.
    """
    pieces = body.split(delimiter := b"--" + boundary.encode("ascii"), MAX_PARTS)
    for number, piece in enumerate(pieces[1:-1], 1):
        head, gap, content = piece.partition(b"\r\n\r\n")
        if b"filename=" in head:
            pieces[number] = b"".join((head, gap, content[:-2].translate(_HIDE_LINE_ENDS), content[-2:]))
    return delimiter.join(pieces)


class Content:
    def __init__(
        self,
        query: str,
        content_type: str,
        body: bytes,
        omitted_bytes: int = 0,
        headers: bytes = b"",
        own_draft_id: str = "",
    ) -> None:
        self.body, self.omitted_bytes, self._headers = body, omitted_bytes, headers
        self.own_draft_id = own_draft_id
        self.query = parse_qs(query, keep_blank_values=True)
        self._raw_query = query
        self._content_type = content_type
        self.media_type = content_type.partition(";")[0].strip().lower()

    def query_values(self, name: str) -> list[str]:
        if ";" in self._raw_query:
            raise UnclearError("its query holds a semicolon, which some servers split at")
        return field_values(self.query, name)

    def header_values(self, name: str) -> list[str]:
        """Only of a header that an approval is bound to."""
        lines = (line.partition(": ") for line in qualifying_headers(self._headers))
        return [value for found, _, value in lines if found == name]

    def require_whole(self) -> None:
        if self.omitted_bytes:
            raise UnclearError("its body is too large to be read")

    def _require_utf8(self) -> None:
        self.require_whole()
        parameters = self._content_type.lower().replace('"', "").replace(" ", "").split(";")[1:]
        if any(each.startswith("charset") and each not in ("charset=utf-8", "charset=utf8") for each in parameters):
            raise UnclearError("its body is not UTF-8")

    @property
    def is_json(self) -> bool:
        return self.media_type == "application/json" or self.media_type.endswith("+json")

    @property
    def is_form(self) -> bool:
        return self.media_type in ("application/x-www-form-urlencoded", "multipart/form-data")

    @cached_property
    def json(self) -> Any:
        if not self.is_json:
            raise UnclearError("its body is not declared as JSON")
        self._require_utf8()
        return parse_json(self.body)

    @property
    def keys(self) -> list[str]:
        if not isinstance(self.json, dict):
            raise UnclearError("its body is not a JSON object")
        return list(self.json)

    @cached_property
    def text(self) -> str:
        """Every name and string of the query and the body, decoded, and each after a line end."""
        in_body = None if not self.body else self.json if self.is_json else self.form
        return "".join(f"\n{each}" for each in _strings_in([self.query, in_body])).replace("\r", "\n")

    @cached_property
    def form(self) -> dict[str, list[str]]:
        if not self.is_form:
            raise UnclearError("its body is not a form")
        self._require_utf8()
        try:
            if self.media_type == "multipart/form-data":
                return self._multipart_form()
            if b";" in self.body:
                raise UnclearError("its form holds a semicolon, which some servers split at")
            if self.body.count(b"%") > MAX_ESCAPES:
                raise UnclearError("its form has too many escapes")
            return parse_qs(self.body.decode(), keep_blank_values=True, errors="strict", max_num_fields=MAX_FIELDS)
        except UnclearError:
            raise
        except Exception:  # the header parser raises errors of many kinds on hostile input
            raise UnclearError("its form is malformed or has too many fields") from None

    def _multipart_form(self) -> dict[str, list[str]]:
        head = f"Content-Type: {self._content_type}\r\n\r\n".encode()
        # Servers differ on which of two boundaries counts.
        if len(re.findall(r"(?i);\s*boundary", self._content_type)) != 1:
            raise ValueError
        boundary = parse_mime(head, UnclearError).get_boundary("")
        message = parse_mime(head + _with_files_on_one_line(self.body, boundary), UnclearError)
        if message.defects or not message.is_multipart():
            raise ValueError
        fields: dict[str, list[str]] = {}
        for part in message.iter_parts():
            name, data = part.get_param("name", header="content-disposition"), part.get_payload(decode=True)
            is_plain = len(part.get_all("content-disposition", [])) == 1 and "content-transfer-encoding" not in part
            if part.defects or not is_plain or not isinstance(name, str) or not isinstance(data, bytes):
                raise ValueError
            filename = part.get_filename()
            fields.setdefault(name, []).append(f"(file {filename}, {len(data):,} bytes)" if filename else data.decode())
        return fields
