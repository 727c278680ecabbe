"""Has recordings transcribed in a sandbox with no network. A recording may be hostile, and so may what comes back."""

import asyncio
import secrets
import struct
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Any

from housekey.agent.sandboxes.backend import CODE, Progress
from housekey.agent.sandboxes.launch import Launch, Sandboxes, Shares
from housekey.agent.sandboxes.running import RunningSandbox
from housekey.agent.speech.fetching import prepare
from housekey.common.errors import HousekeyError, StateError
from housekey.common.json_values import parsed
from housekey.common.rpc.messages import storable
from housekey.common.service import Service
from housekey.common.tasks import Background, cancel_and_wait

_LISTENER = f"{CODE}/housekey/agent/speech/listener.py"
_ANSWER_SECONDS = 600
# Speech has about fifteen characters a second.
_MAX_BYTES_A_SECOND = 200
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
        self._home, self._settings, self._sandboxes = service.home, service.settings.speech, sandboxes
        self._fetching, self._expiries = asyncio.Lock(), Background()
        # An owner has one place at a time, and a note never waits behind a meeting.
        self._turns = defaultdict[tuple[str, bool], asyncio.Lock](asyncio.Lock)
        self._places = {is_note: asyncio.Semaphore(_MAX_AT_WORK) for is_note in (True, False)}
        # By owner: what takes an idle sandbox, or else closes it when its time is up.
        self._idle: dict[str, tuple[_Listener, asyncio.Task[None]]] = {}

    async def transcribe(
        self, owner: str, recording: bytes, max_seconds: int, progress: Progress, *, is_note: bool, is_own: bool = False
    ) -> str:
        """Only the owner's own recordings share a sandbox: another could take it over, and forge their next words."""
        async with self._turns[owner, is_note], self._places[is_note]:
            listener = (is_own and await self._take_idle(owner)) or await self._start(progress)
            try:
                text, end = await _listen(listener, recording, max_seconds, progress)
            except BaseException:
                await listener.close()
                raise
            if is_own and len(self._idle) < _MAX_IDLE:
                self._idle[owner] = listener, self._expiries.start(self._expire(owner))
            else:
                await listener.close()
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
            raise StateError("Transcription is turned off, since speech.model is empty.")
        if not (backend := self._sandboxes.backends.get("bubblewrap")):
            raise StateError("Recordings cannot be transcribed in a cluster.")
        works, problem = await backend.check()
        if not works:
            raise StateError(f"Transcription needs bubblewrap ({problem}).")
        async with self._fetching:
            libraries, model = await prepare(self._settings.model, self._home.path, progress)
        # With -S it sees none of our libraries, some of which are too new for it.
        command, name = [backend.python, "-P", "-S", _LISTENER, str(model)], f"speech_{secrets.token_hex(8)}"
        shares = Shares(read_only=(libraries, model))
        launch = Launch(command, name, {"PYTHONPATH": str(libraries)}, "", shares, is_once=True)
        async with AsyncExitStack() as cleanup:
            cleanup.push_async_callback(self._sandboxes.remove_workspace, name)
            socket_folder = await cleanup.enter_async_context(self._sandboxes.socket_folder())
            # Its proxy's port is never handed to authd, so nothing answers there.
            sandbox = await cleanup.enter_async_context(self._sandboxes.run(backend, socket_folder, launch))
            await cleanup.enter_async_context(self._sandboxes.limit_workspace(name, sandbox))
            return _Listener(sandbox, cleanup)


async def _listen(listener: _Listener, recording: bytes, max_seconds: int, progress: Progress) -> tuple[str, object]:
    """Returns the text, and how it ended."""
    pieces, told = list[str](), 0
    try:
        async for line in listener.lines_for(recording, max_seconds):
            if "end" in line:
                break
            pieces.append(text if isinstance(text := line.get("text"), str) else _UNCLEAR)
            if isinstance(percent := line.get("percent"), int) and told + _PERCENT_STEP <= percent < 100:
                await progress(f"Transcribed {(told := percent)}%")
    except TimeoutError:
        raise StateError(f"The transcription made no progress in {_ANSWER_SECONDS // 60} minutes.") from None
    return "".join(pieces), line["end"]
