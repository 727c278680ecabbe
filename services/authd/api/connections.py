import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap

from housekey.authd.api.models import ModelSetupApi
from housekey.authd.credentials.checking import Checked, check_credential
from housekey.authd.credentials.git import checked_author
from housekey.authd.credentials.mailbox import MAILBOX_HOST, Mailboxes, mailbox_settings
from housekey.authd.credentials.placeholders import variable_names
from housekey.authd.mcp.listing import list_tools
from housekey.authd.mcp.pins import Pins
from housekey.authd.mcp.sign_in import McpSignIns
from housekey.authd.models.accounts import model_account
from housekey.authd.network.http_client import HttpClient
from housekey.authd.oauth.authorizations import Authorization, Authorizations
from housekey.authd.oauth.provider import Tokens
from housekey.authd.oauth.refresher import refresh_time_of
from housekey.authd.poppy import skill
from housekey.authd.poppy.connecting import KIND as COMPANY
from housekey.authd.poppy.connecting import Companies, as_domain, is_signed_in
from housekey.authd.poppy.records import Records
from housekey.authd.proxy.sessions import Sessions
from housekey.authd.signers import sigv4
from housekey.authd.tables import connections
from housekey.authd.vault.audit import record_change
from housekey.authd.vault.references import References
from housekey.authd.vault.sealing import Secret
from housekey.authd.vault.store import MODEL, Account, account_of, is_dead, name_is_taken
from housekey.authd.vault.typed_secrets import checked_secret
from housekey.common.database.engine import MAX_PAGE_SIZE, Database, Row, rows_of
from housekey.common.errors import FileError, HousekeyError, NotFoundError, RefusedError, StateError
from housekey.common.home import FIRST_USER
from housekey.common.key_sources import KeySource
from housekey.common.rpc.messages import build, storable
from housekey.common.rpc.server import Call, current_owner, require_operator
from housekey.v1 import connections_pb2 as pb
from housekey.v1.delegations_pb2 import ListDelegationsRequest
from housekey.v1.delegations_pb2_grpc import DelegationServiceStub
from housekey.v1.policy_pb2 import Connector, ListConnectorsRequest, ListConnectorsResponse, WriteConnectorHostsRequest
from housekey.v1.policy_pb2_grpc import ConnectorFileServiceStub, PolicyServiceStub
from housekey.v1.vocabulary_pb2 import Model


def checked_account(connector: str, name: str) -> Account:
    account = Account(connector.strip().lower(), name.strip() or "default")
    if not re.fullmatch(r"[\w.@+-]{1,100}", account.name, re.ASCII):
        raise HousekeyError("An account's name may hold letters, digits and . @ + - _ only.")
    return account


def _from_file(connector: Connector) -> dict[str, Any]:
    variables = (sigv4.VARIABLES if "aws-sigv4" in connector.signers else {}) | dict(connector.variables)
    return {name: getattr(connector, name) for name in ("hosts", "skill", "env", "based_on")} | {
        "serves_git": f"{connector.id}.push" in connector.actions,
        "variables": variables,
    }


@dataclass(frozen=True, repr=False)
class _Tried:
    kind: str
    secret: Secret
    settings: dict[str, Any]
    checked: Checked


