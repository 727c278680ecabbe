"""Keeps the operator's folders in step. While nothing changes, it only lists them now and then."""

import asyncio
import logging
import os
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import grpc

from housekey.common.database.engine import Row, rows_of
from housekey.common.errors import HousekeyError, RefusedError, StateError
from housekey.common.home import FIRST_USER
from housekey.common.rpc.clients import explain
from housekey.common.rpc.messages import checked_text
from housekey.common.service import Service
from housekey.common.tasks import wait_for_signal
from housekey.gateway.imports.steps import Step, last_read, stamps_of
from housekey.gateway.tables import imports
from housekey.user_data.source_listing import Listing
from housekey.v1.imports_pb2 import ImportStart

log = logging.getLogger(__name__)
# Between two looks. Large folders wait longer, so that listing them takes at most a 200th of a core.
_PAUSE_SECONDS, _PAUSE_FACTOR = 15, 200
_RETRY_SECONDS = 600
_INSTEAD = "Run `housekey import --sync` on a schedule instead, where the folder is."


@dataclass
class _Seen:
    stamps: dict[str, str] = field(default_factory=dict)
    is_in_step: bool = False
    # The changes that were last read, and when they may be tried again.
    tried: dict[str, str | None] = field(default_factory=dict)
    retry_time: float = 0


class Keeper:
    def __init__(self, service: Service, read: Callable[[Row, Listing, Step], Awaitable[None]]) -> None:
        self._database, self._home, self._read = service.database, service.home, read
        self._is_replica = bool(service.settings.cluster.host)
        self._seen: dict[str, _Seen] = {}
        self._listing_seconds = 0.0
        self._turns = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self.wake = asyncio.Event()

    def checked_path(self, owner: str, written: str) -> Path:
        if self._is_replica:
            raise StateError(f"A cluster sees none of your folders. {_INSTEAD}")
        if owner != FIRST_USER:
            raise RefusedError(f"Only the operator may have this machine's folders read. {_INSTEAD}")
        if not os.path.isabs(expanded := os.path.expanduser(checked_text(written, "folder's path", 4096).strip())):
            raise HousekeyError("Give the folder's whole path, from / or ~.")
        if not (path := Path(os.path.abspath(expanded))).is_dir():
            raise HousekeyError(f"There is no folder {path}.")
        real, home = path.resolve(), self._home.path.resolve()
        if real.is_relative_to(home) or home.is_relative_to(real):
            raise HousekeyError(f"{path} overlaps Housekey's own home, so it cannot be kept in step.")
        return path

    async def let_go(self, import_id: str) -> None:
        """For one that is no longer kept. Returns once nothing more can come from it."""
        async with self._turns[import_id]:
            self._seen.pop(import_id, None)
        self._turns.pop(import_id, None)

    async def run(self) -> None:
        while True:
            rows = await self._database.all(rows_of(imports, FIRST_USER).where(imports.c.is_kept))
            self._seen, self._listing_seconds = {row.id: self._seen.get(row.id, _Seen()) for row in rows}, 0
            for row, seen in list(zip(rows, self._seen.values(), strict=True)):
                await self._tend(row, seen)
            pause = max(_PAUSE_SECONDS, self._listing_seconds * _PAUSE_FACTOR)
            await wait_for_signal(self.wake, pause if rows else 86400)

    async def _tend(self, row: Row, seen: _Seen) -> None:
        try:
            problem = await self._look(row, seen)
        except OSError as error:
            problem = f"{row.source} cannot be read ({error.strerror})."
        except (HousekeyError, grpc.aio.AioRpcError) as error:
            problem = explain(error) if isinstance(error, grpc.aio.AioRpcError) else str(error)
        except RuntimeError:
            log.exception("A folder could not be brought in step")
            problem = "Reading it failed; the log says where."
        if problem not in (None, row.problem):
            this = imports.update().where(imports.c.id == row.id, imports.c.is_kept)
            await self._database.execute(row.owner, this.values(problem=problem))

    def _list(self, row: Row) -> tuple[Listing, dict[str, str]]:
        began = time.thread_time()
        listing = Listing(self.checked_path(row.owner, row.source), ImportStart(in_step=True, vouched=row.vouched))
        stamps = stamps_of(listing.start.source)
        self._listing_seconds += time.thread_time() - began
        return listing, stamps

    async def _look(self, row: Row, seen: _Seen) -> str | None:
        """Returns the folder's problem, or None if there is no news of that."""
        # After a look that failed, nothing has been seen twice.
        before, was_in_step, seen.stamps, seen.is_in_step = seen.stamps, seen.is_in_step, {}, False
        listing, seen.stamps = await asyncio.to_thread(self._list, row)
        if not before or (was_in_step and before == seen.stamps):
            seen.is_in_step = bool(before)
            return None
        # Only what two looks agree on counts, so a file that is being saved is neither read in half nor taken for gone.
        unsettled = {name for name, _ in before.items() ^ seen.stamps.items()}
        known = await self._database.read(partial(last_read, row.owner, row.id))
        step = await asyncio.to_thread(Step, listing.start.source, known, unsettled)
        if not step.changes:
            seen.is_in_step = not unsettled
            return await self._database.read(partial(step.problem, row.owner, row.id))
        if step.changes != seen.tried or time.monotonic() >= seen.retry_time:
            try:
                seen.tried, seen.retry_time = step.changes, time.monotonic() + _RETRY_SECONDS
                async with self._turns[row.id]:
                    await self._read(row, listing, step)
            except StateError:  # another import has its turn, or this one has been released
                seen.tried = {}
        return None
