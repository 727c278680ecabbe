"""Groups, the operator's view across users, and what a bot needs of gRPC."""

import json
import subprocess
from contextlib import closing
from datetime import timedelta

import grpc
import pytest
from google.protobuf import descriptor_pool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from playwright.sync_api import expect

from housekey.common.rpc.callers import CALLERS
from housekey.common.rpc.clients import OPERATOR_KEY
from housekey.common.times import now
from housekey.v1 import approvals_pb2, audit_pb2, runs_pb2, tokens_pb2
from housekey.v1.connections_pb2 import DeleteConnectionRequest
from housekey.v1.grants_pb2 import CreateGrantRequest, ListGrantsRequest, ListMarksRequest
from housekey.v1.notices_pb2 import ListNoticesRequest
from housekey.v1.policy_pb2 import ExplainDecisionRequest, GetRulesRequest
from housekey.v1.policy_pb2_grpc import PolicyServiceStub
from housekey.v1.tokens_pb2 import GetUserRequest, SetUserGroupsRequest
from tests.gateway.api.test_clients import fails
from tests.support.console import PHONE, link_for, press
from tests.support.model import shell
from tests.support.stack import eventually
from tests.support.world import API

SEND = f'curl -s {API}/messages -H "Authorization: Bearer $ACME_TOKEN" -d hello'


def grant(member, target):
    member.gateway.grants.CreateGrant(CreateGrantRequest(action="web.read", targets=[target]))


def test_the_operator_sets_groups_and_sees_what_a_rule_does_to_a_member(house, new_member):
    ana, wrong = new_member("ana"), "{action: web.write, users: [nobdy, 'x*'], groups: intrens, mode: deny}"
    assert "is in interns, sales" in house.ok("users", "groups", ana.name.upper(), "Sales", "interns")
    house.write("rules.yaml", f"rules:\n- {{action: web.read, group: interns, mode: deny}}\n- {wrong}")

    faults = house.run("policy", "check").stdout
    assert "rules.yaml:3: there is no user 'nobdy'" in faults
    assert "nobody is in the group 'intrens'; did you mean 'interns'?" in faults
    explained = [
        house.json("policy", "explain", "web.test", *more)
        for more in ((), ("--user", ana.name, "--at", "2030-01-01T00:00Z"))
    ]
    assert [each["verdict"] for each in explained] == ["allow", "deny"]
    assert str(explained[1]["input"]["time_ms"]) == "1893456000000"
    assert house.json("audit", "list", "--kind", "inspection")[-1]["targets"] == [ana.name]
    assert {each["id"]: each["groups"] for each in house.json("users", "list")}[ana.name] == ["interns", "sales"]
    assert "no user" in house.refuses("users", "groups", "nobody", "sales")
    for call, request in (
        (ana.gateway.users.SetUserGroups, SetUserGroupsRequest(user=ana.name)),
        (ana.gateway.users.GetUser, GetUserRequest()),
        (ana.gateway.policy.ExplainDecision, ExplainDecisionRequest(user="owner", sequence=1)),
    ):
        with fails("REFUSED"):
            call(request)
    assert "has left interns, sales" in house.ok("users", "groups", ana.name)


def test_the_operator_follows_every_users_audit_log_and_that_is_on_record(house, new_member):
    ana, since = new_member("ana"), now().isoformat()
    grant(ana, "first.test")
    command = ("audit", "export", "--all-users", "--follow", "--kind", "grant", "--since", since)
    with house.spawn(*command, stdout=subprocess.PIPE) as export:
        try:
            lines = [export.stdout.readline()]
            grant(ben := new_member("ben"), "second.test")
            grant(ana, "third.test")
            lines += [export.stdout.readline() for _ in range(2)]
        finally:
            export.kill()

    assert {(each["user"], *each["targets"]) for each in map(json.loads, lines)} == {
        (ana.name, "first.test"),
        (ben.name, "second.test"),
        (ana.name, "third.test"),
    }
    record = house.json("audit", "list", "--kind", "inspection")[-1]
    assert (record["event"], record["filters"]["kind"], record["follows"]) == ("audit-read", "grant", True)
    with fails("REFUSED"):
        next(ana.gateway.audit_entries(audit_pb2.WatchAuditEntriesRequest(all_users=True)))
    own = audit_pb2.WatchAuditEntriesRequest(like={"kind": "grant"}, past_only=True)
    (first, third) = ana.gateway.audit_entries(own)
    own.after_sequences[ana.name] = first.sequence
    assert list(ana.gateway.audit_entries(own)) == [third]
    own.after_sequences[ana.name] += 1000
    with pytest.raises(grpc.RpcError, match="a backup may have been restored"):
        list(ana.gateway.audit_entries(own))


