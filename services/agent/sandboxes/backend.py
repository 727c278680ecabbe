"""What a back end must provide, and where things are inside every sandbox."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import housekey
from housekey.common.errors import StateError

PACKAGE = Path(housekey.__file__).resolve().parent
SOCKET_FOLDER = "/run/housekey"
WORKSPACE = "/workspace"
# Where pip and `npm install -g` put things.
INSTALLED = f"{WORKSPACE}/.local"
CODE = "/opt/housekey"
ENTER = f"{CODE}/housekey/agent/harness/enter.py"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"

type Progress = Callable[[str], Coroutine[None, None, None]]
# Each file of the sockets' folder, with its text and the other places where it must appear.
type Files = dict[str, tuple[str, list[str]]]


class SandboxLostError(StateError):
    """It was taken away before it started, so another may do better."""


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class Limits:
    """What `enter.py` must limit itself, because the back end does not. 0 for nothing."""

    processes: int = 0
    memory_bytes: int = 0


class Container(Protocol):
    limits: Limits

    @property
    def cgroups(self) -> Sequence[Path]:
        """Those that a process which joins it must enter."""

    async def wait(self) -> str:
        """Returns, once the container has ended, the last that it printed outside the command's own streams."""

    async def stop(self) -> None: ...


class Backend(Protocol):
    name: str
    python: str
    # Where the harness's libraries are, if not where that Python looks by itself.
    python_path: list[str]
    path: str

    async def check(self) -> tuple[bool, str]:
        """Whether it works here, and what is wrong or weak."""

    async def prepare(self, progress: Progress) -> None: ...

    def check_browser(self) -> str:
        """What the browser lacks here that its first use cannot fetch."""

    async def prepare_browser(self, progress: Progress) -> None: ...


class LocalBackend(Backend, Protocol):
    """One that can mount this machine's files and sockets."""

    async def start(
        self, name: str, mounts: list[Mount], uid: int, gid: int, is_browser: bool = False
    ) -> Container: ...
