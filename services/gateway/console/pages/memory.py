import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import grpc
from starlette.responses import Response

from housekey.common.rpc.messages import build, from_word, to_word
from housekey.gateway.api.own_client import PATIENT
from housekey.gateway.console.visit import Visit, done, route
from housekey.v1 import memory_pb2 as pb

# A form may have only so many fields.
_MAX_LISTED = 200
_OF_EACH_TOPIC = 8
_PLACES = {
    pb.MENTION_PLACE_MEMORY: "Memory",
    pb.MENTION_PLACE_TRANSCRIPT: "A conversation",
    pb.MENTION_PLACE_FEED: "The feed",
    pb.MENTION_PLACE_NOTICE: "A notice",
    pb.MENTION_PLACE_GOAL: "A goal",
    pb.MENTION_PLACE_IDEA: "An idea",
    pb.MENTION_PLACE_ROUTINE_HISTORY: "A routine's history",
}


@route("GET /memory")
async def listing(visit: Visit) -> Response:
    memory = visit.api.memory
    if visit["q"]:
        found = memory.SearchMemories(pb.SearchMemoriesRequest(query=visit["q"], limit=30))
        return await visit.page("memory_list", listed=found)
    counted = await memory.CountMemories(pb.CountMemoriesRequest())
    counts = {to_word(pb.MemoryTopic, each.topic): each.count for each in counted.topics}
    if any(visit[name] for name in ("topic", "view", "use", "scope", "page", "filtered")):
        filters = {name: visit[name] or None for name in ("topic", "view", "use", "scope")}
        request = build(pb.ListMemoriesRequest, filters, page_size=30, page_token=visit["page"], newest_first=True)
        return await visit.page("memory_list", listed=memory.ListMemories(request), counts=counts)

    waiting = pb.ListMemoriesRequest(view=pb.MEMORY_VIEW_REVIEW, page_size=2, page_token=visit["review"])
    to_review = await memory.ListMemories(waiting)
    latest = partial(build, pb.ListMemoriesRequest, {"page_size": _OF_EACH_TOPIC, "newest_first": True})
    topics = [topic for topic in counts if topic not in ("documents", "chats", "principles")]
    groups = asyncio.gather(*(memory.ListMemories(latest(topic=topic)) for topic in topics))
    proposals = _with_rivals(visit, to_review.memories)
    return await visit.page("memory", counts=counts, groups=groups, to_review=to_review, proposals=proposals)


async def _with_rivals(visit: Visit, proposals: Iterable[pb.Memory]) -> list[list[pb.Memory]]:
    """Each with the record that it conflicts with, if there is one."""

    async def with_rival(proposal: pb.Memory) -> list[pb.Memory]:
        if proposal.conflicts_with:
            with suppress(grpc.aio.AioRpcError):  # it may have expired
                rival = await visit.api.memory.GetMemory(pb.GetMemoryRequest(id=proposal.conflicts_with))
                return [proposal, rival.memory]
        return [proposal]

    return await asyncio.gather(*map(with_rival, proposals))


@route("GET /memory/{id}")
async def one(visit: Visit) -> Response:
    return await visit.page("record", found=visit.api.memory.GetMemory(pb.GetMemoryRequest(id=visit["id"])))


@route("POST /memory")
async def add(visit: Visit) -> Response:
    request = pb.CreateMemoryRequest(text=visit["text"], use=from_word(pb.MemoryUse, visit["use"] or "automatic"))
    request.scope = pb.MEMORY_SCOPE_SHARED if visit["shared"] else pb.MEMORY_SCOPE_USER
    made = await visit.api.memory.CreateMemory(request)
    resembles = " It resembles an earlier memory, and both hold." * made.HasField("look_alike")
    return done("That was known already." if made.merged else f"Remembered.{resembles}")


@route("POST /memory/{id}/correct")
async def correct(visit: Visit) -> Response:
    await visit.api.memory.CorrectMemory(pb.CorrectMemoryRequest(id=visit["id"], text=visit["text"]))
    return done("Confirmed." if visit["confirms"] else "Corrected.")


@route("POST /memory/{id}/use")
async def set_use(visit: Visit) -> Response:
    request = build(pb.UpdateMemoryRequest, {name: visit[name] or None for name in ("id", "use", "scope")})
    others = (await visit.api.memory.UpdateMemory(request)).restricted_count
    return done(f"Saved, and for {others} more that said the same." if others else "Saved.")


@route("POST /memory/{id}/review")
async def review(visit: Visit) -> Response:
    request = pb.ReviewMemoryRequest(id=visit["id"], answer=from_word(pb.MemoryAnswer, visit["answer"]))
    await visit.api.memory.ReviewMemory(request)
    return done({"accept": "Accepted.", "reject": "Rejected."}.get(visit["answer"], "Both hold."))


@route("POST /memory/{id}/restore")
async def restore(visit: Visit) -> Response:
    await visit.api.memory.RestoreMemory(pb.RestoreMemoryRequest(id=visit["id"]))
    return done("Restored.")


def _by_holder(mentions: Iterable[pb.Mention]) -> list[dict[str, Any]]:
    holders: dict[str, dict[str, Any]] = {}
    for each in mentions:
        holder = {"id": each.id, "place": _PLACES[each.place], "is_tied": each.is_tied, "texts": []}
        holders.setdefault(each.id, holder)["texts"].append(each.text)
    return list(holders.values())


@route("GET /memory/{id}/forget")
async def before_forgetting(visit: Visit) -> Response:
    request = pb.ForgetMemoryRequest(id=visit["id"], validate_only=True)
    found = await visit.api.memory.ForgetMemory(request, timeout=PATIENT)
    same = _by_holder(each for each in found.mentions if each.is_same)
    close = _by_holder(each for each in found.mentions if not each.is_same)
    unlisted = len(same[_MAX_LISTED:])
    return await visit.page("forget", text=found.texts[0], same=same[:_MAX_LISTED], unlisted=unlisted, close=close)


@route("POST /memory/{id}/forget")
async def forget(visit: Visit) -> Response:
    listed, ticked, also = ({str(each) for each in visit.form.getlist(name)} for name in ("listed", "erase", "also"))
    request = pb.ForgetMemoryRequest(id=visit["id"], keep_ids=listed - ticked, also_ids=also)
    mentions = (await visit.api.memory.ForgetMemory(request, timeout=PATIENT)).mentions
    erased = len({each.id for each in mentions if each.is_erased})
    kept = len({each.id for each in mentions if each.is_same and not each.is_erased})
    message = f"Forgotten, and erased from {erased} other place{'s' * (erased > 1)}." if erased else "Forgotten."
    return done(message + f" It is still in {kept} that you chose to keep." * bool(kept), "/memory")
