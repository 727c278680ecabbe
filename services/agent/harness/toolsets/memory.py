"""List, explain, correct or forget memories."""

from housekey.agent.harness.host import Host
from housekey.agent.harness.outputs import ToolError
from housekey.v1 import harness_pb2 as pb
from housekey.v1.memory_pb2 import MemoryTopic


async def list_memories(host: Host, topic: str = "", page: int = 1) -> str:
    """List what you know, newest first, with when and why you kept it. `topic` is you (the owner), people, projects,
    preferences, principles, other, documents or chats. With none, it gives a few of each."""
    if (name := f"MEMORY_TOPIC_{topic.strip().upper() or 'UNSPECIFIED'}") not in MemoryTopic.DESCRIPTOR.values_by_name:
        raise ToolError("`topic` is you, people, projects, preferences, principles, other, documents or chats.")
    request = pb.BrowseMemoryRequest(topic=MemoryTopic.Value(name), page=min(max(page, 1), 100_000) - 1)
    return "\n".join((await host.BrowseMemory(request)).lines)


async def explain_memory(host: Host, memory_id: str) -> str:
    """Say when and why one memory was kept."""
    return "\n".join((await host.BrowseMemory(pb.BrowseMemoryRequest(id=memory_id.strip() or "?"))).lines)


async def correct_memory(host: Host, memory_id: str, text: str) -> str:
    """Replace a memory's text, when the owner says that it is wrong. Quote their sentence if it stands alone."""
    await host.ReviseMemory(pb.ReviseMemoryRequest(id=memory_id, text=text))
    return "Corrected."


async def forget_memory(host: Host, memory_id: str) -> str:
    """Erase a memory for good, with what says the same in past conversations. Only when the owner tells you to."""
    await host.ReviseMemory(pb.ReviseMemoryRequest(id=memory_id, forget=True))
    return "It is erased as soon as this task ends. Do not repeat what it said."


TOOLS = (list_memories, explain_memory, correct_memory, forget_memory)
