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
from housekey.agent.runs.journal import ENDED, Journal
from housekey.agent.sandboxes.backend import SandboxLostError
from housekey.agent.tables import files, runs
from housekey.common.database.engine import Row, get_row, rows_of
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
        # For all of an owner's, beside their files. With no bucket, they share the database's disk.
        self._room = store.quota_bytes // 4

    @asynccontextmanager
    async def lent(self, run: Row, line: socket.socket) -> AsyncIterator[list[str]]:
        """Fills the workspace of the pod at the end of the line, and stores what it holds once the block is over.

        If that fails, the list that it yields gets a sentence for the owner.
        """
        losses: list[str] = []
        pod = await asyncio.open_connection(sock=line)
        with closing(pod[1]):
            stored = rows_of(files, run.owner).where(_IS_WORKSPACE).filter_by(conversation_id=run.conversation_id)
            if archive := await self._database.first(stored):
                await self._touch(archive)  # so that others make way before it
            await self._fill(pod, archive)
            seconds = _HURRIED_SECONDS
            try:
                yield losses
                seconds = _SECONDS
            finally:
                if cause := await self._try_storing(run, pod, archive, seconds):
                    losses.append(f"The latest changes to the workspace are lost. {cause}")
                    await self._journal.add_event(run, progress=losses[0])
                    await self._journal.update(run, was_interrupted=True)  # which tells the model, if it goes on

    async def _touch(self, archive: Row) -> bool:
        """Says whether it is still stored."""
        change = files.update().where(_IS_WORKSPACE).filter_by(id=archive.id).values(arrival_time=now())
        return bool(await self._database.execute(archive.owner, change))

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

    async def _try_storing(self, run: Row, pod: Stream, old: Row | None, seconds: float) -> str:
        """Returns why it could not."""
        try:
            async with asyncio.timeout(seconds):
                await self._store_from(run, pod, old)
        except TimeoutError:
            return f"It took more than {seconds} seconds."
        except (OSError, ValueError):
            return "The sandbox's pod did not send it."
        except HousekeyError as error:
            return str(error)
        return ""

    async def _store_from(self, run: Row, pod: Stream, old: Row | None) -> None:
        reader, writer = pod
        writer.write(b"\n")
        if not (said := re.fullmatch(rb"(\d{1,15}) ([0-9a-f]{64})\n", await reader.readline())):
            raise ValueError
        size, digest = int(said[1]), said[2].decode()
        if old and old.sha256 == digest and await self._touch(old):
            return
        if size > self._room:
            raise StateError(f"It is larger than the {self._room >> 20:,} MiB that a user's workspaces may take.")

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
        """The longest unused make way."""
        mark_removed(connection, run.owner, _IS_WORKSPACE, files.c.conversation_id == run.conversation_id)
        # One that was cancelled through another replica has been tidied up already.
        if arrived and not (run.is_passing and get_row(connection, runs, run.owner, run.id, "run").state in ENDED):
            keep(connection, arrived, state=WORKSPACE, origin=WORKSPACE, conversation_id=run.conversation_id)
        total = sa.func.sum(files.c.size_bytes).over(order_by=files.c.arrival_time.desc()).label("total")
        theirs = sa.select(files.c.id, total).where(files.c.owner == run.owner, _IS_WORKSPACE).subquery()
        beyond = sa.select(theirs.c.id).where(theirs.c.total > self._room)
        mark_removed(connection, run.owner, files.c.id.in_(beyond))
