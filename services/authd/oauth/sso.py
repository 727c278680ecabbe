"""Signs users in by OpenID Connect, and asks the provider again later. Its libraries are imported on first use."""

import hashlib
import hmac
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import httpx2

from housekey.authd.network.http_client import HttpClient
from housekey.authd.oauth.provider import ProviderError, Tokens, oauth_session
from housekey.common.errors import RefusedError, StateError
from housekey.common.home import MAX_GROUPS
from housekey.common.rpc.server import Call
from housekey.common.settings import Sso, is_safe_for_secrets
from housekey.v1 import sso_pb2 as pb
from housekey.v1.sso_pb2_grpc import SsoServiceServicer

_JSON = {"Accept": "application/json"}
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
# Neither "none", nor one whose key is the client's own secret.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "Ed25519"]
# Any other error, such as invalid_client, says nothing about the user.
_REFUSALS = ("invalid_grant", "invalid_request", "invalid_token", "access_denied")
_CACHE_SECONDS, _CLOCK_SKEW_SECONDS = 300, 60


def _derived(proof: str, purpose: str) -> str:
    return hmac.new(proof.encode(), purpose.encode(), hashlib.sha256).hexdigest()


class SsoApi(SsoServiceServicer):
    def __init__(self, settings: Sso, http: HttpClient) -> None:
        self._settings, self._http, self._host = settings, http, urlsplit(settings.issuer).netloc
        self._documents: dict[str, tuple[float, Any]] = {}

    async def BeginSso(self, request: pb.BeginSsoRequest, context: Call) -> pb.BeginSsoResponse:
        options = {name: _derived(request.proof, name) for name in ("state", "nonce", "code_verifier")}
        options |= {"redirect_uri": request.redirect_uri, "scope": " ".join(["openid", *self._settings.scopes])}
        async with self._session() as (session, about):
            url, _ = session.create_authorization_url(
                about["authorization_endpoint"], **self._settings.parameters | options
            )
        return pb.BeginSsoResponse(url=url)

    async def FinishSso(self, request: pb.FinishSsoRequest, context: Call) -> pb.FinishSsoResponse:
        if not request.proof or not hmac.compare_digest(
            request.state.encode(), _derived(request.proof, "state").encode()
        ):
            raise RefusedError("This is not the sign-in that this browser began last. Start again.")
        async with self._session() as (session, about):
            answer = await session.fetch_token(
                about["token_endpoint"],
                grant_type="authorization_code",
                code=request.code,
                redirect_uri=request.redirect_uri,
                code_verifier=_derived(request.proof, "code_verifier"),
            )
            claims = await self._verified(about, answer, _derived(request.proof, "nonce"))
            person = await self._person(about, answer, claims, claims["sub"])
        if not answer.get("refresh_token"):
            raise StateError(
                f"{self._host} gave no refresh token, so Housekey could not learn when someone is removed there. "
                "The operator must allow this client refresh tokens, and check sso.scopes."
            )
        return pb.FinishSsoResponse(person=person, refresh_token=str(answer["refresh_token"]))

    async def RenewSso(self, request: pb.RenewSsoRequest, context: Call) -> pb.RenewSsoResponse:
        response = pb.RenewSsoResponse(refresh_token=request.refresh_token)
        try:
            async with self._session() as (session, about):
                answer = await session.refresh_token(about["token_endpoint"], refresh_token=request.refresh_token)
                response.refresh_token = answer.get("refresh_token") or request.refresh_token
                claims = await self._verified(about, answer) if answer.get("id_token") else {}
                response.person.CopyFrom(await self._person(about, answer, claims, request.subject))
        except StateError as error:
            is_refusal = isinstance(error, ProviderError) and error.code in _REFUSALS
            setattr(response, "refusal" if is_refusal else "problem", str(error))
        return response

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[tuple[Any, Mapping[str, Any]]]:
        """With the provider's description of itself."""
        issuer, client = self._settings.issuer, Tokens(self._settings.client_id, self._settings.client_secret.strip())
        async with oauth_session(client, issuer, self._http.send):  # for its account of what fails
            about = await self._document(f"{issuer.removesuffix('/')}/.well-known/openid-configuration")
            if about["issuer"] != issuer:
                raise StateError(f"The provider calls itself {str(about['issuer'])[:200]!r}, and sso.issuer differs.")
            urls = [*(about[name] for name in _ENDPOINTS), about.get("userinfo_endpoint") or issuer]
            if not all(map(is_safe_for_secrets, urls)):
                raise StateError(f"{self._host} names an endpoint that is not HTTPS.")
            takes_basic = "client_secret_basic" in about.get(
                "token_endpoint_auth_methods_supported", ["client_secret_basic"]
            )
        async with oauth_session(replace(client, uses_basic_auth=takes_basic), issuer, self._http.send) as session:
            yield session, about

    async def _document(self, url: str, afresh: bool = False) -> Any:
        if afresh or self._documents.get(url, (0, None))[0] < time.monotonic():
            document = self._json_in(await self._http.get(url, _JSON))
            self._documents[url] = time.monotonic() + _CACHE_SECONDS, document
        return self._documents[url][1]

    def _json_in(self, reply: httpx2.Response) -> Any:
        if not reply.is_success:
            raise StateError(f"{self._host} answered HTTP {reply.status_code}.")
        return reply.json()

    async def _verified(self, about: Mapping[str, Any], answer: Mapping[str, Any], nonce: str = "") -> dict[str, Any]:
        """The claims of the answer's ID token."""
        from authlib.oidc.core import CodeIDToken
        from joserfc import jwk, jws, jwt
        from joserfc.errors import JoseError

        async def decoded(afresh: bool) -> jwt.Token:
            keys = jwk.KeySet.import_key_set(await self._document(about["jwks_uri"], afresh))
            registry = jws.JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
            return jwt.decode(answer["id_token"], keys, registry=registry)

        try:
            token = None
            with suppress(JoseError):  # the provider may have a new key
                token = await decoded(afresh=False)
            token = token or await decoded(afresh=True)
            expected = {"nonce": nonce, "client_id": self._settings.client_id, "access_token": answer["access_token"]}
            issuer: Any = {"iss": {"essential": True, "value": self._settings.issuer}}
            CodeIDToken(token.claims, token.header, issuer, expected).validate(leeway=_CLOCK_SKEW_SECONDS)
        except JoseError as error:
            raise StateError(f"The ID token from {self._host} is not valid ({str(error)[:200]}).") from None
        return token.claims

    async def _person(
        self, about: Mapping[str, Any], answer: Mapping[str, Any], claims: dict[str, Any], subject: str
    ) -> pb.SsoPerson:
        """Some providers put groups in the ID token, and others tell them only when asked."""
        sources = [claims] if claims else []
        if url := about.get("userinfo_endpoint"):
            reply = await self._http.get(url, _JSON | {"Authorization": f"Bearer {answer['access_token']}"})
            if reply.status_code == 401:
                raise ProviderError(self._host, "invalid_token")
            sources.append(self._json_in(reply))
        if not subject or {each["sub"] for each in sources} != {subject}:
            raise StateError(f"{self._host} did not answer about the person who signed in.")
        claims, groups_claim = sources[0] | sources[-1], self._settings.groups_claim
        groups, name = (
            claims.get(groups_claim) or [],
            claims.get(self._settings.name_claim) or claims.get("email") or "",
        )
        person = pb.SsoPerson(subject=subject, name=name, groups=[groups] if isinstance(groups, str) else groups)
        # To leave some out could lift a restriction.
        if groups_claim in claims.get("_claim_names", ()) or len(person.groups) > MAX_GROUPS:
            raise StateError(f"{self._host} must list all of a person's groups, and at most {MAX_GROUPS}.")
        return person
