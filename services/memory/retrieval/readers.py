"""Who is reading, and so which records they may be given."""

from dataclasses import dataclass

import sqlalchemy as sa

from housekey.common.database.engine import Time
from housekey.common.times import now
from housekey.memory.tables import memories


def is_unexpired() -> sa.ColumnElement[bool]:
    """At the time when the statement runs."""
    return memories.c.expire_time.is_(None) | (memories.c.expire_time > sa.bindparam(None, callable_=now, type_=Time))


@dataclass(frozen=True)
class Reader:
    owner: str
    # The conversation of the run that reads. None for the owner in person.
    conversation: str | None = None
    # The run did not ask for it.
    automatic: bool = False
    # For a group chat, where what the others shared is recalled unasked too.
    shared_only: bool = False
    # Leaves out the turns of chats.
    facts_only: bool = False

    def may_read(self) -> sa.ColumnElement[bool]:
        """Every record that leaves a search passes this. `Catalog.visible_to` says the same before ranking."""
        record = memories.c
        is_own = record.owner == self.owner
        conditions = [is_unexpired(), record.state != "superseded"]
        conditions.append(is_own | ((record.scope == "shared") & (record.state == "current")))
        if self.conversation is not None:
            conditions.append((record.scope != "conversation") | (record.conversation == self.conversation))
            conditions.append(record.use != "owner-only")
        if self.facts_only:
            conditions.append((record.kind != "episode") | (record.speaker + record.conversation == ""))
        if self.shared_only:
            conditions.append((record.scope == "shared") & (record.state == "current"))
        if self.automatic:
            conditions += [~record.untrusted, record.state == "current", record.use == "automatic"]
            conditions += [] if self.shared_only else [is_own]
            # The run has its own conversation's turns in its history.
            conditions.append((record.origin != "conversation") | (record.conversation != self.conversation))
        return sa.and_(*conditions)


def upkeep_reader(owner: str) -> Reader:
    """The nightly pass reads what a clean run may be given unasked, so nothing untrusted can steer what it writes."""
    return Reader(owner, conversation="", automatic=True)
