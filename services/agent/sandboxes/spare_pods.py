"""Keeps pods ready for whichever run comes next, with the harness loaded.

A spare is started for a conversation that does not exist, so it has nothing of any user's. It serves one attempt.
"""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path

from housekey.agent.sandboxes.backend import Backend
from housekey.agent.sandboxes.launch import Launch, Sandboxes, Shares
from housekey.agent.sandboxes.running import RunningSandbox
from housekey.agent.sandboxes.warm_pool import WarmPool
from housekey.common.tasks import wait_for_signal

log = logging.getLogger(__name__)
# A pod checks that it is cut off only as it starts.
_LIFE_SECONDS = 3600
_LOOK_SECONDS = 30


class SparePods(WarmPool):
    def __init__(self, sandboxes: Sandboxes, count: int, fetch_certificate: Callable[[], Awaitable[str]]) -> None:
        super().__init__(sandboxes, _LIFE_SECONDS)
        self._count, self._fetch_certificate, self._was_taken = count, fetch_certificate, asyncio.Event()
        # It only says which SDK to load ahead, so the last run's is a good guess, and a wrong one costs only time.
        self._preload = "chat"

    async def open(self, cleanup: AsyncExitStack, backend: Backend, launch: Launch) -> tuple[Path, RunningSandbox]:
        if launch.command is None:
            self._preload = launch.environment["HOUSEKEY_PRELOAD"]
            self._was_taken.set()
            for name, (spare, _) in self._waiting.items():
                if spare.launch.ca_certificate == launch.ca_certificate and not spare.has_ended:
                    log.info("%s takes the pod of %s", launch.conversation_id, name)
                    return await super().open(cleanup, backend, spare.launch)
        return await super().open(cleanup, backend, launch)

    def prepare(self, backend: Backend, launch: Launch) -> None:
        """No pod waits for one conversation, whose next run may go to another replica."""

    async def stop_stocking(self) -> None:
        self._count = 0

    async def keep_stocked(self) -> None:
        certificate = await self._fetch_certificate()
        while True:
            for name in [name for name, (spare, _) in self._waiting.items() if spare.has_ended]:
                await self.drop(name)
            while len(self._waiting) < self._count:
                name, environment = f"spare_{secrets.token_hex(8)}", {"HOUSEKEY_PRELOAD": self._preload}
                self._add(self._sandboxes.backends["pod"], Launch(None, name, environment, certificate, Shares()))
            await wait_for_signal(self._was_taken, _LOOK_SECONDS)
