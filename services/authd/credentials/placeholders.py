"""What a sandbox holds in place of credentials, and the variables that carry them."""

import re
import secrets
from collections.abc import Iterable, Mapping
from itertools import islice

from housekey.authd.vault.store import Account
from housekey.common.rpc.messages import to_word
from housekey.v1.vocabulary_pb2 import MODEL_API_ANTHROPIC, Model, ModelApi

PLACEHOLDER = re.compile(rb"hk_ph_[0-9a-f]{32}")


def new_placeholder() -> str:
    return f"hk_ph_{secrets.token_hex(16)}"


def variable_names(accounts: Iterable[Account], connector_variables: Mapping[str, str]) -> dict[Account, str]:
    """A connector's default account, or else its oldest, gets the plain name. Others add their own."""
    names: dict[Account, str] = {}
    for account in sorted(accounts, key=lambda each: each.name != "default"):
        if plain := connector_variables.get(account.connector):
            is_plain = plain not in names.values() and not (account.is_for_channel or account.lender)
            suffix = re.sub(r"\W", "_", account.name.removesuffix("/default")).upper()
            name = plain if is_plain else f"{plain}_{suffix}"
            while name in names.values():
                name += "_"
            names[account] = name
    return names


def model_variables(models: Mapping[Account, Model], placeholders: Mapping[Account, str]) -> dict[str, str]:
    """The first model is also under the names that the providers' SDKs read, so another agent needs no set-up."""
    variables = {f"HOUSEKEY_MODEL_KEY_{account.name.upper()}": placeholders[account] for account in models}
    for account, model in islice(models.items(), 1):
        vendor = "ANTHROPIC" if model.api == MODEL_API_ANTHROPIC else "OPENAI"
        variables |= {f"{vendor}_API_KEY": placeholders[account], f"{vendor}_BASE_URL": model.base_url}
        described = {"KEY": placeholders[account], "API": to_word(ModelApi, model.api), "BASE_URL": model.base_url}
        described |= {"NAME": model.name, "CONTEXT_TOKENS": str(model.context_tokens or "")}
        if model.api_version:
            variables["OPENAI_API_VERSION"] = described["API_VERSION"] = model.api_version
        variables |= {f"HOUSEKEY_MODEL_{name}": value for name, value in described.items()}
    return variables
