"""Talks to an OAuth provider, through Authlib."""

import json
import re
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial, wraps
from typing import Any, Self
from urllib.parse import parse_qs, quote, urlencode, urlsplit

import httpx2

from housekey.authd.network.http_client import HttpClient, cause_of
from housekey.authd.signers.dpop import Nonces
from housekey.authd.signers.jose import Key
from housekey.authd.vault.sealing import Secret
from housekey.common.errors import StateError
from housekey.common.http_over_socket import Transport

DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
_JWT_ASSERTION = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
_JSON = {"Accept": "application/json"}


class ProviderError(StateError):
    """The provider said no. `code` is its word for why, such as invalid_grant."""

    def __init__(self, host: str, code: object) -> None:
        # Its description is left out, since some providers quote the token in it.
        self.code = str(code) if re.fullmatch(r"[a-z_]{1,40}", str(code)) else "an unknown error"
        super().__init__(f"{host} answered {self.code}.")


@dataclass(frozen=True)
class Tokens:
    """All that is sealed for an OAuth connection. Times are in seconds since 1970."""

    client_id: str
    client_secret: str = field(default="", repr=False)
    uses_basic_auth: bool = False
    access_token: str = field(default="", repr=False)
    refresh_token: str = field(default="", repr=False)
    issued_at: float = 0
    # 0 if the provider named no end.
    expires_at: float = 0
    scopes: Sequence[str] = ()
    # Set if we sign assertions for this server, and hold no secret of its.
    issuer: str = ""
    # The private key for DPoP, if that is used, and whether the access token is bound to it.
    dpop_key: str = field(default="", repr=False)
    is_bound: bool = False
    # For each service that wants an access token of its own (RFC 8707), the fields that differ.
    resources: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)
    # The one service that all its tokens are for, if the provider must be told (RFC 8707).
    audience: str = ""

    @classmethod
    def from_secret(cls, secret: Secret) -> Self:
        return cls(**json.loads(secret.value))

    def as_secret(self) -> Secret:
        # The last release's pods run during an upgrade, and refuse a key that they do not know.
        return Secret(json.dumps({k: v for k, v in asdict(self).items() if v or k != "audience"}).encode())

    @property
    def resource_parameter(self) -> dict[str, str]:
        return {"resource": self.audience} if self.audience else {}

    def for_resource(self, resource: str) -> Self:
        """Its access token is empty if there is none yet."""
        return replace(self, **self.resources.get(resource, {"access_token": ""})) if resource else self


