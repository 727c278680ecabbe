import asyncio
from contextlib import suppress

import grpc
from starlette.responses import Response

from housekey.common.messages import from_word
from housekey.gateway.console.api import PATIENT
from housekey.gateway.console.visit import Pages, Visit, done
from housekey.v1 import memory_pb2 as pb
from housekey.v1.runs_pb2 import ScrubTranscriptsRequest


async def listing(visit: Visit) -> Response:
    memory = visit.api.memory
    if visit["q"]:
        found = memory.SearchMemories(pb.SearchMemoriesRequest(query=visit["q"], limit=30))
        return await visit.page("memory", listed=found, proposals=[])
    latest = pb.ListMemoriesRequest(page_size=30, page_token=visit["page"], newest_first=True)
    return await visit.page("memory", listed=memory.ListMemories(latest), proposals=_proposals(visit))


async def _proposals(visit: Visit) -> list[list[pb.Memory]]:
    """Each with the record that it conflicts with, if there is one."""

    async def with_rival(proposal: pb.Memory) -> list[pb.Memory]:
        if proposal.conflicts_with:
            with suppress(grpc.aio.AioRpcError):  # it may have expired
                rival = await visit.api.memory.GetMemory(pb.GetMemoryRequest(id=proposal.conflicts_with))
                return [proposal, rival.memory]
        return [proposal]

    listed = await visit.api.memory.ListMemories(pb.ListMemoriesRequest(view=pb.MEMORY_VIEW_REVIEW, page_size=10))
    return await asyncio.gather(*map(with_rival, listed.memories))


async def one(visit: Visit) -> Response:
    return await visit.page("record", found=visit.api.memory.GetMemory(pb.GetMemoryRequest(id=visit["id"])))


async def add(visit: Visit) -> Response:
    request = pb.CreateMemoryRequest(text=visit["text"], use=from_word(pb.MemoryUse, visit["use"] or "automatic"))
    request.scope = pb.MEMORY_SCOPE_SHARED if visit["shared"] else pb.MEMORY_SCOPE_USER
    made = await visit.api.memory.CreateMemory(request)
    replaced = f" It replaces: {made.superseded[0].text[:200]}" if made.superseded else ""
    return done("That was known already." if made.merged else f"Remembered.{replaced}")


async def correct(visit: Visit) -> Response:
    await visit.api.memory.CorrectMemory(pb.CorrectMemoryRequest(id=visit["id"], text=visit["text"]))
    return done("Corrected.")


async def review(visit: Visit) -> Response:
    request = pb.ReviewMemoryRequest(id=visit["id"], answer=from_word(pb.MemoryAnswer, visit["answer"]))
    await visit.api.memory.ReviewMemory(request)
    return done("Rejected." if request.answer == pb.MEMORY_ANSWER_REJECT else "Accepted.")


async def forget(visit: Visit) -> Response:
    gone = await visit.api.memory.ForgetMemory(pb.ForgetMemoryRequest(id=visit["id"]), timeout=PATIENT)
    message = "Forgotten."
    if visit["transcripts"]:
        request = ScrubTranscriptsRequest(texts=gone.texts, memory_ids=gone.erased_ids)
        if count := len((await visit.api.runs.ScrubTranscripts(request, timeout=PATIENT)).run_ids):
            message = f"Forgotten, and erased from {count} transcript{'s' * (count > 1)}."
    if gone.similar_ids:
        message += " The same words are in other memories, which stay; search for them."
    return done(message, "/memory")


PAGES: Pages = {
    "GET /memory": listing,
    "GET /memory/{id}": one,
    "POST /memory": add,
    "POST /memory/{id}/correct": correct,
    "POST /memory/{id}/review": review,
    "POST /memory/{id}/forget": forget,
}
