"""The operator's files: how they are read, what is wrong with them, and what holds meanwhile."""

import codecs

import pytest

from housekey.sentinel.policy.compiler import compile_policy
from tests.sentinel.rig import CONNECTOR, Owner, http, message
from tests.support.stack import eventually

READ, PAYROLL = http("GET", "/inbox"), http("GET", "/payroll")
NO_PAYROLL = "rules:\n  - action: acme.payroll\n    mode: deny\n"
PACKAGE = "package housekey.operator\n\n"
NO_PAYROLL_IN_REGO = PACKAGE + 'deny contains "no payroll" if input.request.path == "/payroll"\n'


def faults(name, text):
    return [str(each) for each in compile_policy({"connectors/acme.yaml": CONNECTOR, name: text}, {}).problems]


def rule(text):
    return "rules.yaml", f"rules:\n  - {{action: acme.read, mode: ask}}\n  - {text}\n"


def connector(old, new):
    return "connectors/acme.yaml", CONNECTOR.replace(old, new, 1)


def rego(text):
    return "policies/a.rego", PACKAGE + text


FAULTS = {
    "rules.yaml:3: unknown key 'targts'; did you mean 'targets'?": rule("{action: acme.send, mode: ask, targts: a}"),
    "rules.yaml:3: no action is named 'acme.sned'; did you mean 'acme.send'?": rule("{action: acme.sned, mode: deny}"),
    "rules.yaml:3: mode: should be 'allow', ": rule("{action: acme.send, mode: never}"),
    "rules.yaml:3: 'mode' is missing": rule("{action: acme.send}"),
    "rules.yaml:3: the key 'mode' is repeated": rule("{action: acme.send, mode: deny, mode: allow}"),
    "rules.yaml:3: not valid YAML (a value that starts with * needs quotes)": rule("{action: *, mode: deny}"),
    "rules.yaml:3: targets: ": rule("{action: acme.send, mode: allow, targets: []}"),
    "rules.yaml:3: no rule can allow a host that is not connected": rule("{action: web.write, mode: allow}"),
    "rules.yaml:3: a target has no scheme": rule("{action: web.*, target: 'https://a.test', mode: deny}"),
    "rules.yaml:2: not valid YAML (a tab": ("rules.yaml", "rules:\n\t- a"),
    "rules.yaml:1: has more than": ("rules.yaml", "rules: &a [*a]"),
    "connectors/acme.yaml:6: unknown key 'riks'; did you mean 'risk'?": connector("risk", "riks"),
    "connectors/acme.yaml:6: match: 'DELET' is not an HTTP method": connector("DELETE", "DELET"),
    "connectors/acme.yaml:8: actions: 'jsno:to' is not a selector": connector("json:", "jsno:"),
    "connectors/acme.yaml:2: hosts: '*.test' should be a host": connector("api.acme.test", "'*.test'"),
    "connectors/acme.yaml:3: env: 'LD_PRELOAD' cannot be": connector("ACME_TOKEN", "LD_PRELOAD"),
    "connectors/acme.yaml:1: name: 'model' is reserved": connector("acme", "model"),
    "connectors/b.yaml:2: api.acme.test already belongs to": ("connectors/b.yaml", CONNECTOR.replace("acme", "b", 1)),
    "policies/a.rego:1: the package must be housekey.operator": ("policies/a.rego", "package housekey.guardrails"),
    "policies/a.rego:2: the package must be": ("policies/a.rego", "\npackage system.authz"),
    "policies/a.rego:2: nothing reads the rule 'deny'; the package": (
        "policies/a.rego",
        "package office\ndeny if true",
    ),
    "policies/a.rego:3: no data file or package has data.blocked": rego("deny if input.user in data.blocked"),
    "policies/data.json:2: not valid JSON": ("policies/data.json", '{\n"a": 1,}'),
    "policies/data.json: should hold keys and values": ("policies/data.json", "[1]"),
    "policies/data.yaml: data.housekey is Housekey's own": (
        "policies/data.yaml",
        "housekey: {operator: {allow: true}}",
    ),
    "policies/housekey/data.json: data.housekey is": ("policies/housekey/data.json", "{}"),
    "rules.yaml:3: a ! does not negate": rule("{action: acme.send, mode: deny, target: '!*@corp.example'}"),
    "rules.yaml:3: 'weekend' is not a day": rule("{action: acme.send, mode: deny, days: weekend}"),
    "rules.yaml:3: '9-17' is not a span": rule("{action: acme.send, mode: deny, hours: 9-17}"),
    "rules.yaml:3: 'Mars' is not a time zone": rule("{action: acme.send, mode: deny, zone: Mars}"),
    "rules.yaml:3: risk: should be 'read'": rule("{action: acme.send, mode: deny, risk: high}"),
    "policies/a.rego:3: http.send is not allowed": rego("deny if http.send({})"),
    "policies/a.rego:3: unexpected": rego("deny if }"),
    "policies/a.rego:3: no action is named 'acme.sned'": rego('deny if input.action.name in {"acme.sned"}'),
    "policies/a.rego:3: input.request.pth is not in the input; it has ": rego('deny if input.request.pth == "/"'),
    "policies/a.rego:3: nothing reads the rule 'denny'; did you mean 'deny'?": rego('denny if input.user == "a"'),
}


