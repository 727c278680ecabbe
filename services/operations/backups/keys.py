"""Which keys a backup carries, and how a restore finds the one that opens its databases."""

import os
from collections.abc import Iterator
from contextlib import suppress

from sqlcipher3 import dbapi2 as sqlcipher

from housekey.authd.restoring import open_with_vault_key, seal_with_vault_key
from housekey.common.database.sqlite_files import NO_KEY, Keys, key_of, rewrite
from housekey.common.errors import HousekeyError, StateError
from housekey.common.home import DATA_KEY_FILE, SERVICES, Home
from housekey.common.key_sources import DATA_KEY, KEY_BYTES, VAULT_KEY, KeySource, format_keys, parse_keys
from housekey.common.settings import Settings, sqlite_files


def keys_to_carry(source: KeySource, is_sealed: bool) -> list[bytes]:
    """Those that we made. No one has seen one in the keyring, so it would be lost with the machine."""
    keys = source.find_own()
    if is_sealed and source.uses_keyring:
        with suppress(StateError):
            keys = source.find_outside() + keys
    return keys


def data_key_for_manifest(home: Home, settings: Settings, keys: Keys) -> str:
    """Whoever has never chosen a place for the data key may have kept only the vault's, which must then be enough."""
    if keys:
        with suppress(StateError):
            vault_keys = KeySource(home, VAULT_KEY, settings.vault).load(may_create=False)
            return seal_with_vault_key(vault_keys, format_keys(keys).encode()).hex()
    return ""


def keys_after_restore(home: Home, settings: Settings, present: Keys) -> Keys:
    return present or ([os.urandom(KEY_BYTES)] if sqlite_files(home, settings) else [])


def _candidates(home: Home, settings: Settings, staged: Home, sealed: str, vault_key: str) -> Iterator[bytes]:
    if (brought := staged.state / DATA_KEY_FILE).exists():
        yield from parse_keys(brought.read_text(errors="replace"), DATA_KEY, "the backup")
    if sealed:
        vault_keys = parse_keys(vault_key, VAULT_KEY, "--vault-key") if vault_key else []
        with suppress(StateError):
            vault_keys += KeySource(home, VAULT_KEY, settings.vault).find()
        if opened := open_with_vault_key(vault_keys, bytes.fromhex(sealed)):
            yield from parse_keys(opened.decode(), DATA_KEY, "the backup")


def take_over_databases(
    home: Home, settings: Settings, staged: Home, keys: Keys, sealed: str, vault_key: str, data_key: str
) -> None:
    """Puts the backup's databases under the first of `keys`, so that a restore never changes a home's data key."""
    known = [*keys, *(parse_keys(data_key, DATA_KEY, "--data-key") if data_key else [])]
    known += _candidates(home, settings, staged, sealed, vault_key)
    (staged.state / DATA_KEY_FILE).unlink(missing_ok=True)
    for file in (file for name in SERVICES if (file := staged.state / f"{name}.db").exists()):
        try:
            if (key := key_of(file, known)) not in (None, wanted := keys[0] if keys else NO_KEY):
                rewrite(file, key or NO_KEY, wanted)
        except sqlcipher.Error as error:
            raise HousekeyError(f"The backup's {file.stem} database cannot be taken over ({error}).") from None
        if key is None:
            advice = "--vault-key FILE or --data-key FILE" if sealed else "--data-key FILE"
            advice = "make it with --with-key" if settings.cluster.host else f"give the one of that time with {advice}"
            raise StateError(f"No key here opens the backup's databases; {advice}.")
