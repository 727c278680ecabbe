"""What a page submits: where the password may go in it, and how it reads when its one-time parts are left out."""

import hashlib
import json
import re
from urllib.parse import quote_plus

_PASSWORD_FIELD = re.compile(rb"(?i)pass(?!enger|port|age)|pwd|pw\b|secret|(?<![a-z])pin(?![a-z])|credential|kennwort")
_TOKEN = rb"(?i:[^=&\"\s]{0,60}?(?:[cx]srf|authenticity_token|verificationtoken|wpnonce)[^=&\"\s]{0,60}|_token)"
_TOKEN_IN_FORM = re.compile(rb"((?:^|&)" + _TOKEN + rb"=)[\w%+/=.*-]{0,500}(?=&|$)")
_TOKEN_IN_PARTS = re.compile(rb'(; name="' + _TOKEN + rb'"\r\n\r\n)[\w+/=.-]{0,500}(?=\r\n--)')
_BOUNDARY = "housekey-form-boundary"
_URLENCODED, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_SIGN_IN = r"(log[-_]?[io]n|sign[-_]?[io]n)"
# Not any word before it: an address may end in a title that a stranger chose, or in "change-login".
_WHOSE = r"((wp|users?|account|member|customer|admin|ajax|do|process)[-_]?)?"
_SIGN_IN_PATH = re.compile(rf"(?i)/{_WHOSE}{_SIGN_IN}(\.\w{{1,5}}|/identifier|/password)?/?$")
_SIGN_IN_QUERY = re.compile(rf"(?i)/(index\.php)?\?\w+={_SIGN_IN}")
_FIELD_NAME = re.compile(rb'(?:^|&)([^=&"\s]{1,100})=|; name="([^"]{1,100})"|"([^"]{1,100})"\s{0,9}:')
_ONE_TIME_VALUE = re.compile(r"=(?=[^&]{8})(?=[^&]{0,100}[\d%])[^&]*")
_ONE_TIME_NAME = re.compile(rb"[0-9a-f]{16}")


def is_named_for_signing_in(target: str) -> bool:
    return bool(_SIGN_IN_PATH.search(target.partition("?")[0][-100:]) or _SIGN_IN_QUERY.fullmatch(target))


def form_digest(target: str, body: bytes) -> str:
    """The same whenever the same form is sent. Its fields count, since some sites take every form at one address."""
    names = sorted({name for each in _FIELD_NAME.findall(body) if not _ONE_TIME_NAME.search(name := b"".join(each))})
    return hashlib.sha256(repr((_ONE_TIME_VALUE.sub("=", target), names)).encode()).hexdigest()


def with_password(content_type: str, body: bytes, placeholder: str, password: str) -> bytes | None:
    """None unless the placeholder stands once, as the whole of a field that is named like a password."""
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type == _URLENCODED:
        name, end, spelled = rb"(?:^|&)([^=&]*)=$", rb"&|$", quote_plus(password)
    elif media_type == _MULTIPART:
        name, end, spelled = rb'; name="([^"]*)"\r\n\r\n\Z', rb"\r\n--", password
    elif media_type.endswith("json"):
        name, end, spelled = rb'[{,]\s*"([^"\\]*)"\s*:\s*"$', rb'"', json.dumps(password)[1:-1]
    else:
        return None
    before, *after = body.split(placeholder.encode(), 2)
    if len(after) != 1 or not re.match(end, after[0]) or not (field := re.search(name, before[-300:])):
        return None
    return before + spelled.encode() + after[0] if _PASSWORD_FIELD.search(field[1]) else None


def without_one_time_parts(content_type: str, body: bytes) -> tuple[str, bytes]:
    """A form has a new boundary and a new token against forgery each time, and an approval must outlast them."""
    if content_type.lower().startswith(_URLENCODED):
        return content_type, _TOKEN_IN_FORM.sub(rb"\1(token)", body)
    boundary = re.fullmatch(rf"{_MULTIPART}; boundary=([\w-]{{16,70}})", content_type)
    # Or a file could pass for more fields, and hide the real ones.
    if not boundary or _BOUNDARY.encode() in body:
        return content_type, body
    body = body.replace(b"--" + boundary[1].encode(), b"--" + _BOUNDARY.encode())
    return f"{_MULTIPART}; boundary={_BOUNDARY}", _TOKEN_IN_PARTS.sub(rb"\1(token)", body)
