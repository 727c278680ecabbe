"""A backup is never plainer than its home, and what opens it is said."""

import io
import shutil
import tarfile
from datetime import timedelta

import pyrage
import pytest
from cryptography.hazmat.primitives import serialization as keys
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from housekey.common.database.encryption import encrypt_home
from housekey.common.home import SERVICES, Home
from housekey.common.settings import KeyPlace, Settings, Vault
from housekey.common.times import now
from housekey.operations.backups.backup import write_backup
from housekey.operations.backups.sealing import Seal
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
    words.write_text("Gru\u0308\u00dfe aus\u00a0dem Keller\r\n", encoding="utf-8-sig")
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
    new = new_stack()
    assert "ef" * 32 not in new.refuses("restore", made, "--data-key", "ef" * 32)
    new.ok("restore", made, "--identity", tmp_path / "identity", "--data-key", tmp_path / "key")
    assert [each["text"] for each in new.json("memory", "list")] == [NOTE]


@pytest.fixture
def copied(old, tmp_path):
    return Home(shutil.copytree(old.home.path, tmp_path / "copied", symlinks=True))


@pytest.mark.parametrize("with_keys", [False, True])
def test_a_backup_from_just_before_the_key_moves_still_opens(old, copied, new_stack, tmp_path, with_keys):
    (tmp_path / "key").write_text("cd" * 32)
    settings = Settings.model_construct(encryption=KeyPlace(key_file=str(tmp_path / "key")))
    with (file := tmp_path / "backup").open("wb") as output:
        assert "the data key" not in write_backup(copied, settings, output, with_keys, None, None).needs

    new_stack().ok("restore", file, "--vault-key", old.home.state / "vault.key")

    with tarfile.open(file) as archive:
        assert any(name.endswith("data.key") for name in archive.getnames()) == with_keys


def test_only_a_sealed_backup_holds_the_keys_of_the_keyring(copied, new_stack, tmp_path, monkeypatch):
    ring = {"housekey": (copied.state / "vault.key").read_text()}
    (copied.state / "vault.key").unlink()
    monkeypatch.setattr("keyring.get_password", lambda service, _: ring.get(service))
    monkeypatch.setattr("keyring.set_password", lambda service, _, text: ring.update({service: text}))
    settings = Settings.model_construct(encryption=KeyPlace(keyring=True), vault=Vault(keyring=True))
    encrypt_home(copied, settings, SERVICES, print)
    (tmp_path / "identity").write_text(str(identity := pyrage.x25519.Identity.generate()))
    with pytest.raises(Exception, match="No key is kept in the home"):
        write_backup(copied, settings, io.BytesIO(), True, None, None)
    assert len(write_backup(copied, settings, io.BytesIO(), False, None, None).needs) == 2

    with (file := tmp_path / "backup").open("wb") as output:
        written = write_backup(copied, settings, output, False, Seal([str(identity.to_public())], None), None)

    assert written.needs == []
    new_stack().ok("restore", file, "--identity", tmp_path / "identity")


class Disk(io.BytesIO):
    def __init__(self, room):
        self._room = room

    def write(self, data):
        if self.tell() + len(data) > self._room:
            raise OSError("No space left on device")
        return super().write(data)


def test_a_backup_whose_last_bytes_find_no_room_fails(copied):
    seal = Seal([str(pyrage.x25519.Identity.generate().to_public())], None)
    with pytest.raises(OSError, match="No space"):
        seal.write(io.BytesIO(bytes(5000)), Disk(5000))

    buffered = io.BufferedWriter(disk := Disk(0), 64 << 20)
    with pytest.raises(OSError, match="No space"):
        write_backup(copied, Settings.model_construct(), buffered, False, None, None)
    disk.close()
