"""Copies a service's rows between SQLite and PostgreSQL, and readies restored ones for a world that has moved on."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent import restoring as agent
from housekey.authd import restoring as authd
from housekey.common.database.engine import Database
from housekey.common.database.migrations import migrate
from housekey.common.database.sqlite_files import Keys
from housekey.common.home import SYSTEM_OWNER
from housekey.gateway import restoring as gateway
from housekey.memory import restoring as memory
from housekey.scheduler import restoring as scheduler
from housekey.sentinel import restoring as sentinel

# The server lists a session for a moment after its client has closed it.
_CLOSING_SECONDS = 3
RESTORING = {
    "gateway": gateway.RESTORING,
    "agent": agent.RESTORING,
    "scheduler": scheduler.RESTORING,
    "memory": memory.RESTORING,
    "authd": authd.RESTORING,
    "sentinel": sentinel.RESTORING,
}
_BATCH = 500


@contextmanager
def opened(service: str, folder: Path, url: str = "", keys: Keys = ()) -> Iterator[Database]:
    with closing(Database(service, folder, url, keys)) as database:
        migrate(database)
        yield database


def has_rows(database: Database) -> bool:
    tables = RESTORING[database.service].metadata.sorted_tables
    with database.engine.connect() as connection:
        return any(connection.execute(table.select().limit(1)).first() for table in tables)


def other_sessions(database: Database) -> int:
    """Of PostgreSQL, under this service's name."""
    others = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    database.engine.dispose()
    counting = sa.text(f"{others} AND application_name = current_setting('application_name')")
    deadline = time.monotonic() + _CLOSING_SECONDS
    with database.engine.connect() as connection:
        while (count := int(connection.scalar(counting))) and time.monotonic() < deadline:
            connection.rollback()  # a transaction keeps its first view of the sessions
            time.sleep(0.05)
    return count


def copy_rows(source: Database, destination: Database) -> None:
    """Replaces all that the destination holds, in one transaction. The rows are those of one moment."""
    part = RESTORING[source.service]
    tables = [each for each in part.metadata.sorted_tables if each not in part.untouched]
    options = {"isolation_level": "REPEATABLE READ"} if source.is_postgres else {}

    def copy(writer: Connection) -> None:
        for table in reversed(tables):
            writer.execute(table.delete())
        with source.engine.connect().execution_options(**options) as reader:
            for table in (each for each in tables if each not in part.uncopied):
                for rows in reader.execute(table.select().execution_options(yield_per=_BATCH)).partitions():
                    writer.execute(table.insert(), [dict(row._mapping) for row in rows])
                if destination.is_postgres and "position" in table.c:
                    following = sa.select(sa.func.coalesce(sa.func.max(table.c.position), 0) + 1).scalar_subquery()
                    writer.execute(
                        sa.select(
                            sa.func.setval(sa.func.pg_get_serial_sequence(table.name, "position"), following, False)
                        )
                    )
            if part.reindex:
                part.reindex(reader, writer)

    destination.write_blocking(SYSTEM_OWNER, copy)


def hold_back(database: Database) -> int:
    work = RESTORING[database.service].hold_back
    return database.write_blocking(SYSTEM_OWNER, work) if work else 0
