"""The agent's tools, the policy, and labels."""

import secrets
from types import SimpleNamespace

import grpc
import pytest

from housekey.v1 import runs_pb2
from housekey.v1 import spaces_pb2 as pb
from housekey.v1.tokens_pb2 import DeleteUserRequest
from tests.support.console import CHROMIUM
from tests.support.model import call, shell, use_tool
from tests.support.spaces import ADD_RUN, PAGE, TRACKER, building, new_user, publish, rows, writing
from tests.support.stack import eventually, labels_of

ADD = use_tool("query_space", name="runs", sql="INSERT INTO runs (day, km) VALUES (?, ?)", values=["2030-01-01", 5])
READ = use_tool("query_space", name="runs", sql="SELECT km FROM runs")


def chat(stack, model, *moves, **more):
    model.use_in(stack, *moves, "Done.")
    return stack.gateway.wait(stack.gateway.start(runs_pb2.CreateRunRequest(prompt="Go.", **more)).id)


def asked(stack, model, *moves, **more):
    model.use_in(stack, *moves)
    run = stack.gateway.start(runs_pb2.CreateRunRequest(prompt="Go.", **more))
    (approval,) = eventually(lambda: stack.json("approvals", "list"))
    return run, approval


def space_of(gateway, name="runs"):
    return gateway.spaces.GetSpace(pb.GetSpaceRequest(space=name)).space


@pytest.fixture
def ana(stack):
    name = f"ana-{secrets.token_hex(3)}"
    with new_user(stack, name) as gateway:
        yield SimpleNamespace(name=name, gateway=gateway)
    stack.gateway.users.DeleteUser(DeleteUserRequest(id=name))


def test_it_builds_fills_and_rebuilds_in_separate_conversations(stack, model):
    chat(stack, model, call("load", name="spaces"), *building(name="Runs"))
    loaded, _, published = model.said("tool")
    (space,) = stack.json("spaces", "list")
    assert "publish_space" in loaded
    assert "housekey.sql" in loaded
    assert published.endswith(f"{(stack.home.runtime / 'web.url').read_text()}/spaces/{space['id']}")

    run = chat(stack, model, use_tool("describe_space", name="runs"), ADD, READ)
    described, added, read = model.said("tool")
    assert "Spaces: runs" in model.last_heard
    assert "km REAL NOT NULL" in described
    assert (added, read) == ("Rows changed: 1.", '<data from="runs">\n["km"]\n[5.0]\n</data>')
    decisions = stack.json("audit", "list", "--run", run.id, "--kind", "decision")
    assert {(each["action"], each["verdict"]) for each in decisions if "space" in each["action"]} == {
        ("space.read", "allow"),
        ("space.write", "allow"),
    }

    migration = shell("echo 'ALTER TABLE runs ADD note' > app/migrations/002.sql")
    fetch, again = (use_tool(each, name="runs", folder="app") for each in ("fetch_space", "publish_space"))
    chat(stack, model, fetch, migration, again)
    assert stack.json("spaces", "query", "runs", "SELECT km, note FROM runs") == [{"km": 5, "note": None}]
    assert (space_of(stack.gateway).revision, space_of(stack.gateway).labels) == (2, ["private"])


def test_a_routine_writes_without_asking(stack, model):
    publish(stack.gateway)
    rows(stack.gateway, ADD_RUN)
    model.use_in(stack, use_tool("query_space", name="runs", sql="UPDATE runs SET km = 6"), "Logged.")
    stack.ok("routines", "add", "nightly", "--cron", "0 3 1 1 *", "--prompt", "Log my run.")
    stack.ok("routines", "run", "nightly")

    eventually(lambda: rows(stack.gateway, "SELECT km FROM runs") == [[6]])
    assert not stack.json("approvals", "list")


def test_rules_hold_however_a_write_is_dressed(stack, model):
    publish(stack.gateway)
    stack.write("rules.yaml", "rules:\n- {action: space.write, mode: deny}\n")
    stack.ok("policy", "check")
    hidden = use_tool("query_space", name="runs", sql=f"WITH a AS (SELECT 1) {ADD_RUN} RETURNING 1")
    chat(stack, model, hidden, *building(TRACKER | {"migrations/002.sql": ADD_RUN}), READ)
    assert model.said("tool")[-1] == '<data from="runs">\n["km"]\n</data>'
    assert space_of(stack.gateway).revision == 1

    rows(stack.gateway, ADD_RUN)
    stack.write("rules.yaml", "rules:\n- {action: space.read, mode: deny}\n")
    stack.ok("policy", "check")
    by_write = use_tool("query_space", name="runs", sql="UPDATE runs SET km = km RETURNING day")
    by_id = use_tool("query_space", name=space_of(stack.gateway).id, sql="SELECT day FROM runs")
    chat(stack, model, by_write, by_id, use_tool("fetch_space", name="runs", folder="app"))
    assert not [each for each in model.said("tool") if "<data" in each]


