"""The data that a restore replaces, and what it knows of the time since the backup."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.engine import Connection
from sqlcipher3 import dbapi2 as sqlcipher

from housekey.common.bus.outbox import inbox
from housekey.common.database.damage import damage_of
from housekey.common.database.engine import Database
from housekey.common.database.sqlite_files import Keys, copy_sqlite
from housekey.common.errors import StateError
from housekey.common.home import SERVICES, SYSTEM_OWNER, Home
from housekey.gateway.restoring import carry_deleted_users, installed_at, users_in
from housekey.operations.backups.databases import RESTORING, opened
from housekey.sentinel.restoring import carry_groups
from housekey.user_data.restores import Carry


def open_present(
    home: Home, keys: Keys, servers: Mapping[str, Database], scratch: Path, cleanup: ExitStack
) -> dict[str, Database]:
    """Those that can be read. A file is copied, since it may have to be migrated."""
    found = dict(servers)
    for name in SERVICES:
        if name not in servers and (file := home.state / f"{name}.db").exists() and not damage_of(file, keys):
            try:
                copy_sqlite(file, scratch / file.name, keys)
            except sqlcipher.Error as error:
                raise StateError(f"Nothing was restored, since {file} cannot be copied first ({error}).") from None
            with suppress(StateError):  # a newer Housekey wrote it
                found[name] = cleanup.enter_context(opened(name, scratch, keys=keys))
    return found


def _read[T](database: Database, work: Callable[[Connection], T]) -> T:
    with database.engine.connect() as connection:
        return work(connection)


def successors(present: Mapping[str, Database], mark: str) -> dict[str, Database]:
    """Those that have lived on from the backup. In any other, a row may be missing because it was never there."""
    query = sa.select(inbox.c.position).where(inbox.c.event_id == mark)
    return {name: database for name, database in present.items() if _read(database, lambda each: each.scalar(query))}


def carry(work: Carry, present: Database, copy: Database) -> None:
    with present.engine.connect() as reader:
        copy.write_blocking(SYSTEM_OWNER, lambda writer: work(reader, writer))


def carry_removals(
    present: Mapping[str, Database], later: Mapping[str, Database], copies: Mapping[str, Database]
) -> None:
    for name, database in present.items():
        if work := RESTORING[name].carry_forgotten:
            carry(work, database, copies[name])
        if name in later:
            carry(RESTORING[name].carry_removals, database, copies[name])
    # A deleted user is on record by name, which holds for any backup of the same installation.
    if later or (
        "gateway" in present and _read(present["gateway"], installed_at) == _read(copies["gateway"], installed_at)
    ):
        for database in present.values():
            carry(carry_deleted_users, database, copies["gateway"])
    if "sentinel" in later:
        carry(partial(carry_groups, _read(copies["gateway"], users_in)), later["sentinel"], copies["sentinel"])
