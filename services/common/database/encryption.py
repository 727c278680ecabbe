"""Brings a home's SQLite files under its data key, be they plain or under an earlier one."""

import fcntl
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from sqlcipher3 import dbapi2 as sqlcipher

from housekey.common.database.damage import advice_for, is_damage, loss_of
from housekey.common.database.migrations import COPIES
from housekey.common.database.sqlite_files import NO_KEY, Keys, key_of, rewrite
from housekey.common.errors import StateError
from housekey.common.home import Home
from housekey.common.key_sources import DATA_KEY, KEY_BYTES, KeySource
from housekey.common.scratch import remove_leftovers
from housekey.common.settings import Settings, sqlite_files

SET_ASIDE = "before-restore"


def data_key_source(home: Home, settings: Settings) -> KeySource:
    return KeySource(home, DATA_KEY, settings.encryption)


def _keys_of(files: Sequence[Path], keys: Keys) -> dict[Path, bytes | None]:
    found = {}
    for file in (each for each in files if each.is_file() and not loss_of(each)):
        try:
            found[file] = key_of(file, keys)
        except sqlcipher.Error as error:
            raise StateError(f"{file} cannot be read ({error}).") from None
    return found


def find_data_keys(home: Home, settings: Settings) -> list[bytes]:
    """Changes nothing. Empty for a home that has no SQLite files, or has not started since they were plain."""
    if not (files := sqlite_files(home, settings)):
        return []
    keys = (source := data_key_source(home, settings)).find()
    found = set[bytes | None]()
    for file in files:
        with suppress(StateError):  # a restore must be able to replace it
            found.update(_keys_of([file], keys).values())
    # Where only some do not open, those are damaged.
    if found == {None}:
        fault = f"in {source.name} does not open the databases" if keys else f"is missing from {source.name}"
        raise StateError(f"The data key {fault}; put the right one there, or restore a backup into a new home.")
    return keys


def encrypt_home(home: Home, settings: Settings, services: Sequence[str], say: Callable[[str], None]) -> list[bytes]:
    """The services must not be running. Returns the keys, of which the first now opens their files."""
    remove_leftovers(home)
    files = sqlite_files(home, settings)
    if not (ours := [file for file in files if file.stem in services]):
        return []
    with (home.state / "encryption.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        source, keys = data_key_source(home, settings), find_data_keys(home, settings)
        _require_chosen_move(source)
        found = _keys_of(ours, keys)
        if unopened := next((file for file, key in found.items() if key is None), None):
            raise StateError(advice_for(unopened, "is damaged, or has another key"))
        # A key that moves to the keyring is a new one, since the disk may keep traces of the old.
        if not keys or not (source.is_own_file or source.find_outside()):
            source.save(keys := [os.urandom(KEY_BYTES), *keys])
        if NO_KEY in found.values():
            shutil.rmtree(home.state / "spaces", ignore_errors=True)  # plain copies that a kill left
        for file, key in (found | _keys_of(_copies(home, services), keys)).items():
            if key is not None and key != keys[0]:
                say(f"Encrypting {file.relative_to(home.path)}")
                _rewrite(file, key, keys[0], is_copy=file not in found)
        if not source.is_own_file and source.own_file.exists() and _all_have(keys, files):
            _leave_own_file(source, keys[0], say)
        return keys


def _require_chosen_move(source: KeySource) -> None:
    """A variable may be a throwaway, or another home's, and leaves no copy behind."""
    if source.given and (own := source.find_own()) and not set(own) & set(source.find_outside()):
        raise StateError(
            f"{source.name} is not this home's data key, which is in {source.own_file}; "
            "unset it, or start once with NEW,OLD in it to change the key."
        )


def _leave_own_file(source: KeySource, key: bytes, say: Callable[[str], None]) -> None:
    # The variable may have been filled from that file, which is then the key's only lasting copy.
    if source.given and key in source.find_own():
        say(f"{source.own_file} still holds the data key; delete it once you keep the key elsewhere.")
        return
    source.save([key])
    source.remove_own_file()
    say(f"The data key is now only in {source.name}. Keep a copy, since the data is lost without it.")


def _copies(home: Home, services: Sequence[str]) -> list[Path]:
    patterns = (f"state/{COPIES}/{{}}-*.db", f"{SET_ASIDE}-*/state/{{}}.db", f"{SET_ASIDE}-*/state/{COPIES}/{{}}-*.db")
    return [file for name in services for pattern in patterns for file in home.path.glob(pattern.format(name))]


def _all_have(keys: Keys, files: Sequence[Path]) -> bool:
    return set(_keys_of(files, keys).values()) <= {keys[0]}


def _rewrite(file: Path, key: bytes, new_key: bytes, is_copy: bool) -> None:
    try:
        rewrite(file, key, new_key)
    except (OSError, sqlcipher.Error) as error:
        if not is_damage(error):
            raise StateError(f"{file} cannot be encrypted ({error}), and is as it was.") from None
        raise StateError(
            f"The old copy {file} is damaged, so it cannot be encrypted; delete it, or move it out of the home."
            if is_copy
            else advice_for(file)
        ) from None
