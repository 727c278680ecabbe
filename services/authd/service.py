import asyncio
import resource
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from housekey.authd.api.budgets import BudgetApi
from housekey.authd.api.hook_keys import HookKeyApi
from housekey.authd.api.identity import IdentityApi
from housekey.authd.api.ledger import LedgerApi
from housekey.authd.api.own_services import OwnServicesApi
from housekey.authd.api.proxy import ProxyApi
from housekey.authd.api.push_keys import PushKeyApi
from housekey.authd.api.sites import SiteApi
from housekey.authd.credentials.current import CurrentSecrets
from housekey.authd.credentials.kinds import Kinds
from housekey.authd.credentials.mailbox import Mailboxes
from housekey.authd.ledger.prices import Prices
from housekey.authd.ledger.spending import Spending
from housekey.authd.links.packages import find_indexes
from housekey.authd.mailbox.own_drafts import OwnDrafts
from housekey.authd.mcp.pins import CurrentTools
from housekey.authd.mcp.sign_in import McpSignIns
from housekey.authd.models.from_settings import share_from_settings
from housekey.authd.network.authority import load_authority
from housekey.authd.network.dialling import Dialler
from housekey.authd.network.http_client import HttpClient
from housekey.authd.oauth.authorizations import Authorizations
from housekey.authd.oauth.provider import Provider
from housekey.authd.oauth.refresher import Refresher
from housekey.authd.oauth.sso import SsoApi
from housekey.authd.poppy.company_request import CompanyRequests
from housekey.authd.poppy.connecting import Companies
from housekey.authd.poppy.fetching import Fetcher
from housekey.authd.poppy.operations import Operations
from housekey.authd.poppy.records import Records
from housekey.authd.poppy.session_jwt import SessionJwts
from housekey.authd.proxy.cluster_listener import ClusterListener
from housekey.authd.proxy.listener import Listener
from housekey.authd.proxy.mitm.connection import Proxy
from housekey.authd.proxy.mitm.tls import Tls, write_upstream_roots
from housekey.authd.proxy.package_cache import PackageCache
from housekey.authd.proxy.pipeline import Pipeline
from housekey.authd.proxy.replicas import follow_other_replicas
from housekey.authd.proxy.request.body import BodyReader
from housekey.authd.proxy.request.browsing import Browsing
from housekey.authd.proxy.request.consequence import Consequences
from housekey.authd.proxy.request.decide import Decider
from housekey.authd.proxy.request.describe import Describer
from housekey.authd.proxy.sentinel_client import SentinelClient
from housekey.authd.proxy.sessions import Sessions
from housekey.authd.retention import forget_regularly
from housekey.authd.signers.identity import Identity
from housekey.authd.sites.store import Sites
from housekey.authd.tables import authorities
from housekey.authd.vault.references import References
from housekey.authd.vault.sealing import VaultKey
from housekey.authd.vault.store import Vault
from housekey.common.home import SYSTEM_OWNER
from housekey.common.key_sources import VAULT_KEY, KeySource
from housekey.common.service import Service
from housekey.common.settings import ca_files
from housekey.user_data.zones import ZoneCopy
from housekey.v1.connections_pb2_grpc import add_ConnectionServiceServicer_to_server
from housekey.v1.events_pb2 import Event
from housekey.v1.hook_keys_pb2_grpc import add_HookKeyServiceServicer_to_server
from housekey.v1.household_pb2_grpc import add_BudgetServiceServicer_to_server, add_ZoneServiceServicer_to_server
from housekey.v1.identity_pb2_grpc import add_IdentityServiceServicer_to_server
from housekey.v1.ledger_pb2_grpc import add_LedgerServiceServicer_to_server
from housekey.v1.proxy_pb2_grpc import add_ProxyServiceServicer_to_server
from housekey.v1.push_pb2_grpc import add_PushKeyServiceServicer_to_server
from housekey.v1.sites_pb2_grpc import add_SiteServiceServicer_to_server
from housekey.v1.sso_pb2_grpc import add_SsoServiceServicer_to_server

_THREADS = 64


