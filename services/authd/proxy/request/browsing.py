"""Says what a request from the browser is: something that a page loads, what an act submits, or neither.

No header alone tells, since a page can set most of them. The agent service says when an act is under way, and where.
"""

import hashlib
import re
from dataclasses import dataclass
from urllib.parse import quote_from_bytes, urlsplit

import sqlalchemy as sa
from mitmproxy import http
from sqlalchemy.engine import Connection

from housekey.authd.credentials.site import REMOVED, PageRequest, signs_in_at
from housekey.authd.links.acting import address_acts, label_acts
from housekey.authd.links.scanning import link_key
from housekey.authd.network.dialling import Dialler
from housekey.authd.proxy.mitm.exchange import Exchange
from housekey.authd.proxy.pages import Pages
from housekey.authd.proxy.refusals import RefusalError, denial
from housekey.authd.proxy.sessions import Session
from housekey.authd.sites.store import Sites
from housekey.authd.tables import attempts
from housekey.common.database.engine import Database, Row, rows_of
from housekey.formats.sites import domain_of, shares_cookies
from housekey.v1 import decisions_pb2 as pb
from housekey.v1.proxy_pb2 import BrowserState, NoteBrowserStateRequest

_OF_ANOTHER_PAGE = "The host is on the owner's own network, which a page from elsewhere may not reach."
_LEAVES_THE_NETWORK = "This browser is for a host on the owner's own network. Go elsewhere with browser_open."
_LEAVES_THE_SITE = "This browser is signed in to one site. Go elsewhere with browser_open, or use browser_hand_over."
# One address that takes reads and writes alike.
_FOR_ANY_CALL = re.compile(r"(?i)graphql|gql|rpc|admin-ajax")
_NAMES_THE_OPERATION = re.compile(
    rb"(?i)(\w+-){0,4}(action|operation|command|handler)(-name)?|soapaction|x-amz-target|hx-trigger(-name)?"
)


def _digest(url: str) -> str:
    """A link may hold a token, so it is not stored."""
    return hashlib.sha256(repr(link_key(url)).encode()).hexdigest()


def note_state(owner: str, note: NoteBrowserStateRequest, connection: Connection) -> None:
    """In the database, since another replica may have the session."""
    if note.link_url and (note.link_acts or label_acts(note.link_words)):
        note.state.acting_link_digest = _digest(note.link_url)
    noting = attempts.update().filter_by(owner=owner, run_id=note.run_id)
    connection.execute(noting.values(browser_state=note.state.SerializeToString(), browser_picture=note.picture))


def _is_navigation(headers: http.Headers) -> bool:
    # The first comes only over TLS. A page that adds the second gains only a stricter verdict.
    return headers.get("sec-fetch-mode") == "navigate" or "upgrade-insecure-requests" in headers


def _replaces_the_page(headers: http.Headers) -> bool:
    return _is_navigation(headers) and headers.get("sec-fetch-dest", "document") == "document"


def naming_the_operation(headers: http.Headers) -> bytes:
    """Two buttons may differ only in one of these. The other headers hold tokens that an approval must outlast."""
    return bytes(http.Headers(each for each in headers.fields if _NAMES_THE_OPERATION.fullmatch(each[0])))


def _is_near(host: str, other: str) -> bool:
    return bool(other) and domain_of(host) == domain_of(other)


def kind_of(
    sent: pb.HttpRequest, headers: http.Headers, state: BrowserState, pages: Pages
) -> "pb.BrowsingKind.ValueType":
    if sent.method in ("GET", "HEAD", "OPTIONS") and not (sent.has_body or sent.websocket):
        return pb.BROWSING_KIND_LOAD
    if state.is_by_hand:
        return pb.BROWSING_KIND_BY_HAND
    if sent.websocket:
        return pb.BROWSING_KIND_BACKGROUND
    is_navigation = _is_navigation(headers)
    if state.is_anonymous:
        # All of these pass. A script may send what was entered well after the click, and that belongs in the ledger.
        is_submit = is_navigation or _is_near(sent.host, state.act_host) or _is_near(sent.host, state.entered_host)
    elif is_navigation:
        is_submit = bool(state.act_host)
    else:
        # A beacon's sender cannot read the answer, and what follows a navigation is the new page's own doing.
        is_submit = _is_near(sent.host, state.act_host) and headers.get("sec-fetch-mode") != "no-cors"
        is_submit = is_submit and not pages.has_navigated
        if not _FOR_ANY_CALL.search(sent.target):
            is_submit = pages.is_new_address(f"{sent.method} {sent.host}{sent.target}", is_submit)
    return pb.BROWSING_KIND_SUBMIT if is_submit else pb.BROWSING_KIND_BACKGROUND


