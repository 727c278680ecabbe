"""The store on real databases and with real workers. Two stores on one database are two replicas."""

import asyncio
import json
import sqlite3
from contextlib import closing, suppress

import pytest
import sqlalchemy as sa

from housekey.agent.spaces import catalog, code
from housekey.agent.spaces.sql_worker import WouldWriteError
from housekey.agent.spaces.store import DataLossError, Draft, SpaceStore
from housekey.agent.tables import space_pages
from housekey.common.database.engine import Database
from housekey.common.database.migrations import migrate
from housekey.common.errors import HousekeyError, StateError
from housekey.v1.spaces_pb2 import SpaceFile, SpaceStatement
from tests.support.spaces import ADD_RUN, SLOW, TRACKER, as_bytes


class Replica:
    def __init__(self, runner, database, folder):
        folder.mkdir()
        self.wait, self.database, self.store = runner.run, database, SpaceStore(database, folder, 1 << 30)

    def publish(self, *migrations, **more):
        files = TRACKER | {f"migrations/{number:03}.sql": text for number, text in enumerate(migrations, 2)}
        return self.wait(self.store.publish("ana", "runs", Draft(as_bytes(files), **more)))

    async def query(self, *texts, values=""):
        space, statements = await self.space(), [SpaceStatement(sql=each, values=values) for each in texts]
        with suppress(WouldWriteError):
            return json.loads(await self.store.read("ana", space, statements))[-1]["rows"]
        return json.loads((await self.store.write("ana", space, statements))[0])[-1]["rows"]

    def space(self):
        return self.store.find("ana", "runs")

    def rows(self, *texts, **more):
        return self.wait(self.query(*texts, **more))

    def stored_pages(self):
        return self.wait(self.database.count(sa.select(space_pages.c.position)))


@pytest.fixture
def new_replica(tmp_path):
    made = []
    with asyncio.Runner() as runner:
        yield lambda database: made.append(Replica(runner, database, tmp_path / str(len(made)))) or made[-1]
        for replica in made:
            runner.run(replica.store.close())


@pytest.fixture
def one(new_replica, tmp_path):
    """A replica with a space of one row."""
    with closing(Database("agent", tmp_path)) as database:
        migrate(database)
        (replica := new_replica(database)).publish()
        replica.rows(ADD_RUN)
        yield replica


def many(count, day="'day ' || i"):
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {count})"
    return f"{numbers} INSERT INTO runs (day, km) SELECT {day}, i FROM n"


def test_two_replicas_lose_no_write_and_agree(open_database, new_replica):
    database = open_database("agent")
    first, second = new_replica(database), new_replica(database)
    first.publish()
    second.rows(ADD_RUN)

    async def add_to_it(replica):
        for _ in range(10):
            await asyncio.gather(replica.query("UPDATE runs SET km = km + 1"), replica.query("SELECT * FROM runs"))

    async def both():
        await asyncio.gather(*map(add_to_it, (first, second, first, second)))

    first.wait(both())
    second.publish("ALTER TABLE runs ADD note TEXT DEFAULT 'easy'")
    first.rows(many(5000))
    second.rows("DELETE FROM runs WHERE id > 1 AND id % 2")

    for replica in (first, second, new_replica(database)):
        assert replica.rows("SELECT km, note FROM runs WHERE id = 1") == [[45, "easy"]]
        assert replica.rows("SELECT count(*) FROM runs") == [[2501]]


def test_a_write_stores_only_what_it_changed(one):
    one.rows(many(50_000))
    before = one.stored_pages()
    for _ in range(5):
        one.rows("UPDATE runs SET km = km + 1 WHERE id = 7")
    version = one.wait(one.space()).data_version

    assert one.stored_pages() == before > 100
    assert one.wait(one.database.count(sa.select(space_pages).filter_by(version=version))) == 1


