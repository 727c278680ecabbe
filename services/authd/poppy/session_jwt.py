"""The Poppy-Session header: a JWT for one request, under a short-lived key that our published key vouches for."""

import time
from typing import NamedTuple

from housekey.authd.poppy.records import Session
from housekey.authd.signers.identity import Identity
from housekey.authd.signers.jose import Key, request_claims

_DELEGATION_SECONDS = 3600
# So that it is still valid when a slow request arrives.
_MARGIN_SECONDS = 600


class _Delegate(NamedTuple):
    key: Key
    delegation: str
    voucher: str
    renew_at: float


class SessionJwts:
    """A delegated key serves one user id, or companies could match a user by it. It never leaves this process."""

    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._delegates: dict[str, _Delegate] = {}

    def sign(self, audience: str, session: Session, method: str, url: str, access_token: str) -> str:
        """It blocks."""
        delegate = self._delegate(session.user_id)
        header = {"typ": "poppy-session+jwt", "kid": delegate.key.thumbprint, "poppy_dlg": delegate.delegation}
        claims = {"iss": self._identity.client_id, "aud": audience, "sid": session.id, "sub": session.user_id}
        return delegate.key.sign_jwt(header, claims | request_claims(method, url, access_token))

    def _delegate(self, user_id: str) -> _Delegate:
        voucher, known, moment = self._identity.key("client"), self._delegates.get(user_id), int(time.time())
        if known and known.voucher == voucher.thumbprint and moment < known.renew_at:
            return known
        key, expiry = Key.generate(), moment + _DELEGATION_SECONDS
        claims = {"iss": self._identity.client_id, "cnf": {"jwk": key.public}, "exp": expiry}
        delegation = voucher.sign_jwt({"typ": "poppy-delegation+jwt", "kid": voucher.thumbprint}, claims)
        self._delegates[user_id] = delegate = _Delegate(key, delegation, voucher.thumbprint, expiry - _MARGIN_SECONDS)
        return delegate
