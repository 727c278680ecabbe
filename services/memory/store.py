"""Every change to records goes through here, so that the indexes and the events cannot fall out of step with them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import batched
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.bus.outbox import emit
from housekey.common.database.engine import Database, Row, insert_row, new_id, rows_of, update_row
from housekey.common.errors import NotFoundError
from housekey.common.rpc.messages import build
from housekey.common.times import now
from housekey.memory.retrieval import word_index
from housekey.memory.retrieval.languages import note_languages
from housekey.memory.retrieval.readers import is_unexpired
from housekey.memory.retrieval.traits import traits_of
from housekey.memory.tables import derivations, heads, memories, statement_keys, vectors
from housekey.memory.topics import topic_of
from housekey.memory.wording import keys_of
from housekey.v1.events_pb2 import MemoryChanged

# A query takes only so many values.
_CHUNK = 500
_WORDING = ("text", "title", "speaker")
_BLANK: dict[str, Any] = {
    **{column.name: "" for column in memories.c if isinstance(column.type, sa.Text)},
    **{column.name: None for column in memories.c if column.nullable},
    "kind": "fact",
    "scope": "user",
    "use": "automatic",
    "state": "current",
    "upkeep": "due",
    "untrusted": False,
    "confirmed": False,
    "read_count": 0,
    "reads": [],
}


def _about_text(text: str) -> dict[str, Any]:
    length = max(len(text.encode()) // 6, 1)
    return {"traits": traits_of(text), "length": length, "embedded_with": "", "index_version": word_index.VERSION}


class RecordStore:
    """One owner's records, within one transaction."""

    def __init__(self, connection: Connection, owner: str) -> None:
        self.connection, self.owner = connection, owner
        self._changes: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def get(self, memory_id: str) -> Row:
        found = self.where(memories.c.id == memory_id.strip().replace("\0", ""), is_unexpired())
        if not found:
            raise NotFoundError(f"There is no memory {memory_id[:100]!r}.")
        return found[0]

    def where(self, *conditions: sa.ColumnElement[bool]) -> list[Row]:
        return list(self.connection.execute(rows_of(memories, self.owner).where(*conditions)))

    def having(self, column: str, values: Iterable[object]) -> list[Row]:
        return [row for chunk in batched(set(values), _CHUNK) for row in self.where(memories.c[column].in_(chunk))]

    def derived_from(self, source_ids: Iterable[str]) -> list[Row]:
        links = sa.select(derivations.c.record).where(derivations.c.owner == self.owner)
        chunks = (links.where(derivations.c.source_id.in_(chunk)) for chunk in batched(source_ids, _CHUNK))
        return self.having("position", [position for chunk in chunks for position in self.connection.scalars(chunk)])

    def sources_of(self, records: Iterable[Row]) -> defaultdict[int, list[str]]:
        """By position."""
        sources: defaultdict[int, list[str]] = defaultdict(list)
        for chunk in batched((record.position for record in records), _CHUNK):
            links = sa.select(derivations).where(derivations.c.record.in_(chunk)).order_by(derivations.c.source_id)
            for link in self.connection.execute(links):
                sources[link.record].append(link.source_id)
        return sources

    def add(self, *records: Mapping[str, Any]) -> list[Row]:
        if not records:
            return []
        given = {"owner": self.owner, "revision": self._revision}
        values = [
            _BLANK
            | {"id": new_id("mem"), "time": now(), "create_time": now(), **each}
            | _about_text(each["text"])
            | given
            for each in records
        ]
        values = [each | {"topic": topic_of(each)} for each in values]
        added = {row.id: row for row in self.connection.execute(memories.insert().returning(memories), values)}
        rows = [added[each["id"]] for each in values]
        self._index(rows)
        for row in rows:
            self._changes[{"current": "added"}.get(row.state, row.state)][row.id] = None
        return rows

    def update(self, record: Row, **values: Any) -> Row:
        is_reworded = any(name in values and values[name] != getattr(record, name) for name in _WORDING)
        if is_reworded:
            values |= _about_text(values.get("text", record.text))
            self.connection.execute(vectors.delete().where(vectors.c.record == record.position))
        values["topic"] = topic_of({**record._mapping, **values})
        row = update_row(self.connection, memories, record, revision=self._revision, **values)
        if is_reworded or (row.scope, row.kind, row.time) != (record.scope, record.kind, record.time):
            word_index.remove(self.connection, [row.position])
            self.connection.execute(statement_keys.delete().where(statement_keys.c.record == row.position))
            self._index([row])
        if record.scope == "shared" != row.scope:
            self.set_head(removals=heads.c.removals + 1)
        self._changes["superseded" if row.state == "superseded" else "updated"][row.id] = None
        return row

    def mark(self, positions: Iterable[int], **values: Any) -> None:
        """Bookkeeping, which is not announced."""
        for chunk in batched(positions, _CHUNK):
            these = memories.update().where(memories.c.owner == self.owner, memories.c.position.in_(chunk))
            self.connection.execute(these.values(revision=self._revision, **values))

    def mark_each(self, changes: Iterable[tuple[Row, dict[str, Any]]]) -> None:
        """As `mark`, with other values of the same columns for each."""
        if rows := [values | {"at": record.position, "revision": self._revision} for record, values in changes]:
            its = memories.c.owner == self.owner, memories.c.position == sa.bindparam("at")
            self.connection.execute(memories.update().where(*its), rows)

    def tie(self, record: Row, source_ids: Iterable[str]) -> None:
        """Says what the record is derived from, in place of what was said before."""
        self.connection.execute(derivations.delete().where(derivations.c.record == record.position))
        if links := [{"record": record.position, "owner": self.owner, "source_id": each} for each in set(source_ids)]:
            self.connection.execute(derivations.insert(), links)

    def erase(self, records: Iterable[Row]) -> None:
        for chunk in batched(records, _CHUNK):
            positions, ids = [each.position for each in chunk], [each.id for each in chunk]
            word_index.remove(self.connection, positions)
            self.connection.execute(memories.delete().where(memories.c.position.in_(positions)))
            self.mark([each.position for each in self.having("conflicts_with", ids)], conflicts_with="")
            self.set_head(removals=heads.c.removals + 1)
            self._changes["erased"].update(dict.fromkeys(ids))

    def head(self) -> Row:
        head = self.connection.execute(rows_of(heads, self.owner)).first()
        return head or insert_row(self.connection, heads, owner=self.owner)

    def set_head(self, **values: Any) -> Row:
        return update_row(self.connection, heads, self.head(), **values)

    def announce(self, run_id: str = "") -> None:
        for change, ids in self._changes.items():
            for chunk in batched(ids, _CHUNK):
                emit(
                    self.connection,
                    self.owner,
                    memory_changed=build(MemoryChanged, {}, change=change, memory_ids=chunk, run_id=run_id),
                )

    @cached_property
    def _revision(self) -> int:
        return int(self.set_head(revision=heads.c.revision + 1).revision)

    def _index(self, rows: Sequence[Row]) -> None:
        word_index.add(self.connection, rows)
        note_languages(self.connection, self.owner, (row.traits for row in rows))
        # Talk and documents are kept as they are: they do not merge.
        keys = [
            {"record": row.position, "owner": self.owner, "key": key}
            for row in rows
            if row.kind != "episode" and not row.title
            for key in keys_of(row.text)
        ]
        if keys:
            self.connection.execute(statement_keys.insert(), keys)
        if any(row.scope == "shared" for row in rows):
            self.set_head(has_shared=True)


async def change[T](database: Database, owner: str, work: Callable[[RecordStore], T], run_id: str = "") -> T:
    def run(connection: Connection) -> T:
        record_store = RecordStore(connection, owner)
        result = work(record_store)
        record_store.announce(run_id)
        return result

    return await database.write(owner, run)
