"""Between its runs, a pod's workspace is an archive in the file store. Only a pod ever packs or opens one.

Its row has the state `workspace`, so it is in no listing, export or backup. pod/workspace.py is the other side.
"""

import asyncio
import re
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.files.store import WORKSPACE, FileStore, keep, mark_removed
from housekey.agent.runs.journal import Journal
from housekey.agent.sandboxes.backend import SandboxLostError
from housekey.agent.tables import files
from housekey.common.database.engine import Row, rows_of
from housekey.common.errors import HousekeyError, StateError
from housekey.common.streams import Stream
from housekey.common.times import now
from housekey.v1.files_pb2 import File

_SECONDS = 300
# For a run that is being stopped, perhaps with its replica.
_HURRIED_SECONDS = 8
_IS_WORKSPACE = files.c.state == WORKSPACE


class PodWorkspaces:
    def __init__(self, journal: Journal, store: FileStore) -> None:
        self._journal, self._store, self._database = journal, store, journal.database

    @asynccontextmanager
    async def lent(self, run: Row, line: socket.socket) -> AsyncIterator[None]:
        """Fills the workspace of the pod at the end of the line, and stores what it holds once the block is over."""
        pod = await asyncio.open_connection(sock=line)
        with closing(pod[1]):
            stored = rows_of(files, run.owner).where(_IS_WORKSPACE).filter_by(conversation_id=run.conversation_id)
            await self._fill(pod, archive := await self._database.first(stored))
            seconds = _HURRIED_SECONDS
            try:
                yield
                seconds = _SECONDS
            finally:
                await self._try_storing(run, pod, archive, seconds)

    async def remove(self, run: Row) -> None:
        its_own = files.c.conversation_id == run.conversation_id
        await self._database.write(run.owner, lambda each: mark_removed(each, run.owner, _IS_WORKSPACE, its_own))
        await self._store.sweep(files.c.owner == run.owner, its_own)

    async def _fill(self, pod: Stream, archive: Row | None) -> None:
        reader, writer = pod
        answer = b""
        with suppress(OSError):
            async with asyncio.timeout(_SECONDS):
                writer.write(b"%d\n" % (archive.size_bytes if archive else 0))
                if archive:
                    async for part in self._store.read(archive):
                        writer.write(part)
                        await writer.drain()
                answer = await reader.readline()
        if not answer:
            raise SandboxLostError("The sandbox's pod ended before it had its workspace.")
        if answer != b"done\n":
            raise StateError("This conversation's workspace cannot be unpacked; start a new conversation.")

    async def _try_storing(self, run: Row, pod: Stream, old: Row | None, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                await self._store_from(run, pod, old)
            return
        except TimeoutError:
            cause = f"It took more than {seconds} seconds."
        except (OSError, ValueError):
            cause = "The sandbox's pod did not send it."
        except HousekeyError as error:
            cause = str(error)
        await self._journal.add_event(run, progress=f"The latest changes to the workspace are lost. {cause}")

    async def _store_from(self, run: Row, pod: Stream, old: Row | None) -> None:
        reader, writer = pod
        writer.write(b"\n")
        if not (said := re.fullmatch(rb"(\d{1,15}) ([0-9a-f]{64})\n", await reader.readline())):
            raise ValueError
        size, digest = int(said[1]), said[2].decode()
        if old and old.sha256 == digest:
            await self._database.execute(run.owner, files.update().filter_by(id=old.id).values(arrival_time=now()))
            return

        async def pieces() -> AsyncIterator[bytes]:
            writer.write(b"\n")
            left = size
            while left and (piece := await reader.read(min(left, 1 << 18))):
                left -= len(piece)
                yield piece

        # Through the journal, so that a worker that has lost the run cannot replace a later attempt's.
        if size:
            async with self._store.receiving(run.owner, "The workspace", size, pieces()) as arrived:
                await self._journal.change(run, partial(self._replace, run, arrived))
        elif old:
            await self._journal.change(run, partial(self._replace, run, None))
        else:
            return
        with suppress(StateError):  # the hourly sweep comes to it
            await self._store.sweep(files.c.owner == run.owner)

    def _replace(self, run: Row, arrived: File | None, connection: Connection) -> None:
        """An owner's workspaces together get as much room as their files, and the longest unused make way."""
        mark_removed(connection, run.owner, _IS_WORKSPACE, files.c.conversation_id == run.conversation_id)
        if arrived:
            keep(connection, arrived, state=WORKSPACE, origin=WORKSPACE, conversation_id=run.conversation_id)
        total = sa.func.sum(files.c.size_bytes).over(order_by=files.c.arrival_time.desc()).label("total")
        theirs = sa.select(files.c.id, total).where(files.c.owner == run.owner, _IS_WORKSPACE).subquery()
        beyond = sa.select(theirs.c.id).where(theirs.c.total > self._store.quota_bytes)
        mark_removed(connection, run.owner, files.c.id.in_(beyond))
