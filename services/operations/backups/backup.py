import json
import secrets
import shutil
import tarfile
import tempfile
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import IO

import sqlalchemy as sa
from sqlcipher3 import dbapi2 as sqlcipher

from housekey.agent.restoring import back_up_files, copy_workspaces
from housekey.common.bus.outbox import BACKUP_MARK, inbox, is_first
from housekey.common.database.damage import damage_of
from housekey.common.database.encryption import SET_ASIDE, data_key_source, find_data_keys
from housekey.common.database.engine import Database
from housekey.common.database.migrations import COPIES
from housekey.common.database.sqlite_files import Keys, copy_sqlite, key_of
from housekey.common.errors import StateError
from housekey.common.files import write_private_file
from housekey.common.home import DATA_KEY_FILE, SCHEDULED_BACKUPS, SERVICES, SYSTEM_OWNER, VAULT_KEY_FILE, Home
from housekey.common.key_sources import VAULT_KEY, KeySource, format_keys
from housekey.common.scratch import scratch_folder
from housekey.common.settings import Settings, sqlite_files
from housekey.common.times import now
from housekey.operations.backups.databases import copy_rows, opened
from housekey.operations.backups.keys import data_key_for_manifest, keys_to_carry
from housekey.operations.backups.sealing import Seal

MANIFEST = "backup.json"
# The first had no encryption.
FORMATS = ("housekey-backup-1", "housekey-backup-2")
# Besides the databases, the workspaces, the files and the keys.
STATE_FILES = ("audit", "owner.token", "grpc-ca.pem", "grpc-ca.key", "web.port")


@dataclass(frozen=True)
class Written:
    # Of the workspaces and the files.
    left_out: Counter[str]
    # The keys that a restore into a new home needs besides the backup.
    needs: list[str]


def write_backup(
    home: Home, settings: Settings, output: IO[bytes], with_keys: bool, seal: Seal | None, skipping: Path | None
) -> Written:
    keys = find_data_keys(home, settings)
    if damage := " ".join(filter(None, (damage_of(file, keys) for file in sqlite_files(home, settings)))):
        raise StateError(f"No backup was made. {damage}")
    if not any(settings.database.url_of(name) or (home.state / f"{name}.db").exists() for name in SERVICES):
        raise StateError(f"{home.path} has nothing to back up yet.")
    sources = [KeySource(home, VAULT_KEY, settings.vault), *[data_key_source(home, settings)] * bool(keys)]
    carried = {each.kind.file: keys_to_carry(each, bool(seal)) for each in sources if with_keys or seal}
    added = {name: its for name, its in carried.items() if its}
    # Our own file counts even once the settings name another place, since the next start may delete it.
    data_keys = added.get(DATA_KEY_FILE) or (data_key_source(home, settings).find_own() if keys else [])
    wrapped = "" if DATA_KEY_FILE in added else data_key_for_manifest(home, settings, data_keys)
    if with_keys and not added:
        raise StateError("No key is kept in the home, so leave out --with-key and keep them yourself.")
    mark, left_out = BACKUP_MARK + secrets.token_hex(16), Counter[str]()
    with scratch_folder(home, "backup") as scratch:
        (state := scratch / "state").mkdir()
        for name, its in added.items():
            write_private_file(state / name, format_keys(its).encode())
        # The audit log's checkpoints come before its database, so that none of them is ahead of it.
        if not settings.cluster.host:
            _copy_files(home, settings, scratch, skipping)
            if (home.state / "workspaces").is_dir():
                left_out = copy_workspaces(home.state / "workspaces", state / "workspaces")
        left_out += _copy_databases(home, settings, keys, state, mark)
        manifest = {"format": FORMATS[-1], "version": version("housekey"), "time": now().isoformat(timespec="seconds")}
        manifest |= {"database": "postgresql" if any(map(settings.database.url_of, SERVICES)) else "sqlite"}
        manifest |= {"mark": mark, "data_key": wrapped}
        held = data_keys if wrapped or DATA_KEY_FILE in added else []
        has_data_key = all(key_of(file, held) is not None for file in state.glob("*.db"))
        (scratch / MANIFEST).write_text(json.dumps(manifest))
        if seal:
            with tempfile.TemporaryFile(dir=home.state) as archive:
                _pack(scratch, archive)
                archive.seek(0)
                seal.write(archive, output)
        else:
            _pack(scratch, output)
    output.flush()
    return Written(
        left_out, ["the vault's key"] * (VAULT_KEY_FILE not in added) + ["the data key"] * (not has_data_key)
    )


def _copy_databases(home: Home, settings: Settings, keys: Keys, state: Path, mark: str) -> Counter[str]:
    for service in SERVICES:
        if url := settings.database.url_of(service):
            with opened(service, home.state, url) as source, opened(service, state, keys=keys) as copy:
                _leave_mark(source, mark)
                copy_rows(source, copy)
        elif (file := home.state / f"{service}.db").exists():
            with closing(Database(service, home.state, keys=keys)) as source:
                _leave_mark(source, mark)
            try:
                copy_sqlite(file, state / file.name, keys)
            except sqlcipher.Error as error:
                raise StateError(f"No backup was made, since {file} cannot be copied ({error}).") from None
    if not (state / "agent.db").exists():
        return Counter()
    # The copy is migrated, since the services may not have started since an upgrade.
    source = Database("agent", home.state, settings.database.url_of("agent"), keys)
    with closing(source), opened("agent", state, keys=keys) as copy:
        shutil.rmtree(state / COPIES, ignore_errors=True)
        return back_up_files(home, settings.files, source, copy)


def _pack(folder: Path, output: IO[bytes]) -> None:
    # Most of it is encrypted, and so cannot be compressed.
    with closing(tarfile.open(fileobj=output, mode="w|gz", compresslevel=1)) as archive:
        for path in sorted(folder.iterdir()):
            archive.add(path, path.name)


def _leave_mark(database: Database, mark: str) -> None:
    try:
        if sa.inspect(database.engine).has_table(inbox.name):
            database.write_blocking(SYSTEM_OWNER, lambda connection: is_first(connection, SYSTEM_OWNER, mark))
    except sa.exc.DBAPIError as error:
        raise StateError(f"No backup was made, since the {database.service} database fails ({error.orig}).") from None


def _copy_files(home: Home, settings: Settings, scratch: Path, skipping: Path | None) -> None:
    # A key that the settings point to is the operator's to keep apart.
    named = (settings.vault.key_file, settings.encryption.key_file)
    apart = {home.state, home.logs, skipping, *(home.locate(each).resolve() for each in named if each)}

    def is_left_out(path: Path) -> bool:
        return path.resolve() in apart or path.name.startswith(".") or path.match(SCHEDULED_BACKUPS)

    def left_out_of(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if is_left_out(Path(folder, name))]

    for path in [*home.path.iterdir(), *(home.state / name for name in STATE_FILES)]:
        copy = scratch / path.relative_to(home.path)
        if path in apart or is_left_out(path) or path.name.startswith(SET_ASIDE):
            continue
        if path.is_dir():
            shutil.copytree(path, copy, ignore_dangling_symlinks=True, ignore=left_out_of)
        elif path.is_file():
            shutil.copy2(path, copy)
