"""Keys and JWTs, through joserfc. It is imported on first use, since most installations sign nothing."""

import base64
import hashlib
import json
import secrets
import time
from collections.abc import Mapping
from typing import Any, Literal, Self


class Key:
    """Prints without its value."""

    def __init__(self, private_jwk: str) -> None:
        from joserfc import jwk

        self._key: Any = jwk.import_key(json.loads(private_jwk))
        self.thumbprint: str = self._key.thumbprint()
        self.public: dict[str, Any] = self._key.as_dict(private=False)

    @classmethod
    def generate(cls, curve: Literal["P-256", "Ed25519"] = "P-256") -> Self:
        from joserfc import jwk

        key = jwk.ECKey.generate_key(curve) if curve == "P-256" else jwk.OKPKey.generate_key(curve)
        return cls(json.dumps(key.as_dict(private=True)))

    def export(self) -> str:
        """With the private part, to be sealed."""
        return json.dumps(self._key.as_dict(private=True))

    def sign_bytes(self, data: bytes) -> bytes:
        """For Ed25519."""
        return bytes(self._key.private_key.sign(data))

    def sign_jwt(self, header: Mapping[str, Any], claims: Mapping[str, Any]) -> str:
        """For P-256. Every JWT of ours says when it was made, and has an id that is never used again."""
        from joserfc import jws

        payload = json.dumps({"iat": int(time.time()), "jti": secrets.token_urlsafe(16), **claims})
        registry = jws.JWSRegistry(algorithms=["ES256"], strict_check_header=False)
        return jws.serialize_compact({"alg": "ES256", **header}, payload, self._key, registry=registry)


def request_claims(method: str, url: str, access_token: str = "") -> dict[str, str]:
    """Ties a JWT to one request, as in RFC 9449, section 4.2."""
    claims = {"htm": method, "htu": url.partition("?")[0]}
    if access_token:
        claims["ath"] = base64.urlsafe_b64encode(hashlib.sha256(access_token.encode()).digest()).decode().rstrip("=")
    return claims
