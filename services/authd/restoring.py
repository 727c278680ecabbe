"""authd's part in a restore. These are system queries."""

from collections.abc import Sequence
from functools import partial

import sqlalchemy as sa
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap
from sqlalchemy.engine import Connection

from housekey.authd import tables
from housekey.authd.network.authority import load_authority
from housekey.authd.vault.sealing import Secret, VaultKey
from housekey.common.database.engine import Database, Row
from housekey.common.errors import StateError
from housekey.common.home import SYSTEM_OWNER, Home
from housekey.common.key_sources import VAULT_KEY, KeySource
from housekey.common.settings import Vault
from housekey.user_data.restores import Restoring, by_key, delete_gone

_DATA_KEY_NAME = (SYSTEM_OWNER, "data key in a backup")
# For each table of the vault, what makes two of its rows the same thing.
_VAULT = {
    tables.connections: ("owner", "connector", "account"),
    tables.hook_keys: ("owner", "hook_id"),
    tables.sites: ("owner", "host"),
}


def _carry_removals(present: Connection, copy: Connection) -> None:
    for table, key in _VAULT.items():
        delete_gone(present, copy, table, *key)


def keep_present_secrets(present: Connection, copy: Connection) -> None:
    """A secret that was replaced is taken back too. The copy then needs the present key of the vault."""
    for table, key in _VAULT.items():
        wanted = by_key(copy, table, *key)
        _replace_rows(copy, table, [row for name, row in by_key(present, table, *key).items() if name in wanted])
    for table in (tables.authorities, tables.signing_keys):
        _replace_rows(copy, table, list(present.execute(table.select().order_by(table.c.position))))
    copy.execute(tables.sign_ins.delete())


def _replace_rows(copy: Connection, table: sa.Table, rows: list[Row]) -> None:
    copy.execute(table.delete())
    for row in rows:
        copy.execute(table.insert(), row._asdict())


def key_opens(home: Home, vault: Vault, authd: Database) -> bool:
    source = KeySource(home, VAULT_KEY, vault)
    try:
        authd.write_blocking(SYSTEM_OWNER, partial(load_authority, VaultKey(source.load(may_create=False))))
    except StateError:
        return False
    return True


def seal_with_vault_key(keys: Sequence[bytes], data_key: bytes) -> bytes:
    return VaultKey(keys).seal(Secret(data_key), *_DATA_KEY_NAME)


def open_with_vault_key(keys: Sequence[bytes], sealed: bytes) -> bytes:
    """Empty if none of them does."""
    try:
        return VaultKey(keys).unseal(sealed, *_DATA_KEY_NAME).value
    except (InvalidUnwrap, InvalidTag):
        return b""


def _end_attempts(copy: Connection) -> int:
    return copy.execute(tables.attempts.delete()).rowcount


RESTORING = Restoring(tables.metadata, _carry_removals, hold_back=_end_attempts)
