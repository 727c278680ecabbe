"""A file's row is written before its content and deleted after it, so no content is ever without a row.

A row is `arriving`, then `kept`, then `removed`. Only kept files are shown, and the others are swept away.
A pod's workspace is `workspace` in place of `kept`.
"""

import asyncio
import hashlib
import logging
import secrets
import unicodedata
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.files.places import Places, parts_of, plain_content
from housekey.agent.files.set_aside import encrypt_set_aside_files
from housekey.agent.tables import files
from housekey.common.database.engine import Query, Row, insert_row, rows_of
from housekey.common.errors import HousekeyError, NotFoundError, StateError
from housekey.common.home import SYSTEM_OWNER
from housekey.common.rpc.messages import build, storable
from housekey.common.service import Service
from housekey.common.tasks import wait_for_signal
from housekey.common.times import now
from housekey.formats.stored_files import MAX_FILE_BYTES, PART_BYTES, media_type_of, safe_name, size_in_words
from housekey.v1.files_pb2 import File

log = logging.getLogger(__name__)
MAX_FILES = 100_000
# Someone else may have written what the owner brings.
OF_THE_OWNERS = ["private", "untrusted"]
WORKSPACE = "workspace"
_LIVE = ("arriving", "kept")
_MAX_ARRIVING = 50
_THREADS = 4
_MAX_QUERY_WORDS = 10
_STALLED_SECONDS = 60
_LONGEST_UPLOAD = timedelta(days=1)
_SWEEP_SECONDS = 3600


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", storable(text)).casefold()


def file_message(file: Row) -> File:
    return build(File, file._mapping)


def kept_files(owner: str, words: str = "") -> Query:
    wanted = _folded(words[:2000]).split()[:_MAX_QUERY_WORDS]
    has_words = (files.c.folded_name.contains(word, autoescape=True) for word in wanted)
    return rows_of(files, owner).where(files.c.state == "kept", *has_words)


def get_file(connection: Connection, among: Query, file_id: str) -> Row:
    if file := connection.execute(among.where(files.c.id == storable(file_id))).first():
        return file
    raise NotFoundError(f"There is no file {storable(file_id[:100])!r}; it may have been removed.")


def usage_of(connection: Connection, owner: str) -> tuple[int, int]:
    """The number of files, and their bytes. One that is arriving counts in full."""
    sums = sa.select(sa.func.count(), sa.func.coalesce(sa.func.sum(files.c.size_bytes), 0))
    count, size = connection.execute(sums.where(files.c.owner == owner, files.c.state.in_(_LIVE))).one()
    return count, int(size)


def keep(connection: Connection, arrived: File, **values: Any) -> Row:
    keeping = files.update().filter_by(id=arrived.id, state="arriving").values(state="kept", sha256=arrived.sha256)
    if kept := connection.execute(keeping.values(**values).returning(files)).first():
        return kept
    raise StateError(f"{arrived.name} was given up while it was being stored; send it again.")


def mark_removed(connection: Connection, owner: str, *conditions: sa.ColumnElement[bool]) -> int:
    """They are gone for everyone at once. `FileStore.sweep` then erases their content."""
    marking = files.update().where(files.c.owner == owner, files.c.state.in_((*_LIVE, WORKSPACE)), *conditions)
    return connection.execute(marking.values(state="removed", name="", folded_name="")).rowcount


