"""Everything is unpacked, upgraded and checked beside the home first, so a refusal changes nothing."""

import asyncio
import gzip
import json
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import IO

import nats

from housekey.agent.restoring import own_workspaces, restore_files
from housekey.authd.restoring import keep_present_secrets, key_opens
from housekey.common.bus.connection import ANCHOR_BUCKET, STREAM, connect
from housekey.common.database.encryption import SET_ASIDE, data_key_source, find_data_keys
from housekey.common.database.engine import Database
from housekey.common.database.migrations import COPIES
from housekey.common.errors import HousekeyError, StateError
from housekey.common.files import write_private_file
from housekey.common.home import SERVICES, SYSTEM_OWNER, VAULT_KEY_FILE, Home
from housekey.common.scratch import scratch_folder
from housekey.common.settings import FILE, Settings, Vault
from housekey.common.times import now
from housekey.gateway.restoring import hold_access, waiting_since
from housekey.operations.backups.backup import FORMATS, MANIFEST
from housekey.operations.backups.databases import copy_rows, has_rows, hold_back, opened, other_sessions
from housekey.operations.backups.keys import keys_after_restore, take_over_databases
from housekey.operations.backups.present import carry, carry_removals, open_present, successors
from housekey.operations.backups.sealing import is_sealed, unseal
from housekey.sentinel.restoring import hold_grants

_HAS_DATA = "There is data here already; --replace puts the backup in its place."


@dataclass(frozen=True)
class Restored:
    backup_time: str
    # For each service, how much of its work was held back.
    held_back: dict[str, int]
    # The services whose present data told what was taken back after the backup.
    carried: set[str]
    awaits_confirmation: bool
    set_aside: Path | None


@dataclass(frozen=True)
class Given:
    """What may open a backup. Any may be empty."""

    vault_key: str
    data_key: str
    identity: str
    ask_passphrase: Callable[[], str]


def restore(home: Home, settings: Settings, source: BufferedReader, replace: bool, given: Given) -> Restored:
    present_keys = find_data_keys(home, settings)
    keys = keys_after_restore(home, settings, present_keys)
    urls = {name: url for name in SERVICES if (url := settings.database.url_of(name))}
    with scratch_folder(home, "restore") as scratch:
        staged, set_aside = Home(scratch), None
        manifest = _unpack(source, staged, given)
        if not replace and any((home.state / f"{name}.db").exists() for name in SERVICES if name not in urls):
            raise StateError(_HAS_DATA)
        take_over_databases(home, settings, staged, keys, manifest.get("data_key", ""), given.vault_key, given.data_key)
        with ExitStack() as cleanup:
            copies = {name: cleanup.enter_context(opened(name, staged.state, keys=keys)) for name in SERVICES}
            servers = {name: cleanup.enter_context(opened(name, home.state, url)) for name, url in urls.items()}
            if busy := next((name for name, server in servers.items() if other_sessions(server)), None):
                raise StateError(f"{busy} is still connected to the database; stop every replica first.")
            if not replace and any(map(has_rows, servers.values())):
                raise StateError(_HAS_DATA)
            spare = cleanup.enter_context(scratch_folder(home, "restore"))
            present = open_present(home, keys, servers, spare, cleanup)
            later = successors(present, manifest.get("mark", ""))
            # In a cluster only authd has the key, and refuses to start with a wrong one.
            if "authd" in later and (settings.cluster.host or key_opens(home, settings.vault, later["authd"])):
                carry(keep_present_secrets, later["authd"], copies["authd"])
                (staged.state / VAULT_KEY_FILE).unlink(missing_ok=True)
            elif not settings.cluster.host:
                _require_key(home, settings, staged, copies["authd"], given.vault_key)
            held_back = {name: hold_back(copy) for name, copy in copies.items()}
            carry_removals(present, later, copies)
            is_waiting = _hold_if_unsure(later, copies, datetime.fromisoformat(manifest["time"]))
            restore_files(home, settings.files, copies["agent"], (copies | servers)["agent"], present.get("agent"))
            if settings.bus.url:
                asyncio.run(_empty_bus(home, settings))
            for name, server in servers.items():
                copy_rows(copies[name], server)
        # The backup is that copy already, and they hold what has been forgotten.
        shutil.rmtree(staged.state / COPIES, ignore_errors=True)
        # It may have been stolen and replaced since. The gateway keeps the home's own, or makes a new one.
        staged.owner_token_file.unlink(missing_ok=True)
        for name in urls:
            (staged.state / f"{name}.db").unlink()
        if not settings.cluster.host:
            # The settings have just decided where the data goes, so other settings must not take their place.
            if (staged.path / FILE).exists() and ((home.path / FILE).exists() or manifest["database"] != "sqlite"):
                (staged.path / FILE).rename(staged.path / f"{FILE}.restored")
            if keys and not present_keys:
                data_key_source(home, settings).save(keys)
            set_aside = _move_in(staged, home)
    return Restored(manifest["time"], held_back, set(later), is_waiting, set_aside)


