"""Memory as runs use it. The agent service says which run it is and what its labels are; the model never does."""

import re

from housekey.common.database import Database, Row
from housekey.common.errors import NotFoundError
from housekey.common.messages import build, storable, to_word
from housekey.common.phrases import passages
from housekey.common.rpc import Call, current_owner
from housekey.common.secret_shapes import looks_secret
from housekey.common.times import now
from housekey.memory import records
from housekey.memory.ledger import Ledger, change
from housekey.memory.retrieval.embedder import Embedder
from housekey.memory.retrieval.readers import Reader
from housekey.memory.retrieval.search import RUN_PATIENCE, Search
from housekey.memory.saving import Draft, Saved, save
from housekey.memory.tables import memories
from housekey.memory.upkeep.nightly import Nightly
from housekey.v1 import run_memory_pb2 as pb
from housekey.v1.memory_pb2 import MemoryKind
from housekey.v1.run_memory_pb2_grpc import RunMemoryServiceServicer

_MATCHES = 10
_MAX_CORE = 100


class RunMemoryApi(RunMemoryServiceServicer):
    def __init__(self, database: Database, embedder: Embedder, search: Search, nightly: Nightly) -> None:
        self._database, self._embedder, self._search, self._nightly = database, embedder, search, nightly

    async def FindForRun(self, request: pb.FindForRunRequest, context: Call) -> pb.FindForRunResponse:
        reader, core = Reader(current_owner(), request.run.conversation_id, request.automatic, request.shared_only), []
        if request.automatic:
            profile = memories.select().where(reader.may_read(), memories.c.kind == "profile", memories.c.confirmed)
            core = await self._database.all(profile.order_by(memories.c.time.desc()).limit(_MAX_CORE))
        matches = await self._search.find(reader, request.query, _MATCHES)
        return pb.FindForRunResponse(
            core=[records.brief_message(row, reader.owner) for row in core],
            matches=[records.brief_message(row, reader.owner) for row in matches],
        )

    async def RecordReads(self, request: pb.RecordReadsRequest, context: Call) -> pb.RecordReadsResponse:
        def note(ledger: Ledger) -> None:
            for row in ledger.having("id", request.memory_ids):
                if request.run.run_id not in (run_id for run_id, _ in row.reads):
                    reads = [*row.reads, [request.run.run_id, now().isoformat()]][-records.KEPT_READS :]
                    ledger.mark([row.position], reads=reads, read_count=row.read_count + 1, use_time=now())

        await change(self._database, current_owner(), note)
        return pb.RecordReadsResponse()

    async def SaveFromRun(self, request: pb.SaveFromRunRequest, context: Call) -> pb.SaveFromRunResponse:
        run, text = request.run, records.checked_memory(request.text)
        is_clean, options = "untrusted" not in run.labels, {}
        # The owner's words are trusted in any run, but what the model says about them is not.
        if not request.owner_words and (kind := to_word(MemoryKind, request.kind)):
            options["kind"] = kind
        if request.conversation_only and (is_clean or not request.owner_words):
            options["scope"] = "conversation"

        def store(ledger: Ledger) -> Saved:
            draft = Draft(
                text,
                origin="owner" if request.owner_words else "agent",
                source=run.run_id,
                conversation=run.conversation_id,
                untrusted=not is_clean and not request.owner_words,
                options=options,
                replaces=_replaced(ledger, request),
                trust_replaces=is_clean and not request.conversation_only,
            )
            return save(ledger, draft)

        saved = await change(self._database, current_owner(), store, run.run_id)
        self._nightly.wake.set()
        await self._embedder.index([saved.record.position], RUN_PATIENCE)
        return build(pb.SaveFromRunResponse, saved.record._mapping, superseded_ids=[row.id for row in saved.superseded])

    async def RecordTurns(self, request: pb.RecordTurnsRequest, context: Call) -> pb.RecordTurnsResponse:
        await change(self._database, current_owner(), lambda ledger: _record_turns(ledger, request), request.run.run_id)
        self._embedder.wake.set()
        return pb.RecordTurnsResponse()


def _replaced(ledger: Ledger, request: pb.SaveFromRunRequest) -> Row | None:
    if not request.replaces:
        return None
    readable = Reader(ledger.owner, request.run.conversation_id).may_read()
    if found := ledger.where(memories.c.id == storable(request.replaces), readable):
        return found[0]
    raise NotFoundError(f"There is no memory {request.replaces[:100]!r} to replace.")


def _record_turns(ledger: Ledger, request: pb.RecordTurnsRequest) -> None:
    run = request.run
    if any(row.origin == "conversation" for row in ledger.having("source", [run.run_id])):
        return
    common = {"kind": "episode", "origin": "conversation", "time": records.checked_time(request.time)}
    common |= {"source": run.run_id, "conversation": run.conversation_id}
    turns = (("owner", request.prompt, False), ("housekey", request.reply, "untrusted" in run.labels))
    for speaker, said, untrusted in turns:
        # Whole, since a key may span the cut between two passages.
        if looks_secret(said := storable(said[: records.MAX_TEXT])):
            return  # the reply may repeat it in a form that is not recognised
        confidence = records.UNTRUSTED_CONFIDENCE if untrusted else records.CONFIDENCE["conversation"]
        for _, text in passages(said):
            values = {"text": text, "speaker": speaker, "untrusted": untrusted, "confidence": confidence}
            (turn,) = ledger.add(common | values)
            # A reply that cites a record is built on it.
            if speaker != "owner":
                ledger.tie(turn, (row.id for row in ledger.having("id", re.findall(r"mem_\w{12}", said))))
