"""A backup is tested by restoring it."""

import os
import shutil
import sqlite3
import tarfile
from contextlib import closing

import httpx
import pytest

from housekey.agent.sandboxes.tree import remove_tree
from housekey.common.database import migrations
from housekey.common.database.engine import Database
from housekey.v1.runs_pb2 import RUN_STATE_PARKED, GetRunRequest
from tests.scheduler.triggers.test_webhooks import signed
from tests.support.at_rest import stored
from tests.support.console import link_for
from tests.support.folders import nest
from tests.support.model import call
from tests.support.servers import with_pgvector
from tests.support.stack import eventually
from tests.support.world import API, connect_acme

SEND = f'curl -s {API}/messages -H "Authorization: Bearer $ACME_TOKEN" -d hello'


@pytest.mark.thorough
def test_a_restored_home_has_its_things_and_does_nothing_until_it_is_told(
    new_stack, world, model, tmp_path, new_postgres_database, visitor_at
):
    old, file = new_stack().up(), tmp_path / "backup.tar.gz"
    connect_acme(old, world)
    old.ok("memory", "add", "The NAS is in the cellar.")
    old.ok("routines", "add", "brief", "--every", "1h", "--remind", "Stretch.")
    leave_files = f"echo kept >note; ln -s {old.home.state}/vault.key link; mkfifo pipe"
    model.use_in(old, call("shell", command=f"{leave_files}; {SEND}"))
    run = old.gateway.start("Send it.")
    eventually(lambda: old.gateway.runs.GetRun(GetRunRequest(id=run.id)).run.state == RUN_STATE_PARKED)
    old.shell(SEND.replace("hello", "other"))
    old.ok("approvals", "approve", old.json("approvals", "list")[1]["id"])
    assert [grant["scope"] for grant in old.json("grants", "list")] == ["once"]
    hook, browser = old.json("hooks", "add", "builds", "--kind", "github"), visitor_at(link_for(old)).sign_in()
    unused, tokens = visitor_at(link_for(old)), old.json("tokens", "list")
    old.ok("backup", file)

    key = (old.home.state / "vault.key").read_bytes()
    with tarfile.open(file) as archive:
        contents = [archive.extractfile(member).read() for member in archive if member.isfile()]
    with stored(old.home, "scheduler") as database:
        assert hook["secret"] not in str(database.execute("SELECT * FROM hooks").fetchall())
    secrets = (key, (old.home.state / "data.key").read_bytes(), hook["secret"].encode(), b"cellar")
    assert not any(secret in each for each in contents for secret in secrets)
    assert "exists" in old.refuses("backup", file)
    assert "housekey down" in old.refuses("restore", file, "--replace")
    old.down()
    assert "--replace" in old.refuses("restore", file)

    # By way of PostgreSQL, and so through both directions of the copy.
    between = new_stack({"database": {"url": with_pgvector(new_postgres_database())}})
    (cut := tmp_path / "cut").write_bytes(file.read_bytes()[:-4])
    assert "cut short" in between.refuses("restore", cut)
    assert "--vault-key" in between.refuses("restore", file)
    assert not (between.home.path / "connectors").exists()
    told = between.ok("restore", file, "--vault-key", old.home.state / "vault.key")
    assert "Paused runs: 1. Paused routines: 1. Once grants voided: 1." in told
    between.ok("backup", second := tmp_path / "second.tar.gz", "--with-key")
    old.ok("restore", second, "--replace")

    assert len(list(old.home.path.glob("before-restore-*/state/agent.db"))) == 1
    assert old.json("memory", "search", "cellar")[0]["text"] == "The NAS is in the cellar."
    assert old.json("grants", "list") == []
    assert "restored" in old.json("routines", "list")[0]["pause_reason"]
    headers = signed("github", b"{}", 0, hook["secret"])
    assert httpx.post(hook["url"], content=b"{}", headers=headers, trust_env=False).status_code == 200
    # This home has not lived on from the second backup.
    assert browser.get("/").status_code != 200
    old.ok("restores", "confirm")
    assert (old.json("tokens", "list"), tokens[1]["parent_id"]) == (tokens, tokens[0]["id"])
    assert (browser.get("/").status_code, unused.post("/sign-in", data={"code": unused.code}).status_code) == (200, 403)
    old.ok("audit", "verify")
    old.ok("approvals", "approve", old.json("approvals", "list")[0]["id"])
    assert (old.json("runs", "show", run.id)["state"], world.requests) == ("paused", [])
    model.moves += [call("shell", command=f"cat note; ls; {SEND}"), "Sent."]
    old.ok("runs", "resume", run.id)
    assert old.gateway.wait(run.id).result == "Sent."
    assert "kept\nnote\n" in model.said("tool")[-1]
    assert [request.headers["Authorization"] for request in world.requests] == [f"Bearer {world.token}"]


def test_what_no_archive_should_hold_is_left_out_of_a_workspace_and_named(new_stack, tmp_path):
    stack, file = new_stack().up(), tmp_path / "backup.tar.gz"
    stack.down()
    (workspace := stack.home.state / "workspaces/con_odd").mkdir(parents=True)
    nest(workspace, "d", 1100)
    nest(workspace, "n" * 255, 17)
    for name, size in (("sparse", 1 << 40), ("small hole", 1 << 20), ("\udcff.txt", 0)):
        (workspace / name).write_text("kept")
        os.truncate(workspace / name, size or 4)
    try:
        done = stack.run("backup", file, "--with-key")
    finally:
        remove_tree(workspace)

    assert done.returncode == 0
    told = " ".join(done.stderr.split())
    for why in ("more than 100 folders deep", "a path of more than 2,048 bytes", "con_odd/sparse (a sparse file)"):
        assert why in told
    (other := new_stack()).ok("restore", file)
    restored = other.home.state / "workspaces/con_odd"
    assert {path.name: path.read_bytes().rstrip(b"\0") for path in restored.iterdir() if path.is_file()} == {
        "small hole": b"kept",
        "\udcff.txt": b"kept",
    }


def test_a_sqlite_file_is_copied_before_it_is_migrated(tmp_path, monkeypatch):
    package = tmp_path / "package"
    for folder in ("common/database/alembic", "gateway/migrations"):
        shutil.copytree(migrations._PACKAGE / folder, package / folder)
    monkeypatch.setattr(migrations, "_PACKAGE", package)
    with closing(Database("gateway", tmp_path)) as database:
        migrations.migrate(database)
        migrations.migrate(database)
        assert not (tmp_path / "before-migration").exists()
        with database.engine.connect() as connection:
            head = connection.exec_driver_sql("SELECT * FROM alembic_version").scalar()
        later = f"revision, down_revision = 'next', {head!r}\n"
        later += "from alembic import op\nupgrade = lambda: op.drop_table('users')\n"
        (package / "gateway/migrations/next.py").write_text(later)
        migrations.migrate(database)

    def has_users(file):
        with closing(sqlite3.connect(file)) as connection:
            return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'users'").fetchone())

    assert has_users(tmp_path / f"before-migration/gateway-{head}.db")
    assert not has_users(tmp_path / "gateway.db")
