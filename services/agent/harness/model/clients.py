"""One call to one model, and what went wrong with it in words for the owner."""

import html
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, cast

import grpc
import httpx2
from pydantic_ai import exceptions
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model as Sdk
from pydantic_ai.models import ModelRequestParameters, create_async_httpx2_client
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from housekey.agent.harness.model.excerpts import Excerpts, SeamError
from housekey.agent.harness.model.shortcuts import adapt_tools_once, pass_lists_whole, rehearsal_client
from housekey.v1.vocabulary_pb2 import MODEL_API_ANTHROPIC, MODEL_API_RESPONSES, Model, ModelApi

type OnText = Callable[[str], Awaitable[None]]

MAX_REPLY_TOKENS = 16_384
_PASSING = (
    exceptions.ModelRateLimitError,
    exceptions.ModelUnavailableError,
    exceptions.ModelServerError,
    exceptions.ModelConnectionError,
)


class ModelError(Exception):
    """One sentence for the owner."""

    # The same request may work in a moment, or after so many seconds.
    is_transient = False
    retry_after: float | None = None
    # Housekey refused it, so no other model would fare better.
    is_refusal = False
    is_unreachable = False
    # The provider found fault with what was sent.
    is_rejected = False
    is_too_long = False


def with_tools(specs: Sequence[dict[str, Any]]) -> ModelRequestParameters:
    return ModelRequestParameters(function_tools=[ToolDefinition(**spec) for spec in specs])


async def rehearse(api: str, specs: Sequence[dict[str, Any]]) -> None:
    """Does the slow parts of a first call, with nothing leaving the process."""
    model = Model(api=ModelApi.Value(f"MODEL_API_{api.upper()}"), base_url="http://rehearsal.invalid", name="none")
    sdk, request = _sdk_for(model, "none", rehearsal_client()), ai.ModelRequest(parts=[ai.UserPromptPart(".")])
    ai.ModelMessagesTypeAdapter.validate_json(ai.ModelMessagesTypeAdapter.dump_json([request]))
    with suppress(Exception):  # a real call reports whatever is wrong
        async with model_request_stream(sdk, [request], model_request_parameters=with_tools(specs)) as stream:
            async for _ in stream:
                pass
            stream.get()
    _sdk_for(model, "none", create_async_httpx2_client())


def _sdk_for(model: Model, key: str, http: httpx2.AsyncClient) -> Sdk:
    """Each SDK takes a second to import, so only the one in use is. Their own retries know nothing of other models."""
    if model.api == MODEL_API_ANTHROPIC:
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        anthropic = AnthropicProvider(api_key=key, base_url=model.base_url, http_client=http)
        anthropic.client.max_retries = 0
        pass_lists_whole(anthropic.client.beta.messages, "messages")
        return adapt_tools_once(AnthropicModel(model.name, provider=anthropic))
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    class ResponsesModel(OpenAIResponsesModel):
        async def _process_streamed_response(self, response: Any, *more: Any, **options: Any) -> Any:
            return await super()._process_streamed_response(cast(Any, _WithItemIds(response)), *more, **options)

    openai = OpenAIProvider(api_key=key, base_url=model.base_url, http_client=http)
    openai.client.max_retries = 0
    if model.api == MODEL_API_RESPONSES:
        pass_lists_whole(openai.client.responses, "input")
        return adapt_tools_once(ResponsesModel(model.name, provider=openai))
    pass_lists_whole(openai.client.chat.completions, "messages")
    return adapt_tools_once(OpenAIChatModel(model.name, provider=openai))