def test_sql_stays_within_its_database(one, tmp_path):
    with closing(sqlite3.connect(other := tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE secrets (word)")
    ways_out = [f"ATTACH '{other}' AS other", f"ATTACH '{tmp_path}/new.db' AS new", f"VACUUM INTO '{tmp_path}/new.db'"]
    ways_out += ["SELECT load_extension('x')", "SELECT fts3_tokenizer('simple')", "SELECT * FROM pragma_database_list"]
    ways_out += ["PRAGMA writable_schema=ON", "PRAGMA max_page_count=999999", "PRAGMA query_only=OFF"]
    ways_out += [f"PRAGMA temp_store_directory='{tmp_path}'"]
    for sql in ways_out:
        with pytest.raises(HousekeyError, match="cannot attach, load or write other files"):
            one.rows(sql)
        with pytest.raises(HousekeyError, match=r"002\.sql failed.*cannot attach, load or write other files"):
            one.publish(f"COMMIT; {sql}")
    for sql in ("DROP TABLE runs", "ALTER TABLE runs DROP km", "CREATE TABLE more (a)", "COMMIT", "SAVEPOINT a"):
        with pytest.raises(HousekeyError, match="Only a migration changes tables"):
            one.rows(sql)

    assert not (tmp_path / "new.db").exists()
    assert one.rows("SELECT km FROM runs") == [[5]]


def test_ordinary_sql_works(one):
    one.publish(
        "PRAGMA foreign_keys = ON; BEGIN; CREATE VIRTUAL TABLE notes USING fts5(text);"
        "ALTER TABLE runs ADD pace REAL NOT NULL DEFAULT 6 CHECK (pace > 0);"
        "CREATE TABLE laps (run REFERENCES runs ON DELETE CASCADE, trace BLOB);"
        "CREATE TRIGGER noted AFTER INSERT ON runs BEGIN INSERT INTO notes VALUES (new.day); END; COMMIT;"
    )
    assert one.rows("INSERT INTO runs (day, km) VALUES (:day, 1) RETURNING id", values='{"day": "né 語"}') == [[2]]
    one.rows("INSERT INTO laps VALUES (2, ?)", values='[{"base64": "AP8="}]')

    assert one.rows("SELECT text FROM notes WHERE notes MATCH 'ne'") == [["né 語"]]
    assert one.rows("SELECT trace, value FROM laps, json_each('[7]')") == [[{"base64": "AP8="}, 7]]
    assert one.rows("SELECT name FROM pragma_table_info('laps')") == [["run"], ["trace"]]
    assert one.rows("DELETE FROM runs WHERE id = 2", "SELECT * FROM laps") == []


def test_each_statement_counts_its_own_changes(one):
    one.publish(
        "CREATE TABLE log (a); CREATE TRIGGER logged AFTER INSERT ON runs BEGIN INSERT INTO log VALUES (1); END"
    )
    statements = [SpaceStatement(sql=each) for each in (many(3), "SELECT 1", f"{ADD_RUN} RETURNING id")]
    results, _ = one.wait(one.store.write("ana", one.wait(one.space()), statements))

    assert [(each["changes"], each["last_id"]) for each in json.loads(results)] == [(3, 4), (0, 4), (1, 5)]


def test_a_write_that_only_adds_is_told_from_one_that_may_overwrite(one):
    one.publish(
        "CREATE TABLE log (a); CREATE TRIGGER wipe AFTER INSERT ON log BEGIN DELETE FROM runs; END",
        "CREATE TABLE Days (day UNIQUE ON CONFLICT REPLACE); CREATE TABLE laps (a);"
        "CREATE TRIGGER swap AFTER INSERT ON LAPS BEGIN REPLACE INTO runs VALUES (1, '', 0); END",
    )
    adding = [ADD_RUN, "INSERT INTO runs SELECT NULL, replace (value, 'a', 'b'), 1 FROM json_each('[1]')"]
    others = ["DELETE FROM runs", "UPDATE runs SET km = 0", "INSERT INTO log VALUES (1)"]
    others += ["INSERT INTO runs VALUES (1, '', 1) ON CONFLICT DO UPDATE SET km = 0"]
    others += [ADD_RUN.replace("INSERT ", "INSERT OR/**/rePlace/**/")]
    others += ["INSERT INTO days VALUES (1)", "INSERT INTO laps VALUES (1)"]
    for sql in (*adding, *others):
        with pytest.raises(WouldWriteError) as raised:
            one.wait(one.store.read("ana", one.wait(one.space()), [SpaceStatement(sql=sql)]))
        assert raised.value.may_overwrite == (sql in others), sql


def test_bad_input_changes_nothing_and_names_its_cause(one, monkeypatch):
    # On a busy machine, the time would run out before the room does.
    monkeypatch.setattr("housekey.agent.spaces.store.QUERY_SECONDS", 120)
    for statements, values, cause in [
        (("DELETE FROM runs", "SELECT * FROM nowhere"), "", "no such table: nowhere"),
        (("DELETE FROM runs; SELECT 1",), "", "one statement at a time"),
        (("SELECT ?",), "[[1]]", "must be a text, a number or null"),
        (("SELECT ?",), "7", "must be a list"),
        (("SELECT ?",), f"[{2**70}]", "too large"),
        (("DELETE FROM runs RETURNING 1e999",), "", "Out of range"),
        ((" ",), "", "empty"),
        (("SELECT 1",) * 1001, "", "1,000 statements"),
        (("SELECT zeroblob(13 << 20)",), "", "larger than 16 MiB"),
        ((many(3, "zeroblob(70 << 20)"),), "", "200 MiB of data"),
    ]:
        with pytest.raises(HousekeyError, match=cause):
            one.rows(*statements, values=values)
    one.rows("UPDATE runs SET km = 6")

    one.store.copies.forget(one.wait(one.space()))
    assert one.rows("SELECT km FROM runs") == [[6]]


def test_a_slow_query_is_stopped_and_holds_up_no_other(one):
    one_slow_function = "SELECT instr(hex(zeroblob(9000000)), hex(zeroblob(2000000)) || 'x')"

    async def race():
        slow = [asyncio.create_task(one.query(each)) for each in (SLOW, one_slow_function)]
        await one.query("UPDATE runs SET km = 6")
        assert await one.query("SELECT km FROM runs") == [[6]]
        assert not any(each.done() for each in slow)
        slow.append(asyncio.create_task(one.query("DELETE FROM runs", SLOW)))
        return await asyncio.gather(*slow, return_exceptions=True)

    assert {str(each) for each in one.wait(race())} == {
        "It took longer than the limit of 2 seconds, and changed nothing."
    }
    assert one.rows("SELECT km FROM runs") == [[6]]


def test_a_broken_migration_changes_nothing(one):
    before = one.wait(one.space())
    with pytest.raises(HousekeyError, match=r"003\.sql failed, so nothing was changed: no such table: typo"):
        one.publish(
            "ALTER TABLE runs ADD note; COMMIT;", "UPDATE runs SET km = 0; DROP TABLE typo", labels=["untrusted"]
        )
    with pytest.raises(HousekeyError, match="a row of laps without its row of runs"):
        one.publish("CREATE TABLE laps (run REFERENCES runs); INSERT INTO laps VALUES (9)")
    with pytest.raises(HousekeyError, match="incomplete input"):
        one.wait(one.store.publish("ana", "new", Draft({"index.html": b"", "migrations/1.sql": b"CREATE"})))

    assert one.wait(one.database.all(catalog.visible_spaces("ana"))) == [before]
    assert one.rows("SELECT * FROM runs") == [[1, "2030-01-01", 5]]


REBUILD = "CREATE TABLE new AS SELECT {} FROM runs; DROP TABLE runs; ALTER TABLE new RENAME TO runs"


def test_a_migration_that_loses_data_needs_a_yes(one):
    for sql, loss in {
        "DROP TABLE runs": "the table runs",
        "DROP TABLE runs; CREATE TABLE empty (id, day, km)": "the table runs",
        "DROP TABLE runs; CREATE TABLE runs (id, day, km)": "rows or values of runs",
        "ALTER TABLE runs DROP km": "the column runs.km",
        "ALTER TABLE runs DROP km; ALTER TABLE runs ADD miles": "rows or values of runs",
        "DELETE FROM runs": "rows or values of runs",
        "UPDATE runs SET km = 0": "rows or values of runs",
        "REPLACE INTO runs VALUES (1, '', 0)": "rows or values of runs",
        REBUILD.format("id, km"): "the column runs.day",
    }.items():
        with pytest.raises(DataLossError) as raised:
            one.publish(sql)
        assert raised.value.losses == [loss], sql

    assert one.rows("SELECT * FROM runs") == [[1, "2030-01-01", 5]]
    assert one.publish("DELETE FROM runs", may_lose=lambda _: True).revision == 2
    assert one.rows("SELECT * FROM runs") == []


def test_one_that_keeps_the_data_does_not(one):
    migrations = [
        "ALTER TABLE runs ADD unused; CREATE TABLE empty (a)",
        "ALTER TABLE runs DROP unused; DROP TABLE empty",
    ]
    migrations += [REBUILD.format("km, id, day"), "ALTER TABLE runs ADD m; UPDATE runs SET m = km * 1000"]
    migrations += ["INSERT INTO runs (rowid, km) VALUES (0, NULL)", "CREATE INDEX by_km ON runs (km)"]
    migrations += ["ALTER TABLE runs RENAME km TO far", "ALTER TABLE runs RENAME TO jogs", "-- nothing"]
    for count in range(len(migrations)):
        one.publish(*migrations[: count + 1])

    assert one.rows("SELECT far, m FROM jogs WHERE far") == [[5, 5000]]


def test_a_migration_runs_once_and_cannot_be_rewritten(one):
    one.publish(ADD_RUN)
    one.publish(f"{ADD_RUN}\r\n")
    one.publish()
    with pytest.raises(HousekeyError, match=r"002\.sql is not the migration.*migrations/003\.sql"):
        one.publish("DELETE FROM runs")

    assert one.rows("SELECT count(*) FROM runs") == [[2]]


def test_snapshots_outlast_later_writes(open_database, new_replica):
    (one := new_replica(open_database("agent"))).publish()
    one.rows(ADD_RUN)
    one.publish("ALTER TABLE runs DROP km; ALTER TABLE runs ADD km DEFAULT 1", may_lose=lambda _: True)
    one.rows(many(3000))

    def go_back(number):
        space = one.wait(one.space())
        old = one.wait(one.database.read(lambda connection: catalog.get_revision(connection, space, number)))
        one.publish(data_of=old)
        return one.rows("SELECT count(*), min(km) FROM runs")

    assert go_back(1) == [[1, 5]]
    one.rows(ADD_RUN)
    assert go_back(2) == [[3001, 1]]
    assert go_back(3) == [[2, 5]]


def test_revisions_stop_at_the_quota(one):
    one.store.quota_bytes = 100_000
    large = Draft({"index.html": bytes(100_000)})
    with pytest.raises(HousekeyError, match="with their snapshots"):
        one.wait(one.store.publish("ana", "runs", large))

    assert one.wait(one.space()).revision == 1


def test_going_back_works_once_publishing_has_met_its_limits(one, monkeypatch):
    one.publish("DELETE FROM runs", may_lose=lambda _: True)
    monkeypatch.setattr(catalog, "MAX_REVISIONS", 2)
    one.store.quota_bytes = one.stored_pages() * 4096
    with pytest.raises(HousekeyError, match="may have 2 revisions"):
        one.publish()

    space = one.wait(one.space())
    first = one.wait(one.database.read(lambda connection: catalog.get_revision(connection, space, 1)))
    one.publish(reverted_to=1, data_of=first)
    assert one.rows("SELECT km FROM runs") == [[5]]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"app.js": b""}, "no index.html"),
        ({"index.html": b"", "../up.js": b""}, "within the folder"),
        ({"index.html": b"", "/root.js": b""}, "within the folder"),
        ({"index.html": b"", "housekey/style.css": b""}, "serves the folder"),
        ({"index.html": b"", "migrations/first.sql": b""}, "named like migrations/001.sql"),
        ({"index.html": b"", "migrations/1.sql": b"\xff"}, "UTF-8"),
        ({"index.html": b"", "migrations/1.sql": b"a", "migrations/01_b.sql": b"b"}, "migrations/002.sql"),
        ({"index.html": bytes((20 << 20) + 1)}, "20 MiB of code"),
    ],
)
def test_a_folder_is_checked(files, cause):
    with pytest.raises(HousekeyError, match=cause):
        code.due_migrations(code.checked_files(SpaceFile(path=path, content=files[path]) for path in files), {})


