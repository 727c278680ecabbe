"""Which model answers: the first of a list, for as long as it works."""

import asyncio
from collections.abc import Sequence

from pydantic_ai import messages as ai
from pydantic_ai.models import ModelRequestParameters

from housekey.agent.harness.model.clients import MAX_REPLY_TOKENS, Client, ModelError, OnText
from housekey.v1.vocabulary_pb2 import Model

_RETRY_SECONDS = (0.5, 2, 5, 10)
_RETRIES_BEFORE_ANOTHER_MODEL = 2
# A provider that asks for a longer wait is given up on, and sooner if there is another.
_LONGEST_WAIT_SECONDS, _LONGEST_WAIT_BEFORE_ANOTHER_MODEL = 300, 30
# If it has less, it says so, and the history is summarised then.
_ASSUMED_WINDOW = 128_000


class Router:
    def __init__(self, models: Sequence[Model], tell: OnText) -> None:
        self._clients, self._tell = list(map(Client, models)), tell

    @property
    def model(self) -> Model:
        return self._clients[0].model

    @property
    def room(self) -> int:
        """How many tokens a request may have, and leave enough for the reply."""
        window = self.model.context_tokens or _ASSUMED_WINDOW
        return window - min(window // 4, MAX_REPLY_TOKENS)

    async def pass_on(self, why: str) -> bool:
        """Says whether there was another model."""
        if len(self._clients) < 2:
            return False
        del self._clients[0]
        await self._tell(f"{why} {self.model.name} takes over.")
        return True

    async def respond(
        self, messages: Sequence[ai.ModelMessage], tools: ModelRequestParameters, on_text: OnText
    ) -> ai.ModelResponse:
        retries = 0
        while True:
            try:
                return await self._clients[0].respond(messages, tools, on_text)
            except ModelError as error:
                if (seconds := self._wait_after(error, retries)) is None:
                    raise
                if error.retry_after:
                    await self._tell(f"{self.model.name} asks for a wait of {seconds:,.0f} s.")
                await asyncio.sleep(seconds)
                retries += 1

    def _wait_after(self, error: ModelError, retries: int) -> float | None:
        has_another = len(self._clients) > 1 and not error.is_refusal
        most = _RETRIES_BEFORE_ANOTHER_MODEL if has_another or error.is_unreachable else len(_RETRY_SECONDS)
        if not error.is_transient or error.is_rejected or retries >= most:
            return None
        seconds = max(error.retry_after or 0, _RETRY_SECONDS[retries])
        return (
            seconds
            if seconds <= (_LONGEST_WAIT_BEFORE_ANOTHER_MODEL if has_another else _LONGEST_WAIT_SECONDS)
            else None
        )

    async def complete(self, instructions: str, material: str) -> str:
        """One question with no tools and no history."""

        async def ignore(_text: str) -> None:
            pass

        request = ai.ModelRequest(parts=[ai.SystemPromptPart(instructions), ai.UserPromptPart(material)])
        return (await self.respond([request], ModelRequestParameters(), ignore)).text or ""
