"""The shop's OAuth server. Whoever types a name is that customer: a real one would ask for a password here."""

import html
import re
import secrets
import time
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from .verifying import Verifier, digest
from .web import RefusalError, Reply, Request

DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
SCOPES = {"orders:read": "See your orders", "orders:write": "Exchange what you have ordered"}


@dataclass
class Grant:
    client_id: str
    scopes: list[str]
    dpop_key: str
    # Empty until they have approved.
    customer: str = ""
    # As asked for, in a direct sign-in.
    parameters: dict[str, str] | None = None
    resource: str = ""
    expiry: float = 0


class Accounts:
    def __init__(self, issuer: str, verifier: Verifier) -> None:
        self._issuer, self._verifier = issuer, verifier
        self.token_seconds = 3600
        # By what the customer's browser holds, and by what the agent exchanges for tokens.
        self._to_approve: dict[str, Grant] = {}
        self._codes: dict[str, Grant] = {}
        self.refresh_tokens: dict[str, Grant] = {}
        self.access_tokens: dict[str, Grant] = {}

    def push(self, request: Request) -> Reply:
        grant, name = self._new_grant(request), f"urn:ietf:params:oauth:request_uri:{secrets.token_urlsafe()}"
        # The port of a loopback address may differ.
        back = re.sub(r"^(http://127\.0\.0\.1):\d+/", r"\1/", request.fields["redirect_uri"])
        if back not in self._verifier.client(grant.client_id)["redirect_uris"]:
            raise RefusalError("invalid_request", "the agent does not publish this redirect_uri")
        self._to_approve[name] = replace(grant, parameters=request.fields)
        return Reply({"request_uri": name, "expires_in": 600}, 201)

    def device(self, request: Request) -> Reply:
        device_code, user_code = secrets.token_urlsafe(), secrets.token_hex(4).upper()
        self._to_approve[user_code] = self._codes[device_code] = self._new_grant(request)
        codes = {"device_code": device_code, "user_code": user_code, "expires_in": 600, "interval": 1}
        return Reply(codes | {"verification_uri": f"{self._issuer}/oauth/consent"})

    def consent(self, request: Request) -> Reply:
        name = request.fields.get("request_uri") or request.fields.get("user_code", "")
        if not (grant := self._to_approve.get(name)):
            return Reply("<form>Your code: <input name=user_code> <button>Go on</button></form>")
        if request.method == "GET":
            asked = html.escape(f"{grant.client_id} wants to: {'; '.join(SCOPES[each] for each in grant.scopes)}.")
            return Reply(f"<p>{asked}<form method=post>Your name: <input name=customer> <button>Allow</button></form>")
        self._to_approve.pop(name).customer = request.fields["customer"]
        if not grant.parameters:
            return Reply("<p>Done. You can close this page.")
        self._codes[code := secrets.token_urlsafe()] = grant
        answer = urlencode({"code": code, "state": grant.parameters["state"], "iss": self._issuer})
        return Reply("", 303, {"Location": f"{grant.parameters['redirect_uri']}?{answer}"})

    def token(self, request: Request) -> Reply:
        caller, fields = (self._verifier.assertion(request), self._verifier.dpop_key(request)), request.fields
        kept, name = self.refresh_tokens, fields.get("refresh_token")
        if fields["grant_type"] != "refresh_token":
            kept, name = self._codes, fields["device_code" if fields["grant_type"] == DEVICE_GRANT else "code"]
        if not name or not (grant := kept.get(name)) or (grant.client_id, grant.dpop_key) != caller:
            raise RefusalError("invalid_grant")
        if kept is self._codes and grant.expiry < time.time():
            raise RefusalError("expired_token")
        if not grant.customer:
            raise RefusalError("authorization_pending")
        if grant.parameters and digest(fields.get("code_verifier", "")) != grant.parameters["code_challenge"]:
            raise RefusalError("invalid_grant")
        del kept[name]
        access, refresh, grant = secrets.token_urlsafe(), secrets.token_urlsafe(), replace(grant, parameters=None)
        self.refresh_tokens[refresh] = grant
        self.access_tokens[access] = replace(
            grant, resource=fields.get("resource", ""), expiry=time.time() + self.token_seconds
        )
        tokens = {"access_token": access, "token_type": "DPoP", "refresh_token": refresh}
        return Reply(tokens | {"expires_in": self.token_seconds, "scope": " ".join(grant.scopes)})

    def revoke(self, request: Request) -> Reply:
        client_id, grant = self._verifier.assertion(request), self.refresh_tokens.get(request.fields["token"])
        if grant and grant.client_id == client_id:
            del self.refresh_tokens[request.fields["token"]]
            self.access_tokens = {
                name: each for name, each in self.access_tokens.items() if each.dpop_key != grant.dpop_key
            }
        return Reply({})

    def grant_of(self, request: Request, token: str, client_id: str, resource: str) -> Grant:
        grant = self.access_tokens.get(token)
        if not grant or grant.expiry < time.time() or (grant.client_id, grant.resource) != (client_id, resource):
            raise RefusalError("invalid_token", "", 401, {"WWW-Authenticate": 'DPoP error="invalid_token"'})
        if self._verifier.dpop_key(request, token) != grant.dpop_key:
            raise RefusalError("invalid_dpop_proof", "the token is bound to another key")
        return grant

    def _new_grant(self, request: Request) -> Grant:
        client_id, dpop_key = self._verifier.assertion(request), self._verifier.dpop_key(request)
        if not (scopes := request.fields.get("scope", "").split()) or not set(scopes) <= set(SCOPES):
            raise RefusalError("invalid_scope")
        return Grant(client_id, scopes, dpop_key, expiry=time.time() + 600)
