"""Works out what goes with a forgotten record, and erases memory's part of it."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Row
from housekey.common.rpc.messages import build
from housekey.common.rpc.server import Call, current_owner
from housekey.common.times import now
from housekey.formats.language.statements import Statement, facts_in, is_distinctive
from housekey.memory.forgettings import Forgettings
from housekey.memory.principles import guessed_since
from housekey.memory.retrieval.embedder import Embedder
from housekey.memory.retrieval.readers import Reader
from housekey.memory.retrieval.search import OWNER_PATIENCE, Search
from housekey.memory.sameness import Meanings, judge
from housekey.memory.store import RecordStore
from housekey.memory.withdrawal import (
    derived_from,
    history_of,
    rebuild_pages,
    replies_from,
    source_runs,
    turns_of,
    versions_of,
    with_words_of,
    withdraw,
)
from housekey.user_data.mentions import Finder, Holder, choose, eraser
from housekey.v1 import mentions_pb2 as pb
from housekey.v1.memory_pb2 import ForgetMemoryRequest, ForgetMemoryResponse, Mention
from housekey.v1.mentions_pb2_grpc import ForgettingServiceServicer

# For each of so many statements, so many records are found by meaning.
_SEARCHES, _RESULTS = 10, 30


@dataclass(frozen=True)
class Plan:
    # What to look for outside memory.
    query: pb.MentionQuery
    response: ForgetMemoryResponse

    def carry_out(self, record_store: RecordStore) -> list[int]:
        """Returns the positions of the records that lost a statement and stay."""
        record = record_store.get(self.response.erased_ids[0])
        mentions = [each for each in self.response.mentions if each.is_erased]
        gone, erase = record_store.having("id", self.response.erased_ids), eraser(mentions)
        cut_ids = {each.id for each in mentions} - set(self.response.erased_ids)
        withdrawn = withdraw(record_store, [*gone, *record_store.having("id", cut_ids)])
        rebuild_pages(record_store, (row for row in gone if row.id != record.id))
        record_store.erase(gone)
        cut = record_store.having("id", cut_ids)
        for row in cut:
            text, title = (erase(_holder(row), each) for each in (row.text, row.title))
            record_store.update(row, text=text, title=title, retract_time=now())

        said = [*self.query.texts, *self.query.paraphrases, *(fact.text for fact in facts_in(self.query.texts))]
        statements = [(record.id, text) for text in said]
        statements += [(each.id, each.text) for each in mentions if each.id in cut_ids]
        Forgettings(record_store).add([*gone, *withdrawn], [each for each in statements if is_distinctive(each[1])])
        return [row.position for row in cut]


class Planner(ForgettingServiceServicer):
    def __init__(self, database: Database, embedder: Embedder, search: Search) -> None:
        self._database, self._embedder, self._search = database, embedder, search

    async def PlanForgetting(self, request: pb.PlanForgettingRequest, context: Call) -> pb.PlanForgettingResponse:
        plan = await self.plan(current_owner(), request.forgetting)
        return pb.PlanForgettingResponse(query=plan.query, in_memory=plan.response)

    async def JudgeMentions(self, request: pb.JudgeMentionsRequest, context: Call) -> pb.JudgeMentionsResponse:
        meanings = Meanings(await self._embedder.encoder(OWNER_PATIENCE))
        judged = await asyncio.to_thread(lambda: judge(facts_in(request.query.texts), request.mentions, meanings))
        return pb.JudgeMentionsResponse(mentions=judged)

    async def plan(self, owner: str, request: ForgetMemoryRequest) -> Plan:
        def read_texts(connection: Connection) -> list[Statement]:
            record = (record_store := RecordStore(connection, owner)).get(request.id)
            return facts_in(row.text for row in (record, *versions_of(record_store, record)))

        facts, close = await self._database.read(read_texts), []
        meanings = Meanings(await self._embedder.encoder(OWNER_PATIENCE))
        for fact in facts[:_SEARCHES]:
            close += [row for row in await self._search.find(Reader(owner), fact.text, _RESULTS) if row.owner == owner]
        return await self._database.read(
            lambda connection: _plan(RecordStore(connection, owner), request, close, meanings)
        )


def erase_conversation(conversation_id: str, record_store: RecordStore) -> None:
    """Only ids go on record as forgotten, since the same may have been said elsewhere, and holds there."""
    if not (gone := record_store.having("conversation", [conversation_id])):
        return
    withdrawn = withdraw(record_store, gone)
    record_store.erase(gone)
    # What they superseded stays history, which the owner can restore.
    older = record_store.having("superseded_by", (row.id for row in gone))
    record_store.mark((row.position for row in older), superseded_by="")
    Forgettings(record_store).add([*gone, *withdrawn], [])


def _holder(row: Row) -> Holder:
    return Holder("memory", row.id, row.source if row.origin == "conversation" else "")


def _whole(row: Row) -> Mention:
    return build(Mention, _holder(row)._asdict(), text=row.text, is_same=True)


def _judged(
    query: pb.MentionQuery, record_store: RecordStore, close: Sequence[Row], meanings: Meanings
) -> list[Mention]:
    finder, close_ids = Finder(query), {row.id for row in close}
    by_words = with_words_of(record_store, query.texts, finder.facts)
    talk = turns_of(record_store, (run.run_id for run in query.runs))
    for row in {row.id: row for row in (*close, *by_words, *talk) if row.id not in query.memory_ids}.values():
        for text in filter(None, (row.text, row.title)):
            finder.look_at(_holder(row), text, row.id in close_ids)
    return judge(finder.facts, finder.mentions, meanings)


def _involved(record_store: RecordStore, sources: set[str], versions: Iterable[Row]) -> list[pb.InvolvedRun]:
    prompts = {run_id: "" for row in versions for run_id, _ in row.reads} | dict.fromkeys(sources, "")
    for turn in turns_of(record_store, prompts):
        prompts[turn.source] += f"{turn.text}\n" * (turn.speaker == "owner")
    return [pb.InvolvedRun(run_id=each, is_source=each in sources, prompt=prompt) for each, prompt in prompts.items()]


def _plan(record_store: RecordStore, request: ForgetMemoryRequest, close: Sequence[Row], meanings: Meanings) -> Plan:
    record = record_store.get(request.id)
    history, versions = history_of(record_store, record), [record, *versions_of(record_store, record)]
    sources = source_runs(versions) | {row.source for row in versions if row.origin == "conversation"}
    query = pb.MentionQuery(
        texts=dict.fromkeys(row.text for row in versions),
        memory_ids=[row.id for row in (record, *history)],
        runs=_involved(record_store, sources, versions),
    )
    found = _judged(query, record_store, close, meanings)
    # Where the owner said the same in another chat, its reply is as much a source as the first.
    same = record_store.having("id", (each.id for each in found if each.is_same and each.id not in request.keep_ids))
    told = {row.source for row in same if row.origin == "conversation" and row.speaker == "owner"}
    if more := (told | source_runs(same)) - sources:
        del query.runs[:]
        query.runs.extend(_involved(record_store, sources | more, versions))
        found = _judged(query, record_store, close, meanings)
    for mention in found:  # an old version goes without the one that took its place
        mention.is_same &= mention.id != record.superseded_by
    replies = {
        row.id: row for version in versions for row in replies_from(record_store, version) if row.id != record.id
    }
    drawn = [_whole(row) for row in replies.values() if row.id not in query.memory_ids]
    mentions = choose([*drawn, *(each for each in found if each.id not in replies)], request)

    erased = [each for each in mentions if each.is_erased]
    erase, touched = eraser(erased), record_store.having("id", (each.id for each in erased))
    emptied = [row for row in touched if not Statement(erase(_holder(row), row.text)).content]
    gone = [record, *history, *emptied]
    derived = derived_from(record_store, [record, *history, *touched])
    going = {row.id for row in (*gone, *derived)}
    derived += [row for row in guessed_since(record_store, record) if row.id not in going]
    unlisted = [_whole(row) for row in (*history, *derived)]
    for mention in unlisted:
        mention.is_erased = mention.is_tied = True
    derived_ids = {row.id for row in derived}
    listed = [each for each in mentions if each.id not in derived_ids]

    query.memory_ids.extend(row.id for row in (*emptied, *derived))
    query.paraphrases.extend({each.text for each in erased if each.id not in replies and facts_in([each.text])})
    response = ForgetMemoryResponse(
        texts=query.texts,
        erased_ids=[row.id for row in (*gone, *derived)],
        similar_ids=dict.fromkeys(each.id for each in listed if not each.is_erased),
        mentions=[*unlisted, *listed],
    )
    return Plan(query, response)
