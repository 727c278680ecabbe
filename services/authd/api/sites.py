from urllib.parse import urlsplit

from housekey.authd.network.addresses import is_plainly_private
from housekey.authd.network.dialling import Dialler
from housekey.authd.network.urls import Origin, origin_of
from housekey.authd.proxy.sessions import Sessions
from housekey.authd.sites.store import Sites, account_for, site_message
from housekey.authd.tables import sites
from housekey.authd.vault.audit import record_change
from housekey.authd.vault.typed_secrets import checked_secret
from housekey.common.database.engine import Database, Row, rows_of
from housekey.common.errors import HousekeyError, NotFoundError
from housekey.common.rpc.clients import Peers
from housekey.common.rpc.server import Call, current_owner
from housekey.v1 import sites_pb2 as pb
from housekey.v1.sites_pb2_grpc import SiteServiceServicer

_MAX_USER = 320


def _origin_in(typed: str) -> Origin:
    url = written if "://" in (written := typed.strip()) else f"https://{written}"
    try:
        if "@" in urlsplit(url).netloc:
            raise HousekeyError("Give the site's host alone, with no name or password before an @.")
        return origin_of(url)
    except ValueError:
        raise HousekeyError(f"{written[:100]!r} is not a site's host, such as shop.example.") from None


def _host_of(origin: Origin) -> str:
    host = f"[{origin.host}]" if ":" in origin.host else origin.host
    return host if origin.port in (80, 443) else f"{host}:{origin.port}"


class SiteApi(SiteServiceServicer):
    def __init__(self, database: Database, peers: Peers, store: Sites, sessions: Sessions, dialler: Dialler) -> None:
        self._database, self._peers, self._store = database, peers, store
        self._sessions, self._dialler = sessions, dialler

    async def SetSite(self, request: pb.SetSiteRequest, context: Call) -> pb.SetSiteResponse:
        owner, origin, user = current_owner(), _origin_in(request.host), request.user.strip()
        if not self._dialler.is_named_by_operator(origin.host, origin.port):
            if is_plainly_private(origin.host):
                raise HousekeyError("That host is private, so the operator must first name it in network.connect_to.")
            if origin.scheme == "http":
                raise HousekeyError("Over http anyone on the way could read the login; give the site's https address.")
            if "." not in origin.host:
                raise HousekeyError(f"{origin.host!r} is not a site's whole host, such as shop.example.")
        if bool(user) != bool(request.password):
            raise HousekeyError("Give both a user's name and a password, or neither to sign in by hand.")
        if len(user) > _MAX_USER or not user.isprintable():
            raise HousekeyError(f"A user's name has at most {_MAX_USER} characters, on one line.")
        # A space at its end may be part of it.
        password = request.password.strip("\r\n\ufeff") if user and checked_secret(request.password) else ""
        await record_change(self._peers, owner, account_for(host := _host_of(origin)), removed=False)
        row = await self._store.store(owner, origin.scheme, host, user, password)
        self._end_streams(owner, host)
        return pb.SetSiteResponse(site=self._message(row))

    async def ListSites(self, request: pb.ListSitesRequest, context: Call) -> pb.ListSitesResponse:
        query = rows_of(sites, current_owner())
        rows, paging = await self._database.counted_page(query, request.page_size, request.page_token)
        return pb.ListSitesResponse(sites=map(self._message, rows), **paging)

    async def DeleteSite(self, request: pb.DeleteSiteRequest, context: Call) -> pb.DeleteSiteResponse:
        owner, host = current_owner(), _host_of(_origin_in(request.host))
        if not await self._store.erase(owner, host):
            raise NotFoundError(f"You have no site {host}; `housekey sites list` shows those that you have.")
        self._end_streams(owner, host)
        await record_change(self._peers, owner, account_for(host), removed=True)
        return pb.DeleteSiteResponse()

    def _message(self, row: Row) -> pb.Site:
        return site_message(row, cookie_count=len(self._store.reveal(row).cookies))

    def _end_streams(self, owner: str, host: str) -> None:
        self._sessions.abort_streams(owner, lambda stream: stream.account == account_for(host))
