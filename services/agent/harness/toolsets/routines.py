"""Do something later, or regularly."""

from housekey.agent.harness.host import Host
from housekey.agent.harness.outputs import ToolError
from housekey.v1 import harness_pb2 as pb
from housekey.v1.routines_pb2 import RoutineSpec, Schedule


async def add_routine(
    host: Host, name: str, prompt: str, cron: str = "", every: str = "", at: str = "", zone: str = ""
) -> str:
    """Run a prompt later. Give one of cron, every (like 2h) and at (ISO time). The zone defaults to the owner's."""
    when = {kind: value for kind, value in (("cron", cron), ("every", every), ("at", at)) if value}
    if len(when) != 1:
        raise ToolError("Give exactly one of cron, every and at.")
    spec = RoutineSpec(name=name, prompt=prompt, schedule=Schedule(zone=zone, **when))
    routine = (await host.ProposeRoutine(pb.ProposeRoutineRequest(spec=spec))).routine
    return f"Added {routine.id}. It first runs at {routine.next_time.ToJsonString()}."


TOOLS = (add_routine,)
