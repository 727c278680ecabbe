"""Memory as its owner uses it."""

import asyncio

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Row, rows_of
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import storable, to_word
from housekey.common.rpc.server import Call, current_owner
from housekey.common.times import now
from housekey.memory import importing, principles, records, revising
from housekey.memory.forgetting import Planner
from housekey.memory.listing import topic_counts
from housekey.memory.look_alikes import look_alikes, similar_to
from housekey.memory.retrieval.embedder import Embedder, lacks_vector_of
from housekey.memory.retrieval.readers import Reader, is_unexpired
from housekey.memory.retrieval.reindexing import IS_OUTDATED
from housekey.memory.retrieval.search import OWNER_PATIENCE, Search
from housekey.memory.saving import Draft, save
from housekey.memory.store import RecordStore, change
from housekey.memory.tables import heads, memories
from housekey.memory.upkeep.nightly import Nightly
from housekey.memory.upkeep.sweeping import purge_erased
from housekey.memory.withdrawal import versions_of
from housekey.v1 import memory_pb2 as pb
from housekey.v1.memory_pb2_grpc import MemoryServiceServicer

_MAX_RESULTS = 100
# An import is the one call that would rather wait for the model's download than go without.
_IMPORT_PATIENCE = 120
_IS_LIVE = memories.c.state != "superseded"
_VIEWS = {
    "": _IS_LIVE,
    "all": sa.true(),
    "review": revising.AWAITS_REVIEW,
    "superseded": ~_IS_LIVE & memories.c.origin.not_in(["conversation", "upkeep"]),
    "pages": _IS_LIVE & (memories.c.title != "") & (memories.c.import_key == ""),
}


