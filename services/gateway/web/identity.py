"""The client metadata and the public keys, which any company may fetch."""

import grpc
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from housekey.common.home import SYSTEM_OWNER
from housekey.common.service import Service
from housekey.v1.identity_pb2 import GetIdentityRequest
from housekey.v1.identity_pb2_grpc import IdentityServiceStub

_PATHS = ("/agent.json", "/jwks.json", "/mcp-client.json", "/.well-known/http-message-signatures-directory")
# Anyone may ask, and authd has other work.
_MAX_AT_ONCE = 8


def routes(service: Service, origin: str) -> list[Route]:
    authd, under_way = IdentityServiceStub(service.peers.to("authd")), 0

    async def answer(request: Request) -> Response:
        nonlocal under_way
        if under_way >= _MAX_AT_ONCE:
            return PlainTextResponse("Too many requests.\n", 429, {"Retry-After": "1"})
        under_way += 1
        try:
            identity = await authd.GetIdentity(GetIdentityRequest(), **service.peers.as_owner(SYSTEM_OWNER))
        except grpc.aio.AioRpcError as error:
            is_unset = error.code() == grpc.StatusCode.FAILED_PRECONDITION
            return PlainTextResponse("No keys are published here just now.\n", 404 if is_unset else 503)
        finally:
            under_way -= 1
        document = next(each for each in identity.documents if request.url.path == f"/{each.path}")
        return Response(document.text, headers={"Cache-Control": "max-age=300"}, media_type=document.content_type)

    return [Route(path, answer) for path in _PATHS]