@pytest.mark.usefixtures("world")
def test_a_bot_hears_of_approvals_and_filters_runs(house, new_member):
    ana, ben = new_member("ana"), new_member("ben")
    ana.connect("acme", "made-up-token-of-ana")
    house.model.moves += [shell(SEND), "Sent."]
    watch = ana.gateway.approvals.WatchApprovals(approvals_pb2.WatchApprovalsRequest())
    run = ana.gateway.start("Send it.")

    asked = next(watch).approval
    with closing(ana.gateway.pending_approvals()) as later:
        assert next(later) == asked
    ana.gateway.approvals.Approve(approvals_pb2.ApproveRequest(ids=[asked.id]))

    assert (asked.run_id, next(watch).approval.state) == (run.id, approvals_pb2.APPROVAL_STATE_APPROVED)
    watch.cancel()
    with fails("DEADLINE_EXCEEDED"):
        next(ben.gateway.approvals.WatchApprovals(approvals_pb2.WatchApprovalsRequest(), timeout=0.5))
    ana.gateway.wait(run.id)
    soon, done = now() + timedelta(minutes=1), runs_pb2.RUN_STATE_SUCCEEDED
    for count, filters in (
        (1, {"states": [runs_pb2.RUN_STATE_FAILED, done], "end_time": soon}),
        (0, {"states": [runs_pb2.RUN_STATE_FAILED]}),
        (0, {"start_time": soon}),
        (0, {"routine_id": "rtn_other"}),
        (0, {"parent_id": run.id}),
    ):
        assert len(ana.gateway.runs.ListRuns(runs_pb2.ListRunsRequest(**filters)).runs) == count
    assert "is not one of" in house.refuses("runs", "list", "--state", "done")


def test_a_page_token_is_bound_to_its_query_and_a_wrong_filter_is_refused(new_member):
    ana, ben = new_member("ana"), new_member("ben")
    for number in range(3):
        grant(ana, f"{number}.test")
    audit, like = ana.gateway.audit.ListAuditEntries, audit_pb2.ListAuditEntriesRequest
    token = audit(like(page_size=1, kind="grant")).next_page_token

    assert len(audit(like(page_size=5, kind="grant", page_token=token)).entries) == 2
    for call, request in (
        (audit, like(page_token=token)),
        (audit, like(page_token=token, kind="grant", newest_first=True)),
        (ben.gateway.audit.ListAuditEntries, like(page_token=token, kind="grant")),
        (ana.gateway.grants.ListMarks, ListMarksRequest(page_token=token)),
        *((audit, like(page_token=each, kind="grant")) for each in ("1", "é", token[:-1], "A" * 100_000)),
        (ana.gateway.grants.ListGrants, ListGrantsRequest(page_size=-1)),
        (audit, like(kind="grants")),
        (audit, like(verdict="allowed")),
    ):
        with fails("BAD_INPUT"):
            call(request)


def test_reflection_finds_every_public_method_and_each_file_has_its_options(house):
    with grpc.insecure_channel(f"unix:{house.home.socket('gateway')}") as channel:
        for method in (name[1:].replace("/", ".") for name, callers in CALLERS.items() if "user" in callers):
            file = ProtoReflectionDescriptorDatabase(channel).FindFileContainingSymbol(method)
            assert (file.options.go_package, file.options.java_multiple_files) == ("housekey/v1;housekeyv1", True)
            described = descriptor_pool.Default().FindMethodByName(method)
            is_paged = "page_token" in described.input_type.fields_by_name
            assert is_paged == ("next_page_token" in described.output_type.fields_by_name)


