"""Keeps a late step as quick as an early one, without changing a byte of any request.

The library converts every message that it is given, and each request holds the whole history. So after one more step
of a kind that it has met, it is given only an excerpt, and the end of its result is joined to the previous request.
"""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import httpx2
from pydantic_ai import messages as ai

_encode = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))
# In Chat Completions, the id of a thought names the field that it came in.
_FIELDS_OF_THOUGHT = frozenset({"reasoning", "reasoning_content"})


class SeamError(Exception):
    """The excerpt does not fit on the previous request. Nothing was sent."""


@dataclass(frozen=True)
class _Request:
    messages: list[ai.ModelMessage]
    # Where each kind of step first stands. One may change how others are written, so all are in each excerpt.
    firsts: dict[Hashable, int]
    # The history as it was sent, and all else that the library chose.
    items: Sequence[bytes] = ()
    rest: object = None


class Excerpts:
    def __init__(self, field: str) -> None:
        self._field, self._is_excerpt = field, False
        self._last = self._next = _Request([], {})

    def attach(self, http: httpx2.AsyncClient) -> None:
        build = http.build_request

        def build_whole(*, content: bytes, headers: Any, **more: Any) -> httpx2.Request:
            features = httpx2.Headers(headers).get("anthropic-beta")
            return build(content=self._whole_body(content, features), headers=headers, **more)

        vars(http)["build_request"] = build_whole

    def whole(self, messages: Sequence[ai.ModelMessage]) -> Sequence[ai.ModelMessage]:
        firsts: dict[Hashable, int] = {}
        for index, message in enumerate(messages):
            if isinstance(message, ai.ModelResponse):
                firsts.setdefault(_kind_of(message), index)
        self._next, self._is_excerpt = _Request(list(messages), firsts), False
        return messages

    def shortest(self, messages: Sequence[ai.ModelMessage]) -> Sequence[ai.ModelMessage]:
        last = self._last
        match messages[len(last.messages) :]:
            case [ai.ModelResponse() as step, ai.ModelRequest(parts=[ai.ToolReturnPart(), *_])] if (
                _kind_of(step) in last.firsts and list(messages[:-2]) == last.messages
            ):
                self._next, self._is_excerpt = replace(last, messages=list(messages)), True
            case _:
                return self.whole(messages)
        before = next(each for each in reversed(range(len(last.messages))) if messages[each].kind == "response")
        examples = (each + offset for each in last.firsts.values() for offset in (0, 1))
        return [messages[each] for each in sorted({0, 1, *examples, *range(before, len(messages))})]

    def note_answered(self) -> None:
        self._last = self._next

    def _whole_body(self, body: bytes, features: str | None) -> bytes:
        request = json.loads(body)
        items = [_encode(item).encode() for item in request[self._field]]
        frame = _encode(request | {self._field: "\0"}).encode()
        if self._is_excerpt:
            # The last item is written anew, since it held the mark for the provider's cache.
            *earlier, seam, _ = self._last.items
            if items.count(seam) != 1 or (frame, features) != self._last.rest:
                raise SeamError
            items = earlier + items[items.index(seam) :]
            key = b'"%s":' % self._field.encode()
            body = frame.replace(key + b'"\\u0000"', b"%s[%s]" % (key, b",".join(items)), 1)
        self._next = replace(self._next, items=items, rest=(frame, features))
        return body


def _kind_of(step: ai.ModelResponse) -> Hashable:
    parts = frozenset((part.part_kind, part.has_content()) for part in step.parts)
    fields = _FIELDS_OF_THOUGHT.intersection(part.id for part in step.parts if isinstance(part, ai.ThinkingPart))
    return parts, fields, step.provider_name, step.provider_url, step.model_name, frozenset(step.provider_details or ())
