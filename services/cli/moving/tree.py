"""A folder, an archive or one file, as names and bytes. No link is followed, and no name in it is ever written to."""

import gzip
import io
import os
import stat
import tarfile
import tempfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, cast

from housekey.common.errors import FileError, HousekeyError

MAX_FILES = 200_000
# An archive may expand to a hundred times its size, within these bounds.
_RATIO, _LEAST_ROOM, _MOST_ROOM = 100, 1 << 30, 32 << 30
_TOOLING = (".git", ".venv", "venv", "node_modules", "__pycache__", "__MACOSX", ".trash", ".cache")
_OF_TOOLS = "It holds a program's own files, or deleted ones."
_NO_WRAPPING = {"", "cron", "memories", "memory", "state"}
_MAX_DEPTH = 64
ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, gzip.BadGzipFile)


@dataclass(frozen=True)
class File:
    # Within the tree, with forward slashes.
    name: str
    # Where it is on this machine, as a memory's source.
    path: str
    size: int
    time: datetime
    open: Callable[[], IO[bytes]]

    @property
    def pure(self) -> PurePosixPath:
        return PurePosixPath(self.name)


@dataclass
class Tree:
    path: Path
    files: dict[str, File] = field(default_factory=dict)
    # Each name with its reason.
    left_out: dict[str, str] = field(default_factory=dict)
    # `path` is then its folder.
    is_one_file: bool = False

    def add(self, name: str, size: int, time: float, opener: Callable[[], IO[bytes]]) -> None:
        if len(self.files) + len(self.left_out) >= MAX_FILES:
            raise HousekeyError(f"{self.path} holds more than {MAX_FILES:,} files; name a folder within it.")
        name = unicodedata.normalize("NFC", _printable(name))
        modified = datetime.fromtimestamp(min(max(time, 0), 1 << 33), UTC)
        self.files[name] = File(name, _printable(str(self.path / name)), size, modified, opener)

    def has(self, *names: str) -> bool:
        return any(name in self.files for name in names)

    def under(self, folder: str) -> list[File]:
        return [file for name, file in self.files.items() if name.startswith(f"{folder}/" if folder else "")]


def _printable(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


@contextmanager
def open_tree(path: Path) -> Iterator[Tree]:
    if not path.exists():
        raise HousekeyError(f"There is no {path}.")
    if path.is_dir():
        yield folder_tree(path)
        return
    if not path.is_file():
        raise HousekeyError(f"{path} is neither a file nor a folder.")
    with ExitStack() as cleanup:
        opened = cleanup.enter_context(path.open("rb"))
        start, status = opened.read(262), path.stat()
        opened.seek(0)
        room = min(max(status.st_size * _RATIO, _LEAST_ROOM), _MOST_ROOM)
        try:
            if start.startswith((b"PK\3\4", b"PK\5\6")):
                tree = _archive_tree(path, _zip_members(zipfile.ZipFile(opened)), room)
            elif start.startswith(b"\x1f\x8b") or start[257:] == b"ustar":
                plain = opened if start[257:] == b"ustar" else _unpacked(path, opened, room, cleanup)
                tree = _archive_tree(path, _tar_members(cleanup.enter_context(tarfile.open(None, "r:", plain))), room)
            else:
                tree = Tree(path.parent, is_one_file=True)
                tree.add(path.name, status.st_size, status.st_mtime, lambda: path.open("rb"))
        except (*ARCHIVE_ERRORS, UnicodeDecodeError, NotImplementedError) as error:
            raise FileError(str(path), 0, f"The archive is damaged or cut off ({error}); download it again.") from None
        yield tree


def folder_tree(top: Path) -> Tree:
    tree = Tree(top)

    def leave_out(path: Path, reason: str) -> None:
        tree.left_out[_printable(path.relative_to(top).as_posix())] = reason

    def report(error: OSError) -> None:
        if Path(error.filename) == top:
            raise error
        leave_out(Path(error.filename), f"It cannot be read ({error.strerror}).")

    for parent, folders, names in top.walk(on_error=report):
        for name in set(folders) & set(_TOOLING):
            leave_out(parent / name, _OF_TOOLS)
        folders[:] = sorted(set(folders) - set(_TOOLING))
        for path in (parent / name for name in sorted(names)):
            with suppress(FileNotFoundError):  # the source may be in use
                status = path.lstat()
                if stat.S_ISREG(status.st_mode):
                    tree.add(path.relative_to(top).as_posix(), status.st_size, status.st_mtime, partial(_open, path))
                else:
                    leave_out(path, _why_not(path, top))
    return tree


def _open(path: Path) -> IO[bytes]:
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK))