def test_dropping_data_asks_and_can_be_undone(stack, model):
    publish(stack.gateway)
    rows(stack.gateway, ADD_RUN)
    moves = building(TRACKER | {"migrations/002.sql": "ALTER TABLE runs DROP km"})
    run, approval = asked(stack, model, *moves)
    assert (approval["action"], approval["risk"]) == ("space.drop", "critical")
    assert "It drops the column runs.km.\n\n-- migrations/002.sql\nALTER TABLE runs DROP" in approval["preview"]
    assert rows(stack.gateway, "SELECT km FROM runs") == [[5]]

    eventually(lambda: stack.json("runs", "list")[-1]["state"] == "parked")
    model.moves[:] = [moves[-1], "Done."]
    stack.ok("approvals", "approve", approval["id"])
    stack.gateway.wait(run.id)
    assert "no such column: km" in stack.refuses("spaces", "query", "runs", "SELECT km FROM runs")

    stack.ok("spaces", "revert", "runs", 1, "--with-data")
    assert rows(stack.gateway, "SELECT km FROM runs") == [[5]]


def test_labels_stick_to_a_space_and_pass_to_its_readers(stack, model):
    publish(stack.gateway)
    assert labels_of(stack, chat(stack, model, READ).id) == ["private"]

    chat(stack, model, ADD, *building(name="obey-me"), untrusted=True)
    assert not space_of(stack.gateway).needs_isolation
    assert space_of(stack.gateway, "obey-me").needs_isolation
    assert labels_of(stack, chat(stack, model).id) == ["private"]
    assert "obey-me" not in model.last_heard

    for moves in ([READ], [use_tool("query_space", name="runs", sql="SELECT typo")], building()):
        assert "untrusted" in labels_of(stack, chat(stack, model, *moves).id)
    assert space_of(stack.gateway).needs_isolation
    assert "untrusted" in labels_of(stack, chat(stack, model, space="runs", space_text="Count them.").id)
    assert "The space runs" in model.last_heard


def test_an_untrusted_run_adds_rows_but_asks_to_delete_them(stack, model):
    publish(stack.gateway)
    _, approval = asked(stack, model, ADD, use_tool("query_space", name="runs", sql="DELETE FROM runs"), untrusted=True)

    assert (approval["action"], approval["preview"].splitlines()[0]) == ("space.write", "DELETE FROM runs")
    assert rows(stack.gateway, "SELECT km FROM runs") == [[5]]


def test_a_group_chat_has_no_spaces(stack, model):
    publish(stack.gateway)
    chat(stack, model, READ, *building(name="new"), in_group=True)

    assert "Spaces: " not in model.last_heard
    assert ["group chat" in each for each in model.said("tool")] == [True, False, True]


def test_a_member_does_what_the_share_allows(stack, model, ana):
    space = publish(stack.gateway)
    assert "no user 'nobody'" in stack.refuses("spaces", "share", "runs", "nobody")
    with pytest.raises(grpc.RpcError, match="There is no space"):
        rows(ana.gateway, "SELECT 1", space.id)

    stack.ok("spaces", "share", "runs", ana.name)
    assert rows(ana.gateway, "SELECT count(*) FROM runs") == [[0]]
    assert "untrusted" in space_of(ana.gateway).labels
    with pytest.raises(grpc.RpcError, match="but not change it"):
        rows(ana.gateway, ADD_RUN)
    assert space_of(stack.gateway).labels == ["private"]

    stack.ok("spaces", "share", "runs", ana.name, "--write")
    rows(ana.gateway, ADD_RUN, "owner/runs")
    assert "untrusted" in labels_of(stack, chat(stack, model, READ).id)
    assert "5.0" in model.said("tool")[0]
    for name in ("DeleteSpace", "RevertSpace", "AcceptSpace", "ListSpaceRevisions", "ShareSpace"):
        with pytest.raises(grpc.RpcError, match="Only owner may"):
            getattr(ana.gateway.spaces, name)(getattr(pb, f"{name}Request")(space=space.id))
    assert publish(ana.gateway).id != space.id
    assert rows(ana.gateway, "SELECT count(*) FROM runs") == [[0]]

    _, approval = asked(stack, model, ADD)
    assert (approval["action"], approval["risk"]) == ("space.write", "write")

    assert "not shared with 'anna'" in stack.refuses("spaces", "unshare", "runs", "anna")
    stack.ok("spaces", "unshare", "runs", ana.name)
    with pytest.raises(grpc.RpcError, match="There is no space"):
        rows(ana.gateway, "SELECT 1", space.id)


@pytest.mark.skipif(not CHROMIUM, reason="needs a browser")
def test_a_preview_shows_errors_and_a_picture_of_a_copy(stack, model, world):
    publish(stack.gateway)
    rows(stack.gateway, ADD_RUN)
    faults = '<p style="width: 900px">Wide<img src="https://web.test/a.png"><img src=b.png>'
    files = {"index.html": f"{PAGE}{faults}<script>localStorage.a</script>"}
    files["migrations/002.sql"] = "UPDATE runs SET km = 6"
    script = "document.forms[0].km.value = 42; document.forms[0].requestSubmit()"
    preview = use_tool("preview_space", name="runs", folder="app", script=script)
    run = chat(stack, model, writing(TRACKER | files), preview)

    shown = model.said("tool")[-1]
    expected = ["2030-01-01: 6 km", ": 42 km", "drop rows or values of runs", "px wide", "Could not load b.png"]
    expected += ["https://web.test/a.png was blocked", "SecurityError"]
    assert [each for each in expected if each not in shown] == [], shown
    assert "data:image/png;base64," in model.last_heard
    assert (rows(stack.gateway, "SELECT km FROM runs"), space_of(stack.gateway).revision) == ([[5]], 1)
    assert labels_of(stack, run.id) == ["private"]
    assert not world.requests
