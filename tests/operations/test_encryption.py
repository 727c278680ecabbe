"""Without the data key, a home's files say nothing. With it, nothing is lost on the way there."""

import fcntl
import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from sqlcipher3 import dbapi2 as sqlcipher

from housekey.agent.sandboxes.folders import checked_share
from housekey.common.database.encryption import data_key_source, encrypt_home, find_data_keys
from housekey.common.database.sqlite_files import NO_KEY, connect, key_of
from housekey.common.errors import HousekeyError, StateError
from housekey.common.home import SERVICES, Home
from housekey.common.scratch import scratch_folder
from housekey.common.settings import KeyPlace, Settings, secret_paths
from tests.support.at_rest import holders_of, keys_of
from tests.support.spaces import TRACKER, publish, rows
from tests.support.stack import eventually
from tests.support.world import API, connect_acme

WORDS = {name: f"quokka{name}" for name in ("memory", "chat", "preview", "file", "space")}
OTHER_KEY = "ab" * 32


def contents(stack):
    return {file.name: file.read_bytes() for file in stack.home.state.glob("*.db")}


def test_nothing_of_the_users_can_be_read_without_the_key(new_stack, world, model, tmp_path):
    stack = new_stack().up()
    connect_acme(stack, world)
    model.use_in(stack, "Noted.")
    stack.ok("run", WORDS["chat"])
    stack.ok("memory", "add", WORDS["memory"])
    stack.shell(f'curl -s {API}/messages -H "Authorization: Bearer $ACME_TOKEN" -d {WORDS["preview"]}')
    (tmp_path / "note.txt").write_text(WORDS["file"])
    stack.ok("files", "add", tmp_path / "note.txt")
    publish(stack.gateway, files=TRACKER)
    rows(stack.gateway, f"INSERT INTO runs (day, km) VALUES ('{WORDS['space']}', 1)")

    for word in (each.encode() for each in WORDS.values()):
        assert holders_of(stack.home, word) == []
        assert any(word in file.read_bytes() for file in stack.files() if file.is_relative_to(stack.home.path))
    key_file = stack.home.state / "data.key"
    assert key_file.read_text() != (stack.home.state / "vault.key").read_text()

    # Killed, so that the latest changes are in the logs alone.
    os.kill(int((stack.home.state / "supervisor.pid").read_text()), signal.SIGKILL)
    eventually(lambda: not any(part.get("pid") for part in stack.json("status")["services"]))
    key_file.rename(kept := tmp_path / "kept.key")
    for command in (("up", "--detach"), ("backup", tmp_path / "b"), ("restore", kept, "--replace")):
        assert f"The data key is missing from {key_file}" in stack.refuses(*command)
    before = contents(stack)
    assert "HOUSEKEY_DATA_KEY does not open" in stack.refuses("up", "--detach", env={"HOUSEKEY_DATA_KEY": OTHER_KEY})
    assert "64 hexadecimal digits" in stack.refuses("up", "--detach", env={"HOUSEKEY_DATA_KEY": "hunter2"})
    assert "data key is missing" in " ".join(stack.run("doctor").stdout.split())
    assert (contents(stack) == before, key_file.exists()) == (True, False)

    stack.ok("up", "--detach", env={"HOUSEKEY_DATA_KEY": f"{OTHER_KEY},{kept.read_text()}"})
    assert [each["text"] for each in stack.json("memory", "search", WORDS["memory"])] == [WORDS["memory"]]
    assert stack.ok("files", "get", stack.json("files", "list")[0]["id"]) == WORDS["file"]
    assert key_of(stack.home.state / "memory.db", [bytes.fromhex(kept.read_text())]) is None
    assert holders_of(stack.home, OTHER_KEY.encode()) == []
    for name in ("opa", "nats"):
        assert OTHER_KEY not in Path(f"/proc/{stack.pid(name)}/environ").read_text()


@pytest.fixture
def home(tmp_path):
    (home := Home(tmp_path / "home")).create()
    return home


def fill(file, count=10):
    """As a killed service leaves it, with rows that only the log has."""
    script = """if 1:
        import os, sqlite3, sys
        database = sqlite3.connect(sys.argv[1], isolation_level=None)
        database.executescript("PRAGMA journal_mode=WAL; CREATE VIRTUAL TABLE notes USING fts5(text)")
        database.execute("BEGIN")
        database.executemany("INSERT INTO notes VALUES (?)", [["filler " * 500]] * int(sys.argv[2]))
        database.executescript("PRAGMA wal_checkpoint; INSERT INTO notes VALUES ('quokka')")
        os._exit(0)"""
    subprocess.run([sys.executable, "-c", script, file, str(count)], check=True)


