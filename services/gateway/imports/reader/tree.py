"""A folder, an archive or one file, as names and bytes. No name in it is ever opened or written to as a path."""

import gzip
import io
import stat
import tarfile
import tempfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from functools import partial
from itertools import count
from pathlib import PurePosixPath
from typing import IO, cast

from housekey.common.errors import FileError, HousekeyError
from housekey.formats.source_files import MAX_FILES, OF_TOOLS, TOOLING, printable
from housekey.gateway.imports.reader.spool import MAX_BYTES, Spool
from housekey.v1.imports_pb2 import ImportStart, SkippedItem, SourceFolder

# An archive may expand to a hundred times its size, but at least to this.
_RATIO, _LEAST_ROOM = 100, 1 << 30
_NO_WRAPPING = {"", "cron", "memories", "memory", "state"}
_MAX_DEPTH = 64
ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, gzip.BadGzipFile)


@dataclass(frozen=True)
class File:
    # Within the tree, with forward slashes.
    name: str
    # Where it is on the client, as a memory's source.
    path: str
    size: int
    time: datetime
    open: Callable[[], IO[bytes]]
    # What the client knows it by, or its archive.
    number: int

    @property
    def pure(self) -> PurePosixPath:
        return PurePosixPath(self.name)


@dataclass
class Tree:
    path: PurePosixPath
    # Memories are known by their paths, which `memory import` has always taken as they are spelt.
    keeps_spelling: bool = False
    files: dict[str, File] = field(default_factory=dict)
    left_out: list[SkippedItem] = field(default_factory=list)
    # `path` is then its folder.
    is_one_file: bool = False
    # The folders that its settings name, by their spelling there.
    workspaces: dict[str, "Tree"] = field(default_factory=dict)

    def add(self, name: str, size: int, time: float, opener: Callable[[], IO[bytes]], number: int = 0) -> None:
        name = printable(name) if self.keeps_spelling else unicodedata.normalize("NFC", printable(name))
        modified = datetime.fromtimestamp(min(max(time, 0), 1 << 33), UTC)
        self.files[name] = File(name, printable(self.path / name), size, modified, opener, number)

    def leave_out(self, name: str, reason: str) -> None:
        self.left_out.append(SkippedItem(where=printable(name), reason=reason))

    def has(self, *names: str) -> bool:
        return any(name in self.files for name in names)

    def under(self, folder: str) -> list[File]:
        return [file for name, file in self.files.items() if name.startswith(f"{folder}/" if folder else "")]


@contextmanager
def open_tree(start: ImportStart, spool: Spool, zone: tzinfo) -> Iterator[Tree]:
    path, numbers = PurePosixPath(start.source.path), count()
    if sum(len(each.files) + len(each.left_out) for each in (start.source, *start.workspaces)) > MAX_FILES:
        raise HousekeyError(f"{path} holds more than {MAX_FILES:,} files; name a folder within it.")

    def listed(folder: SourceFolder) -> Tree:
        tree = Tree(PurePosixPath(folder.path), start.memory_only, left_out=list(folder.left_out))
        for file, number in zip(folder.files, numbers, strict=False):
            tree.add(file.name, file.size, file.modify_micros / 1e6, partial(spool.open, number), number)
        return tree

    if not start.is_file:
        tree = listed(start.source)
        tree.workspaces = {each.named_as: listed(each) for each in start.workspaces}
        yield tree
        return
    if len(start.source.files) != 1:
        raise HousekeyError("A source that is a file lists that one file.")
    with ExitStack() as cleanup:
        try:
            opened = cleanup.enter_context(spool.open(0))
            head, size = opened.read(262), opened.seek(0, io.SEEK_END)
            opened.seek(0)
            room = _room_for(size)
            # A Word file is a ZIP archive too.
            if head.startswith((b"PK\3\4", b"PK\5\6")) and path.suffix.lower() != ".docx":
                tree = _archive_tree(path, _zip_members(zipfile.ZipFile(opened), zone), room)
            elif head.startswith(b"\x1f\x8b") or head[257:] == b"ustar":
                is_packed = head[257:] != b"ustar"
                plain = _copied(path, gzip.GzipFile(fileobj=opened), room, spool, cleanup) if is_packed else opened
                tree = _archive_tree(path, _tar_members(cleanup.enter_context(tarfile.open(None, "r:", plain))), room)
            else:
                tree = Tree(path.parent, start.memory_only, is_one_file=True)
                tree.add(path.name, size, start.source.files[0].modify_micros / 1e6, partial(spool.open, 0))
        except (*ARCHIVE_ERRORS, UnicodeDecodeError, NotImplementedError) as error:
            raise FileError(str(path), 0, f"The archive is damaged or cut off ({error}); download it again.") from None
        except OSError as error:
            raise FileError(str(path), 0, f"It cannot be read ({error.strerror}).") from None
        yield tree


