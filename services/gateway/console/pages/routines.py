import asyncio

from starlette.responses import Response

from housekey.common import routine_yaml
from housekey.common.errors import HousekeyError
from housekey.common.routine_files import Fields, to_fields, to_spec
from housekey.gateway.console.api import PATIENT
from housekey.gateway.console.visit import Pages, Visit, done
from housekey.v1 import routines_pb2 as pb
from housekey.v1.channels_pb2 import ListPairingsRequest


async def listing(visit: Visit) -> Response:
    return await visit.page(
        "routines",
        listed=visit.api.routines.ListRoutines(pb.ListRoutinesRequest(page_size=50, page_token=visit["page"])),
        history=visit.api.routines.ListSlots(pb.ListSlotsRequest(newest_first=True, page_size=10)),
    )


async def new(visit: Visit) -> Response:
    purposes = {name: text.partition("\n")[0].removeprefix("# ") for name, text in routine_yaml.templates().items()}
    text = routine_yaml.template_named(visit["template"]) if visit["template"] else ""
    paired = visit.api.channels.ListPairings(ListPairingsRequest())
    return await visit.page(
        "new_routine", paired=paired, purposes=purposes, text=text, blanks=routine_yaml.blanks_in(text)
    )


async def one(visit: Visit) -> Response:
    found = await visit.api.routines.GetRoutine(pb.GetRoutineRequest(routine=visit["id"]))
    slots = pb.ListSlotsRequest(routine=found.routine.id, newest_first=True, page_size=20, page_token=visit["page"])
    text = routine_yaml.dump_one(to_fields(found.routine.spec))
    return await visit.page("routine", found=found, text=text, history=visit.api.routines.ListSlots(slots))


async def _written(visit: Visit) -> pb.RoutineSpec:
    common = {"name": visit["name"], "channel": visit["channel"]}
    if "text" in visit.form:
        specs = await asyncio.to_thread(routine_yaml.parse, "routine", visit.text("text"))
        if len(specs) != 1:
            raise HousekeyError("Write one routine here. `housekey routines apply` takes several.")
        spec = specs[0][1]
    elif template := visit["template"]:
        blanks = routine_yaml.blanks_in(routine_yaml.template_named(template))
        filled = routine_yaml.fill(template, {blank: visit[f"blank_{blank}"] for blank in blanks})
        spec = to_spec(filled | common)
    else:
        spec = to_spec(common | {visit["work"]: visit["prompt"]} | _trigger(visit))
    return spec


def _trigger(visit: Visit) -> Fields:
    kind = visit["trigger"]
    if kind == "time":
        hour, _, minute = visit["time"].partition(":")
        return {"cron": f"{minute.removeprefix('0')} {hour.removeprefix('0')} * * {visit['days']}"}
    if kind == "watch":
        return {"watch": {visit["source"]: visit["watch"]}}
    if kind not in ("every", "at", "cron", "on"):
        raise HousekeyError("Choose when the routine starts.")
    return {kind: visit[kind]}


async def preview(visit: Visit) -> Response:
    found = await visit.api.routines.PreviewRoutine(pb.PreviewRoutineRequest(spec=await _written(visit)))
    return await visit.part("routine_preview", preview=found.preview)


async def create(visit: Visit) -> Response:
    saved = await visit.api.routines.CreateRoutine(pb.CreateRoutineRequest(spec=await _written(visit)))
    return done("Saved.", f"/routines/{saved.routine.id}")


async def edit(visit: Visit) -> Response:
    routine = (await visit.api.routines.GetRoutine(pb.GetRoutineRequest(routine=visit["id"]))).routine
    request = pb.UpdateRoutineRequest(routine=routine.id, spec=await _written(visit))
    request.expected_revision = visit.number("revision")
    request.labels.extend(label for label in routine.labels if not (visit["accept"] and label == "untrusted"))
    return done(f"Saved as revision {(await visit.api.routines.UpdateRoutine(request)).routine.revision}.")


async def run(visit: Visit) -> Response:
    request = pb.RunRoutineRequest(routine=visit["id"], request_id=visit["request_id"])
    started = await visit.api.routines.RunRoutine(request, timeout=PATIENT)
    return done("Started." if started.HasField("slot") else f"It looked. New things: {started.event_count}.")


async def pause(visit: Visit) -> Response:
    await visit.api.routines.PauseRoutines(pb.PauseRoutinesRequest(routine=visit["id"]))
    return done("Paused.")


async def resume(visit: Visit) -> Response:
    await visit.api.routines.ResumeRoutines(pb.ResumeRoutinesRequest(routine=visit["id"]))
    return done("Resumed.")


async def remove(visit: Visit) -> Response:
    await visit.api.routines.DeleteRoutine(pb.DeleteRoutineRequest(routine=visit["id"]))
    return done("Removed.", "/routines")


PAGES: Pages = {
    "GET /routines": listing,
    "GET /routines/new": new,
    "GET /routines/{id}": one,
    "POST /routines": create,
    "POST /routines/preview": preview,
    "POST /routines/{id}/edit": edit,
    "POST /routines/{id}/run": run,
    "POST /routines/{id}/pause": pause,
    "POST /routines/{id}/resume": resume,
    "POST /routines/{id}/remove": remove,
}
