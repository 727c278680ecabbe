"""The `oauth` part of a connector file."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from housekey.common.validation import Section

_MICROSOFT = "https://login.microsoftonline.com/common/oauth2/v2.0"
# What the services of one provider have in common.
_PROVIDERS: dict[str, dict[str, object]] = {
    "google": {
        "authorize_url": "https://accounts.google.com/o/oauth2/v2/auth",
        "token_url": "https://oauth2.googleapis.com/token",
        "revoke_url": "https://oauth2.googleapis.com/revoke",
        # Without these, Google issues no refresh token on a second sign-in.
        "parameters": {"access_type": "offline", "prompt": "consent"},
        "setup": "At https://console.cloud.google.com, create a project and enable the API of each service that you "
        "want. Under Google Auth Platform, set up the app for an external audience, publish it, and create a client "
        'of the type "Desktop app".',
        "warning": 'While the app\'s status is "Testing", Google ends the sign-in after 7 days, so publish the app. '
        "Google then warns that it is unverified; it is your own. When a sign-in is revoked, Google ends all that "
        "this account has through the same Cloud project. For mail alone, an app password is quicker: "
        "`housekey connect mailbox`.",
    },
    "microsoft": {
        "authorize_url": f"{_MICROSOFT}/authorize",
        "token_url": f"{_MICROSOFT}/token",
        "device_url": f"{_MICROSOFT}/devicecode",
        "setup": "At https://entra.microsoft.com, under App registrations, register an app for accounts in any "
        'directory and personal accounts. Under Authentication, add the platform "Mobile and desktop applications" '
        "with the redirect URI http://127.0.0.1, and for --device allow public client flows. It needs no secret.",
        "warning": "A work or school account may need an admin's consent. Housekey cannot revoke the sign-in: after "
        "you disconnect, remove the app from your Microsoft account too.",
    },
}


def _endpoint(text: str) -> str:
    if not re.fullmatch(r"https://[\w.-]+(:\d{1,5})?(/[^\s#]*)?", text.strip()):
        raise ValueError(f"{text!r} should be an HTTPS URL")
    return text.strip()


def _words(value: object) -> object:
    return () if value is None else value.split() if isinstance(value, str) else value


Endpoint = Annotated[str, AfterValidator(_endpoint)]
Scopes = Annotated[tuple[str, ...], BeforeValidator(_words)]


class OAuth(Section):
    token_url: Endpoint
    authorize_url: Endpoint = ""
    device_url: Endpoint = ""
    revoke_url: Endpoint = ""
    read_scopes: Scopes = ()
    # All that "read and act" asks for.
    act_scopes: Scopes = ()
    parameters: dict[str, str] = Field(default_factory=dict)
    client_id: str = ""
    setup: str = ""
    warning: str = ""

    @model_validator(mode="before")
    @classmethod
    def _fill_in_provider(cls, given: object) -> object:
        if not isinstance(given, dict) or "provider" not in given:
            return given
        if not (usual := _PROVIDERS.get(str(given["provider"]).strip().lower())):
            raise ValueError(f"provider should be {' or '.join(_PROVIDERS)}")
        return usual | {key: value for key, value in given.items() if key != "provider"}
