"""A backup is never plainer than its home, and what opens it is said."""

import tarfile
from datetime import timedelta

import pyrage
import pytest
from cryptography.hazmat.primitives import serialization as keys
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from housekey.common.times import now
from tests.support.stack import Stack, eventually

NOTE = "The NAS is in the cellar."


@pytest.fixture(scope="module")
def old(programs, tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("old"), programs)
    try:
        stack.up().ok("memory", "add", NOTE)
        (stack.folder / "note.txt").write_text(NOTE)
        stack.ok("files", "add", "note.txt")
    finally:
        stack.down()
    return stack


def assert_has_all(stack):
    assert [each["text"] for each in stack.json("memory", "list")] == [NOTE]
    assert stack.ok("files", "get", stack.json("files", "list")[0]["id"]) == NOTE


def assert_untouched(stack):
    assert not [*stack.home.state.glob("*.db"), *stack.home.state.glob("*.key")]


def test_a_passphrase_alone_opens_a_backup(old, new_stack, tmp_path):
    file, words, new = tmp_path / "sealed", tmp_path / "words", new_stack()
    words.write_text("short")
    assert "at least 12" in old.refuses("backup", file, "--passphrase-file", words)
    assert "--passphrase-file" in old.refuses("backup", file, "--passphrase")
    words.write_text("Gr\u00fc\u00dfe aus dem Keller\n")
    assert old.run("backup", file, "--passphrase-file", words).stderr == ""
    assert not tarfile.is_tarfile(file)

    assert "--passphrase-file" in new.refuses("restore", file)
    for size in (100, 1000, -1):
        (cut := tmp_path / "cut").write_bytes(file.read_bytes()[:size])
        assert "cut short" in new.refuses("restore", cut, "--passphrase-file", words)
    words.write_text("Gruesse aus dem Keller")
    assert "not the backup's passphrase" in new.refuses("restore", file, "--passphrase-file", words)
    assert_untouched(new)
    words.write_text("Gru\u0308\u00dfe aus dem Keller\r\n", encoding="utf-8-sig")
    with file.open("rb") as source, new.spawn("restore", "-", "--passphrase-file", words, stdin=source) as restoring:
        assert restoring.wait() == 0

    assert_has_all(new)
    assert (new.home.state / "data.key").read_text() != (old.home.state / "data.key").read_text()


def test_each_recipient_opens_a_backup_and_no_one_else(old, new_stack, tmp_path):
    age, ssh, file = pyrage.x25519.Identity.generate(), Ed25519PrivateKey.generate(), tmp_path / "sealed.age"
    public = ssh.public_key().public_bytes(keys.Encoding.OpenSSH, keys.PublicFormat.OpenSSH).decode()
    assert str(age) not in old.refuses("backup", file, "--recipient", age)
    old.ok("backup", file, "--recipient", age.to_public(), "--recipient", f"{public} me@laptop")
    new, identity = new_stack(), tmp_path / "identity"

    assert "--identity FILE" in new.refuses("restore", file)
    for text, cause in ((str(pyrage.x25519.Identity.generate()), "another key"), (public, "neither")):
        identity.write_text(text)
        assert cause in new.refuses("restore", file, "--identity", identity)
    assert_untouched(new)
    identity.write_text(f"# public key: {age.to_public()}\n{age}\n")
    new.ok("restore", file, "--identity", identity)
    identity.write_bytes(ssh.private_bytes(keys.Encoding.PEM, keys.PrivateFormat.OpenSSH, keys.NoEncryption()))
    new.ok("restore", file, "--identity", identity, "--replace")


def test_a_data_key_of_the_operators_is_in_no_backup(old, new_stack, tmp_path):
    old.ok("backup", first := tmp_path / "first", "--with-key")
    (moved := new_stack({"encryption": {"key_file": "keys/mine"}})).write("keys/mine", key := "cd" * 32)
    moved.ok("restore", first)

    told = moved.run("backup", second := tmp_path / "second", "--with-key").stderr

    assert "does not hold the data key" in told
    with tarfile.open(second) as archive:
        held = b"".join(archive.extractfile(member).read() for member in archive if member.isfile())
    assert (key.encode() in held, b"cellar" in held) == (False, False)
    new = new_stack()
    assert "--data-key FILE" in new.refuses("restore", second)
    assert_untouched(new)
    new.ok("restore", second, "--data-key", moved.home.path / "keys/mine")
    assert_has_all(new)


def test_a_schedule_keeps_the_latest_backups_and_tells_of_a_failure(new_stack, tmp_path):
    identity, folder = pyrage.x25519.Identity.generate(), tmp_path / "disk/backups"
    schedule = {"folder": str(folder), "keep": 2, "recipients": [str(identity.to_public())]}
    stack, data_key = new_stack({"backup": schedule}), {"HOUSEKEY_DATA_KEY": "ef" * 32}
    stack.ok("up", "--detach", env=data_key)
    (notice,) = eventually(lambda: stack.json("notices", "list"))
    assert ("scheduled backup failed" in notice["text"], str(folder) in notice["text"]) == (True, True)
    stack.ok("memory", "add", NOTE)
    stack.down()
    folder.mkdir(parents=True)
    earlier = [folder / f"housekey-{now() - timedelta(days=days):%Y%m%dT%H%M%SZ}.tar.gz.age" for days in (3, 2)]
    for file in (*earlier, mine := folder / "housekey-mine.tar.gz"):
        file.touch()

    stack.ok("up", "--detach", env=data_key)

    eventually(lambda: not earlier[0].exists())
    (made,) = set(folder.iterdir()) - {earlier[1], mine}
    assert "its backups, so it cannot be shared" in stack.refuses("exec", "--mount", folder.parent, "--", "true")
    (tmp_path / "identity").write_text(str(identity))
    (tmp_path / "key").write_text(data_key["HOUSEKEY_DATA_KEY"])
    (new := new_stack()).ok("restore", made, "--identity", tmp_path / "identity", "--data-key", tmp_path / "key")
    assert [each["text"] for each in new.json("memory", "list")] == [NOTE]
