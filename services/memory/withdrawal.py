"""When a record stops holding, so does everything that repeats it or was built on it."""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from housekey.common.database import Row
from housekey.common.phrases import Phrases
from housekey.common.times import now
from housekey.common.words import query_terms
from housekey.memory.ledger import Ledger
from housekey.memory.retrieval import word_index

# Anything shorter, such as "tea", turns up in talk that has nothing to do with the record.
_MIN_DISTINCTIVE_BYTES = 10
_TERMS_TO_NARROW_BY = 8


def containing(ledger: Ledger, text: str) -> list[Row]:
    terms = sorted(query_terms(text), key=len, reverse=True)[:_TERMS_TO_NARROW_BY]
    if not terms:
        return []
    positions = reduce(np.intersect1d, (word_index.holders(ledger.connection, ledger.owner, term) for term in terms))
    phrase = Phrases([text])
    return [row for row in ledger.having("position", positions.tolist()) if phrase.spans(row.text)]


def echoes_of(ledger: Ledger, record: Row) -> list[Row]:
    """What Housekey kept by itself that holds the record's words: turns of chats, and sentences of pages."""
    is_distinctive = len(record.text.encode()) >= _MIN_DISTINCTIVE_BYTES
    found = [*(containing(ledger, record.text) if is_distinctive else ()), *_replies_from(ledger, record)]
    others = {row.id: row for row in found if row.id != record.id}
    return [row for row in others.values() if row.origin in ("conversation", "upkeep")]


def _replies_from(ledger: Ledger, record: Row) -> list[Row]:
    """A model may cite nothing. Given the record, it drew on it if it used a word of it that the question lacked."""
    turns = [row for row in ledger.having("source", (run for run, _ in record.reads)) if row.origin == "conversation"]
    terms = set(query_terms(record.text))
    asked = {(row.source, term) for row in turns if row.speaker == "owner" for term in query_terms(row.text)}
    return [row for row in turns if any((row.source, term) not in asked for term in terms & {*query_terms(row.text)})]


def history_of(ledger: Ledger, record: Row) -> list[Row]:
    found, latest = {record.id: record}, [record]
    while latest := [
        row for row in ledger.having("superseded_by", (each.id for each in latest)) if row.id not in found
    ]:
        found |= {row.id: row for row in latest}
    return list(found.values())[1:]


def withdraw(ledger: Ledger, sources: Sequence[Row], rebuild: bool = True) -> list[Row]:
    """Erases what was derived from the sources, at any remove, and has the rest of its sources read again."""
    gone, derived = {row.id: row for row in sources}, []
    latest: Iterable[Row] = sources
    while latest := [row for row in ledger.derived_from([each.id for each in latest]) if row.id not in gone]:
        gone |= {row.id: row for row in latest}
        derived += latest
    if rebuild and (sentences := [row for row in derived if row.origin == "upkeep"]):
        siblings = {each for ids in ledger.sources_of(sentences).values() for each in ids}
        ledger.mark((row.position for row in ledger.having("id", siblings)), upkeep="due")
        ledger.set_head(needs_rebuild=True)
    ledger.erase(derived)
    return derived


def retract(ledger: Ledger, record: Row) -> list[Row]:
    """The record's present text no longer holds. Returns what was withdrawn."""
    echoes = [row for row in echoes_of(ledger, record) if row.state != "superseded"]
    withdrawn = withdraw(ledger, [record, *echoes])
    ledger.mark((row.position for row in (record, *echoes)), retract_time=now())
    for echo in ledger.having("id", (row.id for row in echoes)):
        ledger.update(echo, state="superseded", superseded_by=record.id)
    return withdrawn


def supersede(ledger: Ledger, older: Row, successor_id: str) -> Row:
    retract(ledger, older)
    ledger.mark((row.position for row in ledger.having("conflicts_with", [older.id])), conflicts_with="")
    return ledger.update(older, state="superseded", superseded_by=successor_id, conflicts_with="")
