"""Owners' credentials. A model's key is one of them, under the connector "model". Shared models are the system's.

What is sealed depends on the row's kind: for `token` and `mailbox` the secret itself, for `oauth` and `company` a
document of tokens, and for `file` and `vault` where the secret is to be found.
"""

import asyncio
import json
import logging
import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import sqlalchemy as sa
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap
from sqlalchemy.engine import Connection

from housekey.authd.tables import authorities, connections, hook_keys, signing_keys, sites
from housekey.authd.vault.sealing import Secret, VaultKey
from housekey.common.bus.outbox import emit
from housekey.common.database.engine import Database, Row, insert_row, rows_of, update_row
from housekey.common.errors import StateError
from housekey.common.home import FIRST_USER, SYSTEM_OWNER
from housekey.common.key_sources import KEY_BYTES, KeySource
from housekey.common.proxy_client.system_runs import is_channel_account
from housekey.v1.events_pb2 import ConnectionMade

log = logging.getLogger(__name__)
AUTHORITY_NAME = (SYSTEM_OWNER, "authority")


class Account(NamedTuple):
    connector: str
    name: str

    def __str__(self) -> str:
        return self.connector if self.name == "default" else f"{self.connector} ({self.name})"

    @property
    def is_for_channel(self) -> bool:
        """With it, a sandbox could read pairing codes and send buttons that approve."""
        return is_channel_account(self.name) and self.connector != MODEL.connector

    @property
    def lender(self) -> str:
        """The account `default` of the user `ana` is `ana/default` to whoever borrows it."""
        return self.name.rpartition("/")[0]

    @property
    def connect_command(self) -> str:
        command = "model set --key-stdin" if self.connector == MODEL.connector else f"connect {self.connector}"
        return f"housekey {command}" + ("" if self.name == "default" else f" --as {self.name}")


MODEL = Account("model", "default")


def account_of(row: Row) -> Account:
    return Account(row.connector, row.account)


def name_is_taken(account: Account) -> StateError:
    return StateError(f"{account} is connected already. Give this account another name, or choose to replace that one.")


def is_dead(row: Row) -> bool:
    """Its provider has said that it will never work again."""
    return bool(row.kind == "oauth" and row.problem and row.refresh_time is None)


def _name(owner: str, account: Account, kind: str, settings: dict[str, Any]) -> tuple[str, ...]:
    # With the settings, so that editing the database cannot send a secret to another server.
    return owner, *account, kind, json.dumps(settings, sort_keys=True)


def signing_key_name(purpose: str, key_id: str) -> tuple[str, ...]:
    return SYSTEM_OWNER, "signing key", purpose, key_id


def hook_key_name(owner: str, hook_id: str) -> tuple[str, ...]:
    return owner, "hook key", hook_id


def site_name(owner: str, host: str) -> tuple[str, ...]:
    return owner, "site", host


def _name_of(row: Row) -> tuple[str, ...]:
    return _name(row.owner, account_of(row), row.kind, row.settings)


def find_row(connection: Connection, owner: str, account: Account) -> Row | None:
    query = rows_of(connections, owner).filter_by(connector=account.connector, account=account.name)
    return connection.execute(query).first()