@pytest.mark.usefixtures("programs")
@pytest.mark.parametrize(("expected", "file"), FAULTS.items(), ids=FAULTS)
def test_a_fault_is_reported_with_its_file_and_line(expected, file):
    (fault,) = faults(*file)
    assert fault.startswith(expected)


@pytest.mark.usefixtures("programs")
def test_a_helper_named_like_an_answer_is_no_fault():
    assert faults(*rego('allowed if input.request.query.a == ["b"]\n\ndeny if not allowed')) == []


@pytest.mark.usefixtures("programs")
def test_a_string_that_looks_like_data_is_no_fault():
    assert faults(*rego('deny if input.request.host in {`data.a.test`, "\\"data.b.test"}')) == []


def as_windows_saves(text, encoding="utf-8-sig"):
    return text.replace("\n", "\r\n").encode(encoding)


UNTIDY = {
    "rules.yml": as_windows_saves(NO_PAYROLL),
    "Rules.YAML": codecs.BOM_UTF16_LE + as_windows_saves(NO_PAYROLL.replace("acme.p", "Acme.P"), "utf-16-le"),
    "rules.yaml": NO_PAYROLL.replace("deny", "Hand Off") + "  - {action: acme.payroll, mode: DENY}",
    "policies/team/Office.REGO": as_windows_saves(NO_PAYROLL_IN_REGO),
}


@pytest.mark.parametrize("name", UNTIDY)
def test_an_untidy_file_reads_as_a_clean_one(rig, run, name):
    shouting = CONNECTOR.replace("api.acme.test", "API.Acme.Test.").replace("GET", "get")
    (rig.home.path / "connectors/acme.yaml").unlink()
    assert rig.load({name: UNTIDY[name], "connectors/Acme.YML": as_windows_saves(shouting)}) == []
    assert [(each["action"], each["verdict"]) for each in map(run.decide, (READ, PAYROLL))] == [
        ("acme.read", "allow"),
        ("acme.payroll", "deny"),
    ]


def test_a_saved_file_comes_into_force_by_itself(rig, run):
    (watch,) = [job for job in rig.service.jobs if getattr(job, "__name__", "") == "watch"]
    watching = rig.background(watch())
    try:
        rig.write("rules.yaml", NO_PAYROLL)
        assert eventually(lambda: run.verdict(PAYROLL) == "deny")
    finally:
        watching.cancel()


BROKEN_EDITS = {
    "syntax": ("rules.yaml", NO_PAYROLL, "rules: ["),
    "misspelt action": ("rules.yaml", NO_PAYROLL, NO_PAYROLL.replace("payroll", "payrol")),
    "encoding": ("rules.yaml", NO_PAYROLL, b"# \xe9"),
    "rego": ("policies/a.rego", NO_PAYROLL_IN_REGO, PACKAGE + "deny if nothing(1)"),
}


@pytest.mark.parametrize(("name", "good", "broken"), BROKEN_EDITS.values(), ids=BROKEN_EDITS)
def test_the_last_good_version_stays_in_force(rig, run, name, good, broken):
    rig.load({name: good})
    (fault,) = rig.load({name: broken})

    assert [run.verdict(each) for each in (READ, PAYROLL)] == ["allow", "deny"]
    assert list(Owner(rig, "system").events()[-1].policy_rejected.problems) == [fault]


@pytest.mark.usefixtures("on_both_databases")
def test_the_last_good_version_outlasts_a_restart_and_a_removal_counts(rig, run):
    rig.load({"rules.yaml": NO_PAYROLL})
    assert len(rig.load({"rules.yaml": "rules: [", "connectors/acme.yaml": "name:"})) == 2
    rig.restart()
    assert [run.verdict(each) for each in (READ, PAYROLL)] == ["allow", "deny"]

    (rig.home.path / "rules.yaml").unlink()
    rig.load({})
    assert run.verdict(PAYROLL) == "allow"


def test_with_no_good_version_a_broken_file_stops_everything(rig, run):
    rig.write("rules.yaml", "rules: [")
    rig.sql("DELETE FROM policy_versions")
    rig.restart()
    assert run.decide(READ)["reason"].startswith("No policy is in force until this is mended: rules.yaml:1")

    rig.rules()
    assert run.verdict(READ) == "allow"


