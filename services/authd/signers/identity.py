"""This installation as companies know it: a public URL, and the keys that are published there.

A key is published one rotation before it signs, and one after, so a cached copy of the keys never goes stale at once.
Every call blocks, and reads the database, so a rotation holds for all replicas from the next signature on.
"""

import json
import time
from datetime import timedelta
from functools import partial
from typing import Literal
from urllib.parse import urlsplit

from sqlalchemy.engine import Connection

from housekey.authd.signers.jose import Key
from housekey.authd.tables import signing_keys
from housekey.authd.vault.sealing import Secret, VaultKey
from housekey.authd.vault.store import signing_key_name
from housekey.common.database.engine import Database, Row, insert_row, rows_of
from housekey.common.errors import StateError
from housekey.common.home import SYSTEM_OWNER
from housekey.common.settings import Settings
from housekey.common.times import now
from housekey.v1.identity_pb2 import PublicDocument

type Purpose = Literal["client", "bot"]

_CURVES: dict[Purpose, Literal["P-256", "Ed25519"]] = {"client": "P-256", "bot": "Ed25519"}
_ROTATE_AFTER = timedelta(days=90)
_ASSERTION_SECONDS = 60
_BOT_DIRECTORY = ".well-known/http-message-signatures-directory"
_NO_URL = (
    "Companies must be able to fetch this agent's public keys over HTTPS. In housekey.toml, set web.public_url "
    "if the gateway can be reached so, or else identity.url to a static host (see `housekey identity export`)."
)


class Identity:
    def __init__(self, database: Database, vault_key: VaultKey, settings: Settings) -> None:
        self._database, self._vault_key, self._name = database, vault_key, settings.identity.name
        self._url = settings.identity.url or settings.web.public_url
        self.is_served_by_gateway = self._url == settings.web.public_url

    @property
    def is_public(self) -> bool:
        return self._url.startswith("https://")

    @property
    def mcp_client_id(self) -> str:
        return f"{self.url}/mcp-client.json"

    @property
    def url(self) -> str:
        if not self.is_public:
            raise StateError(_NO_URL)
        return self._url

    @property
    def client_id(self) -> str:
        return f"{self.url}/agent.json"

    @property
    def signature_agent(self) -> str:
        """For Web Bot Auth, whose well-known path counts only at the top of a host."""
        return f'"{self.url}/{_BOT_DIRECTORY}";type=jwks_uri' if urlsplit(self.url).path else f'"{self.url}"'

    def key(self, purpose: Purpose) -> Key:
        row = self._published(purpose)[-2]
        return Key(self._vault_key.unseal(row.sealed, *signing_key_name(purpose, row.public["kid"])).value.decode())

    def assertion(self, issuer: str) -> str:
        """Authenticates us to one OAuth server (RFC 7523). Addressed to an endpoint, it could be used at another."""
        key, expiry = self.key("client"), int(time.time()) + _ASSERTION_SECONDS
        claims = {"iss": self.client_id, "sub": self.client_id, "aud": issuer, "exp": expiry}
        return key.sign_jwt({"kid": key.thumbprint}, claims)

    def documents(self) -> list[PublicDocument]:
        client = {
            "client_id": self.client_id,
            "client_name": self._name,
            "jwks_uri": f"{self.url}/jwks.json",
            "redirect_uris": ["http://127.0.0.1/"],
            "grant_types": ["authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code"],
            "token_endpoint_auth_method": "private_key_jwt",
            "token_endpoint_auth_signing_alg": "ES256",
        }
        # Few MCP servers take a signed assertion.
        mcp_client = {key: client[key] for key in ("client_name", "redirect_uris")} | {"client_id": self.mcp_client_id}
        mcp_client |= {"grant_types": ["authorization_code", "refresh_token"], "token_endpoint_auth_method": "none"}
        client_keys, bot_keys = ({"keys": [row.public for row in self._published(each)]} for each in _CURVES)
        documents = [
            ("agent.json", "application/json", client),
            ("jwks.json", "application/json", client_keys),
            (_BOT_DIRECTORY, "application/http-message-signatures-directory+json", bot_keys),
            ("mcp-client.json", "application/json", mcp_client),
        ]
        return [
            PublicDocument(path=path, content_type=kind, text=json.dumps(content, indent=2) + "\n")
            for path, kind, content in documents
        ]

    def rotate(self, withdraw_all: bool) -> None:
        def rotate(connection: Connection) -> None:
            if withdraw_all:
                connection.execute(signing_keys.delete().where(signing_keys.c.purpose.in_(list(_CURVES))))
            for purpose in _CURVES:
                self._advance(purpose, connection)

        self._database.write_blocking(SYSTEM_OWNER, rotate)

    def _published(self, purpose: Purpose) -> list[Row]:
        with self._database.engine.connect() as connection:
            rows = _rows(connection, purpose)
        if self._is_due(rows):
            return self._database.write_blocking(SYSTEM_OWNER, partial(self._advance_if_due, purpose))
        return rows

    def _is_due(self, rows: list[Row]) -> bool:
        """Keys on a static host rotate only on command, since someone must copy them there."""
        return not rows or (self.is_served_by_gateway and rows[-1].create_time + _ROTATE_AFTER < now())

    def _advance_if_due(self, purpose: Purpose, connection: Connection) -> list[Row]:
        if self._is_due(_rows(connection, purpose)):  # another replica may have been quicker
            self._advance(purpose, connection)
        return _rows(connection, purpose)

    def _advance(self, purpose: Purpose, connection: Connection) -> None:
        rows = _rows(connection, purpose)
        connection.execute(signing_keys.delete().where(signing_keys.c.position.in_([r.position for r in rows[:-2]])))
        for _ in range(1 if rows else 2):
            key = Key.generate(_CURVES[purpose])
            sealed = self._vault_key.seal(Secret(key.export().encode()), *signing_key_name(purpose, key.thumbprint))
            public = key.public | {"kid": key.thumbprint, "use": "sig"}
            insert_row(connection, signing_keys, owner=SYSTEM_OWNER, purpose=purpose, public=public, sealed=sealed)


def _rows(connection: Connection, purpose: Purpose) -> list[Row]:
    query = rows_of(signing_keys, SYSTEM_OWNER).where(signing_keys.c.purpose == purpose)
    return list(connection.execute(query.order_by(signing_keys.c.position)))
