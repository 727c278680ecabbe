"""Everything is unpacked, upgraded and checked beside the home first, so a refusal changes nothing."""

import asyncio
import gzip
import json
import os
import shutil
import tarfile
import tempfile
import zlib
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import nats

from housekey.agent.host.sandboxes.folders import UNPRIVILEGED_ID
from housekey.authd.authority import load_authority
from housekey.authd.key_sources import KeySource
from housekey.authd.sealing import VaultKey
from housekey.cli.backups.backup import FORMAT, MANIFEST, SET_ASIDE
from housekey.cli.backups.databases import copy_rows, has_rows, hold_back, opened, other_sessions
from housekey.common.database import Database
from housekey.common.errors import HousekeyError, StateError
from housekey.common.files import write_private_file
from housekey.common.home import SERVICES, SYSTEM_OWNER, VAULT_KEY_FILE, Home
from housekey.common.nats_client import ANCHOR_BUCKET, STREAM, connect
from housekey.common.settings import FILE, Settings, Vault
from housekey.common.times import now

_HAS_DATA = "There is data here already; --replace puts the backup in its place."


@dataclass(frozen=True)
class Restored:
    backup_time: str
    # For each service, how much of its work was held back.
    held_back: dict[str, int]
    set_aside: Path | None


def restore(home: Home, settings: Settings, source: IO[bytes], replace: bool, vault_key: str) -> Restored:
    urls = {name: url for name in SERVICES if (url := settings.database.url_of(name))}
    with tempfile.TemporaryDirectory(dir=home.state, prefix=".restore-") as scratch:
        staged, set_aside = Home(Path(scratch)), None
        manifest = _unpack(source, staged)
        if not replace and any((home.state / f"{name}.db").exists() for name in SERVICES if name not in urls):
            raise StateError(_HAS_DATA)
        with ExitStack() as cleanup:
            copies = {name: cleanup.enter_context(opened(name, staged.state)) for name in SERVICES}
            if not settings.cluster.host:  # there, only authd has the key, and refuses to start with a wrong one
                _require_key(home, settings, staged, copies["authd"], vault_key)
            held_back = {name: hold_back(copy) for name, copy in copies.items()}
            servers = [cleanup.enter_context(opened(name, home.state, url)) for name, url in urls.items()]
            if busy := next((server.service for server in servers if other_sessions(server)), None):
                raise StateError(f"{busy} is still connected to the database; stop every replica first.")
            if not replace and any(map(has_rows, servers)):
                raise StateError(_HAS_DATA)
            if settings.bus.url:
                asyncio.run(_empty_bus(home, settings))
            for server in servers:
                copy_rows(copies[server.service], server)
        for name in urls:
            (staged.state / f"{name}.db").unlink()
        if not settings.cluster.host:
            # The settings have just decided where the data goes, so other settings must not take their place.
            if (staged.path / FILE).exists() and ((home.path / FILE).exists() or manifest["database"] != "sqlite"):
                (staged.path / FILE).rename(staged.path / f"{FILE}.restored")
            set_aside = _move_in(staged, home)
    return Restored(manifest["time"], held_back, set_aside)


def _unpack(source: IO[bytes], staged: Home) -> dict[str, str]:
    try:
        with gzip.open(source) as data, tarfile.open(fileobj=data, mode="r|") as archive:
            for member in archive:
                if member.isfile() or member.isdir():
                    archive.extract(member, staged.path, filter="data")
            data.read(1 << 20)  # the checksum is at the end
        manifest: dict[str, str] = json.loads((staged.path / MANIFEST).read_text())
        if manifest["format"] != FORMAT:
            raise StateError(f"The backup was made by a newer Housekey ({manifest['version']}); upgrade this one.")
    except (
        tarfile.TarError,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
        FileNotFoundError,
        ValueError,
        LookupError,
        TypeError,
    ):
        raise HousekeyError("That is not a Housekey backup, or it is damaged or cut short.") from None
    (staged.path / MANIFEST).unlink()
    return manifest


def _require_key(home: Home, settings: Settings, staged: Home, authd: Database, given: str) -> None:
    if given:
        write_private_file(staged.state / VAULT_KEY_FILE, given.encode())
    brings_key = (staged.state / VAULT_KEY_FILE).exists()
    try:
        keys = (KeySource(staged, Vault()) if brings_key else KeySource(home, settings.vault)).load(may_create=False)
        authd.write_blocking(SYSTEM_OWNER, partial(load_authority, VaultKey(keys)))
    except StateError:
        raise StateError(
            "No key here opens the backup's vault; give the one of that time with --vault-key FILE."
        ) from None


async def _empty_bus(home: Home, settings: Settings) -> None:
    """Its events and its audit checkpoints are of a later time."""
    try:
        client = await connect(home, None, settings.bus)
        for stream in (STREAM, f"KV_{ANCHOR_BUCKET}"):
            with suppress(nats.js.errors.NotFoundError):
                await client.jetstream().delete_stream(stream)
        await client.close()
    except (OSError, nats.errors.Error):
        raise StateError("NATS is not answering, so nothing was restored.") from None


def _move_in(staged: Home, home: Home) -> Path | None:
    for path in (staged.state / "workspaces").rglob("*") if os.getuid() == 0 else ():
        os.chown(path, UNPRIVILEGED_ID, UNPRIVILEGED_ID)
    coming = [
        path.relative_to(staged.path)
        for path in (*staged.path.iterdir(), *staged.state.iterdir())
        if path != staged.state
    ]
    # NATS and the checkpoints are of a later time, and a database's log belongs to the file that it was written for.
    stale = ["nats", "audit", *(f"{name}.db{suffix}" for name in SERVICES for suffix in ("-wal", "-shm"))]
    set_aside = home.path / f"{SET_ASIDE}-{now():%Y%m%d-%H%M%S-%f}"
    for name in {*coming, *(Path("state", each) for each in stale)}:
        if (home.path / name).exists(follow_symlinks=False):
            set_aside.mkdir(mode=0o700, exist_ok=True)
            (set_aside / name).parent.mkdir(exist_ok=True)
            shutil.move(home.path / name, set_aside / name)
    for name in coming:
        shutil.move(staged.path / name, home.path / name)
    return set_aside if set_aside.exists() else None
