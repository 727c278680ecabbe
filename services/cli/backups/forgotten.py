"""Erases from a backup's databases what was forgotten after it was made. These are system queries.

Nothing here goes by a row being absent, so it is right for any backup, and does nothing to another installation's.
"""

from collections import defaultdict
from collections.abc import Iterator

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.tables import run_events
from housekey.common.database import Row
from housekey.common.statements import FORGOTTEN
from housekey.memory.ledger import Ledger
from housekey.memory.retrieval import word_index
from housekey.memory.tables import forgettings, heads
from housekey.memory.withdrawal import withdraw

_BATCH = 500


def carry_forgettings(present: Connection, copy: Connection) -> None:
    def facts(row: Row) -> tuple[object, ...]:
        return row.owner, row.memory_id, row.is_whole, row.digest

    known, owners = set(map(facts, copy.execute(forgettings.select()))), set(copy.scalars(sa.select(heads.c.owner)))
    later = defaultdict[str, list[Row]](list)
    for row in present.execute(forgettings.select()):
        if facts(row) not in known and row.owner in owners:
            later[row.owner].append(row)
    for owner, rows in later.items():
        copy.execute(
            forgettings.insert(), [{k: v for k, v in row._asdict().items() if k != "position"} for row in rows]
        )
        _forget(Ledger(present, owner), Ledger(copy, owner), {row.memory_id for row in rows})
    if later:
        word_index.compact(copy)


def _forget(present: Ledger, copy: Ledger, ids: set[str]) -> None:
    """A record that is still there has lost only a part of its text."""
    remains = {row.id: row.text for row in present.having("id", ids)}
    withdraw(copy, copy.having("id", ids - remains.keys()))
    copy.erase(copy.having("id", ids - remains.keys()))
    for row in copy.having("id", remains):
        copy.update(row, text=remains[row.id])


def _is_scrubbed(value: object) -> bool:
    return FORGOTTEN.encode() in value if isinstance(value, bytes) else FORGOTTEN in str(value)


def _same_row(table: sa.Table, row: Row) -> sa.ColumnElement[bool]:
    """A position alone may have been given out again."""
    return sa.and_(*(table.c[name] == row._mapping[name] for name in ("position", "owner", "create_time")))


def _rows(connection: Connection, query: sa.Executable) -> Iterator[Row]:
    yield from connection.execute(query.execution_options(yield_per=_BATCH))


def carry_scrubbed_texts(tables: list[sa.Table], present: Connection, copy: Connection) -> None:
    """Wherever a text now says that a part of it was forgotten, the copy gets that text."""
    scrubbed_runs = set()
    for table in (each for each in tables if "position" in each.c and "create_time" in each.c):
        for row in _rows(present, table.select()):
            if values := {name: value for name, value in row._asdict().items() if _is_scrubbed(value)}:
                copy.execute(table.update().where(_same_row(table, row)).values(values))
                scrubbed_runs |= {row.run_id} if table is run_events else set()
    # Of a reply that streamed, the first piece now holds the whole, and the others are empty.
    for run_id in scrubbed_runs:
        for row in _rows(present, run_events.select().filter_by(run_id=run_id)):
            copy.execute(run_events.update().where(_same_row(run_events, row)).values(payload=row.payload))
