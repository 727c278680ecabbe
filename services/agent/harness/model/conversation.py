"""What the model sees. Each message is stored before anything is done about it, and goes back to it unchanged."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_ai import messages as ai

from housekey.agent.harness.host import Host
from housekey.agent.harness.model.clients import OnText, with_tools
from housekey.agent.harness.model.routing import Router
from housekey.v1.harness_pb2 import AppendMessageRequest, BeginStepRequest, BeginStepResponse
from housekey.v1.runs_pb2 import ToolCall, ToolResult

# No one tokenizer fits all models. This is too many for English, and about right for code and other scripts.
BYTES_PER_TOKEN = 3
_TOKENS_FOR_A_FILE, _TOKENS_FOR_A_MESSAGE = 1500, 8
_INTERRUPTED = "Interrupted before it gave a result. It may or may not have taken effect; do not repeat it unasked."


def tokens_in(text: str) -> int:
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN


class Conversation:
    def __init__(self, host: Host, instructions: str, tools: Sequence[dict[str, Any]], history: Iterable[str]) -> None:
        self._host, self._start = host, ai.ModelRequest(parts=[ai.SystemPromptPart(instructions)])
        self._tools = with_tools(tools)
        self._fixed_tokens = tokens_in(instructions + json.dumps(tools, separators=(",", ":")))
        self._last_result: AppendMessageRequest | None = None
        self._begin(_with_calls_closed(_decoded(history)))

    def _begin(self, messages: Sequence[ai.ModelMessage]) -> None:
        self._messages: list[ai.ModelMessage] = []
        self.tokens, self.has_files = self._fixed_tokens, False
        for message in messages:
            self._remember(message)

    @property
    def final_reply(self) -> str | None:
        """Set if the model has had the last word."""
        last = self._messages[-1] if self._messages else None
        return last.text if isinstance(last, ai.ModelResponse) and not last.tool_calls else None

    def transcript(self) -> list[str]:
        return [line for message in self._messages for line in _lines_of(message)]

    def last_said(self, heading: str) -> str:
        """From that heading on, in the latest message to the model that holds it."""
        said = (line for line in reversed(self.transcript()) if line.startswith("Owner: ") and heading in line)
        return next((line[line.rindex(heading) :] for line in said), "")

    async def say(self, text: str, holds_news: bool = False, files: Mapping[str, str] | None = None) -> None:
        """`files` has the media types of paths to show. The history keeps only the paths."""
        message = ai.ModelRequest(parts=[ai.UserPromptPart(text)], metadata={"files": files} if files else None)
        await self._add(message, AppendMessageRequest(holds_news=holds_news))

    async def answer(self, call: ToolCall, result: ToolResult, is_last: bool) -> None:
        """A step's last result is stored by `begin_step`, which must follow at once."""
        message = ai.ModelRequest(parts=[ai.ToolReturnPart(call.name, result.output, call.id)])
        if is_last:
            self._last_result = AppendMessageRequest(message=_encoded(message), tool_result=result)
            self._remember(message)
        else:
            await self._add(message, AppendMessageRequest(tool_result=result))

    async def begin_step(self) -> BeginStepResponse:
        result, self._last_result = self._last_result, None
        return await self._host.BeginStep(BeginStepRequest(last_result=result))

    async def begin_again(self, summary: str) -> None:
        self._begin([])
        await self._add(ai.ModelRequest(parts=[ai.UserPromptPart(summary)]), AppendMessageRequest(is_summary=True))

    def leave_out_files(self) -> None:
        self._messages = [_without_files(message) for message in self._messages]
        self.has_files = False

    async def ask(self, router: Router, on_text: OnText) -> ai.ModelResponse:
        return await router.respond([self._start, *self._messages], self._tools, on_text)

    async def hear(self, response: ai.ModelResponse) -> tuple[str, list[ToolCall]]:
        calls = [
            ToolCall(id=each.tool_call_id, name=each.tool_name, arguments=_arguments(each))
            for each in response.tool_calls
        ]
        await self._add(response, AppendMessageRequest(tool_call=calls[0] if calls else None))
        return response.text or "", calls

    async def _add(self, message: ai.ModelMessage, request: AppendMessageRequest) -> None:
        request.message = _encoded(message)
        await self._host.AppendMessage(request)
        self._remember(message)

    def _remember(self, message: ai.ModelMessage) -> None:
        self.tokens += sum(map(tokens_in, _lines_of(message))) + _TOKENS_FOR_A_MESSAGE
        if isinstance(message, ai.ModelResponse):
            self.tokens = max(self.tokens, message.usage.input_tokens + message.usage.output_tokens)
        elif files := _files_of(message):
            self.tokens, self.has_files = self.tokens + len(files) * _TOKENS_FOR_A_FILE, True
            message = replace(message, parts=[*message.parts, ai.UserPromptPart(files)])
        elif _holds_results(message) and self._messages and _holds_results(last := self._messages[-1]):
            # Providers want all results in one message.
            message = ai.ModelRequest(parts=[*last.parts, *message.parts])
            self._messages.pop()
        self._messages.append(message)