def test_writes_stop_at_their_rate_and_reads_go_on(one, monkeypatch):
    monkeypatch.setattr("housekey.agent.spaces.store.MAX_WRITES", 2)
    one.rows(ADD_RUN, ADD_RUN)
    with pytest.raises(HousekeyError, match="2 writes in 10 minutes"):
        one.rows(ADD_RUN)

    assert one.rows("SELECT count(*) FROM runs") == [[3]]


def test_a_large_write_counts_as_many(one, monkeypatch):
    monkeypatch.setattr("housekey.agent.spaces.store.MAX_WRITES", 10)
    one.rows(many(1, "zeroblob(1 << 20)"))

    with pytest.raises(HousekeyError, match="10 writes in 10 minutes"):
        one.rows(ADD_RUN)


def test_a_name_cannot_stand_in_for_anothers_id(one):
    """Or a member who may only read could have the pages of her own space stored as the owner's."""
    space = one.wait(one.space())
    one.wait(one.database.write("ana", lambda connection: catalog.set_share(connection, space, "ben", "read")))
    one.wait(one.store.publish("ben", twin := space.id.replace("_", "-"), Draft(as_bytes(TRACKER))))
    adding = [SpaceStatement(sql=ADD_RUN.replace("5", "9"))]
    one.wait(one.store.write("ben", one.wait(one.store.find("ben", twin)), adding))

    with pytest.raises(HousekeyError, match="but not change it"):
        one.wait(one.store.write("ben", one.wait(one.store.find("ben", "ana/runs")), adding))
    assert one.rows("SELECT km FROM runs") == [[5]]
    with pytest.raises(HousekeyError, match="is a space's id"):
        code.checked_name(space.id)


