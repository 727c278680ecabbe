"""Folders that the owner shares with a sandbox. Nothing here follows a symlink inside one."""

import os
import stat
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from housekey.agent.sandboxes.backend import CODE, PACKAGE, SOCKET_FOLDER
from housekey.agent.sandboxes.tree import is_closed
from housekey.common.errors import HousekeyError
from housekey.common.home import DATA_KEY_FILE, VAULT_KEY_FILE, Home, cache_folder

# Who a sandbox is when Housekey runs as root. No account has this number.
UNPRIVILEGED_ID = 65532
MAX_ENTRIES = 1_000_000
_KEY_FILES = (VAULT_KEY_FILE, DATA_KEY_FILE)
_NEVER_SHARED = ("/proc", "/sys", "/dev", "/etc", "/boot", SOCKET_FOLDER, CODE)
_NEVER_WRITABLE = (
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/share",
    "/usr/local/bin",
    "/usr/local/lib",
    "/var/lib",
    "/var/spool",
)


def overlap(first: Path, second: Path) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)


def _entries(folder: Path) -> Iterator[tuple[int, str, os.stat_result]]:
    """Yields a folder's descriptor, a name in it, and what that name is."""

    def refuse_hidden(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise HousekeyError(f"{folder} holds {error.filename}, which cannot be checked ({error.strerror}).")

    for _, folders, files, descriptor in os.fwalk(folder, onerror=refuse_hidden):
        for name in (*folders, *files):
            with suppress(FileNotFoundError):
                yield descriptor, name, os.lstat(name, dir_fd=descriptor)
        folders[:] = [name for name in folders if not is_closed(name, descriptor)]


def checked_share(written: str, home: Home, secrets: Iterable[Path], writable: bool) -> tuple[Path, os.stat_result]:
    path = Path(os.path.realpath(written))
    if not os.path.isabs(written) or not (path.is_dir() or (path.is_file() and not writable)):
        raise HousekeyError(f"{written} is not {'a folder' if writable else 'a file or folder'}.")
    status = path.lstat()
    if overlap(path, home.path) or overlap(path, home.runtime.resolve()):
        raise HousekeyError(f"{path} overlaps Housekey's own home or sockets, so it cannot be shared.")
    if path.name in _KEY_FILES or any(overlap(path, each.resolve()) for each in secrets):
        raise HousekeyError(f"{path} holds one of Housekey's keys or its backups, so it cannot be shared.")
    if any(overlap(path, Path(each)) for each in (*_NEVER_SHARED, *(_NEVER_WRITABLE if writable else ()))):
        raise HousekeyError(f"{path} is part of the system, so it cannot be shared.")
    code = (PACKAGE, Path(sys.prefix), Path(sys.base_prefix) / "lib", cache_folder())
    if writable and any(overlap(path, each.resolve()) for each in code):
        raise HousekeyError(
            f"{path} holds Housekey's own code, which a sandbox must not change; --mount shares it read-only."
        )
    for count, (_, name, entry) in enumerate(_entries(path) if path.is_dir() else ()):
        # These lead to a process outside, even on a read-only mount.
        if stat.S_ISSOCK(entry.st_mode) or stat.S_ISFIFO(entry.st_mode):
            raise HousekeyError(f"{path} holds the socket or pipe {name}, which would be a way around the proxy.")
        if name in _KEY_FILES:
            raise HousekeyError(f"{path} holds a {name}, so it cannot be shared.")
        if count >= MAX_ENTRIES:
            raise HousekeyError(f"{path} holds more than {MAX_ENTRIES:,} files; share a smaller folder.")
    return path, status


def identity_for(shared_folder: Path | None) -> tuple[int, int]:
    if os.getuid() != 0:
        return os.getuid(), os.getgid()
    if shared_folder and (status := shared_folder.lstat()).st_uid not in (0, UNPRIVILEGED_ID):
        return status.st_uid, status.st_gid or UNPRIVILEGED_ID
    return UNPRIVILEGED_ID, UNPRIVILEGED_ID


def _change_owner(folder: Path, old: int, new: int) -> None:
    if folder.lstat().st_uid == old:
        os.chown(folder, new, -1, follow_symlinks=False)
    for descriptor, name, entry in _entries(folder):
        # A hard link is also a file outside the folder, and changing the owner would clear a set-id bit.
        is_special = not stat.S_ISDIR(entry.st_mode) and (
            entry.st_nlink > 1 or entry.st_mode & (stat.S_ISUID | stat.S_ISGID)
        )
        if entry.st_uid == old and not (is_special and old == 0):
            group = 0 if entry.st_gid == UNPRIVILEGED_ID else -1
            with suppress(FileNotFoundError):
                os.chown(name, new, group, dir_fd=descriptor, follow_symlinks=False)


class Loans:
    """A sandbox is never root, so root's folder belongs to the sandbox's user for as long as it is shared."""

    def __init__(self) -> None:
        self._borrowers: Counter[Path] = Counter()
        self._lock = threading.Lock()

    def lend(self, folder: Path) -> None:
        with self._lock:
            self._borrowers[folder] += 1
            _change_owner(folder, 0, UNPRIVILEGED_ID)

    def take_back(self, folder: Path) -> None:
        with self._lock:
            self._borrowers[folder] = max(self._borrowers[folder] - 1, 0)
            for idle in [each for each, count in self._borrowers.items() if not count]:
                if not any(count and overlap(idle, each) for each, count in self._borrowers.items()):
                    del self._borrowers[idle]
                    with suppress(FileNotFoundError):
                        _change_owner(idle, UNPRIVILEGED_ID, 0)