class FileStore:
    def __init__(self, service: Service) -> None:
        self.database, self._has_replicas = service.database, bool(service.mesh)
        self._home, self.places = service.home, Places(service.home.state, service.database, service.settings.files)
        self.quota_bytes = service.settings.files.quota_mb << 20
        # A workspace holds what its conversation read, so it does not outlast the transcripts.
        self._keep_workspaces = min(
            service.settings.cluster.keep_workspaces, service.settings.memory.keep_conversations
        )
        self.needs_sweep = asyncio.Event()
        self._arriving = Counter[str]()
        # Not the process's usual threads, which every query needs, since a bucket may hang for minutes.
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="files")

    def in_thread[T](self, work: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def reserve(self, connection: Connection, owner: str, name: str, size_bytes: int, **values: Any) -> Row:
        name, (count, used) = safe_name(name), usage_of(connection, owner)
        if not 0 <= size_bytes <= MAX_FILE_BYTES:
            raise HousekeyError(f"{name} has {size_bytes:,} bytes; a file may have up to 1 GiB.")
        if used + size_bytes > self.quota_bytes or count >= MAX_FILES:
            limit = f"{MAX_FILES:,} files" if count >= MAX_FILES else f"{size_in_words(self.quota_bytes)} of files"
            raise StateError(f"There is no room for {name}, since an owner may keep {limit}. Remove some first.")
        media_type = media_type_of(name)
        values |= {"name": name, "folded_name": _folded(name), "size_bytes": size_bytes, "media_type": media_type}
        values |= {"place": self.places.for_new_files, "key": secrets.token_hex(32)}
        return insert_row(connection, files, owner=owner, state="arriving", **values)

    @asynccontextmanager
    async def receiving(self, owner: str, name: str, size: int, pieces: AsyncIterator[bytes]) -> AsyncIterator[File]:
        """Yields once the content is stored. Unless the block calls `keep`, the file is given up."""
        if self._arriving[owner] >= _MAX_ARRIVING:
            raise StateError(f"{_MAX_ARRIVING} files of yours are arriving already; wait for them.")
        self._arriving[owner] += 1
        file = None
        try:
            file = await self.database.write(owner, partial(self.reserve, owner=owner, name=name, size_bytes=size))
            yield File(id=file.id, name=file.name, sha256=await self._write(file, pieces))
        finally:
            self._arriving[owner] -= 1
            if file:
                await asyncio.shield(self._give_up_unless_kept(file))

    async def _write(self, file: Row, pieces: AsyncIterator[bytes]) -> str:
        digest, pending, number, received = hashlib.sha256(), bytearray(), 0, 0

        def put(part: bytes) -> None:
            digest.update(part)
            self.places.put(file, number, part)

        while (piece := await _next(pieces, file)) is not None:
            if (received := received + len(piece)) > file.size_bytes:
                raise HousekeyError(f"{file.name} has more than the {file.size_bytes:,} bytes that were announced.")
            pending += piece
            while len(pending) >= PART_BYTES or (pending and received == file.size_bytes):
                writing = self.in_thread(put, bytes(pending[:PART_BYTES]))
                try:
                    await asyncio.shield(writing)
                finally:
                    await asyncio.wait([writing])  # or it could land after the file's removal
                del pending[:PART_BYTES]
                number += 1
        if received < file.size_bytes:
            raise HousekeyError(f"{file.name} was cut short after {received:,} of its {file.size_bytes:,} bytes.")
        return digest.hexdigest()

    async def _give_up_unless_kept(self, file: Row) -> None:
        query = sa.select(files.c.state).filter_by(id=file.id)
        if (state := await self.database.look_up(lambda connection: connection.scalar(query))) in ("kept", WORKSPACE):
            return
        # If it was swept away meanwhile, the parts that came after that need a row again.
        again = files.insert().values(owner=SYSTEM_OWNER, id=file.id, size_bytes=file.size_bytes, place=file.place)
        marking = files.update().filter_by(id=file.id, state="arriving") if state else again
        await self.database.execute(SYSTEM_OWNER, marking.values(state="removed", name="", folded_name=""))
        self.needs_sweep.set()

    async def read(self, file: Row) -> AsyncIterator[bytes]:
        """The last piece comes only if the whole is as it was stored."""
        digest = hashlib.sha256()

        def get(number: int) -> bytes:
            digest.update(part := self.places.get(file, number))
            return part

        for number in parts_of(file):
            part = await self.in_thread(get, number)
            if not part or (number == parts_of(file)[-1] and digest.hexdigest() != file.sha256):
                raise StateError(f"The content of {file.name} is damaged, or was removed.")
            yield part

    async def remove(self, owner: str, *conditions: sa.ColumnElement[bool]) -> None:
        await self.database.write(SYSTEM_OWNER, lambda connection: mark_removed(connection, owner, *conditions))
        await self.sweep(files.c.owner == owner, *conditions)

    async def sweep(self, *conditions: sa.ColumnElement[bool]) -> None:
        """A place that fails holds up no other."""
        # A system query: it reads only what is gone.
        gone, failures = files.select().filter_by(state="removed").where(*conditions), dict[str, StateError]()
        while removed := await self.database.all(gone.where(files.c.place.not_in(failures)).limit(100)):
            erased = []
            for file in (each for each in removed if each.place not in failures):
                try:
                    await self.in_thread(self.places.remove, file)
                    erased.append(file.id)
                except StateError as error:
                    failures[file.place] = error
            await self.database.execute(SYSTEM_OWNER, files.delete().where(files.c.id.in_(erased)))
        if failures:
            raise StateError(f"What was removed is not erased yet, and will be later. {failures.popitem()[1]}")

    async def give_up(self, state: str, older_than: timedelta) -> None:
        """An upload that ended with its process, or a workspace that is no longer used."""
        # A system query.
        is_stale = (files.c.state == state) & (files.c.arrival_time < now() - older_than)
        if await self.database.first(files.select().where(is_stale)):
            await self.database.execute(SYSTEM_OWNER, files.update().where(is_stale).values(state="removed"))

    async def encrypt_older_files(self) -> None:
        """Each step is safe to repeat, on several replicas too."""
        # A system query: it crosses owners, and changes no content.
        older = files.select().where(files.c.state == "kept", files.c.plain != "")
        for file in await self.database.all(older.order_by(files.c.place == "s3")):  # a bucket may fail
            place, marking = self.places[file.place], files.update().filter_by(id=file.id)
            if file.plain == "only" and not await self.in_thread(self.places.copy, file, place):
                continue  # what is left of a damaged file is its owner's to remove
            if not await self.database.execute(SYSTEM_OWNER, marking.filter_by(state="kept").values(plain="copy")):
                await self.in_thread(self.places.remove, file)  # it was removed meanwhile
            await self.in_thread(place.remove, plain_content(file))
            await self.database.execute(SYSTEM_OWNER, marking.values(plain=""))

    async def recover(self) -> None:
        if not self._has_replicas:
            await self.give_up("arriving", timedelta())

    async def keep_sweeping(self) -> None:
        await self.in_thread(encrypt_set_aside_files, self._home, self.database.keys)
        while True:
            await self.give_up("arriving", _LONGEST_UPLOAD)
            await self.give_up(WORKSPACE, self._keep_workspaces)
            try:
                await self.sweep()
                await self.encrypt_older_files()
            except StateError as error:
                log.warning("%s", error)
            await wait_for_signal(self.needs_sweep, _SWEEP_SECONDS)


async def _next(pieces: AsyncIterator[bytes], file: Row) -> bytes | None:
    try:
        async with asyncio.timeout(_STALLED_SECONDS):
            return await anext(pieces, None)
    except TimeoutError:
        raise HousekeyError(f"Nothing of {file.name} came for {_STALLED_SECONDS} seconds; send it again.") from None
