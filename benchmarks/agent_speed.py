"""How long Housekey itself takes around a model that answers at once. Run: python -m benchmarks.agent_speed"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from queue import Queue
from threading import Thread

from housekey.common.programs.finding import ensure_program
from housekey.common.settings import DEFAULT_EMBEDDING_MODEL
from housekey.v1.memory_pb2 import CreateMemoryRequest
from housekey.v1.runs_pb2 import RUN_STATE_SUCCEEDED, CreateRunRequest
from tests.support.model import APIS, Model, call
from tests.support.stack import Stack

# Someone reads the reply and types the next message.
PAUSE_SECONDS = 5
SHORT_RUNS, SHORT_STEPS = 9, 9


def report(what: str, seconds: Sequence[float], target_ms: int = 0) -> None:
    median, worst = statistics.median(seconds) * 1000, max(seconds) * 1000
    target = f" (target {target_ms:,} ms)" if target_ms else ""
    print(f"{what}: median {median:,.1f} ms, worst {worst:,.1f} ms, of {len(seconds)}{target}")


def measure_messages(stack: Stack, model: Model, messages: int) -> None:
    arrivals: list[float] = []

    def run(prompt: str, conversation_id: str, reply: str) -> tuple[str, float]:
        arrivals.clear()
        model.moves.append(lambda request: arrivals.append(time.perf_counter()) or reply)
        start = time.perf_counter()
        created = stack.gateway.runs.CreateRun(CreateRunRequest(prompt=prompt, conversation_id=conversation_id)).run
        ended = stack.gateway.wait(created.id)
        assert ended.state == RUN_STATE_SUCCEEDED, ended.error
        time.sleep(PAUSE_SECONDS)
        return ended.conversation_id, arrivals[0] - start

    firsts = [run(f"Where do I live, try {number}?", "", "In Delhi.") for number in range(messages + 1)][1:]
    report("New conversation", [seconds for _, seconds in firsts])
    conversation_id = firsts[-1][0]
    report("Follow-up", [run(f"And {number}?", conversation_id, "Yes.")[1] for number in range(messages)], 300)


class Walk:
    """A run whose model answers only when told to."""

    def __init__(self, stack: Stack, model: Model, prompt: str) -> None:
        self._stack, self._model, self._count = stack, model, 0
        self._arrivals: Queue[float] = Queue()
        self._moves: Queue[object] = Queue()
        model.moves.append(self._hold)
        self._id = stack.gateway.runs.CreateRun(CreateRunRequest(prompt=prompt)).run.id
        Thread(target=stack.gateway.wait, args=(self._id,), daemon=True).start()  # as the command line watches it
        self._arrivals.get(timeout=60)

    def _hold(self, _request: object) -> object:
        self._arrivals.put(time.perf_counter())
        return self._moves.get()

    def step(self) -> float:
        self._count += 1
        self._model.moves.append(self._hold)
        start = time.perf_counter()
        self._moves.put(call("write_file", path=f"{self._count}.txt", content="x"))
        return self._arrivals.get(timeout=60) - start

    def end(self) -> None:
        self._moves.put("Ok.")
        ended = self._stack.gateway.wait(self._id)
        assert ended.state == RUN_STATE_SUCCEEDED, ended.error
        time.sleep(PAUSE_SECONDS)


def measure_steps(stack: Stack, model: Model, steps: int) -> None:
    """A long run and a short one take turns, so that a drift in the machine's speed falls on both."""
    long, early, late = Walk(stack, model, "Take many notes."), [], []
    for _ in range(steps - SHORT_RUNS * SHORT_STEPS // 2):
        long.step()
    for _ in range(SHORT_RUNS):
        short = Walk(stack, model, "Take a few notes.")
        for _ in range(SHORT_STEPS):
            early.append(short.step())
            late.append(long.step())
        short.end()
    long.end()
    report(f"Around step {SHORT_STEPS // 2 + 1}", early)
    report(f"Around step {steps}", late)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--api", choices=APIS, default="chat")
    parser.add_argument("--messages", type=int, default=9)
    parser.add_argument("--steps", type=int, default=500)
    options = parser.parse_args()
    programs = {name: ensure_program(name, print) for name in ("opa", "nats-server", "bwrap")}
    settings = {"sandbox": {"warm_seconds": 180}, "memory": {"embedding_model": DEFAULT_EMBEDDING_MODEL}}
    # The stand-in for the Responses API reports no usage, so each call counts at the size of its request.
    settings["budget.tokens"] = dict.fromkeys(("run", "day", "month"), 1_000_000_000)
    with tempfile.TemporaryDirectory() as folder, Model() as model:
        stack = Stack(Path(folder), programs, settings)
        try:
            model.use_in(stack.up(), api=options.api)
            stack.gateway.memory.CreateMemory(CreateMemoryRequest(text="I live in Delhi"))
            measure_messages(stack, model, options.messages)
            measure_steps(stack, model, options.steps)
        finally:
            stack.down()


if __name__ == "__main__":
    main()
