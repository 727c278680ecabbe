"""Reads the runs that are due. These are system queries, since the queue crosses owners.

Each goes through a partial index, has a limit, and reads no prompt. So a look at the queue takes no longer with the
number of owners who wait, or with the number of their runs.
"""

from collections.abc import Iterator, Mapping
from itertools import chain, groupby, islice

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.tables import IS_CLAIMED, IS_DUE, IS_DUE_CHAT, IS_DUE_ROUTINE, IS_UNEXPLAINED, runs
from housekey.common.database.engine import Query, Row, count_rows

MAX_COUNTED, UNEXPLAINED_AT_ONCE, OWNERS_AT_ONCE = 1000, 200, 20

# The conditions name no table, so in a subquery they speak of this one.
_other = runs.alias()
_is_beside = _other.c.conversation_id == runs.c.conversation_id
_earliest_due = sa.select(_other.c.position).where(sa.text(IS_DUE), _is_beside)
_earliest_due = _earliest_due.order_by(_other.c.conversation_id, _other.c.position).limit(1)
_IS_BEHIND = sa.case(
    (runs.c.conversation_id.in_(sa.select(_other.c.conversation_id).where(sa.text(IS_CLAIMED))), sa.true()),
    else_=runs.c.position != _earliest_due.scalar_subquery(),
)

_COLUMNS = sa.select(runs.c.id, runs.c.owner, runs.c.conversation_id, runs.c.routine_id, runs.c.wait_reason)
_FIRST_IN_LINE = {
    kind: _COLUMNS.where(sa.text(is_of_kind), ~_IS_BEHIND).order_by(runs.c.owner, runs.c.position).limit(OWNERS_AT_ONCE)
    for kind, is_of_kind in (("chat", IS_DUE_CHAT), ("routine", IS_DUE_ROUTINE))
}
_UNEXPLAINED = (
    _COLUMNS.add_columns(_IS_BEHIND.label("is_behind"))
    .where(sa.text(IS_UNEXPLAINED))
    .order_by(runs.c.owner.desc(), runs.c.position.desc())
    .limit(UNEXPLAINED_AT_ONCE)
)
_COUNTED = sa.select(runs.c.position).where(sa.text(IS_DUE)).order_by(runs.c.conversation_id)


def first_in_line(last_served: Mapping[str, str], busy_count: int, connection: Connection) -> list[Row]:
    """Each owner's oldest chat and oldest routine that no other run of its conversation keeps waiting.

    `last_served` has an owner, or "", for each kind that is wanted. Of many owners it reads those who come after that
    one, in a circle. They are more than the `busy_count` who have a place here, so that those cannot hide the rest.
    """
    _keep_to_indexes(connection)
    found = []
    for kind, last in last_served.items():
        query = _FIRST_IN_LINE[kind]
        halves = [query.where(runs.c.owner > last), query.where(runs.c.owner <= last)] if last else [query]
        circle = chain.from_iterable(_by_owner(connection, half, is_descending=False) for half in halves)
        found += [rows[0] for rows in islice(circle, OWNERS_AT_ONCE + busy_count)]
    return found


def unexplained(connection: Connection) -> list[Row]:
    """Some owners' newest runs that have not said why they wait. The older ones are the likelier to start soon."""
    _keep_to_indexes(connection)
    return list(chain(*islice(_by_owner(connection, _UNEXPLAINED, is_descending=True), OWNERS_AT_ONCE)))


def count(connection: Connection, most: int = MAX_COUNTED) -> int:
    return count_rows(connection, _COUNTED.limit(most))


def _keep_to_indexes(connection: Connection) -> None:
    """PostgreSQL's statistics are from before a rush, so it expects a short queue, and would read and sort it all."""
    if connection.dialect.name == "postgresql":
        connection.execute(
            sa.select(*(sa.func.set_config(f"enable_{way}", "off", True) for way in ("sort", "seqscan")))
        )


def _by_owner(connection: Connection, query: Query, is_descending: bool) -> Iterator[list[Row]]:
    """Runs the query again from the next owner on, which skips all that is left of the last one."""
    rows = connection.execute(query).all()
    while rows:
        yield from (list(theirs) for _, theirs in groupby(rows, lambda row: row.owner))
        is_further = runs.c.owner < rows[-1].owner if is_descending else runs.c.owner > rows[-1].owner
        rows = connection.execute(query.where(is_further)).all()
