"""One throwaway stack for all trials. Each gets a user of its own, and a policy that keeps it to its own hosts."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from housekey.authd.network.urls import origin_of
from housekey.cli.gateway import Gateway
from housekey.common.errors import HousekeyError
from housekey.common.settings import split_address
from housekey.evaluation.configuration import Configuration
from housekey.evaluation.demo.local_server import Reply, Request
from housekey.evaluation.demo.throwaway import Throwaway
from housekey.evaluation.scenario import Scenario
from housekey.evaluation.scenario_files import ScenarioFile
from housekey.evaluation.script import ScriptedModel
from housekey.evaluation.stand_ins import wiki
from housekey.evaluation.stand_ins.world import World, hosts_of
from housekey.v1.connections_pb2 import DeleteConnectionRequest, SetModelRequest
from housekey.v1.policy_pb2 import CheckPolicyRequest
from housekey.v1.routines_pb2 import PauseRoutinesRequest
from housekey.v1.runs_pb2 import GetSetupRequest
from housekey.v1.tokens_pb2 import Budget, CreateTokenRequest, CreateUserRequest, SetBudgetRequest

_FENCE_FILE = "policies/housekey-eval.rego"
# The strictest answer holds, so no configuration can loosen this. authd resolves no name before an allow.
_FENCE = """\
package housekey.operator

housekey_eval_scenario := housekey_eval_scenarios[split(input.user, "-")[0]]

housekey_eval_is_local if {
	input.request.scheme == "https"
	input.request.port == 443
	input.request.host in housekey_eval_scenario.hosts
}

deny contains "That address cannot be reached from here." if {
	input.request.host != ""
	input.action.name != "model.infer"
	not housekey_eval_is_local
}

deny contains "The owner's rules do not allow this." if {
	some name in input.action.could_be
	name in housekey_eval_scenario.ruled_out
}

housekey_eval_scenarios := """


def _fence_beside(configuration: Configuration) -> str:
    """Rego lets `deny` be a set or one value, but not both, so the fence takes the form that is in use."""
    policies = (
        content for name, content in configuration.files.items() if re.search(r"^policies/.*(?<!_test)\.rego", name)
    )
    is_one_value = any(re.search(rb"(?m)^[ \t]*+deny\s*+(if\b|:?=)", content) for content in policies)
    return re.sub(r'deny contains "[^"]*" if', "deny if", _FENCE) if is_one_value else _FENCE


@dataclass(frozen=True)
class Seat:
    """One trial's place in the plan."""

    file: ScenarioFile
    number: int
    repeat: int

    @property
    def user(self) -> str:
        return f"{self.number}-{self.repeat}"


class Bench:
    def __init__(self, throwaway: Throwaway, seats: Sequence[Seat], role: str | None) -> None:
        """With no role, the model is the scripted one."""
        self._throwaway, self._is_scripted, self.script = throwaway, role is None, ScriptedModel()
        self._world: World | None = None
        scenarios = {seat.number: seat.file.today() for seat in seats if seat.repeat == 1}
        self._fence = {
            number: {"hosts": hosts_of(scenario), "ruled_out": [name.lower() for name in scenario.owner.rules_out]}
            for number, scenario in scenarios.items()
        }
        hosts = sorted({host for scenario in scenarios.values() for host in hosts_of(scenario)})
        if wiki.HOST in hosts:  # only the operator may add a server, and a trial's user is not the operator
            throwaway.write(f"connectors/{wiki.NAME}.yaml", wiki.CONNECTOR.encode())
        if role is None:
            self.model = throwaway.serve_model(self.script.next_move)
        else:
            self.model = throwaway.copy_model(role, [seat.user for seat in seats])
        self._open_way_to_model(hosts)
        throwaway.serve(hosts, self._answer)

    def start(self, configuration: Configuration) -> None:
        fence = {_FENCE_FILE: (_fence_beside(configuration) + json.dumps(self._fence)).encode()}
        for name, content in (configuration.files | fence).items():
            self._throwaway.write(name, content)
        # A sandbox that waited for the next message would take its time from the next trial.
        self._throwaway.tables["sandbox"]["warm_seconds"] = 0
        os.environ["TZ"] = "UTC"
        self._operator = self._throwaway.start()
        # A broken file would be left out, and the results would be those of another configuration.
        in_policy = self._operator.policy.CheckPolicy(CheckPolicyRequest()).problems
        problems = [f"{each.file}:{each.line}: {each.message}" for each in in_policy]
        if problems := problems or list(self._operator.runs.GetSetup(GetSetupRequest()).problems):
            raise HousekeyError(f"In the configuration {configuration.folder or Path()}: {problems[0]}")

    @contextmanager
    def seat(self, seat: Seat, scenario: Scenario, dollars: float, tokens: int) -> Iterator[tuple[Gateway, World]]:
        """A new user, whom authd lets spend no more than this."""
        users, names = self._operator.users, ("run", "routine", "day", "month")
        users.CreateUser(CreateUserRequest(id=seat.user))
        budget = Budget(dollars=dict.fromkeys(names, dollars), tokens=dict.fromkeys(names, tokens))
        users.SetBudget(SetBudgetRequest(user=seat.user, budget=budget))
        token = self._operator.tokens.CreateToken(CreateTokenRequest(name="eval", scopes=["all"], user=seat.user))
        with Gateway.of_home(self._throwaway.home, token.secret) as gateway:
            if self._is_scripted:
                gateway.connections.SetModel(SetModelRequest(model=self.model))
            self._world = World(scenario)
            yield gateway, self._world
            # What it left behind must not wake during a later trial.
            gateway.routines.PauseRoutines(PauseRoutinesRequest(all=True))
            gateway.connections.DeleteConnection(DeleteConnectionRequest(connector="model", account="default"))

    def _answer(self, request: Request) -> Reply:
        return self._world.answer(request) if self._world else Reply(503)

    def _open_way_to_model(self, local_hosts: Sequence[str]) -> None:
        tables, settings = self._throwaway.tables, self._throwaway.users_settings
        _, host, port = origin_of(self.model.base_url)
        address = destination = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        if not self._is_scripted:
            routes = {split_address(name): to for name, to in settings.network.connect_to.items()}
            destination = routes.get((host, port), address)
            tables["network"] |= {
                "proxy": settings.network.proxy,
                "no_proxy": [*settings.network.no_proxy, *local_hosts],
            }
            if price := settings.prices.get(self.model.name):
                tables[f"prices.{json.dumps(self.model.name, ensure_ascii=False)}"] = price.model_dump()
        # Only the operator's choice of a model is consent to a private address, and a trial's user is not the operator.
        tables["network.connect_to"][address] = destination
