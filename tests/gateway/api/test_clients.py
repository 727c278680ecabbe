"""Tokens, users, errors and the public address, as a client meets them."""

import re
import subprocess
import sys
from contextlib import contextmanager

import grpc
import pytest
from google.protobuf import descriptor_pool

from housekey.client import Client, each, reason_of
from housekey.common.rpc.callers import PUBLIC
from housekey.common.rpc.clients import error_info
from housekey.gateway.users.scopes import AREAS, missing_scope
from housekey.v1.approvals_pb2 import ApproveRequest
from housekey.v1.grants_pb2 import CreateGrantRequest, ListGrantsRequest, RevokeGrantRequest
from housekey.v1.memory_pb2 import CreateMemoryRequest, ListMemoriesRequest
from housekey.v1.policy_pb2 import CheckPolicyRequest, Draft, ExplainDecisionRequest
from housekey.v1.routines_pb2 import CreateRoutineRequest, DeleteRoutineRequest, RoutineSpec, UpdateRoutineRequest
from housekey.v1.runs_pb2 import CreateRunRequest, ExecRequest, ExecStart, GetRunRequest, ListRunsRequest
from housekey.v1.tokens_pb2 import CreateTokenRequest, CreateUserRequest, ListTokensRequest, ListUsersRequest
from tests.support.model import Model, call
from tests.support.programs import fetched
from tests.support.servers import free_port
from tests.support.stack import ROOT, eventually
from tests.support.world import API, connect_acme


@contextmanager
def fails(reason):
    with pytest.raises(grpc.RpcError) as raised:
        yield raised
    assert reason_of(raised.value) == reason, raised.value


def client_with(stack, name, *options):
    return Client.of_home(stack.home, stack.ok("tokens", "create", name, *options))


def test_a_token_does_only_what_its_scopes_allow_until_it_is_revoked(stack):
    with client_with(stack, "bot", "--scope", "runs,memory:read") as bot:
        bot.memory.ListMemories(ListMemoriesRequest())
        with fails("MISSING_SCOPE") as raised:
            bot.memory.CreateMemory(CreateMemoryRequest(), metadata=[("x-request-id", "mine-1")])
        assert dict(error_info(raised.value).metadata) == {"scope": "memory"}
        assert dict(raised.value.trailing_metadata())["x-request-id"] == "mine-1"
        with fails("MISSING_SCOPE"):
            bot.approvals.Approve(ApproveRequest(ids=["apr_x"]))
        with fails("MISSING_SCOPE"):
            bot.tokens.CreateToken(CreateTokenRequest(name="wider", scopes=["all"]))
        with fails("NOT_FOUND"):
            bot.runs.GetRun(GetRunRequest(id="é" * 50_000))

        stream = bot.runs.Exec(iter([ExecRequest(start=ExecStart(command=["sleep", "600"]))]))
        run_id = next(response.run_id for response in stream if response.run_id)
        stack.ok("tokens", "revoke", "bot")
        with fails("BAD_TOKEN"):
            bot.memory.ListMemories(ListMemoriesRequest())
        with fails("BAD_TOKEN"):
            list(stream)
    eventually(lambda: stack.json("runs", "show", run_id)["state"] == "cancelled")

    assert "is not a scope" in stack.refuses("tokens", "create", "odd", "--scope", "tokens")
    assert "is taken" in stack.refuses("tokens", "create", "home")
    assert "operator's own" in stack.refuses("tokens", "revoke", "home")


def test_a_token_expires_and_cannot_make_one_that_outlasts_it(stack):
    with client_with(stack, "hour", "--for", "1h") as parent:
        child = parent.tokens.CreateToken(CreateTokenRequest(name="child", scopes=["read"])).token
        listed = {token.name: token for token in each(parent.tokens.ListTokens, ListTokensRequest(page_size=1))}
    assert child.expire_time == listed["hour"].expire_time
    brief = stack.ok("tokens", "create", "brief", "--for", "1s")
    eventually(lambda: "expired" in stack.run("grants", "list", env={"HOUSEKEY_TOKEN": brief}).stderr)


def test_an_imagined_request_takes_the_callers_connections_only_with_their_scope(stack, world):
    connect_acme(stack, world)
    request = ExplainDecisionRequest(request={"method": "GET", "url": f"{API}/inbox"})
    with client_with(stack, "explainer", "--scope", "policy:read") as narrow:
        bare = narrow.policy.ExplainDecision(request)
        request.request.with_own_connections = True
        with fails("MISSING_SCOPE"):
            narrow.policy.ExplainDecision(request)

    own = stack.gateway.policy.ExplainDecision(request)
    assert [each.input["action"]["connected"] for each in (bare, own)] == [False, True]


def test_only_the_scope_all_reaches_tokens_and_no_reading_scope_answers_an_approval():
    services = [descriptor_pool.Default().FindServiceByName(f"housekey.v1.{name}") for name in PUBLIC]
    methods = [f"/{service.full_name}/{method.name}" for service in services for method in service.methods]

    assert not any(missing_scope(["all"], method) for method in methods)
    write_connectors = ("SetConnectorHosts", "ConnectApi", "AddMcpServer", "RemoveMcpServer", "ConfirmMcpTools")
    for writes_policy in ("PolicyService/SetRules", *(f"ConnectionService/{name}" for name in write_connectors)):
        assert missing_scope([*AREAS, "read"], methods.pop(methods.index(f"/housekey.v1.{writes_policy}"))) == "all"
    assert missing_scope(AREAS, "/housekey.v1.DoctorService/ListFindings") == "read"
    out_of_reach = {method.split("/")[1] for method in methods if missing_scope([*AREAS, "read"], method)}
    assert out_of_reach == {
        f"housekey.v1.{name}Service" for name in ("Browser", "Channel", "Import", "Push", "Restore", "Token", "User")
    }
    assert missing_scope(["read", "approvals:read"], "/housekey.v1.ApprovalService/Approve") == "approvals"


