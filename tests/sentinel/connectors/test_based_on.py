"""How the files in the home and the built-in connectors go together."""

import pytest

from housekey.sentinel.policy.built_ins import built_in_connectors
from housekey.sentinel.policy.compiler import compile_policy


def load(last_good=None, **files):
    policy = compile_policy({f"connectors/{name}.yaml": text for name, text in files.items()}, last_good or {})
    assert len({each.name for each in policy.connectors}) == len(policy.connectors)
    return {each.name: each for each in policy.connectors}, [str(each) for each in policy.problems]


def test_each_built_in_has_its_files_name_and_guides_both_owner_and_agent():
    for name, connector in built_in_connectors().items():
        assert connector.name == name
        assert connector.setup or connector.oauth.setup
        assert f"${connector.credential.env}" in connector.skill
        assert all(each.startswith(f"{name}.") for each in connector.action_names)


def test_a_file_replaces_the_built_in_of_its_name():
    connectors, problems = load(mine="name: slack\nhosts: slack.test\ncredential: {env: MINE}")

    assert (connectors["slack"].hosts, connectors["slack"].actions, problems) == (("slack.test",), (), [])


def test_its_own_actions_come_first_and_the_rest_is_inherited():
    connectors, _ = load(github="based_on: GitHub\nactions: [{name: github.gist, match: POST /gists, risk: critical}]")

    base, own = built_in_connectors()["github"], connectors["github"]
    assert own.action_names == ["github.gist", *base.action_names]
    assert (own.hosts, own.oauth, own.skill) == (base.hosts, base.oauth, base.skill)


def test_a_second_server_shares_neither_action_names_nor_the_providers_sign_in():
    connectors, _ = load(work="based_on: github\nname: work\nhosts: [git.corp.test]")

    assert {name.partition(".")[0] for name in connectors["work"].action_names} == {"work"}
    assert connectors["work"].oauth is None
    assert connectors["github"] is built_in_connectors()["github"]


def test_a_broken_file_never_lets_the_public_hosts_take_its_place():
    good = "based_on: github\nhosts: [git.corp.test]"

    assert "github" not in load(github=good + "]")[0]
    assert load({"connectors/github.yaml": good}, github=good + "]")[0]["github"].hosts == ("git.corp.test",)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("name: a\nbased_on: gitea", ":2: based_on: 'gitea' is not one of brave, caldav,"),
        ("based_on: caldav", ":1: 'hosts' is missing"),
        ("based_on: caldav\nhost: dav.test", ":2: unknown key 'host'; did you mean 'hosts'?"),
        ("based_on: slack\nprefixes: api", ":2: prefixes: 'api' should be the start of a path"),
        ("based_on: slack\nactions:\n- {name: a, match: GET /a||b, risk: read}", ":3: match: | stands between"),
        (f"based_on: slack\nactions:\n- {{name: a, match: GET {'/a|b' * 40}, risk: read}}", "100 paths at most"),
        (
            "based_on: slack\nactions:\n- {name: a, match: ['GET /{x}', GET /b], risk: read, targets: path:x}",
            "needs {x}",
        ),
    ],
)
def test_a_fault_is_reported_with_its_line(text, problem):
    [reported] = load(a=text)[1]

    assert problem in reported
