"""Hands jobs to the processes that run SQL. One owner's slow queries leave places for everyone else."""

import asyncio
import json
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections import Counter, defaultdict
from contextlib import suppress

from housekey.agent.spaces import sql_worker
from housekey.common.errors import HousekeyError, StateError
from housekey.common.programs.sqlite_support import sqlite_problem

QUERY_SECONDS, LONG_SECONDS = 2, 60
AT_ONCE, _FOR_A_USER, _FOR_A_SPACE = 8, 4, 3
_MAX_WAITING = 200
_IDLE_SECONDS = 60


class StoppedError(StateError):
    """The worker ended within a job, and may have changed the file."""


class Workers:
    def __init__(self) -> None:
        self._places, self._waiting = asyncio.Semaphore(AT_ONCE), Counter[str]()
        self._of_user = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(_FOR_A_USER))
        self._of_space = defaultdict[tuple[str, str], asyncio.Semaphore](lambda: asyncio.Semaphore(_FOR_A_SPACE))
        self._idle: dict[Process, asyncio.TimerHandle] = {}

    async def run(self, user: str, space: str, job: str, seconds: float, *arguments: object) -> bytes:
        """`job` names a function of sql_worker.py."""
        if self._waiting[user] >= _MAX_WAITING:
            raise StateError(f"{_MAX_WAITING} queries of yours are waiting already; send several in one transaction.")
        self._waiting[user] += 1
        try:
            async with self._of_space[user, space], self._of_user[user], self._places:
                kind, body = await self._ask(json.dumps([job, seconds, *arguments], default=str), seconds)
        finally:
            self._waiting[user] -= 1
        if kind in (b"writes", b"overwrites"):
            raise sql_worker.WouldWriteError(kind == b"overwrites")
        if kind != b"done":
            raise HousekeyError(body.decode())
        return body

    async def _ask(self, line: str, seconds: float) -> tuple[bytes, bytes]:
        process = await self._take()
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(f"{line}\n".encode())
            kind, size = (await process.stdout.readuntil()).split()
            body = await process.stdout.readexactly(int(size))
        except asyncio.IncompleteReadError:
            if await process.wait() == -signal.SIGALRM:
                raise StoppedError(
                    f"It took longer than the limit of {seconds} seconds, and changed nothing."
                ) from None
            raise StoppedError("It ran out of memory or disk space, and changed nothing.") from None
        except BaseException:
            _stop(process)
            raise
        self._idle[process] = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._retire, process)
        return kind, body

    async def _take(self) -> Process:
        while self._idle:
            process, timer = self._idle.popitem()
            timer.cancel()
            if process.returncode is None:
                return process
        if problem := sqlite_problem():
            raise StateError(f"{problem}; use another Python. In a checkout, delete .venv, and ./housekey fetches one.")
        # What it might write to standard error could quote the data.
        command = (sys.executable, "-I", "-S", sql_worker.__file__)
        return await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env={})

    def _retire(self, process: Process) -> None:
        self._idle.pop(process).cancel()
        _stop(process)

    async def close(self) -> None:
        for process in list(self._idle):
            self._retire(process)
            await process.wait()


def _stop(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
