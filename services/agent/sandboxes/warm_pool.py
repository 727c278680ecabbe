"""After a chat run, its conversation's next sandbox starts at once and waits, which hides the SDKs' import time.

It holds no placeholder, and nobody serves its sockets, until a run claims it.
"""

import asyncio
import logging
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from housekey.agent.sandboxes.backend import Backend
from housekey.agent.sandboxes.launch import Launch, Sandboxes
from housekey.agent.sandboxes.running import RunningSandbox
from housekey.common.errors import HousekeyError
from housekey.common.tasks import Background, cancel_and_wait

log = logging.getLogger(__name__)
# Each holds about 150 MB.
_MAX_WAITING = 2


@dataclass(frozen=True)
class _Waiting:
    backend: Backend
    launch: Launch
    ready: asyncio.Future[tuple[Path, RunningSandbox]]
    is_claimed: asyncio.Event

    @property
    def has_ended(self) -> bool:
        return self.ready.done() and self.ready.result()[1].has_ended


class WarmPool:
    def __init__(self, sandboxes: Sandboxes, seconds: float) -> None:
        self._sandboxes, self._seconds = sandboxes, seconds
        self._waiting: dict[str, tuple[_Waiting, asyncio.Task[None]]] = {}
        self._holding = Background()

    async def open(self, cleanup: AsyncExitStack, backend: Backend, launch: Launch) -> tuple[Path, RunningSandbox]:
        """The sandbox that waits for just this launch, or else a new one."""
        if found := self._waiting.pop(launch.conversation_id, None):
            waiting, holding = found
            cleanup.push_async_callback(cancel_and_wait, holding)
            waiting.is_claimed.set()
            if (waiting.backend, waiting.launch) == (backend, launch):
                await asyncio.wait((waiting.ready, holding), return_when=asyncio.FIRST_COMPLETED)
                if not holding.done() and not waiting.has_ended:
                    return waiting.ready.result()
            await cancel_and_wait(holding)
        return await self._start(cleanup, backend, launch)

    def prepare(self, backend: Backend, launch: Launch) -> None:
        # Shared folders are checked as a run starts, and root's are lent only while it lasts.
        if not self._seconds or launch.shares.inodes or launch.conversation_id in self._waiting:
            return
        if len(self._waiting) >= _MAX_WAITING:
            self._waiting.pop(next(iter(self._waiting)))[1].cancel()
        self._add(backend, launch)

    def _add(self, backend: Backend, launch: Launch) -> None:
        waiting = _Waiting(backend, launch, asyncio.get_running_loop().create_future(), asyncio.Event())
        self._waiting[launch.conversation_id] = waiting, self._holding.start(self._hold(waiting))

    async def drop(self, conversation_id: str) -> None:
        if found := self._waiting.pop(conversation_id, None):
            await cancel_and_wait(found[1])

    async def close(self) -> None:
        self._seconds = 0
        await self._holding.cancel()

    async def _start(self, cleanup: AsyncExitStack, backend: Backend, launch: Launch) -> tuple[Path, RunningSandbox]:
        socket_folder = await cleanup.enter_async_context(self._sandboxes.socket_folder())
        return socket_folder, await cleanup.enter_async_context(self._sandboxes.run(backend, socket_folder, launch))

    async def _hold(self, waiting: _Waiting) -> None:
        conversation_id = waiting.launch.conversation_id
        async with AsyncExitStack() as cleanup:
            try:
                waiting.ready.set_result(await self._start(cleanup, waiting.backend, waiting.launch))
                await asyncio.wait_for(waiting.is_claimed.wait(), self._seconds)
                await asyncio.Future()  # until its run is over
            except TimeoutError:
                pass
            except (HousekeyError, OSError) as error:
                log.warning("A sandbox could not be started ahead of its run: %s", error)
            finally:
                if self._waiting.get(conversation_id, (None,))[0] is waiting:
                    del self._waiting[conversation_id]
