"""Records in an import or an export. They are found by their words at once, and by meaning as indexing catches up."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from itertools import batched

from sqlalchemy.engine import Connection

from housekey.common.database.engine import MAX_PAGE_SIZE, Database, Row, rows_of
from housekey.common.rpc.server import Call, current_owner
from housekey.memory import following, importing, records
from housekey.memory.retrieval.embedder import Embedder
from housekey.memory.retrieval.readers import is_unexpired
from housekey.memory.store import RecordStore, change
from housekey.memory.tables import memories
from housekey.memory.upkeep.sweeping import purge_erased
from housekey.memory.withdrawal import withdraw
from housekey.v1 import transfer_pb2 as pb
from housekey.v1.imports_pb2 import ITEM_OUTCOME_ADDED, ITEM_OUTCOME_REFUSED, ITEM_OUTCOME_UNCHANGED, Item, ItemResult
from housekey.v1.memory_pb2 import ImportedMemory, ImportMemoriesRequest
from housekey.v1.transfer_pb2_grpc import TransferServiceServicer


class MemoryTransfer(TransferServiceServicer):
    def __init__(self, database: Database, embedder: Embedder) -> None:
        self._database, self._embedder = database, embedder

    async def AddItems(self, request: pb.AddItemsRequest, context: Call) -> pb.AddItemsResponse:
        owner, results = current_owner(), [ItemResult(outcome=ITEM_OUTCOME_UNCHANGED) for _ in request.items]
        given = {place: item.memory for place, item in enumerate(request.items) if item.HasField("memory")}
        # What is there already is not checked again, which makes resuming quick.
        new = await self._database.read(lambda connection: importing.unknown(RecordStore(connection, owner), given))
        for place in new:
            results[place].outcome = ITEM_OUTCOME_ADDED
        documents = {place: item.document for place, item in enumerate(request.items) if item.HasField("document")}

        folders = {place: item.folder for place, item in enumerate(request.items) if item.HasField("folder")}

        def find_gone(connection: Connection) -> dict[int, list[int]]:
            store = RecordStore(connection, owner)
            return {place: following.gone_from(store, each) for place, each in documents.items()} | {
                place: following.gone_from_folder(store, request.import_id, each) for place, each in folders.items()
            }

        gone = await self._database.read(find_gone) if documents or folders else {}
        for place, positions in gone.items():
            results[place].removed_count = len(positions)
        if request.validate_only:
            return pb.AddItemsResponse(results=results)

        batch = ImportMemoriesRequest(memories=[given[place] for place in new])
        items, problems = await asyncio.to_thread(importing.check_batch, batch)
        for problem in problems:
            results[new[problem.index]] = ItemResult(outcome=ITEM_OUTCOME_REFUSED, reason=problem.message)
        for item in items:
            item.values["import_id"] = request.import_id

        def store_all(record_store: RecordStore) -> None:
            importing.import_batch(record_store, items, list(documents.values()))
            for document in (each for each in documents.values() if each.erases):
                following.adopt(record_store, request.import_id, document)

        if items or documents:
            await change(self._database, owner, store_all)
            self._embedder.wake.set()
        for some in batched((position for place in folders for position in gone[place]), MAX_PAGE_SIZE):
            await change(self._database, owner, partial(following.erase, positions=some))
        return pb.AddItemsResponse(results=results)

    async def RemoveItems(self, request: pb.RemoveItemsRequest, context: Call) -> pb.RemoveItemsResponse:
        owner, count = current_owner(), 0
        some = rows_of(memories, owner).filter_by(import_id=request.import_id).limit(MAX_PAGE_SIZE)

        def erase_some(record_store: RecordStore) -> int:
            rows = record_store.connection.execute(some).all()
            derived = withdraw(record_store, rows)
            record_store.erase(rows)
            return len(rows) + len(derived)

        while request.import_id and (erased := await change(self._database, owner, erase_some)):
            count += erased
        await asyncio.shield(purge_erased(self._database))
        return pb.RemoveItemsResponse(removed_count=count)

    async def DumpItems(self, request: pb.DumpItemsRequest, context: Call) -> AsyncIterator[pb.DumpItemsResponse]:
        owner, token = current_owner(), "0"

        def shown(rows: list[Row], connection: Connection) -> list[Item]:
            return [
                Item(memory=ImportedMemory(memory=each))
                for each in records.whole_messages(RecordStore(connection, owner), rows)
            ]

        while token:
            rows, token = await self._database.page(rows_of(memories, owner).where(is_unexpired()), 200, token)
            yield pb.DumpItemsResponse(items=await self._database.read(partial(shown, rows)))
