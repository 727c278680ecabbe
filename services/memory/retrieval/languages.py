"""Decides when an owner's records call for the multilingual model. Once they have, it stays."""

from collections.abc import Iterable

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.memory.retrieval.traits import Trait
from housekey.memory.tables import heads, memories

# Notes are counted apart from talk, which would drown them. A phrase or two in a chat is not enough.
_SHARE, _MIN_NOTES, _MIN_TURNS = 0.04, 1, 3


def is_multilingual(owner: str, connection: Connection) -> bool:
    return bool(connection.scalar(sa.select(heads.c.is_multilingual).where(heads.c.owner == owner)))


def note_languages(connection: Connection, owner: str, traits: Iterable[int]) -> None:
    """Given the traits of the records that were just written."""
    if not any(each & Trait.FOREIGN for each in traits) or is_multilingual(owner, connection):
        return
    is_talk = (memories.c.speaker != "").label("is_talk")
    foreign_count = sa.func.count().filter(memories.c.traits.bitwise_and(Trait.FOREIGN.value) > 0)
    counts = sa.select(is_talk, foreign_count, sa.func.count()).where(memories.c.owner == owner).group_by("is_talk")
    for of_talk, foreign, total in connection.execute(counts).all():
        if foreign >= max(_SHARE * total, _MIN_TURNS if of_talk else _MIN_NOTES):
            connection.execute(heads.update().where(heads.c.owner == owner).values(is_multilingual=True))
