"""A deleted owner's chain goes whole, so the others still verify. The operator's chain says that it went."""

import asyncio

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database import Database
from housekey.common.departures import mark_of
from housekey.common.home import FIRST_USER
from housekey.common.outbox import is_first
from housekey.sentinel import delegations, tables
from housekey.sentinel.audit import chain
from housekey.sentinel.audit.notary import Notary


async def end_delegations(database: Database, owner: str) -> None:
    is_party = (tables.delegations.c.owner == owner) | (tables.delegations.c.borrower == owner)
    await delegations.end(database, sa.select(tables.delegations).where(is_party), "ended")


async def close_chain(database: Database, notary: Notary, owner: str) -> None:
    def record(connection: Connection) -> None:
        if is_first(connection, FIRST_USER, f"recorded/{mark_of(owner)}"):
            chain.append(connection, FIRST_USER, "user", {"event": "deleted", "targets": [owner]})

    await asyncio.to_thread(notary.forget, owner)
    await database.write(FIRST_USER, record)
