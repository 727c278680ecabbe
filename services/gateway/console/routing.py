"""The console's routes. Each passes the same checks, and all but those of signing in need a session."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path

import grpc
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from housekey.common.errors import HousekeyError
from housekey.common.rpc.statuses import CallError, as_call_error
from housekey.common.service import Service
from housekey.gateway.api.own_client import Api, to_own_socket
from housekey.gateway.console import advice, guards, pages
from housekey.gateway.console.changes import Changes
from housekey.gateway.console.pages import (
    approvals,
    audit,
    browser,
    export,
    files,
    imports,
    live,
    settings,
    sign_in,
    spaces,
)
from housekey.gateway.console.visit import HANDLERS, Handler, Visit, render_in_thread
from housekey.gateway.users.sessions import find_session
from housekey.gateway.users.sso import SingleSignOn

_OPEN = (sign_in.follow, sign_in.accept, sign_in.go_to_provider, sign_in.come_back, sign_in.accept_providers_word)
_NOT_PAGES = (
    live.listen,
    audit.receipt,
    export.download,
    files.content,
    spaces.content,
    approvals.picture,
    browser.view,
)
# The body of these is one large file, which they pass on as it comes. The form's other fields are in the address.
_UPLOADS = (imports.upload, files.upload, spaces.query)
_STATIC = Path(__file__).parent / "static"
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml", ".png": "image/png"}
_MEDIA_TYPES[".webmanifest"] = "application/manifest+json"
_STATUSES = {
    grpc.StatusCode.INVALID_ARGUMENT: 400,
    grpc.StatusCode.UNAUTHENTICATED: 401,
    grpc.StatusCode.PERMISSION_DENIED: 403,
    grpc.StatusCode.NOT_FOUND: 404,
    grpc.StatusCode.FAILED_PRECONDITION: 409,
    grpc.StatusCode.RESOURCE_EXHAUSTED: 429,
    grpc.StatusCode.INTERNAL: 500,
}


def routes(service: Service, origin: str) -> list[Route]:
    channel, changes, sso = to_own_socket(service), Changes(service), SingleSignOn(service, origin)

    def guarded(handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            site = guards.Site(request, service.settings.web.public_url)
            api = Api(channel, site.session_secret)
            visit = Visit(request, site, service.home, service.database, changes, api, sso)
            try:
                response = await (_loader(visit, handler) if site.is_navigation else _admit(visit, handler))
            except Exception as error:
                response = await _failure(visit, as_call_error(request.url.path, error))
            if visit.session:
                site.drop_old_cookie(response)
            response.headers.update(guards.HEADERS | {"Cache-Control": "no-store"})
            return response

        return answer

    for module in pkgutil.iter_modules(pages.__path__):
        importlib.import_module(f"{pages.__name__}.{module.name}")
    return [
        *(Route(route.split()[1], guarded(handler), methods=route.split()[:1]) for route, handler in HANDLERS.items()),
        *(Route(f"/static/{file.name}", _serving(file)) for file in _STATIC.iterdir()),
    ]


async def _loader(visit: Visit, handler: Handler) -> Response:
    """An empty page, whose script asks for the same address with the key."""
    if handler in _NOT_PAGES:
        return HTMLResponse(await visit.render("nowhere"), 404)
    old_session = await find_session(visit.database, visit.site.old_cookie)
    return HTMLResponse(await visit.render("loader", old_session=old_session.id if old_session else ""))


async def _admit(visit: Visit, handler: Handler) -> Response:
    is_open = handler in _OPEN
    visit.session = await find_session(visit.database, visit.site.session_secret)
    if visit.session is None and not is_open:
        raise CallError(grpc.StatusCode.UNAUTHENTICATED, "BAD_TOKEN", "You are not signed in.")
    if visit.session:
        visit.zone = await settings.learn_zone(visit)
    if visit.request.method != "POST":
        return await handler(visit)
    visit.site.require_origin()
    async with AsyncExitStack() as uploads:
        try:
            if handler in _UPLOADS:
                visit.form = FormData(list(visit.request.query_params.multi_items()))
            else:
                body = guards.limited(visit.request, 1 << 20 if is_open else guards.MAX_BODY_BYTES)
                visit.form = await uploads.enter_async_context(body.form(max_files=20, max_fields=600))
        except (HTTPException, ClientDisconnect, ValueError) as error:
            raise HousekeyError(f"The form cannot be read: {getattr(error, 'detail', 'it is damaged.')}") from None
        response = await handler(visit)
    # A space's write has an event of its own, and a key for the browser changes no page.
    if handler not in (spaces.query, browser.send_input):
        visit.changes.announce(visit.user)
    return response


async def _failure(visit: Visit, error: CallError) -> Response:
    status = _STATUSES.get(error.code, 503)
    if visit.request.method == "POST":
        text, html = advice.as_text(str(error)), advice.as_html(str(error))
        return JSONResponse({"error": text} | ({"html": html} if "<" in html else {}), status)
    if status == 401:
        visit.session = None
    return HTMLResponse(
        await visit.render("problem" if visit.session else "sign_in", status=status, problem=str(error)), status
    )


async def not_found(request: Request, error: Exception) -> Response:
    if "text/html" not in request.headers.get("accept", ""):
        return PlainTextResponse("Not Found", 404)
    return HTMLResponse(await render_in_thread("nowhere", visit=None), 404, guards.HEADERS)


def _serving(file: Path) -> Callable[[Request], Awaitable[Response]]:
    content = file.read_bytes()

    async def answer(request: Request) -> Response:
        # Pages name it with a digest of its content.
        headers = guards.HEADERS | {"Cache-Control": "max-age=31536000, immutable" if request.url.query else "no-cache"}
        return Response(content, headers=headers, media_type=_MEDIA_TYPES[file.suffix])

    return answer
