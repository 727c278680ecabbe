"""What a rule can match on, and `ask-always`."""

from datetime import datetime

import pytest

from tests.sentinel.rig import ANA, BO, Owner, http, message, refused

READ = http("GET", "/inbox")


@pytest.mark.usefixtures("on_both_databases")
def test_a_rule_and_rego_see_a_users_groups_from_their_next_request(rig, owner, run):
    owner.join("Interns, sales", "")
    rig.rules("{action: acme.read, groups: interns, mode: deny}")
    rig.rego('allow if "sales" in input.groups')

    assert [run.verdict(READ), run.verdict(message()), Owner(rig).run().verdict(READ)] == ["deny", "allow", "allow"]
    owner.join()
    assert [run.verdict(READ), run.verdict(message())] == ["allow", "ask"]
    assert [each["details"]["groups"] for each in owner.audit(kind="user")] == [["interns", "sales"], []]
    with refused("no name for a group"):
        owner.join("*")


@pytest.mark.parametrize(
    "files",
    [
        {"rules.yaml": "rules: [{action: acme.send, mode: Ask Always}, {action: acme.*, mode: allow}]"},
        {"policies/a.rego": 'package housekey.operator\n\nask_always if input.action.name == "acme.send"'},
    ],
)
def test_no_standing_grant_satisfies_ask_always(rig, owner, run, files):
    owner.grant("*@example.com")
    assert (run.verdict(message()), rig.load(files)) == ("allow", [])

    asked = run.decide(message())

    assert owner.approval(asked)["scopes"] == ["once"]
    owner.grant(ANA)
    assert owner.approval(asked)["state"] == "pending"
    owner.approve(asked)
    assert [run.verdict(message()) for _ in range(2)] == ["allow", "ask"]


@pytest.mark.parametrize(
    ("rule", "verdicts"),
    [
        ("mode: deny, except_targets: '*@example.com'", ["ask", "deny", "deny"]),
        ("mode: deny, targets: '*@example.com', except_targets: ana@example.com", ["ask", "ask", "ask"]),
        ("mode: deny, targets: '*@example.*', except_targets: ana@example.com", ["ask", "deny", "deny"]),
        ("mode: allow, targets: '*@example.*', except_targets: '*.org'", ["allow", "ask", "ask"]),
    ],
)
def test_all_but_these_targets(rig, run, rule, verdicts):
    rig.rules(f"{{action: acme.send, {rule}}}")
    assert [run.verdict(message(to)) for to in (ANA, BO, [ANA, BO])] == verdicts


def test_an_exception_spares_no_request_that_was_not_understood(rig, run):
    rig.rules("{action: acme.send, mode: deny, except_targets: '*'}")
    assert [run.verdict(each) for each in (message(), http("POST", "/messages", "{", "application/json"))] == [
        "ask",
        "deny",
    ]


def test_a_rule_matches_on_risk(rig, run):
    rig.rules("{action: '*', risk: [Critical, draft], mode: deny}", "{action: acme.*, risk: write, mode: allow}")
    requests = (READ, message(), http("POST", "/drafts"), http("DELETE", "/a"))
    assert list(map(run.verdict, requests)) == ["allow", "allow", "deny", "deny"]


def test_a_rule_matches_on_the_day_and_the_hour_in_its_zone(rig, owner):
    rig.rules(
        "{action: web.read, mode: deny, hours: 18:00-08:30, zone: Europe/Berlin}",
        "{action: web.read, mode: ask, days: Sat to mon, zone: Europe/Berlin}",
    )
    verdicts = {
        "2030-01-01T07:29:59Z": "deny",
        "2030-01-01T07:30:00Z": "allow",
        "2030-01-01T16:59:00Z": "allow",
        "2030-01-01T17:00:00Z": "deny",
        "2030-07-02T16:30:00Z": "deny",
        "2030-01-04T12:00:00Z": "allow",
        "2030-01-06T12:00:00Z": "ask",
        "2030-01-07T12:00:00Z": "ask",
    }
    request = {"method": "GET", "url": "web.test"}
    assert verdicts == {
        time: owner.call("ExplainDecision", request=request, time=datetime.fromisoformat(time))["verdict"]
        for time in verdicts
    }


@pytest.mark.parametrize(("mode", "verdict"), [("ask", "allow"), ("ask-always", "deny"), ("deny", "deny")])
def test_a_rule_on_the_lenders_group_holds_for_the_borrower(rig, owner, run, mode, verdict):
    (lender := Owner(rig)).join("interns")
    lender.call(
        "CreateDelegation", borrower=owner.name, connector="acme", actions=["acme.send"], duration={"seconds": 600}
    )
    rig.rules("{action: acme.send, mode: allow}", f"{{action: acme.send, groups: interns, mode: {mode}}}")

    assert run.verdict(message(account=f"{lender.name}/default")) == verdict


def test_another_spelling_of_a_path_does_not_waive_ask_always(rig, owner, run):
    rig.rego('ask := true\n\nask_always if startswith(input.request.path, "/hr")')
    owner.grant("*", action="acme.read")

    assert [run.verdict(http("GET", path)) for path in ("/inbox", "/hr/../inbox")] == ["allow", "deny"]


@pytest.mark.usefixtures("on_both_databases")
def test_nothing_runs_for_a_suspended_user_or_on_what_they_lent(rig, owner, run):
    borrower, borrowed = Owner(rig), http("GET", "/inbox", account=f"{owner.name}/default")
    owner.call(
        "CreateDelegation", borrower=borrower.name, connector="acme", actions=["acme.read"], duration={"seconds": 9000}
    )
    theirs = borrower.run()

    owner.call("SetStanding", is_suspended=True, read_time={"seconds": 2})
    owner.call("SetStanding", read_time={"seconds": 1})

    assert [run.verdict(READ), theirs.verdict(borrowed), theirs.verdict(READ)] == ["deny", "deny", "allow"]
    with refused("no longer vouches"):
        owner.run()
    owner.call("SetStanding", read_time={"seconds": 3})
    assert [run.verdict(READ), theirs.verdict(borrowed)] == ["allow", "allow"]
