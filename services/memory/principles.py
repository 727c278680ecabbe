"""The owner's principles, the beliefs that wait to become ones, and the themes of their notes."""

from collections.abc import Sequence

from housekey.common.database.engine import Row, rows_of
from housekey.memory.records import brief_message
from housekey.memory.retrieval.readers import is_unexpired
from housekey.memory.store import RecordStore
from housekey.memory.tables import heads, memories
from housekey.v1 import memory_pb2 as pb

_MAX_LISTED = 100
IS_THEME = (memories.c.topic == "principles") & (memories.c.kind != "principle") & (memories.c.origin == "upkeep")
IS_QUESTION = (memories.c.kind == "principle") & (memories.c.state != "superseded") & ~memories.c.confirmed
IS_PRINCIPLE = (memories.c.kind == "principle") & (memories.c.state == "current") & memories.c.confirmed
_IS_GUESS = IS_THEME | (IS_QUESTION & (memories.c.origin == "upkeep"))


def overview(record_store: RecordStore) -> pb.GetPrinciplesResponse:
    connection, owner = record_store.connection, record_store.owner
    newest = rows_of(memories, owner).where(is_unexpired()).order_by(memories.c.time.desc()).limit(_MAX_LISTED)
    groups = {
        "principles": IS_PRINCIPLE,
        "questions": IS_QUESTION,
        "themes": IS_THEME & (memories.c.state == "current"),
    }
    response = pb.GetPrinciplesResponse(
        is_learning=any(row.learns_principles for row in connection.execute(rows_of(heads, owner)))
    )
    for name, condition in groups.items():
        getattr(response, name).extend(_with_sources(record_store, connection.execute(newest.where(condition)).all()))
    return response


def _with_sources(record_store: RecordStore, records: Sequence[Row]) -> list[pb.SourcedMemory]:
    owner, links = record_store.owner, record_store.sources_of(records)
    found = record_store.having("id", (each for ids in links.values() for each in ids))
    sources = sorted((row for row in found if row.state == "current"), key=lambda row: row.time, reverse=True)
    return [
        pb.SourcedMemory(
            memory=brief_message(record, owner),
            sources=[brief_message(row, owner) for row in sources if row.id in links[record.position]],
        )
        for record in records
    ]


def guessed_since(record_store: RecordStore, record: Row) -> list[Row]:
    """The themes and the open question that may repeat it. The model read more notes than it cites."""
    if record.origin == "upkeep":
        return []
    return list(record_store.where(_IS_GUESS, memories.c.position > record.position))


def set_learning(record_store: RecordStore, is_learning: bool) -> None:
    if is_learning == record_store.head().learns_principles:
        return
    record_store.set_head(learns_principles=is_learning, themed_notes="", question_time=None)
    if is_learning:
        record_store.set_head(needs_rebuild=True)
    else:
        record_store.erase(record_store.where(_IS_GUESS))
