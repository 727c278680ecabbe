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
        self._start, self._end, self._digest = 0, 0, b""

    def without_known(self, body: bytes) -> bytes:
        """The same request, less the messages that are known byte for byte, with all that stands before them."""
        if (
            len(body) <= _MAX_BODY_BYTES
            and body.startswith(b"{", self._end)
            and hashlib.sha256(body[: self._end]).digest() == self._digest
        ):
            return body[: self._start] + body[self._end :]
        return body

    def note_passed(self, body: bytes, shortened: bytes) -> None:
        if len(body) <= _MAX_BODY_BYTES and (span := _all_but_last_message(shortened)):
            end = span[1] + len(body) - len(shortened)
            self._start, self._end, self._digest = span[0], end, hashlib.sha256(body[:end]).digest()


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
