"""Chooses a back end, lays out a sandbox, and starts a command in it. With no back end there is no run."""

import asyncio
import hashlib
import json
import os
import secrets
import shutil
import socket
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from housekey.agent.sandboxes import cgroups
from housekey.agent.sandboxes.backend import (
    CODE,
    INSTALLED,
    SOCKET_FOLDER,
    WORKSPACE,
    Backend,
    Container,
    Files,
    Limits,
    LocalBackend,
    Mount,
    Progress,
    SandboxLostError,
)
from housekey.agent.sandboxes.browser_setup import BROWSER_POLICY, SCRATCH, browser_environment
from housekey.agent.sandboxes.bubblewrap import Bubblewrap
from housekey.agent.sandboxes.client_setup import CLIENT_VARIABLES, INSTALLER_VARIABLES, PROXY_PORT, client_files
from housekey.agent.sandboxes.docker_engine import Docker
from housekey.agent.sandboxes.folders import checked_share, identity_for
from housekey.agent.sandboxes.fork_server import ForkServer
from housekey.agent.sandboxes.running import RunningSandbox
from housekey.agent.sandboxes.seccomp import seccomp_filter
from housekey.agent.sandboxes.tree import remove_tree
from housekey.agent.sandboxes.workspace_limit import limited
from housekey.common.errors import HousekeyError, StateError
from housekey.common.handover import listen_at, receive_descriptors
from housekey.common.home import Home
from housekey.common.settings import Sandbox
from housekey.common.tasks import cancel_and_wait
from housekey.common.telemetry import metrics, tracing

if TYPE_CHECKING:
    from housekey.agent.sandboxes.pods import Pods

_START_SECONDS = 60
_START = metrics.Seconds("sandbox_start_seconds", "Until a sandbox has started its command.", "backend")
# Hooks are guarded in a shared folder, so a package's attempt to install them would fail, or be undone.
_NO_HOOK_INSTALLS = {"HUSKY": "0", "HUSKY_SKIP_INSTALL": "1", "LEFTHOOK": "0", "SKIP_INSTALL_SIMPLE_GIT_HOOKS": "1"}


@dataclass(frozen=True)
class Shares:
    """What the owner lets a sandbox see of this machine, once checked."""

    folder: Path | None = None
    read_only: tuple[Path, ...] = ()
    inodes: dict[str, int] = field(default_factory=dict)
    # The owner says that nobody else wrote what they hold.
    is_vouched: bool = False
    # Before their symlinks were followed.
    as_named: tuple[Path, ...] = ()
    # In the folder: what is read-only, and what can be written to but not moved or replaced.
    sealed: tuple[Path, ...] = ()
    pinned: tuple[Path, ...] = ()

    @property
    def paths(self) -> list[Path]:
        return [*filter(None, [self.folder]), *self.read_only]


@dataclass(frozen=True)
class Launch:
    # None for the harness.
    command: list[str] | None
    conversation_id: str
    environment: dict[str, str]
    ca_certificate: str
    shares: Shares
    terminal: tuple[int, int] | None = None
    is_once: bool = False  # nothing will use its workspace again
    # It has Chromium, and no workspace.
    is_browser: bool = False


