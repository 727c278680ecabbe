"""Requests and replies, apart from any server."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    url: str
    # With names in lower case.
    headers: Mapping[str, str]
    body: bytes = b""

    @property
    def path(self) -> str:
        return urlsplit(self.url).path

    @property
    def fields(self) -> dict[str, str]:
        """Of the query and of a form."""
        is_form = "urlencoded" in self.headers.get("content-type", "")
        return dict(parse_qsl(urlsplit(self.url).query) + parse_qsl(self.body.decode() if is_form else ""))

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass
class Reply:
    # Text is sent as a page, and anything else as JSON.
    content: Any
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)

    def encode(self) -> tuple[int, bytes, dict[str, str]]:
        is_page = isinstance(self.content, str)
        kind = "text/html; charset=utf-8" if is_page else "application/json"
        return (
            self.status,
            (self.content if is_page else json.dumps(self.content)).encode(),
            {"Content-Type": kind, **self.headers},
        )


class RefusalError(Exception):
    def __init__(self, error: str, why: str = "", status: int = 400, headers: Mapping[str, str] | None = None) -> None:
        self.reply = Reply({"error": error, "error_description": why}, status, dict(headers or {}))