def _extract(source: IO[bytes], folder: Path) -> None:
    with gzip.open(source) as data, tarfile.open(fileobj=data, mode="r|") as archive:
        for member in archive:
            if member.isfile() or member.isdir():
                archive.extract(member, folder, filter="data")
        data.read(1 << 20)  # the checksum is at the end


def _unpack(source: BufferedReader, staged: Home, given: Given) -> dict[str, str]:
    try:
        if is_sealed(source):
            with tempfile.TemporaryFile(dir=staged.path) as archive:
                unseal(source, archive, given.identity, given.ask_passphrase)
                archive.seek(0)
                _extract(archive, staged.path)
        else:
            _extract(source, staged.path)
        manifest: dict[str, str] = json.loads((staged.path / MANIFEST).read_text())
        if manifest["format"] not in FORMATS:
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
    if not (key_opens(staged, Vault(), authd) if brings_key else key_opens(home, settings.vault, authd)):
        raise StateError("No key here opens the backup's vault; give the one of that time with --vault-key FILE.")


def _hold_if_unsure(later: dict[str, Database], copies: dict[str, Database], backup_time: datetime) -> bool:
    """Says whether the restore waits for a confirmation. Data that itself waits for one is no better a witness."""
    since: datetime | None = backup_time
    if {"gateway", "sentinel"} <= later.keys():
        since = later["gateway"].write_blocking(SYSTEM_OWNER, waiting_since)
    if since:
        has_grants = bool(copies["sentinel"].write_blocking(SYSTEM_OWNER, hold_grants))
        copies["gateway"].write_blocking(SYSTEM_OWNER, partial(hold_access, since, has_grants))
    return bool(copies["gateway"].write_blocking(SYSTEM_OWNER, waiting_since))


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
    own_workspaces(staged.state / "workspaces")
    coming = [
        path.relative_to(staged.path)
        for path in (*staged.path.iterdir(), *staged.state.iterdir())
        if path != staged.state
    ]
    # These are of a later time, and a database's log belongs to the file that it was written for.
    stale = ["nats", "audit", "files", *(f"{name}.db{suffix}" for name in SERVICES for suffix in ("-wal", "-shm"))]
    set_aside = home.path / f"{SET_ASIDE}-{now():%Y%m%d-%H%M%S-%f}"
    for name in {*coming, *(Path("state", each) for each in stale)}:
        if (home.path / name).exists(follow_symlinks=False):
            set_aside.mkdir(mode=0o700, exist_ok=True)
            (set_aside / name).parent.mkdir(exist_ok=True)
            shutil.move(home.path / name, set_aside / name)
    for name in coming:
        shutil.move(staged.path / name, home.path / name)
    return set_aside if set_aside.exists() else None
