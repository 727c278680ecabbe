"""When a record stops holding, so does everything that repeats it or was built on it."""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from housekey.common.database.engine import Row
from housekey.common.times import now
from housekey.formats.language.statements import OUTDATED, Outdated, Statement, facts_in, statements_in
from housekey.formats.language.words import query_terms
from housekey.memory.retrieval import word_index
from housekey.memory.store import RecordStore

_TERMS_TO_NARROW_BY = 8
_KEPT_OF_A_TURN = ("kind", "origin", "time", "source", "conversation", "speaker", "untrusted", "confidence", "use")


def _holding(record_store: RecordStore, terms: Iterable[str]) -> set[int]:
    longest = sorted(terms, key=len, reverse=True)[:_TERMS_TO_NARROW_BY]
    holders = [word_index.holders(record_store.connection, record_store.owner, term) for term in longest]
    return set(reduce(np.intersect1d, holders).tolist()) if holders else set()


def with_words_of(record_store: RecordStore, texts: Iterable[str], facts: Iterable[Statement]) -> list[Row]:
    """The records that hold all the terms of a text or of a fact, or a fact's rare number in a usual spelling."""
    choices = {frozenset(query_terms(text)) for text in texts}
    for fact in facts:
        choices.add(frozenset(fact.terms))
        for number in map(float, fact.rare_numbers):
            spellings = (f"{number:.0f}", f"{number:,.0f}", f"{number / 1000:g}k", f"{number / 1000:g} thousand")
            choices |= {frozenset(query_terms(each)) for each in spellings}
    return record_store.having(
        "position", {position for terms in choices for position in _holding(record_store, terms)}
    )


def turns_of(record_store: RecordStore, run_ids: Iterable[str]) -> list[Row]:
    return [row for row in record_store.having("source", run_ids) if row.origin == "conversation"]


def source_runs(records: Iterable[Row]) -> set[str]:
    """The runs in which they were saved."""
    return {row.source for row in records if row.origin in ("owner", "agent") and row.source != "owner"}


def replies_from(record_store: RecordStore, record: Row) -> list[Row]:
    """A model may cite nothing. Given the record, it drew on it if it used a word of it that the question lacked."""
    turns = turns_of(record_store, (run for run, _ in record.reads))
    terms = set(query_terms(record.text))
    asked = {(row.source, term) for row in turns if row.speaker == "owner" for term in query_terms(row.text)}
    return [row for row in turns if any((row.source, term) not in asked for term in terms & {*query_terms(row.text)})]


def history_of(record_store: RecordStore, record: Row) -> list[Row]:
    found, latest = {record.id: record}, [record]
    while latest := [
        row for row in record_store.having("superseded_by", (each.id for each in latest)) if row.id not in found
    ]:
        found |= {row.id: row for row in latest}
    return list(found.values())[1:]


def _is_same_place(row: Row, record: Row) -> bool:
    """A turn, or a sentence of a page, that the owner corrected keeps these."""
    return bool(row.speaker == record.speaker != "" and row.time == record.time) or row.title == record.title != ""


def versions_of(record_store: RecordStore, record: Row) -> list[Row]:
    """Its history, without the turns and the sentences of pages that were set aside with it."""
    return [
        row
        for row in history_of(record_store, record)
        if row.origin not in ("conversation", "upkeep") or _is_same_place(row, record)
    ]


def is_page_sentence(record: Row) -> bool:
    return bool(record.origin == "upkeep" and record.topic != "principles")


def only_cites(kind: str, confirmed: bool) -> bool:
    """A principle stands on the owner's word, so it outlasts its sources."""
    return kind == "principle" and confirmed


def derived_from(record_store: RecordStore, sources: Sequence[Row]) -> list[Row]:
    """At any remove."""
    seen, derived = {row.id for row in sources}, []
    latest: Iterable[Row] = sources
    while latest := [
        row
        for row in record_store.derived_from([each.id for each in latest])
        if row.id not in seen and not only_cites(row.kind, row.confirmed)
    ]:
        seen |= {row.id for row in latest}
        derived += latest
    return derived


def withdraw(record_store: RecordStore, sources: Sequence[Row], rebuild: bool = True) -> list[Row]:
    """Erases what was derived from the sources, and has the rest of its sources read again."""
    derived = derived_from(record_store, sources)
    if rebuild:
        rebuild_pages(record_store, derived)
    record_store.erase(derived)
    return derived


def rebuild_pages(record_store: RecordStore, leaving: Iterable[Row]) -> None:
    """Has the sources of these read again, where they are sentences of pages."""
    if sentences := list(filter(is_page_sentence, leaving)):
        siblings = {each for ids in record_store.sources_of(sentences).values() for each in ids}
        record_store.mark((row.position for row in record_store.having("id", siblings)), upkeep="due")
        record_store.set_head(needs_rebuild=True)


def echoes_of(record_store: RecordStore, record: Row, new_text: str = "") -> tuple[list[Row], dict[str, str]]:
    """The turns and the sentences of pages that say what it does, and by id their texts with that marked."""
    outdated, sources = Outdated(record.text, new_text), source_runs([record])
    found = [*with_words_of(record_store, [record.text], outdated.facts), *turns_of(record_store, sources)]
    marked = {
        row.id: text
        for row in found
        if row.origin in ("conversation", "upkeep")
        if (text := outdated.marked(row.text, row.source in sources)) != row.text
    }
    echo_ids = {*marked, *(row.id for row in replies_from(record_store, record))} - {record.id}
    return [row for row in record_store.having("id", echo_ids) if row.state != "superseded"], marked


def retract(record_store: RecordStore, record: Row, new_text: str, history_id: str) -> list[Row]:
    """The record's text no longer holds. Returns what was withdrawn.

    Its echoes are set aside, under the record that keeps the old text.
    """
    echoes, marked = echoes_of(record_store, record, new_text)
    withdrawn = withdraw(record_store, [record, *echoes])
    record_store.mark((row.position for row in (record, *echoes)), retract_time=now())
    for echo in record_store.having("id", (row.id for row in echoes)):
        record_store.update(echo, state="superseded", superseded_by=history_id)
        rest = marked.get(echo.id, "")
        # What else the owner said in that message still holds.
        if echo.speaker == "owner" and facts_in(part for part in statements_in(rest) if OUTDATED not in part):
            (copy,) = record_store.add({name: getattr(echo, name) for name in _KEPT_OF_A_TURN} | {"text": rest})
            record_store.tie(copy, [echo.id])
    return withdrawn


def supersede(record_store: RecordStore, older: Row, successor: Row | None) -> Row:
    retract(record_store, older, successor.text if successor else "", older.id)
    record_store.mark((row.position for row in record_store.having("conflicts_with", [older.id])), conflicts_with="")
    return record_store.update(
        older, state="superseded", superseded_by=successor.id if successor else "", conflicts_with=""
    )
