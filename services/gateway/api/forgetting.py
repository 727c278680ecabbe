"""Carries a forgetting through every service that may hold what the memory says."""

import asyncio
from collections.abc import Sequence

import grpc

from housekey.common.database.engine import Database
from housekey.common.rpc.callers import HOSTS
from housekey.common.rpc.clients import CallOptions, Peers, ignoring
from housekey.common.rpc.server import Call, current_owner
from housekey.gateway.api.forwarding import DEFAULT_TIMEOUT_SECONDS
from housekey.gateway.tables import notices
from housekey.gateway.users.accounts import current_token
from housekey.gateway.users.scopes import missing_scope
from housekey.user_data.mentions import Texts, choose, mentions_in_tables
from housekey.v1 import memory_pb2 as pb
from housekey.v1 import mentions_pb2
from housekey.v1.events_pb2 import Event
from housekey.v1.memory_pb2_grpc import MemoryServiceStub
from housekey.v1.mentions_pb2_grpc import ForgettingServiceStub, MentionServiceStub
from housekey.v1.runs_pb2 import RUN_STATE_CANCELLED

_AFTER_RUN_SECONDS = 600
# A token must be able to change a place, or forgetting would read and erase what its scopes do not cover.
_PLACES = {
    pb.MENTION_PLACE_TRANSCRIPT: ("agent", "RunService"),
    pb.MENTION_PLACE_FEED: ("scheduler", "FeedService"),
    pb.MENTION_PLACE_GOAL: ("scheduler", "GoalService"),
    pb.MENTION_PLACE_IDEA: ("scheduler", "IdeaService"),
    pb.MENTION_PLACE_ROUTINE_HISTORY: ("scheduler", "RoutineService"),
    pb.MENTION_PLACE_NOTICE: ("gateway", "NoticeService"),
}


def forgetting_handler(peers: Peers, database: Database) -> grpc.GenericRpcHandler:
    """The gateway serves this one RPC of MemoryService itself, since only it may call all who hold mentions."""

    async def handle(request: pb.ForgetMemoryRequest, call: Call) -> pb.ForgetMemoryResponse:
        options = peers.as_owner(current_owner(), call.time_remaining() or DEFAULT_TIMEOUT_SECONDS)
        return await _forget(peers, database, request, current_owner(), current_token().scopes, options)

    handler = grpc.unary_unary_rpc_method_handler(
        handle, pb.ForgetMemoryRequest.FromString, pb.ForgetMemoryResponse.SerializeToString
    )
    return grpc.method_handlers_generic_handler("housekey.v1.MemoryService", {"ForgetMemory": handler})


async def forget_after_run(peers: Peers, database: Database, event: Event) -> None:
    """What the owner told a run to forget. After a failure the event comes again."""
    ended = event.run_ended
    for memory_id in ended.forgotten_ids if ended.state != RUN_STATE_CANCELLED else ():
        request, options = pb.ForgetMemoryRequest(id=memory_id), peers.as_owner(event.owner, _AFTER_RUN_SECONDS)
        with ignoring(grpc.StatusCode.NOT_FOUND):  # it went with another, or on an earlier try
            await _forget(peers, database, request, event.owner, ["all"], options)


async def _forget(
    peers: Peers,
    database: Database,
    request: pb.ForgetMemoryRequest,
    owner: str,
    scopes: Sequence[str],
    options: CallOptions,
) -> pb.ForgetMemoryResponse:
    planner = ForgettingServiceStub(peers.to("memory"))
    host_of = {
        place: host
        for place, (host, service) in _PLACES.items()
        if not missing_scope(scopes, f"{service}/Erase")
        if not (request.keep_transcripts and place == pb.MENTION_PLACE_TRANSCRIPT)
    }
    others = {host: MentionServiceStub(peers.to(host)) for host in HOSTS["MentionService"] if host in host_of.values()}
    own = mentions_in_tables(database, Texts("notice", notices, ("text",), "subject_id"))

    plan = await planner.PlanForgetting(mentions_pb2.PlanForgettingRequest(forgetting=request), **options)
    query, response = plan.query, plan.in_memory
    finding = mentions_pb2.FindMentionsRequest(query=query)
    answers = await asyncio.gather(*(stub.FindMentions(finding, **options) for stub in others.values()))
    found = [*(each for answer in answers for each in answer.mentions), *await own.find(owner, query)]
    judging = mentions_pb2.JudgeMentionsRequest(query=query, mentions=(each for each in found if each.place in host_of))
    mentions = choose((await planner.JudgeMentions(judging, **options)).mentions, request)

    def erased_at(host: str) -> list[pb.Mention]:
        return [each for each in mentions if each.is_erased and host_of[each.place] == host]

    if not request.validate_only:
        for host, stub in others.items():
            await stub.EraseMentions(mentions_pb2.EraseMentionsRequest(mentions=erased_at(host)), **options)
        await own.erase(owner, erased_at("gateway"))
        # Memory goes last, so that a failure can be tried again. It plans afresh, to reach what was saved meanwhile.
        response = await MemoryServiceStub(peers.to("memory")).ForgetMemory(request, **options)
    response.mentions.extend(mentions)
    response.skipped_places.extend(place for place in _PLACES if place not in host_of)
    return response
