"""Spaces in downloads, exports and backups, and when they or their owner go."""

import csv
import hashlib
import secrets
import sqlite3
from contextlib import closing

import grpc
import pytest

from housekey.user_data.export import write_export
from housekey.v1 import spaces_pb2 as pb
from housekey.v1.tokens_pb2 import DeleteUserRequest
from tests.support.servers import with_pgvector
from tests.support.spaces import ADD_RUN, TRACKER, new_user, publish, rows

SECOND = TRACKER | {"migrations/002.sql": "ALTER TABLE runs ADD trace", "lib/more.js": "// é"}


def test_data_downloads_as_sqlite_and_as_csv_without_formulas(stack, tmp_path):
    publish(stack.gateway)
    texts = ["=1+1", " =1", "+1", "-1", "@a", "\t1", 'a;=1,"b"\n語']
    rows(stack.gateway, "INSERT INTO runs (day, km) VALUES " + ", ".join(f"('{each}', -2)" for each in texts))
    stack.ok("spaces", "download", "runs", tmp_path / "all")
    stack.ok("spaces", "download", "runs", tmp_path / "one", "--csv", "runs")

    with closing(sqlite3.connect(tmp_path / "all")) as database:
        assert [day for (day,) in database.execute("SELECT day FROM runs")] == texts
    with (tmp_path / "one").open(encoding="utf-8-sig", newline="") as opened:
        written = [(each["day"], each["km"]) for each in csv.DictReader(opened)]
    assert written == [*((f"'{each}", "-2.0") for each in texts[:-1]), (texts[-1], "-2.0")]
    assert "exists" in stack.refuses("spaces", "download", "runs", tmp_path / "all")
    assert "no such table" in stack.refuses("spaces", "download", "runs", tmp_path / "x", "--csv", 'runs"; --')


def test_a_query_shows_both_columns_of_one_name(stack):
    publish(stack.gateway)

    assert stack.json("spaces", "query", "runs", "SELECT 1 id, 2 id") == [{"id": 1, "id:1": 2}]


def test_a_migration_that_drops_data_is_told_how_to_go_on(stack):
    publish(stack.gateway)
    rows(stack.gateway, ADD_RUN)
    dropping = TRACKER | {"migrations/002.sql": "DROP TABLE runs"}
    with pytest.raises(grpc.RpcError, match=r"would drop the table runs\. --drop-data allows that"):
        publish(stack.gateway, files=dropping)

    assert publish(stack.gateway, files=dropping, drop_data=True).revision == 2


def test_an_export_brings_the_data_and_every_revision_back(stack, tmp_path):
    name = f"ana-{secrets.token_hex(3)}"
    with new_user(stack, name) as ana:
        publish(ana)
        space = publish(ana, files=SECOND)
        rows(ana, "INSERT INTO runs (day, km, trace) VALUES ('today', 5, randomblob(3000000))")
        before = rows(ana, "SELECT * FROM runs")
        write_export(ana, folder := tmp_path / "export")
    stack.gateway.users.DeleteUser(DeleteUserRequest(id=name))
    publish(stack.gateway)

    (archive,) = folder.glob(f"files/{space.id}/runs.zip")
    whole, line = archive.read_bytes(), (folder / "spaces.jsonl").read_text()
    archive.write_bytes(damaged := whole.replace(b"SQLite format 3", b"SQLite format 4"))
    digests = (hashlib.sha256(each).hexdigest() for each in (whole, damaged))
    (folder / "spaces.jsonl").write_text(line.replace(*digests))
    assert "archive is damaged" in stack.refuses("import", folder, "--yes")
    archive.write_bytes(whole)
    (folder / "spaces.jsonl").write_text(line)

    undoing = stack.run("import", folder, "--yes").stderr.split()[-3:]
    stack.ok("import", folder, "--yes")
    assert [(each["name"], each["revision"]) for each in stack.json("spaces", "list")] == [("runs", 1), ("runs-2", 2)]
    assert rows(stack.gateway, "SELECT * FROM runs", "runs-2") == before
    wanted = pb.GetSpaceFileRequest(space="runs-2", revision=2, path="lib/more.js")
    assert stack.gateway.spaces.GetSpaceFile(wanted).content.decode() == "// é"
    rows(stack.gateway, ADD_RUN, "runs-2")
    assert "no snapshot" in stack.refuses("spaces", "revert", "runs-2", 1, "--with-data")
    stack.ok("spaces", "revert", "runs-2", 1)
    assert publish(stack.gateway, "runs-2", SECOND).revision == 4

    stack.ok(*undoing, "--yes")
    assert [each["name"] for each in stack.json("spaces", "list")] == ["runs"]


def test_nothing_stays_of_a_deleted_space_or_user(stack):
    name, words = f"ana-{secrets.token_hex(3)}", [secrets.token_hex(8), secrets.token_hex(8)]

    def holders(word):
        return [path.name for path in stack.files() if "/logs/" not in str(path) and word.encode() in path.read_bytes()]

    with new_user(stack, name) as ana:
        for gateway, word in zip((stack.gateway, ana), words, strict=True):
            publish(gateway, files=TRACKER | {"index.html": word})
            rows(gateway, f"INSERT INTO runs (day, km) VALUES ('{word}', 1)")
            assert "data.sqlite" in holders(word)
    stack.ok("spaces", "share", "runs", name)
    stack.gateway.users.DeleteUser(DeleteUserRequest(id=name))
    assert not stack.gateway.spaces.GetSpace(pb.GetSpaceRequest(space="runs")).space.shares
    stack.ok("spaces", "delete", "runs", "--yes")

    assert [holders(word) for word in words] == [[], []]


@pytest.mark.thorough
def test_a_backup_moves_spaces_to_postgresql_and_what_was_taken_back_stays_so(
    new_stack, new_postgres_database, tmp_path
):
    first = new_stack().up()
    for name in ("runs", "deleted"):
        publish(first.gateway, name)
    rows(first.gateway, ADD_RUN)
    publish(first.gateway, files=SECOND)
    rows(first.gateway, ADD_RUN)
    for name in ("ana", "ben"):
        new_user(first, name).close()
        first.ok("spaces", "share", "runs", name, "--write")
    first.ok("backup", tmp_path / "first", "--with-key")
    first.down()

    stack = new_stack({"database": {"url": with_pgvector(new_postgres_database())}})
    stack.ok("restore", tmp_path / "first")
    stack.up().ok("backup", tmp_path / "second", "--with-key")
    rows(stack.gateway, "DELETE FROM runs")
    stack.ok("spaces", "delete", "deleted", "--yes")
    stack.ok("spaces", "share", "runs", "ana")
    stack.ok("spaces", "unshare", "runs", "ben")
    stack.down()
    stack.ok("restore", tmp_path / "second", "--replace")

    assert [each["name"] for each in stack.up().json("spaces", "list")] == ["runs"]
    shares = stack.gateway.spaces.GetSpace(pb.GetSpaceRequest(space="runs")).space.shares
    assert list(shares) == [pb.SpaceShare(member="ana", access=pb.SPACE_ACCESS_READ)]
    assert rows(stack.gateway, "SELECT count(*) FROM runs") == [[2]]
    stack.ok("spaces", "revert", "runs", 1, "--with-data")
    assert rows(stack.gateway, "SELECT count(*) FROM runs") == [[1]]