class Vault:
    def __init__(self, database: Database, key: VaultKey, allows_members_models: bool = True) -> None:
        self._database, self.key, self._allows_members_models = database, key, allows_members_models
        self._cached: dict[str, dict[Account, Row]] = {}
        self._writes = 0
        # No record may be sealed with a key that a rotation is about to drop.
        self._changing = asyncio.Lock()

    async def connections(self, owner: str) -> dict[Account, Row]:
        """Oldest first, and still sealed."""
        if self._database.is_postgres:  # another replica may have changed them
            rows = await self._database.all(rows_of(connections, owner).order_by(connections.c.position))
            if owner not in self._cached or list(self._cached[owner].values()) != rows:
                self._cached[owner] = {account_of(row): row for row in rows}
        while owner not in self._cached:
            writes = self._writes
            rows = await self._database.all(rows_of(connections, owner).order_by(connections.c.position))
            if writes == self._writes:
                self._cached[owner] = {account_of(row): row for row in rows}
        return self._cached[owner]

    def may_have_models(self, owner: str) -> bool:
        return self._allows_members_models or owner == FIRST_USER

    async def usable(self, owner: str) -> dict[Account, Row]:
        """Whoever has a default model gets no shared one, so their words go only where they chose."""
        stored = await self.connections(owner)
        if not self.may_have_models(owner):
            stored = {account: row for account, row in stored.items() if account.connector != MODEL.connector}
        return stored if MODEL in stored else await self.connections(SYSTEM_OWNER) | stored

    async def with_borrowed(self, owner: str, accounts: Iterable[Account | None]) -> dict[Account, Row]:
        """Those that they can use, and those among `accounts` that are another's. Sentinel judges each use of one."""
        borrowed: dict[Account, Row] = {}
        for account in accounts:
            if account and account.lender:
                lent = Account(account.connector, account.name.partition("/")[2])
                row = (await self.connections(account.lender)).get(lent)
                borrowed |= {account: row} if row and row.kind != "company" and not lent.is_for_channel else {}
        stored = await self.usable(owner)
        return stored | borrowed if borrowed else stored

    def reveal(self, row: Row) -> Secret:
        return self.key.unseal(row.sealed, *_name_of(row))

    def reseal(self, row: Row, secret: Secret) -> bytes:
        """Call it within `change`."""
        return self.key.seal(secret, *_name_of(row))

    async def store(
        self,
        owner: str,
        account: Account,
        kind: str,
        secret: Secret,
        settings: dict[str, Any],
        *,
        keep_existing: bool = False,
        **more: Any,
    ) -> Row:
        def store(connection: Connection) -> Row:
            values: dict[str, Any] = {"kind": kind, "settings": settings, "problem": "", "problem_time": None}
            values |= {"refresh_time": None, "lease_time": None, **more}
            values["sealed"] = self.key.seal(secret, *_name(owner, account, kind, settings))
            if account.connector != MODEL.connector and not account.is_for_channel:
                emit(
                    connection, owner, connection_made=ConnectionMade(connector=account.connector, account=account.name)
                )
            if row := find_row(connection, owner, account):
                if keep_existing:
                    raise name_is_taken(account)
                return update_row(connection, connections, row, revision=row.revision + 1, **values)
            names = {"owner": owner, "connector": account.connector, "account": account.name}
            return insert_row(connection, connections, **names, **values)

        return await self.change(owner, store)

    async def change_settings(self, seen: Row, changes: dict[str, Any]) -> None:
        def change(connection: Connection) -> None:
            if not (row := find_row(connection, seen.owner, account_of(seen))) or row.id != seen.id:
                raise StateError(f"{account_of(seen)} was disconnected meanwhile.")
            settings = row.settings | changes
            sealed = self.key.seal(self.reveal(row), *_name(row.owner, account_of(row), row.kind, settings))
            update_row(connection, connections, row, settings=settings, sealed=sealed)

        await self.change(seen.owner, change)

    async def erase(self, row: Row) -> Row | None:
        """Returns it as it last stood."""
        delete = connections.delete().where(connections.c.id == row.id).returning(connections)
        return await self.change(row.owner, lambda connection: connection.execute(delete).first())

    async def change[T](self, owner: str, work: Callable[[Connection], T]) -> T:
        async def write() -> T:
            async with self._changing:
                return await self._write(owner, work)

        # A caller that gives up must not leave the old credential in the cache.
        return await asyncio.shield(write())

    async def rotate(self, source: KeySource) -> int:
        """Seals every record afresh, and returns their number. The old keys open them until that is done."""
        async with self._changing:
            keys = list(self.key.keys) if source.is_managed else [os.urandom(KEY_BYTES), *self.key.keys]
            await asyncio.to_thread(source.save, keys)
            self.key.keys = keys
            # A system query: it crosses owners, and reads only who they are.
            holders = (sa.select(table.c.owner) for table in (connections, hook_keys, sites))
            owners = {row.owner for row in await self._database.all(sa.select(sa.union(*holders).subquery()))}
            counts = [await self._write(owner, partial(self._seal_afresh, owner)) for owner in {*owners, SYSTEM_OWNER}]
            await asyncio.to_thread(source.save, keys[:1])
            source.remove_own_file()
            # The old keys stay in memory, for the rows that requests under way have already read.
            return sum(counts)

    def _seal_afresh(self, owner: str, connection: Connection) -> int:
        count = 0
        for table in (connections, authorities, signing_keys, hook_keys, sites):
            for row in connection.execute(rows_of(table, owner)).all():
                name = _name_of(row) if table is connections else AUTHORITY_NAME
                name = signing_key_name(row.purpose, row.public["kid"]) if table is signing_keys else name
                name = hook_key_name(owner, row.hook_id) if table is hook_keys else name
                name = site_name(owner, row.host) if table is sites else name
                try:
                    secret = self.key.unseal(row.sealed, *name)
                except (InvalidUnwrap, InvalidTag):  # it is lost already, and must not keep the rest under the old key
                    log.warning("No key opens the record %s, so it is left as it is", "/".join(name))
                    continue
                update_row(connection, table, row, sealed=self.key.seal(secret, *name))
                count += 1
        return count

    async def _write[T](self, owner: str, work: Callable[[Connection], T]) -> T:
        try:
            return await self._database.write(owner, work)
        finally:
            self._writes += 1
            self._cached.pop(owner, None)