def _why_not(path: Path, top: Path) -> str:
    if not path.is_symlink():
        return "It is no ordinary file."
    if not os.path.exists(path):
        return "It is a link to nothing."
    if path.resolve().is_relative_to(top.resolve()):
        return "It is a link within the source, and its target is read in its own place."
    return "It is a link that leads out of the source; import its target by itself."


# A name, a size, a time, and either how to open it or why not.
type _Member = tuple[str, int, float, Callable[[], IO[bytes]] | str]


def _zip_members(archive: zipfile.ZipFile) -> Iterator[_Member]:
    for info in (each for each in archive.infolist() if not each.filename.endswith(("/", "\\"))):
        name, time = info.filename, 0.0
        if not info.flag_bits & 0x800:  # macOS writes UTF-8 without saying so
            with suppress(UnicodeError):
                name = name.encode("cp437").decode()
        with suppress(ValueError):
            time = datetime(*info.date_time).astimezone().timestamp()
        opener: Callable[[], IO[bytes]] | str = partial(archive.open, info)
        if stat.S_ISLNK(info.external_attr >> 16):
            opener = "It is a link."
        # The other methods cannot be made to expand a little at a time.
        elif info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            opener = "It is encrypted, or packed in an unusual way; unpack the archive first."
        yield name.replace("\\", "/"), info.file_size, time, opener


def _tar_members(archive: tarfile.TarFile) -> Iterator[_Member]:
    for info in (each for each in archive if not each.isdir()):
        opener = cast(Callable[[], IO[bytes]], partial(archive.extractfile, info))
        yield info.name, info.size, info.mtime, opener if info.isreg() else "It is a link, or no ordinary file."


def _unpacked(path: Path, packed: IO[bytes], room: int, cleanup: ExitStack) -> IO[bytes]:
    """Into a file with no name, since gzip can only be read from its start."""
    plain, stream = cleanup.enter_context(tempfile.TemporaryFile()), gzip.GzipFile(fileobj=packed)  # noqa: SIM115
    while chunk := stream.read(io.DEFAULT_BUFFER_SIZE * 64):
        if plain.tell() + len(chunk) > room:
            raise _too_large(path, room)
        plain.write(chunk)
    plain.seek(0)
    return plain


def _too_large(path: Path, room: int) -> FileError:
    return FileError(str(path), 0, f"It would expand past the limit of {room >> 20:,} MiB; unpack it yourself.")


def _archive_tree(path: Path, members: Iterator[_Member], room: int) -> Tree:
    tree, total = Tree(path), 0
    kept: list[tuple[tuple[str, ...], int, float, Callable[[], IO[bytes]]]] = []
    for name, size, time, opener in members:
        parts = PurePosixPath(name).parts
        if (total := total + size) > room:
            raise _too_large(path, room)
        if len(kept) + len(tree.left_out) >= MAX_FILES:
            raise FileError(str(path), 0, f"It holds more than {MAX_FILES:,} files.")
        if not parts or ".." in parts or parts[0].startswith("/"):
            tree.left_out[_printable(name)] = "Its name leads out of the archive."
        elif len(parts) > _MAX_DEPTH:
            tree.left_out[_printable(name[:500])] = f"It lies more than {_MAX_DEPTH} folders deep."
        elif tooling := next((place for place, part in enumerate(parts[:-1], 1) if part in _TOOLING), 0):
            tree.left_out[_printable("/".join(parts[:tooling]))] = _OF_TOOLS
        elif isinstance(opener, str):
            tree.left_out[_printable(name)] = opener
        else:
            kept.append((parts, size, time, opener))
    # Most archives wrap their content in one folder.
    while len(tops := {each[0][0] if each[0][1:] else "" for each in kept}) == 1 and not tops & _NO_WRAPPING:
        tree.path /= tops.pop()
        kept = [(parts[1:], size, time, opener) for parts, size, time, opener in kept]
    for parts, size, time, opener in sorted(kept, key=lambda each: each[0]):
        tree.add("/".join(parts), size, time, opener)
    return tree
