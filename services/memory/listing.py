"""What is known, by topic."""

import asyncio

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database
from housekey.common.rpc.messages import build
from housekey.memory.store import RecordStore, change
from housekey.memory.tables import memories
from housekey.memory.topics import topic_of
from housekey.v1.memory_pb2 import TopicCount

_BATCH = 2000


def topic_counts(connection: Connection, *conditions: sa.ColumnElement[bool]) -> list[TopicCount]:
    counting = sa.select(memories.c.topic, sa.func.count().label("count")).where(memories.c.topic != "", *conditions)
    counts = [build(TopicCount, row._mapping) for row in connection.execute(counting.group_by(memories.c.topic))]
    return sorted(counts, key=lambda each: each.topic)


async def sort_older_records(database: Database) -> None:
    """Those that a version without topics stored."""

    def sort(record_store: RecordStore) -> int:
        unsorted = memories.select().filter_by(owner=record_store.owner, topic="").limit(_BATCH)
        topics = [
            {"which": row.position, "topic": topic_of(row._mapping)}
            for row in record_store.connection.execute(unsorted)
        ]
        if topics:
            record_store.connection.execute(
                memories.update().where(memories.c.position == sa.bindparam("which")), topics
            )
        return len(topics)

    # A system query: it reads only who has any.
    for row in await database.all(sa.select(memories.c.owner).filter_by(topic="").distinct()):
        while await change(database, row.owner, sort):
            pass
    await asyncio.Event().wait()  # a job that returns is started again
