"""What a page's request carries: nothing, or the cookies and the password of the site that its browser is for."""

import asyncio
import hashlib
import os
import re

from mitmproxy import http

from housekey.authd.credentials.interface import Credential, Outgoing
from housekey.authd.proxy.refusals import RefusalError, denial
from housekey.authd.sites.cookies import Cookie, read_cookie, with_placeholder, with_real_values
from housekey.authd.sites.forms import form_digest, is_named_for_signing_in, with_password, without_one_time_parts
from housekey.authd.sites.store import UNKNOWN_TARGET, Sites, SiteSecrets, account_for
from housekey.common.database.engine import Row
from housekey.common.errors import StateError
from housekey.formats.sites import is_own_origin
from housekey.v1 import decisions_pb2 as pb
from housekey.v1.proxy_pb2 import BrowserState

REMOVED = "The owner has removed or replaced this site's login. Open the page again."
_MISPLACED = (
    "The password may go only to the site's own origin, once, in a field that is named like one. "
    "Ask the owner to sign in by hand, with browser_hand_over."
)
_HIDDEN = b"(hidden)"
_SHOWS_NO_TEXT = re.compile(r"(image/(?!svg)|font/|audio/|video/)")


def signs_in_at(target: str, state: BrowserState) -> bool:
    """By its address alone. Once the agent has entered something, a form at `/settings/login` could carry that."""
    return is_named_for_signing_in(target) and not state.entered_host


def _stands_out(secret: str) -> bool:
    """A short word or a number is on many pages by chance, and taking it out would break them."""
    return len(secret) >= 8 and not secret.isdigit() and not (secret.isalpha() and len(secret) < 12)


class PageRequest(Credential):
    """With no site, it only describes the body."""

    has_opaque_body = True
    is_rejected_by_401 = False

    def __init__(self, sites: Sites, site: Row | None, state: BrowserState, url: str) -> None:
        self._sites, self._site, self._state, self._url = sites, site, state, url
        self.own_account = account_for(site.host) if site else None
        self._sign_in: tuple[str, bytes] | None = None
        self._form = ""

    async def describe_body(self, described: pb.HttpRequest, body: bytes) -> None:
        browsing, placeholder = described.browsing, self._state.password_placeholder
        if browsing.kind == pb.BROWSING_KIND_BY_HAND:  # even a digest would let a password be guessed
            described.body, described.omitted_bytes, described.body_digest = b"", 0, os.urandom(32)
            return
        if described.omitted_bytes:
            return
        if placeholder and placeholder.encode() in body:
            site = self._site
            is_in_place = with_password(described.content_type, body, placeholder, "") is not None
            if not (site and is_own_origin(site.host, self._url) and is_in_place):
                raise StateError(_MISPLACED)
            self._sign_in, browsing.has_password = (described.content_type, body), True
            body = body.replace(placeholder.encode(), b"(your password)")
            self._form = await asyncio.to_thread(form_digest, described.target, body)
            # In another form the password may confirm something, unless the browser was never signed in.
            if site.sign_in_target in ("", self._form) or signs_in_at(described.target, self._state):
                browsing.kind = pb.BROWSING_KIND_SIGN_IN
            elif self._state.act_host:
                browsing.kind = pb.BROWSING_KIND_SUBMIT
        described.content_type, described.body = await asyncio.to_thread(
            without_one_time_parts, described.content_type, body
        )
        described.body_digest = hashlib.sha256(described.body).digest()

    async def send(self, outgoing: Outgoing) -> http.Response:
        if self._site is None:
            return await super().send(outgoing)
        # Read again, since the request may have been held.
        if (site := await self._sites.find(self._site.owner, self._site.id)) is None:
            raise RefusalError(denial(REMOVED))
        held, request = self._sites.reveal(site), outgoing.exchange.request
        header = "; ".join(request.headers.get_all("cookie"))
        request.headers.pop("cookie", None)
        # A stranger's frame must not ride on the session. Only Chromium can set this header.
        is_foreign = request.headers.get("sec-fetch-site") == "cross-site" and not self._state.is_by_hand
        if not is_foreign and (header := with_real_values(header, held.cookies, request.host)):
            request.headers["cookie"] = header
        if self._sign_in:
            body = with_password(*self._sign_in, self._state.password_placeholder, held.password)
            assert body
            outgoing.exchange.replace_body(body)
        response = await super().send(outgoing)
        if is_foreign:  # the site saw no session, and may begin one that would replace the owner's
            response.headers.pop("set-cookie", None)
        cookies = _take_cookies(request, response)
        await self._keep(site, outgoing.judged, _to_keep(request, cookies, held.cookies))
        if not _SHOWS_NO_TEXT.match(response.headers.get("content-type", "")):
            outgoing.echoes.update(self._echoes(held, cookies))
        return response

    async def _keep(self, site: Row, judged: pb.HttpRequest, cookies: list[Cookie]) -> None:
        is_signing_in = self._sign_in and judged.browsing.kind == pb.BROWSING_KIND_SIGN_IN
        target = self._form if is_signing_in else UNKNOWN_TARGET if self._state.is_by_hand else ""
        if cookies or (target and not site.sign_in_target):
            await self._sites.note_reply(site, cookies, target)

    def _echoes(self, held: SiteSecrets, new: list[Cookie]) -> dict[bytes, bytes]:
        secrets = [each.value for each in (*held.cookies, *new) if each.must_not_be_echoed and _stands_out(each.value)]
        secrets += [held.password] if self._sign_in or _stands_out(held.password) else []
        return {each.encode(): _HIDDEN for each in secrets}


def _to_keep(request: http.Request, new: list[Cookie], held: list[Cookie]) -> list[Cookie]:
    """Chromium loads some fonts and scripts without cookies, and then ignores those that the reply sets."""
    is_part_of_page = request.method == "GET" and request.headers.get("sec-fetch-dest", "document") != "document"
    fixed = {each.placeholder for each in held} if is_part_of_page and "cookie" not in request.headers else set()
    return [each for each in new if each not in held and each.placeholder not in fixed]


def _take_cookies(request: http.Request, response: http.Response) -> list[Cookie]:
    """Leaves placeholders in the reply. One that cannot be read is dropped, since it could be a secret."""
    path = request.path.partition("?")[0]
    read = {each: read_cookie(each, request.host, path) for each in response.headers.get_all("set-cookie")}
    response.headers.set_all("set-cookie", [with_placeholder(each, found) for each, found in read.items() if found])
    return [each for each in read.values() if each]
