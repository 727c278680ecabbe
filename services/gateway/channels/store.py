"""What a channel's app keeps, such as its keys. It is in the database, so that any replica can take the channel on."""

import asyncio
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.chat_apps.interface import Entry, Paired
from housekey.common.database.engine import Database, Row, insert_row, rows_of
from housekey.common.errors import StateError
from housekey.common.times import now
from housekey.gateway.tables import channel_entries, channels, pairing_codes, pairings


class ChannelStore:
    def __init__(self, database: Database, channel: Row) -> None:
        self._database, self._channel, self.lock = database, channel, asyncio.Lock()

    async def get(self, name: str) -> Any:
        return (await self.get_all([name])).get(name)

    async def get_all(self, names: Sequence[str]) -> dict[str, Any]:
        query = rows_of(channel_entries, self._channel.owner).filter_by(channel_id=self._channel.id)
        return {row.name: row.value for row in await self._database.all(query.where(channel_entries.c.name.in_(names)))}

    async def put(self, *entries: Entry) -> None:
        channel, table = self._channel, channel_entries

        def put(connection: Connection) -> None:
            # Two replicas that both stepped a ratchet would use one key twice.
            held = sa.select(channels.c.id).filter_by(id=channel.id, holder=channel.holder).with_for_update()
            if not connection.execute(held).first():
                raise StateError("The channel was removed, or another replica has taken it on.")
            ours = table.delete().filter_by(channel_id=channel.id)
            for entry in entries:
                connection.execute(ours.filter_by(name=entry.name))
                values = {
                    "name": entry.name,
                    "value": entry.value,
                    "shelf": entry.shelf,
                    "is_fleeting": entry.is_fleeting,
                }
                insert_row(connection, table, owner=channel.owner, channel_id=channel.id, **values)
            for shelf, room in {each.shelf: each.room for each in entries}.items():
                newest = sa.select(table.c.position).filter_by(channel_id=channel.id, shelf=shelf)
                if last := connection.scalar(newest.order_by(table.c.position.desc()).offset(room).limit(1)):
                    connection.execute(ours.filter_by(shelf=shelf).where(table.c.position <= last))

        await self._database.write(channel.owner, put)

    async def pairings(self) -> list[Paired]:
        # System queries: a shared channel has the pairings and codes of several owners.
        query = sa.select(pairings).filter_by(channel_id=self._channel.id, held=False).order_by(pairings.c.position)
        return [Paired(row.id, row.sender, row.address, row.is_group) for row in await self._database.all(query)]

    async def has_open_code(self) -> bool:
        query = sa.select(pairing_codes).filter_by(channel_id=self._channel.id)
        return bool(await self._database.first(query.where(pairing_codes.c.expire_time > now())))
