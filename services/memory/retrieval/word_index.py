"""Which records hold a term: FTS5 on SQLite, text search on PostgreSQL.

Each term is stored behind a tag for its audience, so a lookup never touches another owner's records. Terms are
passed as quoted strings, so nothing that a user types is query syntax.
"""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import tzinfo
from functools import lru_cache

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Row
from housekey.formats.language.forms import record_forms
from housekey.formats.language.words import index_terms
from housekey.memory.retrieval.periods import Period, names_around, names_of, periods_in
from housekey.memory.tables import memories, word_index
from housekey.user_data.zones import zone_of

# Raise it when a text gets more terms or other traits: see reindexing.py. Forgetting relies on the plain terms.
VERSION = 1
_SHARED_TAG = "s"
# One string, since a common word has many thousands of holders and a row each would cost ten times as much.
_IN_POSTGRES = sa.text("SELECT string_agg(rowid::text, ' ') FROM word_index WHERE words @@ CAST(:terms AS tsquery)")
_IN_SQLITE = sa.text("SELECT group_concat(rowid, ' ') FROM word_index WHERE word_index MATCH :terms")


@lru_cache(64)
def _tag(owner: str) -> str:
    return hashlib.sha256(owner.encode()).hexdigest()[:8]


def tags_of(owner: str) -> tuple[str, str]:
    """Those under which the owner finds records."""
    return _tag(owner), _SHARED_TAG


def day_terms(periods: Iterable[Period]) -> set[str]:
    """Held by the records that tell of those days, as "yesterday" does on the day after."""
    return {f"day·{name}" for period in periods for name in names_of(period)}


def _terms_of(record: Row, zone: tzinfo) -> set[str]:
    text, day = f"{record.title} {record.text}", record.time.astimezone(zone).date()
    days = {f"day·{name}" for period in periods_in(text, day, [day.year]) for name in names_around(period)}
    return index_terms(text) | record_forms(text) | days


def is_postgres(connection: Connection) -> bool:
    return connection.dialect.name == "postgresql"


def add(connection: Connection, records: Sequence[Row]) -> None:
    rows, zones = [], {owner: zone_of(connection, owner) for owner in {record.owner for record in records}}
    for record in records:
        tag = _SHARED_TAG if record.scope == "shared" else _tag(record.owner)
        terms = " ".join(tag + term for term in _terms_of(record, zones[record.owner]))
        rows.append({"rowid": record.position, "owner": record.owner, "terms": terms})
    words: sa.ColumnElement[str] = sa.bindparam("terms", type_=sa.Text)
    if is_postgres(connection):
        words = sa.func.array_to_tsvector(sa.func.string_to_array(words, " "))
    if rows:
        connection.execute(word_index.insert().values(words=words), rows)


def remove(connection: Connection, positions: Sequence[int]) -> None:
    connection.execute(word_index.delete().where(word_index.c.rowid.in_(positions)))


def compact(connection: Connection) -> None:
    """FTS5 only marks a deleted row, and keeps its words until the index is merged."""
    if not is_postgres(connection):
        connection.exec_driver_sql("INSERT INTO word_index (word_index) VALUES ('optimize')")


def stored_terms(connection: Connection) -> sa.ScalarSelect[str]:
    """A column for a query of records: their terms with the tags, between spaces."""
    words: sa.ColumnElement[str] = word_index.c.words
    if is_postgres(connection):
        words = sa.func.array_to_string(sa.func.tsvector_to_array(words), " ")
    return sa.select(words).where(word_index.c.rowid == memories.c.position).scalar_subquery()


def holders(connection: Connection, owner: str, *terms: str) -> NDArray[np.int64]:
    """The positions of the records that hold any of the terms, among the owner's and the shared ones."""
    tagged = [tag + term for term in terms for tag in tags_of(owner)]
    if is_postgres(connection):
        query, wanted = _IN_POSTGRES, " | ".join(f"'{each}'" for each in tagged)
    else:
        query, wanted = _IN_SQLITE, " OR ".join(f'"{each}"' for each in tagged)
    return np.fromstring(connection.scalar(query, {"terms": wanted}) or "", dtype=np.int64, sep=" ")
