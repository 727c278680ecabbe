"""Finds and erases, in one service's texts, what says the same as a memory that is being forgotten."""

import asyncio
import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Row, rows_of
from housekey.common.database.erasure import purge
from housekey.common.rpc.messages import build
from housekey.common.rpc.server import Call, current_owner
from housekey.formats.language.phrases import Phrases
from housekey.formats.language.statements import FORGOTTEN, Statement, cue_test, facts_in, is_distinctive, statements_in
from housekey.v1 import mentions_pb2 as pb
from housekey.v1.memory_pb2 import ForgetMemoryRequest, Mention
from housekey.v1.mentions_pb2_grpc import MentionServiceServicer

# As a run is given a record.
RECORD_LINE = re.compile(r"^\[(mem_\w+)\] \(.*", re.MULTILINE)
# Outside transcripts, this many of the latest statements are judged by meaning even if they share no word.
_JUDGED_UNSEEN = 300
_MAX_CLOSE = 20


class Holder(NamedTuple):
    """What a text is part of."""

    place: str
    id: str
    run_id: str = ""


class Change(NamedTuple):
    holder: Holder
    table: sa.Table
    row: Row
    values: dict[str, Any]


type Rewrite = Callable[[Holder, str], str]
# Passes each of an owner's texts through the function. With an id, only those of that holder.
type Walk = Callable[[Connection, str, Rewrite, str], Iterator[Change]]


class Finder:
    """Collects mentions from the texts that it is shown. Those that their words do not settle are left to be judged."""

    def __init__(self, query: pb.MentionQuery) -> None:
        self.facts, self._ids = facts_in(query.texts), set(query.memory_ids)
        texts = [*query.texts, *query.paraphrases, *(fact.text for fact in self.facts)]
        self._phrases = Phrases(filter(is_distinctive, texts))
        self._whole_texts = {text.strip().casefold() for text in query.texts}
        self._has_cue = cue_test(self.facts)
        self._values = {run.run_id: self._values_telling_in(run) for run in query.runs}
        self._found: dict[tuple[Holder, str], bool] = {}
        self._unseen_left = _JUDGED_UNSEEN
        # A transcript holds each text several times, and a routine's says the same every day.
        self._candidates = lru_cache(1024)(self._candidates_in)

    @property
    def mentions(self) -> list[Mention]:
        return [
            build(Mention, holder._asdict(), text=text, is_same=is_same)
            for (holder, text), is_same in self._found.items()
        ]

    def look_at(self, holder: Holder, text: str, is_close: bool = False) -> str:
        """Returns the text as it is. `is_close` is for one that was found by its meaning, and may share no word."""
        is_unseen = holder.place not in ("memory", "transcript") and self._unseen_left > 0
        found = self._candidates(text, self._values.get(holder.run_id), is_close or is_unseen)
        self._unseen_left -= len(found) * is_unseen
        self._found |= {(holder, part): is_same for part, is_same in found}
        return text

    def _values_telling_in(self, run: pb.InvolvedRun) -> tuple[frozenset[str], ...]:
        """A run that was given the memory drew on it where it has its value, unless the owner brought that up."""
        asked = set() if run.is_source else Statement(run.prompt).content
        return tuple(frozenset(fact.value) for fact in self.facts if fact.value - asked)

    def _candidates_in(
        self, text: str, values: tuple[frozenset[str], ...] | None, is_close: bool
    ) -> list[tuple[str, bool]]:
        if values is not None and text.strip().casefold() in self._whole_texts:
            return [(text, True)]
        found = [(line[0], True) for line in RECORD_LINE.finditer(text) if line[1] in self._ids]
        # The lines of other records are judged as those records are.
        text = RECORD_LINE.sub(lambda line: "" if line[1] in self._ids else line[0].partition(") ")[2], text)
        if spans := self._phrases.spans(text):
            found += [(text[start:end], True) for start, end in spans]
            text = self._phrases.replace(text, "\n")
        if is_close or self._has_cue(text):
            for part in map(Statement, (each for each in set(statements_in(text)) if is_close or self._has_cue(each))):
                has_value = any(value <= part.content for value in values or ())
                if has_value or any(fact.is_repeated_by(part) for fact in self.facts):
                    found.append((part.text, True))
                elif part.content and (is_close or any(fact.comes_near(part) for fact in self.facts)):
                    found.append((part.text, False))
        return found


