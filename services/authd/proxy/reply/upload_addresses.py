"""Notes where Slack says to upload a file. Such a URL needs no token, so a stranger could hand over their own."""

import json
from contextlib import suppress

from mitmproxy import http

_MAX_REPLY_BYTES, _MAX_ADDRESSES = 16 << 10, 1000


def asks_for_address(request: http.Request) -> bool:
    return (request.host, request.path.partition("?")[0]) == ("slack.com", "/api/files.getUploadURLExternal")


class UploadAddresses:
    """A reply's filter that changes nothing."""

    def __init__(self, issued: set[str]) -> None:
        self._issued, self._start = issued, b""

    def feed(self, chunk: bytes) -> bytes:
        self._start += chunk[: _MAX_REPLY_BYTES - len(self._start)]
        return chunk

    def finish(self) -> bytes:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            if len(self._issued) < _MAX_ADDRESSES:
                self._issued.add(json.loads(self._start)["upload_url"])
        return b""
