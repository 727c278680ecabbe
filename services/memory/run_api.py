"""Memory as runs use it. The agent service says which run it is and what its labels are; the model never does."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Row, rows_of
from housekey.common.errors import NotFoundError, StateError
from housekey.common.rpc.messages import build, checked_text, storable, to_word
from housekey.common.rpc.server import Call, current_owner
from housekey.common.times import now
from housekey.formats.language.phrases import passages
from housekey.formats.secret_shapes import looks_secret
from housekey.memory import records
from housekey.memory.forgetting import erase_conversation
from housekey.memory.listing import topic_counts
from housekey.memory.look_alikes import look_alikes, similar_to
from housekey.memory.retrieval.embedder import Embedder
from housekey.memory.retrieval.readers import Reader
from housekey.memory.retrieval.search import RUN_PATIENCE, Search
from housekey.memory.revising import correct
from housekey.memory.saving import Draft, Saved, save
from housekey.memory.store import RecordStore, change
from housekey.memory.tables import CORE_KINDS, memories
from housekey.memory.upkeep.nightly import Nightly
from housekey.memory.upkeep.sweeping import purge_erased
from housekey.v1 import run_memory_pb2 as pb
from housekey.v1.memory_pb2 import MemoryKind, MemoryTopic
from housekey.v1.run_memory_pb2_grpc import RunMemoryServiceServicer

_MATCHES = 10
_MAX_CORE = 100
_MAX_CORRECTIONS = 200
_A_PAGE, _OF_EACH_TOPIC = 30, 12
_IN_AN_OVERVIEW = ("you", "people", "projects", "preferences", "principles", "other")


class RunMemoryApi(RunMemoryServiceServicer):
    def __init__(self, database: Database, embedder: Embedder, search: Search, nightly: Nightly) -> None:
        self._database, self._embedder, self._search, self._nightly = database, embedder, search, nightly

    async def FindForRun(self, request: pb.FindForRunRequest, context: Call) -> pb.FindForRunResponse:
        reader, core = Reader(current_owner(), request.run.conversation_id, request.automatic, request.shared_only), []
        if request.automatic:
            held = memories.select().where(reader.may_read(), memories.c.kind.in_(CORE_KINDS), memories.c.confirmed)
            # Another member's principles are not this owner's.
            held = held.where((memories.c.kind == "profile") | (memories.c.owner == reader.owner))
            core = await self._database.all(held.order_by(memories.c.time.desc()).limit(_MAX_CORE))
        matches = await self._among(reader, request.memory_ids[:_MAX_CORRECTIONS])
        matches += await self._search.find(reader, request.query, _MATCHES, rerank=not request.automatic)
        return pb.FindForRunResponse(
            core=[records.brief_message(row, reader.owner) for row in core],
            matches=[records.brief_message(row, reader.owner) for row in matches],
        )

    async def ListForRun(self, request: pb.ListForRunRequest, context: Call) -> pb.ListForRunResponse:
        reader = Reader(current_owner(), request.run.conversation_id)
        readable = memories.c.owner == reader.owner, reader.may_read()
        newest = memories.select().where(*readable).order_by(memories.c.position.desc())

        def read(connection: Connection) -> pb.ListForRunResponse:
            if request.id:
                rows = [_readable(RecordStore(connection, reader.owner), request.run, request.id, "look at")]
            elif request.topic:
                page = newest.filter_by(topic=to_word(MemoryTopic, request.topic))
                rows = list(connection.execute(page.offset(max(request.page, 0) * _A_PAGE).limit(_A_PAGE + 1)))
            else:  # an overview must not make the run untrusted
                trusted = newest.filter_by(untrusted=False, state="current").limit(_OF_EACH_TOPIC)
                rows = [row for topic in _IN_AN_OVERVIEW for row in connection.execute(trusted.filter_by(topic=topic))]
            has_more = bool(request.topic and rows[_A_PAGE:])
            return pb.ListForRunResponse(
                records=[records.with_reason(row, reader.owner) for row in rows[: -1 if has_more else None]],
                topics=[] if request.id else topic_counts(connection, *readable),
                has_more=has_more,
            )

        return await self._database.read(read)

    async def CorrectFromRun(self, request: pb.CorrectFromRunRequest, context: Call) -> pb.CorrectFromRunResponse:
        run, text = request.run, records.checked_memory(request.text)
        provenance: dict[str, object] = {"source": run.run_id}
        provenance |= {"origin": "agent", "confidence": records.CONFIDENCE["agent"]} if request.is_reworded else {}

        def store(record_store: RecordStore) -> Row:
            if (record := _readable(record_store, run, request.id, "correct")).text != request.old_text:
                raise StateError(f"{record.id} has changed meanwhile, so it was not corrected.")
            corrected, _ = correct(record_store, record, text)
            is_imported = corrected.import_key  # then later imports know it by its source
            return corrected if is_imported else record_store.update(corrected, **provenance)

        record = await change(self._database, current_owner(), store, run.run_id)
        self._nightly.wake.set()
        await self._embedder.index([record.position], RUN_PATIENCE)
        return pb.CorrectFromRunResponse()

    async def RecordReads(self, request: pb.RecordReadsRequest, context: Call) -> pb.RecordReadsResponse:
        def note(record_store: RecordStore) -> None:
            read = [request.run.run_id, (time := now()).isoformat()]
            record_store.mark_each(
                (
                    row,
                    {
                        "reads": [*row.reads, read][-records.KEPT_READS :],
                        "read_count": row.read_count + 1,
                        "use_time": time,
                    },
                )
                for row in record_store.having("id", request.memory_ids)
                if request.run.run_id not in (run_id for run_id, _ in row.reads)
            )

        await change(self._database, current_owner(), note)
        return pb.RecordReadsResponse()

    async def SaveFromRun(self, request: pb.SaveFromRunRequest, context: Call) -> pb.SaveFromRunResponse:
        run, text = request.run, records.checked_memory(request.text)
        is_clean, options = "untrusted" not in run.labels, {}
        kind, rests_on_owner = to_word(MemoryKind, request.kind), is_clean and request.rests_on_owner
        # The owner's words are trusted in any run, but not what an untrusted run's model says about them.
        # A model that names no kind sends "fact".
        if request.owner_words or rests_on_owner:
            kind = kind if is_clean and kind != "fact" else ""
        if kind:
            options["kind"] = kind
        if request.conversation_only and (is_clean or not request.owner_words):
            options["scope"] = "conversation"
        reader = Reader(current_owner(), run.conversation_id)
        similar = await similar_to(self._search, self._embedder, reader, text)

        def store(record_store: RecordStore) -> Saved:
            draft = Draft(
                text,
                origin="owner" if request.owner_words else "agent",
                source=run.run_id,
                conversation=run.conversation_id,
                untrusted=not is_clean and not request.owner_words,
                options=options,
                replaces=_readable(record_store, run, request.replaces, "replace") if request.replaces else None,
                trust_replaces=is_clean and not request.conversation_only,
                rests_on_owner=rests_on_owner,
                look_alikes=look_alikes(similar, run.conversation_id if "scope" in options else ""),
            )
            return save(record_store, draft)

        saved = await change(self._database, current_owner(), store, run.run_id)
        self._nightly.wake.set()
        await self._embedder.index([saved.record.position], RUN_PATIENCE)
        settled = [saved.record.id, *(row.id for row in saved.superseded)]
        shown = await self._among(replace(reader, automatic=True), [each.record.id for each in similar])
        return build(
            pb.SaveFromRunResponse,
            saved.record._mapping,
            superseded_ids=settled[1:],
            similar=[records.brief_message(row, reader.owner) for row in shown if row.id not in settled],
        )

    async def ListCorrections(self, request: pb.ListCorrectionsRequest, context: Call) -> pb.ListCorrectionsResponse:
        query = rows_of(memories, current_owner()).where(
            memories.c.superseded_by > "",
            memories.c.retract_time >= records.checked_time(request.since),
            memories.c.origin.not_in(["conversation", "upkeep"]),
        )

        def read(connection: Connection) -> list[pb.Correction]:
            rows = connection.execute(query.order_by(memories.c.retract_time.desc()).limit(_MAX_CORRECTIONS)).all()
            later = RecordStore(connection, owner).having("id", (row.superseded_by for row in rows))
            texts = {row.id: row.text for row in later}
            return [
                build(
                    pb.Correction,
                    {"id": row.id, "successor_id": row.superseded_by, "time": row.retract_time, "source": row.source},
                    old_text=row.text,
                    new_text=texts.get(row.superseded_by, ""),
                )
                for row in rows
            ]

        owner = current_owner()
        return pb.ListCorrectionsResponse(corrections=await self._database.read(read))

    async def _among(self, reader: Reader, memory_ids: Sequence[str]) -> list[Row]:
        """Those of the owner's that the reader may be given, newest first."""
        query = rows_of(memories, reader.owner).where(memories.c.id.in_(memory_ids), reader.may_read())
        return await self._database.all(query.order_by(memories.c.time.desc())) if memory_ids else []

    async def RecordTurns(self, request: pb.RecordTurnsRequest, context: Call) -> pb.RecordTurnsResponse:
        await change(
            self._database,
            current_owner(),
            lambda record_store: _record_turns(record_store, request),
            request.run.run_id,
        )
        self._embedder.wake.set()
        return pb.RecordTurnsResponse()

    async def EraseConversation(
        self, request: pb.EraseConversationRequest, context: Call
    ) -> pb.EraseConversationResponse:
        conversation_id = checked_text(request.conversation_id, "conversation", 100)
        await change(self._database, current_owner(), partial(erase_conversation, conversation_id))
        self._nightly.wake.set()
        await asyncio.shield(purge_erased(self._database))
        return pb.EraseConversationResponse()


def _readable(record_store: RecordStore, run: pb.RunSource, memory_id: str, purpose: str) -> Row:
    readable = Reader(record_store.owner, run.conversation_id).may_read()
    if found := record_store.where(memories.c.id == storable(memory_id), readable):
        return found[0]
    raise NotFoundError(f"There is no memory {memory_id[:100]!r} to {purpose}.")


def _record_turns(record_store: RecordStore, request: pb.RecordTurnsRequest) -> None:
    run = request.run
    if any(row.origin == "conversation" for row in record_store.having("source", [run.run_id])):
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
            (turn,) = record_store.add(common | values)
            # A reply that cites a record is built on it.
            if speaker != "owner":
                record_store.tie(turn, (row.id for row in record_store.having("id", re.findall(r"mem_\w{12}", said))))
