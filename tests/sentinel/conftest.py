from contextlib import closing
from datetime import datetime, timedelta

import pytest

from housekey.common import times
from housekey.sentinel.policy import store
from tests.sentinel.commands import Commands
from tests.sentinel.rig import Owner, Rig


@pytest.fixture(scope="session")
def sqlite_rig(tmp_path_factory, programs):
    with closing(Rig(tmp_path_factory.mktemp("sentinel"), programs["opa"])) as rig:
        yield rig


@pytest.fixture(scope="session")
def postgresql_rig(tmp_path_factory, programs, new_postgres_database):
    with closing(Rig(tmp_path_factory.mktemp("sentinel"), programs["opa"], new_postgres_database())) as rig:
        yield rig


@pytest.fixture
def database():
    return "sqlite"


def pytest_generate_tests(metafunc):
    if "on_both_databases" in metafunc.fixturenames:
        metafunc.parametrize("database", ["sqlite", "postgresql"])


@pytest.fixture
def on_both_databases():
    """For what depends on storage."""


@pytest.fixture
def rig(request, database, monkeypatch):
    # The tests' writes are over before they ask for a reload.
    monkeypatch.setattr(store, "_SETTLE_SECONDS", 0)
    rig = request.getfixturevalue(f"{database}_rig")
    yield rig
    rig.tidy()


@pytest.fixture
def owner(rig):
    return Owner(rig)


@pytest.fixture
def run(owner):
    return owner.run()


@pytest.fixture
def cli(owner, monkeypatch):
    return Commands(owner, monkeypatch)


@pytest.fixture
def operators_cli(rig, monkeypatch):
    return lambda *arguments, **options: Commands(Owner(rig, "owner"), monkeypatch)(*arguments, **options)


@pytest.fixture
def pass_time(monkeypatch):
    """A function that moves Sentinel's clock on."""

    class Later(datetime):
        ahead = timedelta()

        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + cls.ahead

    def pass_time(**span):
        Later.ahead += timedelta(**span)

    monkeypatch.setattr(times, "datetime", Later)
    return pass_time
