"""`python -m housekey.authd.vault.copy_model FROM TO ROLE` gives a throwaway home one of the first user's models.

It becomes the default of each owner named on standard input, and is printed, without its key.
No RPC returns a key, so this opens both vaults itself, as authd does.
"""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

from housekey.authd.models.accounts import model_account
from housekey.authd.vault.sealing import VaultKey
from housekey.authd.vault.store import MODEL, Vault
from housekey.common.database.encryption import find_data_keys
from housekey.common.database.engine import Database
from housekey.common.database.migrations import migrate
from housekey.common.errors import HousekeyError, StateError
from housekey.common.home import FIRST_USER, Home
from housekey.common.key_sources import VAULT_KEY, KeySource
from housekey.common.settings import Settings, load_settings


def _open_vault(home: Home, settings: Settings, may_create: bool) -> Vault:
    database = Database("authd", home.state, settings.database.url, find_data_keys(home, settings))
    migrate(database)
    return Vault(database, VaultKey(KeySource(home, VAULT_KEY, settings.vault).load(may_create)))


async def copy_model(source: Home, destination: Home, role: str, owners: list[str]) -> dict[str, Any]:
    settings, account = load_settings(source), model_account(role)
    if settings.database.url or (source.state / "authd.db").exists():
        vault = _open_vault(source, settings, may_create=False)
        if model := (await vault.usable(FIRST_USER)).get(account):
            copy = _open_vault(destination, Settings.model_construct(), may_create=True)
            described: dict[str, Any] = model.settings | {"role": MODEL.name}
            for owner in owners:
                await copy.store(owner, MODEL, model.kind, vault.reveal(model), described)
            return described
    as_role = "" if account == MODEL else f" as {account.name}"
    raise StateError(f"No model is set{as_role}; choose one with `{account.connect_command}`.")


if __name__ == "__main__":
    try:
        homes = Home(Path(sys.argv[1])), Home(Path(sys.argv[2]))
        print(json.dumps(asyncio.run(copy_model(*homes, sys.argv[3], sys.stdin.read().split()))))
    except HousekeyError as error:
        sys.exit(str(error))
