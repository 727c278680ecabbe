"""A sandbox made of this machine's /usr and our own Python, both read-only."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from housekey.agent.sandboxes import host_browser
from housekey.agent.sandboxes.apparmor import apparmor_advice
from housekey.agent.sandboxes.backend import CODE, ENTER, PACKAGE, SYSTEM_PATH, Mount, Progress, SandboxLostError
from housekey.agent.sandboxes.cgroups import Cgroup, can_limit_memory
from housekey.agent.sandboxes.host_python import (
    ENVIRONMENT,
    IMPORTED_FROM,
    library_paths,
    python_folders,
    write_environment,
)
from housekey.common.errors import StateError
from housekey.common.home import Home
from housekey.common.programs.finding import require_program
from housekey.common.settings import Sandbox

_ROOT_LINKS = ("/bin", "/sbin", "/lib", "/lib32", "/lib64")
_HARMLESS_IN_ETC = (
    "alternatives",
    "ld.so.cache",
    "localtime",
    "os-release",
    "protocols",
    "services",
    "terminfo",
    "fonts",
)
_NO_CGROUP = (
    "its memory limit is kept by measuring, which a program can overshoot, since this user may not make cgroups; "
    "for a strict one use Docker, or start Housekey with `systemd-run --user --scope`"
)


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self, home: Home, settings: Sandbox) -> None:
        self._home, self._settings = home, settings
        self.python = os.path.realpath(sys.executable)
        self.python_path = library_paths()
        self.path = f"{ENVIRONMENT}/bin:{Path(sys.executable).parent}:{SYSTEM_PATH}"
        self._works = False

    async def check(self) -> tuple[bool, str]:
        if not self._works:
            try:
                process = await self._spawn([], ["-c", ""], None)
            except StateError as error:
                return False, str(error)
            complaint = (await process.communicate())[1].decode(errors="replace").strip()
            if process.returncode:
                advice = apparmor_advice(complaint) or "allow unprivileged user namespaces, or use Docker"
                return False, f"{complaint or 'it failed'}; {advice}"
            self._works = True
        return True, "" if can_limit_memory() else _NO_CGROUP

    async def prepare(self, progress: Progress) -> None:
        """There is no image to build."""

    def check_browser(self) -> str:
        return host_browser.what_is_missing()

    async def prepare_browser(self, progress: Progress) -> None:
        await host_browser.prepare(progress)

    @cached_property
    def _environment(self) -> Mount:
        write_environment(folder := self._home.runtime / "python")
        return Mount(folder, ENVIRONMENT)

    async def start(self, name: str, mounts: list[Mount], uid: int, gid: int, is_browser: bool = False) -> "_Process":
        mounts = [*(host_browser.browser_mounts() if is_browser else [self._environment]), *mounts]
        cgroup = Cgroup(name, self._settings.memory_mb << 20, self._settings.processes)
        try:
            process = await self._spawn(mounts, [ENTER], cgroup)
        except BaseException:
            await cgroup.remove()
            raise
        return _Process(process, cgroup)

    async def _spawn(
        self, mounts: list[Mount], arguments: list[str], cgroup: Cgroup | None
    ) -> asyncio.subprocess.Process:
        # bubblewrap waits for its options on standard input, which lets us limit it before it starts anything.
        # Its environment is empty, since --clearenv would leave it readable in /proc.
        process = await asyncio.create_subprocess_exec(
            *(str(require_program("bwrap")), "--args", "0", "--", self.python, "-I", "-S", *arguments),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
            env={},
            process_group=0,
        )
        assert process.stdin
        try:
            if cgroup:
                cgroup.add(process.pid)
            process.stdin.write(b"".join(os.fsencode(option) + b"\0" for option in self._options(mounts)))
        except ProcessLookupError:
            raise SandboxLostError("The sandbox was killed as it started.") from None
        except BaseException:
            _kill(process)
            raise
        process.stdin.close()
        return process

    def _options(self, mounts: list[Mount]) -> list[str]:
        options = [f"--unshare-{each}" for each in ("net", "pid", "ipc", "uts", "cgroup-try")]
        options += ["--die-with-parent", "--new-session", "--as-pid-1", "--hostname", "housekey", "--cap-drop", "ALL"]
        if os.getuid() == 0:
            # A user namespace would leave the sandbox root in the eyes of the host. `enter.py` changes user instead.
            options += [word for name in ("SETUID", "SETGID", "SETPCAP") for word in ("--cap-add", f"CAP_{name}")]
        else:
            options.append("--unshare-user")
        options += ["--proc", "/proc", "--dev", "/dev"]
        for folder in ("/tmp", "/dev/shm"):
            options += ["--perms", "1777", "--size", str(self._settings.tmp_mb << 20), "--tmpfs", folder]
        system = [Path("/usr"), *(Path("/etc", name) for name in _HARMLESS_IN_ETC), *python_folders()]
        system.append(IMPORTED_FROM)  # where a forked harness goes on looking for our code
        for link in map(Path, _ROOT_LINKS):
            if link.is_symlink():
                options += ["--symlink", os.readlink(link), str(link)]
            else:
                system.append(link)
        system = [path for path in system if path.exists()]
        bound: tuple[str, ...] = ()
        for mount in [*(Mount(path, str(path)) for path in system), Mount(PACKAGE, f"{CODE}/housekey"), *mounts]:
            target = Path(mount.target)
            is_nested = f"{target}/".startswith(bound)  # `is_relative_to` would take a tenth of the start
            if is_nested and mount.source in system:
                continue
            # Left to itself, bubblewrap would make the parents private to root.
            options += (
                [] if is_nested else [word for parent in target.parents[-2::-1] for word in ("--dir", str(parent))]
            )
            options += ["--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]
            bound += (f"{target}/",)
        for private in (self._home.path, self._home.runtime):
            if {private, *private.parents} & set(system):
                options += ["--tmpfs", str(private), "--remount-ro", str(private)]
        return [*options, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]


def _kill(process: asyncio.subprocess.Process) -> None:
    """With its group, since bubblewrap's child does not yet die with it in its first moments."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


class _Process:
    def __init__(self, process: asyncio.subprocess.Process, cgroup: Cgroup) -> None:
        self._process, self._cgroup, self.limits = process, cgroup, cgroup.unenforced
        self.cgroups = cgroup.folders

    async def wait(self) -> str:
        assert self._process.stderr
        return (await self._process.stderr.read()).decode(errors="replace")

    async def stop(self) -> None:
        _kill(self._process)
        await self._process.wait()
        await self._cgroup.remove()
