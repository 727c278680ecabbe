"""One run's use of spaces. Labels go with the data in both directions."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from sqlalchemy.engine import Connection

from housekey.agent.runs.journal import Journal, add_event
from housekey.agent.spaces import catalog, code
from housekey.agent.spaces.preview import Previews, Start, Trial
from housekey.agent.spaces.sql_worker import WouldWriteError
from housekey.agent.spaces.store import DataLossError, Draft, SpaceStore
from housekey.agent.tables import runs
from housekey.agent.tools.permissions import Permissions
from housekey.common.database.engine import Row, get_row
from housekey.common.errors import NotFoundError
from housekey.common.rpc.messages import storable
from housekey.common.service import Service
from housekey.v1.decisions_pb2 import LocalAction
from housekey.v1.harness_pb2 import (
    PreviewSpaceRequest,
    PreviewSpaceResponse,
    RunSpaceSqlResponse,
    SendSpaceRequest,
    SendSpaceResponse,
)
from housekey.v1.spaces_pb2 import Space, SpaceFile, SpaceStatement


async def _receive_code(requests: AsyncIterator[SendSpaceRequest]) -> tuple[str, code.Files]:
    name, files, size = code.checked_name((await anext(requests, SendSpaceRequest())).name), dict[str, bytearray](), 0
    async for request in requests:
        files.setdefault(request.piece.path[:300], bytearray()).extend(request.piece.content)
        code.require_room(len(files), size := size + len(request.piece.content))
    return name, code.checked_files(SpaceFile(path=path, content=bytes(each)) for path, each in files.items())


def _address_of(service: Service, space: Space) -> str:
    """Without `web.public_url`, only a gateway on the same machine can say where the console is."""
    noted = service.home.runtime / "web.url"
    return f"{service.settings.web.public_url or (noted.read_text() if noted.exists() else '')}/spaces/{space.id}"


def _target(space: Row) -> str:
    """Whoever shares a space chooses its name, so it must not match a rule for one of the owner's own."""
    return str(space.name) if space.access == "own" else f"{space.owner}/{space.name}"


class RunSpaces:
    def __init__(
        self, service: Service, journal: Journal, run: Row, store: SpaceStore, previews: Previews, start: Start
    ) -> None:
        self._service, self._journal, self._run, self._permissions = service, journal, run, Permissions(service, run)
        self._store, self._previews, self._start_browser = store, previews, start

    async def _take_labels(self, space: Row) -> None:
        await self._permissions.add_labels(catalog.labels_for_reader(space))

    @asynccontextmanager
    async def _reading(self, named: str, preview: str) -> AsyncIterator[Row]:
        """The run gets the labels again at the end, since someone may write meanwhile. An error can quote data too."""
        self._permissions.require_privacy()
        await self._take_labels(space := await self._store.find(self._run.owner, named))
        await self._permissions.require("space.read", [_target(space)], storable(preview))
        try:
            yield space
        finally:
            if (latest := await self._store.find(self._run.owner, space.id)).labels != space.labels:
                await self._take_labels(latest)

    @asynccontextmanager
    async def _reading_own(self, name: str, preview: str) -> AsyncIterator[Row | None]:
        """Nothing, for a name that is new."""
        self._permissions.require_privacy()
        try:
            space = await self._store.find(self._run.owner, f"{self._run.owner}/{name}")
        except NotFoundError:
            space = None
        if space is None:
            yield None
        else:
            async with self._reading(space.id, preview) as space:
                yield space

    async def _require_write(self, target: str, space: Row | None, preview: str, is_risky: bool = False) -> list[str]:
        """Returns the run's labels."""
        shares = await self._store.database.look_up(partial(catalog.shares_of, space=space)) if space else []
        local = LocalAction(
            name="space.write", targets=[target], preview=storable(preview), counts_as_write=is_risky or bool(shares)
        )
        return list((await self._permissions.require_act(local)).labels)

    async def query(self, named: str, statement: SpaceStatement) -> RunSpaceSqlResponse:
        owner, preview = self._run.owner, f"{statement.sql}\n{statement.values}".strip()
        async with self._reading(named, preview) as space:
            try:
                results = await self._store.read(owner, space, [statement])
            except WouldWriteError as write:
                catalog.require_writable(space)
                # No snapshot has the rows since the last revision, and a stranger's words could have them wiped.
                is_risky = write.may_overwrite and "untrusted" in await self._permissions.add_labels(())
                labels = await self._require_write(_target(space), space, preview, is_risky)
                results, _ = await self._store.write(owner, space, [statement], labels)
        return RunSpaceSqlResponse(results=results, name=_target(space))

    async def fetch(self, named: str) -> code.Files:
        async with self._reading(named, "Its code") as space:
            return await self._store.database.read(partial(catalog.files_of, space=space, number=space.revision))

    async def preview(self, requests: AsyncIterator[PreviewSpaceRequest]) -> PreviewSpaceResponse:
        first = await anext(requests, PreviewSpaceRequest())
        name, files = await _receive_code(each.code async for each in requests)
        trial = Trial(self._run.owner, name, files, first.script, first.is_dark)
        async with self._reading_own(name, "A copy of its data, for a preview") as space:
            return await self._previews.show(self._start_browser, trial, space)

    async def publish(self, requests: AsyncIterator[SendSpaceRequest]) -> SendSpaceResponse:
        run, (name, files) = self._run, await _receive_code(requests)
        async with self._reading_own(name, "Its tables, for a new revision") as space:
            due, _ = code.due_migrations(files, space.migrations if space else {})
            listed = [
                f"{path} ({len(content):,} bytes, {code.digest_of(content)[:32]})" for path, content in files.items()
            ]
            labels = await self._require_write(name, space, "\n".join(["Publish this code:", *listed, _shown(due)]))
            draft = Draft(files, labels, run.id)
            try:
                space = await self._store.publish(run.owner, name, draft)
            except DataLossError as error:
                preview = f"It drops {', '.join(error.losses)}.\n{_shown(error.migrations)}"
                remark = "A snapshot keeps the data as it is now, and the space's settings can bring that back."
                await self._permissions.require("space.drop", [name], storable(preview), remark)
                space = await self._store.publish(run.owner, name, replace(draft, may_lose=error.losses.__contains__))
        published = Space(id=space.id, name=space.name, revision=space.revision)
        # The owner follows the parent, and never sees a child's reply.
        task_id = run.parent_id or run.id

        def tell(connection: Connection) -> None:
            add_event(connection, get_row(connection, runs, run.owner, task_id, "run"), space=published)

        await self._journal.change(run, tell)
        self._journal.changes.send(task_id)
        return SendSpaceResponse(space=published, address=_address_of(self._service, published))


def _shown(migrations: list[tuple[str, str]]) -> str:
    return "".join(f"\n-- {path}\n{text.strip()}\n" for path, text in migrations)
