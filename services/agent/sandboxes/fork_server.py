"""A process that has imported the harness's libraries, which takes over a second, and copies itself into sandboxes.

If it fails, a sandbox starts its harness by itself. `harness/forking.py` is the other end.
"""

import asyncio
import logging
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from housekey.agent.sandboxes.backend import WORKSPACE
from housekey.agent.sandboxes.host_python import IMPORTED_FROM, library_paths

log = logging.getLogger(__name__)
_PATIENCE_SECONDS = 60


class ForkServer:
    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._requests: socket.socket | None = None
        self._starting = asyncio.Lock()

    async def fork(self, api: str, invitation: list[int], cgroups: Sequence[Path]) -> None:
        """The invitation comes from the sandbox's process 1, and is closed here."""
        line, python = invitation
        with ExitStack() as opened:
            for descriptor in invitation:
                opened.callback(os.close, descriptor)
            try:
                members = [opened.enter_context((each / "cgroup.procs").open("wb")).fileno() for each in cgroups]
                async with self._starting:
                    if not self._requests or not self._process or self._process.returncode is not None:
                        await self.close()
                        self._requests = await self._start(python)
                    await self._ask(self._requests, api, [line, *members])
            except OSError as error:
                log.warning("A run starts slowly, since the fork server did not answer: %r", error)

    async def _ask(self, requests: socket.socket, api: str, descriptors: list[int]) -> None:
        try:
            socket.send_fds(requests, [api.encode()], descriptors)
            await asyncio.wait_for(asyncio.get_running_loop().sock_recv(requests, 1), _PATIENCE_SECONDS)
        except OSError:
            await self.close()  # which frees the sandbox to go on by itself
            raise

    async def _start(self, python: int) -> socket.socket:
        near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        near.setblocking(False)
        paths = [str(IMPORTED_FROM.parent), *library_paths()]
        with far:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-s", "-m", "housekey.agent.harness", str(python)),
                # From a sandbox's read-only mount. Otherwise /proc/self/exe would lead each child to a writable file.
                executable=f"/proc/self/fd/{python}",
                pass_fds=[python],
                stdin=far.fileno(),
                stdout=asyncio.subprocess.DEVNULL,
                env={"PYTHONPATH": ":".join(paths), "HOME": WORKSPACE, "LANG": "C.UTF-8"},
                cwd="/",
                process_group=0,
            )
        return near

    async def close(self) -> None:
        if self._requests:
            self._requests.close()
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()
        self._requests = self._process = None
