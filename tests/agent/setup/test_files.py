"""Personas, folders, MCP servers, skills and attachments, as people write and name them."""

import json
from types import SimpleNamespace

import pytest

from housekey.agent.setup.home_files import Setup
from housekey.agent.setup.mcp_servers import parse_mcp_servers
from housekey.agent.setup.personas import Persona, parse_persona
from housekey.common.errors import FileError, HousekeyError
from housekey.common.home import Home
from housekey.formats.skill_files import describe_skill
from housekey.operations.local_models.gguf_files import choose


@pytest.mark.parametrize(
    ("text", "connections"),
    [
        ("Be kind.", None),
        ("---\ndescription: x\n---\nBe kind.", None),
        ("---\nconnections:\n---\nBe kind.", ()),
        ("\n---\nconnections: GitHub, gmail/Work\n---  \nBe kind.", ("github", "gmail/Work")),
    ],
)
def test_a_personas_connections(text, connections):
    persona = parse_persona(text, "p.md")

    assert (persona.connections, persona.instructions) == (connections, "Be kind.")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("---\nmodel: a\nconections: []\n---\n", "p.md:3: unknown key 'conections'; did you mean 'connections'"),
        ("", "is empty"),
        ("---\nconnections: []\nBe kind.", "between two lines of ---"),
        ("connections: []\n---\nBe kind.", "between two lines of ---"),
    ],
)
def test_a_slip_in_a_persona_never_widens_it(text, complaint):
    with pytest.raises(FileError, match=complaint):
        parse_persona(text, "p.md")


def test_a_child_has_what_both_personas_have():
    child = Persona(model="b", connections=("gmail", "github/work", "slack"))

    narrowed = child.within(Persona(model="a", connections=("gmail/home", "github", "notion")))

    assert (narrowed.model, set(narrowed.connections)) == ("a", {"gmail/home", "github/work"})
    assert Persona().within(Persona(connections=())).connections == ()


def test_after_a_broken_edit_the_last_good_version_stays(tmp_path):
    home, last_good = Home(tmp_path), {}
    (tmp_path / "folders.yaml").write_bytes("folders:\r\n  Notes: notes\r\n".encode("utf-16"))
    Setup(home, last_good)
    (tmp_path / "folders.yaml").write_text("folders:\n  notes: {path: a, writeable: true}")

    setup = Setup(home, last_good)

    assert setup.paths_of("owner", ["notes"]) == ("", [str(tmp_path / "notes")])
    assert str(*setup.problems).startswith("folders.yaml:2: unknown key 'writeable'")
    with pytest.raises(FileError):
        Setup(home, {}).paths_of("owner", ["notes"])
    with pytest.raises(HousekeyError, match="Only the operator"):
        setup.paths_of("guest", ["notes"])


@pytest.mark.parametrize(
    "server",
    [
        {"command": "x", "env": {"NOTION_TOKEN": "abcdefghij"}},
        {"command": "x", "env": {"ANY": "ghp_" + "a1" * 18}},
        {"command": "x", "env": {"API_KEY": "${API_KEY:-abcdefghij}"}},
        {"command": "x", "args": ["--api-key", "abcdefghij"]},
        {"command": "x", "args": ["--api-key=abcdefghij"]},
        {"command": "x", "args": ["postgresql://me:hunter22@db.test/a"]},
        {"url": "https://a.test/mcp?apiKey=abcdefghij"},
        {"url": "https://a.test/mcp", "headers": {"Authorization": "Bearer abcdefghij"}},
    ],
)
def test_a_secret_in_mcp_json_is_refused_and_not_repeated(server):
    servers, [fault] = parse_mcp_servers(json.dumps({"mcpServers": {"a": server}}), "mcp.json")

    assert servers == {}
    assert "seems to hold a secret" in str(fault)
    assert "abcdefghij" not in str(fault)


def test_a_bad_entry_of_mcp_json_costs_only_itself():
    entries = {
        "events": {"type": "sse", "url": "https://a.test/events"},
        "guessed": {"serverUrl": "https://a.test/sse"},
        "modern": {"type": "streamable_http", "url": "https://a.test/sse"},
        "socket": {"type": "ws", "url": "wss://a.test"},
        "off": {"enabled": False, "type": "ws"},
        "drive": {"command": "npx -y drive", "env": {"GOOGLE_TOKEN_PATH": "./token.json", "DEBUG": True}},
        "asks": {"command": "x", "env": {"KEY": "${input:key}"}},
        "windows": {"command": "cmd", "args": ["/c", "npx", "x", "--token-file", "token.json"]},
        "Drive": {"command": ["other"]},
        "word": "npx",
    }

    servers, faults = parse_mcp_servers(json.dumps({"mcpServers": entries}).replace("}, ", "},\n"), "mcp.json")

    assert {name: each.is_sse for name, each in servers.items() if each.url} == {
        "events": True,
        "guessed": True,
        "modern": False,
    }
    assert {name: each.command[:2] for name, each in servers.items() if not each.url} == {
        "drive": ["npx", "-y"],
        "windows": ["npx", "x"],
    }
    assert servers["drive"].environment == {"GOOGLE_TOKEN_PATH": "./token.json", "DEBUG": "true"}
    assert [(each.line, each.message.partition(":")[0]) for each in faults] == [
        (4, "socket"),
        (7, "asks"),
        (9, "Drive"),
        (10, "word"),
    ]


def test_mcp_json_reads_as_other_clients_write_it():
    text = """{ // mine
      "servers": {
        "My Files": {"command": "npx", "args": ["-y", "a//b,]",], "env": {"PORT": 1, "A_TOKEN": "${env:A}"}, "x": 1},
        /* off */ "old": {"disabled": true},
    }}"""

    (server,) = parse_mcp_servers(text, "mcp.json")[0].values()

    assert (server.name, server.command, server.environment["PORT"]) == ("my-files", ["npx", "-y", "a//b,]"], "1")
    with pytest.raises(FileError, match=r"mcp\.json:4: not valid JSON"):
        parse_mcp_servers(text.replace('"old":', '"old"'), "mcp.json")


@pytest.mark.parametrize("path", ["../x", "/x", "a//b", "a/./b", "SKILL.md/x", "a\nb"])
def test_a_skills_files_stay_within_it(path):
    with pytest.raises(FileError, match="not a plain path"):
        describe_skill({"SKILL.md": b"Do it.", path: b""}, "a", "a")


def test_a_skill_with_no_properties_is_named_after_its_folder():
    assert describe_skill({"SKILL.md": "# Tea time\r\nBrew.".encode("utf-16")}, "My Tea", "x") == ("my-tea", "Tea time")


def test_a_gguf_is_chosen_by_its_quantisation_with_all_its_parts():
    parts = ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]
    files = ["README.md", "m-IQ4_K_M.gguf", "m-q4_k_m.gguf", "mmproj-Q8_0.gguf", *parts]

    assert (choose(files, "", "a/b"), choose(files, "q8_0", "a/b")) == (["m-q4_k_m.gguf"], parts)
    with pytest.raises(HousekeyError, match="Choose a file"):
        choose(files, "Q2_K", "a/b")


def test_no_run_goes_ahead_without_the_limits_of_a_broken_default_persona(tmp_path):
    (tmp_path / "personas").mkdir()
    (tmp_path / "personas/default.md").write_text("---\nconnections: []\nmodle: local\n---\nBe brief.")
    with pytest.raises(FileError, match="modle"):
        Setup(Home(tmp_path), {}).persona_of(SimpleNamespace(persona="", kind="chat"))
