"""One reading of a source: its files, and what was found and left out on the way."""

import io
import json
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from pathlib import Path
from typing import IO, Any

from housekey.common.errors import FileError, HousekeyError
from housekey.common.files import decode_text, guess_encoding
from housekey.common.times import AmbiguousDateError, parse_time
from housekey.formats.secret_shapes import without_secrets
from housekey.gateway.imports.reader.spool import Spool
from housekey.gateway.imports.reader.tree import ARCHIVE_ERRORS, File, Tree
from housekey.v1.imports_pb2 import ImportStart, Item

MAX_NOTE_MIB, MAX_DOCUMENT_MIB = 8, 64
HAD_A_SECRET = "A key or a password in it is replaced by <secret>; the rest comes."
_MAX_LENIENT_JSON = 1 << 20
_MIN_HIDDEN = 8
_MAX_SECRETS = 1000
# So that the report fits one message.
_MAX_SKIPPED_CHARACTERS = 12 << 20


@dataclass(frozen=True)
class Found:
    where: str
    item: Item
    line: int = 0


@dataclass(frozen=True)
class Skipped:
    where: str
    reason: str
    # Something that should have come could not be read.
    is_damage: bool = False
    line: int = 0


@dataclass(frozen=True)
class Secret:
    name: str
    where: str
    # Empty for one that is of no use elsewhere, such as a sign-in.
    value: str = field(default="", repr=False)


