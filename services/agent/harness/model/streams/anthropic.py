"""Repairs a stream of Anthropic's Messages API."""

from collections.abc import Iterator

from housekey.agent.harness.model.streams.calls import NO_NAME
from housekey.agent.harness.model.streams.repair import Event, Repair, fields


class AnthropicRepair(Repair):
    def __init__(self) -> None:
        super().__init__()
        # Blocks are numbered anew, since some servers give them all the index 0.
        self._count_of_blocks, self._indexes = 0, dict[object, int]()

    def feed(self, event: Event) -> Iterator[Event]:
        kind, index = event.get("type"), str(event.get("index"))
        block, delta = fields(event.get("content_block")), fields(event.get("delta"))
        if block.get("type") == "tool_use":
            self._indexes.pop(index, None)
            self._hold_call({"index": event.get("index"), "id": block.get("id")}, block.get("name"), block.get("input"))
        elif delta.get("type") == "input_json_delta":
            self._hold_call({"index": event.get("index")}, None, delta.get("partial_json"))
        elif kind in ("content_block_start", "content_block_delta"):
            if block or index not in self._indexes:
                # A signed thought must stay in its place among the calls.
                yield from self._release(only_if_complete=True)
                self._indexes[index] = self._next_index()
            for key in ("text", "thinking", "signature", "data"):
                self._pass_text(block or delta, key)
            yield event | {"index": self._indexes[index]}
        elif kind == "content_block_stop":
            yield from [event | {"index": self._indexes[index]}] if index in self._indexes else ()
        else:
            self.has_ended |= kind == "message_stop" or bool(delta.get("stop_reason"))
            yield event

    def close(self) -> Iterator[Event]:
        return self._release()

    def _next_index(self) -> int:
        self._count_of_blocks += 1
        return self._count_of_blocks - 1

    def _release(self, only_if_complete: bool = False) -> Iterator[Event]:
        for call in self._calls.take(only_if_complete):
            index = self._next_index()
            block = {"type": "tool_use", "id": str(call.marks.get("id", "")), "name": call.name or NO_NAME, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": call.arguments}
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
