"""An owner's models. Each is an account of the connector "model", named after its role."""

import re

from housekey.authd.network.addresses import is_plainly_private
from housekey.authd.network.urls import origin_of
from housekey.authd.vault.store import MODEL, Account
from housekey.common.database.engine import Row
from housekey.common.errors import HousekeyError, StateError
from housekey.common.home import SYSTEM_OWNER
from housekey.common.rpc.messages import build
from housekey.v1.vocabulary_pb2 import Model

_PRIVATE_DOMAINS = (".local", ".lan", ".internal", ".home.arpa", ".svc", ".ts.net")


def model_account(role: str) -> Account:
    role = role.strip().lower() or MODEL.name
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", role):
        raise HousekeyError("A model's role is cheap, fallback, or a name of up to 40 letters, digits and _.")
    return MODEL._replace(name=role)


def models_in(stored: dict[Account, Row]) -> dict[Account, Model]:
    models = {each: build(Model, row.settings) for each, row in stored.items() if each.connector == MODEL.connector}
    for account, model in models.items():
        model.is_local, model.is_shared = is_local(model), stored[account].owner == SYSTEM_OWNER
    return models


def is_local(model: Model) -> bool:
    """By its name and not by where that leads, since `network.connect_to` may send a paid provider through a relay."""
    host = origin_of(model.base_url).host
    is_bare_name = "." not in host and ":" not in host
    return bool(model.server) or is_plainly_private(host) or is_bare_name or host.endswith(_PRIVATE_DOMAINS)


def route(stored: dict[Account, Row], only_role: str, cheap_first: bool) -> dict[Account, Model]:
    """The models that a run may use, in the order in which it tries them."""
    models = models_in(stored)
    if only_role:
        # With no fallback, so that a persona on a local model never sends its words elsewhere.
        if (account := model_account(only_role)) not in models:
            raise StateError(f"There is no model {account.name!r}; add it with `{account.connect_command}`.")
        return {account: models[account]}
    roles = ("cheap", "default", "fallback") if cheap_first else ("default", "fallback", "cheap")
    return {account: models[account] for account in map(model_account, roles) if account in models}
