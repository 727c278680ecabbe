"""Ways around the SDKs' slowness. None changes a request."""

import json
import marshal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import httpx2
from pydantic_ai.models import Model as Sdk
from pydantic_ai.models import ModelRequestParameters

_CHUNK = {"id": "", "object": "chat.completion.chunk", "created": 1, "model": ""}
_RESPONSE = {"id": "", "object": "response", "created_at": 1, "model": "", "output": [], "status": "completed"}
_MESSAGE = {"id": "", "role": "assistant", "model": "", "content": [], "usage": {"input_tokens": 0, "output_tokens": 0}}
_EVENTS: dict[str, list[dict[str, Any]]] = {
    "completions": [_CHUNK | {"choices": [{"index": 0, "delta": {"content": "."}, "finish_reason": "stop"}]}],
    "responses": [{"type": f"response.{each}", "response": _RESPONSE} for each in ("created", "completed")],
    "messages": [{"type": "message_start", "message": _MESSAGE}, {"type": "message_stop"}],
}


def pass_lists_whole(resource: Any, history_field: str) -> None:
    """The SDKs walk each message and tool against its type, to convert what is not JSON yet."""
    create: Callable[..., Awaitable[Any]] = resource.create

    async def create_quickly(**arguments: Any) -> Any:
        for field in (history_field, "tools"):
            with suppress(ValueError, KeyError):
                marshal.dumps(whole := arguments[field])  # the quickest way to learn that it is plain data
                arguments |= {field: whole[:1], "extra_body": {field: whole, **(arguments.get("extra_body") or {})}}
        return await create(**arguments)

    resource.create = create_quickly


def adapt_tools_once(sdk: Sdk) -> Sdk:
    """The library would rewrite the same schemas for the provider at each step."""
    adapt, last = sdk.customize_request_parameters, list[ModelRequestParameters]()

    def adapt_if_new(tools: ModelRequestParameters) -> ModelRequestParameters:
        if last[:1] != [tools]:
            last[:] = tools, adapt(tools)
        return last[1]

    vars(sdk)["customize_request_parameters"] = adapt_if_new
    return sdk


def rehearsal_client() -> httpx2.AsyncClient:
    """Answers from memory. A first call builds the SDK's types, and a sandbox that waits has time to spare for that."""

    def answer(request: httpx2.Request) -> httpx2.Response:
        events = _EVENTS[request.url.path.rpartition("/")[2]]
        lines = (f"event: {each.get('type', '')}\ndata: {json.dumps(each)}\n\n" for each in events)
        return httpx2.Response(200, text="".join(lines))

    return httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