def test_a_second_operator_manages_but_cannot_act_as_anyone(house, new_member):
    ana, ben = new_member("ana"), new_member("ben")
    users, everyones = ana.gateway.users, audit_pb2.WatchAuditEntriesRequest(all_users=True, like={"kind": "user"})
    claim = (("authorization", f"Bearer {ana.token}"), (OPERATOR_KEY, "yes"))
    with grpc.insecure_channel(f"unix:{house.home.socket('gateway')}") as channel, fails("REFUSED"):
        PolicyServiceStub(channel).GetRules(GetRulesRequest(), metadata=claim)

    assert "is an operator" in house.ok("users", "operator", ana.name)

    ana.gateway.policy.GetRules(GetRulesRequest())
    users.SetUserGroups(SetUserGroupsRequest(user=ben.name, groups=["sales"]))
    users.InviteUser(tokens_pb2.InviteUserRequest(id=f"guest-of-{ana.name}"))
    next(following := ana.gateway.audit.WatchAuditEntries(everyones))
    for call, request in (
        (ana.gateway.tokens.CreateToken, tokens_pb2.CreateTokenRequest(name="mine", scopes=["all"], user=ben.name)),
        (ana.gateway.tokens.RevokeToken, tokens_pb2.RevokeTokenRequest(token="any", user="owner")),
        (users.InviteUser, tokens_pb2.InviteUserRequest(id=ben.name)),
        (users.SetOperator, tokens_pb2.SetOperatorRequest(user=ben.name, is_operator=True)),
        (users.BindUser, tokens_pb2.BindUserRequest(user=ben.name)),
        (users.DeleteUser, tokens_pb2.DeleteUserRequest(id=ana.name)),
        (ana.gateway.runs.VouchForFolder, runs_pb2.VouchForFolderRequest()),
        (ana.gateway.connections.DeleteConnection, DeleteConnectionRequest(connector="model", shared=True)),
        (ben.gateway.policy.GetRules, GetRulesRequest()),
    ):
        with fails("REFUSED"):
            call(request)

    assert "is no operator" in house.ok("users", "operator", ana.name, "--remove")
    with fails("BAD_TOKEN"):
        list(following)
    with fails("REFUSED"):
        ana.gateway.policy.GetRules(GetRulesRequest())
    assert "always an operator" in house.refuses("users", "operator", "owner", "--remove")


@pytest.mark.thorough
def test_a_second_person_answers_by_command_and_on_a_phone(house, new_member, new_page, world):
    ana, ben = new_member("ana"), new_member("ben")
    ana.connect("acme", "made-up-token-of-ana")
    house.write("rules.yaml", f"rules: [{{action: acme.send, mode: ask-always, approvers: {ben.name}}}]")
    house.ok("policy", "check")
    house.model.moves += [shell(SEND), shell(f"{SEND}-again"), shell(f"{SEND}-again"), "Sent."]
    run, asking = ana.gateway.start("Send it, and keep this quiet."), ana.gateway.pending_approvals()
    as_ana, as_ben = ({"env": {"HOUSEKEY_TOKEN": each.token}} for each in (ana, ben))

    first = next(asking).id
    assert f"still waits for that of {ben.name}" in house.run("approvals", "approve", first, **as_ana).stderr
    assert [each["user"] for each in house.json("approvals", "list", **as_ben)] == [ana.name]
    house.ok("approvals", "deny", first, "--note", "Ask Sam first.", **as_ben)
    assert f"Denied by {ben.name}. Their note: Ask Sam" in house.ok("approvals", "show", first, **as_ana)

    ana.gateway.approvals.Approve(approvals_pb2.ApproveRequest(ids=[second := next(asking).id]))
    asking.close()
    page, link = new_page(**PHONE), link_for(house, ben.name)
    page.goto(link)
    press(page, "Sign in")
    expect(page.locator("#bar .count").first).to_have_text("1")
    page.goto(f"{link.partition('/sign-in')[0]}/approvals/{second}")
    expect(page.get_by_role("article")).to_contain_text(f"{ana.name} needs your approval")
    assert ("hello-again" in page.content(), run.id in page.content()) == (True, False)
    assert [each for each in world.requests if each.path == "/messages"] == []
    press(page, "Approve")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()

    assert ana.gateway.wait(run.id).result == "Sent."
    assert [each.body for each in world.requests if each.path == "/messages"] == [b"hello-again"]
    told = str(house.model.requests[-1].body)
    assert (f"The approver {ben.name} denied" in told, "Ask Sam" in told) == (True, False)
    eventually(lambda: second in str(ben.gateway.notices.ListNotices(ListNoticesRequest())))
