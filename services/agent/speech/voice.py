"""Has a text spoken by Piper, in a sandbox, since a model may have written it."""

import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack
from functools import partial

from housekey.agent.sandboxes.launch import Sandboxes
from housekey.agent.sandboxes.running import RunningSandbox
from housekey.agent.speech.fetching import prepare_voice
from housekey.agent.speech.sandbox import speech_sandbox
from housekey.common.errors import HousekeyError, StateError
from housekey.common.service import Service
from housekey.common.tasks import cancel_and_wait
from housekey.formats.recordings import MAX_SPOKEN_CHARACTERS

_ANSWER_SECONDS, _MAX_BYTES, _MAX_AT_WORK = 120, 3 << 20, 2


class Voice:
    def __init__(self, service: Service, sandboxes: Sandboxes) -> None:
        self._name, self._sandboxes = service.settings.speech.voice, sandboxes
        self._prepare = partial(prepare_voice, self._name, service.home.path)
        self._turns, self._places = defaultdict[str, asyncio.Lock](asyncio.Lock), asyncio.Semaphore(_MAX_AT_WORK)

    async def speak(self, owner: str, text: str) -> bytes:
        """Returns Ogg Opus."""
        if not self._name:
            raise StateError("Spoken replies are turned off, since speech.voice is empty.")
        if not any(map(str.isalnum, text)):
            raise HousekeyError("There are no words to speak.")
        if len(text) > MAX_SPOKEN_CHARACTERS:
            raise HousekeyError(f"At most {MAX_SPOKEN_CHARACTERS:,} characters can be spoken at once.")
        async with self._turns[owner], self._places, AsyncExitStack() as cleanup:
            sandbox = await cleanup.enter_async_context(speech_sandbox(self._sandboxes, "speaker", self._prepare))
            last_words = asyncio.create_task(sandbox.last_line(sandbox.outputs[1]))
            cleanup.push_async_callback(cancel_and_wait, last_words)
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    sound = await _sound_for(text, sandbox)
                    if await sandbox.wait():
                        raise StateError(f"Piper could not speak that ({await last_words or 'it was killed'}).")
            except TimeoutError:
                raise StateError(f"Piper did not finish in {_ANSWER_SECONDS} seconds.") from None
            return sound


async def _sound_for(text: str, sandbox: RunningSandbox) -> bytes:
    await sandbox.write(text.encode())
    await sandbox.write(b"")
    sound = bytearray()
    async for chunk in sandbox.read(sandbox.outputs[0]):
        if len(sound := sound + chunk) > _MAX_BYTES:
            raise StateError("Piper's sound is longer than the text can be.")
    return bytes(sound)