def _room_for(size: int) -> int:
    return min(max(size * _RATIO, _LEAST_ROOM), MAX_BYTES)


def unpack_within(tree: Tree, archives: list[File], size: int, spool: Spool, zone: tzinfo, cleanup: ExitStack) -> None:
    """Puts their files in the place of these ZIP archives. Together they have the room of a source of that size."""
    room = _room_for(size)
    for file in archives:
        del tree.files[file.name]
        try:
            with file.open() as opened:  # a member of an archive is slow to seek in
                copy = _copied(file.pure, opened, room, spool, cleanup)
            inner = _archive_tree(file.pure, _zip_members(zipfile.ZipFile(copy), zone), room)
        except (*ARCHIVE_ERRORS, OSError, UnicodeDecodeError, NotImplementedError):
            reason = "The archive is damaged or cut off; download it again."
            tree.left_out.append(SkippedItem(where=file.name, reason=reason, is_damage=True))
            continue
        room -= sum(each.size for each in inner.files.values())
        if len(tree.files) + len(inner.files) > MAX_FILES:
            raise FileError(str(tree.path), 0, f"It holds more than {MAX_FILES:,} files.")
        for each in inner.files.values():
            tree.add(each.path, each.size, each.time.timestamp(), each.open, file.number)
        for skipped in inner.left_out:
            tree.leave_out(f"{file.name}/{skipped.where}", skipped.reason)


# A name, a size, a time, and either how to open it or why not.
type _Member = tuple[str, int, float, Callable[[], IO[bytes]] | str]


def _zip_members(archive: zipfile.ZipFile, zone: tzinfo) -> Iterator[_Member]:
    for info in (each for each in archive.infolist() if not each.filename.endswith(("/", "\\"))):
        name, time = info.filename, 0.0
        if not info.flag_bits & 0x800:  # macOS writes UTF-8 without saying so
            with suppress(UnicodeError):
                name = name.encode("cp437").decode()
        with suppress(ValueError):
            time = datetime(*info.date_time, tzinfo=zone).timestamp()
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


def _copied(
    path: PurePosixPath, stream: IO[bytes] | gzip.GzipFile, room: int, spool: Spool, cleanup: ExitStack
) -> IO[bytes]:
    """Into a file with no name, since what is packed can only be read from its start."""
    plain = cleanup.enter_context(tempfile.TemporaryFile(dir=spool.folder))  # noqa: SIM115
    while chunk := stream.read(io.DEFAULT_BUFFER_SIZE * 64):
        if plain.tell() + len(chunk) > room:
            raise _too_large(path, room)
        spool.require_room(len(chunk))
        plain.write(chunk)
    plain.seek(0)
    return plain


def _too_large(path: PurePosixPath, room: int) -> FileError:
    return FileError(str(path), 0, f"It would expand past the limit of {room >> 20:,} MiB; unpack it yourself.")


def _archive_tree(path: PurePosixPath, members: Iterator[_Member], room: int) -> Tree:
    tree, total, tools = Tree(path), 0, set[str]()
    kept: list[tuple[tuple[str, ...], int, float, Callable[[], IO[bytes]]]] = []
    for name, size, time, opener in members:
        parts = PurePosixPath(name).parts
        if (total := total + size) > room:
            raise _too_large(path, room)
        if len(kept) + len(tree.left_out) + len(tools) >= MAX_FILES:
            raise FileError(str(path), 0, f"It holds more than {MAX_FILES:,} files.")
        if not parts or ".." in parts or parts[0].startswith("/"):
            tree.leave_out(name, "Its name leads out of the archive.")
        elif len(parts) > _MAX_DEPTH:
            tree.leave_out(name[:500], f"It lies more than {_MAX_DEPTH} folders deep.")
        elif tooling := next((place for place, part in enumerate(parts[:-1], 1) if part in TOOLING), 0):
            tools.add("/".join(parts[:tooling]))
        elif isinstance(opener, str):
            tree.leave_out(name, opener)
        else:
            kept.append((parts, size, time, opener))
    for name in sorted(tools):
        tree.leave_out(name, OF_TOOLS)
    # Most archives wrap their content in one folder.
    while len(tops := {each[0][0] if each[0][1:] else "" for each in kept}) == 1 and not tops & _NO_WRAPPING:
        tree.path /= tops.pop()
        kept = [(parts[1:], size, time, opener) for parts, size, time, opener in kept]
    for parts, size, time, opener in sorted(kept, key=lambda each: each[0]):
        tree.add("/".join(parts), size, time, opener)
    return tree