class Sandboxes:
    def __init__(self, home: Home, settings: Sandbox, secrets: list[Path], pods: "Pods | None" = None) -> None:
        self._home, self._settings, self._secrets = home, settings, secrets
        self._pods = pods
        self._local: dict[str, LocalBackend] = {"docker": Docker(settings), "bubblewrap": Bubblewrap(home, settings)}
        self.backends: dict[str, Backend] = {pods.name: pods} if pods else {**self._local}
        self.fork_server = ForkServer()
        self._unbuildable: dict[str, str] = {}
        self._prefix = f"housekey-{hashlib.sha256(bytes(home.path)).hexdigest()[:8]}-"

    def require_known(self, name: str) -> None:
        if name and name not in self.backends:
            raise HousekeyError(f"The sandbox must be {' or '.join(self.backends)}, not {name!r}.")

    async def check(self, name: str) -> tuple[bool, str]:
        return (False, self._unbuildable[name]) if name in self._unbuildable else await self.backends[name].check()

    async def choose(self, wanted: str, progress: Progress) -> Backend:
        wanted = wanted or self._settings.backend
        problems = []
        for name in self.backends if wanted == "auto" else [wanted]:
            backend = self.backends[name]
            usable, problem = await (self.check(name) if wanted == "auto" else backend.check())
            try:
                if usable:
                    await backend.prepare(progress)
                    self._unbuildable.pop(name, None)
                    return backend
            except StateError as error:
                self._unbuildable[name] = problem = str(error).removesuffix(".")
                if wanted == "auto":
                    await progress(f"{problem}. Trying the next sandbox.")
            problems.append(f"{name}: {problem}")
        raise StateError(f"No sandbox is usable, and Housekey never runs without one ({'; '.join(problems)}).")

    def require_able_to_share(self) -> None:
        if self._pods:
            raise StateError("A sandbox in a pod cannot share a folder; attach the files instead.")

    def check_shares(self, folder: str, read_only: list[str], is_vouched: bool) -> Shares:
        if folder or read_only:
            self.require_able_to_share()
        writable = [checked_share(folder, self._home, self._secrets, writable=True)] if folder else []
        readable = [checked_share(path, self._home, self._secrets, writable=False) for path in dict.fromkeys(read_only)]
        inodes = {str(path): status.st_ino for path, status in (*writable, *readable)}
        if len(inodes) < len(writable) + len(readable):
            raise HousekeyError("The same path is shared twice.")
        named = tuple(map(Path, filter(None, [folder, *read_only])))
        return Shares(
            writable[0][0] if writable else None, tuple(path for path, _ in readable), inodes, is_vouched, named
        )

    def workspace(self, conversation_id: str) -> Path:
        return self._home.state / "workspaces" / conversation_id

    def local_workspaces(self) -> list[str]:
        """The ids of their conversations."""
        return [each.name for each in self._home.state.glob("workspaces/*")]

    def workspace_line(self, socket_folder: Path) -> socket.socket | None:
        """To the pod with these sockets, if its workspace is kept."""
        return self._pods.workspace_lines.get(socket_folder) if self._pods else None

    def limit_workspace(self, conversation_id: str, sandbox: RunningSandbox) -> AbstractAsyncContextManager[None]:
        """A pod's is a volume with a size of its own."""
        if self._pods:
            return nullcontext()
        return limited(self.workspace(conversation_id), self._settings.workspace_mb, sandbox)

    async def remove_workspace(self, conversation_id: str) -> None:
        """That of a pod is in the file store."""
        if not self._pods:
            await asyncio.to_thread(remove_tree, self.workspace(conversation_id))

    def remove_leftovers(self) -> None:
        """Of an agent service that was killed. Its sandboxes ended with it."""
        cgroups.remove_leftovers(self._prefix)
        for socket_folder in self._home.runtime.glob("mount-*"):
            shutil.rmtree(socket_folder, ignore_errors=True)

    @asynccontextmanager
    async def socket_folder(self) -> AsyncIterator[Path]:
        """A folder for one sandbox's sockets. Its parent keeps other users out."""
        folder = self._home.runtime / f"mount-{secrets.token_hex(4)}"
        folder.mkdir()
        folder.chmod(0o755)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @asynccontextmanager
    async def run(self, backend: Backend, socket_folder: Path, launch: Launch) -> AsyncIterator[RunningSandbox]:
        if self._pods:
            user = self._pods.user_of(launch.conversation_id)
            files = _files(launch, user, user)
            orders = _orders(backend, launch, user, user, Limits(self._settings.processes))
            orders["waits_for_its_run"] = launch.command is None
            starting = self._pods.run(
                socket_folder, launch.conversation_id, not launch.is_once, files, orders, launch.is_browser
            )
        else:
            starting = self._run_here(self._local[backend.name], socket_folder, launch)
        async with AsyncExitStack() as cleanup:
            with tracing.span("start sandbox"):
                began = time.monotonic()
                sandbox = RunningSandbox(*await cleanup.enter_async_context(starting))
            cleanup.callback(sandbox.close)
            _START.observe(time.monotonic() - began, backend.name)
            yield sandbox

    @asynccontextmanager
    async def _run_here(
        self, backend: LocalBackend, socket_folder: Path, launch: Launch
    ) -> AsyncIterator[tuple[socket.socket, list[int]]]:
        async with AsyncExitStack() as cleanup:
            uid, gid = identity_for(launch.shares.folder)
            mounts = self._lay_out(socket_folder, launch, uid, gid)
            entrance = cleanup.enter_context(listen_at(socket_folder / "enter.sock", backlog=1))
            (socket_folder / "enter.sock").chmod(0o666)
            name = self._prefix + socket_folder.name.removeprefix("mount-")
            container = await _start_whole(backend.start(name, mounts, uid, gid, launch.is_browser))
            cleanup.push_async_callback(container.stop)

            orders = _orders(backend, launch, uid, gid, container.limits)
            control, descriptors = await _meet(entrance, container, json.dumps(orders).encode() + b"\n")
            cleanup.enter_context(control)
            if invitation := descriptors[4:]:
                try:
                    await self.fork_server.fork(launch.environment["HOUSEKEY_PRELOAD"], invitation, container.cgroups)
                except BaseException:
                    RunningSandbox(control, descriptors[:4]).close()
                    raise
            yield control, descriptors[:4]

    def _lay_out(self, socket_folder: Path, launch: Launch, uid: int, gid: int) -> list[Mount]:
        mounts = {SOCKET_FOLDER: Mount(socket_folder, SOCKET_FOLDER)}
        if not launch.is_browser:
            workspace = self.workspace(launch.conversation_id)
            workspace.mkdir(parents=True, exist_ok=True)
            if os.getuid() == 0:
                os.chown(workspace, uid, gid)
            mounts[WORKSPACE] = Mount(workspace, WORKSPACE, writable=True)
        for name, (text, targets) in _files(launch, uid, gid).items():
            (socket_folder / name).write_text(text)
            (socket_folder / name).chmod(0o644)
            mounts |= {target: Mount(socket_folder / name, target) for target in targets}
        mounts |= {str(path): Mount(path, str(path), writable=True) for path in launch.shares.pinned}
        mounts |= {str(path): Mount(path, str(path)) for path in (*launch.shares.read_only, *launch.shares.sealed)}
        if folder := launch.shares.folder:
            mounts[str(folder)] = Mount(folder, str(folder), writable=True)
        return [mounts[target] for target in sorted(mounts)]


