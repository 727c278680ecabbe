import importlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from housekey.agent.tables import messages
from housekey.common.database import insert_row
from housekey.common.errors import StateError
from housekey.common.home import SERVICES
from housekey.common.migrations import migrate
from housekey.common.prepared import Prepared


def test_the_migrations_build_each_services_tables_and_every_row_has_an_owner(open_database):
    for service in SERVICES:
        metadata = importlib.import_module(f"housekey.{service}.tables").metadata
        with open_database(service).engine.connect() as connection:
            # Memory's word index is FTS5 or a tsvector, which the migration makes by hand.
            options = {"include_name": lambda name, *_: not str(name).startswith("word_index")}
            assert compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []
        assert all(not table.c.owner.nullable for table in metadata.tables.values())


def test_a_database_from_a_newer_release_is_refused(open_database):
    database = open_database("agent")
    database.write_blocking(
        "ana", lambda connection: connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    )

    with pytest.raises(StateError, match="written by a newer Housekey"):
        migrate(database)


def test_one_owners_transactions_never_overlap_even_across_pools(open_database):
    databases = [open_database("agent"), open_database("agent")]

    def add_next_number(connection):
        count = connection.scalar(sa.select(sa.func.count()).select_from(messages))
        insert_row(connection, messages, owner="ana", body=str(count))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda index: databases[index % 2].write_blocking("ana", add_next_number), range(30)))

    numbers = databases[0].write_blocking(
        "ana", lambda connection: connection.scalars(sa.select(messages.c.body)).all()
    )
    assert sorted(map(int, numbers)) == list(range(30))


def test_a_prepared_statement_fails_like_any_other(open_database):
    missing = Prepared(sa.select(sa.table("missing", sa.column("id"))))
    with pytest.raises(sa.exc.DBAPIError, match="missing"):
        open_database("gateway").write_blocking("ana", lambda connection: missing(connection, {}))
