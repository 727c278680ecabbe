"""gRPC servers: who is calling, whether they may, and the record of each call."""

import hmac
import re
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from contextvars import ContextVar
from typing import Any

import grpc
from google.protobuf.message import Message

from housekey.common.errors import RefusedError
from housekey.common.home import FIRST_USER, SERVICES, Home
from housekey.common.rpc.callers import may_call
from housekey.common.rpc.clients import (
    CALLER_KEY,
    MAX_MESSAGE_BYTES,
    OPERATOR_KEY,
    OWNER_KEY,
    REQUEST_ID_KEY,
    calling_operator,
)
from housekey.common.rpc.mutual_tls import Mesh
from housekey.common.rpc.page_tokens import PageTokens
from housekey.common.rpc.request_values import check_values
from housekey.common.rpc.statuses import CallError, abort, as_call_error
from housekey.common.telemetry import logs, metrics, tracing

type Call = grpc.aio.ServicerContext[Any, Any]
# From a call's metadata to its caller and the owner on whose behalf it calls.
type Identify = Callable[[Mapping[str, str | bytes]], Awaitable[tuple[str, str] | None]]

# The guard adds these two to the metadata, over anything that the caller sent.
METHOD_KEY, _PEER_NAMES_KEY = ":method", ":peer-names"
_owner: ContextVar[str] = ContextVar("owner")
_OPEN_TO_ALL = ("/grpc.health.v1.", "/grpc.reflection.")
_CALLS = metrics.Seconds("grpc_call_seconds", "The calls that a service answered.", "method", "code")
_REQUEST_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)


def current_owner() -> str:
    """The owner of the call being served. No request message names one, so none can name another's."""
    return _owner.get()


def is_operator_calling() -> bool:
    return current_owner() in (FIRST_USER, calling_operator.get())


def require_operator(deed: str) -> None:
    if not is_operator_calling():
        raise RefusedError(f"Only the operator may {deed}.")


def require_first_user(deed: str) -> None:
    """For what reaches the machine, or another user's account. An operator could keep that after their removal."""
    require_operator(deed)
    if current_owner() != FIRST_USER:
        raise RefusedError(f"Of the operators, only {FIRST_USER} may {deed}.")


def identify_services(home: Home) -> Identify:
    passwords = {service: home.password(service) for service in SERVICES}

    async def identify(metadata: Mapping[str, str | bytes]) -> tuple[str, str] | None:
        caller, _, password = str(metadata.get(CALLER_KEY, "")).partition(":")
        owner = str(metadata.get(OWNER_KEY, ""))
        if owner and caller in passwords and hmac.compare_digest(password.encode(), passwords[caller].encode()):
            return caller, owner
        return None

    return identify


def identify_by_certificate(mesh: Mesh) -> Identify:
    async def identify(metadata: Mapping[str, str | bytes]) -> tuple[str, str] | None:
        caller, owner = mesh.service_named(str(metadata[_PEER_NAMES_KEY]).split("\0")), str(metadata.get(OWNER_KEY, ""))
        return (caller, owner) if caller and owner else None

    return identify


def new_server(
    identify: Identify,
    max_calls: int | None = None,
    max_message_bytes: int = MAX_MESSAGE_BYTES,
    rebalances: bool = False,
) -> grpc.aio.Server:
    options = [("grpc.max_receive_message_length", max_message_bytes), ("grpc.so_reuseport", 0)]
    options += [("grpc.http2.min_ping_interval_without_data_ms", 4000)]
    # A client looks for new replicas only when a connection ends. Calls under way carry on.
    options += [("grpc.max_connection_age_ms", 30_000)] if rebalances else []
    return grpc.aio.server(interceptors=[_Guard(identify)], options=options, maximum_concurrent_rpcs=max_calls)


def _run_of(request: Any) -> str:
    """The run that a request is about, if any."""
    request = getattr(request, "request", request)
    named = getattr(request, "run_id", "") or getattr(request, "id", "")
    return named if isinstance(named, str) and named.startswith("run_") and len(named) < 64 else ""


def _checked(request: Any) -> Any:
    async def each_checked() -> AsyncIterator[Any]:
        async for each in request:
            yield _checked(each)

    if isinstance(request, Message):
        check_values(request)
    # The gateway passes bytes on, and their host checks them.
    return request if isinstance(request, Message | bytes) else each_checked()


class _Guard(grpc.aio.ServerInterceptor):
    def __init__(self, identify: Identify) -> None:
        self._identify = identify

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        handler, method = await continuation(handler_call_details), handler_call_details.method
        if handler is None or method.startswith(_OPEN_TO_ALL):
            return handler
        shape = "_".join("stream" if on else "unary" for on in (handler.request_streaming, handler.response_streaming))
        behaviour = getattr(handler, shape)

        async def answer(request: Any, call: Call) -> Any:
            async with self._serving(call, method, request, is_upload=handler.request_streaming):
                if not hasattr(request, "page_token"):
                    return await behaviour(_checked(request), call)
                tokens = PageTokens(current_owner(), _checked(request))
                request.page_token = tokens.position_in(request.page_token)
                page = await behaviour(request, call)
                page.next_page_token = tokens.token_for(page.next_page_token)
                return page

        async def answer_with_stream(request: Any, call: Call) -> AsyncIterator[Any]:
            async with self._serving(call, method, request), aclosing(behaviour(_checked(request), call)) as responses:
                async for response in responses:
                    yield response

        return handler._replace(**{shape: answer_with_stream if handler.response_streaming else answer})

    @asynccontextmanager
    async def _serving(self, call: Call, method: str, request: Any, is_upload: bool = False) -> AsyncIterator[None]:
        metadata: dict[str, str | bytes] = dict(tuple(call.invocation_metadata() or ()))
        metadata[METHOD_KEY] = method
        metadata[_PEER_NAMES_KEY] = b"\0".join(call.peer_identities() or ()).decode(errors="replace")
        given = str(metadata.get(REQUEST_ID_KEY, ""))
        logs.request_id.set(request_id := given if _REQUEST_ID.fullmatch(given) else secrets.token_hex(8))
        name, began, code = method.removeprefix("/housekey.v1."), time.monotonic(), "CANCELLED"
        try:
            await self._admit(metadata, method)
            with tracing.span(name, _run_of(request), metadata) as attributes:
                attributes["request_id"] = request_id
                yield
            code = "OK"
            call.set_trailing_metadata(((REQUEST_ID_KEY, request_id),))
        except Exception as error:
            failure = as_call_error(method, error)
            code = failure.code.name
            await abort(call, failure, is_upload)
        finally:
            _CALLS.observe(time.monotonic() - began, name, code)

    async def _admit(self, metadata: Mapping[str, str | bytes], method: str) -> None:
        calling_operator.set("")
        if (identity := await self._identify(metadata)) is None:
            raise CallError(
                grpc.StatusCode.UNAUTHENTICATED, "BAD_TOKEN", "The token is missing, wrong, expired or revoked."
            )
        caller, owner = identity
        if not may_call(caller, method):
            raise RefusedError(f"The caller {caller} may not call {method}.")
        _owner.set(owner)
        if caller in SERVICES and OPERATOR_KEY in metadata:  # no user and no sandbox is believed
            calling_operator.set(owner)
