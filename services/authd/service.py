import asyncio
import resource
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from housekey.authd.authority import load_authority
from housekey.authd.authorizations import Authorizations
from housekey.authd.budget_api import BudgetApi
from housekey.authd.connection_api import ConnectionApi, Parts
from housekey.authd.dialling import Dialler
from housekey.authd.hook_key_api import HookKeyApi
from housekey.authd.keeper import Keeper
from housekey.authd.key_sources import KeySource
from housekey.authd.ledger_api import LedgerApi
from housekey.authd.mailbox_desk import MailboxDesk
from housekey.authd.oauth import Provider
from housekey.authd.packages import find_indexes
from housekey.authd.poppy.connecting import Companies
from housekey.authd.poppy.fetching import Fetcher
from housekey.authd.poppy.operations import Operations
from housekey.authd.poppy.records import Records
from housekey.authd.poppy.session_jwt import SessionJwts
from housekey.authd.poppy.visit import Visits
from housekey.authd.prices import Prices
from housekey.authd.proxy.bookkeeping import Bookkeeping
from housekey.authd.proxy.connection import Proxy
from housekey.authd.proxy.departure import Departure
from housekey.authd.proxy.door import Door
from housekey.authd.proxy.gate import Gate
from housekey.authd.proxy.own_drafts import OwnDrafts
from housekey.authd.proxy.questions import Questions
from housekey.authd.proxy.remote_door import RemoteDoor
from housekey.authd.proxy.replies import Replies
from housekey.authd.proxy.signing import Signing
from housekey.authd.proxy.tls import Tls, write_upstream_roots
from housekey.authd.proxy_api import ProxyApi
from housekey.authd.references import References
from housekey.authd.refresher import Refresher
from housekey.authd.replicas import follow_other_replicas
from housekey.authd.retention import forget_regularly
from housekey.authd.sealing import VaultKey
from housekey.authd.sessions import Sessions
from housekey.authd.signers.identity import Identity
from housekey.authd.signers.identity_api import IdentityApi
from housekey.authd.spending import Spending
from housekey.authd.tables import authorities
from housekey.authd.vault import Vault
from housekey.common.home import SYSTEM_OWNER
from housekey.common.service import Frame
from housekey.common.settings import ca_files
from housekey.v1.connections_pb2_grpc import add_ConnectionServiceServicer_to_server
from housekey.v1.events_pb2 import Event
from housekey.v1.hook_keys_pb2_grpc import add_HookKeyServiceServicer_to_server
from housekey.v1.household_pb2_grpc import add_BudgetServiceServicer_to_server
from housekey.v1.identity_pb2_grpc import add_IdentityServiceServicer_to_server
from housekey.v1.ledger_pb2_grpc import add_LedgerServiceServicer_to_server
from housekey.v1.proxy_pb2_grpc import add_ProxyServiceServicer_to_server

_THREADS = 64


def _make_room() -> None:
    """One run may hold more sockets than the usual limit of 1,024, and calls to slow providers each hold a thread."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard if hard > 0 else 10_240, hard))
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))


async def start(frame: Frame) -> None:
    _make_room()
    database, home, settings = frame.database, frame.home, frame.settings
    key_source, is_new = KeySource(home, settings.vault), not await database.all(authorities.select())
    vault = Vault(database, VaultKey(key_source.load(may_create=is_new)))
    authority = await database.write(SYSTEM_OWNER, partial(load_authority, vault.key))
    sessions, dialler = Sessions(database, settings.limits), Dialler(settings.network)
    roots = write_upstream_roots(home.runtime / "upstream-roots.pem", ca_files(home, settings))
    indexes = asyncio.ensure_future(asyncio.to_thread(find_indexes, settings.packages))

    identity = Identity(database, vault.key, settings)
    add_IdentityServiceServicer_to_server(IdentityApi(identity), frame.server)
    add_HookKeyServiceServicer_to_server(HookKeyApi(database, vault), frame.server)
    provider_at = partial(Provider, dial=dialler.blocking(), roots=roots, assertion_for=identity.assertion)
    # The operator named the secret store, which is consent to its address.
    references = References(home, settings.vault, dialler.blocking(may_be_private=True), roots)
    refresher, mailboxes = Refresher(database, vault, provider_at), MailboxDesk(dialler, roots)
    keeper = Keeper(vault, refresher, references)
    frame.cleanup.push_async_callback(refresher.finish)

    authorizations = Authorizations(database, vault, provider_at)
    companies = Companies(vault, Fetcher(dialler, roots), identity, authorizations, provider_at)
    visits = Visits(vault, refresher, companies, Records(database), Operations(database), SessionJwts(identity))

    spending = Spending(database, settings.budget, Prices(settings.prices))
    frame.cleanup.push_async_callback(spending.finish)
    add_BudgetServiceServicer_to_server(BudgetApi(database, spending), frame.server)
    add_LedgerServiceServicer_to_server(LedgerApi(database, spending), frame.server)

    drafts = OwnDrafts(database, keeper, dialler, roots)
    questions, signing = (
        Questions(vault, dialler, indexes, settings.inference, visits, drafts),
        Signing(vault, identity),
    )
    gate = Gate(
        frame.peers,
        questions,
        Departure(keeper, dialler, mailboxes, signing),
        Bookkeeping(spending),
        settings,
        home.state,
    )
    proxy = Proxy(Tls(authority), [gate, signing, Replies(keeper), drafts], roots, dialler)
    door = Door(home.socket("proxy"), sessions, proxy)
    if frame.mesh:
        await (remote_door := RemoteDoor(frame.mesh, sessions, proxy)).open()
        frame.drains.append(remote_door.drain)
    if database.is_postgres:
        frame.jobs.append(partial(follow_other_replicas, sessions, vault))
    frame.jobs += [door.serve, refresher.refresh_regularly, partial(forget_regularly, database)]

    parts = Parts(
        vault,
        key_source,
        sessions,
        authorizations,
        references,
        mailboxes,
        provider_at,
        companies,
        dialler,
        roots,
        spending,
    )
    connections = ConnectionApi(database, frame.peers, parts)
    frame.departures.before.append(connections.disconnect_all)
    frame.departures.after.append(sessions.end_all_of)
    add_ConnectionServiceServicer_to_server(connections, frame.server)
    add_ProxyServiceServicer_to_server(ProxyApi(vault, sessions, connections, authority, indexes), frame.server)

    async def close_granted_streams(event: Event) -> None:
        sessions.end_grant(event.owner, event.grant_revoked.grant_id)

    frame.bus.observe("grant_revoked", close_granted_streams)
