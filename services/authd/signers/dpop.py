"""DPoP (RFC 9449): each request proves that we hold the key which its token is bound to."""

import re
from urllib.parse import urlsplit

from housekey.authd.signers.jose import Key, request_claims

_MAX_NONCES = 1000


class Nonces:
    """The latest from each server, for each key. Another replica, or a restart, costs one more round trip."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], str] = {}

    def proof(self, key: Key, method: str, url: str, access_token: str = "") -> str:
        claims = request_claims(method, url, access_token)
        if nonce := self._latest.get((key.thumbprint, urlsplit(url).netloc)):
            claims["nonce"] = nonce
        return key.sign_jwt({"typ": "dpop+jwt", "jwk": key.public}, claims)

    def note(self, key: Key, url: str, nonce: str) -> None:
        if re.fullmatch(r"[!#-\[\]-~]{1,1000}", nonce):
            if len(self._latest) >= _MAX_NONCES:
                self._latest.clear()
            self._latest[key.thumbprint, urlsplit(url).netloc] = nonce
