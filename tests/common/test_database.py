import asyncio
import importlib
import os
import runpy
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from housekey.agent.spaces.workers import Workers
from housekey.agent.tables import messages
from housekey.common.database.engine import insert_row
from housekey.common.database.migrations import migrate
from housekey.common.errors import StateError
from housekey.common.home import SERVICES
from tests.support.programs import write_script
from tests.support.stack import ROOT


def assert_sqlite_has_the_foreign_keys(connection, metadata):
    listing = 'SELECT "from", "table", "to", on_delete FROM pragma_foreign_key_list(?)'
    for table in metadata.tables.values():
        assert set(map(tuple, connection.exec_driver_sql(listing, (table.name,)))) == {
            (key.parent.name, key.column.table.name, key.column.name, key.ondelete or "NO ACTION")
            for key in table.foreign_keys
        }


def test_the_migrations_build_each_services_tables_and_every_row_has_an_owner(open_database):
    for service in SERVICES:
        metadata = importlib.import_module(f"housekey.{service}.tables").metadata
        with open_database(service).engine.connect() as connection:
            # Memory's word index is FTS5 or a tsvector, which the migration makes by hand.
            options = {"include_name": lambda name, *_: not str(name).startswith("word_index")}
            if connection.dialect.name == "sqlite":
                # SQLAlchemy does not read the options of a foreign key that was added with its column.
                options["include_object"] = lambda _, name, kind, *rest: kind != "foreign_key_constraint"
                assert_sqlite_has_the_foreign_keys(connection, metadata)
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


def test_an_old_sqlite_is_named_when_a_space_needs_it(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")

    with pytest.raises(StateError, match=r"SQLite 3\.34\.1, and Housekey needs 3\.35 or newer"):
        asyncio.run(Workers().run("ana", "runs", "query", 1))


def test_a_sqlite_without_fts5_is_named(monkeypatch):
    class WithoutFts5(sqlite3.Connection):
        def execute(self, statement, *values):
            return super().execute(statement.replace("fts5", "no_such_module"), *values)

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=WithoutFts5))

    with pytest.raises(StateError, match="without FTS5"):
        asyncio.run(Workers().run("ana", "runs", "query", 1))


def test_the_launcher_passes_over_a_python_with_an_old_sqlite(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sqlite3\nsqlite3.sqlite_version_info = (3, 34, 1)")
    write_script(tmp_path / "python3.13", f'PYTHONPATH={tmp_path} exec {sys.executable} "$@"')
    path_if_suitable = runpy.run_path(str(ROOT / "scripts/bootstrap.py"))["path_if_suitable"]

    assert path_if_suitable(tmp_path / "python3.13") == ""
    assert path_if_suitable(sys.executable) == os.path.realpath(sys.executable)
