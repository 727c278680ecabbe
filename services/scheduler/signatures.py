"""How GitHub, Slack and Standard Webhooks sign a delivery, and what they call its event."""

import base64
import binascii
import hmac
import re
import secrets
from collections.abc import Mapping
from datetime import datetime
from typing import Any
from urllib.parse import parse_qsl

from housekey.common.errors import HousekeyError, RefusedError
from housekey.scheduler import payloads

TOLERANCE_SECONDS = 300
_MIN_SECRET = 16


def checked_secret(kind: str, given: str) -> str:
    secret = given.strip()
    if not secret and kind == "slack":
        raise HousekeyError("Slack chooses the secret: give the signing secret from the app's Basic Information page.")
    if not secret:
        return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    if not (_MIN_SECRET <= len(secret) <= 500 and secret.isprintable()):
        raise HousekeyError(f"A hook's secret is one line of {_MIN_SECRET} to 500 characters.")
    try:
        if kind == "standard" and len(_standard_key(secret)) < _MIN_SECRET:
            raise ValueError
    except (binascii.Error, ValueError):
        raise HousekeyError(
            f"A Standard Webhooks secret is whsec_ and at least {_MIN_SECRET} bytes in base64."
        ) from None
    return secret


def verify(kind: str, secret: str, headers: Mapping[str, str], body: bytes, time: datetime) -> bytes:
    """Returns what tells this delivery from every other. That is made only of what was signed."""
    if kind == "github":
        expected = "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
        _require_match(expected, headers.get("x-hub-signature-256", ""))
        return body
    if kind == "slack":
        stamp = headers.get("x-slack-request-timestamp", "")
        expected = "v0=" + hmac.digest(secret.encode(), f"v0:{stamp}:".encode() + body, "sha256").hex()
        _require_match(expected, headers.get("x-slack-signature", ""))
        _require_recent(stamp, time)
        return body
    message_id, stamp = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
    signature = hmac.digest(_standard_key(secret), f"{message_id}.{stamp}.".encode() + body, "sha256")
    _require_match("v1," + base64.b64encode(signature).decode(), *headers.get("webhook-signature", "").split()[:20])
    _require_recent(stamp, time)
    return message_id.encode() or body


def read_body(body: bytes) -> Any:
    """GitHub and Slack may send a form. Its content type is not signed, so the body itself says which it is."""
    if not re.match(rb"\w+=", body):
        return payloads.parse(body)
    try:
        fields = dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True, max_num_fields=200))
    except ValueError:
        raise HousekeyError("The form has more than 200 fields.") from None
    return payloads.parse(fields["payload"].encode()) if "payload" in fields else fields


def event_type(kind: str, headers: Mapping[str, str], payload: Any) -> str:
    fields = payload if isinstance(payload, dict) else {}
    if kind == "slack" and isinstance(fields.get("event"), dict):
        fields = fields["event"]
    said = headers.get("x-github-event") if kind == "github" else fields.get("type")
    default = "command" if kind == "slack" and "command" in fields else "event"
    return re.sub(r"[^a-z0-9_.:/-]", "_", said[:100].lower()) if isinstance(said, str) and said else default


def _standard_key(secret: str) -> bytes:
    encoded = secret.removeprefix("whsec_").rstrip("=")
    return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


def _require_match(expected: str, *offered: str) -> None:
    if not any(hmac.compare_digest(expected.encode(), each.encode()) for each in offered):
        raise RefusedError("The signature is missing or wrong.")


def _require_recent(stamp: str, time: datetime) -> None:
    if not re.fullmatch(r"[0-9]{1,12}", stamp) or abs(time.timestamp() - int(stamp)) > TOLERANCE_SECONDS:
        raise RefusedError("The timestamp is more than five minutes from this machine's clock.")
