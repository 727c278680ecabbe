"""Today's code opens what each release left behind. The archives are never made again; `make.py` adds a release."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from housekey.common.database.sqlite_files import copy_sqlite
from tests.released.listings import LISTINGS, SEND, as_user, lead_to_stand_ins, read_listing
from tests.released.make import SETTINGS
from tests.scheduler.triggers.test_webhooks import signed
from tests.support.at_rest import holders_of
from tests.support.model import KEY, Model, shell
from tests.support.stack import eventually
from tests.support.world import API, CONNECTOR

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/expected.json"))
EXPORTED = ("memories", "runs", "routines", "grants", "marks", "goals", "skills", "personas")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def expected(release):
    return json.loads((release / "expected.json").read_text())


@pytest.fixture
def model():
    with Model() as server:
        yield server


@pytest.fixture
def empty(new_stack, world, model):
    """A home with nothing in it, not even settings."""
    stack = new_stack()
    (stack.home.path / "housekey.toml").unlink()
    lead_to_stand_ins(stack, world, model)
    return stack


def unpack(file, folder):
    with tarfile.open(file) as archive:
        archive.extractall(folder, filter="data")


def as_released(found, expected):
    """Leaves out the fields that later versions have added."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return {key: as_released(found[key], expected[key]) for key in expected if key in found}
    if isinstance(found, list) and isinstance(expected, list):
        return [*map(as_released, found, expected), *found[len(expected) :]]
    return found


def assert_has(user, things, names):
    for name in names:
        found = read_listing(user, name)
        # An upgrade or a restore may add to the audit log.
        found = found[: len(things[name])] if name == "audit" else found
        assert as_released(found, things[name]) == things[name], name


def assert_goes_on(user, things, model, *moves):
    """The model hears the first conversation whole, with each tool's call and result in its place."""
    conversation = things["runs"][0]["conversation_id"]
    past = [run for run in things["runs"] if run["conversation_id"] == conversation]
    model.requests.clear()
    model.moves += [*moves, "Going on."]
    assert user.json("run", "Go on.", "--conversation", conversation)["result"] == "Going on."

    heard = []
    for message in json.loads(model.requests[0].body)["messages"]:
        if message["role"] == "tool":
            heard.append((message["tool_call_id"], message["content"]))
        elif message["role"] == "assistant":
            heard += [message["content"]] if message.get("content") else []
            heard += [(each["id"], json.loads(each["function"]["arguments"])) for each in message.get("tool_calls", [])]
    assert heard == [_as_heard(message) for run in past for message in run["messages"]]
    assert all(run["prompt"] in json.dumps(model.said("user", 0)) for run in past)
    assert model.requests[0].headers["Authorization"] == f"Bearer {KEY}"


def _as_heard(message):
    if call := message.get("tool_call"):
        return call["id"], json.loads(call["arguments"])
    if result := message.get("tool_result"):
        return result["call_id"], result["output"]
    return message["text"]


def assert_all_works(stack, expected, world, model):
    for things in expected.values():
        user = as_user(stack, things["token"])
        assert_has(user, things, LISTINGS)
        assert user.json("audit", "verify")["entry_count"] >= len(things["audit"])
        memory = things["memories"][0]
        assert memory["id"] in [found["id"] for found in user.json("memory", "search", memory["text"])]

        world.reset()
        read = f'cat order; curl -s -o /dev/null {API}/orders -H "Authorization: Bearer $ACME_TOKEN"'
        assert_goes_on(user, things, model, shell(read))
        # The first call of each conversation printed what it wrote to that file.
        assert model.said("tool")[-1] == model.said("tool")[0]
        assert [request.headers["Authorization"] for request in world.requests] == [f"Bearer {things['secret']}"]
    assert "Acme keeps everything." in stack.ok("policy", "explain", "DELETE", f"{API}/orders")


def assert_waiting_run_ends(stack, expected, world, model, is_paused):
    run = expected["owner"]["runs"][-1]["id"]
    world.reset()
    model.moves += [shell(f"{SEND} cancelled"), "It is cancelled."]
    stack.ok("approvals", "approve", "--run", run)
    if is_paused:
        stack.ok("runs", "resume", run)
    eventually(lambda: stack.json("runs", "show", run)["end_time"])
    assert stack.json("runs", "show", run)["result"] == "It is cancelled."
    assert [request.body for request in world.requests] == [b"cancelled"]
    stack.ok("audit", "verify")


def hook_secret_of(release, folder):
    """Version 0.1.0 kept it in the scheduler's database. Its backup was made of the same home."""
    unpack(release / "home.tar.xz", folder)
    with closing(sqlite3.connect(folder / "state/scheduler.db")) as database:
        return database.execute("SELECT secret FROM hooks").fetchone()[0]


def assert_hook_works_from_the_vault(stack, release):
    secret, (hook,) = hook_secret_of(release, stack.folder / "as-released"), stack.json("hooks", "list")
    eventually(lambda: not any(secret.encode() in file.read_bytes() for file in stack.files() if ".db" in file.name))
    for key, status in (("another secret", 401), (secret, 200)):
        headers = signed("github", b"{}", 0, key)
        assert httpx.post(hook["url"], content=b"{}", headers=headers, trust_env=False).status_code == status


def test_a_released_home_opens_with_all_that_it_held(release, expected, empty, world, model):
    unpack(release / "home.tar.xz", empty.home.path)
    # As an upgrade of the scheduler's tables leaves one.
    (copies := empty.home.state / "before-migration").mkdir()
    copy_sqlite(empty.home.state / "scheduler.db", copies / "scheduler-0001.db", ())
    shutil.copytree(empty.home.state, empty.home.path / "before-restore-1/state", symlinks=True)
    shutil.copytree(copies, empty.home.state / ".backup-killed")
    assert holders_of(empty.home, b"CREATE TABLE")
    assert_all_works(empty.up(), expected, world, model)
    for text in ("CREATE TABLE", expected["owner"]["memories"][0]["text"], expected["owner"]["runs"][0]["prompt"]):
        assert holders_of(empty.home, text.encode()) == []
    shutil.rmtree(empty.home.path / "before-restore-1")  # it is kept whole, with the hook's secret
    assert_waiting_run_ends(empty, expected, world, model, is_paused=False)
    assert_hook_works_from_the_vault(empty, release)


@pytest.mark.thorough
def test_a_released_backup_restores_with_all_that_it_held(release, expected, empty, world, model):
    empty.ok("restore", release / "backup.tar.gz")
    expected["owner"]["runs"][-1]["state"] = "paused"
    for routine in (routine for things in expected.values() for routine in things["routines"]):
        routine["state"] = "paused"
    empty.up().ok("restores", "confirm")
    assert_all_works(empty, expected, world, model)
    assert_waiting_run_ends(empty, expected, world, model, is_paused=True)
    assert_hook_works_from_the_vault(empty, release)


@pytest.mark.thorough
def test_a_released_export_imports_with_all_that_it_held(release, expected, empty, model):
    unpack(release / "export.tar.xz", empty.folder / "export")
    empty.configure(SETTINGS)
    empty.write("connectors/acme.yaml", CONNECTOR)
    empty.up().ok("import", "export", "--yes")
    things = expected["owner"]
    things["runs"][-1]["state"] = "cancelled"
    assert_has(empty, things, EXPORTED)
    model.use_in(empty)  # an export holds no key
    assert_goes_on(empty, things, model)