def choose(mentions: Iterable[Mention], request: ForgetMemoryRequest) -> list[Mention]:
    """Says of each whether it is erased, and leaves out all but the first few that only come close and stay."""
    chosen, close_count = [], 0
    for mention in mentions:
        mention.is_erased = mention.id not in request.keep_ids and (mention.is_same or mention.id in request.also_ids)
        close_count += not (mention.is_same or mention.is_erased)
        if mention.is_same or mention.is_erased or close_count <= _MAX_CLOSE:
            chosen.append(mention)
    return chosen


def eraser(mentions: Iterable[Mention]) -> Rewrite:
    texts = defaultdict(list)
    for mention in mentions:
        texts[mention.id].append(mention.text)
    phrases = {holder_id: Phrases(each) for holder_id, each in texts.items()}
    return lambda holder, text: phrases[holder.id].replace(text, FORGOTTEN) if holder.id in phrases else text


@dataclass(frozen=True)
class Texts:
    """The columns of a table that may hold what the owner or a model wrote."""

    place: str
    table: sa.Table
    columns: Sequence[str]
    # The column that names the run that wrote a row.
    run_column: str = ""
    # The columns that hold JSON as text.
    encoded: Collection[str] = ()
    # A column that no two rows may share.
    unique: str = ""


def walk_tables(
    kinds: Sequence[Texts], connection: Connection, owner: str, rewrite: Rewrite, only_id: str
) -> Iterator[Change]:
    for kind in kinds:
        query = rows_of(kind.table, owner).filter_by(**{"id": only_id} if only_id else {})
        for row in connection.execute(query.order_by(kind.table.c.position.desc()).execution_options(yield_per=200)):
            holder = Holder(kind.place, row.id, row._mapping.get(kind.run_column, ""))
            values = {}
            for name in kind.columns:
                stored = json.loads(row._mapping[name]) if name in kind.encoded else row._mapping[name]
                if (clean := _rewritten(stored, partial(rewrite, holder))) != stored:
                    clean = f"{clean} ({row.id})" if name == kind.unique else clean
                    values[name] = json.dumps(clean, ensure_ascii=False) if name in kind.encoded else clean
            if values:
                yield Change(holder, kind.table, row, values)


def _rewritten(value: Any, rewrite: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_rewritten(each, rewrite) for each in value]
    if isinstance(value, dict):
        # These are parsed again.
        return {
            key: each if key in ("time", "deadline", "run_id") else _rewritten(each, rewrite)
            for key, each in value.items()
        }
    return rewrite(value) if isinstance(value, str) else value


class Mentions(MentionServiceServicer):
    def __init__(self, database: Database, walk: Walk, tables: Sequence[str]) -> None:
        self._database, self._walk, self._tables = database, walk, tables

    async def FindMentions(self, request: pb.FindMentionsRequest, context: Call) -> pb.FindMentionsResponse:
        return pb.FindMentionsResponse(mentions=await self.find(current_owner(), request.query))

    async def EraseMentions(self, request: pb.EraseMentionsRequest, context: Call) -> pb.EraseMentionsResponse:
        await self.erase(current_owner(), request.mentions)
        return pb.EraseMentionsResponse()

    async def find(self, owner: str, query: pb.MentionQuery) -> list[Mention]:
        finder = await asyncio.to_thread(Finder, query)
        await self.holders_changed_by(owner, finder.look_at)
        return finder.mentions

    async def erase(self, owner: str, mentions: Sequence[Mention]) -> None:
        if mentions:
            rewrite = await asyncio.to_thread(eraser, mentions)
            await self.rewrite(owner, rewrite, {mention.id for mention in mentions})
        else:  # an earlier call may have been cut off before its purge
            await asyncio.to_thread(self._database.empty_log)

    async def holders_changed_by(self, owner: str, rewrite: Rewrite) -> list[str]:
        """Changes nothing."""
        return await self._database.read(
            lambda connection: sorted({each.holder.id for each in self._walk(connection, owner, rewrite, "")})
        )

    async def rewrite(self, owner: str, rewrite: Rewrite, holder_ids: Iterable[str]) -> None:
        """A holder at a time, so that other writes need not wait. The old texts leave the disk too."""

        def rewrite_one(holder_id: str, connection: Connection) -> None:
            for _, table, row, values in list(self._walk(connection, owner, rewrite, holder_id)):
                connection.execute(table.update().where(table.c.position == row.position).values(values))

        async def rewrite_all() -> None:
            for holder_id in filter(None, holder_ids):
                await self._database.write(owner, partial(rewrite_one, holder_id))
            await purge(self._database, self._tables)

        await asyncio.shield(rewrite_all())


def mentions_in_tables(database: Database, *kinds: Texts) -> Mentions:
    return Mentions(database, partial(walk_tables, kinds), [kind.table.name for kind in kinds])
