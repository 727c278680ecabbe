"""Brings a service's database up to date with the revisions in `services/SERVICE/migrations`."""

import asyncio
import logging
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlalchemy.engine import Connection
from sqlcipher3 import dbapi2 as sqlcipher

from housekey.common.database.damage import DamageError, advice_for, is_damage
from housekey.common.database.engine import Database
from housekey.common.database.sqlite_files import copy_sqlite
from housekey.common.errors import StateError
from housekey.common.home import SYSTEM_OWNER
from housekey.common.times import now

if TYPE_CHECKING:
    from alembic.config import Config

log = logging.getLogger(__name__)
_PACKAGE = Path(__file__).parents[2]
# A copy holds what has been forgotten since, so it does not stay for ever.
_KEEP_COPIES = timedelta(days=14)
COPIES = "before-migration"


def alembic_config(service: str, connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("path_separator", "newline")
    for option, path in (
        ("script_location", "common/database/alembic"),
        ("version_locations", f"{service}/migrations"),
    ):
        config.set_main_option(option, str(_PACKAGE / path).replace("%", "%%"))
    return config


def kept_copies(database: Database) -> list[Path]:
    """Those that were made of a SQLite file before it was migrated."""
    file = database.file
    return [] if database.is_postgres else sorted((file.parent / COPIES).glob(f"{file.stem}-*.db"))


def _keep_copy(database: Database, outdated_revision: str | None) -> None:
    folder = (file := database.file).parent / COPIES
    for old in folder.glob(f"{file.stem}-*.db"):
        if old.stat().st_mtime < (now() - _KEEP_COPIES).timestamp():
            old.unlink()
    if outdated_revision:
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            copy_sqlite(file, folder / f"{file.stem}-{outdated_revision}.db", database.keys)
        except (OSError, sqlcipher.Error) as error:
            if is_damage(error):
                raise StateError(advice_for(file)) from None
            raise StateError(
                f"The {file.stem} database was not upgraded, since it cannot be copied first ({error})."
            ) from None


async def wait_for_database(database: Database) -> None:
    """In a cluster it may start after us, and a process that fails is restarted ever more slowly."""
    for tries in range(120):
        try:
            await database.all(sa.select(1))
            return
        except sa.exc.OperationalError as error:
            if tries % 10 == 0:
                log.warning("Waiting for the database (%s)", str(error.orig).strip().partition("\n")[0])
            await asyncio.sleep(1)


def _is_current(service: str, connection: Connection) -> bool:
    """Revisions are numbered in order, as their files are. Nearly every start can thus do without loading Alembic."""
    head = max(file.name.partition("_")[0] for file in (_PACKAGE / service / "migrations").glob("*.py"))
    if not sa.inspect(connection).has_table("alembic_version"):
        return False
    return bool(connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == head)


def migrate(database: Database) -> None:
    def upgrade(connection: Connection) -> None:
        if not database.is_postgres and _is_current(database.service, connection):
            _keep_copy(database, None)
            return
        from alembic import command
        from alembic.runtime.migration import MigrationContext
        from alembic.script import ScriptDirectory

        if database.is_postgres and not sa.inspect(connection).has_schema(database.service):
            connection.execute(sa.schema.CreateSchema(database.service))
        config = alembic_config(database.service, connection)
        scripts = ScriptDirectory.from_config(config)
        known = {script.revision for script in scripts.walk_revisions()}
        current = MigrationContext.configure(connection).get_current_revision()
        if current is not None and current not in known:
            raise StateError(f"The {database.service} database was written by a newer Housekey; upgrade this one.")
        if database.is_postgres:
            # A change that waits for a table's lock holds up the replicas that are still serving.
            connection.exec_driver_sql("SET LOCAL lock_timeout = '10s'")
        else:
            _keep_copy(database, current)
        command.upgrade(config, "head")

    try:
        database.write_blocking(SYSTEM_OWNER, upgrade)
    except DamageError as error:
        raise StateError(str(error)) from None
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).strip().partition("\n")[0]
        raise StateError(f"The {database.service} database cannot be opened ({cause}).") from None
