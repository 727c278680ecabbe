"""A database that is lost or damaged is named, with the way back, and never made anew unasked."""

import os
import sqlite3
from contextlib import closing

import pytest

from housekey.common.database.damage import damage_of, loss_of
from housekey.common.database.sqlite_files import connect
from housekey.common.home import Home
from tests.support.at_rest import keys_of


def damage(file, table):
    with closing(connect(file, keys_of(Home(file.parents[1])))) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        size = int(database.execute("PRAGMA page_size").fetchone()[0])
        pages = database.execute(
            "SELECT rootpage FROM sqlite_master WHERE tbl_name = ? AND rootpage", [table]
        ).fetchall()
    with file.open("r+b") as writer:
        for (page,) in pages:
            os.pwrite(writer.fileno(), b"\xff" * size, (page - 1) * size)


@pytest.mark.thorough
def test_each_command_names_the_file_and_the_backup_that_mends_it(new_stack, model, tmp_path):
    stack, backup = new_stack().up(), tmp_path / "backup.tar.gz"
    memory, scheduler, agent = (stack.home.state / f"{name}.db" for name in ("memory", "scheduler", "agent"))
    model.use_in(stack)
    stack.ok("memory", "add", "The NAS is in the cellar.")
    stack.ok("backup", backup)

    def assert_reported(*command, files):
        done = stack.run(*command)
        told = " ".join((done.stdout + done.stderr).split())
        assert done.returncode != 0
        assert [each for each in (*files, backup, "housekey restore") if str(each) not in told] == [], told

    stack.down()
    os.truncate(memory, 0)
    scheduler.unlink()
    assert_reported("up", "--detach", files=[f"{memory} is empty", f"{scheduler} is missing"])
    assert_reported("doctor", files=[memory, scheduler])
    assert_reported("backup", tmp_path / "second", files=[memory])
    assert (memory.stat().st_size, scheduler.exists(), (tmp_path / "second").exists()) == (0, False, False)
    stack.ok("restore", backup, "--replace")
    assert [each["text"] for each in stack.json("memory", "list")] == ["The NAS is in the cellar."]

    stack.down()
    damage(memory, "memories")
    assert_reported("doctor", files=[f"{memory} is damaged"])
    assert_reported("backup", tmp_path / "second", files=[memory])
    assert_reported("memory", "list", files=[memory])
    assert f"{memory} is damaged" in stack.run("run", "Where is the NAS?").stderr

    stack.down()
    damage(agent, "runs")
    assert_reported("run", "Hello.", files=[agent])

    stack.down()
    stack.ok("restore", backup, "--replace")
    for file in stack.home.state.glob("memory.db*"):
        file.unlink()
    assert stack.json("memory", "list") == []


def test_a_file_that_is_cut_short_anywhere_is_noticed(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "memory.db")) as database, database:
        database.execute("CREATE TABLE things AS SELECT zeroblob(20000)")
    assert (loss_of(tmp_path / "new.db"), damage_of(file, ())) == ("", "")

    for size in (16384, 4096, 600, 1):
        os.truncate(file, size)
        assert damage_of(file, ()).startswith(f"{file} is "), size
