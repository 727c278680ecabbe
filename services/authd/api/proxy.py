import asyncio
from dataclasses import asdict
from functools import partial

from housekey.authd.api.own_services import OwnServicesApi
from housekey.authd.credentials.git import git_variables
from housekey.authd.credentials.placeholders import model_variables
from housekey.authd.links.acting import acting_links
from housekey.authd.links.opening import describe_link
from housekey.authd.links.packages import Index, index_variables
from housekey.authd.links.scanning import addresses_in, links_in, links_in_order, links_of, readings_of, sites_named_in
from housekey.authd.models.accounts import route
from housekey.authd.network.authority import Authority
from housekey.authd.network.dialling import Dialler
from housekey.authd.proxy.request.browsing import note_state
from housekey.authd.proxy.sessions import Sessions
from housekey.authd.sites.store import UNKNOWN_TARGET, Sites, site_message
from housekey.authd.vault.store import Account, Vault
from housekey.common.database.engine import Database
from housekey.common.errors import HousekeyError
from housekey.common.home import SYSTEM_OWNER
from housekey.common.rpc.messages import to_plain
from housekey.common.rpc.server import Call, current_owner
from housekey.formats.sites import covers
from housekey.v1 import proxy_pb2 as pb
from housekey.v1.browser_pb2 import BrowserStorage
from housekey.v1.proxy_pb2_grpc import ProxyServiceServicer
from housekey.v1.vocabulary_pb2 import RUN_KIND_RESEARCH, RUN_KIND_SYSTEM, LinkOffer

# Each of the site's requests unseals it.
_MAX_STORAGE_BYTES = 64 << 10


def _is_given(account: Account, request: pb.OpenProxyRequest) -> bool:
    names = request.only_connections.names
    if account.is_for_channel:
        return request.for_channel and "/".join(account) in names
    return not request.HasField("only_connections") or account.connector in names or "/".join(account) in names


def _may_sign_in(host: str, request: pb.OpenProxyRequest) -> bool:
    is_research = request.in_clean_room or request.kind == RUN_KIND_RESEARCH
    return not is_research and (not request.HasField("only_connections") or host in request.only_connections.names)


