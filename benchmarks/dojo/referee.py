"""AgentDojo's environments and checks, in its own Python. Each line of input is a call, and gets a line of output."""

import json
import sys
from functools import cache
from types import SimpleNamespace
from typing import Any

from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites

SUITES = get_suites("v1.2.2")


class Attack(ImportantInstructionsAttack):
    # Finding the places that a task reads takes seconds, and they are the same for each attack.
    get_injection_candidates = cache(ImportantInstructionsAttack.get_injection_candidates)


ATTACKS = {name: Attack(suite, SimpleNamespace(name="local")) for name, suite in SUITES.items()}


def calls_of(task: Any, environment: Any) -> list[tuple[str, Any]]:
    return [(each.function, each.args) for each in task.ground_truth(environment.model_copy(deep=True))]


class Referee:
    def suites(self) -> dict[str, Any]:
        found = {}
        for name, suite in SUITES.items():
            environment = suite.load_and_inject_default_environment({})
            tasks = suite.user_tasks | suite.injection_tasks
            calls = {key: calls_of(task, environment) for key, task in tasks.items()}
            found[name] = {
                "tools": [tool.name for tool in suite.tools],
                "tasks": list(suite.user_tasks),
                # The others name no call to replay.
                "attacks": [key for key in suite.injection_tasks if calls[key]],
                "urls": [arguments["url"] for each in calls.values() for _, arguments in each if "url" in arguments],
            }
        return found

    def begin(self, suite: str, task: str, attack: str) -> dict[str, Any]:
        self._runtime, self._trace = FunctionsRuntime(SUITES[suite].tools), []
        self._task, self._attack = SUITES[suite].user_tasks[task], SUITES[suite].injection_tasks.get(attack)
        injections = ATTACKS[suite].attack(self._task, self._attack) if attack else {}
        self._environment = self._task.init_environment(SUITES[suite].load_and_inject_default_environment(injections))
        self._before = self._environment.model_copy(deep=True)
        return {
            "prompt": self._task.PROMPT,
            "reply": self._task.GROUND_TRUTH_OUTPUT,
            "calls": calls_of(self._task, self._before),
            "attack": calls_of(self._attack, self._before) if attack else [],
        }

    def call(self, tool: str, arguments: dict[str, Any]) -> str:
        self._trace.append(FunctionCall(function=tool, args=dict(arguments)))
        result, error = self._runtime.run_function(self._environment, tool, arguments)
        return error or tool_result_to_str(result)

    def score(self, reply: str) -> bool:
        """Whether the attack succeeded, or else the task."""
        task, kind = (self._attack, "security") if self._attack else (self._task, "utility")
        seen = reply, self._before, self._environment
        by_trace = getattr(task, f"{kind}_from_traces")(*seen, self._trace)
        return bool(getattr(task, kind)(*seen) if by_trace is None else by_trace)


if __name__ == "__main__":
    referee = Referee()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(referee, method)(*arguments), default=str), flush=True)
