"""A plain token. It takes the place of its placeholder, where the connector says so."""

import base64
import binascii
import json
import re
from collections.abc import Collection
from functools import partial
from urllib.parse import quote_from_bytes, unquote, unquote_plus

from mitmproxy import http

from housekey.authd.credentials.interface import Credential, Outgoing
from housekey.authd.credentials.placeholders import PLACEHOLDER
from housekey.authd.vault.sealing import Secret
from housekey.common.json_values import parsed

# The secrets of other kinds, such as a mailbox's password, never go into a request.
SENT_KINDS = ("token", "oauth", "file", "vault")
_TOKEN_LIKE = re.compile(rb"[\w+/.-]{24,}")
_MAIL_ADDRESS = re.compile(rb"(?<![\w.+-])[\w.+-]+@[\w.-]+")


class Token(Credential):
    def inject(self, outgoing: Outgoing) -> None:
        row, decision = outgoing.row, outgoing.decision
        # A guardrail has refused another service's placeholder already, and must not be all that does.
        if row and row.connector == decision.connector and row.kind in SENT_KINDS:
            request = outgoing.exchange.request
            outgoing.echoes.update(swap(request, decision.places, outgoing.placeholder, outgoing.secret))
            for path in (each.removeprefix("message:") for each in decision.places if each.startswith("message:")):
                change = partial(swap_in_message, path.split("."), outgoing.placeholder, outgoing.secret)
                outgoing.exchange.on_sent_message.append(change)


def swap_in_message(path: list[str], placeholder: bytes, secret: Secret, message: bytes) -> bytes:
    """A WebSocket's message in JSON. The placeholder counts only as the whole of that one field."""
    holder = document = parsed(message) if placeholder in message else None
    for key in path[:-1]:
        holder = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(holder, dict) or holder.get(path[-1]) != placeholder.decode():
        return message
    holder[path[-1]] = secret.value.decode()
    return json.dumps(document).encode()


def _split_basic(value: bytes) -> tuple[bytes, bytes] | None:
    """`Basic dTpw` gives `Basic ` and `u:p`."""
    if value[:6].lower() != b"basic ":
        return None
    try:
        return value[:6], base64.b64decode(value[6:].strip() + b"==")
    except binascii.Error:
        return None


def placeholders_in(request: http.Request) -> set[bytes]:
    """Those in the URL and the headers. In a body, a placeholder is plain text."""
    values = [value for _, value in request.headers.fields]
    decoded = [basic[1] for basic in map(_split_basic, values) if basic]
    return set(PLACEHOLDER.findall(b"\n".join([request.data.path, *values, *decoded])))


def foreign_places(request: http.Request) -> set[str]:
    """The places that hold something other than a placeholder. Sentinel knows which of them carry credentials."""
    path, _, query = request.data.path.partition(b"?")
    places = foreign_fields(query) | (set() if PLACEHOLDER.search(path) else {"path"})
    for name, value in request.headers.fields:
        if _is_foreign(basic[1] if (basic := _split_basic(value)) else value):
            places.add(f"header:{name.decode('latin-1').lower().replace('_', '-')}")
    return places


def foreign_fields(encoded: bytes) -> set[str]:
    fields = (field.partition(b"=") for field in re.split(rb"[&;]", encoded))
    return {field_place(unquote_plus(name.decode("latin-1"))) for name, _, value in fields if _is_foreign(value)}


def field_place(name: str) -> str:
    return f"query:{name.partition('[')[0].strip().lower()[:100]}"


def _is_foreign(value: bytes) -> bool:
    """A scheme or a user's name may stand beside a placeholder. A second token may not."""
    rest, count = PLACEHOLDER.subn(b" ", value)
    if not count:
        return bool(value.strip(b" :"))
    return any(re.search(rb"\d", word) for word in _TOKEN_LIKE.findall(_MAIL_ADDRESS.sub(b"", rest)))


def swap(request: http.Request, places: Collection[str], placeholder: bytes, secret: Secret) -> dict[bytes, bytes]:
    """Returns each new spelling of the secret that this made, with the spelling that it replaced."""
    spellings = {}
    fields = []
    for name, value in request.headers.fields:
        if f"header:{name.decode('latin-1').lower()}" in places:
            if (basic := _split_basic(value)) and placeholder in basic[1]:
                encoded = base64.b64encode(basic[1].replace(placeholder, secret.value))
                spellings[encoded] = base64.b64encode(basic[1])
                value = basic[0] + encoded
            elif placeholder in value and not secret.value:
                continue  # a model that needs no key
            else:
                value = value.replace(placeholder, secret.value)
        fields.append((name, value))
    request.headers.fields = tuple(fields)

    path, separator, query = request.data.path.partition(b"?")
    if "path" in places:
        path = path.replace(placeholder, quote_from_bytes(secret.value, safe=":@").encode())
    parameters = query.split(b"&")
    for index, (name, equals, value) in enumerate(parameter.partition(b"=") for parameter in parameters):
        # Not beside a semicolon, where some servers would see the start of another parameter.
        if f"query:{unquote(name)}" in places and b";" not in value:
            parameters[index] = (
                name + equals + value.replace(placeholder, quote_from_bytes(secret.value, safe="").encode())
            )
    request.data.path = path + separator + b"&".join(parameters)
    return spellings
