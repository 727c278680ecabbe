"""Has a source read, keeps the list of imports, and passes each item to the service that owns its kind."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from itertools import groupby
from pathlib import PurePosixPath

import grpc
from google.protobuf.message import Message
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Row, get_row, insert_row, rows_of, update_row
from housekey.common.errors import HousekeyError, StateError
from housekey.common.rpc.messages import build, checked_text, storable
from housekey.common.rpc.server import Call, current_owner
from housekey.common.rpc.statuses import as_call_error
from housekey.common.service import Service
from housekey.formats.source_files import printable
from housekey.gateway.imports.found_keys import FoundKeys
from housekey.gateway.imports.keeping import Keeper
from housekey.gateway.imports.reader_process import Reader, Readers
from housekey.gateway.imports.steps import Step, last_read
from housekey.gateway.tables import imports
from housekey.gateway.users.accounts import current_token, require_live_token, require_scope
from housekey.user_data.source_listing import Listing
from housekey.user_data.zones import read_zone
from housekey.v1 import imports_pb2 as pb
from housekey.v1.connections_pb2 import DeleteConnectionRequest
from housekey.v1.connections_pb2_grpc import ConnectionServiceStub
from housekey.v1.import_reader_pb2 import ReaderMessage, ReaderOrder
from housekey.v1.imports_pb2_grpc import ImportServiceServicer
from housekey.v1.memory_pb2_grpc import MemoryServiceStub
from housekey.v1.routines_pb2 import GetRoutineRequest
from housekey.v1.routines_pb2_grpc import RoutineServiceStub
from housekey.v1.transfer_pb2 import AddItemsRequest, DumpItemsRequest, RemoveItemsRequest
from housekey.v1.transfer_pb2_grpc import TransferServiceStub
from housekey.v1.vocabulary_pb2 import SCOPE_ROUTINE

# In the state folder. The gateway empties it as it starts.
SCRATCH_FOLDER = "uploads"
# An undoing goes backwards through these, so that no history is ever without its labels.
_KINDS = {
    "sentinel": ("labels", "mark", "grant"),
    "agent": ("persona", "skill", "conversation", "transcript", "file_part", "space_part"),
    "memory": ("memory", "document", "folder"),
    "scheduler": ("goal", "routine", "idea", "feed_item"),
}
_SERVICE_OF = {kind: service for service, kinds in _KINDS.items() for kind in kinds}
_MAX_ITEMS = 500
_MAX_CONNECTIONS = 100
_ADDING_SECONDS, _REMOVING_SECONDS = 600, 6 * 3600
# How long a client may take for the next piece of a file, and the owner for a word on a key.
_STALLED_SECONDS, _DECIDING_SECONDS = 60, 3600


async def _next(requests: AsyncIterator[pb.ImportSourceRequest], seconds: int) -> pb.ImportSourceRequest:
    """An empty one once they have ended."""
    try:
        async with asyncio.timeout(seconds):
            return await anext(requests, pb.ImportSourceRequest())
    except TimeoutError:
        raise HousekeyError(f"The import got nothing from its client for {seconds} seconds; run it again.") from None


async def _pass_files(requests: AsyncIterator[pb.ImportSourceRequest], reader: Reader) -> None:
    while (request := await _next(requests, _STALLED_SECONDS)).HasField("chunk"):
        if not await reader.send(request):
            return
    if not request.files_sent:
        raise HousekeyError("The upload was cut short: `files_sent` must follow the chunks.")
    await reader.send(request)


def _require_open(row: Row) -> Row:
    if row.state == "undoing":
        raise StateError(f"That import is half undone; finish that first, with `housekey imports undo {row.id}`.")
    return row


def _require_plain_folder(earlier: Row | None) -> None:
    """Another agent's folder has brought records that are not its files' passages."""
    if earlier and earlier.kind not in ("markdown", "documents"):
        raise HousekeyError(f"{earlier.source} was imported as {earlier.kind}, so it cannot be brought in step.")


def _why_empty(start: pb.ImportStart, report: pb.ImportReport) -> str:
    """Empty if the source holds something, even if all of that is here already."""
    if report.counts or report.removed_count or any(each.is_movable for each in report.secrets):
        return ""
    name, causes = PurePosixPath(start.source.path).name, dict[str, str]()
    for each in [each for each in report.skipped if each.is_damage] or report.skipped:
        causes.setdefault(each.reason, f"{each.where}, line {each.line}" if each.line else each.where)
    told = [f"{where[:300]}: {reason[:300]}" for reason, where in list(causes.items())[:3]]
    if list(causes.values()) == [name]:
        return told[0]
    return " ".join([f"{name} holds nothing to import.", *told])


class ImportApi(ImportServiceServicer):
    def __init__(self, service: Service) -> None:
        self._database, self._peers = service.database, (peers := service.peers)
        self._readers = Readers(service.home.state / SCRATCH_FOLDER)
        self.keeper = Keeper(service, self._read_kept)
        self._memory = MemoryServiceStub(peers.to("memory"))
        self._services = {name: TransferServiceStub(peers.to(name)) for name in _KINDS}
        self._scheduler = RoutineServiceStub(peers.to("scheduler"))
        self._authd = ConnectionServiceStub(peers.to("authd"))

    async def ImportSource(
        self, requests: AsyncIterator[pb.ImportSourceRequest], context: Call
    ) -> AsyncIterator[pb.ImportSourceResponse]:
        owner, start = current_owner(), (await _next(requests, _STALLED_SECONDS)).start
        if not start.memory_only:
            require_scope(current_token(), "/housekey.v1.ImportService/ImportItems")
        elif start.validate_only:
            raise HousekeyError("An import of memory alone has no trial.")
        if start.in_step and (start.is_file or start.memory_only or start.workspaces or start.kind):
            raise HousekeyError("Only a folder of notes and documents can be brought in step.")
        path = checked_text(start.source.path, "import's source", 4096)
        async with self._readers.turn_of(owner):
            earlier = await self._database.first(rows_of(imports, owner).filter_by(source=path))
            order, step = ReaderOrder(), None
            if start.in_step:
                _require_plain_folder(earlier)
                known = await self._database.read(partial(last_read, owner, earlier.id if earlier else ""))
                order = (step := await asyncio.to_thread(Step, start.source, known)).order
            async with self._reader_for(owner, start, order) as reader:
                while not (message := await reader.receive()).HasField("result"):
                    await require_live_token(self._database)
                    if not message.HasField("response"):
                        await reader.send(await self._answer(message, context))
                        continue
                    yield message.response
                    if message.response.HasField("wanted"):
                        await _pass_files(requests, reader)
            report, keys = message.result.report, FoundKeys(self._peers, owner, message.result)
            if step and report.import_id:
                await self._database.write(owner, partial(step.save, owner, report.import_id, message.result))
            why_empty = "" if start.memory_only else _why_empty(start, report)
            if report.import_id and why_empty and not earlier:
                await self._database.execute(owner, imports.delete().where(imports.c.id == report.import_id))
            elif report.import_id:
                await self.FinishImport(pb.FinishImportRequest(id=report.import_id), context)
            if why_empty:
                raise HousekeyError(why_empty)
            await keys.suggest_places()
            yield pb.ImportSourceResponse(report=report)
            while report.import_id and (request := await _next(requests, _DECIDING_SECONDS)).HasField("move"):
                yield pb.ImportSourceResponse(moved=await self._move(keys, request.move, report.import_id, context))

    @asynccontextmanager
    async def _reader_for(self, owner: str, start: pb.ImportStart, order: ReaderOrder) -> AsyncIterator[Reader]:
        order.MergeFrom(ReaderOrder(start=start, zone=(await read_zone(self._database, owner)).key))
        async with self._readers.start() as reader:
            await reader.send(order)
            yield reader

    async def _read_kept(self, row: Row, listing: Listing, step: Step) -> None:
        """As ImportSource, with this process as the client. It passes the files' bytes on, and reads none."""
        async with self._readers.turn_of(row.owner), self._reader_for(row.owner, listing.start, step.order) as reader:
            while not (message := await reader.receive()).HasField("result"):
                if not (await self._database.get(imports, row.owner, row.id, "import")).is_kept:
                    raise StateError("The folder is no longer kept in step.")
                if message.HasField("create"):
                    await reader.send(build(pb.CreateImportResponse, {"import": pb.Import(id=row.id)}))
                elif message.HasField("items"):
                    await reader.send(await self._add(row.owner, message.items))
                elif message.response.HasField("wanted"):
                    answers = listing.answer(message.response.wanted)
                    while answer := await asyncio.to_thread(next, answers, None):
                        await reader.send(answer)
            await self._database.write(row.owner, partial(step.save, row.owner, row.id, message.result))

    async def KeepFolder(self, request: pb.KeepFolderRequest, context: Call) -> pb.KeepFolderResponse:
        owner = current_owner()
        source = printable(await asyncio.to_thread(self.keeper.checked_path, owner, request.path))
        if request.validate_only:
            return pb.KeepFolderResponse()

        def keep(connection: Connection) -> Row:
            values = {"is_kept": True, "vouched": request.vouched, "state": "finished"}
            if earlier := connection.execute(rows_of(imports, owner).filter_by(source=source)).first():
                _require_plain_folder(_require_open(earlier))
                return update_row(connection, imports, earlier, **values)
            return insert_row(connection, imports, owner=owner, source=source, kind="documents", **values)

        row = await self._database.write(owner, keep)
        self.keeper.wake.set()
        return build(pb.KeepFolderResponse, {"import": build(pb.Import, row._mapping)})

    async def ReleaseFolder(self, request: pb.ReleaseFolderRequest, context: Call) -> pb.ReleaseFolderResponse:
        row = await self._release(current_owner(), request.id)
        return build(pb.ReleaseFolderResponse, {"import": build(pb.Import, row._mapping)})

    async def _release(self, owner: str, import_id: str, **more: str) -> Row:
        def release(connection: Connection) -> Row:
            row = get_row(connection, imports, owner, import_id, "import")
            return update_row(connection, imports, row, is_kept=False, problem="", **more)

        row = await self._database.write(owner, release)
        await self.keeper.let_go(import_id)
        return row

    async def _answer(self, message: ReaderMessage, context: Call) -> Message:
        if message.HasField("create"):
            return await self.CreateImport(message.create, context)
        if message.HasField("items"):
            return await self.ImportItems(message.items, context)
        options = self._peers.as_owner(current_owner(), _ADDING_SECONDS)
        return await self._memory.ImportMemories(message.memories, **options)

    async def _move(self, keys: FoundKeys, move: pb.SecretMove, import_id: str, context: Call) -> pb.MovedSecret:
        await require_live_token(self._database)
        # It may have been undone while the owner was deciding.
        _require_open(await self._database.get(imports, current_owner(), import_id, "import"))
        try:
            made = await keys.move(move.name, place := move.connector.strip().lower())
        except (grpc.aio.AioRpcError, HousekeyError) as error:
            return pb.MovedSecret(problem=str(as_call_error("ImportSource", error)))
        await self.FinishImport(pb.FinishImportRequest(id=import_id, connections=[made]), context)
        return pb.MovedSecret(destination=keys.described(place))

    async def CreateImport(self, request: pb.CreateImportRequest, context: Call) -> pb.CreateImportResponse:
        owner, source = current_owner(), checked_text(request.source, "import's source", 4096)
        if not re.fullmatch(r"[a-z0-9-]{1,32}", request.kind):
            raise HousekeyError("An import's kind has up to 32 lower-case letters, digits and hyphens.")

        def create(connection: Connection) -> Row | None:
            if earlier := connection.execute(rows_of(imports, owner).filter_by(source=source)).first():
                _require_open(earlier)
            if request.validate_only:
                return earlier
            values = {"kind": request.kind, "state": "unfinished"}
            if earlier:
                return update_row(connection, imports, earlier, **values)
            return insert_row(connection, imports, owner=owner, source=source, **values)

        row = await self._database.write(owner, create)
        return build(pb.CreateImportResponse, {"import": build(pb.Import, row._mapping if row else {})}, user=owner)

    async def ImportItems(self, request: pb.ImportItemsRequest, context: Call) -> pb.ImportItemsResponse:
        return await self._add(current_owner(), request)

    async def _add(self, owner: str, request: pb.ImportItemsRequest) -> pb.ImportItemsResponse:
        response = pb.ImportItemsResponse()
        if not request.validate_only:
            _require_open(await self._database.get(imports, owner, request.import_id, "import"))
        if len(request.items) > _MAX_ITEMS:
            raise HousekeyError(f"One request may import at most {_MAX_ITEMS} items.")
        if not all(item.WhichOneof("kind") for item in request.items):
            raise HousekeyError("An item is empty, or of a kind that this Housekey does not know.")
        for service, group in groupby(request.items, lambda item: _SERVICE_OF[str(item.WhichOneof("kind"))]):
            items = [(item, await self._objection_to(item, request.validate_only)) for item in group]
            share = AddItemsRequest(import_id=request.import_id, validate_only=request.validate_only)
            share.items.extend(item for item, objection in items if not objection)
            added = await self._services[service].AddItems(share, **self._peers.as_owner(owner, _ADDING_SECONDS))
            results = iter(added.results)
            for _, objection in items:
                refusal = objection and pb.ItemResult(outcome=pb.ITEM_OUTCOME_REFUSED, reason=objection)
                response.results.append(refusal or next(results))
        return response

    async def _objection_to(self, item: pb.Item, is_trial: bool) -> str:
        """A grant must not lie in wait for a revision that its routine has yet to reach."""
        if item.grant.scope != SCOPE_ROUTINE:
            return ""
        try:
            asked = GetRoutineRequest(routine=item.grant.scope_id)
            routine = (await self._scheduler.GetRoutine(asked, **self._peers.as_owner(current_owner()))).routine
        except grpc.aio.AioRpcError as error:
            if error.code() != grpc.StatusCode.NOT_FOUND:
                raise
            return "" if is_trial else "Its routine is not here."
        is_its = (routine.id, routine.revision) == (item.grant.scope_id, item.grant.routine_revision)
        return "" if is_its else "It is for another revision of its routine than the one that is here."

    async def FinishImport(self, request: pb.FinishImportRequest, context: Call) -> pb.FinishImportResponse:
        owner = current_owner()

        def finish(connection: Connection) -> Row:
            row = _require_open(get_row(connection, imports, owner, request.id, "import"))
            connections = sorted({*row.connections, *(storable(each[:300]) for each in request.connections)})
            if len(connections) > _MAX_CONNECTIONS:
                raise HousekeyError(f"An import makes at most {_MAX_CONNECTIONS} connections.")
            return update_row(connection, imports, row, state="finished", connections=connections)

        row = await self._database.write(owner, finish)
        return build(pb.FinishImportResponse, {"import": build(pb.Import, row._mapping)})

    async def ListImports(self, request: pb.ListImportsRequest, context: Call) -> pb.ListImportsResponse:
        query = rows_of(imports, current_owner())
        rows, paging = await self._database.counted_page(query, request.page_size, request.page_token)
        return pb.ListImportsResponse(imports=[build(pb.Import, row._mapping) for row in rows], **paging)

    async def UndoImport(self, request: pb.UndoImportRequest, context: Call) -> pb.UndoImportResponse:
        owner, count = current_owner(), 0
        row = await self._release(owner, request.id, state="undoing")
        options = self._peers.as_owner(owner, _REMOVING_SECONDS)
        for service in reversed(self._services.values()):
            count += (await service.RemoveItems(RemoveItemsRequest(import_id=row.id), **options)).removed_count
        for connector, _, account in (each.partition("/") for each in row.connections):
            try:
                await self._authd.DeleteConnection(
                    DeleteConnectionRequest(connector=connector, account=account), **options
                )
                count += 1
            except grpc.aio.AioRpcError as error:
                if error.code() not in (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.INVALID_ARGUMENT):
                    raise
        await self._database.execute(owner, imports.delete().where(imports.c.id == row.id))
        return pb.UndoImportResponse(removed_count=count)

    async def ExportItems(self, request: pb.ExportItemsRequest, context: Call) -> AsyncIterator[pb.ExportItemsResponse]:
        yield pb.ExportItemsResponse(user=(owner := current_owner()))
        # Sentinel last, since a run may gain labels while its transcript is being read.
        for service in reversed(self._services.values()):
            async for dumped in service.DumpItems(DumpItemsRequest(), **self._peers.as_owner(owner, None)):
                yield pb.ExportItemsResponse(items=dumped.items)
