"""Lists a source's files, and reads those that the gateway asks for. It can ask for no other."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from housekey.common.errors import HousekeyError
from housekey.common.files import read_edited_file
from housekey.formats.source_files import (
    HIDDEN,
    MARKS_OF_A_WORKSPACE,
    MAX_FILES,
    OF_TOOLS,
    OPENCLAW_SETTINGS,
    TOOLING,
    printable,
)
from housekey.v1 import imports_pb2 as pb

_CHUNK_BYTES = 1 << 20
_DATABASE_TRIES = 5


class Listing:
    """No link within a folder is followed, except that `memory import` reads one to a file."""

    def __init__(self, path: Path, start: pb.ImportStart) -> None:
        self.start, self._paths = start, list[tuple[Path, Path]]()
        path = Path(os.path.abspath(path.expanduser()))
        if not path.exists():
            raise HousekeyError(f"There is no {path}.")
        start.source.path, start.is_file = printable(path), not path.is_dir()
        if not start.is_file:
            self._add_folder(start.source, path)
            self._add_workspaces(path)
        elif path.is_file() or start.memory_only:  # which reads a pipe too
            self._add_file(start.source, path.parent, path, path.stat())
        else:
            raise HousekeyError(f"{path} is neither a file nor a folder.")

    def _add_file(self, folder: pb.SourceFolder, top: Path, path: Path, status: os.stat_result) -> None:
        if len(self._paths) >= MAX_FILES:
            raise HousekeyError(f"{folder.path} holds more than {MAX_FILES:,} files; name a folder within it.")
        name = str(path).removeprefix(str(top)).lstrip("/")
        file = folder.files.add(name=printable(name), size=status.st_size, modify_micros=round(status.st_mtime * 1e6))
        if self.start.in_step:
            is_hidden = "/." in f"/{name}"
            file.stamp = HIDDEN if is_hidden else f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        self._paths.append((top, path))

    def _add_folder(self, folder: pb.SourceFolder, top: Path) -> None:
        def leave_out(path: Path, reason: str, is_damage: bool = False) -> None:
            folder.left_out.add(where=printable(path.relative_to(top)), reason=reason, is_damage=is_damage)

        is_damage = self.start.memory_only or self.start.in_step

        def report(error: OSError) -> None:
            if Path(error.filename) == top:
                raise error
            leave_out(Path(error.filename), f"It cannot be read ({error.strerror}).", is_damage)

        for parent, folders, names in top.walk(on_error=report):
            if self.start.in_step:
                status = parent.stat()
                folder.identities[printable(parent.relative_to(top))] = f"{status.st_dev} {status.st_ino}"
            for name in set(folders) & set(TOOLING):
                leave_out(parent / name, OF_TOOLS)
            folders[:] = sorted(set(folders) - set(TOOLING))
            for path in (parent / name for name in sorted(names)):
                with suppress(FileNotFoundError):  # the source may be in use
                    status = path.stat(follow_symlinks=self.start.memory_only and os.path.isfile(path))
                    if stat.S_ISREG(status.st_mode):
                        self._add_file(folder, top, path, status)
                    else:
                        leave_out(path, _why_not(path, top))

    def _add_workspaces(self, top: Path) -> None:
        """Only to a folder that is plainly a workspace, and not by way of a link in the source."""
        for written in () if self.start.memory_only or self.start.in_step else _workspaces_named_in(top):
            with suppress(OSError, RuntimeError, ValueError):
                path = top / Path(written).expanduser()
                is_linked = any(each.is_symlink() for each in (path, *path.parents) if top in each.parents)
                if is_linked or not any((path / name).exists() for name in MARKS_OF_A_WORKSPACE):
                    continue
                if (path := path.resolve()) == top.resolve():
                    self.start.workspaces.add(path=self.start.source.path, named_as=written)
                elif not path.is_relative_to(top.resolve()):
                    self._add_folder(self.start.workspaces.add(path=printable(path), named_as=written), path)

    def answer(self, wanted: pb.WantedFiles) -> Iterator[pb.ImportSourceRequest]:
        for _ in range(_DATABASE_TRIES):
            before = _stamp(database := self._paths[wanted.numbers[0]][1])
            for number in wanted.numbers:
                yield from (pb.ImportSourceRequest(chunk=each) for each in self._chunks(number, wanted.is_database))
            # A log that grows meanwhile does no harm, but a checkpoint does.
            if not wanted.is_database or _stamp(database) == before:
                break
        yield pb.ImportSourceRequest(files_sent=True)

    def _chunks(self, number: int, may_be_gone: bool) -> Iterator[pb.FileChunk]:
        top, path = self._paths[number]
        opener = None if self.start.is_file or self.start.memory_only else partial(_open_within, top)
        try:
            with open(path, "rb", opener=opener) as file:
                yield pb.FileChunk(number=number, is_first=True, data=file.read(_CHUNK_BYTES))
                while data := file.read(_CHUNK_BYTES):
                    yield pb.FileChunk(number=number, data=data)
        except OSError as error:
            is_empty = may_be_gone and isinstance(error, FileNotFoundError)
            yield pb.FileChunk(number=number, is_first=True, error="" if is_empty else str(error.strerror))


def _open_within(top: Path, path: str, flags: int) -> int:
    """The file, or a folder on the way to it, may have become a link since it was listed."""
    descriptor = os.open(top, os.O_RDONLY | os.O_DIRECTORY)
    for name in Path(path).relative_to(top).parts:
        try:
            inner = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
        finally:
            os.close(descriptor)
        descriptor = inner
    return descriptor


def _stamp(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return None


def _why_not(path: Path, top: Path) -> str:
    if not path.is_symlink():
        return "It is no ordinary file."
    if not os.path.exists(path):
        return "It is a link to nothing."
    if path.resolve().is_relative_to(top.resolve()):
        return "It is a link within the source, and its target is read in its own place."
    return "It is a link that leads out of the source; import its target by itself."


def _workspaces_named_in(top: Path) -> list[str]:
    """The client finds these itself, so that no server can lead it to a folder."""
    named: list[object] = []
    for path in (each for name in OPENCLAW_SETTINGS if (each := top / name).is_file() and not each.is_symlink()):
        import json5

        with suppress(HousekeyError, ValueError, RecursionError):  # the gateway reports it
            json5.loads(read_edited_file(path, path.name), object_hook=lambda each: named.append(each.get("workspace")))
    return sorted({each.strip().replace("\\", "/") for each in named if isinstance(each, str)})
