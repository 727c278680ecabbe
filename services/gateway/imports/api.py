"""Has a source read, keeps the list of imports, and passes each item to the service that owns its kind."""

import asyncio
import re
from collections.abc import AsyncIterator
from itertools import groupby
from pathlib import Path, PurePosixPath

import grpc
from google.protobuf.message import Message
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Row, get_row, insert_row, rows_of, update_row
from housekey.common.errors import HousekeyError, StateError
from housekey.common.rpc.clients import Peers
from housekey.common.rpc.messages import build, checked_text, storable
from housekey.common.rpc.server import Call, current_owner
from housekey.common.rpc.statuses import as_call_error
from housekey.gateway.imports.found_keys import FoundKeys
from housekey.gateway.imports.reader_process import Reader, Readers
from housekey.gateway.tables import imports
from housekey.gateway.users.accounts import current_token, require_live_token, require_scope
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
    "memory": ("memory", "document"),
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
    def __init__(self, database: Database, peers: Peers, uploads: Path) -> None:
        self._database, self._peers, self._readers = database, peers, Readers(uploads)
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
        path = checked_text(start.source.path, "import's source", 4096)
        async with self._readers.turn_of(owner):
            earlier = await self._database.first(rows_of(imports, owner).filter_by(source=path))
            async with self._readers.start() as reader:
                await reader.send(ReaderOrder(start=start, zone=(await read_zone(self._database, owner)).key))
                while not (message := await reader.receive()).HasField("result"):
                    await require_live_token(self._database)
                    if not message.HasField("response"):
                        await reader.send(await self._answer(message, context))
                        continue
                    yield message.response
                    if message.response.HasField("wanted"):
                        await _pass_files(requests, reader)
            report, keys = message.result.report, FoundKeys(self._peers, owner, message.result)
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
        owner, response = current_owner(), pb.ImportItemsResponse()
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
        row = await self._database.write(
            owner,
            lambda each: update_row(
                each, imports, get_row(each, imports, owner, request.id, "import"), state="undoing"
            ),
        )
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
