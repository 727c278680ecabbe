"""A page token as clients see it: the place where a listing stopped, bound to the query that it was for."""

import base64
import hashlib
from contextlib import suppress
from typing import Any

from housekey.common.errors import HousekeyError

_DIGEST_BYTES = 9


class PageTokens:
    """For one call. Handlers read and write plain positions."""

    def __init__(self, owner: str, request: Any) -> None:
        query = type(request)()
        query.CopyFrom(request)
        query.page_token, query.page_size = "", 0
        self._query = f"{owner}\0{request.DESCRIPTOR.full_name}\0".encode() + query.SerializeToString(
            deterministic=True
        )

    def token_for(self, position: str) -> str:
        digest = hashlib.sha256(position.encode() + b"\0" + self._query).digest()[:_DIGEST_BYTES]
        return position and base64.urlsafe_b64encode(digest + position.encode()).decode().rstrip("=")

    def position_in(self, token: str) -> str:
        with suppress(ValueError):
            position = base64.urlsafe_b64decode(token[:100] + "==")[_DIGEST_BYTES:].decode()
            if self.token_for(position) == token:
                return position
        raise HousekeyError("The page token is not one that this listing returned; only page_size may change with it.")
