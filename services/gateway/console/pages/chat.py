import asyncio

import grpc
from starlette.datastructures import UploadFile
from starlette.responses import JSONResponse, Response

from housekey.common.errors import NotFoundError
from housekey.common.rpc.clients import ignoring
from housekey.formats.recordings import FETCH_SECONDS
from housekey.gateway.api.own_client import PATIENT
from housekey.gateway.console.pages.approvals import cards_by_run
from housekey.gateway.console.pages.browser import browser_of
from housekey.gateway.console.steps import headlines
from housekey.gateway.console.visit import Visit, done, route
from housekey.v1 import runs_pb2 as pb
from housekey.v1.connections_pb2 import GetModelRequest, ListConnectionsRequest
from housekey.v1.files_pb2 import TranscribeRequest

_TURNS = 10
UNDER_WAY = (pb.RUN_STATE_QUEUED, pb.RUN_STATE_RUNNING, pb.RUN_STATE_PARKED)


@route("GET /")
async def home(visit: Visit) -> Response:
    if visit["state"]:
        # Back from a provider. The page posts the address, so that this GET changes nothing. authd checks its `state`.
        return await visit.page("returned")
    listing = pb.ListConversationsRequest(page_size=12, page_token=visit["page"], search=visit["q"])
    return await visit.page(
        "home",
        model=visit.api.connections.GetModel(GetModelRequest()),
        connected=visit.api.connections.ListConnections(ListConnectionsRequest(page_size=1)),
        recent=visit.api.runs.ListConversations(listing),
        setup=visit.api.runs.GetSetup(pb.GetSetupRequest()),
    )


@route("GET /chat/{id}")
async def conversation(visit: Visit) -> Response:
    listed = await visit.api.runs.ListRuns(
        pb.ListRunsRequest(conversation_id=visit["id"], newest_first=True, page_size=_TURNS, page_token=visit["page"])
    )
    if not (runs := listed.runs[::-1]):
        raise NotFoundError("There is no such conversation.")
    told = await visit.api.runs.GetTranscripts(pb.GetTranscriptsRequest(run_ids=[run.id for run in runs]))
    return await visit.page(
        "conversation",
        summary=_summary(visit),
        browser=browser_of(visit, visit["id"]),
        runs=runs,
        asked=cards_by_run(visit, [run.id for run in runs]),
        earlier=listed.next_page_token,
        earlier_count=max(listed.total_size - len(runs), 0),
        told=told,
        headlines=asyncio.gather(*(headlines(visit.api, each) for each in told.transcripts)),
        active=next((run for run in runs if run.state in UNDER_WAY), None),
    )


async def _summary(visit: Visit) -> pb.ConversationSummary | None:
    with ignoring(grpc.StatusCode.NOT_FOUND):  # it is a routine's, or a program's
        return (await visit.api.runs.GetConversation(pb.GetConversationRequest(id=visit["id"]))).conversation
    return None


@route("POST /chat/{id}/rename")
async def rename(visit: Visit) -> Response:
    await visit.api.runs.RenameConversation(pb.RenameConversationRequest(id=visit["id"], title=visit["title"]))
    return done("Renamed.")


@route("POST /chat/{id}/delete")
async def delete(visit: Visit) -> Response:
    await visit.api.runs.DeleteConversation(pb.DeleteConversationRequest(id=visit["id"]), timeout=PATIENT)
    return done("Deleted.", "/")


async def _attachment(upload: UploadFile) -> pb.Attachment:
    # A browser escapes a quotation mark in a name, and no other printable character.
    return pb.Attachment(name=(upload.filename or "").replace("%22", '"'), content=await upload.read())


@route("POST /dictation")
async def dictate(visit: Visit) -> Response:
    request = TranscribeRequest(is_own=True)
    if isinstance(recording := visit.form.get("recording"), UploadFile):
        request.name, request.data = recording.filename or "", await recording.read()
    return JSONResponse({"text": (await visit.api.files.Transcribe(request, timeout=FETCH_SECONDS)).text})


@route("POST /chat")
async def send(visit: Visit) -> Response:
    uploads = [each for each in visit.form.getlist("files") if isinstance(each, UploadFile) and each.filename]
    request = pb.CreateRunRequest(
        prompt=visit["prompt"],
        conversation_id=visit["conversation"],
        request_id=visit["request_id"],
        join=True,
        report_id=visit["report"],
        persona=visit["persona"],
        research=bool(visit["research"]),
        no_memory=bool(visit["no_memory"]),
        attachments=[await _attachment(each) for each in uploads],
    )
    return done(location=f"/chat/{(await visit.api.runs.CreateRun(request)).run.conversation_id}")