def test_rego_files_hold_together_and_a_broken_new_one_stops_all_but_system_runs(rig, owner, run):
    files = {
        "policies/a.rego": PACKAGE + 'import data.housekey.patterns\n\nask if patterns.matches("/in*", path)',
        "policies/b.rego": f"# METADATA\n# title: B\n{PACKAGE}path := input.request.path\n\nallow := true",
        "policies/c.rego": PACKAGE + "deny if nothing(1)",
        "policies/d.rego": "# deny := true\n",
        "policies/.a.rego": "an editor's swap file",
    }
    assert rig.load(files) == ["policies/c.rego:3: undefined function nothing"]
    assert "nothing runs until it is mended: policies/c.rego:3" in run.decide(message())["reason"]
    assert owner.run("system", actions=["acme.payroll"]).verdict(PAYROLL) == "allow"

    (rig.home.path / "policies/c.rego").unlink()
    assert rig.load({}) == []
    assert [run.verdict(each) for each in (READ, message())] == ["ask", "allow"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("rules.yaml", "rules: ["),
        ("policies/data.json", "{"),
        rego("deny if input.user in data.blocked"),
        ("policies/a.rego", "package office\n\ndeny := true"),
    ],
)
def test_a_broken_new_file_denies(rig, run, name, text):
    assert len(rig.load({name: text})) == 1
    assert run.verdict(READ) == "deny"


WITH_LIBRARIES = {
    "policies/a.rego": PACKAGE + "import data.corp.lookup\n\ndeny if lookup.is_closed(input.request.path)",
    "policies/lib/lookup.rego": "package corp.lookup\n\nis_closed(path) if data.zz.tidy(path) in data.closed.paths",
    "policies/lib/more.rego": "package corp.lookup\n\nis_closed(path) if count(path) > data.longest",
    "policies/zz.rego": "package zz\n\ntidy(path) := lower(path)",
    "policies/closed/Data.JSON": as_windows_saves('{"paths": ["/payroll"]}\n'),
    "policies/limits.yaml": "longest: 9",
}


def test_data_files_and_libraries_are_loaded_and_follow_their_edits(rig, run):
    def verdicts():
        return [run.verdict(each) for each in (READ, PAYROLL, http("GET", "/a-long-path"))]

    assert (rig.load(WITH_LIBRARIES), verdicts()) == ([], ["allow", "deny", "deny"])
    assert rig.load({"policies/closed/Data.JSON": '{"paths": ["/inbox"]}'}) == []
    assert verdicts() == ["deny", "allow", "deny"]

    for name, broken in (
        ("policies/closed/Data.JSON", '{"paths": ['),
        ("policies/closed/Data.JSON", '{"pahts": ["/inbox"]}'),
        ("policies/closed/Data.JSON", ""),
        ("policies/a.rego", WITH_LIBRARIES["policies/a.rego"].replace("housekey", "houskey")),
        ("policies/zz.rego", "package zz\n\ntidy(path) := lower(path)\n\nx if data.corp.lookup.is_closed(1)"),
        ("policies/limits.yaml", "longest: 99\nzz: 1"),
    ):
        good = (rig.home.path / name).read_bytes()
        assert (len(rig.load({name: broken})), verdicts()) == (1, ["deny", "allow", "deny"])
        rig.write(name, good)

    (rig.home.path / "policies/zz.rego").unlink()
    assert rig.load({"policies/lib/lookup.rego": "package corp.lookup\n\nis_closed(_) if false"}) == []
    rig.stop_opa()
    rig.start_opa()
    assert verdicts() == ["allow", "allow", "deny"]


@pytest.mark.parametrize(
    ("name", "blank", "broken"),
    [
        ("rules.yaml", "# None yet.\n", "rules: [{action: acme.read, mode: dney}]"),
        ("rules.yaml", "rules:\n# None yet.\n", "rules: [{action: acme.read, mode: dney}]"),
        ("policies/a.rego", "# None yet.\n", "package housekey.operator\ndeny if }"),
        ("policies/a.rego", "package housekey.operator\n# None yet.\n", "package housekey.operator\ndeny if nothing"),
    ],
)
def test_a_file_that_says_nothing_is_no_version_to_fall_back_on(rig, run, name, blank, broken):
    assert (rig.load({name: blank}), run.verdict(http("GET", "/inbox"))) == ([], "allow")
    assert rig.load({name: broken})
    assert "may hold restrictions" in run.decide(http("GET", "/inbox"))["reason"]


@pytest.mark.parametrize(("imported", "name"), [("data.corp", "corp"), ("data.corp as firm", "firm")])
def test_missing_data_is_found_through_an_import(rig, imported, name):
    def faults(key):
        text = f"package housekey.operator\nimport {imported}\ndeny if input.user in {name}.{key}"
        return rig.load({"policies/corp/data.json": '{"blocked": []}', "policies/a.rego": text})

    assert faults("blocked") == []
    assert faults("blokced") == ["policies/a.rego:3: no data file or package has data.corp.blokced"]
