"""Spaces. static/spaces.js puts the app into its frame, and frames.py serves its files."""

import json

import grpc
from starlette.responses import Response

from housekey.common.database.engine import MAX_PAGE_SIZE
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import from_word
from housekey.formats.space_frames import MAX_STATEMENTS, SANDBOX
from housekey.gateway.api.own_client import PATIENT
from housekey.gateway.console import frames, guards
from housekey.gateway.console.pages.files import as_download
from housekey.gateway.console.visit import Visit, done, route
from housekey.v1 import spaces_pb2 as pb
from housekey.v1.runs_pb2 import CreateRunRequest

_TABLES = """SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'
    ORDER BY name LIMIT 200"""
_PROMPTS = {
    "error": "My space showed these errors. Find the cause, and mend it.",
    "offer": "I send you this message from my space. Do what it asks.",
}


async def _space(visit: Visit) -> pb.Space:
    return (await visit.api.spaces.GetSpace(pb.GetSpaceRequest(space=visit["id"]))).space


@route("GET /spaces")
async def listing(visit: Visit) -> Response:
    request = pb.ListSpacesRequest(page_size=MAX_PAGE_SIZE, page_token=visit["page"])
    return await visit.page("spaces", listed=visit.api.spaces.ListSpaces(request))


@route("GET /spaces/{id}")
async def one(visit: Visit) -> Response:
    assert visit.session
    space = await _space(visit)
    ticket = frames.ticket_for(visit.session, space.id, space.revision)
    return await visit.page("space", space=space, ticket=ticket, sandbox=SANDBOX, max_statements=MAX_STATEMENTS)


@route("POST /spaces/{id}/query")
async def query(visit: Visit) -> Response:
    """Its body is the app's, and says nothing of which space is meant."""
    body = await guards.limited(visit.request, guards.MAX_BODY_BYTES).body()
    try:
        # One too many is enough for a refusal, and converting a million would hold up every other request.
        listed = json.loads(body)["statements"][: MAX_STATEMENTS + 1]
        request = pb.QuerySpaceRequest(space=visit["id"], statements=[pb.SpaceStatement(**each) for each in listed])
    except (ValueError, TypeError, LookupError, RecursionError):
        await _space(visit)
        raise HousekeyError("Each statement must be a text, with a list of values.") from None
    answer = await visit.api.spaces.QuerySpace(request)
    return Response(
        answer.results, headers={"Housekey-Version": str(answer.data_version)}, media_type="application/json"
    )


@route("POST /spaces/{id}/tell")
async def tell(visit: Visit) -> Response:
    prompt, text = _PROMPTS.get(visit["kind"], _PROMPTS["offer"]), visit["text"]
    request = CreateRunRequest(prompt=prompt, space=visit["id"], space_text=text, request_id=visit["request_id"])
    return done(location=f"/chat/{(await visit.api.runs.CreateRun(request)).run.conversation_id}")


async def _tables_of(visit: Visit, space: pb.Space) -> list[str]:
    """An app can make any query fail, and must not keep its owner from going back or deleting it."""
    request = pb.QuerySpaceRequest(space=space.id, statements=[pb.SpaceStatement(sql=_TABLES)])
    try:
        answer = await visit.api.spaces.QuerySpace(request)
    except grpc.RpcError:
        return []
    return [name for (name,) in json.loads(answer.results)[0]["rows"]]


@route("GET /spaces/{id}/settings")
async def settings(visit: Visit) -> Response:
    space, spaces = await _space(visit), visit.api.spaces
    request = pb.ListSpaceRevisionsRequest(space=space.id, page_size=10, page_token=visit["page"])
    return await visit.page(
        "space_settings",
        space=space,
        tables=await _tables_of(visit, space),
        listed=spaces.ListSpaceRevisions(request) if space.access == pb.SPACE_ACCESS_OWN else None,
    )


@route("GET /spaces/{id}/content")
async def content(visit: Visit) -> Response:
    call = visit.api.spaces.DownloadSpace(pb.DownloadSpaceRequest(space=visit["id"], csv_table=visit.text("table")))
    first = await anext(responses := aiter(call))
    return as_download(call, responses, first.name, first.size_bytes)


@route("POST /spaces/{id}/accept")
async def accept(visit: Visit) -> Response:
    await visit.api.spaces.AcceptSpace(pb.AcceptSpaceRequest(space=visit["id"], revision=visit.number("revision")))
    return done()


@route("POST /spaces/{id}/revert")
async def revert(visit: Visit) -> Response:
    number = visit.number("revision")
    request = pb.RevertSpaceRequest(space=visit["id"], revision=number, with_data=bool(visit["with_data"]))
    await visit.api.spaces.RevertSpace(request, timeout=PATIENT)
    return done(f"Went back to revision {number}.")


@route("POST /spaces/{id}/share")
async def share(visit: Visit) -> Response:
    request = pb.ShareSpaceRequest(space=visit["id"], member=visit["member"])
    if visit["access"]:
        request.access = from_word(pb.SpaceAccess, visit["access"])
    await visit.api.spaces.ShareSpace(request)
    return done("Shared." if request.access else "No longer shared.")


@route("POST /spaces/{id}/delete")
async def delete(visit: Visit) -> Response:
    await visit.api.spaces.DeleteSpace(pb.DeleteSpaceRequest(space=visit["id"]), timeout=PATIENT)
    return done("Deleted.", "/spaces")
