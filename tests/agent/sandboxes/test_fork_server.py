"""A harness that the fork server made, seen from outside while it waits for its run."""

import asyncio
import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import certifi
import pytest

from housekey.agent.sandboxes import cgroups, fork_server
from housekey.agent.sandboxes.launch import Launch, Sandboxes, Shares
from housekey.common.home import Home
from housekey.common.settings import Sandbox
from tests.support.stack import ROOT, eventually, processes_with

CONFINEMENT = ("Uid", "Gid", "Groups", "CapInh", "CapPrm", "CapEff", "CapAmb", "NoNewPrivs", "Seccomp", "Umask")


def processes_in(socket_folder, text):
    def is_inside(pid):
        with suppress(OSError):
            # Only the last of the forks has its own session.
            return socket_folder.name in Path(f"/proc/{pid}/mountinfo").read_text() and os.getsid(pid) == pid

    return [Path(f"/proc/{pid}") for pid in processes_with(text) if is_inside(pid)]


@asynccontextmanager
async def starter(folder):
    """Gives a function that starts a sandbox, and returns it with the /proc folders of its command and process 1."""
    home = Home(folder)
    runtime, sandboxes = home.create_runtime(), Sandboxes(home, Sandbox(), [])

    async def start(command=None, **environment):
        launch = Launch(command, "con_test", environment | {"HOUSEKEY_PRELOAD": "chat"}, certifi.contents(), Shares())
        socket_folder = await cleanup.enter_async_context(sandboxes.socket_folder())
        backend = sandboxes.backends["bubblewrap"]
        sandbox = await cleanup.enter_async_context(sandboxes.run(backend, socket_folder, launch))
        text = "\0".join(command or ["housekey.agent.harness"]) + "\0"

        def has_streams():
            found = processes_in(socket_folder, text)
            return [each for each in found if str((each / "fd/2").readlink()).startswith("pipe:")]

        (process,) = await asyncio.to_thread(eventually, has_streams)
        (first,) = processes_in(socket_folder, "enter.py\0")
        return sandbox, process, first

    async with AsyncExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, runtime)
        cleanup.push_async_callback(sandboxes.fork_server.close)
        yield start


def is_forked(harness):
    return not (harness / "cmdline").read_bytes().endswith(b"harness\0")


def confinement_of(process):
    status = [line for line in (process / "status").read_text().splitlines() if line.startswith(CONFINEMENT)]
    return status, (process / "limits").read_text(), (process / "cwd").readlink()


def place_of(process):
    return {each.name: each.readlink() for each in (process / "ns").iterdir()}, (process / "cgroup").read_text()


def memory_of(process):
    with (process / "mem").open("rb", buffering=0) as memory:
        for line in (process / "maps").read_text().splitlines():
            if line.split()[1].startswith("rw"):
                begin, end = (int(each, 16) for each in line.split()[0].split("-"))
                yield os.pread(memory.fileno(), end - begin, begin)


async def check_confinement(folder):
    async with starter(folder) as start:
        _, earlier, _ = await start(WHOSE="the first user's own words")
        sandbox, harness, first = await start()
        _, command, _ = await start(["sleep", "600"])

        assert is_forked(harness)
        assert confinement_of(harness) == confinement_of(command)
        assert f"CapBnd:\t{0:016}" in (harness / "status").read_text()
        assert place_of(harness) == place_of(first)
        eventually(lambda: sorted(each.name for each in (harness / "fd").iterdir()) == ["0", "1", "2"])
        with pytest.raises(OSError, match=os.strerror(errno.EROFS)):
            (harness / "exe").chmod((harness / "exe").stat().st_mode)
        held = [any(b"the first user's own" in part for part in memory_of(each)) for each in (earlier, harness)]
        assert held == [True, False]
        sandbox.send_signal(signal.SIGTERM)
        assert await sandbox.wait() == 128 + signal.SIGTERM


@pytest.mark.parametrize("has_cgroups", [True, False])
def test_it_is_confined_as_any_command_is_and_holds_nothing_of_another_run(
    programs, tmp_path, monkeypatch, has_cgroups
):
    if not has_cgroups:
        monkeypatch.setattr(cgroups, "_ROOT", tmp_path / "no-cgroups")
    asyncio.run(check_confinement(tmp_path))


def test_so_it_is_for_a_user_who_is_not_root(programs, tmp_path):
    script = f"import asyncio, pathlib, {__name__} as it; asyncio.run(it.check_confinement(pathlib.Path('{tmp_path}')))"
    as_user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.getuid() == 0 else []

    assert subprocess.run([*as_user, sys.executable, "-c", script], cwd=ROOT).returncode == 0


def test_a_run_starts_by_itself_if_the_server_hangs_and_the_next_has_a_new_one(programs, tmp_path, monkeypatch):
    def server():
        children = Path(f"/proc/self/task/{threading.get_native_id()}/children").read_text().split()
        return set(map(int, children)) & processes_with("housekey.agent.harness\0")

    async def check():
        async with starter(tmp_path) as start:
            await start()
            with monkeypatch.context() as patch:
                patch.setattr(fork_server, "_PATIENCE_SECONDS", 0.5)
                os.kill(*server(), signal.SIGSTOP)
                _, slow, _ = await start()
            _, quick, _ = await start()
            assert (is_forked(slow), is_forked(quick)) == (False, True)
        assert not server()

    asyncio.run(check())
