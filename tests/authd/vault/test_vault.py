"""The vault's key, and credentials that are kept elsewhere."""

import asyncio
import json
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial

import keyring
import pytest
from cryptography import x509
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap
from keyring.backend import KeyringBackend

from housekey.authd.network.authority import load_authority
from housekey.authd.tables import authorities, connections
from housekey.authd.vault.sealing import Secret, VaultKey
from housekey.authd.vault.store import Account, Vault
from housekey.common import settings
from housekey.common.certificates import new_authority, new_server_certificate
from housekey.common.errors import StateError
from housekey.common.home import SYSTEM_OWNER, Home
from housekey.common.key_sources import VAULT_KEY, KeySource
from tests.support.programs import fetched
from tests.support.session import Exec
from tests.support.stack import eventually
from tests.support.world import API

ACME = Account("acme", "default")


class MemoryKeyring(KeyringBackend):
    """Stands in for the desktop's keyring, behind the library's own interface."""

    priority = 0

    def __init__(self):
        self.entries = {}

    def get_password(self, service, name):
        return self.entries.get((service, name))

    def set_password(self, service, name, password):
        self.entries[service, name] = password


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.delenv("HOUSEKEY_VAULT_KEY", raising=False)
    keyring.set_keyring(MemoryKeyring())
    (home := Home(tmp_path / "home")).create()
    return home


async def filled_vault(database, source):
    vault = Vault(database, VaultKey(source.load(may_create=True)))
    for owner in ("ana", "ben"):
        await vault.store(owner, ACME, "token", Secret(f"token of {owner}".encode()), {})
    await database.write(SYSTEM_OWNER, partial(load_authority, vault.key))
    return vault


async def opened(database, keys):
    vault = Vault(database, VaultKey(keys))
    await database.write(SYSTEM_OWNER, partial(load_authority, vault.key))
    return [vault.reveal((await vault.connections(owner))[ACME]).value for owner in ("ana", "ben")]


@pytest.mark.parametrize("place", ["own file", "keyring", "operator's file"])
def test_rotating_seals_every_record_under_a_new_key_and_can_move_it(home, open_database, place):
    # As an editor on Windows saves it.
    (home.path / "key").write_bytes(b"\xef\xbb\xbf" + b"AB" * 32 + b"\r\n")
    wanted = settings.Vault(keyring=place == "keyring", key_file="key" if place == "operator's file" else "")
    database = open_database("authd")

    async def rotate():
        old_keys = (await filled_vault(database, KeySource(home, VAULT_KEY, settings.Vault()))).key.keys
        source = KeySource(home, VAULT_KEY, wanted)
        assert await Vault(database, VaultKey(source.load(may_create=False))).rotate(source) == 3

        (new_key,) = KeySource(home, VAULT_KEY, wanted).load(may_create=False)
        assert await opened(database, [new_key]) == [b"token of ana", b"token of ben"]
        with pytest.raises((StateError, InvalidUnwrap)):
            await opened(database, old_keys)

    asyncio.run(rotate())
    assert [file.stat().st_mode & 0o777 for file in home.state.iterdir()] == ([0o600] if place == "own file" else [])


def test_a_rotation_that_stops_halfway_loses_nothing(home, open_database, monkeypatch):
    database, source, seal_afresh, done = (
        open_database("authd"),
        KeySource(home, VAULT_KEY, settings.Vault()),
        Vault._seal_afresh,
        [],
    )

    def only_once(*arguments):
        if done:
            raise OSError("killed")
        done.append(seal_afresh(*arguments))

    async def rotate():
        vault = await filled_vault(database, source)
        monkeypatch.setattr(Vault, "_seal_afresh", only_once)
        with pytest.raises(OSError, match="killed"):
            await vault.rotate(source)
        return await opened(database, source.load(may_create=False))

    assert asyncio.run(rotate()) == [b"token of ana", b"token of ben"]


@pytest.mark.parametrize("edit", [{"owner": "eve"}, {"connector": "other"}, {"settings": {"token_url": "elsewhere"}}])
def test_a_record_that_was_edited_in_the_database_does_not_open(home, open_database, edit):
    database = open_database("authd")

    async def reveal_edited():
        vault = await filled_vault(database, KeySource(home, VAULT_KEY, settings.Vault()))
        update = connections.update().where(connections.c.owner == "ana").values(edit).returning(connections)
        vault.reveal(await database.write("ana", lambda connection: connection.execute(update).one()))

    with pytest.raises(InvalidTag):
        asyncio.run(reveal_edited())


