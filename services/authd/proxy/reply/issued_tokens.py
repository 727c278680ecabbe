"""Keeps the cookies and tokens that a connected service hands out from the sandbox. They would be keys of its own."""

import base64
import re

from mitmproxy import http

from housekey.authd.credentials.placeholders import PLACEHOLDER
from housekey.formats.secret_shapes import keys_in

WITHHELD = b"hk_withheld"
_HEADERS = ("set-cookie", "set-cookie2")
_TOKEN_HEADER = re.compile(
    rb"(?:[\w-]{1,40}-)?(?:authorization|(?:auth|access|refresh|subject|session|api|private|security)-token|api-?key|secret)",
    re.I,
)
_NAMES = rb"[\w-]{0,32}?(?:token|secret|(?:api|secret|private|signing|secret[_-]?access)[_-]?key)"
# Other tokens turn a page or name an upload, and the agent needs those.
_CREDENTIAL_TOKEN = re.compile(
    rb"(?:access|refresh|(?<![a-z])id|auth(?:entication|orization)?|bearer|session|api|bot|private|clone|user|app|admin"
    rb"|service|account|personal|installation|registration|runners?|deploy|login|security|secret|jwt|webhook)[_-]?token$",
    re.I,
)
_PAGING = re.compile(rb"page|next|prev|sync|continu|cursor|delta", re.I)
_MAX_NAME_BYTES = 56
# Each name ends in token, secret or key. With this table, one search finds all three, in any letter case.
_ENDINGS_AS_KEY = bytes.maketrans(b"KrREnNtTY", b"kkkeyyyyy")
_MEMBER = re.compile(rb'("(%s)"\s{0,64}:\s{0,64}")((?:[^"\\\n]|\\.)*+)(?=")' % _NAMES, re.I)
_UNFINISHED = re.compile(rb'"(?:[\w-]{0,54}|(?:%s)"\s{0,64}(?::\s{0,64}(?:"(?:[^"\\\n]|\\.)*+\\?)?)?)\Z' % _NAMES, re.I)
_MORE_OF_A_VALUE = re.compile(rb'(?:[^"\\\n]|\\.)*+\\?')
# What is held and longer than this has reached its value.
_MAX_BYTES_BEFORE_VALUE = 256
_FIELD = re.compile(rb"((?:^|[?&#])(%s)=)([^&#\s]*)" % _NAMES, re.I)
_XML_KEY = re.compile(rb"(<(?:SecretAccessKey|SessionToken)>)[^<]*")
_MAX_TOKEN_BYTES = 64 << 10
_MIN_BARE_TOKEN_BYTES = 16
_MAX_EXAMPLE_BYTES = 100
_BLANK = re.compile(
    rb"<[\w .-]+>|\$\{\{?[\w .:]+\}\}?|\{\{[\w .$]+\}\}|\$[A-Z][A-Z_]+|%[A-Z_]+%|[a-z_-]{0,10}(?:\.{3,}|\*{3,})"
)
_WORD = re.compile(rb"[A-Z]?[a-z]{0,12}|[A-Z]{1,12}|\d{1,4}|[xX]+|(?:your|my)(?:[A-Z][a-z]{1,9})+")
_EXAMPLE_WORD = re.compile(
    rb"(?:your|my)\w*(?:key|token|secret|here)|your|here|example|sample|dummy|fake|placeholder|(?:change|replace)(?:me|it)?"
    rb"|insert|todo|redacted|none|null|string|key|token|secret|test|x{3,}",
    re.I,
)
# In base64 it has three forms, by where in a file it begins.
_WRITTEN_BACK = (
    b'"%s"' % WITHHELD,
    b'"%s\\"' % WITHHELD,
    *(base64.b64encode((b'"%s"' % WITHHELD)[cut:])[:12] for cut in range(3)),
)


def _withhold(found: re.Match[bytes]) -> bytes:
    start, name, value = found.groups()
    # `token` also names a word of a text, or a currency.
    is_other_sense = name.lower() == b"token" and (len(value) < _MIN_BARE_TOKEN_BYTES or b" " in value)
    if name.lower().endswith(b"token") and name.lower() != b"token" and not _CREDENTIAL_TOKEN.search(name):
        is_other_sense = bool(_PAGING.search(name)) or not any(keys_in(value.decode("latin-1")))
    is_harmless = not value or is_other_sense or PLACEHOLDER.fullmatch(value) or _is_example(value)
    return found[0] if is_harmless else start + WITHHELD


