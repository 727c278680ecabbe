"""One model for everyone, from a real sandbox to a stand-in for its provider."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from housekey.authd.ledger.metering import names_stored_input
from housekey.client import Client
from housekey.v1.connections_pb2 import (
    DeleteConnectionRequest,
    DiscoverModelsRequest,
    ListModelsRequest,
    SetModelRequest,
)
from housekey.v1.ledger_pb2 import GetSpendingRequest
from housekey.v1.tokens_pb2 import SetBudgetRequest
from tests.gateway.api.test_clients import fails
from tests.support.console import link_for
from tests.support.model import Model
from tests.support.stack import eventually

pytestmark = pytest.mark.thorough
SHARED_KEY = "made-up-key-of-the-company"


@pytest.fixture
def shared():
    with Model(SHARED_KEY) as model:
        yield model


def answer_for(member):
    run = member.gateway.wait(member.gateway.start("Hello").id)
    return run.result or run.error


def test_members_without_a_model_use_the_shared_one_within_their_own_budgets(house, new_member, shared, visitor_at):
    ana, ben, url = new_member("ana"), new_member("ben"), f"http://{shared.address}/v1"
    ana.gateway.connections.DeleteConnection(DeleteConnectionRequest(connector="model"))
    house.ok(
        "model",
        "set",
        "--shared",
        "--api",
        "chat",
        "--base-url",
        url,
        "--name",
        "ours",
        "--key-stdin",
        stdin=SHARED_KEY,
    )
    shared.moves += ["From the shared one."]
    house.model.moves += ["From his own."]

    assert [answer_for(each) for each in (ana, ben)] == ["From the shared one.", "From his own."]
    (listed,) = ana.gateway.connections.ListModels(ListModelsRequest()).models
    assert (listed.name, listed.is_shared) == ("ours", True)
    spent = {(each["user"], each["model"]) for each in house.json("cost", "--all-users")}
    assert spent >= {(ana.name, "ours"), (ben.name, "unheard-of")}
    assert house.json("audit", "list", "--kind", "inspection")[-1]["event"] == "cost-read"

    call = f'curl -s {url}/chat/completions -H "Authorization: Bearer $HOUSEKEY_MODEL_KEY" --json'
    stored = [{"previous_response_id": "r"}, {"conversation": "c"}, {"input": [{"id": "m"}]}]
    in_a_result = {"type": "function_call_output", "output": [{"type": "input_file", "file_id": "f"}]}
    stored.append({"input": [in_a_result]})
    bodies = [{"model": "dear"}, *({"model": "ours"} | each for each in stored)]
    script = "; ".join(f"{call} '{json.dumps(each)}'" for each in bodies)
    said = house.run("exec", "--", "sh", "-c", script, env={"HOUSEKEY_TOKEN": ana.token}).stdout
    assert (said.count("only these models there: ours"), said.count("may be another user's")) == (1, len(stored))
    for call, request in (
        (ana.gateway.connections.SetModel, SetModelRequest(model=listed)),
        (ana.gateway.connections.DiscoverModels, DiscoverModelsRequest(model=listed)),
        (ana.gateway.connections.DeleteConnection, DeleteConnectionRequest(connector="model", shared=True)),
        (ana.gateway.ledger.GetSpending, GetSpendingRequest(all_users=True)),
    ):
        with fails("REFUSED"):
            call(request)
    house.gateway.users.SetBudget(SetBudgetRequest(user=ana.name, budget={"tokens": {"day": 1}}))
    assert "budget for today" in answer_for(ana)

    house.gateway.users.SetBudget(SetBudgetRequest(user=ana.name, reset=True))
    shared.key = "another"
    assert "the operator must replace it" in answer_for(ana)
    eventually(lambda: "shared model" in json.dumps(house.json("notices", "list")))
    operator, page = visitor_at(link_for(house)).sign_in(), "/connections/model?role=default&shared=1"
    assert [words in operator.read(page) for words in ("Stop sharing", 'type="checkbox" name="shared"')] == [
        True,
        False,
    ]
    house.ok("model", "remove", "default", "--shared")
    assert "Stop sharing" not in operator.read(page)
    assert not ana.gateway.connections.ListModels(ListModelsRequest()).models


def test_the_settings_give_the_shared_model_and_forbid_others(new_stack, shared, model):
    stack = new_stack({"network.connect_to": {model.address: model.address}}).up()
    stack.ok("users", "add", "ana")
    token = stack.ok("tokens", "create", "t", "--user", "ana")
    with Client.of_home(stack.home, token) as gateway:
        model.use_in(SimpleNamespace(gateway=gateway), "From her own.")
    stack.down()
    given = {"base_url": f"http://{shared.address}/v1", "name": "ours"}
    stack.configure({"shared_model": given, "inference": {"allow_members_models": False}})
    stack.ok("up", "--detach", env={"HOUSEKEY_SHARED_MODEL_KEY": f"{SHARED_KEY}\n"})
    shared.moves += ["From the shared one."]

    with Client.of_home(stack.home, token) as gateway:
        ana = SimpleNamespace(gateway=gateway)
        assert answer_for(ana) == "From the shared one."
        with fails("REFUSED"):
            model.use_in(ana)
    assert "change it there" in stack.refuses("model", "remove", "default", "--shared")
    assert SHARED_KEY not in Path(f"/proc/{stack.pid('gateway')}/environ").read_text()

    stack.down()
    stack.configure({"shared_model": {"base_url": "", "name": ""}})
    assert stack.up().json("model", "list") == []


def test_a_stored_prompt_counts_as_stored_and_the_arguments_of_the_models_own_call_do_not():
    own_call = {"role": "assistant", "content": [{"type": "tool_use", "input": {"file_id": "of-a-drive"}}]}

    assert list(map(names_stored_input, [{"prompt": {"id": "p"}}, {"messages": [own_call]}])) == [True, False]
