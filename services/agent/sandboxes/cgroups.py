"""Memory and process limits for bubblewrap, which has none of its own."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from housekey.agent.sandboxes.backend import Limits

_ROOT = Path("/sys/fs/cgroup")


def _parents() -> dict[str, Path]:
    """For each controller, a group in which we may make one."""
    found = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers in ("memory", "pids"):
            found[controllers] = _ROOT / controllers / path.lstrip("/")
        elif not controllers and (_ROOT / "cgroup.controllers").exists():
            # In version 2 a group with processes cannot hand out controllers, so the new one is our sibling.
            parent = (_ROOT / path.lstrip("/")).parent if path != "/" else _ROOT
            with suppress(OSError):
                found |= dict.fromkeys((parent / "cgroup.subtree_control").read_text().split(), parent)
    return {name: group for name, group in found.items() if name in ("memory", "pids") and os.access(group, os.W_OK)}


def can_limit_memory() -> bool:
    return "memory" in _parents()


class Cgroup:
    def __init__(self, name: str, memory_bytes: int, processes: int) -> None:
        self._groups = {controller: parent / name for controller, parent in _parents().items()}
        limits = {
            "memory": {"memory.max": memory_bytes, "memory.swap.max": 0}
            | {"memory.limit_in_bytes": memory_bytes, "memory.memsw.limit_in_bytes": memory_bytes},
            "pids": {"pids.max": processes},
        }
        for controller, group in self._groups.items():
            group.mkdir(exist_ok=True)
            for file, value in limits[controller].items():
                if (group / file).exists():
                    (group / file).write_text(str(value))
        self.folders = sorted(set(self._groups.values()))
        self.unenforced = Limits(
            0 if "pids" in self._groups else processes, 0 if "memory" in self._groups else memory_bytes
        )

    def add(self, pid: int) -> None:
        for group in self._groups.values():
            (group / "cgroup.procs").write_text(str(pid))

    async def remove(self) -> None:
        """The group is busy until the kernel has reaped the sandbox's last process."""
        for delay in (0.005, 0.02, 0.1, 0.5, 2):
            if not [group for group in self._groups.values() if not _remove(group)]:
                return
            await asyncio.sleep(delay)


def _remove(group: Path) -> bool:
    with suppress(OSError):
        group.rmdir()
    return not group.exists()


def remove_leftovers(prefix: str) -> None:
    for parent in _parents().values():
        for group in parent.glob(f"{prefix}*"):
            _remove(group)
