"""Accounts, and the list of models. A credential passes through on its way to the vault, and no page shows it again."""

import asyncio
from itertools import chain, count
from urllib.parse import quote, urlencode, urlsplit

import grpc
from starlette.responses import Response

from housekey.common.errors import HousekeyError, NotFoundError
from housekey.common.proxy_client.system_runs import is_channel_account
from housekey.common.rpc.clients import field_of
from housekey.gateway.api.own_client import PATIENT
from housekey.gateway.console.visit import Visit, done, route
from housekey.v1 import connections_pb2 as pb
from housekey.v1.policy_pb2 import Connector, ListConnectorsRequest

_SIGN_IN_SECONDS = 900


@route("GET /connections")
async def listing(visit: Visit) -> Response:
    return await visit.page(
        "connections",
        connected=visit.api.connections.ListConnections(
            pb.ListConnectionsRequest(page_size=50, page_token=visit["page"])
        ),
        known=(known := await visit.api.policy.ListConnectors(ListConnectorsRequest())),
        found=[each for each in known.connectors if _fits(each, visit["q"])],
        chosen=visit.api.connections.ListModels(pb.ListModelsRequest()),
    )


def _fits(connector: Connector, search: str) -> bool:
    text = " ".join([connector.id, connector.description, *connector.hosts]).casefold()
    return connector.id != "slack-socket" and all(word in text for word in search.casefold().replace("-", " ").split())


@route("GET /connections/new/{name}")
async def new(visit: Visit) -> Response:
    known, connected = await asyncio.gather(
        visit.api.policy.ListConnectors(ListConnectorsRequest()),
        visit.api.connections.ListConnections(pb.ListConnectionsRequest(page_size=500)),
    )
    connector = next((each for each in known.connectors if each.id == visit["name"]), None)
    if not connector and not any(each.connector == visit["name"] for each in connected.connections):
        if not visit["chat"]:
            raise NotFoundError("There is no such service.")
        # The agent has asked for it, under a name of its own.
        found = [each for each in known.connectors if _fits(each, visit["name"])]
        return await visit.page("find_service", known=known, found=found)
    taken = [each.account for each in connected.connections if connector and each.connector == connector.id]
    names = chain(["default"], (f"account-{number}" for number in count(2)))
    account = visit["account"] or next(name for name in names if name not in taken)
    values = {"account": account, "taken": [name for name in taken if not is_channel_account(name)]}
    return await visit.page("connect", connector=connector, redirect_uri=_redirect_uri(visit), **values)


@route("POST /connections/new/{name}/hosts")
async def set_hosts(visit: Visit) -> Response:
    request = pb.SetConnectorHostsRequest(connector=visit["name"], hosts=visit.words("hosts"))
    await visit.api.connections.SetConnectorHosts(request)
    return done("Saved. Its credential goes to that server only.")


@route("POST /connections/new/{name}/token")
async def store_token(visit: Visit) -> Response:
    return connected(visit, await visit.api.connections.SetConnection(_credential(visit), timeout=PATIENT))


@route("POST /connections/api")
async def connect_api(visit: Visit) -> Response:
    request = pb.ConnectApiRequest(connection=_credential(visit), hosts=visit.words("hosts"), header=visit["header"])
    return connected(visit, (await visit.api.connections.ConnectApi(request, timeout=PATIENT)).result)


def _credential(visit: Visit) -> pb.SetConnectionRequest:
    request = pb.SetConnectionRequest(connector=visit["name"], account=visit["account"], user=visit["user"])
    request.mailbox.CopyFrom(pb.Mailbox(address=visit["address"], imap=visit["imap"], smtp=visit["smtp"]))
    request.keep_existing, request.skip_check = not visit["replace"], bool(visit["skip_check"])
    if visit["no_secret"]:
        request.no_secret = True
    else:
        request.secret = visit["secret"]
    return request


def connected(visit: Visit, made: pb.SetConnectionResponse) -> Response:
    outcome = _connected(made, "Stored the credential for" if made.is_untried else "Connected")
    return done(f"{outcome} {made.caution}".strip(), afterwards(visit, made.connection))


