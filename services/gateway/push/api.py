from urllib.parse import urlsplit

from sqlalchemy.engine import Connection

from housekey.common.database.engine import Row, count_rows, get_row, insert_row, rows_of
from housekey.common.errors import HousekeyError, StateError
from housekey.common.rpc.messages import build
from housekey.common.rpc.server import Call, current_owner
from housekey.common.service import Service
from housekey.gateway.push.sending import Push, Sender, encrypted, queue
from housekey.gateway.tables import push_devices
from housekey.gateway.users.accounts import current_token
from housekey.gateway.users.revocation import require_unrevoked
from housekey.v1 import push_pb2 as pb
from housekey.v1.push_pb2_grpc import PushKeyServiceStub, PushServiceServicer

_MAX_DEVICES, _MAX_ENDPOINT = 20, 4000


def _message(row: Row) -> pb.PushDevice:
    return build(pb.PushDevice, row._mapping, host=urlsplit(row.endpoint).netloc)


def _check(request: pb.SetPushDeviceRequest) -> None:
    endpoint = request.endpoint
    try:
        is_sound = endpoint.startswith("https://") and urlsplit(endpoint).hostname and urlsplit(endpoint).port != 0
    except ValueError:
        is_sound = False
    if not (is_sound and len(endpoint) <= _MAX_ENDPOINT and endpoint.isascii() and endpoint.isprintable()):
        raise HousekeyError(f"A subscription's endpoint is an https URL of at most {_MAX_ENDPOINT:,} characters.")
    encrypted(b"", request.p256dh, request.auth)


class PushApi(PushServiceServicer):
    def __init__(self, service: Service, sender: Sender) -> None:
        self._database, self._peers, self._sender = service.database, service.peers, sender

    async def GetPushKey(self, request: pb.GetPushKeyRequest, context: Call) -> pb.GetPushKeyResponse:
        authd, options = PushKeyServiceStub(self._peers.to("authd")), self._peers.as_owner(current_owner())
        return pb.GetPushKeyResponse(key=(await authd.SignForPush(pb.SignForPushRequest(), **options)).key)

    async def SetPushDevice(self, request: pb.SetPushDeviceRequest, context: Call) -> pb.SetPushDeviceResponse:
        owner, token = current_owner(), current_token()
        _check(request)

        def store(connection: Connection) -> Row:
            require_unrevoked(connection, token)
            is_same = (push_devices.c.token_id == token.id) | (push_devices.c.endpoint == request.endpoint)
            connection.execute(push_devices.delete().filter_by(owner=owner).where(is_same))
            if count_rows(connection, rows_of(push_devices, owner)) >= _MAX_DEVICES:
                raise StateError(f"{_MAX_DEVICES} of your devices get pushes already; switch one off first.")
            values = {name: getattr(request, name) for name in ("endpoint", "p256dh", "auth", "shows_text")}
            device = insert_row(connection, push_devices, owner=owner, token_id=token.id, **values)
            queue(connection, device, Push("Notifications are on", "/settings"))
            return device

        device = await self._database.write(owner, store)
        self._sender.wake.set()
        return pb.SetPushDeviceResponse(device=_message(device))

    async def ListPushDevices(self, request: pb.ListPushDevicesRequest, context: Call) -> pb.ListPushDevicesResponse:
        query = rows_of(push_devices, current_owner())
        rows, token = await self._database.page(query, request.page_size, request.page_token)
        return pb.ListPushDevicesResponse(devices=map(_message, rows), next_page_token=token)

    async def DeletePushDevice(self, request: pb.DeletePushDeviceRequest, context: Call) -> pb.DeletePushDeviceResponse:
        owner = current_owner()

        def delete(connection: Connection) -> None:
            device = get_row(connection, push_devices, owner, request.id, "device")
            connection.execute(push_devices.delete().filter_by(id=device.id))

        await self._database.write(owner, delete)
        return pb.DeletePushDeviceResponse()
