"""Connectors that share a host, each with its own paths."""

import pytest

from housekey.sentinel.decision.cases import open_case
from housekey.sentinel.policy.compiler import compile_policy
from housekey.v1.decisions_pb2 import DecideRequest
from tests.sentinel.rig import http
from tests.support.session import Exec

GOOGLE, GRAPH = "https://www.googleapis.com", "https://graph.microsoft.com/v1.0"


def connector(name, paths=""):
    actions = f"actions: [{{name: {name}.read, match: GET /**, risk: read}}]"
    return f"name: {name}\nhosts: www.googleapis.com\npaths: [{paths}]\ncredential: {{env: {name.upper()}}}\n{actions}"


@pytest.mark.parametrize("paths", ["", "/youtube/v3"])
def test_a_file_on_a_built_in_connectors_host_leaves_that_one_its_paths(paths):
    policy = compile_policy({"connectors/tube.yaml": connector("tube", paths)}, {})

    def name_of(path):
        request = http("GET", GOOGLE + path, connected=["tube", "google-calendar"])
        return open_case(DecideRequest(http=request), policy).action.name

    assert name_of("/youtube/v3/videos") == "tube.read"
    assert name_of("/Calendar/v3/colors") == "google-calendar.read"


def test_two_files_share_a_host_only_by_different_paths():
    def problems(first, second):
        files = {"connectors/a.yaml": connector("a", first), "connectors/b.yaml": connector("b", second)}
        return [each.message for each in compile_policy(files, {}).problems]

    assert problems("/a", "/b") == problems("", "/b") == []
    assert "www.googleapis.com/a already belongs to connectors/a.yaml; to share" in problems("/a", "/A/")[0]


def test_a_placeholder_works_only_under_its_own_paths(stack, world, owner):
    for name in ("onedrive", "outlook-calendar"):
        owner.connect(name, f"{world.token}-{name}")
    world.requests.clear()

    with Exec(stack) as run:
        assert run.get(f"{GRAPH}/me/drive", token="ONEDRIVE_TOKEN").status == 200
        assert run.get(f"{GRAPH}/me/events", token="OUTLOOK_CALENDAR_TOKEN").status == 200
        others = ("me/events", "me/messages", "me/drivex", "me/drive/../messages", "me/messages/../drive", "$batch")
        verdicts = {path: run.get(f"{GRAPH}/{path}", token="ONEDRIVE_TOKEN").verdict for path in others}

    assert verdicts == dict.fromkeys(others, "deny")
    sent = [each.headers["Authorization"].removeprefix(f"Bearer {world.token}-") for each in world.requests]
    assert sent == ["onedrive", "outlook-calendar"]
