"""Verifies what a personal agent signs: Session JWTs, client assertions and DPoP proofs. Only ES256 is taken."""

import base64
import hashlib
import json
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.hashes import SHA256

from .web import RefusalError, Request

_WINDOW_SECONDS = 60


def digest(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


def thumbprint(jwk: dict[str, str]) -> str:
    return digest(json.dumps({name: jwk[name] for name in ("crv", "kty", "x", "y")}, separators=(",", ":")))


def _bytes(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


def unverified(jwt: str) -> tuple[Any, Any]:
    header, claims, _ = jwt.split(".")
    return json.loads(_bytes(header)), json.loads(_bytes(claims))


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _check_signature(jwt: str, jwk: dict[str, str]) -> None:
    signed, _, signature = jwt.rpartition(".")
    _require(unverified(jwt)[0]["alg"] == "ES256" and "d" not in jwk, "not ES256 under a public key")
    x, y, raw = int.from_bytes(_bytes(jwk["x"])), int.from_bytes(_bytes(jwk["y"])), _bytes(signature)
    key = ec.EllipticCurvePublicNumbers(x, y, ec.SECP256R1()).public_key()
    key.verify(
        utils.encode_dss_signature(int.from_bytes(raw[:32]), int.from_bytes(raw[32:])),
        signed.encode(),
        ec.ECDSA(SHA256()),
    )


@contextmanager
def _refusing_as(error: str) -> Iterator[None]:
    try:
        yield
    except InvalidSignature:
        raise RefusalError(error, "a signature is wrong") from None
    except (ValueError, LookupError, TypeError, OSError) as fault:
        raise RefusalError(error, str(fault)) from None


class Verifier:
    def __init__(self, identifier: str, fetch_json: Callable[[str], Any]) -> None:
        self._identifier, self._fetch_json = identifier, fetch_json
        self._seen: dict[str, float] = {}
        self.nonce = secrets.token_urlsafe(12)

    def client(self, client_id: str) -> Any:
        with _refusing_as("invalid_client"):
            _require(client_id.startswith("https://"), "the client id is no HTTPS URL")
            metadata = self._fetch_json(client_id)
            _require(metadata["client_id"] == client_id, "the metadata is another client's")
            _require(urlsplit(metadata["jwks_uri"])[:2] == urlsplit(client_id)[:2], "the keys are on another host")
            return metadata

    def session(self, request: Request, access_token: str) -> Any:
        """Returns the claims of the Poppy-Session header."""
        with _refusing_as("invalid_session"):
            header, claims = unverified(jwt := request.headers["poppy-session"])
            vouching, delegation = unverified(header["poppy_dlg"])
            self._check_published(header["poppy_dlg"], claims["iss"])
            _require(vouching["typ"] == "poppy-delegation+jwt" and delegation["iss"] == claims["iss"], "no delegation")
            _require(time.time() < delegation["exp"] <= delegation["iat"] + 86400, "the delegation has expired")
            _check_signature(jwt, delegation["cnf"]["jwk"])
            _require(header["kid"] == thumbprint(delegation["cnf"]["jwk"]), "the key is not the delegated one")
            _require(header["typ"] == "poppy-session+jwt" and claims["sid"] and claims["sub"], "no Session JWT")
            _require(claims["aud"] == self._identifier, "it is meant for another company")
            self._check_request(claims, request, access_token)
        if not request.headers.get("poppy-version", "").startswith("1."):
            raise RefusalError("version_unsupported")
        return claims

    def assertion(self, request: Request) -> str:
        """Returns the client that the request authenticates as."""
        with _refusing_as("invalid_client"):
            claims = unverified(jwt := request.fields["client_assertion"])[1]
            self._check_published(jwt, claims["iss"])
            _require(claims["aud"] == self._identifier, "it is meant for another company")
            _require(claims["sub"] == claims["iss"] and time.time() < claims["exp"], "it has expired")
            self._check_fresh(claims)
            return str(claims["iss"])

    def dpop_key(self, request: Request, access_token: str = "") -> str:
        """Returns the thumbprint of the key that the request proves to hold."""
        with _refusing_as("invalid_dpop_proof"):
            header, claims = unverified(request.headers["dpop"])
            _check_signature(request.headers["dpop"], header["jwk"])
            _require(header["typ"] == "dpop+jwt", "no DPoP proof")
            self._check_request(claims, request, access_token)
        if claims.get("nonce") != self.nonce:
            challenge = {"WWW-Authenticate": 'DPoP error="use_dpop_nonce"'} if access_token else {}
            raise RefusalError(
                "use_dpop_nonce", "", 401 if access_token else 400, {"DPoP-Nonce": self.nonce, **challenge}
            )
        return thumbprint(header["jwk"])

    def _check_published(self, jwt: str, client_id: str) -> None:
        keys = {key["kid"]: key for key in self._fetch_json(self.client(client_id)["jwks_uri"])["keys"]}
        _require(unverified(jwt)[0]["kid"] in keys, "the agent does not publish this key")
        _check_signature(jwt, keys[unverified(jwt)[0]["kid"]])

    def _check_request(self, claims: Any, request: Request, access_token: str) -> None:
        _require((claims["htm"], claims["htu"]) == (request.method, request.url.partition("?")[0]), "another request's")
        _require(claims.get("ath") == (digest(access_token) if access_token else None), "another token's")
        self._check_fresh(claims)

    def _check_fresh(self, claims: Any) -> None:
        self._seen = {jti: made for jti, made in self._seen.items() if time.time() - made <= _WINDOW_SECONDS}
        _require(abs(time.time() - claims["iat"]) < _WINDOW_SECONDS, "it is too old")
        _require(claims["jti"] not in self._seen, "it is a replay")
        self._seen[claims["jti"]] = claims["iat"]
