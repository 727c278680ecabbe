from datetime import UTC, date, datetime, time, timedelta

from starlette.responses import Response

from housekey.common.errors import HousekeyError, NotFoundError
from housekey.gateway.api.own_client import PATIENT
from housekey.gateway.console.visit import Visit, route
from housekey.user_data.zones import zone_named
from housekey.v1 import audit_pb2 as pb
from housekey.v1.policy_pb2 import ExplainDecisionRequest


def _midnight(visit: Visit, name: str, days_later: int = 0) -> datetime:
    try:
        day = date.fromisoformat(visit[name]) + timedelta(days=days_later)
        return datetime.combine(day, time(), zone_named(visit.zone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise HousekeyError(f"{visit[name][:100]!r} is not a day like 2030-01-31.") from None


@route("GET /audit")
async def listing(visit: Visit) -> Response:
    request = pb.ListAuditEntriesRequest(page_size=40, page_token=visit["page"], newest_first=True)
    request.kind, request.verdict, request.run_id = visit["kind"], visit["verdict"], visit["run"]
    request.action = visit["action"] and f"*{visit['action']}*"
    request.target_pattern = visit["target"] and f"*{visit['target']}*"
    if visit["since"]:
        request.start_time.FromDatetime(_midnight(visit, "since"))
    if visit["until"]:
        request.end_time.FromDatetime(_midnight(visit, "until", days_later=1))
    return await visit.page("audit", listed=visit.api.audit.ListAuditEntries(request))


@route("GET /audit/{sequence}")
async def one(visit: Visit) -> Response:
    sequence = visit.number("sequence")
    request = pb.ListAuditEntriesRequest(page_size=1, after_sequence=sequence - 1)
    entries = (await visit.api.audit.ListAuditEntries(request)).entries
    if not entries or entries[0].sequence != sequence:
        raise NotFoundError(f"There is no audit entry {sequence}.")
    return await visit.page("entry", entry=entries[0])


@route("POST /audit/{sequence}/explain")
async def explain(visit: Visit) -> Response:
    explained = await visit.api.policy.ExplainDecision(ExplainDecisionRequest(sequence=visit.number("sequence")))
    return await visit.part("explanation", explained=explained)


@route("GET /audit/{sequence}/receipt")
async def receipt(visit: Visit) -> Response:
    found = await visit.api.audit.GetReceipt(pb.GetReceiptRequest(sequence=(sequence := visit.number("sequence"))))
    headers = {"Content-Disposition": f'attachment; filename="receipt-{sequence}.json"'}
    return Response(found.receipt, headers=headers, media_type="application/json")


@route("POST /audit/verify")
async def verify(visit: Visit) -> Response:
    return await visit.part(
        "verified", found=await visit.api.audit.VerifyAudit(pb.VerifyAuditRequest(), timeout=PATIENT)
    )
