"""The SQLite files that queries run on. They are made from the stored pages, and can be dropped at any time."""

import asyncio
import shutil
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from housekey.agent.spaces.pages import load_pages
from housekey.common.database.engine import Database, Row

_IDLE_SECONDS = 600


@dataclass(eq=False)
class Copy:
    key: str
    file: Path
    version: int = 0
    users: int = 0
    idle_timer: asyncio.TimerHandle | None = None

    @property
    def is_open(self) -> bool:
        return bool(self.users) or Path(f"{self.file}-wal").exists()


class Copies:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self._folder = database, folder
        self._latest: dict[str, Copy] = {}
        self._loading = defaultdict[str, asyncio.Lock](asyncio.Lock)

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _new_file(self) -> Path:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self._folder), "data.sqlite")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """The path for a file, in a folder that goes afterwards."""
        file = self._new_file()
        try:
            yield file
        finally:
            shutil.rmtree(file.parent, ignore_errors=True)

    async def load(self, space: Row, file: Path, after: int = 0, snapshot: int = 0) -> int:
        return await self._database.read(partial(load_pages, space=space, file=file, after=after, snapshot=snapshot))

    @asynccontextmanager
    async def latest(self, space: Row) -> AsyncIterator[Copy]:
        """At least as new as that row. Several workers may have it open at once."""
        async with self._loading[space.copy_key]:
            copy = self._latest.get(space.copy_key)
            if copy is None or copy.version < space.data_version:
                copy = await self._renew(space, copy)
            copy.users += 1
        if copy.idle_timer:
            copy.idle_timer.cancel()
        try:
            yield copy
        finally:
            copy.users -= 1
            if not copy.users and self._latest.get(copy.key) is copy:
                copy.idle_timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.drop, copy)
            elif not copy.users:
                self.drop(copy)

    async def _renew(self, space: Row, copy: Copy | None) -> Copy:
        # Pages can be written into a file only while SQLite has neither it nor a log of it open.
        if copy and copy.is_open:
            self.drop(copy)
            copy = None
        copy = copy or Copy(space.copy_key, self._new_file())
        if copy.idle_timer:
            copy.idle_timer.cancel()
        try:
            copy.version = await self.load(space, copy.file, copy.version)
        except BaseException:
            self.drop(copy)
            raise
        self._latest[copy.key] = copy
        return copy

    def drop(self, copy: Copy) -> None:
        """Its files go when its last user has finished."""
        if self._latest.get(copy.key) is copy:
            del self._latest[copy.key]
        if not copy.users:
            shutil.rmtree(copy.file.parent, ignore_errors=True)

    def forget(self, space: Row) -> None:
        if copy := self._latest.get(space.copy_key):
            self.drop(copy)
