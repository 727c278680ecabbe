"""What the stand-ins share: a table of routes, and JSON in and out."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.message import Message
from functools import cached_property
from typing import Any, cast
from urllib.parse import parse_qs, unquote

from housekey.evaluation.demo.local_server import Reply, Request

type Json = dict[str, Any]
type Records = dict[str, list[dict[str, str]]]
# From a regular expression for "METHOD /path" to a function of the call and of that expression's groups.
type Routes = Mapping[str, Callable[..., object]]


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.reply = json_reply({"error": {"code": status, "message": message}}, status)


@dataclass(frozen=True)
class Call:
    query: dict[str, list[str]]
    data: bytes
    headers: Message

    @cached_property
    def body(self) -> Json:
        return cast(Json, json.loads(self.data or "{}"))

    def parameter(self, name: str, default: str = "") -> str:
        return self.query.get(name, [default])[0]


def json_reply(value: object, status: int = 200) -> Reply:
    return Reply(status, json.dumps(value, indent=1, ensure_ascii=False).encode(errors="replace"))


def find[K, V](items: Mapping[K, V], key: K) -> V:
    if key not in items:
        raise ApiError(404, "Not Found")
    return items[key]


def strings(value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise ApiError(400, "A list of strings was expected.")
    return value


def dispatch(routes: Routes, request: Request) -> Reply:
    path, _, query = request.path.partition("?")
    for route, handle in routes.items():
        if found := re.fullmatch(route, f"{request.method} {unquote(path).rstrip('/')}"):
            try:
                answer = handle(Call(parse_qs(query), request.body, request.headers), *found.groups())
            except ApiError as error:
                return error.reply
            except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
                return ApiError(400, f"A field is missing or invalid: {error}").reply
            return answer if isinstance(answer, Reply) else json_reply(answer)
    return ApiError(404, "Not Found").reply
