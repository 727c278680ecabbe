"""Brings a home's stack up and down."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from housekey.common.database.damage import loss_of
from housekey.common.errors import StateError
from housekey.common.home import SERVICES, Home
from housekey.common.programs.finding import ensure_program
from housekey.common.settings import sqlite_files
from housekey.operations.supervisor.health import check_parts
from housekey.operations.supervisor.processes import (
    PROCESSES,
    PROGRAMS,
    die_with_parent,
    free_port,
    pid_of,
    python_module,
    service_environment,
)

type Say = Callable[[str], None]

_START_SECONDS = 90
_STOP_SECONDS = 15


@contextmanager
def one_at_a_time(home: Home) -> Iterator[None]:
    with (home.state / "control.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def start(home: Home, say: Say, detach: bool) -> bool:
    """Returns once all is ready, and says whether this call started it. Unless detached, it stops with this process."""
    if sys.platform != "linux":
        raise StateError(
            "The services need Linux. On macOS, `./housekey up` in a checkout of Housekey runs them in Docker; "
            "see docs/operating/machines.md there."
        )
    home.create()
    with one_at_a_time(home):
        if pid_of(home, "supervisor"):
            _await_ready(home, None)
            return False
        _prepare(home, say)
        say("Starting the services")
        with (home.logs / "supervisor.log").open("ab") as log:
            supervisor = subprocess.Popen(
                python_module("housekey.operations.supervisor.main"),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=service_environment(home),
                cwd="/",
                start_new_session=True,
                preexec_fn=None if detach else partial(die_with_parent, os.getpid(), signal.SIGTERM),
            )
        try:
            _await_ready(home, supervisor)
        except BaseException:
            supervisor.terminate()
            supervisor.wait()
            raise
        return True


def stop(home: Home) -> bool:
    """Says whether anything was running."""
    if not home.state.is_dir():
        return False
    with one_at_a_time(home):
        names = ["supervisor"] if pid_of(home, "supervisor") else [*SERVICES, *PROGRAMS]
        was_running = any(pid_of(home, name) for name in names)
        for how in (signal.SIGTERM, signal.SIGKILL):
            for pid in {pid for name in names if (pid := pid_of(home, name))}:
                with suppress(ProcessLookupError):
                    os.kill(pid, how)
                    os.kill(pid, signal.SIGCONT)
            deadline = time.monotonic() + _STOP_SECONDS
            while any(pid_of(home, name) for name in names) and time.monotonic() < deadline:
                time.sleep(0.02)
        return was_running


def prepare_program(home: Home, name: str, port: int, say: Say) -> None:
    program, runtime = ensure_program(PROGRAMS[name], say), home.create_runtime()
    (runtime / f"{name}.program").unlink(missing_ok=True)
    (runtime / f"{name}.program").symlink_to(program.absolute())
    if name == "nats":
        port = free_port(port)
        login = f'authorization {{ user: housekey, password: "{home.password("nats")}" }}'
        (runtime / "nats.conf").write_text(f'listen: "127.0.0.1:{port}"\n{login}\n')
        (runtime / "nats.port").write_text(str(port))


def _prepare(home: Home, say: Say) -> None:
    from housekey.common.database.encryption import encrypt_home
    from housekey.common.settings import FILE, load_settings

    settings = load_settings(home)
    if running := next((name for name in (*SERVICES, *PROGRAMS) if pid_of(home, name)), None):
        raise StateError(f"{running} is running without the supervisor; `housekey down` stops it.")
    if losses := list(filter(None, map(loss_of, sqlite_files(home, settings)))):
        raise StateError(" ".join(losses))
    # The services would do it too, but a large home takes longer than they are given to start.
    encrypt_home(home, settings, SERVICES, say)
    for name in PROGRAMS:
        prepare_program(home, name, settings.bus.port, say)
    if settings.sandbox.backend != "docker":
        try:
            ensure_program("bwrap", say)
        except StateError as error:  # Docker may do
            say(str(error))
    (home.runtime / FILE).write_bytes((home.path / FILE).read_bytes() if (home.path / FILE).exists() else b"")
    for stale in home.runtime.glob("*.ended"):
        stale.unlink()


def _await_ready(home: Home, supervisor: subprocess.Popen[bytes] | None) -> None:
    waiting, deadline = [*SERVICES, *PROGRAMS], time.monotonic() + _START_SECONDS
    while waiting := [part.name for part in check_parts(home, waiting) if not part.ready]:
        if supervisor and supervisor.poll() is not None:
            raise StateError(f"The supervisor could not start: {last_words(home, 'supervisor')}")
        if supervisor and (
            ended := next((name for name in PROCESSES if (home.runtime / f"{name}.ended").exists()), None)
        ):
            raise StateError(f"{ended} could not start: {last_words(home, ended)}")
        if time.monotonic() > deadline:
            raise StateError(f"Not ready after {_START_SECONDS} seconds: {', '.join(waiting)}; see `housekey logs`.")
        time.sleep(0.1)


def last_words(home: Home, process: str) -> str:
    for file in (home.logs / f"{process}.log", home.state / "runtime" / f"{process}.ended"):
        if file.exists() and (text := file.read_text(errors="replace").strip()):
            return text.rpartition("\n")[2][:400]
    return "it left no message"
