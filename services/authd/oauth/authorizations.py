"""OAuth sign-ins under way. They are sealed in the database, so one replica can finish what another began."""

import asyncio
import hmac
import json
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import grpc
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap

from housekey.authd.oauth.provider import Provider, ProviderError, Tokens
from housekey.authd.signers.jose import Key
from housekey.authd.tables import sign_ins
from housekey.authd.vault.sealing import Secret
from housekey.authd.vault.store import Account, Vault
from housekey.common.database.engine import Database, Query, Row, insert_row, new_id, rows_of
from housekey.common.errors import HousekeyError, NotFoundError, StateError
from housekey.common.rpc.statuses import CallError
from housekey.common.times import now
from housekey.v1 import connections_pb2 as pb
from housekey.v1.policy_pb2 import Connector, OAuthProvider

_LIFETIME_SECONDS = 900
_MAX_UNDER_WAY = 100
_POLL_SECONDS = 5
_LAPSED = "That sign-in has lapsed; run `housekey connect` again."


@dataclass
class Authorization:
    owner: str
    account: Account
    client: Tokens
    # What is stored with the connection.
    settings: dict[str, Any]
    redirect_uri: str
    deadline: float = field(default_factory=lambda: time.time() + _LIFETIME_SECONDS)
    state: str = field(default="", repr=False)
    # The PKCE verifier, or the device code.
    proof: str = field(default="", repr=False)
    interval: float = _POLL_SECONDS
    keep_existing: bool = False
    # If it serves several connectors: the scopes of each.
    shares: dict[str, list[str]] = field(default_factory=dict)

    def share_of(self, connector: str) -> "Authorization":
        """As if it had been for that connector alone."""
        client = replace(self.client, scopes=self.shares.get(connector, self.client.scopes))
        return replace(self, account=Account(connector, self.account.name), client=client)


class Authorizations:
    def __init__(self, database: Database, vault: Vault, provider_at: Callable[[str], Provider]) -> None:
        self._database, self._vault, self._provider_at = database, vault, provider_at

    async def begin(
        self,
        owner: str,
        account: Account,
        connector: Connector,
        request: pb.BeginAuthorizationRequest,
        others: Iterable[Connector] = (),
    ) -> pb.BeginAuthorizationResponse:
        oauth, stored = connector.oauth, await self._vault.connections(owner)
        if request.scopes:
            raise HousekeyError(f"The scopes of {account.connector} are in its connector file; choose with --access.")
        url = sign_in_url(account, request, oauth.authorize_url, oauth.device_url)
        rows = sorted(stored.values(), key=lambda row: row is not stored.get(account))
        client_id, client_secret = self._client(request, oauth, rows)
        shares = {each.id: _scopes_of(each.oauth, request.may_act) for each in (connector, *others)}
        scopes = list(dict.fromkeys(scope for each in shares.values() for scope in each))
        settings = {"token_url": oauth.token_url, "revoke_url": oauth.revoke_url, "may_act": request.may_act}
        dpop_key = Key.generate().export() if "dpop" in connector.signers else ""
        client = Tokens(client_id, client_secret, scopes=scopes, dpop_key=dpop_key)
        begun = Authorization(
            owner, account, client, settings, request.redirect_uri, keep_existing=request.keep_existing
        )
        if len(shares) > 1:
            begun.shares, settings["sign_in"] = shares, new_id("sgn")
        return await self.start(begun, url, oauth.parameters)

    async def start(
        self, begun: Authorization, url: str, parameters: Mapping[str, str], push_url: str = ""
    ) -> pb.BeginAuthorizationResponse:
        if await self._database.count(_under_way(begun.owner)) >= _MAX_UNDER_WAY:
            raise HousekeyError(f"{_MAX_UNDER_WAY} sign-ins are under way already; wait for them to lapse.")
        provider = self._provider_at(begun.settings["token_url"])
        response = pb.BeginAuthorizationResponse(id=new_id("aut"), scopes=begun.client.scopes)
        if begun.redirect_uri:
            response.url, begun.state, begun.proof = await provider.authorization_url(
                begun.client, url, begun.redirect_uri, parameters, push_url
            )
        else:
            answer = await provider.begin_device_flow(begun.client, url)
            # Google spells it its own way.
            response.url = str(answer.get("verification_uri") or answer.get("verification_url"))
            response.user_code, begun.proof = str(answer.get("user_code")), str(answer["device_code"])
            begun.interval = max(int(interval), 1) if (interval := str(answer.get("interval"))).isdecimal() else 5
        sealed = self._vault.key.seal(Secret(json.dumps(asdict(begun)).encode()), begun.owner, "sign-in", response.id)
        values = {"owner": begun.owner, "id": response.id, "sealed": sealed}
        await self._database.write(begun.owner, lambda connection: insert_row(connection, sign_ins, **values))
        return response

    def _client(
        self, request: pb.BeginAuthorizationRequest, oauth: OAuthProvider, rows: Iterable[Row]
    ) -> tuple[str, str]:
        """A client serves every connection at its provider, so the owner enters it once."""
        if client_id := request.client_id.strip():
            return client_id, request.client_secret.strip()
        for row in rows:
            if row.kind == "oauth" and row.settings["token_url"] == oauth.token_url and "mcp" not in row.settings:
                known = Tokens.from_secret(self._vault.reveal(row))
                return known.client_id, known.client_secret
        if not oauth.client_id:
            raise needs_client()
        return oauth.client_id, ""

    async def finish(self, owner: str, request: pb.FinishAuthorizationRequest) -> tuple[Authorization, Tokens]:
        begun = await self._load(owner, request.id)
        provider = self._provider_at(begun.settings["token_url"])
        code = _code_in(request.redirect_url, begun) if begun.redirect_uri else ""
        if not await self._database.execute(owner, sign_ins.delete().filter_by(owner=owner, id=request.id)):
            raise NotFoundError(_LAPSED)
        try:
            if code:
                return begun, await provider.exchange_code(begun.client, code, begun.redirect_uri, begun.proof)
            return begun, await _await_device(provider, begun)
        except ProviderError as error:
            hint = " Check the client's id and secret." if "client" in error.code and not begun.client.issuer else ""
            raise StateError(f"The sign-in failed: {error}{hint}") from None

    async def revoke(self, tokens: Tokens, settings: dict[str, Any]) -> str:
        """Returns why it failed, or nothing."""
        try:
            await self._provider_at(settings["token_url"]).revoke(tokens, settings["revoke_url"])
        except StateError as error:
            return str(error)
        return ""

    async def _load(self, owner: str, name: str) -> Authorization:
        rows = await self._database.all(_under_way(owner).where(sign_ins.c.id == name))
        try:
            values = json.loads(self._vault.key.unseal(rows[0].sealed, owner, "sign-in", name).value)
        except (IndexError, InvalidUnwrap):  # the vault's key may have been rotated since
            raise NotFoundError(_LAPSED) from None
        return Authorization(**values | {"account": Account(*values["account"]), "client": Tokens(**values["client"])})


