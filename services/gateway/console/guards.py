"""What keeps other sites, and other ports of this host, out of a session.

A browser shares cookies between the ports of a host, with TLS too, so no cookie opens a session. Its key is in the
origin's own storage, and the console's script sends it with each request.
"""

import asyncio
import re
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message

from housekey.common.errors import HousekeyError, RefusedError
from housekey.gateway.users.accounts import digest

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; frame-src 'self'; manifest-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # Looking up the host of a link would already tell its name server something.
    "X-DNS-Prefetch-Control": "off",
    "X-Frame-Options": "DENY",
}
# The only stored files that a browser is let open. None of them can hold a script.
PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
KEY_HEADER = "Housekey-Key"
# Attachments, and the form around them.
MAX_BODY_BYTES = 21 << 20
_STALLED_SECONDS = 30


def secret_of(key: str) -> str:
    """The secret of the session's token. It does not reveal the key, and opens nothing without it."""
    return digest(key)


class Site:
    """The console's origin as one request meets it: `web.public_url`, or else wherever the port was reached."""

    def __init__(self, request: Request, public_url: str) -> None:
        self._request = request
        origin = public_url or f"http://{request.headers.get('host', '').lower()}"
        self.origin = re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", origin)
        self.has_tls = origin.startswith("https://")
        # Version 0.1.0 set it. It tells only which of the keys in the browser's storage was in use.
        self._old_cookie_name = f"{'__Host-' * self.has_tls}housekey-{urlsplit(self.origin).port or 'console'}"

    @property
    def is_navigation(self) -> bool:
        """The browser asks by itself, as for a link or a reload, and so without the key."""
        request = self._request
        wants_page = request.method != "POST" and "text/html" in request.headers.get("accept", "")
        return wants_page and KEY_HEADER not in request.headers

    @property
    def session_secret(self) -> str:
        return secret_of(key) if (key := self._request.headers.get(KEY_HEADER)) else ""

    @property
    def old_cookie(self) -> str:
        return self._request.cookies.get(self._old_cookie_name, "")

    def drop_old_cookie(self, response: Response) -> None:
        if self.old_cookie:
            response.delete_cookie(self._old_cookie_name, secure=self.has_tls, httponly=True)

    def require_origin(self) -> None:
        if self._request.headers.get("origin") != self.origin:
            raise RefusedError(
                f"The console takes changes only from its own pages, at {self.origin}. "
                "Behind a proxy, set web.public_url to the address in your browser."
            )


def limited(request: Request, max_bytes: int) -> Request:
    too_large, count = HousekeyError(f"That is more than the limit of {max_bytes >> 20} MiB."), 0
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large

    async def receive() -> Message:
        nonlocal count
        try:
            message = await asyncio.wait_for(request.receive(), _STALLED_SECONDS)
        except TimeoutError:
            raise HousekeyError("The upload stalled; send it again.") from None
        if (count := count + len(message.get("body", b""))) > max_bytes:
            raise too_large
        return message

    return Request(request.scope, receive)
