"""Web Bot Auth: an HTTP Message Signature (RFC 9421) that tells a site which operator's agent is calling."""

import base64
import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from types import SimpleNamespace

from housekey.authd.signers.jose import Key
from housekey.common.times import now

_LABEL = "sig1"
_LIFETIME = timedelta(minutes=1)
# The Personal Agent Protocol wants these covered where they are present.
_COVERED_HEADERS = ("poppy-session", "authorization")


def signature_headers(key: Key, agent: str, method: str, url: str, headers: Mapping[str, str]) -> dict[str, str]:
    """`agent` is the value for Signature-Agent. The signature fits this method and path only, for a minute."""
    covered = {name: headers[name] for name in _COVERED_HEADERS if name in headers}
    message = SimpleNamespace(method=method, url=url, headers={**covered, "Signature-Agent": f"{_LABEL}={agent}"})
    components = ["@authority", "@method", "@path", f'"signature-agent";key="{_LABEL}"', *covered]
    created, nonce = now(), base64.b64encode(secrets.token_bytes(64)).decode()
    sign_message(key, message, _LABEL, components, (created, created + _LIFETIME), nonce)
    return {name: value for name, value in message.headers.items() if name not in covered}


def sign_message(
    key: Key,
    message: SimpleNamespace,
    label: str,
    components: Sequence[str],
    life: tuple[datetime, datetime],
    nonce: str,
) -> None:
    from http_message_signatures import HTTPMessageSigner, algorithms  # slow to import

    signer = HTTPMessageSigner(signature_algorithm=algorithms.ED25519)
    prepared = signer.prepare(
        message,
        key_id=key.thumbprint,
        created=life[0],
        expires=life[1],
        nonce=nonce,
        label=label,
        tag="web-bot-auth",
        covered_component_ids=components,
    )
    signer.apply(message, prepared, key.sign_bytes(prepared.signature_base))
