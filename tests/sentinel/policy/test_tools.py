"""`policy check`, `test`, `explain` and `diff`, through the commands' own code."""

import json
import re
from functools import partial
from pathlib import Path

import pytest

from housekey.sentinel.policy.rego_mistakes import INPUT_SCHEMA
from tests.sentinel.rig import ANA, BO, CONNECTOR, Owner, http, message, refused
from tests.support.stack import ROOT

EXAMPLES = ROOT / "examples/policies"
FAILING = 'deny contains "too much" if to_number(input.request.query.amount[0]) > 100'


def write(file: Path, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


def test_check_names_a_drafts_faults_and_leaves_it_out_of_force(cli, run, tmp_path):
    draft = write(tmp_path / "draft.yaml", "rules:\n- {action: acme.*, mode: deny}\n- {action: acme.sned, mode: ask}")
    assert cli("policy", "check", draft, status=1).startswith(f"{draft}:3: no action is named 'acme.sned'")
    assert cli("policy", "check", write(tmp_path / "acme.yml", CONNECTOR)) == "No faults.\n"
    assert re.fullmatch(r"No faults. Revision \w+ is in force.\n", cli("policy", "check"))
    assert run.verdict(http("GET", "/inbox")) == "allow"


def test_each_example_passes_its_tests(cli):
    results = json.loads(cli("policy", "test", EXAMPLES, "--json"))
    names = {file.stem.removesuffix("_test") for file in EXAMPLES.iterdir()}
    assert len(names) == 5
    assert {each["file"] for each in results} == {f"policies/{name}_test.rego" for name in names}
    assert all(each["passed"] for each in results)
    assert cli("policy", "test", EXAMPLES / "no_payroll.rego").endswith("4 passed, 0 failed.\n")


def test_the_examples_work_on_real_requests(rig, owner, run):
    assert rig.load({f"policies/{file.name}": file.read_text() for file in EXAMPLES.iterdir()}) == []
    owner.grant("*@example.org")
    crowd = [f"{number}@example.org" for number in range(21)]
    assert [run.verdict(each) for each in (message(ANA), message(crowd))] == ["allow", "deny"]
    for request in (http("GET", "/PAYROLL"), http("GET", "/a", account="work"), http("GET", "https://web.test")):
        assert run.verdict(request) == "deny"


def test_a_failing_test_fails_the_command(rig, cli):
    rig.write("policies/a_test.rego", "package a_test\n\ntest_good if true\n\ntest_bad if 1 == 2\n")
    assert "FAIL  policies/a_test.rego:5  test_bad" in cli("policy", "test", status=1)
    rig.write("policies/a_test.rego", "package a_test\n\ntest_out if http.send({})\n")
    assert "a_test.rego:3: http.send is not allowed" in cli.refuses("policy", "test")


def test_explain_tells_of_a_past_request_then_and_now(rig, cli, run):
    asked = run.decide(message())
    rig.rules("{action: acme.send, mode: deny}")
    told = cli("policy", "explain", asked["approval_id"])

    assert told.startswith("deny: The rule at rules.yaml:2 denies it.\nAt the time it was ask: ")
    assert f"acme.send (write) on {ANA}" in told
    assert cli("policy", "explain", 1) == told
    assert "not a decision" in cli.refuses("policy", "explain", 2)


def test_explain_imagines_a_request_and_records_nothing(owner):
    grant = owner.grant("*")

    def explain(**more):
        sent = {"method": "post", "url": "API.acme.test/messages", "body": json.dumps({"to": BO}).encode()}
        sent |= {"content_type": "application/json", "connected": ["acme"]}
        return owner.call("ExplainDecision", request=sent | more)

    assert explain()["grant_ids"] == [grant]
    assert explain(labels=["untrusted"])["verdict"] == "ask"
    assert explain(connected=[])["input"]["action"]["name"] == "web.write"
    assert owner.list("ListApprovals") == owner.audit(kind="decision") == []


def test_explain_says_why_a_connector_was_passed_over(cli):
    assert "only after `housekey connect acme`" in cli("policy", "explain", "api.acme.test/a", both_streams=True)
    assert "housekey connect" not in cli("policy", "explain", "web.test/a", both_streams=True)


def changes_of(operators_cli, owner, *arguments):
    rows = json.loads(operators_cli("policy", "diff", *arguments, "--json"))
    return [(each["id"], each["before"], each["after"]) for each in rows if each["user"] == owner.name]


@pytest.fixture
def latest(pass_time):
    """`--limit` counts all users' decisions, and other tests leave some that are dated ahead."""
    pass_time(days=5000)


@pytest.mark.usefixtures("latest")
def test_a_policy_that_fails_denies_and_the_tools_help_to_mend_it(rig, cli, operators_cli, owner, run, tmp_path):
    rig.rego(FAILING)
    assert [run.verdict(http("GET", f"/pay?amount={each}")) for each in ("5", "lots")] == ["allow", "deny"]
    assert "fails on this request: policies/office.rego:3: to_number" in cli("policy", "explain", 2)

    mended = write(tmp_path / "office.rego", "package housekey.operator\n")
    assert changes_of(operators_cli, owner, mended, "--limit", 2) == [("2", "deny", "allow")]
    with refused("office.rego:3: to_number"):
        operators_cli("policy", "diff", rig.home.path / "policies/office.rego", "--limit", 2)


@pytest.mark.usefixtures("on_both_databases", "latest")
def test_diff_lists_only_the_verdicts_that_would_change(cli, operators_cli, owner, run, tmp_path):
    for request in (message(ANA), http("GET", "/inbox"), message(BO), http("GET", "/payroll")):
        run.decide(request)
    rules = f"rules:\n- {{action: acme.send, target: {ANA}, mode: allow}}\n- {{action: acme.payroll, mode: deny}}"
    draft = write(tmp_path / "draft/rules.yaml", rules)

    changes = partial(changes_of, operators_cli, owner)
    assert "Only the operator" in cli.refuses("policy", "diff", draft)
    assert changes(draft) == [("1", "ask", "allow"), ("4", "allow", "deny")]
    assert changes(draft.parent, "--limit", 2) == [("4", "allow", "deny")]
    assert "cannot be replayed" in cli.refuses("policy", "diff", write(tmp_path / "acme.yaml", CONNECTOR))

    owner.join(group := f"{owner.name}s")
    write(draft, f"rules:\n- {{action: acme.read, group: {group}, mode: deny}}")
    assert changes(draft) == [("2", "allow", "deny")]
    assert Owner(owner.rig, "owner").audit(kind="inspection")[-1]["details"]["event"] == "policy-diff"


def fields(tree, children):
    return {
        f"{name}.{inner}" if children(value) else name
        for name, value in tree.items()
        for inner in children(value) or [0]
    }


def test_the_input_its_schema_and_its_page_agree(owner, run):
    run.decide(message())
    real = fields(owner.audit()[0]["details"]["input"], lambda value: isinstance(value, dict) and value)
    assert real == fields(INPUT_SCHEMA["properties"], lambda value: value.get("properties"))
    page = (ROOT / "docs/reference/policy-input.md").read_text()
    assert real == set(re.findall(r"(?m)^\| `input\.([\w.]+)` \|", page))
