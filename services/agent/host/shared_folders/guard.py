"""Remembers the runnable files of a folder, and puts them back. Its record is on disk, so a crash loses nothing."""

import base64
import hashlib
import json
import os
import re
import stat
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from housekey.agent.host.sandboxes.tree import MAX_DEPTH, SWAPPED, Directory
from housekey.agent.host.shared_folders.git_config import mended
from housekey.agent.host.shared_folders.runnable import (
    MAX_FILE_BYTES,
    References,
    Referrer,
    Role,
    is_for_tools,
    is_harmless,
    scan,
)
from housekey.common.errors import HousekeyError
from housekey.common.files import write_private_file

# Of the owner's files, and of the sandbox's versions that are kept for the owner to look at.
_MAX_REMEMBERED_BYTES = _MAX_KEPT_BYTES = 32 << 20
_MAX_KEPT_FILES = 1000
# Git reads these whenever an editor or a prompt asks it for the status.
_URGENT = ("config", "pointer", "hook")


class _Version(NamedTuple):
    mode: int
    # None for one that is too large, or cannot be read. That is known by its stamp.
    content: bytes | None
    stamp: str = ""


def _version(here: Directory, name: str, limit: int = MAX_FILE_BYTES) -> _Version:
    status = here.status(name)
    with suppress(PermissionError):
        if len(content := here.read(name, limit + 1)) <= limit or name in here.links:
            return _Version(status.st_mode, content)
    return _Version(status.st_mode, None, f"{status.st_ino} {status.st_ctime_ns}")


