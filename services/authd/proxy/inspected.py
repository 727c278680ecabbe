"""Each request to a model repeats the history. The messages that passed inspection last time need none again."""

import hashlib
import json
from contextlib import suppress

from housekey.authd.allowance import USUAL_MODEL_BODY_BYTES

# Hashing more would hold up other requests.
_MAX_BODY_BYTES = USUAL_MODEL_BODY_BYTES
_read_value = json.JSONDecoder().raw_decode


class InspectedHistory:
    """One run's. It holds a digest of a request that passed, from its first byte to the start of its last message."""

    def __init__(self) -> None:
        # Where the messages begin and end, and the digest. One value, since threads replace it.
        self._known = 0, 0, b""

    def without_known(self, body: bytes) -> bytes:
        """The same request, less the messages that are known byte for byte, with all that stands before them."""
        start, end, digest = self._known
        if len(body) <= _MAX_BODY_BYTES and body.startswith(b"{", end) and _digest(body[:end]) == digest:
            return body[:start] + body[end:]
        return body

    def note_passed(self, body: bytes, shortened: bytes) -> None:
        if len(body) <= _MAX_BODY_BYTES and (span := _all_but_last_message(shortened)):
            end = span[1] + len(body) - len(shortened)
            self._known = span[0], end, _digest(body[:end])


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _all_but_last_message(request: bytes) -> tuple[int, int] | None:
    """Found by parsing, never by searching. None for a request with spaces between its values."""
    text, at = request.decode("latin-1"), 0  # so that an offset counts bytes
    with suppress(ValueError, RecursionError):
        while text.startswith(("{", ","), at):
            key, at = _read_value(text, at + 1)
            if key in ("messages", "input") and text.startswith(":[", at):
                start = end = at + 2
                while text.startswith(",", at := _read_value(text, end)[1]):
                    end = at + 1
                return start, end
            _, at = _read_value(text, at + 1)
    return None
