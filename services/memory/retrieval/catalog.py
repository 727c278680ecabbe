"""What ranking needs to know of one owner's records, as arrays that follow the database. It holds no text."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Row
from housekey.common.times import now
from housekey.formats.language.words import STOP_WORDS, query_terms, stems_of
from housekey.memory.retrieval.readers import Reader
from housekey.memory.retrieval.similarity import Matrix
from housekey.memory.retrieval.word_index import is_postgres, stored_terms, tags_of
from housekey.memory.tables import heads, memories, vectors

type Slots = NDArray[np.int64]
type Mask = NDArray[np.bool_]

DAY = 86_400
# A record's slot is its place in each of these.
_FIELDS = {
    "position": np.int64,
    "owner": np.int32,
    "conversation": np.int32,
    # The conversation that it is a turn of. 0 if it stands alone.
    "thread": np.int32,
    "speaker": np.int32,
    "traits": np.uint8,
    "length": np.float32,
    # These three count days since 1970.
    "time": np.float32,
    "use_time": np.float32,
    "expire_time": np.float64,
    "read_count": np.float32,
    "confidence": np.float32,
    "is_live": np.bool_,
    "is_local": np.bool_,
    "is_turn": np.bool_,
    "for_runs": np.bool_,
    "is_automatic": np.bool_,
    "is_shared": np.bool_,
}
_NEEDED = {*_FIELDS, "kind", "scope", "use", "origin", "state", "untrusted"}
_COLUMNS = [column for column in memories.c if column.name in _NEEDED]
# A system query: it reads who else shares records.
_HEADS = sa.select(heads).where((heads.c.owner == sa.bindparam("owner")) | heads.c.has_shared)
_BATCH = 2000


def _days(time: datetime) -> float:
    return time.timestamp() / DAY


class Catalog:
    def __init__(self, owner: str, models: Collection[str]) -> None:
        self.owner = owner
        self.lock = threading.Lock()
        self.fields: dict[str, NDArray[Any]] = {name: np.zeros(0, kind) for name, kind in _FIELDS.items()}
        # A record has a vector of one model. While a new model takes over, both are in use.
        self.matrices = {model: Matrix() for model in models}
        # The hashes of the terms that a record holds or once held.
        self._terms: set[int] = set()
        self._commonplace = {hash(tag + term) for tag in tags_of(owner) for term in stems_of(list(STOP_WORDS))}
        # For each slot, how many terms it was the first to use.
        self.new_terms = np.zeros(0, np.float32)
        # For each word in a speaker's name, those speakers.
        self.speakers: defaultdict[str, set[int]] = defaultdict(set)
        self._named: set[int] = set()
        self._numbers = {"": 0}
        self._seen: dict[str, tuple[int, int]] = {}
        self._link()

    def __len__(self) -> int:
        return len(self.fields["position"])

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.fields[name]

    def slots_of(self, positions: NDArray[np.int64]) -> Slots:
        """-1 for a record that is not here."""
        return self._slots.take(positions, mode="clip").astype(np.int64)

    def known(self, terms: Iterable[str]) -> list[str]:
        """Those that are worth looking up."""
        own, shared = tags_of(self.owner)
        return [term for term in terms if hash(own + term) in self._terms or hash(shared + term) in self._terms]

    def visible_to(self, reader: Reader) -> Mask:
        visible: Mask = self["is_live"] & (self["expire_time"] > _days(now()))
        if reader.facts_only:
            visible &= self["thread"] == 0
        if reader.conversation is not None:
            is_here = self["conversation"] == self._numbers.get(reader.conversation, -1)
            visible &= self["for_runs"] & (is_here | ~self["is_local"])
            if reader.shared_only:
                visible &= self["is_shared"]
            elif reader.automatic:
                visible &= self["owner"] == self._numbers.get(self.owner, -1)
            if reader.automatic:
                visible &= self["is_automatic"] & ~(is_here & self["is_turn"])
        return visible

    def refresh(self, connection: Connection) -> None:
        for head in connection.execute(_HEADS, {"owner": self.owner}).all():
            revision, removals = self._seen.get(head.owner, (0, head.removals))
            if (revision, removals) == (head.revision, head.removals):
                continue
            theirs = memories.c.owner == head.owner
            if head.owner != self.owner:
                theirs &= memories.c.scope == "shared"
            if removals != head.removals:
                self._drop_missing(head.owner, connection.scalars(sa.select(memories.c.position).where(theirs)).all())
            if revision != head.revision:
                self._load(connection, theirs & (memories.c.revision > revision), is_first=revision == 0)
            self._seen[head.owner] = head.revision, head.removals

    def _drop_missing(self, owner: str, positions: Sequence[int]) -> None:
        gone = (self["owner"] == self._number(owner)) & ~np.isin(self["position"], positions)
        self["is_live"][gone] = False
        for matrix in self.matrices.values():
            matrix.put(np.flatnonzero(gone).tolist(), [None] * int(gone.sum()))
        self._link()

    def _load(self, connection: Connection, condition: sa.ColumnElement[bool], is_first: bool) -> None:
        # pgvector sends four bytes of its own, and then the numbers with their high byte first.
        vector, kind = vectors.c.vector.label("vector"), "<f2"
        if is_postgres(connection):
            vector, kind = sa.func.substr(sa.func.halfvec_send(vectors.c.vector), 5).label("vector"), ">f2"
        query = sa.select(*_COLUMNS, stored_terms(connection).label("terms"), vectors.c.model, vector)
        query = query.outerjoin_from(memories, vectors, vectors.c.record == memories.c.position)
        if is_first:  # later, an order would make the database pass over every record
            query = query.order_by(memories.c.position)
        threads, was_live = self["thread"].copy(), self["is_live"].copy()
        for rows in connection.execute(query.where(condition).execution_options(yield_per=_BATCH)).partitions():
            slots = self.slots_of(np.array([row.position for row in rows]))
            if added := int((slots < 0).sum()):
                slots[slots < 0] = np.arange(len(self), len(self) + added)
                self.fields = {name: np.pad(values, (0, added)) for name, values in self.fields.items()}
                self.new_terms = np.pad(self.new_terms, (0, added))
            for name, values in zip(_FIELDS, zip(*map(self._describe, rows), strict=True), strict=True):
                self[name][slots] = values
            self.new_terms[slots] += [self._learn(row.terms or "") for row in rows]
            for model, matrix in self.matrices.items():
                stored = [np.frombuffer(row.vector, kind) if row.model == model else None for row in rows]
                matrix.put(slots.tolist(), stored)
        if not (np.array_equal(threads, self["thread"]) and np.array_equal(was_live, self["is_live"])):
            self._link()

    def _learn(self, terms: str) -> int:
        new = set(map(hash, terms.split())) - self._terms
        self._terms |= new
        return len(new - self._commonplace)

    def _describe(self, row: Row) -> tuple[float, ...]:
        """The values of `_FIELDS`, in their order."""
        is_own, speaker, time = row.owner == self.owner, self._number(row.speaker), _days(row.time)
        # "Who is the owner of the flat?" names no speaker.
        if speaker and speaker not in self._named and row.origin != "conversation":
            self._named.add(speaker)
            for term in query_terms(row.speaker):
                self.speakers[term].add(speaker)
        thread = ""
        if row.kind == "episode" and row.speaker + row.conversation:
            thread = f"{row.owner} said {row.conversation or int(time)}"
        return (
            row.position,
            self._number(row.owner),
            self._number(row.conversation),
            self._number(thread),
            speaker,
            row.traits,
            row.length,
            time,
            max(time, _days(row.use_time or row.time)),
            _days(row.expire_time) if row.expire_time else np.inf,
            row.read_count,
            row.confidence,
            row.state == "current" or (is_own and row.state == "proposed"),
            row.scope == "conversation",
            row.origin == "conversation",
            row.use != "owner-only",
            row.state == "current" and row.use == "automatic" and not row.untrusted,
            row.scope == "shared" and row.state == "current",
        )

    def _number(self, name: str) -> int:
        return self._numbers.setdefault(name, len(self._numbers))

    def _link(self) -> None:
        """Finds each turn's neighbours. Where there is none, a slot is its own."""
        # By position. Its last entry answers for all that lie beyond it.
        self._slots: NDArray[np.int32] = np.full(self["position"].max(initial=0) + 2, -1, np.int32)
        self._slots[self["position"]] = np.arange(len(self))
        in_order = self._slots[self._slots >= 0]
        turns = in_order[(self["is_live"] & (self["thread"] > 0))[in_order]]
        turns = turns[np.argsort(self["thread"][turns], kind="stable")]
        follows = self["thread"][turns[1:]] == self["thread"][turns[:-1]]
        self.before, self.after = np.arange(len(self)), np.arange(len(self))
        self.before[turns[1:][follows]] = turns[:-1][follows]
        self.after[turns[:-1][follows]] = turns[1:][follows]
        # Numbers the conversations from 0. A record that stands alone is a conversation to itself.
        threads = np.where(self["thread"] > 0, self["thread"], -1 - np.arange(len(self)))
        self.session = np.unique(threads, return_inverse=True)[1]
