from starlette.responses import Response

from housekey.gateway.console.visit import Visit, done, route
from housekey.v1 import memory_pb2 as pb


@route("GET /principles")
async def listing(visit: Visit) -> Response:
    return await visit.page("principles", found=visit.api.memory.GetPrinciples(pb.GetPrinciplesRequest()))


@route("POST /principles")
async def add(visit: Visit) -> Response:
    made = await visit.api.memory.CreateMemory(
        pb.CreateMemoryRequest(text=visit["text"], kind=pb.MEMORY_KIND_PRINCIPLE)
    )
    return done("That was known already, and is a principle now." if made.merged else "Added.")


@route("POST /principles/learning")
async def switch(visit: Visit) -> Response:
    await visit.api.memory.SetPrincipleLearning(pb.SetPrincipleLearningRequest(is_learning=bool(visit["on"])))
    return done("Switched on." if visit["on"] else "Switched off. Your principles stay.")
