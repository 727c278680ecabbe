import base64
import time

from sqlalchemy.engine import Connection

from housekey.authd.signers.jose import Key
from housekey.authd.tables import signing_keys
from housekey.authd.vault.sealing import Secret
from housekey.authd.vault.store import Vault, signing_key_name
from housekey.common.database.engine import Database, Row, insert_row, rows_of
from housekey.common.home import SYSTEM_OWNER
from housekey.common.rpc.server import Call
from housekey.v1 import push_pb2 as pb
from housekey.v1.push_pb2_grpc import PushKeyServiceServicer

_PURPOSE = "push"
_KEY = rows_of(signing_keys, SYSTEM_OWNER).filter_by(purpose=_PURPOSE)
_SECONDS = 3600


class PushKeyApi(PushKeyServiceServicer):
    """The key never rotates, since each subscription is bound to it."""

    def __init__(self, database: Database, vault: Vault, public_url: str) -> None:
        self._database, self._vault = database, vault
        # Push services want to know whom to contact.
        self._contact = public_url if public_url.startswith("https://") else "mailto:operator@housekey.invalid"

    async def SignForPush(self, request: pb.SignForPushRequest, context: Call) -> pb.SignForPushResponse:
        row = await self._database.first(_KEY) or await self._vault.change(SYSTEM_OWNER, self._create)
        point = b"\x04" + b"".join(base64.urlsafe_b64decode(f"{row.public[each]}==") for each in "xy")
        response = pb.SignForPushResponse(key=base64.urlsafe_b64encode(point).decode().rstrip("="))
        if request.origin:
            key = Key(self._vault.key.unseal(row.sealed, *signing_key_name(_PURPOSE, row.public["kid"])).value.decode())
            claims = {"aud": request.origin, "exp": int(time.time()) + _SECONDS, "sub": self._contact}
            response.authorization = f"vapid t={key.sign_jwt({'typ': 'JWT'}, claims)}, k={response.key}"
        return response

    def _create(self, connection: Connection) -> Row:
        if row := connection.execute(_KEY).first():  # another call was quicker
            return row
        key = Key.generate()
        sealed = self._vault.key.seal(Secret(key.export().encode()), *signing_key_name(_PURPOSE, key.thumbprint))
        public = key.public | {"kid": key.thumbprint}
        return insert_row(connection, signing_keys, owner=SYSTEM_OWNER, purpose=_PURPOSE, public=public, sealed=sealed)
