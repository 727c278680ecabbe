"""Search this conversation, summarised parts too."""

from housekey.agent.harness.host import Host
from housekey.agent.harness.model.conversation import lines_in
from housekey.v1 import harness_pb2 as pb

_AROUND = 300


async def search_history(host: Host, words: str) -> str:
    """Find the latest messages and results that hold all these words."""
    wanted, found = words.casefold().split(), []
    for stored in (await host.SearchHistory(pb.SearchHistoryRequest(words=wanted))).messages:
        for line in lines_in(stored):
            if all(word in line.casefold() for word in wanted) and "search_history" not in line:
                speaker, _, said = line.partition(": ")
                place = said.casefold().find(wanted[0])
                found.append(f"{speaker}: {said[max(place - _AROUND, 0) : place + _AROUND]}")
    return "\n\n".join(found) or "Nothing found."


TOOLS = (search_history,)