def test_a_missing_or_damaged_key_is_named_and_not_replaced(home):
    with pytest.raises(StateError, match="is missing"):
        KeySource(home, VAULT_KEY, settings.Vault()).load(may_create=False)
    (home.state / "vault.key").write_text("abc")
    with pytest.raises(StateError, match="is damaged"):
        KeySource(home, VAULT_KEY, settings.Vault()).load(may_create=True)


def test_the_ca_renews_itself_and_running_sandboxes_still_trust_it(open_database):
    database, load = open_database("authd"), partial(load_authority, VaultKey([bytes(32)]))

    async def renew():
        first = await database.write(SYSTEM_OWNER, load)
        first.certificate, _ = new_authority("Housekey sandbox CA", timedelta(days=300), first.key)
        await database.write(
            SYSTEM_OWNER, lambda each: each.execute(authorities.update().values(certificate=first.pem))
        )
        old = await database.write(SYSTEM_OWNER, load)
        assert old.is_due
        await database.write(SYSTEM_OWNER, old.renew)
        return first, await database.write(SYSTEM_OWNER, load)

    first, renewed = asyncio.run(renew())

    assert not renewed.is_due
    leaf, _ = new_server_certificate(["a.test"], renewed.certificate, renewed.key)
    leaf.verify_directly_issued_by(x509.load_pem_x509_certificate(first.pem.encode()))


@contextmanager
def acme_from(stack, world, *options):
    stack.ok("connect", "acme", *options)
    try:
        with Exec(stack) as run:
            yield run
    finally:
        stack.ok("connect", "acme", "--token-stdin", stdin=world.token)


def test_a_credential_in_a_file_is_read_for_each_request_and_outlasts_a_rotation(stack, world, tmp_path):
    (file := tmp_path / "token").write_bytes(b"\xef\xbb\xbffirst-from-a-file\r\n")
    assert "outside Housekey's own state" in stack.refuses(
        "connect", "acme", "--from-file", stack.home.state / "vault.key"
    )
    with acme_from(stack, world, "--from-file", file) as run:
        assert "from-a-file" not in run.get(f"{API}/").text
        stack.ok("vault", "rotate")
        file.write_text("second-from-a-file")
        run.get(f"{API}/")
        file.unlink()
        assert "by replacing it in its file" in run.get(f"{API}/").json["detail"]

    sent = [request.headers["Authorization"] for request in world.requests]
    assert sent == ["Bearer first-from-a-file", "Bearer second-from-a-file"]
    assert not any(b"from-a-file" in each.read_bytes() for each in stack.files())


@pytest.fixture
def secret_store(stack, lab, tmp_path):
    """HashiCorp Vault. Yields a function that writes to it."""
    ports = []
    for _ in range(2):
        with socket.create_server(("127.0.0.1", 0)) as free:
            ports.append(free.getsockname()[1])
    plain, lab.port = ports
    listener = {
        "address": f"127.0.0.1:{lab.port}",
        "tls_cert_file": str(lab.identity),
        "tls_key_file": str(lab.identity),
    }
    (tmp_path / "store.json").write_text(json.dumps({"listener": {"tcp": listener}, "disable_clustering": True}))
    stack.write("store.token", "the-stores-token\n")
    command = [
        fetched("vault") / "bin/vault",
        "server",
        "-dev",
        "-dev-no-store-token",
        "-config",
        tmp_path / "store.json",
    ]
    command += ["-dev-root-token-id=the-stores-token", f"-dev-listen-address=127.0.0.1:{plain}"]

    def write(path, document):
        url, headers = f"http://127.0.0.1:{plain}/v1/{path}", {"X-Vault-Token": "the-stores-token"}
        with suppress(OSError):
            request = urllib.request.Request(url, json.dumps(document).encode(), headers)
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).status

    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, env={"HOME": tmp_path}, **quiet) as server:
        try:
            yield lambda *arguments: eventually(lambda: write(*arguments))
        finally:
            server.kill()


def test_a_credential_in_a_secret_store(stack, world, secret_store):
    secret_store("secret/data/acme", {"data": {"token": "from-version-2"}})
    secret_store("sys/mounts/old", {"type": "kv"})
    secret_store("old/acme", {"token": "from-version-1"})
    assert "data/ follows the mount's name" in stack.refuses("connect", "acme", "--from-vault", "secret/acme#token")
    stack.ok("connect", "acme", "--from-vault", "old/acme#token")

    with acme_from(stack, world, "--from-vault", "secret/data/acme#token") as run:
        assert "from-version" not in run.get(f"{API}/").text

    assert world.requests[0].headers["Authorization"] == "Bearer from-version-2"
