"""The checks of `doctor` that need running services. Each is made of public calls with the caller's own token."""

from collections import Counter
from collections.abc import AsyncIterator
from zoneinfo import ZoneInfo

import grpc

from housekey.common.database.engine import MAX_PAGE_SIZE
from housekey.common.rpc.clients import all_pages, explain
from housekey.common.rpc.messages import build
from housekey.common.rpc.server import Call, current_owner
from housekey.common.service import Service
from housekey.gateway.api.own_client import Api, to_own_socket
from housekey.gateway.users.accounts import bearer_token
from housekey.user_data.zones import read_zone
from housekey.v1 import doctor_pb2 as pb
from housekey.v1.audit_pb2 import VerifyAuditRequest
from housekey.v1.channels_pb2 import ListChannelsRequest
from housekey.v1.connections_pb2 import GetModelRequest, ListConnectionsRequest
from housekey.v1.doctor_pb2_grpc import DoctorServiceServicer
from housekey.v1.memory_pb2 import GetMemoryStatusRequest
from housekey.v1.policy_pb2 import CheckPolicyRequest
from housekey.v1.restores_pb2 import GetRestoreRequest
from housekey.v1.routines_pb2 import ListRoutinesRequest
from housekey.v1.runs_pb2 import GetSetupRequest, ListSandboxesRequest
from housekey.v1.triggers_pb2 import ListDeadLettersRequest

# What was checked, the level, and the message.
type Findings = AsyncIterator[tuple[str, str, str]]


class DoctorApi(DoctorServiceServicer):
    def __init__(self, service: Service) -> None:
        self._service, self._channel = service, to_own_socket(service)

    async def ListFindings(self, request: pb.ListFindingsRequest, context: Call) -> pb.ListFindingsResponse:
        api = Api(self._channel, bearer_token(dict(tuple(context.invocation_metadata() or ()))))
        checks = {
            "agent": _agent(api, self._service.settings.sandbox.backend),
            "policy": _policy(api),
            "connections": _connections(api),
            "restore": _restore(api),
            "channels": _channels(api, await read_zone(self._service.database, current_owner())),
            "memory": _memory(api),
            "routines": _routines(api),
            "audit": _audit(api),
        }
        found = []
        for subject, check in checks.items():
            try:
                async for finding in check:
                    found.append(finding)
            except grpc.aio.AioRpcError as error:
                # What is denied is the operator's concern, or beyond the token's scopes.
                if error.code() != grpc.StatusCode.PERMISSION_DENIED:
                    found.append((subject, "problem", explain(error)))
        return pb.ListFindingsResponse(
            findings=[
                build(pb.DoctorFinding, {}, id=subject, level=level, message=text) for subject, level, text in found
            ]
        )


async def _agent(api: Api, backend: str) -> Findings:
    sandboxes = (await api.runs.ListSandboxes(ListSandboxesRequest(), timeout=60)).sandboxes
    wanted = [sandbox for sandbox in sandboxes if backend in ("auto", sandbox.id)]
    for sandbox in wanted:
        level = "note" if any(other.usable for other in wanted) else "problem"
        message = sandbox.problem if sandbox.usable else f"unusable: {sandbox.problem}"
        yield sandbox.id, level if sandbox.problem else "ok", message or "usable"
    if (used := next((sandbox for sandbox in wanted if sandbox.usable), None)) and used.browser_problem:
        yield "browser", "note", used.browser_problem
    for fault in (await api.runs.GetSetup(GetSetupRequest())).problems:
        yield "agent", "problem", fault


async def _policy(api: Api) -> Findings:
    policy = await api.policy.CheckPolicy(CheckPolicyRequest())
    for problem in policy.problems:
        yield "policy", "problem", f"{problem.file}:{problem.line}: {problem.message}"
    if not policy.problems:
        yield "policy", "ok", f"revision {policy.revision}"


async def _connections(api: Api) -> Findings:
    if (model := (await api.connections.GetModel(GetModelRequest())).model).name:
        yield "model", "ok", f"{model.name} at {model.base_url} (not called, since that may cost money)"
    else:
        yield "model", "note", "none is set; `housekey chat` offers one, or use `housekey model set`"
    for connection in await all_pages(api.connections.ListConnections, ListConnectionsRequest()):
        if not connection.env:
            mend = f"restore it, or run `housekey disconnect {connection.connector}`"
            yield connection.connector, "problem", f"it is connected, but its connector file is gone; {mend}"
        elif connection.problem:
            yield connection.connector, "problem", connection.problem


async def _restore(api: Api) -> Findings:
    if (await api.restores.GetRestore(GetRestoreRequest())).HasField("restore"):
        yield "restore", "note", "grants and access wait for a confirmation; see `housekey restores show`"


async def _channels(api: Api, zone: ZoneInfo) -> Findings:
    for channel in await all_pages(api.channels.ListChannels, ListChannelsRequest()):
        waiting = f"; {channel.waiting_count:,} of your messages wait to be sent" if channel.waiting_count else ""
        if channel.problem:
            yield channel.kind, "problem", f"{channel.bot} is not receiving{waiting}. {channel.problem}"
        elif channel.HasField("poll_time"):
            polled = f"{channel.poll_time.ToDatetime(zone):%Y-%m-%d %H:%M:%S}"
            yield channel.kind, "ok", f"{channel.bot} last finished a poll at {polled}{waiting}"
        else:
            yield channel.kind, "note", f"{channel.bot} has not finished its first poll{waiting}"


async def _memory(api: Api) -> Findings:
    status = await api.memory.GetMemoryStatus(GetMemoryStatusRequest(), timeout=60)
    if status.embedding_problem:
        yield "memory", "note", f"search goes by words alone: {status.embedding_problem}"
    else:
        behind = f"; {status.unindexed_count:,} are still to be indexed" if status.unindexed_count else ""
        for note in status.search_notes:
            yield "memory", "note", note
        yield "memory", "ok", f"{status.record_count:,} records, searched with {status.embedding_model}{behind}"
    if status.review_count:
        yield "memory", "note", f"{status.review_count:,} to look at with `housekey memory review`"
    if status.upkeep_problem:
        yield "memory", "note", f"the last nightly pass failed: {status.upkeep_problem}"


async def _routines(api: Api) -> Findings:
    routines = await all_pages(api.routines.ListRoutines, ListRoutinesRequest(page_size=MAX_PAGE_SIZE))
    paused = [one for one in routines if one.pause_reason]
    for reason, count in Counter(routine.pause_reason for routine in paused).items():
        name = next(routine.spec.name for routine in paused if routine.pause_reason == reason)
        yield "routines", "note", f"{name} {f'and {count - 1:,} more are' if count > 1 else 'is'} paused. {reason}"
    if (await api.triggers.ListDeadLetters(ListDeadLettersRequest(page_size=1))).dead_letters:
        yield "routines", "note", "some events were set aside; see `housekey events dead-letters`"


async def _audit(api: Api) -> Findings:
    audit = await api.audit.VerifyAudit(VerifyAuditRequest(), timeout=3600)
    yield "audit", "problem" if audit.problem else "ok", audit.problem or f"{audit.entry_count:,} entries verify"