@dataclass(eq=False, repr=False)
class ConnectionApi(ModelSetupApi):
    _database: Database
    _key_source: KeySource
    _sessions: Sessions
    _authorizations: Authorizations
    _mcp_sign_ins: McpSignIns
    _references: References
    _mailboxes: Mailboxes
    _companies: Companies
    _http: HttpClient

    async def borrowed(self, owner: str) -> dict[Account, set[str]]:
        """With the actions that were delegated."""
        sentinel = DelegationServiceStub(self._peers.to("sentinel"))
        listed = await sentinel.ListDelegations(
            ListDelegationsRequest(page_size=MAX_PAGE_SIZE), **self._peers.as_owner(owner)
        )
        found: dict[Account, set[str]] = {}
        for each in listed.delegations:
            if each.borrower == owner and not each.held:
                found.setdefault(Account(each.connector, f"{each.lender}/{each.account}"), set()).update(each.actions)
        return found

    async def disconnect_all(self, owner: str) -> None:
        for row in (await self._vault.connections(owner)).values():
            await self._disconnect(row)

    async def describe(
        self, owner: str, borrowed: dict[Account, set[str]] | None = None
    ) -> dict[Account, pb.Connection]:
        borrowed = borrowed or {}
        rows = (await self._vault.with_borrowed(owner, borrowed)).items()
        stored = {account: row for account, row in rows if account.connector != MODEL.connector}
        listed = await self._connectors(owner)
        files = {each.id: _from_file(each) for each in listed.connectors}
        files |= {row.connector: skill.as_connector(row) for row in stored.values() if row.kind == COMPANY}
        variables = variable_names(stored, {name: each["env"] for name, each in files.items()})
        described = {}
        for account, row in stored.items():
            values = {**row._mapping, **files.get(account.connector, {}), "env": variables.get(account)}
            values |= {"user": row.settings.get("user"), "read_only": not row.settings.get("may_act", True)}
            values |= {"identity": row.settings.get("identity") or row.settings.get("address")}
            values |= {"commit_author": row.settings.get("commit_author")}
            if pins := Pins.of(row):
                values |= {"mcp_url": pins.url, "mcp_is_sse": bool(pins.message_path)}
            values |= {"scopes": self._companies.granted_scopes(row)} if row.kind == COMPANY else {}
            described[account] = build(
                pb.Connection, values, account=account.name, delegated_actions=sorted(borrowed.get(account, ()))
            )
        return described

    async def SetConnection(self, request: pb.SetConnectionRequest, context: Call) -> pb.SetConnectionResponse:
        owner, account = current_owner(), checked_account(request.connector, request.account)
        tried = await self._try(owner, account, await self._connector(owner, account.connector), request)
        return await self._keep(owner, account, tried, request)

    async def _try(
        self, owner: str, account: Account, connector: Connector, request: pb.SetConnectionRequest
    ) -> _Tried:
        user = request.user.strip()
        if len(user) > 254 or not user.isprintable():
            raise HousekeyError("A user's name has up to 254 printable characters.")
        if "dpop" in connector.signers:
            raise HousekeyError(f"{account} uses DPoP, so its token must come from a sign-in; leave out the token.")
        if "aws-sigv4" in connector.signers and request.HasField("secret"):
            request.secret, user = sigv4.as_one_line(request.secret, key_id=user), ""
        kind, settings = "token", {"user": user} if user else {}
        if (source := request.WhichOneof("source")) in ("file", "vault_path"):
            if owner != FIRST_USER or MAILBOX_HOST in connector.hosts:
                raise RefusedError("Only the operator may point to a file or a secret store, and not for a mailbox.")
            kind, reference = source.removesuffix("_path"), getattr(request, source)
            token, secret = await self._references.read(kind, reference, afresh=True), Secret(reference.encode())
        else:
            token = secret = Secret(b"") if source == "no_secret" else checked_secret(request.secret)
        checked = Checked()
        if MAILBOX_HOST in connector.hosts:
            kind, settings = "mailbox", mailbox_settings(request.mailbox, user)
            await self._mailboxes.check_login(owner, settings, secret)
        elif request.skip_check:
            checked = Checked(caution="It was not tried.", is_untried=True)
            settings |= Pins(connector.mcp_url).as_settings() if connector.mcp_url else {}
        else:
            async with self._keeping_earlier(owner, account, " To store it untried, use --no-check.") as earlier:
                checked, learnt = await self._check(connector, token, user, earlier)
            settings |= learnt
        return _Tried(kind, secret, settings, checked)

    async def _check(
        self, connector: Connector, token: Secret, user: str, earlier: Row | None
    ) -> tuple[Checked, dict[str, Any]]:
        """Also returns what to add to the connection's settings."""
        if connector.mcp_url:
            pins = Pins.kept_from(earlier, connector.mcp_url)
            return Checked(), pins.after_connecting(await list_tools(self._http, pins.url, token)).as_settings()
        checked = await check_credential(self._http, connector, token, user, replaces=bool(earlier))
        return checked, {"identity": checked.identity} if checked.identity else {}

    async def _keep(
        self, owner: str, account: Account, tried: _Tried, request: pb.SetConnectionRequest
    ) -> pb.SetConnectionResponse:
        replaced = await self._store(owner, account, tried.kind, tried.secret, tried.settings, request.keep_existing)
        connection, checked = (await self.describe(owner))[account], tried.checked
        return pb.SetConnectionResponse(
            connection=connection, replaced=replaced, caution=checked.caution, is_untried=checked.is_untried
        )

    @asynccontextmanager
    async def _keeping_earlier(self, owner: str, account: Account, advice: str = "") -> AsyncIterator[Row | None]:
        """Yields the account's credential, if it has one, and adds to a failure what becomes of that."""
        earlier = (await self._vault.connections(owner)).get(account)
        try:
            yield earlier
        except StateError as error:
            outcome = f"The earlier credential of {account} stays." if earlier else "Nothing was stored."
            raise StateError(f"{str(error).removesuffix('.')}. {outcome}{advice}") from None

    async def _check_sign_in(self, begun: Authorization, tokens: Tokens, earlier: Row | None) -> dict[str, Any]:
        """Returns what to add to the connection's settings."""
        if earlier and earlier.kind == "oauth" and not earlier.problem:
            with suppress(InvalidUnwrap, InvalidTag):
                wanted = set(Tokens.from_secret(self._vault.reveal(earlier)).scopes) & set(begun.client.scopes)
                if lost := wanted - set(tokens.scopes):
                    raise StateError(f"The sign-in did not grant {', '.join(sorted(lost))}")
        connector = await self._connector(begun.owner, begun.account.connector)
        if begun.settings.get("mcp_url", "") != connector.mcp_url:
            raise StateError(f"The address of {connector.id} was changed during the sign-in")
        return (await self._check(connector, Secret(tokens.access_token.encode()), "", earlier))[1]

    async def SetConnectorHosts(
        self, request: pb.SetConnectorHostsRequest, context: Call
    ) -> pb.SetConnectorHostsResponse:
        require_operator("name a connector's server")
        name = storable(request.connector.strip().lower())
        # A system query: a connector's hosts hold for every user's credential.
        connected = await self._database.all(connections.select().filter_by(connector=name).limit(1))
        written = await ConnectorFileServiceStub(self._peers.to("sentinel")).WriteConnectorHosts(
            WriteConnectorHostsRequest(connector=name, hosts=request.hosts, is_connected=bool(connected)),
            **self._peers.as_owner(current_owner()),
        )
        return pb.SetConnectorHostsResponse(file=written.file)

    async def BeginAuthorization(
        self, request: pb.BeginAuthorizationRequest, context: Call
    ) -> pb.BeginAuthorizationResponse:
        owner, account = current_owner(), checked_account(request.connector, request.account)
        if (row := (await self._vault.connections(owner)).get(account)) and row.kind == COMPANY:
            return await self._companies.begin_sign_in(row, request)
        if row and request.keep_existing:
            raise name_is_taken(account)
        connector = await self._connector(owner, account.connector)
        if connector.mcp_url:
            async with self._keeping_earlier(owner, account):
                return await self._mcp_sign_ins.begin(owner, account, connector.mcp_url, request)
        if strangers := [name for name in request.also if name not in connector.signs_in_with]:
            choices = ", ".join(connector.signs_in_with) or "no other"
            raise HousekeyError(
                f"A sign-in to {connector.id} cannot serve {strangers[0][:100]!r}; it can serve {choices}."
            )
        others = [each for each in (await self._connectors(owner)).connectors if each.id in request.also]
        return await self._authorizations.begin(owner, account, connector, request, others)

    async def _keep_sign_in(self, begun: Authorization, tokens: Tokens) -> pb.Replacement | None:
        async with self._keeping_earlier(begun.owner, begun.account) as earlier:
            settings = begun.settings | await self._check_sign_in(begun, tokens, earlier)
        values = (begun.owner, begun.account, "oauth", tokens.as_secret(), settings, begun.keep_existing)
        return await self._store(*values, refresh_time=refresh_time_of(tokens))

    async def _keep_for_others(
        self, begun: Authorization, tokens: Tokens
    ) -> tuple[dict[Account, pb.Replacement | None], list[str]]:
        """Returns the other connectors that the sign-in now serves, and why any does not. Each fails by itself."""
        accounts, problems = {}, []
        for name in list(begun.shares)[1:]:
            share = begun.share_of(name)
            try:
                if lacking := [scope for scope in share.client.scopes if scope not in tokens.scopes]:
                    raise StateError(f"The sign-in did not grant {', '.join(lacking)}.")
                accounts[share.account] = await self._keep_sign_in(share, tokens)
            except HousekeyError as error:
                problems.append(f"{name} is not connected by this sign-in. {error}")
        return accounts, problems

    async def FinishAuthorization(
        self, request: pb.FinishAuthorizationRequest, context: Call
    ) -> pb.FinishAuthorizationResponse:
        begun, tokens = await self._authorizations.finish(current_owner(), request)
        replaced, own = None, begun.share_of(begun.account.connector)
        if tokens.issuer:
            await record_change(self._peers, begun.owner, begun.account, removed=False)
            await self._companies.finish_sign_in(begun, tokens)
        else:
            replaced = await self._keep_sign_in(own, tokens)
        others, problems = await self._keep_for_others(begun, tokens)
        described = await self.describe(begun.owner)
        return pb.FinishAuthorizationResponse(
            connection=described[begun.account],
            others=[described[each] for each in others],
            others_replaced=filter(None, others.values()),
            problems=problems,
            missing_scopes=[scope for scope in own.client.scopes if scope not in tokens.scopes],
            will_expire=bool(tokens.expires_at and not tokens.refresh_token),
            replaced=replaced,
        )

    async def ConnectCompany(self, request: pb.ConnectCompanyRequest, context: Call) -> pb.ConnectCompanyResponse:
        owner, asked_for = current_owner(), checked_account(as_domain(request.domain), request.account)
        company, problems = await self._companies.discover(asked_for.connector)
        account = Account(company.domain, asked_for.name)
        listed = await self._connectors(owner)
        if any(each.id == company.domain for each in listed.connectors):
            raise StateError(f"A connector file has the name {company.domain}; rename it first.")
        await record_change(self._peers, owner, account, removed=False)
        await self._companies.keep(owner, account, company)
        return pb.ConnectCompanyResponse(
            connection=(await self.describe(owner))[account],
            name=company.name,
            has_direct_sign_in=bool(company.sign_in and company.sign_in.authorize_url),
            has_device_sign_in=bool(company.sign_in and company.sign_in.device_url),
            scopes=[pb.CompanyScope(name=name, **scope.model_dump()) for name, scope in company.scopes.items()],
            problems=problems,
        )

    async def SignOut(self, request: pb.SignOutRequest, context: Call) -> pb.SignOutResponse:
        owner, found = current_owner(), await self._find(request.domain, request.account)
        if found.kind != COMPANY:
            raise HousekeyError(f"Only a company can be signed out of; disconnect {found.connector} instead.")
        row, account = await self._companies.sign_out(found), account_of(found)
        self._sessions.abort_streams(owner, lambda stream: stream.account == account)
        problem = await self._companies.revoke(row)
        await record_change(self._peers, owner, account, removed=True)
        return pb.SignOutResponse(problem=problem)

    async def SetCommitAuthor(self, request: pb.SetCommitAuthorRequest, context: Call) -> pb.SetCommitAuthorResponse:
        author, found = checked_author(request.author), await self._find(request.connector, request.account)
        if not (await self.describe(found.owner))[account_of(found)].serves_git:
            raise StateError(f"{found.connector} takes no commits; name the connection that you push with.")
        # A sandbox's git has one author, so no other connection keeps one.
        for row in (await self._vault.connections(found.owner)).values():
            if row.id == found.id or row.settings.get("commit_author"):
                await self._vault.change_settings(row, {"commit_author": author if row.id == found.id else ""})
        return pb.SetCommitAuthorResponse()

    async def DeleteConnection(self, request: pb.DeleteConnectionRequest, context: Call) -> pb.DeleteConnectionResponse:
        if not request.shared:
            return await self._disconnect(await self._find(request.connector, request.account))
        shared = await self._vault.connections(await self._holder_of(Model(role=request.account, is_shared=True)))
        if not (found := shared.get(Account(request.connector, model_account(request.account).name))):
            raise NotFoundError("There is no such shared model; `housekey model list` shows them.")
        response = await self._disconnect(found)
        for user in self._sessions.owners():
            if account_of(found) not in await self._vault.usable(user):
                self._sessions.abort_streams(user, lambda stream: stream.account == account_of(found))
        return response

    async def _disconnect(self, found: Row) -> pb.DeleteConnectionResponse:
        owner, account = found.owner, account_of(found)
        # Erasing comes first: taking a credential back must work even when Sentinel or the provider is down.
        row = await self._vault.erase(found)
        self._sessions.abort_streams(owner, lambda stream: stream.account == account)
        response = pb.DeleteConnectionResponse()
        if found.kind == COMPANY:
            await Records(self._database).forget(found)
            response.problem = await self._companies.revoke(row)
            response.was_signed_out = not is_signed_in(found)
            response.revoked = not (response.problem or response.was_signed_out)
        elif row:
            response.revoked, response.problem = await self._revoke(row)
            response.still_used_by.extend(await self._others_signed_in(row))
        await record_change(self._peers, owner, account, removed=True)
        return response

    async def _others_signed_in(self, gone: Row) -> list[str]:
        """The connectors that still use the sign-in of a credential that was erased or replaced."""
        rows, sign_in = (await self._vault.connections(gone.owner)).values(), gone.settings.get("sign_in")
        return [each.connector for each in rows if sign_in and each.settings.get("sign_in") == sign_in]

    async def _revoke(self, row: Row) -> tuple[bool, str]:
        """Whether its provider has revoked it, and what went wrong if it was asked to."""
        if row.kind != "oauth" or not row.settings["revoke_url"] or await self._others_signed_in(row):
            return False, ""
        problem = await self._authorizations.revoke(Tokens.from_secret(self._vault.reveal(row)), row.settings)
        return not problem, problem

    async def RotateVaultKey(self, request: pb.RotateVaultKeyRequest, context: Call) -> pb.RotateVaultKeyResponse:
        source = self._key_source
        require_operator("rotate the vault's key")
        if source.is_managed and len(self._vault.key.keys) == 1:
            steps = "put a new key and a comma before the old one, restart Housekey, and run this again"
            raise StateError(f"The key comes from {source.name}, which Housekey does not write to; {steps}.")
        count = await asyncio.shield(self._vault.rotate(source))
        await asyncio.to_thread(self._database.empty_log)
        return pb.RotateVaultKeyResponse(record_count=count, key_source=source.name, is_managed=source.is_managed)

    async def ListConnections(self, request: pb.ListConnectionsRequest, context: Call) -> pb.ListConnectionsResponse:
        query = rows_of(connections, current_owner()).where(connections.c.connector != MODEL.connector)
        rows, paging = await self._database.counted_page(query, request.page_size, request.page_token)
        ids, described = {row.id for row in rows}, await self.describe(current_owner())
        return pb.ListConnectionsResponse(connections=[each for each in described.values() if each.id in ids], **paging)

    async def _find(self, typed: str, name: str) -> Row:
        stored, connector = await self._vault.connections(current_owner()), typed.strip().lower()
        accounts = [each for each in stored if each.connector == connector and name in ("", each.name)]
        if not accounts:
            raise NotFoundError(f"{typed} is not connected; `housekey connections list` shows what is.")
        if len(accounts) > 1:
            names = ", ".join(each.name for each in accounts)
            raise HousekeyError(f"{connector} has several accounts ({names}); pick one with --as.")
        return stored[accounts[0]]

    async def _connectors(self, owner: str) -> ListConnectorsResponse:
        sentinel = PolicyServiceStub(self._peers.to("sentinel"))
        return await sentinel.ListConnectors(ListConnectorsRequest(), **self._peers.as_owner(owner))

    async def _connector(self, owner: str, name: str) -> Connector:
        listed = await self._connectors(owner)
        if found := next((each for each in listed.connectors if each.id == name), None):
            if not found.hosts:
                raise HousekeyError(f"{name} needs the name of its server; give it with --host.")
            return found
        if listed.problems:
            problem = min(listed.problems, key=lambda each: name not in each.file.lower())
            raise FileError(problem.file, problem.line, problem.message)
        if any(each.id == f"{name}-mcp" for each in listed.connectors):
            raise NotFoundError(f"{name} has a hosted MCP server; connect that with `housekey mcp add {name}`.")
        known = ", ".join(sorted(each.id for each in listed.connectors if not (each.mcp_url and each.built_in)))
        raise NotFoundError(f"There is no connector {name!r}; there are: {known}. For another API, add --host.")

    async def _store(
        self,
        owner: str,
        account: Account,
        kind: str,
        secret: Secret,
        settings: dict[str, Any],
        keep_existing: bool,
        **more: Any,
    ) -> pb.Replacement | None:
        connector = await self._connector(owner, account.connector)
        # Were its file deleted, the built-in connector would take over, and send the secret to the public service.
        settings = settings | ({"hosts": list(connector.hosts)} if connector.based_on or connector.mcp_url else {})
        if (earlier := (await self._vault.connections(owner)).get(account)) and keep_existing:
            raise name_is_taken(account)
        if earlier and (author := earlier.settings.get("commit_author")):
            settings |= {"commit_author": author}
        await record_change(self._peers, owner, account, removed=False)
        await self._vault.store(owner, account, kind, secret, settings, keep_existing=keep_existing, **more)
        return await self._retire(earlier, kind, secret) if earlier else None

    async def _retire(self, earlier: Row, kind: str, secret: Secret) -> pb.Replacement | None:
        said = f"It replaces the earlier credential of {account_of(earlier)}"
        try:
            old = self._vault.reveal(earlier)
        except (InvalidUnwrap, InvalidTag):  # connecting again is how such a record is mended
            return pb.Replacement(text=f"{said}, which could not be read.")
        if old.value == secret.value:
            return None
        if is_dead(earlier) or not old.value:
            return pb.Replacement(text=f"{said}.")
        # For one account and one client, a provider may keep one grant, and end the new tokens with the old.
        may_share_grant = kind == earlier.kind == "oauth" and (
            Tokens.from_secret(old).client_id == Tokens.from_secret(secret).client_id
        )
        revoked, problem = (False, "") if may_share_grant else await self._revoke(earlier)
        fate = "its provider has revoked" if revoked else "may work until you revoke it at the service"
        return pb.Replacement(revoked=revoked, text=f"{said}, which {fate}. {problem}".strip())
