"""Keeps the shared default model as the settings give it."""

import os

from housekey.authd.models.address import checked_model
from housekey.authd.vault.sealing import Secret
from housekey.authd.vault.store import MODEL, Vault
from housekey.authd.vault.typed_secrets import checked_secret
from housekey.common.errors import HousekeyError, StateError
from housekey.common.home import SHARED_MODEL_KEY_VARIABLE, SYSTEM_OWNER
from housekey.common.rpc.messages import build, to_plain
from housekey.common.settings import SharedModel
from housekey.v1.vocabulary_pb2 import Model

FROM_SETTINGS = "from_settings"


async def share_from_settings(vault: Vault, settings: SharedModel) -> None:
    typed, row = os.environ.pop(SHARED_MODEL_KEY_VARIABLE, ""), (await vault.connections(SYSTEM_OWNER)).get(MODEL)
    if not (settings.base_url or settings.name):
        if row and row.settings.get(FROM_SETTINGS):
            await vault.erase(row)
        return
    try:
        described = to_plain(checked_model(build(Model, dict(settings)))) | {FROM_SETTINGS: True}
        key = checked_secret(typed) if typed.strip() else Secret(b"")
    except HousekeyError as error:
        raise StateError(f"shared_model cannot be used. {error}") from None
    if not row or (row.settings, vault.reveal(row).value) != (described, key.value):
        await vault.store(SYSTEM_OWNER, MODEL, "token", key, described)