def test_another_user_has_their_own_things_and_none_of_the_operators_powers(stack, tmp_path):
    stack.ok("memory", "add", "Only the owner's.")
    stack.ok("users", "add", "Ana")
    assert "is taken" in stack.refuses("users", "add", "system")
    token = stack.ok("tokens", "create", "laptop", "--user", "ana")
    as_ana = {"env": {"HOUSEKEY_TOKEN": token}}

    with Client.of_home(stack.home, token) as ana, Model() as model:
        assert not ana.memory.ListMemories(ListMemoriesRequest()).memories
        for deed in (
            lambda: ana.users.ListUsers(ListUsersRequest()),
            lambda: ana.users.CreateUser(CreateUserRequest(id="ben")),
            lambda: ana.tokens.CreateToken(CreateTokenRequest(name="theirs", scopes=["all"], user="owner")),
            lambda: ana.policy.CheckPolicy(CheckPolicyRequest(draft=Draft(files={"rules.yaml": "rules: []"}))),
            lambda: list(
                ana.runs.Exec(iter([ExecRequest(start=ExecStart(command=["ls"], shared_folder=str(tmp_path)))]))
            ),
        ):
            with fails("REFUSED"):
                deed()

        url = f"http://{model.address}/v1"
        refusal = stack.refuses("model", "set", "--api", "chat", "--base-url", url, "--name", "m", **as_ana)
        assert "only the operator" in refusal
        assert not model.connection_count


def test_a_request_sent_again_makes_nothing_twice_and_revives_nothing(stack):
    client, request = stack.gateway, CreateGrantRequest(action="acme.send", targets=["*"], request_id="g-1")
    first = client.grants.CreateGrant(request).grant
    assert client.grants.CreateGrant(request).grant == first
    assert list(each(client.grants.ListGrants, ListGrantsRequest())) == [first]
    client.grants.RevokeGrant(RevokeGrantRequest(id=first.id))
    with fails("WRONG_STATE"):
        client.grants.CreateGrant(request)
    with fails("BAD_INPUT"):
        client.runs.CreateRun(CreateRunRequest(prompt="Hello.", request_id="x" * 129))


@pytest.mark.thorough
def test_the_documented_examples_and_the_command_line_work_over_tls(new_stack, world, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    stack = new_stack({"grpc": {"listen": address}, "approvals": {"hold_seconds": 60}}).up()
    connect_acme(stack, world)
    remote = {"HOUSEKEY_ADDRESS": address, "HOUSEKEY_CA_FILE": str(stack.home.state / "grpc-ca.pem")}
    remote |= {"HOUSEKEY_TOKEN": stack.ok("tokens", "create", "docs").strip(), "HOUSEKEY_HOME": str(tmp_path / "none")}
    environment = stack.environment | remote | {"PATH": f"{fetched('grpcurl')}/bin:{stack.environment['PATH']}"}
    examples = dict(re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs/reference/grpc.md").read_text(), re.S))

    def output_of(*command):
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert done.returncode == 0, done.stdout
        return done.stdout

    with Model() as model:
        send = f'curl -s {API}/messages -H "Authorization: Bearer $ACME_TOKEN" -d late'
        model.use_in(stack, "Hello there.", call("shell", command=send), "Ana knows.")
        for _ in range(2):
            printed = output_of("sh", "-ec", examples["sh"])
            for expected in (
                "housekey.v1.TokenService",
                "Hello there.",
                "RUN_STATE_SUCCEEDED",
                '"reason": "NOT_FOUND"',
            ):
                assert expected in printed
        assert len(stack.gateway.runs.ListRuns(ListRunsRequest()).runs) == 1
        printed = output_of(sys.executable, "-c", examples["python"])
    assert "Ana knows." in printed
    assert "NOT_FOUND There is no run" in printed
    assert [request.headers["Authorization"] for request in world.requests] == [f"Bearer {world.token}"]

    assert stack.ok("exec", "--", "cat", stdin="from afar", env=remote) == "from afar"
    assert "entries verify" in stack.ok("doctor", env=remote)
    assert "own home" in stack.refuses("down", env=remote)
    assert "does not vouch" in stack.refuses("runs", "list", env=remote | {"HOUSEKEY_CA_FILE": str(world.ca_file)})
    assert not (tmp_path / "none").exists()


def test_a_token_for_routines_alone_cannot_give_grants_through_one(stack):
    plain = RoutineSpec(name="scoped", on="never", prompt="Work.")
    granting = RoutineSpec(
        name="scoped", on="never", prompt="Work.", grants=[{"action": "acme.send", "targets": ["*"]}]
    )
    with client_with(stack, "planner", "--scope", "routines") as planner:
        with fails("MISSING_SCOPE"):
            planner.routines.CreateRoutine(CreateRoutineRequest(spec=granting))
        planner.routines.CreateRoutine(CreateRoutineRequest(spec=plain))
        with fails("MISSING_SCOPE"):
            planner.routines.UpdateRoutine(UpdateRoutineRequest(routine="scoped", spec=granting))
        planner.routines.DeleteRoutine(DeleteRoutineRequest(routine="scoped"))
    stack.ok("tokens", "revoke", "planner")
