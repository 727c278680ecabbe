"""A search from end to end: asks both indexes, ranks what the reader may see, and fetches the best."""

import asyncio
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache, reduce

import numpy as np
import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Query, Row
from housekey.common.errors import StateError
from housekey.common.times import now
from housekey.formats.language.detection import is_foreign
from housekey.formats.language.words import query_terms, telling_words
from housekey.memory.retrieval import ranking, word_index
from housekey.memory.retrieval.catalog import DAY, Catalog, Mask, Slots
from housekey.memory.retrieval.embedder import Embedder
from housekey.memory.retrieval.encoder import Encoder, Vector
from housekey.memory.retrieval.matching import Matcher
from housekey.memory.retrieval.models import Model
from housekey.memory.retrieval.periods import periods_in
from housekey.memory.retrieval.readers import Reader
from housekey.memory.retrieval.reranker import MAX_RERANKED, TURNS_OF_CONTEXT, Candidate, Reranker
from housekey.memory.retrieval.traits import asks_when
from housekey.memory.tables import memories
from housekey.user_data.zones import zone_of

MAX_QUERY = 2000
_OWNERS_IN_MEMORY = 16
_YEARS_OF_A_BARE_MONTH = 10
# How long a person, and a run, wait for the model's first download.
OWNER_PATIENCE, RUN_PATIENCE = 15, 2


def patience_of(reader: Reader) -> float:
    return OWNER_PATIENCE if reader.conversation is None else RUN_PATIENCE


@lru_cache(64)
def _readable_among(reader: Reader) -> Query:
    """Building the statement costs more than running it."""
    return sa.select(memories).where(memories.c.position.in_(sa.bindparam("positions")), reader.may_read())


class Search:
    def __init__(self, database: Database, embedder: Embedder, reranker: Model[Reranker] | None = None) -> None:
        self._database, self._embedder, self._reranker = database, embedder, reranker
        self._catalog_of = lru_cache(_OWNERS_IN_MEMORY)(lambda owner: Catalog(owner, embedder.models))

    def drop_catalogs(self) -> None:
        """A deleted owner leaves no head, by which the others' catalogs would learn that shared records are gone."""
        self._catalog_of.cache_clear()

    async def prepare(self, owner: str) -> Catalog:
        """Takes in what has changed, which the next search would otherwise have to wait for."""
        catalog = self._catalog_of(owner)

        def refresh(connection: Connection) -> None:
            with catalog.lock:
                catalog.refresh(connection)

        await self._database.read(refresh)
        return catalog

    async def notes(self, owner: str) -> list[str]:
        """What the owner's search has to do without for now, a sentence each."""
        if problem := await self._embedder.problem():
            return [f"Search goes by words alone: {problem}."]
        notes = []
        if problem := await (await self._embedder.model_of(owner)).problem():
            notes.append(f"Search does not yet go by meaning across languages: {problem}.")
        if self._reranker and (problem := await self._reranker.problem(is_needed=False)):
            notes.append(f"Results are not reranked: {problem}.")
        return notes

    async def find(self, reader: Reader, query: str, limit: int, method: str = "", rerank: bool = False) -> list[Row]:
        """`method` is "words" or "meaning" for one of them alone. To `rerank` takes several times as long."""
        query, catalog = query[:MAX_QUERY], await self.prepare(reader.owner)
        # An empty memory is no reason to fetch a model.
        if not len(catalog):
            return []
        encoders = {} if method == "words" else await self._encoders(catalog, reader)
        if method == "meaning" and not encoders:
            raise StateError(f"There is no search by meaning: {await self._embedder.problem()}.")
        model = self._reranker if rerank and not method else None

        def find(connection: Connection) -> tuple[list[Candidate], dict[int, Row]]:
            with catalog.lock:
                count = max(limit, MAX_RERANKED) if model else limit
                best = self._best(connection, catalog, reader, encoders, query, count, method)
            positions = {each.position for each in best}
            if model:
                positions.update(*(each.context for each in best[:MAX_RERANKED]))
            rows = connection.execute(_readable_among(reader), {"positions": list(positions)})
            return best, {row.position: row for row in rows}

        best, rows = await self._database.read(find)
        best = [each for each in best if each.position in rows]
        if model and len(best) > 1 and not await asyncio.to_thread(is_foreign, query):
            reranker = await model.get(patience_of(reader))
            if reranker:
                best = await asyncio.to_thread(reranker.reorder, query, best, rows, self._embedder.query_threads)
        return _look_alikes_newest_first([rows[each.position] for each in best[:limit]])

    async def _encoders(self, catalog: Catalog, reader: Reader) -> dict[str, Encoder]:
        """Of the models that made the catalog's vectors."""
        names = [name for name, matrix in catalog.matrices.items() if matrix] or [self._embedder.usual.name]
        found = {name: await self._embedder.models[name].get(patience_of(reader)) for name in names}
        return {name: encoder for name, encoder in found.items() if encoder}

    def _best(
        self,
        connection: Connection,
        catalog: Catalog,
        reader: Reader,
        encoders: Mapping[str, Encoder],
        query: str,
        limit: int,
        method: str,
    ) -> list[Candidate]:
        if not (visible := catalog.visible_to(reader)).any():
            return []
        names = [] if method else [term for term in query_terms(query) if term in catalog.speakers]
        # Meaning and words take about as long as each other, and both mostly outside the interpreter.
        meaning = self._embedder.query_threads.submit(_cosines, catalog, encoders, _without(names, query))
        encoder = next(iter(encoders.values()), None)
        matcher = Matcher(connection, catalog, visible, encoder.is_word if encoder else None)
        # A guess at what was meant is no ground for putting a record before a run unasked.
        holders = matcher.match(query, loosely=not method and not reader.automatic)
        by_speaker = np.zeros(len(catalog), np.bool_)
        for name in holders.keys() & names:
            holders[name] = _note_speaker(catalog, name, holders[name], by_speaker)
        is_obscure = is_noise = False
        if encoder and not any(map(len, holders.values())):
            telling = telling_words(query)
            is_obscure, is_noise = not any(map(encoder.is_word, telling)), all(map(encoder.is_noise, telling))

        def cosines() -> Vector:
            return meaning.result() * (visible & (not is_noise))

        moment = now().astimezone(zone_of(connection, reader.owner))
        last_year = datetime.fromtimestamp(float(catalog["time"].max()) * DAY, UTC).year
        periods = periods_in(query, moment.date(), range(last_year, last_year - _YEARS_OF_A_BARE_MONTH, -1))
        evidence = ranking.Evidence(
            visible=visible,
            holders=list(holders.values()),
            cosines=cosines,
            by_speaker=by_speaker,
            periods=periods,
            on_those_days=matcher.holders(word_index.day_terms(periods)),
            is_obscure=is_obscure,
            asks_when=asks_when(query),
            now=moment,
        )
        if method:
            scores = cosines() if method == "meaning" else ranking.plain_bm25(catalog, evidence)
            slots, scores = np.flatnonzero(scores > 0), scores[scores > 0]
            likeness = scores
        else:
            slots, scores, likeness = ranking.fused(catalog, evidence, unasked=reader.automatic)
        best, positions = np.flatnonzero(ranking.among_best(scores, limit)), catalog["position"][slots]
        # The newer record wins a tie.
        return [
            Candidate(int(positions[each]), scores[each], likeness[each], _context(catalog, slots[each]))
            for each in best[np.lexsort((-positions[best], -scores[best]))[:limit]]
        ]


