"""Queries a space, and gives it revisions.

A change is first made to a local copy. Its pages are then stored, unless another replica has stored some meanwhile;
in that case it is made again.
"""

import asyncio
import json
import random
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlalchemy.engine import Connection

from housekey.agent.spaces import catalog
from housekey.agent.spaces.code import Files, digest_of, due_migrations
from housekey.agent.spaces.copies import Copies, Copy
from housekey.agent.spaces.pages import Page, all_pages, changed_pages, store_pages
from housekey.agent.spaces.sql_worker import CHANGED
from housekey.agent.spaces.workers import LONG_SECONDS, QUERY_SECONDS, StoppedError, Workers
from housekey.agent.tables import space_shares, spaces
from housekey.common.database.engine import Database, Row, get_row, rows_of, update_row
from housekey.common.errors import HousekeyError, StateError
from housekey.common.home import SYSTEM_OWNER
from housekey.formats.space_frames import MAX_STATEMENTS
from housekey.v1.spaces_pb2 import SpaceStatement

MAX_QUERY_BYTES = 16 << 20
_TRIES = 30
# Each write is an event that is kept for days, and an app could make them without end.
MAX_WRITES, _WRITES_MINUTES = 6000, 10
# So much counts as one more. Storing it holds the database's writer, which on SQLite every user shares.
_BYTES_OF_A_WRITE = 100 << 10


class DataLossError(StateError):
    def __init__(self, losses: list[str], migrations: list[tuple[str, str]]) -> None:
        super().__init__(f"Nothing was changed, since the migrations would drop {', '.join(losses)[:1000]}.")
        self.losses, self.migrations = losses, migrations


class _OvertakenError(Exception):
    """Another replica changed the space first."""


@dataclass(frozen=True)
class Draft:
    """A revision that is still to be made."""

    files: Files
    labels: Collection[str] = ()
    run_id: str = ""
    reverted_to: int = 0
    # The revision whose snapshot replaces the data.
    data_of: Row | None = None
    may_lose: Callable[[str], bool] = lambda loss: False


def as_job(statements: Sequence[SpaceStatement]) -> list[tuple[str, str]]:
    if not statements or not all(each.sql.strip() for each in statements):
        raise HousekeyError("The SQL is empty.")
    if len(statements) > MAX_STATEMENTS or sum(each.ByteSize() for each in statements) > MAX_QUERY_BYTES:
        raise HousekeyError(f"A query may have {MAX_STATEMENTS:,} statements, of {MAX_QUERY_BYTES >> 20} MiB in all.")
    return [(each.sql, each.values) for each in statements]


