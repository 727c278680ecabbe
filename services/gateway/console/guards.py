"""What keeps other sites, and other ports of this host, out of a session."""

import asyncio
import hmac
import re
import secrets
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message

from housekey.common.errors import HousekeyError, RefusedError
from housekey.gateway.users import digest

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # Looking up the host of a link would already tell its name server something.
    "X-DNS-Prefetch-Control": "off",
    "X-Frame-Options": "DENY",
}
KEY_HEADER = "Housekey-Key"
# Attachments, and the form around them.
MAX_BODY_BYTES = 21 << 20
_STALLED_SECONDS = 30
_COOKIE_SECONDS = 400 * 86400


class Site:
    """The console's origin as one request meets it: `web.public_url`, or else wherever the port was reached."""

    def __init__(self, request: Request, public_url: str) -> None:
        self._request = request
        origin = public_url or f"http://{request.headers.get('host', '').lower()}"
        self.origin = re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", origin)
        self.has_tls = origin.startswith("https://")
        # Browsers share cookies between the ports of a host, and each port may be another home.
        self._name = f"{'__Host-' * self.has_tls}housekey-{urlsplit(self.origin).port or 'console'}"

    def cookie(self, purpose: str = "") -> str:
        return self._request.cookies.get(self._name + purpose, "")

    def set_cookie(self, response: Response, value: str, purpose: str = "", seconds: int = _COOKIE_SECONDS) -> None:
        # Lax, so that the link in a mail about an approval opens signed in.
        response.set_cookie(
            self._name + purpose, value, seconds if value else 0, secure=self.has_tls, httponly=True, samesite="lax"
        )

    def new_session(self) -> tuple[str, str]:
        """The cookie, and what the browser must keep besides.

        Without TLS, any server on another port of this host is sent the cookie. So each change needs a key too, which
        the browser keeps for this origin alone, and which the cookie does not reveal.
        """
        key = secrets.token_urlsafe(32)
        return digest(key), "" if self.has_tls else key

    @property
    def key_for_pages(self) -> str:
        """With TLS only the certificate's holder gets the cookie, and phones clear a site's storage too readily."""
        return digest(f"key {self.cookie()}") if self.has_tls else ""

    def require_origin(self) -> None:
        if self._request.headers.get("origin") != self.origin:
            raise RefusedError(
                f"The console takes changes only from its own pages, at {self.origin}. "
                "Behind a proxy, set web.public_url to the address in your browser."
            )

    def require_key(self) -> None:
        given = self._request.headers.get(KEY_HEADER, "")
        expected = digest(self.key_for_pages) if self.has_tls else self.cookie()
        if not hmac.compare_digest(digest(given).encode(), expected.encode()):
            raise RefusedError("This browser can no longer make changes. Sign in again, with `housekey users link`.")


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
