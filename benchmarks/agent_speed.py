"""How long Housekey itself takes around a model that answers at once. Run: python -m benchmarks.agent_speed"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from housekey.common.programs import ensure_program
from housekey.common.settings import DEFAULT_EMBEDDING_MODEL
from housekey.v1.memory_pb2 import CreateMemoryRequest
from housekey.v1.runs_pb2 import RUN_STATE_SUCCEEDED, CreateRunRequest
from tests.support.model import APIS, Model, call
from tests.support.stack import Stack

# Someone reads the reply and types the next message.
PAUSE_SECONDS = 5


def report(what: str, seconds: Sequence[float], target_ms: int) -> None:
    median, worst = statistics.median(seconds) * 1000, max(seconds) * 1000
    print(f"{what}: median {median:,.1f} ms, worst {worst:,.1f} ms, of {len(seconds)} (target {target_ms:,} ms)")


def measure(stack: Stack, model: Model, messages: int, steps: int) -> None:
    arrivals: list[float] = []

    def run(prompt: str, conversation_id: str, *moves: object) -> tuple[str, float]:
        arrivals.clear()
        model.requests.clear()
        model.moves += [lambda request, move=move: arrivals.append(time.perf_counter()) or move for move in moves]
        start = time.perf_counter()
        created = stack.gateway.runs.CreateRun(CreateRunRequest(prompt=prompt, conversation_id=conversation_id)).run
        ended = stack.gateway.wait(created.id)
        assert ended.state == RUN_STATE_SUCCEEDED, ended.error
        time.sleep(PAUSE_SECONDS)
        return ended.conversation_id, arrivals[0] - start

    firsts = [run(f"Where do I live, try {number}?", "", "In Delhi.") for number in range(messages + 1)][1:]
    report("New conversation", [seconds for _, seconds in firsts], 3000)
    conversation_id = firsts[-1][0]
    report("Follow-up", [run(f"And {number}?", conversation_id, "Yes.")[1] for number in range(messages)], 300)
    run(
        "Take notes.",
        "",
        *(call("write_file", path=f"{number}.txt", content="x") for number in range(steps + 10)),
        "Ok.",
    )
    gaps = [later - earlier for earlier, later in pairwise(arrivals)]
    for middle in (5, steps // 10, steps // 2, steps):
        report(f"Step {middle}", gaps[middle - 4 : middle + 5], 30)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--api", choices=APIS, default="chat")
    parser.add_argument("--messages", type=int, default=9)
    parser.add_argument("--steps", type=int, default=500)
    options = parser.parse_args()
    programs = {name: ensure_program(name, print) for name in ("opa", "nats-server", "bwrap")}
    settings = {"sandbox": {"warm_seconds": 180}, "memory": {"embedding_model": DEFAULT_EMBEDDING_MODEL}}
    # The stand-in for the Responses API reports no usage, so each call counts at what was reserved.
    settings["budget.tokens"] = dict.fromkeys(("run", "day", "month"), 1_000_000_000)
    with tempfile.TemporaryDirectory() as folder, Model() as model:
        stack = Stack(Path(folder), programs, settings)
        try:
            model.use_in(stack.up(), api=options.api)
            stack.gateway.memory.CreateMemory(CreateMemoryRequest(text="I live in Delhi"))
            measure(stack, model, options.messages, options.steps)
        finally:
            stack.down()


if __name__ == "__main__":
    main()