class SpaceStore:
    def __init__(self, database: Database, folder: Path, quota_bytes: int) -> None:
        self.database, self.quota_bytes = database, quota_bytes
        self.copies, self.workers = Copies(database, folder / "spaces"), Workers()
        self._changing = defaultdict[tuple[str, str], asyncio.Lock](asyncio.Lock)
        self._write_times = defaultdict[str, deque[float]](deque)

    async def close(self) -> None:
        await self.workers.close()
        self.copies.clear()

    async def find(self, user: str, named: str) -> Row:
        return await self.database.look_up(partial(catalog.find_space, user=user, named=named))

    async def read(self, user: str, space: Row, statements: Sequence[SpaceStatement]) -> str:
        """Raises WouldWriteError if they are more than reads."""
        async with self.copies.latest(space) as copy:
            return await self.query_file(user, space.name, copy.file, statements, to_write=False)

    async def query_file(
        self, user: str, name: str, file: Path, statements: Sequence[SpaceStatement], to_write: bool
    ) -> str:
        return (await self.workers.run(user, name, "query", QUERY_SECONDS, file, as_job(statements), to_write)).decode()

    async def write(
        self, user: str, space: Row, statements: Sequence[SpaceStatement], labels: Iterable[str] = ()
    ) -> tuple[str, int]:
        """Returns the results, and the data's new version if it changed."""
        self._count_write(user)
        labels = {*labels, *["untrusted"] * (space.access != "own")}

        async def attempt() -> tuple[str, int]:
            catalog.require_writable(latest := await self.find(user, space.id))
            # First, since a reader may see the copy's new rows before they are stored.
            if not labels.issubset(latest.labels):
                await self.database.write(space.owner, partial(catalog.add_labels, space=space, labels=labels))
            async with self.copies.latest(latest) as copy:
                try:
                    results = await self.query_file(user, space.name, copy.file, statements, to_write=True)
                except BaseException as error:
                    if isinstance(error, StoppedError) or not isinstance(error, HousekeyError):
                        self.copies.drop(copy)  # the worker did not say that it had changed nothing
                    raise
                return results, await self._store_change(user, space, copy)

        return await self._in_turn(space.owner, space.name, attempt)

    def _count_write(self, user: str) -> None:
        times = self._write_times[user]
        while times and times[0] < time.monotonic() - 60 * _WRITES_MINUTES:
            times.popleft()
        if len(times) >= MAX_WRITES:
            limit = f"{MAX_WRITES:,} writes in {_WRITES_MINUTES} minutes"
            raise StateError(f"Your spaces have reached the limit of {limit}; put many into one transaction.")
        times.append(time.monotonic())

    async def _store_change(self, user: str, space: Row, copy: Copy) -> int:
        changed, before = Path(f"{copy.file}{CHANGED}"), copy.version

        def store(connection: Connection) -> None:
            if (latest := get_row(connection, spaces, space.owner, space.id, "space")).data_version != before:
                raise _OvertakenError
            catalog.announce(connection, store_pages(connection, latest, changed_pages(copy.file)))

        try:
            if not (size := changed.stat().st_size):  # noqa: ASYNC240
                return 0
            self._write_times[user].extend([time.monotonic()] * (size // _BYTES_OF_A_WRITE))
            # Already, or a reader would find the copy out of date between the commit and our hearing of it.
            copy.version += 1
            await self.database.write(space.owner, store)
            changed.unlink()  # noqa: ASYNC240
        except BaseException:
            self.copies.drop(copy)
            raise
        return copy.version

    async def _in_turn[T](self, owner: str, name: str, attempt: Callable[[], Awaitable[T]]) -> T:
        async with self._changing[owner, name]:
            for number in range(_TRIES):
                try:
                    return await attempt()
                except _OvertakenError:
                    await asyncio.sleep(random.uniform(0, 0.02 * number))
        raise StateError("The space kept changing meanwhile, so nothing was done; try again.")

    async def migrate_file(self, owner: str, name: str, file: Path, due: list[tuple[str, str]]) -> list[str]:
        """Returns what it lost."""
        return list(json.loads(await self.workers.run(owner, name, "migrate", LONG_SECONDS, file, due)))

    async def publish(self, owner: str, name: str, draft: Draft) -> Row:
        """Migrations run on a copy of their own, so readers see all of a revision or none of it."""

        async def attempt() -> Row:
            space = await self.database.read(partial(catalog.space_named, owner=owner, name=name))
            if space and not space.revision:
                raise StateError(f"An import has begun to bring {name}; finish or undo that first.")
            source = draft.data_of
            applied = source.snapshot_migrations if source else space.migrations if space else {}
            due, migrations = due_migrations(draft.files, applied)
            with self.copies.scratch() as file:
                pages = None
                if due or source or not space:
                    if space:
                        await self.copies.load(space, file, snapshot=source.snapshot_version if source else 0)
                    if not all(map(draft.may_lose, losses := await self.migrate_file(owner, name, file, due))):
                        raise DataLossError(losses, due)
                    pages = _new_pages(file, is_whole=bool(source or not space))
                commit = partial(self._commit, owner, name, space, draft, migrations, pages)
                return await self.database.write(owner, commit)

        return await self._in_turn(owner, name, attempt)

    def _commit(
        self,
        owner: str,
        name: str,
        seen: Row | None,
        draft: Draft,
        migrations: dict[str, str],
        pages: Iterable[Page] | None,
        connection: Connection,
    ) -> Row:
        def state_of(row: Row | None) -> object:
            return row and (row.copy_key, row.revision, row.data_version if pages else 0)

        if state_of(space := catalog.space_named(connection, owner, name)) != state_of(seen):
            raise _OvertakenError
        space = catalog.take_snapshot(connection, space or catalog.create_space(connection, owner, name, draft.labels))
        if pages:
            space = store_pages(connection, space, pages)
        space = update_row(connection, spaces, space, migrations=migrations)
        origin = {"run_id": draft.run_id, "reverted_to": draft.reverted_to}
        digests = {path: digest_of(content) for path, content in draft.files.items()}
        contents = {digest: draft.files[path] for path, digest in digests.items()}
        space = catalog.add_revision(connection, space, digests, contents, draft.labels, **origin)
        factor = catalog.ROOM_TO_GO_BACK if draft.reverted_to else 1
        catalog.require_quota(connection, owner, self.quota_bytes * factor)
        catalog.announce(connection, space)
        return catalog.find_space(connection, owner, space.id)

    @asynccontextmanager
    async def written_out(self, user: str, space: Row, csv_table: str = "") -> AsyncIterator[Path]:
        """All of its data as a SQLite file, or a table as CSV."""
        with self.copies.scratch() as file:
            async with self.copies.latest(space) as copy:
                job, *table = ("write_csv", csv_table) if csv_table else ("write_sqlite",)
                await self.workers.run(user, space.name, job, LONG_SECONDS, copy.file, *table, file)
            yield file

    async def delete(self, space: Row) -> None:
        def delete(connection: Connection) -> None:
            catalog.announce(connection, space)
            catalog.delete_space(connection, space)

        await self.database.write(space.owner, delete)
        self.copies.forget(space)
        await asyncio.to_thread(self.database.empty_log)

    async def forget_user(self, user: str) -> None:
        """Before their rows are erased."""
        # A system query: the shares are other owners' rows.
        await self.database.execute(SYSTEM_OWNER, space_shares.delete().filter_by(member=user))
        for space in await self.database.all(rows_of(spaces, user)):
            self.copies.forget(space)


def _new_pages(file: Path, is_whole: bool) -> Iterable[Page] | None:
    if is_whole:
        return all_pages(file)
    return changed_pages(file) if Path(f"{file}{CHANGED}").stat().st_size else None
