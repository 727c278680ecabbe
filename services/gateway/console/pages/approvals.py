from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import grpc
from starlette.responses import Response

from housekey.common.database.engine import MAX_PAGE_SIZE
from housekey.common.rpc.clients import all_pages
from housekey.common.rpc.messages import from_word, to_plain
from housekey.formats.outcomes import answer_to, outcome_of, still_waiting
from housekey.gateway.console.visit import Visit, done, route
from housekey.v1 import approvals_pb2 as pb
from housekey.v1.audit_pb2 import ListAuditEntriesRequest
from housekey.v1.grants_pb2 import ListSuggestionsRequest
from housekey.v1.ledger_pb2 import Effect, ListEffectsRequest
from housekey.v1.vocabulary_pb2 import SCOPE_ONCE, Scope

_LEDGER_SECONDS = 2


async def cards_by_run(visit: Visit, run_ids: Sequence[str]) -> dict[str, list[dict[str, Any]]]:
    """For the macro `cards`: all that each run has asked, answered or not."""
    request = pb.ListApprovalsRequest(run_ids=run_ids, include_settled=True)
    found = await _with_outcomes(visit, await all_pages(visit.api.approvals.ListApprovals, request))
    return {run_id: [each for each in found if each["run_id"] == run_id] for run_id in run_ids}


async def _with_outcomes(visit: Visit, approvals: Sequence[pb.Approval]) -> list[dict[str, Any]]:
    effects: Sequence[Effect] = []
    if approved := [each.id for each in approvals if each.state == pb.APPROVAL_STATE_APPROVED]:
        request = ListEffectsRequest(approval_ids=approved[-MAX_PAGE_SIZE:], page_size=MAX_PAGE_SIZE)
        with suppress(grpc.aio.AioRpcError):  # the others must still be answerable while authd is down
            effects = (await visit.api.ledger.ListEffects(request, timeout=_LEDGER_SECONDS)).effects
    return [to_plain(each) | {"answer": answer_to(each), "outcome": outcome_of(each, effects)} for each in approvals]


def _onward(visit: Visit) -> str:
    """Another user's approval is gone from sight once it is answered, and so is its page."""
    return "/approvals" if visit["is_anothers"] else ""


@route("GET /approvals")
async def waiting(visit: Visit) -> Response:
    answers = ListAuditEntriesRequest(kind="approval", newest_first=True, page_size=8)
    return await visit.page(
        "approvals",
        answered=visit.api.audit.ListAuditEntries(answers),
        suggested=visit.api.grants.ListSuggestions(ListSuggestionsRequest()),
    )


@route("GET /approvals/{id}")
async def one(visit: Visit) -> Response:
    found = await visit.api.approvals.GetApproval(pb.GetApprovalRequest(id=visit["id"]))
    return await visit.page("approval", approvals=_with_outcomes(visit, [found.approval]))


@route("GET /approvals/{id}/picture")
async def picture(visit: Visit) -> Response:
    found = await visit.api.approvals.GetApproval(pb.GetApprovalRequest(id=visit["id"]))
    return Response(found.picture, media_type="image/jpeg")


@route("POST /approvals/approve-all")
async def approve_all(visit: Visit) -> Response:
    response = await visit.api.approvals.Approve(pb.ApproveRequest(ids=(ids := visit.words("ids"))))
    return done(still_waiting(response) or f"Approved {len(ids)}.")


@route("POST /approvals/{id}/approve")
async def approve(visit: Visit) -> Response:
    request = pb.ApproveRequest(ids=[visit["id"]], scope=from_word(Scope, visit["scope"] or "once"))
    # The form hides these for a single request, but still sends them.
    if request.scope != SCOPE_ONCE:
        request.targets.extend(filter(None, [visit["targets"]]))
        if duration := visit.duration("for"):
            request.duration.FromTimedelta(duration)
    if "text" in visit.form:
        request.edited_text = visit.text("text")
    return done(still_waiting(await visit.api.approvals.Approve(request)) or "Approved.", _onward(visit))


@route("POST /approvals/{id}/changes")
async def request_changes(visit: Visit) -> Response:
    await visit.api.approvals.RequestChanges(pb.RequestChangesRequest(id=visit["id"], note=visit["note"]))
    return done("The agent is asked to revise it.")


@route("POST /approvals/{id}/deny")
async def deny(visit: Visit) -> Response:
    await visit.api.approvals.Deny(pb.DenyRequest(ids=[visit["id"]], note=visit["note"]))
    return done("Denied.", _onward(visit))
