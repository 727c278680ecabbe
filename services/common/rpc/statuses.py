"""How our errors become gRPC statuses, each with a google.rpc.Status for programs to read."""

import errno
import logging
import sqlite3
from typing import Any, NoReturn

import grpc
import sqlalchemy as sa
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from housekey.common.database.damage import DamageError
from housekey.common.errors import FileError, HousekeyError, NotFoundError, RefusedError, StateError
from housekey.common.rpc.clients import (
    DISK_FULL,
    REQUEST_ID_KEY,
    UPLOAD_STATUS_KEY,
    as_sent,
    error_info,
    explain,
    reason_of,
)
from housekey.common.telemetry import logs

log = logging.getLogger(__name__)
_DOMAIN = "housekey"
_STATUSES: dict[type[Exception], tuple[grpc.StatusCode, str]] = {
    NotFoundError: (grpc.StatusCode.NOT_FOUND, "NOT_FOUND"),
    StateError: (grpc.StatusCode.FAILED_PRECONDITION, "WRONG_STATE"),
    RefusedError: (grpc.StatusCode.PERMISSION_DENIED, "REFUSED"),
}


class CallError(Exception):
    """A failure of the call as such, with the status that it gets."""

    def __init__(self, code: grpc.StatusCode, reason: str, message: str, **details: str) -> None:
        super().__init__(message)
        self.code, self.reason, self.details = code, reason, details


def as_call_error(method: str, error: Exception) -> CallError:
    if isinstance(error, CallError):
        return error
    if isinstance(error, FileError):
        return CallError(
            grpc.StatusCode.INVALID_ARGUMENT, "BAD_FILE", str(error), file=error.file[:500], line=str(error.line)
        )
    if isinstance(error, HousekeyError):
        return CallError(*_STATUSES.get(type(error), (grpc.StatusCode.INVALID_ARGUMENT, "BAD_INPUT")), str(error))
    if isinstance(error, grpc.aio.AioRpcError):
        if info := error_info(error := as_sent(error)):
            return CallError(error.code(), info.reason, str(error.details()), **info.metadata)
        # The peer's cancelling is not the caller's.
        code = grpc.StatusCode.UNAVAILABLE if error.code() == grpc.StatusCode.CANCELLED else error.code()
        return CallError(code, code.name, explain(error))
    log.error("%s failed", method, exc_info=error)
    if isinstance(error, DamageError):
        return CallError(grpc.StatusCode.DATA_LOSS, "DAMAGED_DATABASE", str(error))
    if is_disk_full(error):
        return CallError(grpc.StatusCode.UNAVAILABLE, DISK_FULL, "Housekey's disk is full; free some space.")
    if is_database_outage(error):
        return CallError(grpc.StatusCode.UNAVAILABLE, "UNAVAILABLE", "The database is not answering.")
    message = "Housekey met an internal error; `housekey logs` has the details."
    return CallError(grpc.StatusCode.INTERNAL, "INTERNAL", message)


def is_disk_full(error: Exception) -> bool:
    """Ours, or that of the service that we called."""
    if isinstance(error, grpc.aio.AioRpcError):
        return reason_of(error) == DISK_FULL
    if isinstance(error, sa.exc.DBAPIError):
        return getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    return isinstance(error, OSError) and error.errno == errno.ENOSPC


def is_database_outage(error: Exception) -> bool:
    return isinstance(error, sa.exc.DBAPIError) and (
        error.connection_invalidated or (error.statement is None and type(error.orig).__module__.startswith("psycopg"))
    )


async def abort(call: grpc.aio.ServicerContext[Any, Any], error: CallError, is_upload: bool) -> NoReturn:
    # gRPC refuses more than 8 KiB of trailers, and the message stands there twice, once in percent escapes.
    message, request_id = str(error).encode(errors="replace")[:1400].decode(errors="ignore"), logs.request_id.get()
    status = status_pb2.Status(code=error.code.value[0], message=message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=error.reason, domain=_DOMAIN, metadata=error.details))
    status.details.add().Pack(error_details_pb2.RequestInfo(request_id=request_id))
    if error.code == grpc.StatusCode.UNAVAILABLE:
        status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"seconds": 1}))
    if is_upload:  # see as_sent
        await call.send_initial_metadata(((UPLOAD_STATUS_KEY, status.SerializeToString()),))
    trailers = rpc_status.to_status(status).trailing_metadata
    await call.abort(error.code, message, (*trailers, (REQUEST_ID_KEY, request_id)))