def needs_client() -> CallError:
    message = "This service needs an OAuth client of your own; give it with --client-id."
    return CallError(grpc.StatusCode.NOT_FOUND, "NOT_FOUND", message, field="client_id")


def _scopes_of(oauth: OAuthProvider, may_act: bool) -> list[str]:
    return list(oauth.act_scopes if may_act and oauth.act_scopes else oauth.read_scopes)


def sign_in_url(account: Account, request: pb.BeginAuthorizationRequest, authorize_url: str, device_url: str) -> str:
    if url := authorize_url if request.redirect_uri else device_url:
        return url
    raise HousekeyError(
        f"{account.connector} has no {'sign-in by redirect' if request.redirect_uri else 'device flow'}."
    )


def _under_way(owner: str) -> Query:
    return rows_of(sign_ins, owner).where(sign_ins.c.create_time > now() - timedelta(seconds=_LIFETIME_SECONDS))


def _code_in(redirect_url: str, begun: Authorization) -> str:
    try:
        answer = dict(parse_qsl(urlsplit(redirect_url.strip().strip("'\"<>")).query))
    except ValueError:
        answer = {}
    if not hmac.compare_digest(answer.get("state", "").encode(), begun.state.encode()):
        raise HousekeyError("That is not the address that this sign-in ended at; copy all of it from the browser.")
    # RFC 9207. Otherwise the code might be another company's, and would go to this one.
    issuer = begun.client.issuer or begun.settings.get("issuer")
    may_be_unnamed = not (begun.client.issuer or begun.settings.get("names_issuer"))
    if issuer and answer.get("iss", issuer if may_be_unnamed else None) != issuer:
        raise StateError(f"The sign-in was answered by another server than {issuer}, so it is refused.")
    if answer.get("error") == "access_denied":
        raise StateError(f"The sign-in to {begun.account} was cancelled or refused (access_denied); nothing changed.")
    if not answer.get("code"):
        raise StateError(f"The sign-in failed: {ProviderError(begun.account.connector, answer.get('error'))}")
    return answer["code"]


async def _await_device(provider: Provider, begun: Authorization) -> Tokens:
    while time.time() < begun.deadline:
        await asyncio.sleep(begun.interval)
        try:
            return await provider.poll_device_flow(begun.client, begun.proof)
        except ProviderError as error:
            if error.code not in ("authorization_pending", "slow_down"):
                raise
            begun.interval += _POLL_SECONDS * (error.code == "slow_down")
    raise StateError("The code was not entered within 15 minutes; run `housekey connect` again.")