@dataclass
class Guard:
    top: Path
    owner: str
    run_id: str
    state: Path
    references: References = field(default_factory=References)
    versions: dict[str, _Version] = field(default_factory=dict)
    # What each sandbox has read-only, with its inode. A change in one of these is the owner's.
    sealed: dict[str, int] = field(default_factory=dict)
    # What the owner has still to be told, and what could not be put back.
    undone: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    _held: list[int] = field(default_factory=list)
    _kept_files: int = 0
    _kept_bytes: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def kept_folder(self) -> Path:
        return self.state / "undone" / self.run_id

    @property
    def _record(self) -> Path:
        return self.state / "guards" / f"{hashlib.sha256(bytes(self.top)).hexdigest()[:32]}.json"

    @classmethod
    def left_in(cls, state: Path) -> Iterator[Self]:
        for file in sorted((state / "guards").glob("*.json")):
            saved = json.loads(file.read_bytes())
            guard = cls(Path(saved["top"]), saved["owner"], saved["run_id"], state)
            guard.references = References(**{name: set(paths) for name, paths in saved["references"].items()})
            guard.sealed, guard.undone = saved["sealed"], saved["undone"]
            for path, (mode, content, stamp) in saved["versions"].items():
                guard.versions[path] = _Version(mode, None if content is None else base64.b64decode(content), stamp)
            yield guard

    def begin(self) -> None:
        referrer = Referrer(self.top)
        self.references = referrer.references
        known = -1
        # What a reference names may hold further references.
        while known < (known := sum(map(len, vars(self.references).values()))):
            sealable = self._remember(referrer)
        if referrer.is_all_hooks:
            raise HousekeyError(f"Git runs hooks from {self.top}, so it can be shared only for reading.")
        for path in sealable:
            # While it is open, no other file can get its inode.
            self._held.append(os.open(self.top / path, os.O_PATH | os.O_NOFOLLOW))
            self.sealed[path] = os.fstat(self._held[-1]).st_ino
        self._save()

    def _remember(self, referrer: Referrer) -> list[str]:
        """Returns what can be sealed. Git could not move a file into or out of a deeper mount's parents."""

        def refuse(path: str, error: OSError) -> None:
            raise HousekeyError(f"{self.top} holds {path}, which cannot be checked ({error.strerror}).")

        self.versions, room, sealable = {}, _MAX_REMEMBERED_BYTES, []
        for here, roles in scan(self.top, self.references, refuse):
            if here.depth == MAX_DEPTH and here.folders:
                raise HousekeyError(f"{self.top} holds folders more than {MAX_DEPTH} deep, so it cannot be shared.")
            for name, role in roles.items():
                path = here.path + name
                if name not in here.links and role != "config" and (not here.path or path == ".git/hooks"):
                    sealable.append(path)
                with suppress(FileNotFoundError):
                    if name not in here.folders:
                        limit = MAX_FILE_BYTES if role in _URGENT else min(room, MAX_FILE_BYTES)
                        self.versions[path] = _version(here, name, limit)
                        room = max(room - len(self.versions[path].content or b""), 0)
                        referrer.add(path, role, name in here.links)
        return sealable

    def covers(self, folder: Path) -> bool:
        return folder != self.top and is_for_tools(str(folder.relative_to(self.top)), self.references)

    def still_sealed(self) -> dict[str, int]:
        """The kernel takes a sandbox's mount away when the owner replaces what is under it."""
        for path, inode in list(self.sealed.items()):
            with suppress(OSError):
                if os.lstat(self.top / path).st_ino == inode:
                    continue
            self.sealed.pop(path, None)
        return dict(self.sealed)

    def sweep(self, is_last: bool, is_quick: bool = False) -> bool:
        """Says whether it undid anything. Until the last it sees only to what is urgent, a quick one only in `.git`."""
        with self._lock:
            count, self.failures = len(self.undone), []
            while self._sweep_once(is_last, is_quick) and is_last:
                pass
            has_undone, self.undone = len(self.undone) > count, list(dict.fromkeys(self.undone))
            if has_undone:
                with suppress(OSError):  # the earlier record will do
                    self._save()
            return has_undone

    def _sweep_once(self, is_last: bool, is_quick: bool) -> bool:
        """Says whether it has brought up folders that it could not reach."""

        def fail(path: str, error: OSError) -> None:
            if error.errno not in SWAPPED:
                self.failures.append(f"{path} ({error.strerror})")

        sealed, has_moved = tuple(f"{path}/" for path in self.still_sealed()), False
        for here, roles in scan(self.top, self.references, fail):
            folders = set(here.folders)
            for name, role in roles.items():
                try:
                    if name in folders or not (is_last or role in _URGENT):
                        continue
                    if not f"{here.path}{name}/".startswith(sealed) or here.status(name).st_nlink > 1:
                        self._check(here, name, role, is_last)
                except OSError as error:
                    fail(here.path + name, error)
            if is_quick:
                here.folders[:] = [name for name in here.folders if here.path + name in (".git", ".git/hooks")]
            for name in here.folders if here.depth == MAX_DEPTH else ():
                try:
                    self.undone.append(f"folders more than {MAX_DEPTH} deep (now in {here.move_up(name, self.top)})")
                    has_moved = True
                except OSError as error:
                    fail(here.path + name, error)
        return has_moved

    def _check(self, here: Directory, name: str, role: Role, is_last: bool) -> None:
        path = here.path + name
        old = self.versions.get(path)
        new = _version(here, name, -1 if old and old.content is None else MAX_FILE_BYTES)
        if new == old:
            return
        right, keys = old, list[str]()
        if stat.S_ISREG(new.mode) and new.content is not None:
            if is_harmless(self.top, path, role, new.content):
                return
            if role == "config":
                was = old.content if old and old.content and stat.S_ISREG(old.mode) else b""
                content, keys = mended(was, new.content, self.top, self.top / here.path, is_last)
                if content == new.content:
                    return
                right = _Version(old.mode if old and was else 0o644, content)
        with suppress(OSError):  # a full disk must not leave it in place
            self._keep(here, name)
        if right and right.content is not None:
            try:
                here.put(name, right.mode, right.content)
            except OSError:
                here.remove(name)
                raise
        else:
            here.remove(name)
        remark = ", ".join(keys[:5]) or ("too large to put back, so removed" if old and old.content is None else "")
        self.undone.append(f"{path} ({remark})" if remark else path)

    def _keep(self, here: Directory, name: str) -> None:
        """As a plain file under a harmless name. It may be the owner's own edit, made during the run."""
        size = here.status(name).st_size
        if self._kept_files < _MAX_KEPT_FILES and self._kept_bytes + size <= _MAX_KEPT_BYTES:
            content = here.read(name, size)
            self._kept_files, self._kept_bytes = self._kept_files + 1, self._kept_bytes + size
            self.kept_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            flat = re.sub(r"[^\w.-]+", "_", here.path + name, flags=re.ASCII)[-150:].lstrip(".-")
            write_private_file(self.kept_folder / f"{flat}.{hashlib.sha256(content).hexdigest()[:8]}.txt", content)

    def close(self) -> None:
        """Once the owner has been told. After a failure the record stays, for another try."""
        while self._held:
            os.close(self._held.pop())
        self.undone = []
        if self.failures:
            self._save()
        else:
            self._record.unlink(missing_ok=True)

    def _save(self) -> None:
        versions = {
            path: (mode, None if content is None else base64.b64encode(content).decode(), stamp)
            for path, (mode, content, stamp) in self.versions.items()
        }
        saved = {"top": str(self.top), "owner": self.owner, "run_id": self.run_id, "versions": versions}
        references = {"references": {name: sorted(paths) for name, paths in vars(self.references).items()}}
        self._record.parent.mkdir(mode=0o700, exist_ok=True)
        progress = {"sealed": self.sealed, "undone": self.undone}
        write_private_file(self._record, json.dumps(saved | references | progress).encode())
