import asyncio
from datetime import datetime

from starlette.responses import Response

from housekey.common.rpc.messages import from_word, to_plain
from housekey.gateway.console.pages.browser import browser_of
from housekey.gateway.console.visit import Visit, done, route
from housekey.v1 import runs_pb2 as pb
from housekey.v1.audit_pb2 import ListAuditEntriesRequest
from housekey.v1.ledger_pb2 import GetSpendingRequest, ListEffectsRequest
from housekey.v1.vocabulary_pb2 import RunKind


@route("GET /runs")
async def listing(visit: Visit) -> Response:
    request = pb.ListRunsRequest(page_size=40, page_token=visit["page"], newest_first=True)
    if visit["view"] == "failed":
        request.states.append(pb.RUN_STATE_FAILED)
    elif visit["view"]:
        request.kind = from_word(RunKind, visit["view"])
    return await visit.page("runs", listed=visit.api.runs.ListRuns(request))


@route("GET /runs/{id}")
async def timeline(visit: Visit) -> Response:
    run = (await visit.api.runs.GetRun(pb.GetRunRequest(id=visit["id"]))).run
    told, judged = await asyncio.gather(
        visit.api.runs.GetTranscripts(pb.GetTranscriptsRequest(run_ids=[run.id])),
        visit.api.audit.ListAuditEntries(ListAuditEntriesRequest(run_id=run.id, last=200, page_size=200)),
    )
    entries = [
        each
        for each in map(to_plain, judged.entries)
        if each["details"]
        and (each["details"].get("action"), each["details"].get("verdict")) != ("model.infer", "allow")
    ]
    events = [*map(to_plain, told.transcripts[0].events), *entries]
    return await visit.page(
        "run",
        run=run,
        browser=browser_of(visit, run.conversation_id),
        events=sorted(events, key=lambda each: datetime.fromisoformat(each["create_time"])),
        is_partial=told.transcripts[0].partial or len(judged.entries) == 200,
        seconds=(run.end_time.ToMilliseconds() - run.create_time.ToMilliseconds()) / 1000,
        sent=visit.api.ledger.ListEffects(ListEffectsRequest(run_id=run.id, page_size=50, page_token=visit["page"])),
        spent=visit.api.ledger.GetSpending(GetSpendingRequest(run_id=run.id)),
    )


@route("POST /runs/{id}/cancel")
async def cancel(visit: Visit) -> Response:
    await visit.api.runs.CancelRun(pb.CancelRunRequest(id=visit["id"]))
    return done("Stopped.")


@route("POST /runs/{id}/resume")
async def resume(visit: Visit) -> Response:
    await visit.api.runs.ResumeRun(pb.ResumeRunRequest(id=visit["id"]))
    return done("It goes on.")


@route("POST /runs/{id}/steer")
async def steer(visit: Visit) -> Response:
    request = pb.SteerRunRequest(id=visit["id"], message=visit["message"], request_id=visit["request_id"])
    await visit.api.runs.SteerRun(request)
    return done("It reads that at its next step.")