def as_refusal_for_a_page(request: http.Request, refusal: http.Response) -> http.Response:
    """A page may not be let read the body. After a 204 a form stays filled in, so that it can be sent again."""
    refusal.headers["Housekey-Problem"] = quote_from_bytes(refusal.raw_content or b"")
    # Or the browser would ask the refused host for its icon.
    refusal.headers["Content-Security-Policy"] = "default-src 'none'"
    if request.method == "POST" and _is_navigation(request.headers):
        refusal.status_code, refusal.content = 204, b""
    return refusal


@dataclass(frozen=True)
class Browsing:
    database: Database
    sites: Sites
    dialler: Dialler

    async def describe(self, exchange: Exchange, sent: pb.HttpRequest, url: str) -> tuple[PageRequest, str]:
        """Returns any objection too."""
        session, headers, pages = exchange.session, exchange.request.headers, exchange.session.pages
        state = BrowserState.FromString(await self._noted(session, attempts.c.browser_state))
        login = await self.sites.find(session.owner, state.site_id) if state.site_id else None
        is_safe = sent.scheme == "https" or self.dialler.is_named_by_operator(sent.host, sent.port)
        site = login if login and is_safe and sent.host != "invalid" and shares_cookies(login.host, url) else None
        pages.note_act(state.act_id, state.control)
        kind = kind_of(sent, headers, state, pages)
        if site and state.is_signing_in and kind == pb.BROWSING_KIND_SUBMIT:
            others = kind if _is_navigation(headers) else pb.BROWSING_KIND_BACKGROUND
            kind = pb.BROWSING_KIND_SIGN_IN if signs_in_at(sent.target, state) else others
        pages.has_navigated |= _replaces_the_page(headers)
        sent.headers = naming_the_operation(headers)
        if state.is_by_hand:  # a form may put what the owner typed into the query, which the audit log would keep
            sent.target = sent.target.partition("?")[0]
        sent.browsing.CopyFrom(pb.Browsing(kind=kind, page=state.page, is_anonymous=state.is_anonymous))
        sent.browsing.site = site.host if site else ""
        if _is_navigation(headers) and not (state.is_anonymous or state.is_by_hand or sent.has_body):
            sent.acting_link = (bool(state.act_host) and address_acts(url)) or _digest(url) == state.acting_link_digest
        if kind == pb.BROWSING_KIND_SUBMIT and not state.is_anonymous:
            sent.browsing.control = state.control
            sent.browsing.picture = await self._noted(session, attempts.c.browser_picture)
        is_write = kind in (pb.BROWSING_KIND_SUBMIT, pb.BROWSING_KIND_SIGN_IN) or sent.acting_link
        if excess := pages.take(sent.host, is_write and not (site and _FOR_ANY_CALL.search(sent.target))):
            raise RefusalError(denial(excess, "The page may not work; tell the owner if it matters."))
        # A site may turn what was typed into a link or a picture, which would carry it on to another.
        sent.known_link = sent.host == urlsplit(f"//{state.page}").hostname or not await session.links.was_sent_out(url)
        return PageRequest(self.sites, site, state, url), self._objection(sent, headers, state, login, url)

    def _objection(
        self, sent: pb.HttpRequest, headers: http.Headers, state: BrowserState, login: Row | None, url: str
    ) -> str:
        """A signed-in site has a browser of its own, and so has a host that may trust whoever reaches it."""
        if state.site_id and not login:
            return REMOVED
        if f"{sent.host}:{sent.port}" == state.local_host:
            return ""
        if self.dialler.is_on_owners_network(sent.host, sent.port):
            return _OF_ANOTHER_PAGE
        if state.local_host and _is_navigation(headers):
            return _LEAVES_THE_NETWORK
        is_leaving = login and _replaces_the_page(headers) and not shares_cookies(login.host, url)
        return _LEAVES_THE_SITE if is_leaving and not state.is_by_hand else ""

    async def _noted(self, session: Session, column: sa.ColumnElement[bytes]) -> bytes:
        query = rows_of(attempts, session.owner).filter_by(run_id=session.run_id).with_only_columns(column)
        return await self.database.look_up(lambda connection: connection.scalar(query)) or b""