def test_shared_spaces_never_crowd_out_the_owners(one, monkeypatch):
    theirs = one.wait(one.store.publish("ben", "later", Draft({"index.html": b""})))
    one.wait(one.database.write("ben", lambda connection: catalog.set_share(connection, theirs, "ana", "read")))
    monkeypatch.setattr(catalog, "MAX_SPACES", 1)

    assert one.wait(one.database.read(lambda connection: catalog.names_for_the_model(connection, "ana"))) == ["runs"]


def test_a_database_from_elsewhere_must_be_as_large_as_it_says(one, tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "foreign.db")) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE runs (km)")
    one.wait(one.store.workers.run("ana", "runs", "check", 60, file))
    # SQLite overlooks the number of pages once the counter at 92 is wrong.
    whole = file.read_bytes()
    file.write_bytes(whole[:28] + b"\x7f" * 4 + whole[32:92] + b"\x7f" * 4 + whole[96:])

    with pytest.raises(HousekeyError, match="damaged"):
        one.wait(one.store.workers.run("ana", "runs", "check", 60, file))


def test_a_write_that_cannot_be_stored_is_not_kept_in_the_copy(one):
    def refuse(owner, connection):
        raise StateError("The disk is full.")

    usual, one.database.before_write = one.database.before_write, refuse
    with pytest.raises(StateError, match="disk is full"):
        one.rows("DELETE FROM runs")
    one.database.before_write = usual

    assert one.rows("SELECT km FROM runs") == [[5]]
