import asyncio
from collections.abc import AsyncIterator
from functools import partial

from sqlalchemy.engine import Connection

from housekey.agent.spaces import catalog, code
from housekey.agent.spaces.sql_worker import WouldWriteError
from housekey.agent.spaces.store import DataLossError, Draft, SpaceStore
from housekey.agent.tables import space_revisions, spaces
from housekey.common.database.engine import Row, update_row
from housekey.common.errors import HousekeyError, NotFoundError, StateError
from housekey.common.rpc.messages import build, storable, to_word
from housekey.common.rpc.server import Call, current_owner
from housekey.formats.stored_files import PART_BYTES, safe_name
from housekey.v1 import spaces_pb2 as pb
from housekey.v1.spaces_pb2_grpc import SpaceServiceServicer


def _message(space: Row) -> pb.Space:
    return build(pb.Space, space._mapping, labels=catalog.labels_for_reader(space))


class SpaceApi(SpaceServiceServicer):
    def __init__(self, store: SpaceStore) -> None:
        self._store, self._database = store, store.database

    async def _own(self, named: str) -> Row:
        return await self._database.look_up(partial(catalog.find_own_space, user=current_owner(), named=named))

    async def ListSpaces(self, request: pb.ListSpacesRequest, context: Call) -> pb.ListSpacesResponse:
        query = catalog.visible_spaces(current_owner())
        rows, paging = await self._database.counted_page(query, request.page_size, request.page_token)
        return pb.ListSpacesResponse(spaces=map(_message, rows), **paging)

    async def GetSpace(self, request: pb.GetSpaceRequest, context: Call) -> pb.GetSpaceResponse:
        shown = _message(space := await self._store.find(current_owner(), request.space))
        if space.access == "own":
            shares = await self._database.look_up(partial(catalog.shares_of, space=space))
            shown.shares.extend(build(pb.SpaceShare, each._mapping) for each in shares)
        return pb.GetSpaceResponse(space=shown)

    async def PublishSpace(self, request: pb.PublishSpaceRequest, context: Call) -> pb.PublishSpaceResponse:
        name, files = code.checked_name(request.name), code.checked_files(request.files)
        draft = Draft(files, may_lose=lambda _: request.drop_data)
        try:
            return pb.PublishSpaceResponse(space=_message(await self._store.publish(current_owner(), name, draft)))
        except DataLossError as error:
            raise StateError(f"{error} --drop-data allows that.") from None

    async def QuerySpace(self, request: pb.QuerySpaceRequest, context: Call) -> pb.QuerySpaceResponse:
        space = await self._store.find(user := current_owner(), request.space)
        try:
            return pb.QuerySpaceResponse(results=await self._store.read(user, space, request.statements))
        except WouldWriteError:
            results, version = await self._store.write(user, space, request.statements)
            return pb.QuerySpaceResponse(results=results, data_version=version)

    async def GetSpaceFile(self, request: pb.GetSpaceFileRequest, context: Call) -> pb.GetSpaceFileResponse:
        user, path = current_owner(), request.path or code.INDEX

        def get(connection: Connection) -> pb.GetSpaceFileResponse:
            if (space := catalog.find_space(connection, user, request.space)).revision != request.revision:
                raise NotFoundError(f"Revision {request.revision} is not the present one of {space.name}.")
            if (content := code.built_in(path)) is None:
                if not (digest := catalog.get_revision(connection, space, space.revision).files.get(path)):
                    raise NotFoundError(f"{space.name} has no file {storable(path[:200])!r}.")
                content = catalog.get_content(connection, space, digest)
            content, media_type = code.as_served(path, content)
            return pb.GetSpaceFileResponse(content=content, media_type=media_type)

        return await self._database.read(get)

    async def ListSpaceRevisions(
        self, request: pb.ListSpaceRevisionsRequest, context: Call
    ) -> pb.ListSpaceRevisionsResponse:
        query = catalog.parts_of(space_revisions, await self._own(request.space))
        rows, paging = await self._database.counted_page(query, request.page_size, request.page_token, True)
        shown = (
            build(pb.SpaceRevision, row._mapping, files=None, has_snapshot=row.snapshot_version > 0) for row in rows
        )
        return pb.ListSpaceRevisionsResponse(revisions=shown, **paging)

    async def RevertSpace(self, request: pb.RevertSpaceRequest, context: Call) -> pb.RevertSpaceResponse:
        space = await self._own(request.space)

        def drafted(connection: Connection) -> Draft:
            old = catalog.get_revision(connection, space, request.revision)
            if old.number == space.revision:
                raise StateError(f"Revision {old.number} is the present one.")
            if request.with_data and not old.snapshot_version:
                raise StateError(f"Revision {old.number} has no snapshot, since an import brought it.")
            files, data_of = catalog.files_of(connection, space, old.number), old if request.with_data else None
            return Draft(files, old.labels, reverted_to=old.number, data_of=data_of)

        draft = await self._database.read(drafted)
        return pb.RevertSpaceResponse(space=_message(await self._store.publish(space.owner, space.name, draft)))

    async def AcceptSpace(self, request: pb.AcceptSpaceRequest, context: Call) -> pb.AcceptSpaceResponse:
        owner = current_owner()

        def accept(connection: Connection) -> None:
            if (space := catalog.find_own_space(connection, owner, request.space)).revision != request.revision:
                raise StateError(f"{space.name} is at revision {space.revision}, not {request.revision}.")
            catalog.announce(connection, update_row(connection, spaces, space, needs_isolation=False))

        await self._database.write(owner, accept)
        return pb.AcceptSpaceResponse()

    async def ShareSpace(self, request: pb.ShareSpaceRequest, context: Call) -> pb.ShareSpaceResponse:
        """The gateway has made sure that there is such a user."""
        owner, member = current_owner(), storable(request.member.strip().lower())
        if member == owner or (access := to_word(pb.SpaceAccess, request.access)) == "own":
            raise HousekeyError("A space is shared with another user, to read or to write.")

        def share(connection: Connection) -> None:
            catalog.set_share(connection, catalog.find_own_space(connection, owner, request.space), member, access)

        await self._database.write(owner, share)
        return pb.ShareSpaceResponse()

    async def DeleteSpace(self, request: pb.DeleteSpaceRequest, context: Call) -> pb.DeleteSpaceResponse:
        await self._store.delete(await self._own(request.space))
        return pb.DeleteSpaceResponse()

    async def DownloadSpace(
        self, request: pb.DownloadSpaceRequest, context: Call
    ) -> AsyncIterator[pb.DownloadSpaceResponse]:
        space, table = await self._store.find(current_owner(), request.space), request.csv_table
        name = safe_name(f"{space.name}-{table}.csv" if table else f"{space.name}.sqlite")
        async with self._store.written_out(current_owner(), space, table) as file:
            yield pb.DownloadSpaceResponse(name=name, size_bytes=file.stat().st_size)
            with file.open("rb") as opened:
                while data := await asyncio.to_thread(opened.read, PART_BYTES):
                    yield pb.DownloadSpaceResponse(data=data)
