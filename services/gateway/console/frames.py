"""What a browser fetches for a space without the session's key, which a frame cannot send and must not have.

An app's files are under a ticket. That opens only one revision's code, and only while its session lasts.
"""

import hmac
import re

import grpc
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from housekey.common.database.engine import Row
from housekey.common.service import Service
from housekey.formats.space_frames import allowlist_of, frame_headers
from housekey.gateway.console import guards
from housekey.gateway.users.sessions import session_with_id
from housekey.v1.spaces_pb2 import GetSpaceFileRequest
from housekey.v1.spaces_pb2_grpc import SpaceServiceStub

_TICKET = re.compile(r"(\w{1,40})\.(\w{1,40})\.([0-9]{1,9})\.[0-9a-f]{32}", re.ASCII)
# The header allows one address and not the other. Both give the same reply, so nothing else can tell them apart.
# A broken network fails both, and so proves nothing.
_PROBE = """<!doctype html><script type="module">
const arrives = (path) => fetch(path, { mode: "no-cors", cache: "no-store" }).then(() => true, () => false);
const outcomes = await Promise.all(["unlisted", "probe", "unlisted?again", "probe?again"].map(arrives));
parent.postMessage({ isEnforced: String(outcomes) === "false,true,false,true" }, "*");
</script>"""


def ticket_for(session: Row, space_id: str, revision: int) -> str:
    named = f"{session.id}.{space_id}.{revision}"
    return f"{named}.{hmac.new(session.digest.encode(), named.encode(), 'sha256').hexdigest()[:32]}"


def routes(service: Service, origin: str) -> list[Route]:
    def address_of(request: Request, rest: str) -> str:
        return f"{guards.Site(request, service.settings.web.public_url).origin}/frames/{rest}"

    async def probe(request: Request) -> Response:
        policy = "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; connect-src *"
        headers = {
            "Content-Security-Policy": policy,
            "Connection-Allowlist": allowlist_of(address_of(request, "probe")),
        }
        return HTMLResponse(_PROBE, headers=headers)

    async def file(request: Request) -> Response:
        ticket = request.path_params["ticket"]
        session = (found := _TICKET.fullmatch(ticket)) and await session_with_id(service.database, found[1])
        if not (found and session and hmac.compare_digest(ticket, ticket_for(session, found[2], int(found[3])))):
            return PlainTextResponse("You are not signed in.", 401, guards.HEADERS)
        if request.headers.get("sec-fetch-dest") == "document":
            return PlainTextResponse("A space opens only within the console.", 403, guards.HEADERS)
        headers = frame_headers(address_of(request, f"{ticket}/"))
        wanted = GetSpaceFileRequest(space=found[2], revision=int(found[3]), path=request.path_params["path"])
        try:
            agent = SpaceServiceStub(service.peers.to("agent"))
            got = await agent.GetSpaceFile(wanted, **service.peers.as_owner(session.owner))
        except grpc.aio.AioRpcError as error:
            is_missing = error.code() == grpc.StatusCode.NOT_FOUND
            words = error.details() if is_missing else "Housekey is not answering."
            return PlainTextResponse(words, 404 if is_missing else 503, headers)
        return Response(got.content, headers=headers, media_type=got.media_type)

    return [
        Route("/frames/probe", probe),
        Route("/frames/unlisted", probe),
        Route("/frames/manifest", _manifest),
        Route("/frames/{ticket}/{path:path}", file),
    ]


async def _manifest(request: Request) -> Response:
    """For a phone's home screen. It only repeats what the address says."""
    space, name = (re.sub(r"[^a-z0-9_-]", "", request.query_params.get(each, "")[:40]) for each in ("id", "name"))
    icons = [{"src": "/static/icon.svg", "sizes": "any", "type": "image/svg+xml"}]
    # On an iPhone, a standalone app would not share the browser's storage, and so not its session.
    fields = {"name": name, "start_url": f"/spaces/{space}", "scope": "/", "display": "minimal-ui", "icons": icons}
    return JSONResponse(fields, headers=guards.HEADERS, media_type="application/manifest+json")
