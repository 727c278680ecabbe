"""Two ways around the SDKs' slowness. Neither changes a request."""

import json
import marshal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import httpx2

_CHUNK = {"id": "", "object": "chat.completion.chunk", "created": 1, "model": ""}
_RESPONSE = {"id": "", "object": "response", "created_at": 1, "model": "", "output": [], "status": "completed"}
_MESSAGE = {"id": "", "role": "assistant", "model": "", "content": [], "usage": {"input_tokens": 0, "output_tokens": 0}}
_EVENTS: dict[str, list[dict[str, Any]]] = {
    "completions": [_CHUNK | {"choices": [{"index": 0, "delta": {"content": "."}, "finish_reason": "stop"}]}],
    "responses": [{"type": f"response.{each}", "response": _RESPONSE} for each in ("created", "completed")],
    "messages": [{"type": "message_start", "message": _MESSAGE}, {"type": "message_stop"}],
}


def pass_history_whole(resource: Any, field: str) -> None:
    """The SDKs walk each message against its type, to convert what is not JSON yet. That is most of a late step."""
    create: Callable[..., Awaitable[Any]] = resource.create

    async def create_quickly(**arguments: Any) -> Any:
        with suppress(ValueError, KeyError):
            marshal.dumps(history := arguments[field])  # the quickest way to learn that it is plain data
            arguments |= {field: history[:1], "extra_body": {field: history, **(arguments.get("extra_body") or {})}}
        return await create(**arguments)

    resource.create = create_quickly


def rehearsal_client() -> httpx2.AsyncClient:
    """Answers from memory. A first call builds the SDK's types, and a sandbox that waits has time to spare for that."""

    def answer(request: httpx2.Request) -> httpx2.Response:
        events = _EVENTS[request.url.path.rpartition("/")[2]]
        lines = (f"event: {each.get('type', '')}\ndata: {json.dumps(each)}\n\n" for each in events)
        return httpx2.Response(200, text="".join(lines))

    return httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