class Source:
    def __init__(self, tree: Tree, spool: Spool, start: ImportStart, user: str, zone: tzinfo) -> None:
        self.tree, self._spool, self.user, self.zone = tree, spool, user, zone
        self._is_day_first = start.is_day_first if start.HasField("is_day_first") else None
        # `memory import` lists only what went wrong, and leaves it to memory to refuse a secret.
        self.is_memory_only, self.is_trial = start.memory_only, start.validate_only
        self.is_vouched = start.vouched
        # In order, and each once.
        self.skipped: dict[Skipped, None] = {}
        self.remarks: list[str] = []
        self.secrets: list[Secret] = []
        # The model that the source uses, as "provider/name".
        self.model = ""
        self.bytes_read = self.passed_over = self._listed = 0
        self._taken: set[str] = set()
        self._hidden: set[str] = set()
        for each in (each for each in tree.left_out if each.is_damage or not self.is_memory_only):
            self.skip(each.where, each.reason, each.is_damage)

    def skip(self, where: str, reason: str, is_damage: bool = False, line: int = 0) -> None:
        if (skipped := Skipped(where, reason, is_damage, line)) not in self.skipped:
            self._listed += len(where) + len(reason)
            if self._listed > _MAX_SKIPPED_CHARACTERS:
                skipped = Skipped("The rest", "More is left out than can be listed.", is_damage)
            self.skipped[skipped] = None

    def take(self, file: File) -> bool:
        """Says whether nothing had dealt with it yet."""
        is_new = file.path not in self._taken
        self._taken.add(file.path)
        return is_new

    def has_taken(self, file: File) -> bool:
        return file.path in self._taken

    def skip_files(self, files: list[File], reason: str) -> None:
        for file in files:
            if self.take(file) and not self.is_memory_only:
                self.skip(file.name, reason)

    def add_secret(self, name: str, where: str, value: str, is_usable: bool = True) -> None:
        if value in self._hidden or len(self.secrets) >= _MAX_SECRETS:
            return
        if len(value) >= _MIN_HIDDEN:
            self._hidden.add(value)
        names = {each.name for each in self.secrets}
        name = next(each for each in (name, *(f"{name}-{n}" for n in range(2, len(names) + 3))) if each not in names)
        self.secrets.append(Secret(name, where, value if is_usable else ""))

    def clean(self, text: str, where: str, keys_only: bool = False) -> str:
        """Every text passes here on its way in."""
        if self.is_memory_only:
            return text
        clean, keys = without_secrets(text, self._hidden, keys_only)
        for key in keys:
            self.add_secret("key-in-text", where, key)
        if clean != text:
            self.skip(where, HAD_A_SECRET)
        return clean

    @contextmanager
    def reading(self, where: str) -> Iterator[None]:
        """A fault keeps out only what is being read."""
        try:
            yield
        except FileError as error:
            message = f"It {error.message}." if error.message[0].islower() else error.message
            self.skip(where, message, True, error.line)
        except HousekeyError as error:
            self.skip(where, str(error))
        except (OSError, UnicodeDecodeError, sqlite3.Error, *ARCHIVE_ERRORS) as error:
            self.skip(where, f"It cannot be read ({getattr(error, 'strerror', None) or error}).", is_damage=True)

    def time(self, text: str) -> datetime:
        try:
            return parse_time(text, self.zone, self._is_day_first)
        except AmbiguousDateError as error:
            hint = " Or add --dates day-first or --dates month-first." if self.is_memory_only else ""
            raise AmbiguousDateError(f"{error}{hint}") from None

    def fetch(self, files: Iterable[File]) -> None:
        """Asks for small files all at once, which saves a round trip to the client for each."""
        self._spool.fetch(file.number for file in files if file.size <= MAX_NOTE_MIB << 20)

    def data(self, file: File, max_mib: int) -> bytes:
        with self._open(file, max_mib) as opened:
            self.bytes_read += len(data := opened.read((max_mib << 20) + 1))
        _require_size(file, len(data), max_mib)
        return data

    def _open(self, file: File, max_mib: int | None) -> IO[bytes]:
        self.take(file)
        _require_size(file, file.size, max_mib)
        return file.open()

    def text(self, file: File, max_mib: int = MAX_NOTE_MIB) -> str:
        return self.decode(self.data(file, max_mib), file.name)

    def decode(self, data: bytes, where: str) -> str:
        return decode_text(data, where, self._encoding_of(data, where))

    def _encoding_of(self, data: bytes, where: str) -> str:
        if (encoding := guess_encoding(data)) and not encoding.lower().startswith("utf"):
            self.remarks.append(f"{where} is not UTF-8, and is read as {encoding}.")
        return encoding

    @contextmanager
    def stream(self, file: File, errors: str, max_mib: int | None = None, may_guess: bool = False) -> Iterator[IO[str]]:
        """For JSON that may be too large to hold. Its start tells its encoding."""
        with self._open(file, max_mib) as opened:
            head = opened.read(1 << 20)
        encoding = (may_guess and self._encoding_of(head, file.name)) or json.detect_encoding(head)
        with io.TextIOWrapper(file.open(), encoding, errors) as stream:
            yield stream

    def json(self, file: File, max_mib: int = MAX_DOCUMENT_MIB) -> Any:
        return parse_json(self.text(file, max_mib), file.name)

    def lines(self, file: File, max_line_mib: int, max_mib: int | None = None) -> Iterator[tuple[int, str]]:
        """Those that are not empty, each with its number. Bytes that cannot be read spoil only their line."""
        with self.stream(file, "surrogateescape", max_mib) as opened:
            for number, line in enumerate(iter(lambda: opened.readline(max_line_mib << 20), ""), 1):
                self.bytes_read += len(line)
                if len(line) == max_line_mib << 20:
                    raise FileError(file.name, number, f"The line is longer than the limit of {max_line_mib} MiB.")
                if line := line.strip("\ufeff\x1a").strip():
                    yield number, line

    @contextmanager
    def database(self, file: File) -> Iterator[sqlite3.Connection]:
        """A copy, with its log, under the names that SQLite looks for."""
        ends = ("", "-wal", "-journal", "-shm")
        parts = {end: each for end in ends if (each := self.tree.files.get(file.name + end))}
        for part in parts.values():
            self.take(part)
        parts.pop("-shm", None)
        self._spool.fetch((part.number for part in parts.values()), is_database=True)
        with tempfile.TemporaryDirectory(dir=self._spool.folder) as folder:
            for end, part in parts.items():
                with part.open() as opened, Path(folder, f"copy{end}").open("wb") as written:
                    while chunk := opened.read(1 << 20):
                        self._spool.require_room(len(chunk))
                        written.write(chunk)
            self.bytes_read += file.size
            with closing(sqlite3.connect(Path(folder, "copy"))) as connection:
                connection.row_factory = sqlite3.Row
                connection.text_factory = lambda data: data.decode(errors="replace")
                connection.execute("PRAGMA trusted_schema=OFF")
                yield connection


def _require_size(file: File, size: int, max_mib: int | None) -> None:
    if max_mib and size > max_mib << 20:
        raise FileError(file.name, 0, f"is larger than the limit of {max_mib} MiB; split it")


def require_decoded(line: str, number: int) -> None:
    """For a line from `Source.lines`."""
    try:
        line.encode()
    except UnicodeEncodeError:
        raise FileError("", number, "It is not UTF-8; save the file as UTF-8.") from None


def columns_of(database: sqlite3.Connection, table: str) -> set[str]:
    """None if it is missing, or is a view, which could compute for ever."""
    if not database.execute("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?", [table]).fetchone():
        return set()
    return {row["name"] for row in database.execute("SELECT name FROM pragma_table_info(?)", [table])}


def parse_json(text: str, name: str) -> Any:
    """A small file may be JSON5, since people edit those."""
    try:
        try:
            return json.loads(text, strict=False)
        except json.JSONDecodeError as error:
            if len(text) <= _MAX_LENIENT_JSON:
                import json5

                with suppress(ValueError):
                    return json5.loads(text)
            raise FileError(name, error.lineno, f"It is not JSON ({error.msg.removesuffix(' at')}).") from None
    except (RecursionError, ValueError):
        raise FileError(name, 0, "It is nested too deeply, or holds a number that is too long.") from None
