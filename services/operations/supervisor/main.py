"""Starts the stack's processes, restarts any that dies, and takes them all along when it stops or is killed."""

import fcntl
import logging
import os
import select
import shutil
import signal
import subprocess
import time
from contextlib import suppress

from housekey.common.home import NATS_STUCK_FILE, Home
from housekey.common.telemetry.logs import TEXT_FORMAT
from housekey.operations.supervisor import local_model
from housekey.operations.supervisor.processes import (
    PROCESSES,
    PROGRAMS,
    TUNING,
    claim,
    command_of,
    die_with_parent,
    service_environment,
)

log = logging.getLogger("supervisor")
_STEADY_SECONDS = 3
_MAX_DELAY_SECONDS = 10
_GRACE_SECONDS = 4
_MAX_LOG_BYTES = 10 << 20
_FULL_BYTES, _ROOM_BYTES = 1 << 20, 16 << 20


class _Child:
    def __init__(self, home: Home, name: str, command: list[str] | None = None) -> None:
        self._home, self.name, self.command = home, name, command
        self.process: subprocess.Popen[bytes] | None = None
        self.next_start = self._started = self._delay = 0.0

    def tend(self) -> None:
        if self.process and (code := self.process.poll()) is not None:
            self._plan_restart(f"status {code}" if code >= 0 else signal.Signals(-code).name)
        if self.process is None and time.monotonic() >= self.next_start:
            self._started = time.monotonic()
            try:
                self.process = self._start()
            except (OSError, subprocess.SubprocessError) as error:
                self._plan_restart(str(error))

    def _start(self) -> subprocess.Popen[bytes]:
        supervisor = os.getpid()

        def set_up() -> None:
            die_with_parent(supervisor, signal.SIGKILL)
            if self.name in PROGRAMS:
                claim(self._home, self.name)

        with (self._home.logs / f"{self.name}.log").open("ab") as output:
            # Descriptors stay open for the sake of the claim. Python's others close on exec anyway.
            return subprocess.Popen(
                self.command or command_of(self._home, self.name),
                env=service_environment(self._home, self.name) | TUNING.get(self.name, {}),
                stdout=output,
                stderr=output,
                preexec_fn=set_up,
                close_fds=False,
            )

    def _plan_restart(self, cause: str) -> None:
        was_steady = time.monotonic() - self._started > _STEADY_SECONDS
        self._delay = 0.1 if was_steady else min(max(self._delay * 2, 0.1), _MAX_DELAY_SECONDS)
        self.process, self.next_start = None, time.monotonic() + self._delay
        with suppress(OSError):
            log.warning("%s ended (%s), and starts again in %.1f s", self.name, cause, self._delay)
            (self._home.runtime / f"{self.name}.ended").write_text(cause)


def _stop(children: list[_Child]) -> None:
    processes = [child.process for child in children if child.process]
    for process in processes:
        process.terminate()
        process.send_signal(signal.SIGCONT)
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0))
        process.kill()
        process.wait()


def _follow_local_model(home: Home, children: list[_Child]) -> None:
    model = local_model.wanted_model(home)
    command = model.command(home) if model else None
    running = [child for child in children if child.name == local_model.PROCESS]
    if command != (running[0].command if running else None):
        _stop(running)
        children[len(PROCESSES) :] = [_Child(home, local_model.PROCESS, command)] if command else []


def _revive_nats(home: Home, nats: _Child) -> None:
    """Once it has met a full disk, or was started on one, NATS stores nothing more until it starts afresh."""
    with suppress(OSError):
        mark, free = home.runtime / NATS_STUCK_FILE, shutil.disk_usage(home.state).free
        if free < _FULL_BYTES:
            mark.touch()
        elif free > _ROOM_BYTES and mark.exists() and nats.process:
            log.warning("nats may be stuck, as it is after a full disk")
            nats.process.kill()
            nats.process.wait()
            mark.unlink()


def _rotate_logs(home: Home) -> None:
    for file in home.logs.glob("*.log"):
        with suppress(OSError):
            if file.stat().st_size > _MAX_LOG_BYTES:
                shutil.copyfile(file, file.with_suffix(".log.1"))
                os.truncate(file, 0)


def supervise(home: Home) -> None:
    os.umask(0o077)
    claim(home, "supervisor")
    # Cleaners of /tmp leave a locked folder alone.
    fcntl.flock(os.open(home.runtime, os.O_RDONLY), fcntl.LOCK_SH)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    children = [_Child(home, name) for name in PROCESSES]
    try:
        while home.find_runtime():  # a home that was deleted can no longer be told to stop
            _follow_local_model(home, children)
            _revive_nats(home, children[PROCESSES.index("nats")])
            for child in children:
                child.tend()
            _rotate_logs(home)
            waits = [child.next_start - time.monotonic() for child in children if child.process is None]
            is_woken = select.select([woken], [], [], max(min(waits, default=5), 0))[0]
            if is_woken and set(os.read(woken, 1024)) & {signal.SIGTERM, signal.SIGINT}:
                return
    finally:
        # The services first, since they use OPA and NATS as they stop.
        _stop([child for child in children if child.name not in PROGRAMS])
        _stop([child for child in children if child.name in PROGRAMS])


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format=TEXT_FORMAT)
    home = Home.from_environment()
    runtime = home.runtime
    supervise(home)
    shutil.rmtree(runtime, ignore_errors=True)