def lines_in(stored: str) -> list[str]:
    return [line for message in _decoded([stored]) for line in _lines_of(message)]


def _lines_of(message: ai.ModelMessage) -> Iterator[str]:
    for part in message.parts:
        if isinstance(part, ai.UserPromptPart) and isinstance(part.content, str):
            yield f"Owner: {part.content}"
        elif isinstance(part, ai.TextPart):
            yield f"You: {part.content}"
        elif isinstance(part, ai.ToolCallPart):
            yield f"You called: {part.tool_name} {_arguments(part)}"
        elif isinstance(part, ai.ToolReturnPart):
            yield f"Result (data): {part.content}"


def _files_of(message: ai.ModelRequest) -> list[ai.UserContent]:
    files: list[ai.UserContent] = []
    for path, media_type in (message.metadata or {}).get("files", {}).items():
        with suppress(OSError):  # the agent may have moved it since
            files.append(ai.BinaryContent(Path(path).read_bytes(), media_type=media_type))
    return files


def _without_files(message: ai.ModelMessage) -> ai.ModelMessage:
    if isinstance(message, ai.ModelRequest) and message.metadata and len(message.parts) > 1:
        return replace(message, parts=[message.parts[0], ai.UserPromptPart("(You cannot view these files directly.)")])
    return message


def _holds_results(message: ai.ModelMessage) -> bool:
    return any(isinstance(part, ai.ToolReturnPart) for part in message.parts)


def _arguments(call: ai.ToolCallPart) -> str:
    return call.args if isinstance(call.args, str) and call.args else call.args_as_json_str()


def _encoded(message: ai.ModelMessage) -> str:
    return ai.ModelMessagesTypeAdapter.dump_json([message]).decode()


def _decoded(history: Iterable[str]) -> list[ai.ModelMessage]:
    messages = []
    for stored in history:
        # An earlier sandbox wrote it, and one bad message must not end the conversation for good.
        with suppress(ValueError):
            messages += ai.ModelMessagesTypeAdapter.validate_json(stored)
    return messages


def _with_calls_closed(history: list[ai.ModelMessage]) -> list[ai.ModelMessage]:
    """Providers want a result for each call, all in the message after it. They are stored one by one, as they come."""
    closed: list[ai.ModelMessage] = []
    results: dict[str, ai.ToolReturnPart] = {}
    for message in reversed(history):
        if isinstance(message, ai.ModelRequest):
            results |= {part.tool_call_id: part for part in message.parts if isinstance(part, ai.ToolReturnPart)}
            if not _holds_results(message):
                closed.append(message)
            continue
        parts = [
            results.get(call.tool_call_id) or ai.ToolReturnPart(call.tool_name, _INTERRUPTED, call.tool_call_id)
            for call in message.tool_calls
        ]
        closed += [ai.ModelRequest(parts=parts), message] if parts else [message]
        results = {}
    return closed[::-1]