def notes_in(file, keys):
    with closing(connect(file, keys)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        queries = ("SELECT count(*) FROM notes", "SELECT count(*) FROM notes('quokka')")
        return tuple(database.execute(query).fetchone()[0] for query in queries)


def encrypt(home, **place):
    return encrypt_home(home, Settings.model_construct(encryption=KeyPlace(**place)), SERVICES, lambda _: None)


@pytest.mark.thorough
def test_a_kill_at_any_moment_of_the_encryption_loses_nothing(home):
    script = """if 1:
        import pathlib, sys
        from housekey.common.database.encryption import encrypt_home
        from housekey.common.home import SERVICES, Home
        from housekey.common.settings import Settings
        encrypt_home(Home(pathlib.Path(sys.argv[1])), Settings(), SERVICES, lambda text: print(text, flush=True))"""
    files, pauses = [home.state / f"{name}.db" for name in SERVICES], random.Random(1)
    for file in files:
        fill(file, 2000)
    for longest in (0, 0.005, 0.02, 0.05, 0.1, 0.2):
        with subprocess.Popen([sys.executable, "-c", script, home.path], stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(pauses.uniform(longest / 2, longest))
            process.kill()
        assert longest or holders_of(home, b"quokka")

    keys = encrypt(home)

    assert holders_of(home, b"quokka") == holders_of(home, b"filler") == []
    assert [notes_in(file, keys) for file in files] == [(2001, 1)] * len(files)
    assert not list(home.state.glob("*-rewriting*"))


def test_the_key_moves_to_a_file_of_the_operators_and_the_old_one_opens_nothing(home, tmp_path):
    fill(file := home.state / "memory.db")
    old = encrypt(home)
    with pytest.raises(Exception, match="cannot be read"):
        encrypt(home, key_file=str(tmp_path / "key"))
    (tmp_path / "key").write_text(f"{OTHER_KEY.upper()}\r\n", encoding="utf-16")

    encrypt(home, key_file=str(tmp_path / "key"))

    assert (keys_of(home), key_of(file, old), notes_in(file, [bytes.fromhex(OTHER_KEY)])) == ([], None, (11, 1))


def test_the_key_moves_to_the_keyring_as_a_new_one(home, monkeypatch):
    ring = {}
    monkeypatch.setattr("keyring.get_password", lambda *name: ring.get(name))
    monkeypatch.setattr("keyring.set_password", lambda service, entry, text: ring.update({(service, entry): text}))
    fill(file := home.state / "memory.db")
    old = encrypt(home)

    encrypt(home, keyring=True)

    new = [bytes.fromhex(ring["housekey-data", str(home.path)])]
    assert (keys_of(home), key_of(file, old), notes_in(file, new), encrypt(home, keyring=True)) == (
        [],
        None,
        (11, 1),
        new,
    )


def test_a_file_that_cannot_be_rewritten_stays_as_it_was(home, monkeypatch):
    fill(file := home.state / "memory.db")
    (damaged := home.state / "agent.db").write_bytes(os.urandom(8192))
    with pytest.raises(StateError, match=r"agent\.db is damaged"):
        encrypt(home)
    assert keys_of(home) == []
    damaged.unlink()

    def full(_descriptor):
        raise OSError("No space left on device")

    keys = [os.urandom(32)]
    (home.state / "data.key").write_text(keys[0].hex())
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StateError, match=r"cannot be encrypted \(No space left"):
        encrypt(home)

    assert (key_of(file, keys), notes_in(file, ()), list(home.state.glob("*-rewriting"))) == (NO_KEY, (11, 1), [])
    with closing(sqlite3.connect(file)) as released:
        assert released.execute("SELECT count(*) FROM notes").fetchone() == (11,)


def test_a_keyring_that_keeps_nothing_gets_no_key(home, monkeypatch):
    for operation in ("get_password", "set_password"):
        monkeypatch.setattr(f"keyring.{operation}", lambda *_: None)
    fill(file := home.state / "memory.db")
    encrypt(home)

    with pytest.raises(StateError, match="does not keep"):
        encrypt(home, keyring=True)

    assert notes_in(file, keys_of(home)) == (11, 1)


def test_the_key_file_stays_when_the_other_source_is_that_same_file(home, tmp_path, monkeypatch):
    fill(home.state / "memory.db")
    keys = encrypt(home)
    (tmp_path / "link").symlink_to(own := home.state / "data.key")

    for name in ("state/data.key", str(tmp_path / "link")):
        encrypt(home, key_file=name)
    monkeypatch.setenv("HOUSEKEY_DATA_KEY", own.read_text())
    encrypt(home)

    assert keys_of(home) == keys


def test_a_stray_variable_does_not_take_the_place_of_the_key_file(home, monkeypatch):
    fill(home.state / "memory.db")
    (key,) = encrypt(home)
    monkeypatch.setenv("HOUSEKEY_DATA_KEY", OTHER_KEY)
    with pytest.raises(StateError, match="not this home's data key"):
        encrypt(home)
    assert key_of(home.state / "memory.db", [key]) == key

    monkeypatch.setenv("HOUSEKEY_DATA_KEY", f"{OTHER_KEY},{key.hex()}")
    assert (encrypt(home)[0].hex(), (home.state / "data.key").exists()) == (OTHER_KEY, False)


def test_a_full_disk_is_not_taken_for_a_finished_move_of_the_key(home, tmp_path):
    fill(file := home.state / "memory.db")
    keys = encrypt(home)
    with closing(connect(file, keys)) as database:  # with a log, as a kill leaves it
        database.executescript("PRAGMA journal_mode=WAL; INSERT INTO notes VALUES ('more')")
        log = file.with_suffix(".db-wal").read_bytes()
    file.with_suffix(".db-wal").write_bytes(log)
    (tmp_path / "key").write_text(OTHER_KEY)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        with pytest.raises(StateError, match=r"memory\.db cannot be read"):
            encrypt(home, key_file=str(tmp_path / "key"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert notes_in(file, keys_of(home)) == (12, 1)


def test_the_old_key_stays_until_every_database_has_the_new_one(home, tmp_path):
    for name in ("memory", "authd"):
        fill(home.state / f"{name}.db")
    keys = encrypt(home)
    (tmp_path / "key").write_text(OTHER_KEY)
    settings = Settings.model_construct(encryption=KeyPlace(key_file=str(tmp_path / "key")))

    encrypt_home(home, settings, ["memory"], print)

    assert keys_of(home) == keys


def test_old_copies_are_encrypted_and_what_a_kill_left_is_removed(home):
    fill(home.state / "memory.db")
    copies = [home.state / "before-migration/memory-0001.db", home.path / "before-restore-1/state/memory.db"]
    for file in (*copies, *(home.state / each / "a.db" for each in ("spaces", ".restore-1"))):
        file.parent.mkdir(parents=True)
        fill(file)

    keys = encrypt(home)

    assert (holders_of(home, b"quokka"), [notes_in(each, keys) for each in copies]) == ([], [(11, 1)] * 2)
    with scratch_folder(home, "backup") as in_use:
        (left := home.state / ".backup-1").mkdir()
        encrypt(home)
        assert in_use.exists()
    encrypt(home)
    assert not left.exists()


@pytest.fixture
def impatient(monkeypatch):
    opening = sqlcipher.connect
    monkeypatch.setattr(sqlcipher, "connect", lambda name, **options: opening(name, **options | {"timeout": 0}))


def test_a_database_that_is_open_elsewhere_is_not_rewritten(home, impatient):
    fill(file := home.state / "memory.db")
    with closing(connect(file, ())) as other:
        other.execute("SELECT count(*) FROM notes").fetchall()

        with pytest.raises(StateError, match="locked"):
            encrypt(home)


def test_a_database_is_replaced_with_no_log_beside_it_and_no_one_else_at_work(home, impatient, monkeypatch):
    fill(file := home.state / "memory.db")
    replace, seen = Path.replace, []

    def look_and_replace(draft, target):
        seen.append(file.with_suffix(".db-wal").exists())
        with closing(connect(file, ())) as other, pytest.raises(sqlcipher.Error, match="locked"):
            other.execute("INSERT INTO notes VALUES ('lost')")
        with (home.state / "encryption.lock").open() as lock, pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The key is still looked for, so that a restore can replace a file that cannot be read.
        assert find_data_keys(home, Settings.model_construct()) == keys_of(home)
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", look_and_replace)
    encrypt(home)

    assert seen == [False]


def test_the_key_is_kept_from_child_processes_and_shared_folders(home, tmp_path, monkeypatch):
    settings = Settings.model_construct(encryption=KeyPlace(key_file=str(tmp_path / "named/key")))
    monkeypatch.setenv("HOUSEKEY_DATA_KEY", OTHER_KEY)
    data_key_source(home, settings).hide()
    assert "HOUSEKEY_DATA_KEY" not in os.environ

    runtime = home.create_runtime()
    try:
        for file in (tmp_path / "named/key", tmp_path / "copied/data.key"):
            file.parent.mkdir()
            file.touch()
            for path in (file, file.parent):
                with pytest.raises(HousekeyError, match=r"keys? .*cannot be shared|data\.key, so"):
                    checked_share(str(path), home, secret_paths(home, settings), writable=False)
    finally:
        shutil.rmtree(runtime)