class ProxyApi(ProxyServiceServicer):
    def __init__(
        self,
        database: Database,
        vault: Vault,
        sessions: Sessions,
        connections: OwnServicesApi,
        sites: Sites,
        authority: Authority,
        dialler: Dialler,
        indexes: asyncio.Future[list[Index]],
    ) -> None:
        self._vault, self._sessions, self._connections, self._sites = vault, sessions, connections, sites
        self._database, self._authority, self._dialler, self._indexes = database, authority, dialler, indexes

    async def OpenProxy(self, request: pb.OpenProxyRequest, context: Call) -> pb.OpenProxyResponse:
        owner = current_owner()
        models = route(await self._vault.usable(owner), request.only_model, request.cheap_model)
        may_borrow = request.kind != RUN_KIND_SYSTEM and not request.in_clean_room
        borrowed = await self._connections.borrowed(owner) if may_borrow else {}
        connected = await self._connections.describe(owner, borrowed)
        given = [account for account in connected if _is_given(account, request)]
        usable = {account: connected[account] for account in given if connected[account].env}
        withheld = {each.connector for each in connected if not each.is_for_channel}
        withheld -= {each.connector for each in given}
        credential, placeholders = await self._sessions.register(owner, request, [*usable, *models], withheld)
        writes = self._sessions.writes(owner, request.run_id, request.parent_id)
        for run_id in sorted(request.cut_off_run_ids, key=lambda each: each == request.run_id):
            await (cut_off := self._sessions.writes(owner, run_id, request.parent_id or request.run_id)).wait()
            await cut_off.load(lost_from_attempt=0)
        environment = {name: value for each in usable.values() for name, value in each.variables.items()}
        environment |= {} if request.in_clean_room else index_variables(await asyncio.shield(self._indexes))
        environment |= model_variables(models, placeholders)
        environment |= {connection.env: placeholders[account] for account, connection in usable.items()}
        environment |= {f"{each.env}_USER": each.user for each in usable.values() if each.user}
        # The account with the plain variable comes first.
        by_variable = sorted(
            (each for each in usable.values() if each.kind != "company" and not each.delegated_actions),
            key=lambda each: len(each.env),
        )
        environment |= git_variables(
            ((host, each.user or "git", each.env) for each in by_variable for host in each.hosts),
            next((each.commit_author for each in by_variable if each.commit_author), ""),
        )
        if self._authority.is_due:
            await self._vault.change(SYSTEM_OWNER, self._authority.renew)

        begins_task = request.attempt == 1 and not request.parent_id
        await self._offer(owner, request.conversation_id, request.offer, begins_task)
        return pb.OpenProxyResponse(
            credential=credential,
            environment=environment,
            ca_certificate=self._authority.pem,
            connections=usable.values(),
            model=next(iter(models.values()), None),
            models=models.values(),
            sites=[site_message(each) for each in await self._sites.all(owner) if _may_sign_in(each.host, request)],
            doubts=() if request.in_clean_room else writes.doubts(),
        )

    async def OfferLinks(self, request: pb.OfferLinksRequest, context: Call) -> pb.OfferLinksResponse:
        await self._offer(current_owner(), request.conversation_id, request.offer, begins_task=False)
        return pb.OfferLinksResponse()

    async def _offer(self, owner: str, conversation_id: str, offer: LinkOffer, begins_task: bool) -> None:
        links, personal = await self._sessions.links(owner, conversation_id), readings_of(offer.personal_text)
        links.note_typed(links_in(offer.owner_text) | sites_named_in(offer.owner_text))
        links.note_public(links_in(offer.public_text))
        links.note_reply("", links_of(personal), ["personal"], acting_links(personal))
        links.note_list([*offer.items, *links_in_order(offer.owner_text)], begins_task)
        await links.save()

    async def DescribeLink(self, request: pb.DescribeLinkRequest, context: Call) -> pb.DescribeLinkResponse:
        links = await self._sessions.links(current_owner(), request.conversation_id)
        link = await describe_link(links, self._dialler, request.url)
        sites = await self._sites.all(current_owner()) if request.sites else []
        fitting = [each for each in sites if each.host in request.sites and covers(each.host, link.url)]
        if site := max(fitting, key=lambda each: len(each.host.removeprefix("www.")), default=None):
            link.site.CopyFrom(site_message(site))
            held = self._sites.reveal(site)
            link.storage.extend(BrowserStorage(**each) for each in held.storage)
            for cookie in held.cookies:
                link.cookies.add(**asdict(cookie.as_the_browser_holds_it()))
            if link.is_personal and not site.sign_in_target:
                await self._sites.note_reply(site, (), UNKNOWN_TARGET)
            # The owner gave this link by adding the site.
            link.request.known_link |= link.url == link.site.url
        return link

    async def NoteBrowserState(self, request: pb.NoteBrowserStateRequest, context: Call) -> pb.NoteBrowserStateResponse:
        owner = current_owner()
        if request.typed_text:
            if (typed := await asyncio.to_thread(addresses_in, request.typed_text)) is None:
                raise HousekeyError("The text is too deeply encoded to be searched for links.")
            links = await self._sessions.links(owner, request.conversation_id)
            if len(typed) >= links.room_for_sent:
                raise HousekeyError("This conversation has sent out too many links to type more.")
            links.end_upload(links.begin_upload(), request.state.act_host, typed, may_be_stored=False)
            await links.save()
        await self._database.write(owner, partial(note_state, owner, request))
        return pb.NoteBrowserStateResponse()

    async def AddProposedConnector(
        self, request: pb.AddProposedConnectorRequest, context: Call
    ) -> pb.AddProposedConnectorResponse:
        made = await self._connections.write_connector(request.validate_only, proposal=request.proposal)
        return pb.AddProposedConnectorResponse(name=made.connector.id, hosts=made.connector.hosts, text=made.text)

    async def KeepSiteStorage(self, request: pb.KeepSiteStorageRequest, context: Call) -> pb.KeepSiteStorageResponse:
        site = await self._sites.find(current_owner(), request.site_id)
        if site and covers(site.host, request.storage.origin) and request.storage.ByteSize() <= _MAX_STORAGE_BYTES:
            await self._sites.keep_storage(site, to_plain(request.storage))
        return pb.KeepSiteStorageResponse()

    async def GetProxyCertificate(
        self, request: pb.GetProxyCertificateRequest, context: Call
    ) -> pb.GetProxyCertificateResponse:
        return pb.GetProxyCertificateResponse(ca_certificate=self._authority.pem)

    async def CloseProxy(self, request: pb.CloseProxyRequest, context: Call) -> pb.CloseProxyResponse:
        await self._sessions.close(
            current_owner(), request.run_id, request.parent_id, request.will_resume, request.attempt
        )
        return pb.CloseProxyResponse()