def _make_room() -> None:
    """One run may hold more sockets than the usual limit of 1,024, and calls to slow providers each hold a thread."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard if hard > 0 else 10_240, hard))
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))


async def start(service: Service) -> None:
    _make_room()
    database, home, settings = service.database, service.home, service.settings
    key_source, is_new = KeySource(home, VAULT_KEY, settings.vault), not await database.all(authorities.select())
    key_source.hide()
    vault = Vault(database, VaultKey(key_source.load(may_create=is_new)), settings.inference.allow_members_models)
    authority = await database.write(SYSTEM_OWNER, partial(load_authority, vault.key))
    await share_from_settings(vault, settings.shared_model)
    sessions, dialler = Sessions(database, settings.limits), Dialler(settings.network)
    roots = write_upstream_roots(home.runtime / "upstream-roots.pem", ca_files(home, settings))
    indexes = asyncio.ensure_future(asyncio.to_thread(find_indexes, settings.packages))

    identity = Identity(database, vault.key, settings)
    add_ZoneServiceServicer_to_server(ZoneCopy(service.database), service.server)
    add_IdentityServiceServicer_to_server(IdentityApi(identity), service.server)
    add_HookKeyServiceServicer_to_server(HookKeyApi(database, vault), service.server)
    add_PushKeyServiceServicer_to_server(PushKeyApi(database, vault, settings.web.public_url), service.server)
    http = HttpClient(dialler, roots)
    provider_at = partial(Provider, http=http, assertion_for=identity.assertion)
    # The operator named the secret store and the sign-in provider, which is consent to their addresses.
    references = References(home, settings, to_named := HttpClient(dialler, roots, may_be_private=True))
    add_SsoServiceServicer_to_server(SsoApi(settings.sso, to_named), service.server)
    refresher, mailboxes = Refresher(database, vault, provider_at), Mailboxes(dialler, roots)
    secrets = CurrentSecrets(vault, refresher, references)
    service.cleanup.push_async_callback(refresher.finish)

    authorizations = Authorizations(database, vault, provider_at)
    companies = Companies(vault, Fetcher(http), identity, authorizations)
    company_requests = CompanyRequests(
        vault, refresher, companies, Records(database), Operations(database), SessionJwts(identity)
    )

    spending = Spending(database, settings.budget, Prices(settings.prices))
    service.cleanup.push_async_callback(spending.finish)
    add_BudgetServiceServicer_to_server(BudgetApi(database, spending), service.server)
    add_LedgerServiceServicer_to_server(LedgerApi(database, spending, service.peers), service.server)

    drafts, kinds = OwnDrafts(database, secrets, http), Kinds(vault, identity, mailboxes, company_requests)
    sentinel = SentinelClient(service.peers, settings.approvals.hold_seconds)
    sites = Sites(database, vault)
    add_SiteServiceServicer_to_server(SiteApi(database, service.peers, sites, sessions, dialler), service.server)
    describer = Describer(vault, dialler, indexes, kinds, drafts, Browsing(database, sites, dialler))
    packages = PackageCache(home.state / "packages", settings.packages.cache_mb)
    consequences = Consequences(database, vault, secrets, sentinel, http, mailboxes)
    tools = CurrentTools(secrets, http)
    decider = Decider(sentinel, BodyReader(home.state, settings.inference), drafts, consequences, tools)
    pipeline = Pipeline(describer, decider, dialler, spending, secrets, kinds, drafts, packages)
    proxy = Proxy(Tls(authority), pipeline.handle, roots, dialler)
    listener = Listener(home.socket("proxy"), sessions, proxy)
    if service.mesh:
        await (cluster_listener := ClusterListener(service.mesh, sessions, proxy)).open()
        service.drains.append(cluster_listener.drain)
    if database.is_postgres:
        service.jobs.append(partial(follow_other_replicas, sessions, vault, sites))
    service.jobs += [listener.serve, refresher.refresh_regularly, partial(forget_regularly, database)]

    for_models = (service.peers, vault, dialler, roots, spending)
    sign_ins = (authorizations, McpSignIns(http, vault, identity, authorizations))
    connections = OwnServicesApi(
        *for_models, database, key_source, sessions, *sign_ins, references, mailboxes, companies, http, tools
    )
    service.user_deletion.before.append(connections.disconnect_all)
    service.user_deletion.after += [sessions.end_all_of, packages.remove_all_of]
    add_ConnectionServiceServicer_to_server(connections, service.server)
    add_ProxyServiceServicer_to_server(
        ProxyApi(database, vault, sessions, connections, sites, authority, dialler, indexes), service.server
    )

    async def close_granted_streams(event: Event) -> None:
        sessions.end_grant(event.owner, event.grant_revoked.grant_id)

    service.bus.observe("grant_revoked", close_granted_streams)
    service.bus.observe("user_suspended", lambda event: sessions.end_all_of(event.owner))
