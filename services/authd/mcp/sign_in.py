"""Begins the OAuth sign-in to an MCP server."""

from dataclasses import dataclass, replace

from housekey.authd.mcp.discovery import SignInServer, discover, register
from housekey.authd.network.http_client import HttpClient
from housekey.authd.oauth.authorizations import Authorization, Authorizations, needs_client, sign_in_url
from housekey.authd.oauth.provider import Tokens
from housekey.authd.signers.identity import Identity
from housekey.authd.vault.store import Account, Vault
from housekey.v1 import connections_pb2 as pb


@dataclass(frozen=True)
class McpSignIns:
    http: HttpClient
    vault: Vault
    identity: Identity
    authorizations: Authorizations

    async def begin(
        self, owner: str, account: Account, url: str, request: pb.BeginAuthorizationRequest
    ) -> pb.BeginAuthorizationResponse:
        server = await discover(self.http, url)
        start = sign_in_url(account, request, server.endpoint("authorization"), "")
        client = Tokens("", scopes=list(request.scopes) or server.scopes, audience=server.resource)
        own = await self._own_client(owner, account, server, request)
        if own:
            client = replace(client, client_id=own[0], client_secret=own[1])
        # This comes before our metadata document, which a server may be unable to fetch.
        elif server.endpoint("registration"):
            client = await register(self.http, server, client, request.redirect_uri)
        elif server.supports("client_id_metadata_document") and self.identity.is_public:
            client = replace(client, client_id=self.identity.mcp_client_id)
        else:
            raise needs_client()
        settings = {"token_url": server.endpoint("token"), "revoke_url": server.endpoint("revocation")}
        facts = {"issuer": server.issuer, "names_issuer": server.supports("authorization_response_iss_parameter")}
        facts |= {"has_own_client": bool(own), "mcp_url": url}
        begun = Authorization(
            owner, account, client, settings | facts, request.redirect_uri, keep_existing=request.keep_existing
        )
        return await self.authorizations.start(begun, start, {})

    async def _own_client(
        self, owner: str, account: Account, server: SignInServer, request: pb.BeginAuthorizationRequest
    ) -> tuple[str, str] | None:
        """Never another connector's: any server may name that one's provider as its own."""
        if request.client_id.strip():
            return request.client_id.strip(), request.client_secret.strip()
        for row in (await self.vault.connections(owner)).values():
            is_same = (row.connector, row.settings.get("token_url")) == (account.connector, server.endpoint("token"))
            if is_same and row.settings.get("has_own_client"):
                known = Tokens.from_secret(self.vault.reveal(row))
                return known.client_id, known.client_secret
        return None
