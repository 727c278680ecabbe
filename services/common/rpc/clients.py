"""gRPC clients: how one service reaches another."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypedDict

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from housekey.common.home import Home
from housekey.common.telemetry import logs, tracing

if TYPE_CHECKING:
    from housekey.common.rpc.mutual_tls import Mesh

CALLER_KEY = "housekey-caller"
OWNER_KEY = "housekey-owner"
OPERATOR_KEY = "housekey-operator"
REQUEST_ID_KEY = "x-request-id"
UPLOAD_STATUS_KEY = "housekey-status-bin"
DISK_FULL = "DISK_FULL"
MAX_MESSAGE_BYTES = 64 << 20
OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),
    # A restarted service is back within seconds; gRPC's own back-off grows to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
]
# The user of the call being served, if the gateway found them to be an operator. Calls on their behalf pass it on.
calling_operator = ContextVar("calling_operator", default="")


class CallOptions(TypedDict):
    metadata: tuple[tuple[str, str], ...]
    timeout: float | None
    wait_for_ready: bool


def is_outage(error: Any) -> bool:
    """A peer that is stopping cancels the calls that it still has."""
    return error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)


def as_sent(error: Any) -> Any:
    """When a write crosses a refusal, grpc.aio puts "Internal error from Core" in place of the refusal's status.

    So our servers give a failed upload's status in the initial metadata too.
    """
    if not (sent := dict(tuple(error.initial_metadata() or ())).get(UPLOAD_STATUS_KEY)):
        return error
    status = rpc_status.to_status(status_pb2.Status.FromString(sent))
    return grpc.aio.AioRpcError(
        status.code, grpc.aio.Metadata(), grpc.aio.Metadata(*status.trailing_metadata), status.details
    )


def error_info(error: Any) -> Any:
    """The google.rpc.ErrorInfo of a failed call, or None if it failed on the way."""
    info, status = error_details_pb2.ErrorInfo(), rpc_status.from_call(error)
    return info if status and any(each.Unpack(info) for each in status.details) else None


def reason_of(error: grpc.RpcError) -> str:
    """Such as "MISSING_SCOPE". For a call that failed on the way it is the status code's name."""
    return str(info.reason if (info := error_info(error)) else error.code().name)


def field_of(error: grpc.RpcError) -> str:
    """The field of the request that a failed call asks for, if it names one."""
    return str(info.metadata.get("field", "") if (info := error_info(error)) else "")


def explain(error: Any, address: str = "") -> str:
    """One sentence for a failed call. gRPC's own words for a lost peer help nobody."""
    info = error_info(error) if is_outage(error) else None
    if is_outage(error) and address and not info:
        cause = str(error.details()).rpartition("last error: ")[2][-200:]
        return f"{address} does not answer, or HOUSEKEY_CA_FILE does not vouch for it ({cause})."
    if is_outage(error) and not (info and info.reason == DISK_FULL):
        return "A Housekey service is not answering; `housekey doctor` says which."
    return str(as_sent(error).details())


@contextmanager
def ignoring(code: grpc.StatusCode) -> Iterator[None]:
    """Like `contextlib.suppress`, for a call that fails with this status."""
    try:
        yield
    except grpc.aio.AioRpcError as error:
        if error.code() != code:
            raise


async def all_pages(method: Any, request: Any, **options: Any) -> list[Any]:
    """Every item of a listing."""
    items: list[Any] = []
    while True:
        page = await method(request, **options)
        items += getattr(page, page.DESCRIPTOR.fields[0].name)
        if not page.next_page_token:
            return items
        request.page_token = page.next_page_token


async def _call(channel: Any, method: str, request: bytes, options: CallOptions) -> bytes:
    return bytes(await channel.unary_unary(method)(request, **options))


class Peers:
    def __init__(self, home: Home, caller: str, mesh: "Mesh | None" = None) -> None:
        self._runtime, self._mesh = home.runtime, mesh
        self._credential = f"{caller}:{home.password(caller)}"
        self._channels: dict[str, grpc.aio.Channel] = {}

    def to(self, service: str) -> grpc.aio.Channel:
        if service not in self._channels and self._mesh:
            self._channels[service] = self._mesh.to(service, OPTIONS)
        elif service not in self._channels:
            self._channels[service] = grpc.aio.insecure_channel(f"unix:{self._runtime}/{service}.sock", OPTIONS)
        return self._channels[service]

    async def ask_whichever_has_it(self, service: str, method: str, request: bytes, options: CallOptions) -> bytes:
        """For what lives in one replica's memory. The others answer NOT_FOUND."""
        for replica in await self._mesh.replicas_of(service) if self._mesh else ():
            assert self._mesh
            with ignoring(grpc.StatusCode.NOT_FOUND), ignoring(grpc.StatusCode.UNAVAILABLE):
                async with self._mesh.to(service, OPTIONS, replica) as channel:
                    return await _call(channel, method, request, options | {"wait_for_ready": False})
        return await _call(self.to(service), method, request, options)

    def as_owner(self, owner: str, timeout: float | None = 15) -> CallOptions:
        """The options for one call. It waits for a peer that is restarting, up to the timeout."""
        metadata = ((CALLER_KEY, self._credential), (OWNER_KEY, owner), *tracing.metadata())
        metadata += ((REQUEST_ID_KEY, request_id),) if (request_id := logs.request_id.get()) else ()
        metadata += ((OPERATOR_KEY, "yes"),) if owner == calling_operator.get() else ()
        return {"metadata": metadata, "timeout": timeout, "wait_for_ready": timeout is not None}

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close(None)
