"""What a page submits: where the password may go in it, and how it reads when its one-time parts are left out."""

import json
import re
from urllib.parse import quote_plus

_PASSWORD_FIELD = re.compile(rb"(?i)pass(?!enger|port|age)|pwd|pw\b|secret|(?<![a-z])pin(?![a-z])|credential|kennwort")
_TOKEN = rb"(?i:[^=&\"\s]{0,60}?(?:[cx]srf|authenticity_token|verificationtoken|wpnonce)[^=&\"\s]{0,60}|_token)"
_TOKEN_IN_FORM = re.compile(rb"((?:^|&)" + _TOKEN + rb"=)[\w%+/=.*-]{0,500}(?=&|$)")
_TOKEN_IN_PARTS = re.compile(rb'(; name="' + _TOKEN + rb'"\r\n\r\n)[\w+/=.-]{0,500}(?=\r\n--)')
_BOUNDARY = "housekey-form-boundary"
_URLENCODED, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"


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
