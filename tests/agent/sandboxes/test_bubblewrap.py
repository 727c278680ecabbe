import asyncio
import os
import secrets
import shlex
import shutil

import pytest

from housekey.agent.sandboxes import apparmor, cgroups
from housekey.agent.sandboxes.backend import SandboxLostError
from housekey.agent.sandboxes.bubblewrap import Bubblewrap
from housekey.agent.sandboxes.cgroups import can_limit_memory
from housekey.agent.sandboxes.launch import Launch, Sandboxes, Shares
from housekey.common.home import Home
from housekey.common.settings import Sandbox
from tests.support.programs import BWRAP_VERSION, write_script
from tests.support.stack import ROOT


@pytest.fixture
def backend(programs, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/runtime").symlink_to(tmp_path)
    (tmp_path / "home").symlink_to(tmp_path)
    return Bubblewrap(Home(tmp_path), Sandbox())


@pytest.mark.skipif(not can_limit_memory(), reason="needs the right to make cgroups")
def test_a_sandbox_that_is_killed_before_it_is_limited_counts_as_lost(backend, monkeypatch):
    async def spawn_and_kill(*arguments, spawn=asyncio.create_subprocess_exec, **options):
        process = await spawn(*arguments, **options)
        process.kill()
        await process.wait()
        return process

    monkeypatch.setattr(asyncio, "create_subprocess_exec", spawn_and_kill)
    starting = backend.start(f"test-{secrets.token_hex(4)}", [], os.getuid(), os.getgid())

    with pytest.raises(SandboxLostError):
        asyncio.run(starting)


def test_a_sandbox_that_is_stopped_as_it_starts_leaves_nothing_behind(backend):
    async def start_and_stop():
        for number in range(100):
            container = await backend.start(f"test-{secrets.token_hex(4)}", [], os.getuid(), os.getgid())
            await asyncio.sleep(number / 10_000)
            # A child that outlived it would keep the pipe open for ever. The limit only ends that.
            _, hanging = await asyncio.wait(map(asyncio.create_task, (container.stop(), container.wait())), timeout=60)
            assert not hanging

    asyncio.run(start_and_stop())


KEEP = "kept = b'x' * ({} << 20)"
# Each ends with status 0 if it is left alone.
USES_OF_MEMORY = {
    "one process": (f"{KEEP.format(200)}; time.sleep(20)", 137),
    "three together": (
        f"for _ in range(3):\n if not os.fork(): {KEEP.format(60)}; time.sleep(20); os._exit(0)\n"
        "os._exit(128 + os.WTERMSIG(os.wait()[1]))",
        137,
    ),
    "a file in memory": (
        "file = ctypes.CDLL(None).memfd_create(b'x', 0)\n"  # not every build of Python has it in `os`
        "for _ in range(200): os.write(file, bytes(1 << 20))\ntime.sleep(20)",
        137,
    ),
    "a thread that outlives the first": (
        f"def keep():\n time.sleep(0.3); {KEEP.format(200)}; time.sleep(20); os._exit(0)\n"
        "threading.Thread(target=keep).start(); ctypes.CDLL(None).pthread_exit(None)",
        137,
    ),
    "reserved and not used": ("kept = mmap.mmap(-1, 2 << 30, flags=mmap.MAP_PRIVATE); time.sleep(0.5)", 0),
    "shared by four": (f"{KEEP.format(60)}; os.fork(); os.fork(); time.sleep(0.5)", 0),
}


@pytest.mark.parametrize("use", USES_OF_MEMORY)
def test_memory_is_limited_without_a_cgroup(programs, tmp_path, monkeypatch, use):
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path / "no-cgroups")
    home, (code, expected) = Home(tmp_path), USES_OF_MEMORY[use]
    runtime = home.create_runtime()
    sandboxes = Sandboxes(home, Sandbox(memory_mb=128), [])
    command = ["python3", "-c", f"import ctypes, mmap, os, threading, time\n{code}"]

    async def run():
        launch = Launch(command, "con_test", {}, "", Shares())
        async with (
            sandboxes.socket_folder() as socket_folder,
            sandboxes.run(sandboxes.backends["bubblewrap"], socket_folder, launch) as sandbox,
        ):
            return await sandbox.wait()

    try:
        assert asyncio.run(run()) == expected
    finally:
        shutil.rmtree(runtime)


# What bubblewrap says on Ubuntu 24.04.
NO_MAP = "bwrap: setting up uid map: Permission denied"
NO_LOOPBACK = "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted"


@pytest.fixture
def problem_with(backend, tmp_path, monkeypatch):
    """What a user is told when bubblewrap fails. Files stand in for the kernel's setting and a container's mark."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(apparmor, "_RESTRICTION", tmp_path / "restriction")
    monkeypatch.setattr(apparmor, "_CONTAINER_MARKS", [tmp_path / ".dockerenv"])

    def problem_with(complaint, restriction):
        write_script(tmp_path / "bwrap", f"{BWRAP_VERSION}\necho '{complaint}' >&2; exit 1")
        if restriction:
            (tmp_path / "restriction").write_text(f"{restriction}\n")
        usable, problem = asyncio.run(backend.check())
        assert not usable
        assert problem.startswith(complaint)
        return problem

    return problem_with


def files_in(problem):
    """The file that the printed command copies, where it puts it, and the file that it loads."""
    install, load = map(shlex.split, problem.split("`")[1].split(" && "))
    assert (install[:2], load[:3]) == (["sudo", "install"], ["sudo", "apparmor_parser", "-r"])
    return *install[-2:], load[-1]


@pytest.mark.parametrize("complaint", [NO_MAP, NO_LOOPBACK])
def test_apparmors_refusal_comes_with_the_command_that_installs_the_profile(problem_with, complaint):
    source, installed, loaded = files_in(problem_with(complaint, "1"))

    assert os.path.isabs(source)
    assert "userns," in (ROOT / source).read_text()
    assert installed == loaded == "/etc/apparmor.d/housekey-bwrap"


def test_in_a_container_the_command_is_for_the_host_and_is_the_one_in_the_docs(problem_with, tmp_path):
    (tmp_path / ".dockerenv").touch()
    problem = problem_with(NO_MAP, "1")

    assert "on the host" in problem
    assert (ROOT / files_in(problem)[0]).samefile(apparmor.PROFILE)
    assert problem.split("`")[1] in " ".join((ROOT / "docs/operating/machines.md").read_text().split())


@pytest.mark.parametrize(
    ("complaint", "restriction"), [(NO_MAP, None), (NO_MAP, "0"), ("bwrap: execvp python3: No such file", "1")]
)
def test_apparmor_is_not_blamed_for_another_fault(problem_with, complaint, restriction):
    assert "AppArmor" not in problem_with(complaint, restriction)