def _cosines(catalog: Catalog, encoders: Mapping[str, Encoder], query: str) -> Vector:
    cosines = np.zeros(len(catalog), np.float32)
    for name, encoder in encoders.items():
        if (vector := encoder.encode_query(query)) is not None:
            cosines += catalog.matrices[name].cosines(vector, len(catalog))
    return cosines


def _context(catalog: Catalog, slot: int) -> list[int]:
    positions: list[int] = []
    while len(positions) < TURNS_OF_CONTEXT and catalog.before[slot] != slot:
        positions.insert(0, int(catalog["position"][slot := catalog.before[slot]]))
    return positions


def _look_alikes_newest_first(rows: list[Row]) -> list[Row]:
    """Those that wait for review together share out the places that they have won."""
    groups = {row.id: [row.id] for row in rows}
    for row in rows:
        if (theirs := groups.get(row.conflicts_with)) and theirs is not (ours := groups[row.id]):
            theirs += ours
            groups |= dict.fromkeys(ours, theirs)
    waiting, ordered = sorted(rows, key=lambda row: (row.time, row.position), reverse=True), []
    for row in rows:
        ordered.append(next(each for each in waiting if groups[each.id] is groups[row.id]))
        waiting.remove(ordered[-1])
    return ordered


def _note_speaker(catalog: Catalog, name: str, holders: Slots, by_speaker: Mask) -> Slots:
    """Marks what is by or about the person, and returns the records in which their name counts as a word.

    In a conversation that they are part of, their name is mostly a greeting.
    """
    said = reduce(np.logical_or, (catalog["speaker"] == speaker for speaker in catalog.speakers[name]))
    is_present = np.zeros(len(catalog), np.bool_)
    is_present[catalog.session.take(np.flatnonzero(said))] = True
    about = holders[~is_present[catalog.session[holders]]]
    by_speaker |= said
    by_speaker[about[catalog["thread"][about] == 0]] = True
    return about


def _without(names: list[str], query: str) -> str:
    """A speaker's name would draw the vector towards every greeting."""
    if not names:
        return query
    return re.sub(r"\w+(?:['’]s\b)?", lambda word: "" if set(query_terms(word[0])) <= set(names) else word[0], query)
