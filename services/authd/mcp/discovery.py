"""Finds where an MCP server's users sign in (RFC 9728 and 8414), and registers a client there (RFC 7591)."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

import httpx2

from housekey.authd.mcp.listing import UnauthorizedError, list_tools
from housekey.authd.network.http_client import HttpClient, RedirectError, cause_of, new_request
from housekey.authd.oauth.provider import ProviderError, Tokens
from housekey.authd.vault.sealing import Secret
from housekey.common.errors import StateError
from housekey.common.json_values import field_of, parsed

_ENDPOINT = re.compile(r"https://[\w.-]+(:\d{1,5})?([/?][!-~]{0,2000})?", re.A)
_JSON = {"Accept": "application/json"}


@dataclass(frozen=True)
class SignInServer:
    issuer: str
    # What the token is to be good for (RFC 8707).
    resource: str
    scopes: list[str]
    metadata: dict[str, Any]

    def endpoint(self, name: str) -> str:
        """Empty if it has none."""
        url = self.metadata.get(f"{name}_endpoint") or ""
        return _https(url) if url else ""

    def supports(self, feature: str) -> bool:
        return self.metadata.get(f"{feature}_supported") is True


async def discover(http: HttpClient, url: str) -> SignInServer:
    try:
        await list_tools(http, url, Secret(b""))
        challenge = httpx2.Response(200)  # it may still have more for those who sign in
    except UnauthorizedError as error:
        challenge = error.reply
    # Listing has imported the SDK, which is slow.
    from mcp.client.auth import utils
    from mcp.shared.auth_utils import check_resource_allowed

    host, named = urlsplit(url).netloc, utils.extract_resource_metadata_from_www_auth(challenge)
    protected = await _first(http, utils.build_protected_resource_metadata_discovery_urls(named, url), "resource")
    # Otherwise this server could collect a token that is meant for another.
    resource = _https(protected["resource"]) if protected else url.partition("?")[0]
    if not check_resource_allowed(url, resource):
        raise StateError(f"{host} asks for a token for another server, {urlsplit(resource).netloc}")
    # Before RFC 9728, a server was its own issuer.
    issuer = _https(next(iter(_words(protected.get("authorization_servers"))), f"https://{host}"))
    places = utils.build_oauth_authorization_server_metadata_discovery_urls(issuer, url)
    if not (metadata := await _first(http, places, "token_endpoint")):
        raise StateError(f"{host} does not say where to sign in; if it takes a token, give one with --token-stdin")
    # An older server may go by another name. The code must still come from it, so that name is never taken over.
    if utils.issuers_match(str(metadata.get("issuer")), issuer):
        issuer = metadata["issuer"]
    elif protected:
        raise StateError(f"The sign-in server {urlsplit(issuer).netloc} calls itself by another name")
    if "S256" not in _words(metadata.get("code_challenge_methods_supported")):
        raise StateError(f"The sign-in server {urlsplit(issuer).netloc} does not offer PKCE, which MCP requires")
    scopes = (utils.extract_scope_from_www_auth(challenge) or "").split() or _words(protected.get("scopes_supported"))
    if scopes and "offline_access" in _words(metadata.get("scopes_supported")):
        scopes.append("offline_access")
    return SignInServer(issuer, resource, list(dict.fromkeys(scopes)), metadata)


async def register(http: HttpClient, server: SignInServer, client: Tokens, redirect_uri: str) -> Tokens:
    methods = _words(server.metadata.get("token_endpoint_auth_methods_supported")) or ["none"]
    method = next((each for each in ("none", "client_secret_post") if each in methods), "client_secret_basic")
    wanted = {"client_name": "Housekey", "application_type": "native", "token_endpoint_auth_method": method}
    lists = {"redirect_uris": [redirect_uri], "response_types": ["code"]}
    lists["grant_types"] = ["authorization_code", "refresh_token"]
    wanted |= {"scope": " ".join(client.scopes)} if client.scopes else {}
    url = server.endpoint("registration")
    answer = parsed((await _send(http, "POST", url, wanted | lists)).content)
    if not isinstance(client_id := field_of(answer, "client_id"), str):
        refusal = ProviderError(urlsplit(url).netloc, field_of(answer, "error"))
        raise StateError(f"No client could be registered: {refusal} Give one of your own with --client-id")
    is_basic = answer.get("token_endpoint_auth_method", method) == "client_secret_basic"
    secret = str(answer.get("client_secret") or "")
    return replace(client, client_id=client_id, client_secret=secret, uses_basic_auth=is_basic)


async def _first(http: HttpClient, urls: Iterable[str], key: str) -> dict[str, Any]:
    """The first of these documents that has the key, or an empty one."""
    for url in urls:
        reply = await _send(http, "GET", _https(url))
        if reply.is_success and field_of(document := parsed(reply.content), key):
            return dict(document)
    return {}


async def _send(http: HttpClient, method: str, url: str, document: object = None) -> httpx2.Response:
    host, reply = urlsplit(url).netloc, httpx2.Response(404)
    try:
        with suppress(RedirectError):
            reply = await http.send(new_request(method, url, _JSON, document))
    except OSError as error:
        raise StateError(f"{host} could not be reached ({cause_of(error)})") from None
    if reply.is_server_error:
        raise StateError(f"{host} is down or busy (HTTP {reply.status_code})")
    return reply


def _https(url: object) -> str:
    if not (isinstance(url, str) and _ENDPOINT.fullmatch(url)):
        raise StateError("The server's sign-in names an address that is not HTTPS")
    return url


def _words(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str) and each.isprintable()] if isinstance(value, list) else []