def _again_with_nonce[**P, T](call: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    """A server that wants a DPoP nonce refuses the first request, and does nothing else."""

    @wraps(call)
    async def try_twice(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return await call(*arguments, **options)
        except ProviderError as error:
            if error.code != "use_dpop_nonce":
                raise
        return await call(*arguments, **options)

    return try_twice


class Provider:
    def __init__(self, token_url: str, http: HttpClient, assertion_for: Callable[[str], str]) -> None:
        self._token_url, self._http, self._assertion_for = token_url, http, assertion_for
        self._nonces = Nonces()

    @_again_with_nonce
    async def authorization_url(
        self, client: Tokens, url: str, redirect_uri: str, parameters: Mapping[str, str], push_url: str = ""
    ) -> tuple[str, str, str]:
        """Returns the URL, its state, and the PKCE verifier. With `push_url`, the request goes ahead (RFC 9126)."""
        verifier = secrets.token_urlsafe(48)
        async with self._session(client, push_url or url) as session:
            options = {**parameters, "redirect_uri": redirect_uri, "scope": " ".join(client.scopes) or None}
            options |= {"dpop_jkt": Key(client.dpop_key).thumbprint} if client.dpop_key else {}
            options |= client.resource_parameter
            link, state = session.create_authorization_url(url, code_verifier=verifier, **options)
            if push_url:
                form = parse_qs(urlsplit(link).query)
                reply = await session.request("POST", push_url, data=form, headers=_JSON, withhold_token=True)
                if "request_uri" not in (answer := reply.json()):
                    raise ProviderError(urlsplit(push_url).netloc, answer.get("error"))
                query = urlencode({"client_id": client.client_id, "request_uri": answer["request_uri"]})
                link = f"{url}{'&' if '?' in url else '?'}{query}"
        return link, state, verifier

    async def exchange_code(self, client: Tokens, code: str, redirect_uri: str, verifier: str) -> Tokens:
        grant = {"code": code, "redirect_uri": redirect_uri, "code_verifier": verifier} | client.resource_parameter
        return await self._first_tokens(client, grant_type="authorization_code", **grant)

    @_again_with_nonce
    async def begin_device_flow(self, client: Tokens, url: str) -> dict[str, Any]:
        async with self._session(client, url) as session:
            form = {"client_id": client.client_id} | ({"scope": " ".join(client.scopes)} if client.scopes else {})
            options = {"headers": _JSON, "withhold_token": True}
            reply = await session.request("POST", url, data=form, **options)
            if reply.status_code == 401 and client.client_secret:
                reply = await session.request(
                    "POST", url, data=form, auth=(client.client_id, client.client_secret), **options
                )
            answer: dict[str, Any] = reply.json()
            if "device_code" not in answer:
                raise ProviderError(urlsplit(url).netloc, answer.get("error"))
            return answer

    async def poll_device_flow(self, client: Tokens, device_code: str) -> Tokens:
        return await self._first_tokens(client, grant_type=DEVICE_GRANT, device_code=device_code)

    @_again_with_nonce
    async def refresh(self, tokens: Tokens, resource: str = "") -> Tokens:
        grant = {"refresh_token": tokens.refresh_token} | (
            {"resource": resource} if resource else tokens.resource_parameter
        )
        async with self._session(tokens, self._token_url) as session:
            renewed = _renewed(tokens, await session.refresh_token(self._token_url, **grant))
        if not resource:
            return renewed
        own = {name: getattr(renewed, name) for name in ("access_token", "is_bound", "issued_at", "expires_at")}
        return replace(tokens, refresh_token=renewed.refresh_token, resources={**tokens.resources, resource: own})

    @_again_with_nonce
    async def revoke(self, tokens: Tokens, url: str) -> None:
        async with self._session(tokens, url) as session:
            if "{client_id}" in url:  # GitHub's way
                url = url.replace("{client_id}", quote(tokens.client_id))
                login = (tokens.client_id, tokens.client_secret)
                reply = await session.request("DELETE", url, json={"access_token": tokens.access_token}, auth=login)
            else:
                # RFC 7009 has the access tokens go with their refresh token.
                kind = "refresh_token" if tokens.refresh_token else "access_token"
                reply = await session.revoke_token(url, token=getattr(tokens, kind), token_type_hint=kind)
            if reply.is_error and b"use_dpop_nonce" in reply.content:
                raise ProviderError(urlsplit(url).netloc, "use_dpop_nonce")
            if reply.is_error:
                raise StateError(f"{urlsplit(url).netloc} answered HTTP {reply.status_code}.")

    @_again_with_nonce
    async def _first_tokens(self, client: Tokens, **grant: str) -> Tokens:
        """Providers differ in where they want the client's secret, and only trying tells."""
        try:
            async with self._session(client, self._token_url) as session:
                return _renewed(client, await session.fetch_token(self._token_url, **grant))
        except ProviderError as error:
            if error.code != "invalid_client" or client.uses_basic_auth or not client.client_secret:
                raise
        return await self._first_tokens(replace(client, uses_basic_auth=True), **grant)

    async def _send_signed(self, client: Tokens, request: httpx2.Request) -> httpx2.Response:
        if client.issuer:
            proof = {"client_assertion_type": _JWT_ASSERTION, "client_assertion": self._assertion_for(client.issuer)}
            form = b"&".join([request.content, urlencode(proof).encode()])
            request.headers["Content-Length"] = str(len(form))
            request = httpx2.Request(request.method, request.url, headers=request.headers, content=form)
        if not client.dpop_key:
            return await self._http.send(request)
        key, url = Key(client.dpop_key), str(request.url)
        request.headers["DPoP"] = self._nonces.proof(key, request.method, url)
        reply = await self._http.send(request)
        self._nonces.note(key, url, reply.headers.get("DPoP-Nonce", ""))
        return reply

    def _session(self, client: Tokens, url: str) -> AbstractAsyncContextManager[Any]:
        return oauth_session(client, url, partial(self._send_signed, client))


@asynccontextmanager
async def oauth_session(
    client: Tokens, url: str, send: Callable[[httpx2.Request], Awaitable[httpx2.Response]]
) -> AsyncIterator[Any]:
    """Authlib's client. Whatever fails within becomes a StateError that names the server."""
    from authlib.integrations.httpx_client import AsyncOAuth2Client, OAuthError  # slow to import

    method = "client_secret_basic" if client.uses_basic_auth else "client_secret_post"
    method = method if client.client_secret else "none"
    methods = {"token_endpoint_auth_method": method, "revocation_endpoint_auth_method": method}
    transport, host = Transport(send), urlsplit(url).netloc
    # With a transport of its own, the client takes no proxy from the environment.
    options: dict[str, Any] = {"code_challenge_method": "S256", "transport": transport, **methods}
    try:
        yield AsyncOAuth2Client(client.client_id, client.client_secret, **options)
    except httpx2.HTTPStatusError as error:
        raise StateError(f"{host} answered HTTP {error.response.status_code}.") from None
    except OAuthError as error:
        raise ProviderError(host, error.error) from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise StateError(f"{host} did not answer as an OAuth server does.") from None
    except (OSError, httpx2.InvalidURL) as error:
        raise StateError(f"{host} failed ({cause_of(error)}).") from None


def _renewed(earlier: Tokens, answer: Mapping[str, Any]) -> Tokens:
    if not re.fullmatch(r"[!-~]{4,16384}", answer["access_token"]):
        raise ValueError
    moment, lifetime = time.time(), float(answer.get("expires_in") or 0)
    granted = answer.get("scope")
    # Microsoft grants this one without listing it.
    if granted and answer.get("refresh_token") and "offline_access" in earlier.scopes:
        granted = f"{granted} offline_access" if "offline_access" not in str(granted) else granted
    return replace(
        earlier,
        access_token=answer["access_token"],
        refresh_token=str(answer.get("refresh_token") or earlier.refresh_token),
        is_bound=bool(earlier.dpop_key) and str(answer.get("token_type")).lower() == "dpop",
        issued_at=moment,
        expires_at=moment + lifetime if 0 < lifetime < 1e10 else 0,
        scopes=granted.replace(",", " ").split() if granted and isinstance(granted, str) else earlier.scopes,
    )
