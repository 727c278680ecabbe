"""Has recordings transcribed, in a sandbox or by a provider. One may be hostile, and so may what comes back."""

import asyncio
import struct
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from housekey.agent.sandboxes.backend import Progress
from housekey.agent.sandboxes.launch import Sandboxes
from housekey.agent.sandboxes.running import RunningSandbox
from housekey.agent.speech.fetching import prepare_whisper
from housekey.agent.speech.provider import provider_of, segments_from
from housekey.agent.speech.sandbox import speech_sandbox
from housekey.common.errors import HousekeyError, StateError
from housekey.common.json_values import parsed
from housekey.common.rpc.messages import storable
from housekey.common.service import Service
from housekey.common.tasks import Background, cancel_and_wait
from housekey.formats.recordings import MAX_NOTE_SECONDS, MAX_RECORDING_SECONDS

_OR_A_PROVIDER = "A provider can transcribe instead: `housekey connect openai-speech`."
_ANSWER_SECONDS = 600
# Speech has about fifteen characters a second, and each passage comes with its figures.
_MAX_BYTES_A_SECOND = 400
_UNCLEAR = " [unclear]"
_PERCENT_STEP = 10
# Each sandbox holds a copy of the model.
_MAX_AT_WORK, _MAX_IDLE = 2, 2


class _Listener:
    def __init__(self, sandbox: RunningSandbox, cleanup: AsyncExitStack) -> None:
        self.sandbox, self._last_words = sandbox, asyncio.create_task(sandbox.last_line(sandbox.outputs[1]))
        cleanup.push_async_callback(cancel_and_wait, self._last_words)
        self.close = cleanup.pop_all().aclose

    async def lines_for(self, recording: bytes, max_seconds: int) -> AsyncIterator[dict[str, Any]]:
        unread, room = b"", _MAX_BYTES_A_SECOND * max_seconds
        async with asyncio.timeout(_ANSWER_SECONDS):
            await self.sandbox.write(struct.pack("!II", len(recording), max_seconds) + recording)
        while chunk := await asyncio.wait_for(anext(self.sandbox.read(self.sandbox.outputs[0]), b""), _ANSWER_SECONDS):
            if (room := room - len(chunk)) < 0:
                raise StateError("The transcript is longer than the recording can be.")
            *lines, unread = (unread + chunk).split(b"\n")
            for line in map(parsed, lines):
                yield line if isinstance(line, dict) else {}
        cause = await asyncio.wait_for(self._last_words, _ANSWER_SECONDS)
        raise StateError(f"The transcription stopped ({cause or 'it was killed, perhaps for lack of memory'}).")


class Transcriber:
    def __init__(self, service: Service, sandboxes: Sandboxes) -> None:
        self._service, self._settings, self._sandboxes = service, service.settings.speech, sandboxes
        self._expiries = Background()
        # An owner has one place at a time, and a note never waits behind a meeting.
        self._turns = defaultdict[tuple[str, bool], asyncio.Lock](asyncio.Lock)
        self._places = {is_note: asyncio.Semaphore(_MAX_AT_WORK) for is_note in (True, False)}
        # By owner: what takes an idle sandbox, or else closes it when its time is up.
        self._idle: dict[str, tuple[_Listener, asyncio.Task[None]]] = {}

    async def transcribe(
        self, owner: str, name: str, recording: bytes, progress: Progress, *, is_note: bool, is_own: bool = False
    ) -> str:
        max_seconds = MAX_NOTE_SECONDS if is_note else MAX_RECORDING_SECONDS
        async with self._turns[owner, is_note]:
            if provider := await provider_of(self._service, owner):
                segments, seconds = await segments_from(self._service, owner, provider, name, recording)
                text, end = "".join(map(_words_of, segments)), "long" if seconds > max_seconds else "done"
            else:
                async with self._places[is_note]:
                    text, end = await self._here(owner, recording, max_seconds, progress, is_own)
        if end == "long":
            raise HousekeyError(f"The recording is longer than the limit of {max_seconds // 60} minutes.")
        if end != "done":
            raise HousekeyError("The recording is broken, or is not audio.")
        if not any(map(str.isalnum, text.replace(_UNCLEAR, ""))):
            raise HousekeyError("I heard no words in the recording.")
        return storable(text.encode(errors="replace").decode()).strip()

    async def close(self) -> None:
        for owner in list(self._idle):
            if listener := await self._take_idle(owner):
                await listener.close()
        await self._expiries.wait()

    async def _here(
        self, owner: str, recording: bytes, max_seconds: int, progress: Progress, is_own: bool
    ) -> tuple[str, str]:
        """Only the owner's own recordings share a sandbox: another could take it over, and forge their next words."""
        listener = (is_own and await self._take_idle(owner)) or await self._start(progress)
        try:
            heard = await _listen(listener, recording, max_seconds, progress)
        except BaseException:
            await listener.close()
            raise
        if is_own and len(self._idle) < _MAX_IDLE:
            self._idle[owner] = listener, self._expiries.start(self._expire(owner))
        else:
            await listener.close()
        return heard

    async def _expire(self, owner: str) -> None:
        await asyncio.sleep(self._settings.idle_seconds)
        await self._idle.pop(owner)[0].close()

    async def _take_idle(self, owner: str) -> _Listener | None:
        if owner not in self._idle:
            return None
        listener, expiry = self._idle.pop(owner)
        expiry.cancel()
        if not listener.sandbox.has_ended:
            return listener
        await listener.close()
        return None

    async def _start(self, progress: Progress) -> _Listener:
        if not self._settings.model:
            raise StateError(f"Transcription here is turned off, since speech.model is empty. {_OR_A_PROVIDER}")
        prepare = partial(prepare_whisper, self._settings.model, self._service.home.path, progress)
        async with AsyncExitStack() as cleanup:
            starting = speech_sandbox(self._sandboxes, "listener", prepare, _OR_A_PROVIDER)
            return _Listener(await cleanup.enter_async_context(starting), cleanup)


def _words_of(segment: dict[str, Any]) -> str:
    """Past these figures, Whisper is guessing, repeating itself, or putting words to silence."""
    names = ("avg_logprob", "compression_ratio", "no_speech_prob")
    sureness, repetition, silence = (each if isinstance(each, int | float) else 0 for each in map(segment.get, names))
    is_sure = sureness >= -1 and repetition <= 2.4 and silence <= 0.6
    return text if is_sure and isinstance(text := segment.get("text"), str) else _UNCLEAR


async def _listen(listener: _Listener, recording: bytes, max_seconds: int, progress: Progress) -> tuple[str, str]:
    """Returns the text, and how it ended."""
    pieces, told = list[str](), 0
    try:
        async for line in listener.lines_for(recording, max_seconds):
            if "end" in line:
                break
            pieces.append(_words_of(line))
            if isinstance(percent := line.get("percent"), int) and told + _PERCENT_STEP <= percent < 100:
                await progress(f"Transcribed {(told := percent)}%")
    except TimeoutError:
        raise StateError(f"The transcription made no progress in {_ANSWER_SECONDS // 60} minutes.") from None
    return "".join(pieces), str(line["end"])
