"""Has the notary sign the chains that have grown. Each replica sees to those that it added to."""

import asyncio
import logging
from itertools import batched

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database
from housekey.common.errors import StateError
from housekey.sentinel.audit.chain import APPENDED
from housekey.sentinel.audit.notary import Notary
from housekey.sentinel.tables import audit_heads

log = logging.getLogger(__name__)
_CHECKPOINT_SECONDS = 5
# A replica may die with none starting after it.
_SEARCH_SECONDS = 3600


class Signing:
    def __init__(self, database: Database, notary: Notary) -> None:
        self._database, self._notary, self._owed = database, notary, set[str]()
        self._after_write, database.after_write = database.after_write, self._note_appends

    def _note_appends(self, connection: Connection) -> None:
        self._after_write(connection)
        self._owed.update(connection.info.pop(APPENDED, ()))

    async def find_unsigned(self) -> None:
        """What a process that was killed has left. It goes by the anchors, since the database might lie."""
        # A system query: it crosses owners, and reads only where each chain ends.
        for heads in batched(await self._database.all(sa.select(audit_heads)), 100):
            self._owed.update(await asyncio.to_thread(self._notary.unsigned_among, heads))

    async def catch_up(self) -> None:
        while True:
            try:
                await self.find_unsigned()
                await asyncio.sleep(_SEARCH_SECONDS)
            except StateError as error:
                log.warning("%s", error)
                await asyncio.sleep(_CHECKPOINT_SECONDS)

    async def sign_regularly(self) -> None:
        while True:
            await asyncio.sleep(_CHECKPOINT_SECONDS)
            await self.sign()

    async def sign(self) -> None:
        for owner in self._owed.copy():
            # Before the signing, so that an entry which comes meanwhile is owed again.
            self._owed.discard(owner)
            try:
                fault = await asyncio.to_thread(self._notary.sign_head, owner)
            except BaseException as error:
                self._owed.add(owner)
                if not isinstance(error, StateError):
                    raise
                log.warning("%s", error)
                return
            if fault:
                log.error("The audit chain of %s is broken: %s", owner, fault)
