"""Reads from a call to a model the most that it may use, and from the reply what it did use."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from housekey.authd.prices import Usage
from housekey.authd.proxy.inference import parse_request

# For a request that names no limit. A longer reply is charged in full, so one call can overshoot a budget.
_USUAL_OUTPUT_TOKENS = 16_384
_USUAL_WINDOW = 200_000
_BYTES_PER_TOKEN = 3
# A picture costs by its size on screen, and not by its bytes.
_BYTES_FOR_A_FILE = 20_000
_BASE64_AS_ONES = bytes(bytes([each]).isalnum() or each in b"+/" for each in range(256))
_MAX_KEPT_BYTES = 32 << 20
_FREE = ("/models", "/count_tokens")


@dataclass(frozen=True)
class Call:
    model: str
    most: Usage
    body_bytes: int
    # Set if the body had to change, to have the provider report its figures.
    new_body: bytes | None = None


def _count(value: Any) -> int:
    return min(int(value), 1 << 40) if isinstance(value, int | float) and 0 < value < float("inf") else 0


def read_call(
    path: str, body: bytes, shortened: bytes = b"", parse: Callable[[bytes], Any] = parse_request
) -> Call | None:
    """None if it costs nothing. The body has passed `objection_to_inference`.

    `shortened` is the body with fewer messages, and is parsed in its place. A `new_body` then lacks them too.
    """
    if not body or (path := unquote(path).lower()).rstrip("/").endswith(_FREE):
        return None
    request = parse(shortened or body)
    ones = body.translate(_BASE64_AS_ONES)  # since searching the body with a pattern would slow each step
    files = re.findall(rb"(?<!\x01)\x01{%d,}+" % _BYTES_FOR_A_FILE, ones) if b"\1" * _BYTES_FOR_A_FILE in ones else []
    size = len(body) - sum(len(found) - _BYTES_FOR_A_FILE for found in files)
    # A server may ignore a field that is another API's.
    fields = ("max_output_tokens",) if "responses" in path else ("max_tokens", "max_completion_tokens")
    limits = [_count(request.get(name)) for name in fields]
    choices = max(_count(request.get("n")), _count(request.get("best_of")), 1)
    output = 0 if "embeddings" in path else (max(limits) or _USUAL_OUTPUT_TOKENS) * choices
    model = request.get("model")
    call = (
        str(model).encode(errors="replace").decode().replace("\0", "")[:200],
        Usage(size // _BYTES_PER_TOKEN + 1, min(output, 1 << 40)),
        len(body),
    )
    options = request.get("stream_options") if isinstance(request.get("stream_options"), dict) else {}
    if "completions" in path and request.get("stream") and options.get("include_usage") is not True:
        return Call(*call, json.dumps(request | {"stream_options": options | {"include_usage": True}}).encode())
    return Call(*call)


class Meter:
    """A filter on the reply. `usage` stays None unless the provider's last word on it has been seen."""

    def __init__(self, hides_usage: bool) -> None:
        self._hides_usage, self._held = hides_usage, bytearray()
        self._figures: dict[str, Any] = {}
        self._is_final = False
        self.is_stream = False
        self._event_count = 0

    def estimate(self, most: Usage, body_bytes: int, window: int) -> Usage:
        """For a call with no final figures. What looked like a file may have been text, and a limit may be ignored."""
        as_text = min(body_bytes // _BYTES_PER_TOKEN + 1, window or _USUAL_WINDOW)
        return Usage(max(most.input_tokens, as_text), max(most.output_tokens, self._event_count))

    @property
    def usage(self) -> Usage | None:
        if not self._is_final:
            return None
        figures = self._figures
        details = figures.get("prompt_tokens_details") or figures.get("input_tokens_details")
        cached = _count(details.get("cached_tokens")) if isinstance(details, dict) else 0
        # Anthropic counts these apart from the rest of the input.
        read, written = (_count(figures.get(f"cache_{each}_input_tokens")) for each in ("read", "creation"))
        inputs = _count(figures.get("prompt_tokens")) or _count(figures.get("input_tokens")) + read + written
        outputs = _count(figures.get("completion_tokens")) or _count(figures.get("output_tokens"))
        # Some providers count reasoning only in the total.
        return Usage(inputs, max(outputs, _count(figures.get("total_tokens")) - inputs), cached or read, written)

    def feed(self, chunk: bytes) -> bytes:
        if len(self._held) > _MAX_KEPT_BYTES:
            if self.is_stream:
                raise ValueError("an event has no end")
            return chunk
        self._held += chunk
        if not self.is_stream:
            return chunk
        end = self._held.rfind(b"\n", len(self._held) - len(chunk)) + 1
        lines, self._held = bytes(self._held[:end]).splitlines(keepends=True), self._held[end:]
        self._event_count += sum(line.startswith(b"data:") for line in lines)
        return b"".join(line for line in lines if not self._read(line.removeprefix(b"data:")))

    def finish(self) -> bytes:
        rest, self._held = bytes(self._held), bytearray()
        self._read(rest.removeprefix(b"data:"))
        return rest if self.is_stream else b""

    def _read(self, text: bytes) -> bool:
        """Says whether it is an event that the client did not ask for."""
        if b'"usage"' not in text:
            return False
        with suppress(ValueError, AttributeError, RecursionError):
            event = json.loads(text)
            holder = event.get("response") or (event["message"] if event.get("type") == "message_start" else event)
            if figures := {name: value for name, value in holder.get("usage").items() if value}:
                self._figures |= figures
                # Some servers give running totals, which a client that hangs up would cut short.
                choices = event.get("choices") or ()
                is_midway = self.is_stream and choices and not any(each.get("finish_reason") for each in choices)
                self._is_final = event.get("type") != "message_start" and not is_midway
                return self._hides_usage and event.get("choices") == []
        return False
