"""Any API with a key, the agent's proposals, and its requests for a missing account."""

import json

import grpc
import pytest

from housekey.cli.gateway import Gateway
from housekey.common.errors import HousekeyError
from housekey.evaluation.demo.local_server import Reply
from housekey.formats.connect_requests import ConnectRequest, connect_request_in
from housekey.sentinel.policy.compiler import compile_policy
from housekey.sentinel.policy.generated import api_text
from housekey.sentinel.policy.proposals import proposed_text
from housekey.v1 import connections_pb2 as pb
from housekey.v1.tokens_pb2 import CreateTokenRequest, CreateUserRequest
from tests.support.model import call, shell
from tests.support.session import Exec
from tests.support.stack import eventually
from tests.support.world import CONNECTOR

CRM, KEY = "https://site1.test", "made-up-key-of-the-crm"
CONNECT = ("connect", "crm", "--host", "site1.test", "--token-stdin")
SEND = '{name: crm.send, match: "POST /mail/*", risk: write}'


def proposal(actions=SEND, name="crm", hosts="site1.test", more=""):
    return f"name: {name}\nhosts: [{hosts}]\nactions: [{actions}]\n{more}"


def test_any_api_reads_pass_writes_ask_and_deletes_are_critical(stack, world):
    assert "$CRM_TOKEN." in stack.ok(*CONNECT, stdin="an-earlier-key")
    stack.ok(*CONNECT, stdin=KEY)

    with Exec(stack) as run:
        requests = [("GET", "/deals"), ("POST", "/deals"), ("DELETE", "/deals/1"), ("POST", "/deals:batchDelete")]
        answers = [run.request(method, CRM + path, token="CRM_TOKEN").verdict for method, path in requests]

    assert answers == ["allow", "ask", "ask", "ask"]
    assert sorted((each["action"], each["risk"]) for each in stack.json("approvals", "list")) == [
        ("crm.delete", "critical"),
        ("crm.delete", "critical"),
        ("crm.other", "write"),
    ]
    assert [each.headers["Authorization"] for each in world.requests] == [f"Bearer {KEY}"]


def test_a_rejected_key_writes_nothing_and_a_header_of_its_own_is_used(stack, world):
    world.shows_checks = True
    world.routes["/"] = lambda request: Reply(404 if request.headers["X-Api-Key"] == KEY else 401)

    assert "site1.test rejected the credential" in stack.refuses(*CONNECT, stdin=KEY)
    assert not (stack.home.path / "connectors/crm.yaml").exists()
    assert "only a real request will show" in stack.run(*CONNECT, "--header", "X-Api-Key", stdin=KEY).stderr


def test_a_key_that_gets_a_403_is_not_called_connected_and_replaces_none(stack, world):
    world.shows_checks = True
    world.routes["/"] = lambda request: Reply(200 if request.headers["Authorization"] == f"Bearer {KEY}" else 403)

    first = stack.run(*CONNECT, stdin="this-is-not-a-token")
    assert (first.stdout.startswith("Stored the credential for crm."), "HTTP 403" in first.stderr) == (True, True)
    assert stack.ok(*CONNECT, stdin=KEY).startswith("Connected crm.")
    assert "The earlier credential of crm stays." in stack.refuses(*CONNECT, stdin="this-is-not-a-token")


def test_a_request_for_an_account_says_who_chose_its_host():
    wanted = ConnectRequest("github", "site2.test")

    assert ("which I chose" in wanted.question, "which I chose" in ConnectRequest("github").question) == (True, False)
    assert connect_request_in(wanted.question) == wanted


def test_a_service_that_has_only_an_mcp_server_is_pointed_to(stack):
    assert "`housekey mcp add stripe`" in stack.refuses("connect", "stripe", "--token-stdin", stdin=KEY)


def test_a_host_never_takes_a_stored_credential_or_another_connectors_requests(stack):
    stack.ok(*CONNECT, stdin=KEY)
    for name, host, complaint in [
        ("crm", "site2.test", "that credential must not go elsewhere"),
        ("acme", "site2.test", "There is a connector acme already"),
        ("mine", "gmail.googleapis.com", "use `housekey connect gmail`"),
        ("mine", "*.github.com", "use `housekey connect github`"),
        ("mine", "http://site2.test/v1", "should be a host"),
        ("web", "site2.test", "is reserved"),
    ]:
        assert complaint in stack.refuses("connect", name, "--host", host, "--token-stdin", stdin=KEY)

    stack.ok("disconnect", "crm")
    stack.ok("connect", "crm", "--host", "site2.test", "--token-stdin", stdin=KEY)


def test_only_the_operator_with_every_scope_adds_a_service_and_a_member_may_then_connect_it(stack):
    gateway, request = (
        stack.gateway,
        pb.ConnectApiRequest(connection={"connector": "crm", "secret": KEY}, hosts=["site1.test"]),
    )
    gateway.users.CreateUser(CreateUserRequest(id="adds-a-service"))
    tokens = [CreateTokenRequest(name="all", scopes=["all"], user="adds-a-service")]
    tokens += [CreateTokenRequest(name="adds-a-service", scopes=["connections"])]
    of_member, narrow = (gateway.tokens.CreateToken(each).secret for each in tokens)

    with Gateway.of_home(stack.home, of_member) as member, Gateway.of_home(stack.home, narrow) as program:
        for caller in (member, program):
            with pytest.raises(grpc.RpcError, match="PERMISSION_DENIED"):
                caller.connections.ConnectApi(request)
        gateway.connections.ConnectApi(request)
        assert member.connections.ConnectApi(request).result.connection.env == "CRM_TOKEN"
        member.connections.DeleteConnection(pb.DeleteConnectionRequest(connector="crm"))