def _connected(made: pb.SetConnectionResponse | pb.FinishAuthorizationResponse, outcome: str = "Connected") -> str:
    name = "" if made.connection.account == "default" else f" as {made.connection.account}"
    name += f" ({made.connection.identity})" if made.connection.identity else ""
    return f"{outcome} {made.connection.connector}{name}. {made.replaced.text}".strip()


def afterwards(visit: Visit, made: pb.Connection | None = None) -> str:
    if made and made.mcp_url:
        query = urlencode({"connector": made.connector, "account": made.account, "chat": visit["chat"]})
        return f"/connections/tools?{query}"
    if visit["chat"]:
        return f"/chat/{quote(visit['chat'], safe='')}"
    return "/" if visit["first"] else "/connections"


def _redirect_uri(visit: Visit) -> str:
    """Providers let a desktop client return to any port of this address, but not to another host or path."""
    is_local = urlsplit(visit.site.origin).hostname == "127.0.0.1" and not visit.site.has_tls
    return f"{visit.site.origin}/" if is_local else "http://127.0.0.1/"


@route("POST /connections/new/{name}/sign-in")
async def sign_in(visit: Visit) -> Response:
    return await begin_sign_in(visit, visit["name"])


async def begin_sign_in(visit: Visit, connector: str) -> Response:
    request = pb.BeginAuthorizationRequest(
        connector=connector,
        account=visit["account"],
        may_act=visit["access"] == "act",
        scopes=visit.words("scopes"),
        also=[each for each in visit.form.getlist("also") if isinstance(each, str)],
        client_id=visit["client_id"],
        client_secret=visit["client_secret"],
        redirect_uri="" if visit["device"] else _redirect_uri(visit),
        keep_existing=not visit["replace"],
    )
    try:
        begun = await visit.api.connections.BeginAuthorization(request, timeout=PATIENT)
    except grpc.aio.AioRpcError as error:
        if field_of(error) == "client_id":
            raise HousekeyError("This service needs an OAuth client of your own; enter its id above.") from None
        raise
    return await visit.part("provider", begun=begun, comes_back=request.redirect_uri == f"{visit.site.origin}/")


@route("POST /connections/finish")
async def finish_sign_in(visit: Visit) -> Response:
    request = pb.FinishAuthorizationRequest(id=visit["authorization"], redirect_url=visit["address"])
    made = await visit.api.connections.FinishAuthorization(request, timeout=_SIGN_IN_SECONDS + 60)
    message = _connected(made)
    message += f" Also connected: {', '.join(each.connector for each in made.others)}." if made.others else ""
    message += "".join(f" {each.text}" for each in made.others_replaced)
    message += "".join(f" {each}" for each in made.problems)
    message += f" Not granted: {', '.join(made.missing_scopes)}." if made.missing_scopes else ""
    message += " You must connect again when its token expires." if made.will_expire else ""
    return done(message, afterwards(visit, made.connection))


@route("POST /connections/company")
async def add_company(visit: Visit) -> Response:
    found = await visit.api.connections.ConnectCompany(
        pb.ConnectCompanyRequest(domain=visit["domain"]), timeout=PATIENT
    )
    domain, has_sign_in = found.connection.connector, found.has_direct_sign_in or found.has_device_sign_in
    message = " ".join([f'Connected {domain}, which calls itself "{found.name}", signed out.', *found.problems])
    return done(message, f"/connections/new/{quote(domain)}" if has_sign_in else "")


@route("POST /connections/author")
async def set_author(visit: Visit) -> Response:
    request = pb.SetCommitAuthorRequest(connector=visit["connector"], account=visit["account"], author=visit["author"])
    await visit.api.connections.SetCommitAuthor(request)
    return done("Saved. It holds from the next run on.")


@route("POST /connections/remove")
async def disconnect(visit: Visit) -> Response:
    request = pb.DeleteConnectionRequest(
        connector=visit["connector"], account=visit["account"], shared=bool(visit["shared"])
    )
    gone = await visit.api.connections.DeleteConnection(request, timeout=PATIENT)
    if gone.still_used_by:
        return done(f"Removed. Its sign-in stays, for {', '.join(gone.still_used_by)}.")
    is_over = gone.revoked or gone.was_signed_out
    return done(
        "Removed." if is_over else f"Removed. {gone.problem} The credential works until you revoke it at the service."
    )
