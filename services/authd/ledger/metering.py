"""Reads from a call to a model the most that it may use, and from the reply what it did use."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from housekey.authd.ledger.prices import Report, Usage
from housekey.common.json_values import field_of

# For a request that names no limit. A longer reply is charged in full, so one call can overshoot a budget.
_USUAL_OUTPUT_TOKENS = 16_384
_BYTES_PER_TOKEN = 3
# A picture costs by its size on screen, and not by its bytes.
_BYTES_FOR_A_FILE = 20_000
# For each type of part, the way to its file's bytes.
_FILES = {"image_url": ("image_url", "url"), "input_image": ("image_url",), "image": ("source", "data")}
_FILES |= {"file": ("file", "file_data"), "input_file": ("file_data",), "document": ("source", "data")}
_STREAMED = {"content", "text", "thinking", "reasoning", "reasoning_content", "refusal", "arguments", "partial_json"}
_STREAMED |= {"tool_calls", "function"}
_DOCUMENTS = ("file", "input_file", "document")
_USUAL_WINDOW = 200_000
_MAX_KEPT_BYTES = 32 << 20
_MAX_DOLLARS = 1e6
_FREE = ("/models", "/count_tokens")


@dataclass(frozen=True)
class Call:
    model: str
    most: Usage
    # It is a stream, which the provider stops when the client goes.
    ends_with_client: bool
    # Set if the body had to change, to have the provider report its figures.
    new_body: bytes | None = None
    # What its input may be beyond `most`, in documents or in a history that the provider keeps.
    hidden_tokens: int = 0


def _count(value: Any) -> int:
    return min(int(value), 1 << 40) if isinstance(value, int | float) and 0 < value < float("inf") else 0


def _name(model: object) -> str:
    return str(model).encode(errors="replace").decode().replace("\0", "")[:200]


def _listed(node: Any) -> list[Any]:
    return node if isinstance(node, list) else []


def _uncounted_bytes(content: Any) -> Iterator[tuple[str, int]]:
    """Only where an API expects a file, so that text cannot pass for one."""
    in_results = [inner for part in _listed(content) for inner in _listed(field_of(part, "content"))]
    for part in _listed(content) + in_results:
        keys = _FILES.get(str(field_of(part, "type")))
        if keys and isinstance(data := field_of(part, *keys), str) and field_of(part, "source", "type") != "text":
            yield part["type"], max(len(data) - _BYTES_FOR_A_FILE, 0)


def names_stored_input(request: dict[str, Any]) -> bool:
    """Whether it would have the provider read something that it keeps under the key."""
    if request.get("previous_response_id") or request.get("conversation") or field_of(request, "prompt", "id"):
        return True
    history = [*_listed(request.get("input")), *_listed(request.get("messages"))]
    # A reference may leave out its type.
    if any(field_of(each, "id") and not (field_of(each, "type") or field_of(each, "role")) for each in history):
        return True
    for node in (nodes := history):  # it grows as it goes
        if isinstance(node, list):
            nodes += node
        elif isinstance(node, dict) and node.get("type") != "tool_use":  # those arguments are the model's own words
            if node.get("type") == "item_reference" or node.get("file_id"):
                return True
            nodes += (each for each in node.values() if isinstance(each, list | dict))
    return False


def read_call(path: str, body: bytes, request: dict[str, Any]) -> Call | None:
    """None if it costs nothing. `request` is the body, as `inspect_request` returned it."""
    if not body or (path := unquote(path).lower()).rstrip("/").endswith(_FREE):
        return None
    history = request.get("input" if "responses" in path else "messages")
    files = [file for each in _listed(history) for file in _uncounted_bytes(field_of(each, "content"))]
    size = len(body) - sum(count for _, count in files)
    hidden = min(sum(count for kind, count in files if kind in _DOCUMENTS) // _BYTES_PER_TOKEN, _USUAL_WINDOW)
    if names_stored_input(request):
        hidden = _USUAL_WINDOW
    # A server may ignore a field that is another API's.
    fields = ("max_output_tokens",) if "responses" in path else ("max_tokens", "max_completion_tokens")
    limits = [_count(request.get(name)) for name in fields]
    choices = max(_count(request.get("n")), _count(request.get("best_of")), 1)
    output = 0 if "embeddings" in path else (max(limits) or _USUAL_OUTPUT_TOKENS) * choices
    most, new_body = Usage(size // _BYTES_PER_TOKEN + 1, min(output, 1 << 40)), None
    options = given if isinstance(given := request.get("stream_options"), dict) else {}
    if "completions" in path and request.get("stream") and options.get("include_usage") is not True:
        new_body = json.dumps(request | {"stream_options": options | {"include_usage": True}}).encode()
    ends_with_client = request.get("stream") is True and not request.get("background")
    return Call(_name(request.get("model")), most, ends_with_client, new_body, hidden)


class Meter:
    """A filter on the reply."""

    def __init__(self, call: Call) -> None:
        self._call, self._held = call, bytearray()
        self._figures: dict[str, Any] = {}
        # The provider's last word on its figures has been seen.
        self._is_final = self._has_finished = False
        self._model, self._streamed_bytes, self._streamed_pieces = "", 0, 0
        self.is_stream = self._has_reply = False

    def report(self) -> Report:
        used = _usage_in(self._figures)
        if self._is_final:
            return Report(used, model=self._model, dollars=_dollars_in(self._figures))
        # A provider stops a stream when its client goes, but writes a whole reply to its end.
        streamed = max(self._streamed_bytes // _BYTES_PER_TOKEN, self._streamed_pieces, used.output_tokens)
        call = self._call
        has_stopped = call.ends_with_client and (self.is_stream or not self._has_reply)
        output = streamed if has_stopped else max(streamed, call.most.output_tokens)
        inputs = used.input_tokens or call.most.input_tokens + call.hidden_tokens
        return Report(Usage(inputs, output, used.cache_read_tokens, used.cache_write_tokens), True, self._model)

    def feed(self, chunk: bytes) -> bytes:
        self._has_reply = True
        if len(self._held) > _MAX_KEPT_BYTES:
            if self.is_stream:
                raise ValueError("an event has no end")
            return chunk
        self._held += chunk
        if not self.is_stream:
            return chunk
        end = self._held.rfind(b"\n", len(self._held) - len(chunk)) + 1
        lines = bytes(self._held[:end]).splitlines(keepends=True)
        del self._held[:end]
        return b"".join(line for line in lines if not (line.startswith(b"data:") and self._read(line[5:])))

    def finish(self) -> bytes:
        rest, self._held = bytes(self._held), bytearray()
        self._read(rest.removeprefix(b"data:"))
        return rest if self.is_stream else b""

    def _read(self, text: bytes) -> bool:
        """Says whether it is an event that the client did not ask for."""
        with suppress(ValueError, AttributeError, TypeError, RecursionError):
            event = json.loads(text)
            is_start, choices = event.get("type") == "message_start", event.get("choices") or ()
            holder = event.get("response") or (event["message"] if is_start else event)
            self._model = _name(holder.get("model") or self._model)
            if size := _streamed_bytes([event.get("delta"), *(each.get("delta") or each for each in choices)]):
                self._streamed_bytes, self._streamed_pieces = self._streamed_bytes + size, self._streamed_pieces + 1
                self._is_final = self._has_finished = False
            # OpenRouter's figures follow the end in a chunk that has a choice again.
            self._has_finished |= any(each.get("finish_reason") for each in choices)
            if any((usage := holder.get("usage")).values()):
                # A later event may repeat a count as 0.
                self._figures |= {name: value for name, value in usage.items() if value or name not in self._figures}
                # Some servers give running totals, which a client that hangs up would cut short.
                is_midway = self.is_stream and choices and not self._has_finished
                self._is_final = not is_start and not is_midway and holder.get("status") != "in_progress"
                return bool(self._call.new_body) and event.get("choices") == []
        return False


def _streamed_bytes(node: Any) -> int:
    if isinstance(node, list):
        return sum(map(_streamed_bytes, node))
    if isinstance(node, dict):
        return sum(_streamed_bytes(value) for key, value in node.items() if key in _STREAMED)
    return len(node.encode(errors="replace")) if isinstance(node, str) else 0


def _usage_in(figures: dict[str, Any]) -> Usage:
    details = figures.get("prompt_tokens_details") or figures.get("input_tokens_details")
    # Anthropic counts these apart from the rest of the input.
    read, written = (_count(figures.get(f"cache_{each}_input_tokens")) for each in ("read", "creation"))
    inputs = _count(figures.get("prompt_tokens")) or _count(figures.get("input_tokens")) + read + written
    outputs = _count(figures.get("completion_tokens")) or _count(figures.get("output_tokens"))
    # Some providers count reasoning only in the total.
    outputs = max(outputs, _count(figures.get("total_tokens")) - inputs)
    cached = _count(field_of(details, "cached_tokens")) or read
    return Usage(inputs, outputs, cached, _count(field_of(details, "cache_write_tokens")) or written)


def _dollars_in(figures: dict[str, Any]) -> float | None:
    def amount(value: Any) -> float | None:
        return float(value) if type(value) in (int, float) and 0 <= value < _MAX_DOLLARS else None

    if ticks := _count(figures.get("cost_in_usd_ticks")):  # xAI's
        return ticks / 1e10
    cost = amount(figures.get("cost"))
    # With a key of the owner's own behind OpenRouter, its cost is only its fee.
    upstream = amount(field_of(figures, "cost_details", "upstream_inference_cost"))
    if figures.get("is_byok"):
        return None if upstream is None else upstream + (cost or 0)
    return cost