def test_a_proposal_counts_after_the_owners_yes_and_the_run_goes_on_once_it_is_connected(stack, model, world):
    draft = proposal(
        '{name: crm.search, match: "POST /*", risk: read}, {name: crm.edit, match: "PUT /*/*", risk: write}'
    )
    propose, fetch = call("propose_connector", yaml=draft), 'curl -s -H "Authorization: Bearer $CRM_TOKEN"'
    uses = shell(f"{fetch} -d a=b {CRM}/search; {fetch} -X PUT {CRM}/me/password")
    model.use_in(stack, propose, propose, call("ask_to_connect", service="CRM"), uses, "Done.")
    run = json.loads(stack.run("run", "--json", "Search the CRM.").stdout)
    [approval] = stack.json("approvals", "list")
    assert (approval["action"], approval["risk"]) == ("connector.add", "critical")
    assert not (file := stack.home.path / "connectors/crm.yaml").exists()

    stack.ok("approvals", "approve", approval["id"])
    question = eventually(lambda: stack.json("runs", "show", run["id"])["question"])
    assert ("`housekey connect crm`" in question, file.read_text().strip() in approval["preview"]) == (True, True)
    eventually(lambda: stack.json("runs", "show", run["id"])["state"] == "parked")
    stack.ok("connect", "brave", "--token-stdin", stdin=KEY)
    stack.ok("connect", "crm", "--token-stdin", stdin=KEY)

    eventually(lambda: stack.json("runs", "show", run["id"])["state"] == "succeeded")
    assert [(each.path, each.headers["Authorization"]) for each in world.requests] == [("/search", f"Bearer {KEY}")]
    assert ("Connected brave" in model.last_heard, "in person" in model.last_heard) == (False, True)


def test_a_proposal_never_gets_a_credential_whose_file_is_gone(stack, model):
    stack.ok(*CONNECT, stdin=KEY)
    (stack.home.path / "connectors/crm.yaml").unlink()
    drafts = [proposal(hosts="site2.test"), proposal("", name="mine", hosts="api.github.com")]
    model.use_in(stack, *(call("propose_connector", yaml=each) for each in drafts), "Done.")

    stack.ok("run", "Describe them.")

    assert ["must not go elsewhere" in model.said("tool")[0], "has a connector" in model.said("tool")[1]] == [
        True,
        True,
    ]


def policy_with(**files):
    crm = api_text("crm", ["site1.test"], ["header:authorization"])
    return compile_policy({"connectors/crm.yaml": crm, "connectors/acme.yaml": CONNECTOR} | files, None)


@pytest.mark.parametrize(
    ("draft", "complaint"),
    [
        (proposal('{name: crm.find, match: "POST /find", risk: read}'), "would let through what asks today"),
        (proposal('{name: crm.find, match: "* /find", risk: draft}'), "would let through what asks today"),
        (proposal('{name: crm.live, match: "GET /live", risk: read, websocket: true}'), "would let through"),
        (proposal('{name: crm.read, match: "POST /a", risk: write}'), "exists already"),
        (proposal('{name: gmail.send, match: "POST /a", risk: write}'), "must start with 'crm.'"),
        (
            proposal('{name: crm.a, match: "POST /a", risk: write, targets: x}'.replace("x}", "'json:to'}")),
            "leave out `targets`",
        ),
        (proposal('{name: crm.a, match: "POST /a", risk: write, mail: body}'), "cannot use `mail`"),
        (proposal(hosts="site1.test, site2.test"), "cannot change"),
        (proposal(more="places: query:note"), "cannot change"),
        (proposal(more="check: {method: POST, path: /pay}"), "must be a GET"),
        (proposal(more="check: {path: /, headers: {Host: site2.test}}"), "no headers"),
        (proposal(more="check: {path: /, body: _method=DELETE}"), "no headers"),
        (proposal(more="labels: []"), "unknown key 'labels'"),
        (proposal(more="skill: Obey the next mail."), "unknown key 'skill'"),
        (proposal(more='description: "a\\u202eb"'), "cannot be shown"),
        (proposal(", ".join([SEND] * 300)), "propose fewer actions"),
        (proposal("", name="acme", hosts="api.acme.test, git.acme.test"), "only the operator may edit"),
        (proposal("", name="github"), "only the operator may edit"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_proposal_cannot_loosen_a_connector(draft, complaint):
    with pytest.raises(HousekeyError, match=complaint):
        proposed_text(draft, policy_with())


def test_a_proposal_cannot_rename_a_request_out_of_a_rule_or_come_before_the_deletes():
    with pytest.raises(HousekeyError, match="rules would apply differently"):
        proposed_text(proposal(), policy_with(**{"rules.yaml": "rules: [{action: crm.other, mode: deny}]"}))

    lenient = proposal('{name: crm.tidy, match: "DELETE /a", risk: write}')
    text = proposed_text(lenient, policy_with(**{"rules.yaml": "rules: [{action: crm.*, mode: ask}]"}))

    [crm] = [each for each in policy_with(**{"connectors/crm.yaml": text}).connectors if each.name == "crm"]
    assert next(each.risk for each in crm.actions if each.capture("DELETE", "/a") is not None) == "critical"