class MemoryApi(MemoryServiceServicer):
    def __init__(self, database: Database, embedder: Embedder, search: Search, nightly: Nightly) -> None:
        self._database, self._embedder, self._search, self._nightly = database, embedder, search, nightly
        self._planner = Planner(database, embedder, search)

    async def CreateMemory(self, request: pb.CreateMemoryRequest, context: Call) -> pb.CreateMemoryResponse:
        owner, text, options = current_owner(), records.checked_memory(request.text), records.chosen_options(request)
        if "expire_time" in options and options["expire_time"] <= now():
            raise HousekeyError("The memory would have expired already.")
        conversation = records.checked_name(request.conversation, "conversation")
        here = conversation if options.get("scope") == "conversation" else ""
        similar = await similar_to(self._search, self._embedder, Reader(owner), text)
        draft = Draft(text, "owner", "owner", conversation, options=options, look_alikes=look_alikes(similar, here))
        saved = await change(self._database, owner, lambda record_store: save(record_store, draft))
        await self._after_change([saved.record.position])
        rival = next((each.record for each in similar if each.record.id == saved.record.conflicts_with), None)
        return pb.CreateMemoryResponse(
            memory=records.brief_message(saved.record, owner),
            merged=saved.merged,
            look_alike=records.brief_message(rival, owner) if rival else None,
        )

    async def GetMemory(self, request: pb.GetMemoryRequest, context: Call) -> pb.GetMemoryResponse:
        owner = current_owner()

        def get(connection: Connection) -> pb.GetMemoryResponse:
            # A system query, as a search is.
            theirs = sa.select(memories).where(memories.c.id == storable(request.id), memories.c.owner != owner)
            if shared := connection.execute(theirs.where(Reader(owner).may_read())).first():
                return records.with_reason(shared, owner)
            record = (record_store := RecordStore(connection, owner)).get(request.id)
            history = sorted(versions_of(record_store, record), key=lambda row: (row.time, row.position), reverse=True)
            memory, *earlier = records.whole_messages(record_store, [record, *history])
            derived = [row.id for row in record_store.derived_from([record.id])]
            return pb.GetMemoryResponse(
                memory=memory, reason=records.reason_for(record), history=earlier, derived_ids=derived
            )

        return await self._database.read(get)

    async def SearchMemories(self, request: pb.SearchMemoriesRequest, context: Call) -> pb.SearchMemoriesResponse:
        owner, limit = current_owner(), min(request.limit, _MAX_RESULTS) if request.limit > 0 else 10
        method = to_word(pb.SearchMethod, request.method)
        rows = await self._search.find(Reader(owner), request.query, limit, method, rerank=True)
        found = [records.brief_message(row, owner) for row in rows]
        return pb.SearchMemoriesResponse(memories=found, notes=await self._search.notes(owner) if not method else [])

    async def ListMemories(self, request: pb.ListMemoriesRequest, context: Call) -> pb.ListMemoriesResponse:
        owner = current_owner()
        query = rows_of(memories, owner).where(is_unexpired(), _VIEWS[to_word(pb.MemoryView, request.view)])
        for name, enum in (("topic", pb.MemoryTopic), ("use", pb.MemoryUse), ("scope", pb.MemoryScope)):
            if word := to_word(enum, getattr(request, name)):
                query = query.filter_by(**{name: word})
        rows, paging = await self._database.counted_page(
            query, request.page_size, request.page_token, request.newest_first
        )
        found = await self._database.read(
            lambda connection: records.whole_messages(RecordStore(connection, owner), rows)
        )
        return pb.ListMemoriesResponse(memories=found, **paging)

    async def CountMemories(self, request: pb.CountMemoriesRequest, context: Call) -> pb.CountMemoriesResponse:
        conditions = memories.c.owner == current_owner(), _IS_LIVE, is_unexpired()
        return pb.CountMemoriesResponse(topics=await self._database.read(lambda each: topic_counts(each, *conditions)))

    async def UpdateMemory(self, request: pb.UpdateMemoryRequest, context: Call) -> pb.UpdateMemoryResponse:
        owner, use, scope = current_owner(), to_word(pb.MemoryUse, request.use), to_word(pb.MemoryScope, request.scope)
        if scope == "conversation":
            raise HousekeyError("A memory can be kept to one conversation only when it is added.")

        def update(record_store: RecordStore) -> tuple[Row, int]:
            record = record_store.get(request.id)
            return revising.set_use(record_store, record, use or record.use, scope or record.scope)

        record, count = await change(self._database, owner, update)
        return pb.UpdateMemoryResponse(memory=records.brief_message(record, owner), restricted_count=count)

    async def CorrectMemory(self, request: pb.CorrectMemoryRequest, context: Call) -> pb.CorrectMemoryResponse:
        owner, text = current_owner(), records.checked_memory(request.text)
        record, withdrawn = await change(
            self._database,
            owner,
            lambda record_store: revising.correct(record_store, record_store.get(request.id), text),
        )
        await self._after_change([record.position])
        return pb.CorrectMemoryResponse(memory=records.brief_message(record, owner), withdrawn_count=len(withdrawn))

    async def ReviewMemory(self, request: pb.ReviewMemoryRequest, context: Call) -> pb.ReviewMemoryResponse:
        if not (answer := to_word(pb.MemoryAnswer, request.answer)):
            raise HousekeyError("The answer should be accept, reject or keep-both.")
        await change(self._database, current_owner(), lambda each: revising.review(each, each.get(request.id), answer))
        await self._after_change([])
        return pb.ReviewMemoryResponse()

    async def RestoreMemory(self, request: pb.RestoreMemoryRequest, context: Call) -> pb.RestoreMemoryResponse:
        owner = current_owner()
        record = await change(
            self._database, owner, lambda record_store: revising.restore(record_store, record_store.get(request.id))
        )
        await self._after_change([record.position])
        return pb.RestoreMemoryResponse(memory=records.brief_message(record, owner))

    async def ForgetMemory(self, request: pb.ForgetMemoryRequest, context: Call) -> pb.ForgetMemoryResponse:
        """Memory's own part. The gateway sees to the rest first."""
        plan = await self._planner.plan(current_owner(), request)
        if not request.validate_only:
            reworded = await change(self._database, current_owner(), plan.carry_out)
            await self._after_change(reworded)
            await asyncio.shield(purge_erased(self._database))
        return plan.response

    async def ImportMemories(self, request: pb.ImportMemoriesRequest, context: Call) -> pb.ImportMemoriesResponse:
        items, problems = await asyncio.to_thread(importing.check_batch, request)
        response, positions = await change(
            self._database,
            current_owner(),
            lambda record_store: importing.import_batch(record_store, items, request.documents),
        )
        await self._after_change(positions, _IMPORT_PATIENCE)
        await self._search.prepare(current_owner())
        response.problems.extend(problems)
        return response

    async def RunUpkeep(self, request: pb.RunUpkeepRequest, context: Call) -> pb.RunUpkeepResponse:
        return await self._nightly.run_pass(current_owner(), with_imports=True)

    async def GetPrinciples(self, request: pb.GetPrinciplesRequest, context: Call) -> pb.GetPrinciplesResponse:
        owner = current_owner()
        return await self._database.read(lambda connection: principles.overview(RecordStore(connection, owner)))

    async def SetPrincipleLearning(
        self, request: pb.SetPrincipleLearningRequest, context: Call
    ) -> pb.SetPrincipleLearningResponse:
        await change(self._database, current_owner(), lambda each: principles.set_learning(each, request.is_learning))
        self._nightly.wake.set()
        return pb.SetPrincipleLearningResponse()

    async def GetMemoryStatus(self, request: pb.GetMemoryStatusRequest, context: Call) -> pb.GetMemoryStatusResponse:
        owner = current_owner()
        wanted = await self._embedder.model_of(owner)
        model = (self._embedder.usual if await wanted.problem() else wanted).name
        is_behind = IS_OUTDATED | lacks_vector_of(model) if model else IS_OUTDATED
        counted = (_IS_LIVE, _VIEWS["review"], _IS_LIVE & is_behind)
        counts = sa.select(*(sa.func.count().filter(each) for each in counted))
        ((live, to_review, unindexed),) = await self._database.all(
            counts.where(memories.c.owner == owner, is_unexpired())
        )
        return pb.GetMemoryStatusResponse(
            record_count=live,
            review_count=to_review,
            embedding_model=model,
            embedding_problem=await self._embedder.problem(),
            unindexed_count=unindexed,
            search_notes=await self._search.notes(owner),
            upkeep_problem="".join(head.upkeep_problem for head in await self._database.all(rows_of(heads, owner))),
        )

    async def _after_change(self, positions: list[int], patience: float = OWNER_PATIENCE) -> None:
        self._nightly.wake.set()
        await self._embedder.index(positions, patience)