class _WithItemIds:
    """llama.cpp gives a call no item id, and sends its arguments under the call's id. They would be lost."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aiter__(self) -> AsyncIterator[Any]:
        async for event in self._stream:
            if getattr(item := getattr(event, "item", None), "type", "") == "function_call" and item and not item.id:
                item.id = item.call_id
            yield event


class Client:
    def __init__(self, model: Model) -> None:
        self.model, self._sdk = model, cast(Sdk | None, None)
        self._excerpts = Excerpts("input" if model.api == MODEL_API_RESPONSES else "messages")
        self._settings: dict[str, Any] = {}
        if model.api == MODEL_API_ANTHROPIC:
            # This API demands a limit. The library's own is the model's largest, and the budget would reserve that.
            self._settings = {"max_tokens": MAX_REPLY_TOKENS}
            # And it caches only what is marked.
            self._settings |= {"anthropic_cache_instructions": True, "anthropic_cache_messages": True}

    async def respond(
        self, messages: Sequence[ai.ModelMessage], tools: ModelRequestParameters, on_text: OnText
    ) -> ai.ModelResponse:
        if self._sdk is None:
            self._excerpts.attach(http := create_async_httpx2_client())
            self._sdk = _sdk_for(self.model, os.environ[f"HOUSEKEY_MODEL_KEY_{self.model.role.upper()}"], http)
        try:
            try:
                response = await self._stream(self._sdk, self._excerpts.shortest(messages), tools, on_text)
            except SeamError:
                response = await self._stream(self._sdk, self._excerpts.whole(messages), tools, on_text)
        except grpc.aio.AioRpcError:
            raise
        except Exception as error:  # a stream that breaks raises its SDK's own errors
            raise _failure(self.model, error) from None
        if not response.tool_calls and not response.text:
            raise ModelError(f"The model at {self.model.base_url} gave an empty reply; check its API and name.")
        self._excerpts.note_answered()
        return response

    async def _stream(
        self, sdk: Sdk, messages: Sequence[ai.ModelMessage], tools: ModelRequestParameters, on_text: OnText
    ) -> ai.ModelResponse:
        settings = cast(ModelSettings, self._settings)
        async with model_request_stream(
            sdk, messages, model_settings=settings, model_request_parameters=tools
        ) as stream:
            async for event in stream:
                if isinstance(event, ai.PartStartEvent) and isinstance(event.part, ai.TextPart):
                    await on_text(event.part.content)
                elif isinstance(event, ai.PartDeltaEvent) and isinstance(event.delta, ai.TextPartDelta):
                    await on_text(event.delta.content_delta)
            return stream.get()


def _failure(model: Model, cause: Exception) -> ModelError:
    if isinstance(cause, exceptions.ModelHTTPError):
        error = _failure_with_status(model, cause.status_code, cause.body)
    else:
        error = ModelError(f"The model at {model.base_url} failed: {_one_line(cause)}")
    if not error.is_refusal:
        error.is_transient = isinstance(cause, _PASSING) or _is_broken_stream(cause)
        error.is_too_long = isinstance(cause, exceptions.ModelContextWindowExceededError)
        error.retry_after = getattr(cause, "retry_after", None)
    return error


def _failure_with_status(model: Model, status: int, body: Any) -> ModelError:
    url = model.base_url
    if isinstance(body, dict) and "verdict" in body:
        error = ModelError(f"The request to the model was refused: {body.get('detail')}")
        error.is_refusal, error.is_transient = True, body.get("is_transient") is True
    elif status in (401, 403):
        role = "" if model.role == "default" else f" --as {model.role}"
        mend = f"set another with `housekey model set --key-stdin{role}`"
        error = ModelError(f"The model at {url} did not accept the key (HTTP {status}); {mend}.")
    elif status == 502 and (page := re.search(r"<p>(.*)</p>", str(body), re.S)):
        error = ModelError(f"The model at {url} cannot be reached ({_one_line(html.unescape(page[1]))}).")
        error.is_unreachable = True
    else:
        while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
            body = inner
        error = ModelError(f"The model {model.name} at {url} answered HTTP {status}: {_one_line(body)}")
        # llama.cpp answers a picture that it cannot take with a 500.
        error.is_rejected = status in (400, 413, 415, 422) or "not supported" in str(body)
    return error


def _is_broken_stream(error: BaseException | None) -> bool:
    # By name, since the SDKs do not all use the same HTTP library.
    is_broken = any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
    return is_broken or (error is not None and _is_broken_stream(error.__cause__))


def _one_line(value: object) -> str:
    return " ".join(str(value).split())[:300]
