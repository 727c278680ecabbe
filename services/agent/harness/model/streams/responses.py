"""Repairs a stream of the Responses API."""

from collections.abc import Iterator

from housekey.agent.harness.model.streams.calls import NO_NAME, Calls
from housekey.agent.harness.model.streams.repair import Event, Repair, fields, objects

_ENDS = ("response.completed", "response.incomplete", "response.failed")
_CALL_FIELDS = ("type", "id", "call_id", "name", "arguments", "status")


class ResponsesRepair(Repair):
    def __init__(self) -> None:
        super().__init__()
        self._has_text, self._item_ids = False, set[str]()

    def feed(self, event: Event) -> Iterator[Event]:
        kind, item = str(event.get("type")), fields(event.get("item"))
        if item.get("type") == "function_call":
            self._hold_item(item, event.get("output_index"), is_whole=kind.endswith(".done"))
        elif kind.startswith("response.function_call_arguments."):
            marks, is_whole = {"index": event.get("output_index"), "item": event.get("item_id")}, kind.endswith(".done")
            self._hold_call(marks, None, event.get("arguments" if is_whole else "delta"), is_whole)
        elif kind in _ENDS:
            self.has_ended = True
            yield from self._left_out_of_stream(objects(fields(event.get("response")).get("output")))
            yield from self._release()
            response: Event = {"output": []} | fields(event.get("response"))
            is_incomplete = kind == "response.incomplete" or response.get("status") == "incomplete"
            if is_incomplete and fields(response.get("incomplete_details")).get("reason") != "content_filter":
                response["incomplete_details"] = {"reason": "max_output_tokens"}
            yield event | {"response": response}
        else:
            if item.get("type") == "reasoning":
                # It must stay in its place among the calls.
                yield from self._release(only_if_complete=True) if kind.endswith(".added") else ()
                self._count(item)
            self._pass_text(event, "delta")
            self._has_text |= kind in ("response.output_text.delta", "response.refusal.delta")
            yield event

    def close(self) -> Iterator[Event]:
        return self._release()

    def _hold_item(self, item: Event, index: object, is_whole: bool) -> None:
        # llama.cpp gives a call no item id, and sends its arguments under the call's id.
        marks = {"index": index, "id": item.get("call_id"), "item": item.get("id") or item.get("call_id")}
        call = self._hold_call(marks, item.get("name"), item.get("arguments"), is_whole)
        call.extra |= {key: value for key, value in item.items() if key not in _CALL_FIELDS}

    def _left_out_of_stream(self, output: list[Event]) -> Iterator[Event]:
        """Some servers name a call or a text only in their last event."""
        if any(item.get("type") == "function_call" for item in output) and not self._calls.have_arguments:
            self._calls = Calls()
        has_calls = bool(self._calls)
        for index, item in enumerate(output):
            # Some make up new ids for it, so it cannot be matched with calls that were streamed.
            if item.get("type") == "function_call" and not has_calls:
                self._hold_item(item, index, is_whole=True)
            elif item.get("type") == "message" and not self._has_text:
                for part in objects(item.get("content")):
                    kind = "refusal" if part.get("refusal") else "output_text"
                    event = {"type": f"response.{kind}.delta", "delta": part.get("refusal") or part.get("text") or ""}
                    self._pass_text(event, "delta")
                    yield event | {"item_id": item.get("id") or "msg", "content_index": 0}

    def _release(self, only_if_complete: bool = False) -> Iterator[Event]:
        for call in self._calls.take(only_if_complete):
            item_id = str(call.marks.get("item", "fc"))
            while item_id in self._item_ids:
                item_id += "0"
            self._item_ids.add(item_id)
            item = {"type": "function_call", "id": item_id, "call_id": str(call.marks.get("id", ""))}
            item |= {"name": call.name or NO_NAME, "arguments": call.arguments}
            yield {"type": "response.output_item.added", "item": call.extra | item}