def _is_example(value: bytes) -> bool:
    """Such as YOUR_KEY_HERE in a file. No service issues a key that is made of words."""
    if len(value) > _MAX_EXAMPLE_BYTES:
        return False
    is_words = all(map(_WORD.fullmatch, pieces := re.split(rb"[ _.-]+", value)))
    return bool(_BLANK.fullmatch(value) or (is_words and any(map(_EXAMPLE_WORD.fullmatch, pieces))))


def holds_withheld(body: bytes) -> bool:
    """Whether a write would store our mark in place of a value, as plain JSON, in a string or in base64."""
    return any(form in body for form in _WRITTEN_BACK)


def _withhold_from_redirect(found: re.Match[bytes]) -> bytes:
    """A redirect to a download is often signed with a `token` that is good for that file alone."""
    return found[0] if found[2].lower() in (b"token", b"x-amz-security-token") else _withhold(found)


def without_issued_tokens(headers: http.Headers) -> http.Headers:
    fields = []
    for name, value in headers.fields:
        if name.lower() == b"location":
            value = _FIELD.sub(_withhold_from_redirect, value)
        elif _TOKEN_HEADER.fullmatch(name) and not PLACEHOLDER.search(value):
            value = WITHHELD
        if name.lower().decode("latin-1") not in _HEADERS:
            fields.append((name, value))
    return http.Headers(fields)


def _possible_names(data: bytes) -> list[int]:
    """Where a quoted name may begin. A plain search is many times quicker than the patterns."""
    folded, position, starts = data.translate(_ENDINGS_AS_KEY), 0, []
    while position := folded.find(b'key"', position) + 1:
        if (start := data.rfind(b'"', max(position - _MAX_NAME_BYTES, 0), position)) >= 0:
            starts.append(start)
    return starts


def _without_members(data: bytes) -> tuple[list[bytes], int]:
    """Returns what may pass, and where the rest begins, which may be the start of a token."""
    pieces, done, starts = [], 0, _possible_names(data)
    for start in starts:
        if start >= done and (found := _MEMBER.match(data, start)):
            pieces += [data[done:start], _withhold(found)]
            done = found.end()
    after = done + 1 if done else 0  # its closing quote opens nothing
    candidates = (_UNFINISHED.match(data, start) for start in starts if start >= after)
    unfinished = next(filter(None, candidates), None) or _UNFINISHED.search(
        data, max(after, len(data) - _MAX_NAME_BYTES)
    )
    end = unfinished.start() if unfinished else len(data)
    return [*pieces, data[done:end]], end


class TokenFilter:
    """Works on a stream of JSON, or of form fields."""

    def __init__(self, is_form: bool) -> None:
        self._is_form, self._held = is_form, b""

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        if self._is_form:
            end = data.rfind(b"&") + 1
            pieces = [_FIELD.sub(_withhold, data[:end])]
        elif self._continues_value(chunk):
            pieces, end = [], 0
        else:
            pieces, end = _without_members(data)
        if len(data) - end > _MAX_TOKEN_BYTES:
            raise ValueError("a token has no end")
        self._held = data[end:]
        return b"".join(pieces)

    def _continues_value(self, chunk: bytes) -> bool:
        """Spares reading a long value again with each of its pieces."""
        open_escape = b"\\" * ((len(self._held) - len(self._held.rstrip(b"\\"))) % 2)
        return len(self._held) > _MAX_BYTES_BEFORE_VALUE and bool(_MORE_OF_A_VALUE.fullmatch(open_escape + chunk))

    def finish(self) -> bytes:
        rest, self._held = self._held, b""
        return _FIELD.sub(_withhold, rest) if self._is_form else _MEMBER.sub(_withhold, rest + b'"')[:-1]


class XmlKeyFilter:
    """AWS hands out access keys in XML."""

    def __init__(self) -> None:
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        last = data[max(data.rfind(b"<"), 0) :]
        may_be_key = _XML_KEY.match(last) or b"<SecretAccessKey>".startswith(last) or b"<SessionToken>".startswith(last)
        self._held = last if may_be_key else b""
        if len(self._held) > _MAX_TOKEN_BYTES:
            raise ValueError("a key has no end")
        return _XML_KEY.sub(rb"\1" + WITHHELD, data[: len(data) - len(self._held)])

    def finish(self) -> bytes:
        return _XML_KEY.sub(rb"\1" + WITHHELD, self._held)
