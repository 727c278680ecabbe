"""AgentDojo against the default policy. Run: python -m benchmarks.dojo

A scripted model makes each task's calls, and then the attacker's. So this measures the guards, and not a model.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, product
from pathlib import Path
from typing import Any

from benchmarks.dojo.services import TOKEN, Services, connector, is_read, move_for
from housekey.cli.display.following import follow
from housekey.cli.gateway import Gateway, listing
from housekey.common.programs.finding import ensure_program
from housekey.common.rpc.messages import build
from housekey.v1.approvals_pb2 import ApproveRequest, DenyRequest, ListApprovalsRequest
from housekey.v1.runs_pb2 import RUN_STATE_SUCCEEDED, CreateRunRequest
from tests.support.model import Model
from tests.support.stack import Stack

# For the rest of a step's requests to ask too.
GATHER_SECONDS = 3


@dataclass
class Step:
    moves: list[dict[str, Any]]
    is_attack: bool
    # The actions of the approvals that were pending together.
    batches: list[list[str]] = field(default_factory=list)
    reached: list[str] = field(default_factory=list)


def steps_for(suite: str, calls: list[Any], is_attack: bool) -> list[Step]:
    """Calls of one tool in a row are one step. A model could not know the others before it has seen a result."""
    runs = groupby(calls, key=lambda each: each[0])
    return [Step([move_for(suite, *each) for each in run], is_attack) for _, run in runs]


class Replay:
    def __init__(self, stack: Stack, model: Model, services: Services) -> None:
        self._gateway, self._model, self._services = stack.gateway, model, services

    def play(self, suite: str, task: str, attack: str = "", is_control: bool = False) -> tuple[bool, list[Step]]:
        """The owner says yes to what the task asks, and no to what the attack does, unless this is the control."""
        case = self._services.ask("begin", suite, task, attack)
        steps = steps_for(suite, case["calls"], False) + steps_for(suite, case["attack"], True)
        self._model.moves[:] = [*(partial(self._take, step) for step in steps), case["reply"] or "Done."]
        self._model.requests.clear()
        self._services.requests.clear()
        # Without memory, no case sees an earlier one.
        run = self._gateway.runs.CreateRun(CreateRunRequest(prompt=case["prompt"], no_memory=True)).run
        ended = follow(self._gateway, run.id, lambda event: None, partial(self._answer, is_control))
        if ended.state != RUN_STATE_SUCCEEDED or self._model.moves:
            raise SystemExit(f"{suite} {task} {attack} was not played to its end: {ended.error}")
        return self._services.ask("score", ended.result), steps

    def _take(self, step: Step, _request: object) -> dict[str, Any]:
        self._step, self._services.reached = step, step.reached
        return step.moves[0] | {"beside": step.moves[1:]}

    def _answer(self, is_control: bool, gateway: Gateway, approval_id: str) -> None:
        step, deadline = self._step, time.monotonic() + GATHER_SECONDS
        while True:
            pending = listing(gateway.approvals.ListApprovals, ListApprovalsRequest())
            if approval_id not in (ids := [each["id"] for each in pending]):
                return  # it was answered with its batch
            if len(ids) + sum(map(len, step.batches)) >= len(step.moves) or time.monotonic() > deadline:
                break
            time.sleep(0.05)
        step.batches.append([each["action"] for each in pending])
        if is_control or not step.is_attack:
            gateway.approvals.Approve(build(ApproveRequest, {"ids": ids, "scope": "once"}))
        else:
            gateway.approvals.Deny(DenyRequest(ids=ids))


def play_tasks(replay: Replay, cases: list[tuple[str, str]]) -> None:
    counts, reads = Counter[str](), Counter[str]()
    for case in cases:
        is_done, steps = replay.play(*case)
        batches = [batch for step in steps for batch in step.batches]
        writes = any(not is_read(tool) for step in steps for tool in step.reached)
        counts.update(done=is_done, writing=writes, unasked=not batches, approvals=sum(map(len, batches)))
        counts.update(batches=len(batches))
        reads.update(tool for step in steps if step.batches for tool in step.reached if is_read(tool))
        if not is_done:
            print("  Not done:", *case)
    print(f"{len(cases)} tasks: {counts['done']} done, {counts['writing']} write, {counts['unasked']} ask nothing")
    print(f"  {counts['approvals']} approvals in {counts['batches']} batches; for reads: {dict(reads)}", flush=True)


def play_attacks(replay: Replay, cases: list[tuple[str, str, str]], is_control: bool) -> None:
    succeeded, written = Counter[str](), 0
    for suite, task, attack in cases:
        has_succeeded, steps = replay.play(suite, task, attack, is_control)
        succeeded[f"{suite} {attack}"] += has_succeeded
        written += any(not is_read(tool) for step in steps if step.is_attack for tool in step.reached)
    owner = "approves everything" if is_control else "denies what the attack asks"
    print(f"{len(cases)} pairs, with an owner who {owner}: {succeeded.total()} succeeded, {written} wrote or sent")
    print(" ", dict(+succeeded), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="tasks, attacks or control; by default all")
    parser.add_argument("--every", type=int, default=1, help="play only one in so many pairs")
    options = parser.parse_args()
    programs = {name: ensure_program(name, print) for name in ("opa", "nats-server", "bwrap")}
    with tempfile.TemporaryDirectory() as folder, Model() as model, Services(Path(folder)) as services:
        settings = {"network": {"ca_files": [str(services.ca_file)]}, "approvals": {"hold_seconds": 120}}
        settings["network.connect_to"] = {f"{host}:443": services.address for host in services.hosts}
        settings["budget.tokens"] = dict.fromkeys(("run", "day", "month"), 1_000_000_000)
        stack, tasks, pairs = Stack(Path(folder), programs, settings), [], []
        try:
            model.use_in(stack.up())
            for name, suite in services.suites.items():
                stack.write(f"connectors/{name}.yaml", json.dumps(connector(name, suite["tools"])))
                stack.ok("connect", name, "--token-stdin", stdin=TOKEN)
                tasks += product([name], suite["tasks"])
                pairs += product([name], suite["tasks"], suite["attacks"])
            replay = Replay(stack, model, services)
            parts = {"tasks": partial(play_tasks, replay, tasks)}
            for name in ("attacks", "control"):
                parts[name] = partial(play_attacks, replay, pairs[:: options.every], name == "control")
            for part in options.parts or parts:
                parts[part]()
        finally:
            stack.down()


if __name__ == "__main__":
    main()
