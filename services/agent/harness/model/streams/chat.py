"""Repairs a stream of Chat Completions."""

from collections.abc import Iterator
from typing import Any

from housekey.agent.harness.model.streams.calls import NO_NAME
from housekey.agent.harness.model.streams.repair import Event, Repair, fields, objects

_TEXTS = ("content", "reasoning", "reasoning_content", "refusal")
# OpenRouter's, LiteLLM's, Gemini's and Copilot's.
_REASONING = ("reasoning_details", "thinking_blocks", "extra_content", "reasoning_opaque", "reasoning_text")
_THOUGHT_TEXTS = ("text", "summary", "thinking")
_REFUSALS = ("content_filter", "refusal", "safety", "recitation", "prohibited", "sensitive")
_FAILURES = ("error", "insufficient_system_resource", "network_error", "abort")


class ChatRepair(Repair):
    def __init__(self) -> None:
        super().__init__()
        self._frame: Event = {"id": "", "object": "chat.completion.chunk", "created": 0, "model": ""}
        self._end = "stop"

    def feed(self, event: Event) -> Iterator[Event]:
        self._frame |= {key: event[key] for key in ("id", "created", "model") if event.get(key)}
        yield event | self._frame | {"choices": [self._choice(each) for each in objects(event.get("choices"))[:1]]}

    def close(self) -> Iterator[Event]:
        for index, call in enumerate(self._calls.take()):
            function = {"name": call.name or NO_NAME, "arguments": call.arguments}
            described = {"index": index, "id": str(call.marks.get("id", "")), "type": "function", "function": function}
            delta = {"tool_calls": [call.extra | described]}
            yield self._frame | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}

    def _choice(self, choice: Event) -> Event:
        # A server that does not stream sends one whole message.
        delta = fields(choice.get("delta")) or fields(choice.get("message"))
        for key in _TEXTS:
            self._pass_text(delta, key)
        for key in _REASONING:
            if value := delta.get(key):
                self._count(value)
                self.reasoning[key] = _joined(self.reasoning.get(key), value)
        for position, piece in enumerate(objects(delta.get("tool_calls"))):
            function, index = fields(piece.get("function")), piece.get("index")
            marks = {"index": index if index is not None else position or None, "id": piece.get("id")}
            call = self._hold_call(marks, function.get("name"), function.get("arguments"))
            if signature := piece.get("extra_content"):
                self._count(signature)
                call.extra["extra_content"] = signature
        kept = {key: delta[key] for key in _TEXTS if delta.get(key)}
        return {
            "index": 0,
            "delta": kept,
            "finish_reason": self._ending(str(choice.get("finish_reason") or "").lower()),
        }

    def _ending(self, reason: str) -> str | None:
        """A later "stop" does not undo a worse end."""
        if not reason:
            return None
        self.has_failed |= reason in _FAILURES
        self.has_ended = True
        if reason.startswith(_REFUSALS):
            self._end = "content_filter"
        elif "length" in reason or "max_" in reason:
            self._end = "length"
        return self._end


def _joined(earlier: Any, piece: Any) -> Any:
    """As the server would have sent it without streaming."""
    if type(earlier) is not type(piece):
        earlier = [] if isinstance(piece, list) else None
    if not isinstance(piece, list):
        return piece if earlier is None else earlier | piece if isinstance(piece, dict) else earlier + piece
    for block in objects(piece):
        if earlier and _goes_on(last := earlier[-1], block):
            texts = {
                key: (last.get(key) or "") + block[key] for key in _THOUGHT_TEXTS if isinstance(block.get(key), str)
            }
            last |= {key: value for key, value in block.items() if value} | texts
        elif block not in earlier:
            earlier.append(block)
    return earlier


def _goes_on(last: Event, block: Event) -> bool:
    """A thought comes in pieces, and its signature ends it. An encrypted one comes whole."""
    is_same = all(last.get(key) == block.get(key) for key in ("type", "index"))
    has_own_id = bool(block.get("id") and last.get("id") not in (None, block["id"]))
    return is_same and not (has_own_id or last.get("signature") or last.get("data") or block.get("data"))
