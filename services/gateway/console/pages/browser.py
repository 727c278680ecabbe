"""The live view of the agent's browser. A page reaches the console only as a picture."""

from contextlib import suppress

import grpc
from google.protobuf import json_format
from starlette.responses import JSONResponse, Response

from housekey.common.errors import HousekeyError, NotFoundError
from housekey.common.rpc.messages import to_plain
from housekey.gateway.console.visit import Visit, done, route
from housekey.v1 import live_browser_pb2 as pb

_FINDING_SECONDS = 2


async def browser_of(visit: Visit, browser_id: str) -> pb.Browser | None:
    with suppress(grpc.aio.AioRpcError):
        request = pb.GetBrowserRequest(id=browser_id, without_view=True)
        return (await visit.api.browsers.GetBrowser(request, timeout=_FINDING_SECONDS)).browser
    return None


def _back_from(browser_id: str) -> tuple[str, str]:
    return ("Sites", "/sites") if browser_id.startswith("sit_") else ("Chat", f"/chat/{browser_id}")


@route("GET /browser/{id}")
async def watch(visit: Visit) -> Response:
    if not (browser := await browser_of(visit, visit["id"])):
        raise NotFoundError("This browser has closed. If the agent waits for you, tell it to open the page again.")
    return await visit.page("browser", browser=browser, back=_back_from(visit["id"]))


@route("GET /browser/{id}/view")
async def view(visit: Visit) -> Response:
    return JSONResponse(to_plain((await visit.api.browsers.GetBrowser(pb.GetBrowserRequest(id=visit["id"]))).browser))


@route("POST /browser/{id}/take")
async def take_over(visit: Visit) -> Response:
    await visit.api.browsers.TakeOverBrowser(pb.TakeOverBrowserRequest(id=visit["id"]))
    return done()


@route("POST /browser/{id}/input")
async def send_input(visit: Visit) -> Response:
    try:
        request = json_format.Parse(visit["request"] or "{}", pb.SendBrowserInputRequest())
    except json_format.ParseError:  # its message would quote what was typed
        raise HousekeyError("The input cannot be read.") from None
    request.id = visit["id"]
    await visit.api.browsers.SendBrowserInput(request)
    return done()


@route("POST /browser/{id}/done")
async def hand_back(visit: Visit) -> Response:
    await visit.api.browsers.HandBackBrowser(pb.HandBackBrowserRequest(id=visit["id"]))
    return done(location=_back_from(visit["id"])[1])