def _files(launch: Launch, uid: int, gid: int) -> Files:
    return client_files(launch.ca_certificate, BROWSER_POLICY if launch.is_browser else {}) | {
        "passwd": (f"agent:x:{uid}:{gid}:Housekey:{WORKSPACE}:/bin/bash\n", ["/etc/passwd"]),
        "group": (f"agent:x:{gid}:\n", ["/etc/group"]),
        "hosts": ("127.0.0.1 localhost housekey\n", ["/etc/hosts"]),
        "resolv.conf": ("", ["/etc/resolv.conf"]),
    }


def _orders(backend: Backend, launch: Launch, uid: int, gid: int, limits: Limits) -> dict[str, Any]:
    """For `enter.py`."""
    return {
        "command": launch.command or [backend.python, "-P", "-s", "-m", "housekey.agent.harness"],
        "is_forked": launch.command is None and isinstance(backend, Bubblewrap),
        "environment": browser_environment(backend) if launch.is_browser else _environment(backend, launch),
        "directory": SCRATCH if launch.is_browser else str(launch.shares.folder or WORKSPACE),
        "inodes": launch.shares.inodes,
        "terminal": launch.terminal,
        "uid": uid,
        "gid": gid,
        "seccomp": seccomp_filter().hex(),
        "process_limit": limits.processes,
        "memory_limit": limits.memory_bytes,
        "proxy_port": PROXY_PORT,
    }


def _environment(backend: Backend, launch: Launch) -> dict[str, str]:
    programs = [
        path / "bin" if (path / "bin").is_dir() else path if path.is_dir() else path.parent
        for path in (launch.shares.read_only if launch.command else ())
    ]
    # The harness adds it only once it runs, so that no installed Python is taken to start it.
    installed = [f"{INSTALLED}/bin"] if launch.command else []
    environment = {"PATH": ":".join([*map(str, programs), *installed, backend.path]), "HOME": WORKSPACE}
    environment |= {"USER": "agent", "LANG": "C.UTF-8", "SHELL": "/bin/bash", **CLIENT_VARIABLES}
    if launch.shares.folder:
        environment |= _NO_HOOK_INSTALLS
    if launch.command is None:
        environment["PYTHONPATH"] = ":".join([CODE, *backend.python_path])
    return INSTALLER_VARIABLES | launch.environment | environment


async def _start_whole(start: Awaitable[Container]) -> Container:
    """A start that was cancelled halfway would leave a container that nobody stops."""
    starting = asyncio.ensure_future(start)
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:
        await (await starting).stop()
        raise


async def _meet(entrance: socket.socket, container: Container, orders: bytes) -> tuple[socket.socket, list[int]]:
    loop = asyncio.get_running_loop()

    async def greet() -> tuple[socket.socket, list[int]]:
        control, _ = await loop.sock_accept(entrance)
        entrance.close()  # it is for process 1 alone, and must be gone before anything untrusted runs
        try:
            await loop.sock_sendall(control, orders)
            _, descriptors = await receive_descriptors(control, 6)
            if not descriptors:
                await asyncio.Future()  # it has failed, and the container's end will say why
        except BaseException:
            control.close()
            raise
        return control, descriptors

    greeted, ended = asyncio.ensure_future(greet()), asyncio.ensure_future(container.wait())
    try:
        await asyncio.wait((greeted, ended), timeout=_START_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        # A quick command may be over before its greeting has been read.
        await asyncio.wait((greeted,), timeout=0.5)
        if greeted.done() and not greeted.exception():
            return greeted.result()
        last_words = ended.result().strip().rpartition("\n")[2] if ended.done() else "it did not answer"
        if not last_words:  # one that fails by itself says why
            raise SandboxLostError("The sandbox was killed as it started.")
        raise StateError(f"The sandbox did not start ({last_words}).")
    finally:
        await cancel_and_wait(greeted, ended)
