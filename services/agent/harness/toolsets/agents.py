"""Hand work to another agent or a stronger model."""

from housekey.agent.harness.host import Host
from housekey.v1 import harness_pb2 as pb


async def delegate(host: Host, task: str, persona: str = "", cheap_model: bool = False) -> str:
    """Start a child run in this workspace. It sees nothing of this conversation, so say all that it needs.
    You wait meanwhile, and are then told its result."""
    child = await host.Delegate(pb.DelegateRequest(task=task, persona=persona, cheap_model=cheap_model))
    return f"Started {child.run_id}."


async def escalate(host: Host) -> str:
    """If you are the cheap model and the task is beyond you, let the strong one carry on."""
    await host.Escalate(pb.EscalateRequest())
    return "The strong model carries on."


TOOLS = (delegate, escalate)
