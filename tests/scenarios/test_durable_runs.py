"""A run outlives a kill of any process, and its mail never arrives twice."""

import json

import pytest

from housekey.evaluation.demo.local_server import Reply
from housekey.v1.routines_pb2 import CreateRoutineRequest, ListSlotsRequest, RunRoutineRequest
from tests.support.at_rest import stored
from tests.support.model import shell
from tests.support.programs import BWRAP_VERSION
from tests.support.stack import eventually
from tests.support.world import API

KILL_THE_HARNESS = "kill -9 $PPID; sleep 60"
ALLOW = "rules: [{action: acme.send, mode: allow, targets: api.acme.test/messages}]"


def send(text):
    return f'curl -sS -H "Authorization: Bearer $ACME_TOKEN" -d {text} {API}/messages'


def test_after_a_kill_a_repeat_gets_the_recorded_reply_and_a_rewording_asks(stack, model, world):
    stack.write("rules.yaml", ALLOW)
    world.routes["/messages"] = lambda request: Reply(body=b"message 17")
    three_calls = shell("echo first") | {"beside": [shell(f"{send('hello')}; {KILL_THE_HARNESS}"), shell("echo never")]}
    model.use_in(stack, three_calls, shell(send("hello")), shell(send("hi")))

    run = json.loads(stack.run("run", "--json", "Say hello.").stdout)

    assert (run["state"], run["attempt"], len(world.requests)) == ("parked", 2, 1)
    assert [each[:11] for each in model.said("tool")] == ["first\n", "Interrupted", "Interrupted", "message 17"]
    assert "Done already: POST api.acme.test/messages" in model.last_heard
    trace = stack.ok("runs", "show", run["id"])
    for line in ("so the run resumes", "[replayed] acme.send", "went through before an interruption", "Model calls: 3"):
        assert line in trace
    stack.ok("runs", "cancel", run["id"])


def test_resumes_are_capped(stack, model):
    model.use_in(stack, *[shell(KILL_THE_HARNESS)] * 10)

    assert "it had been resumed 3 times" in stack.refuses("run", "Break it.")
    assert len(model.requests) == 4


@pytest.fixture
def run_command(stack):
    """Starts a routine of one command, and returns a function that gives its slot once that has ended."""

    def run_command(command):
        spec = {"name": "durable", "schedule": {"every": "100d"}, "workflow": {"steps": [{"command": command}]}}
        stack.gateway.routines.CreateRoutine(CreateRoutineRequest(spec=spec))
        stack.gateway.routines.RunRoutine(RunRoutineRequest(routine="durable"))
        return ended_slot

    def ended_slot():
        (slot,) = stack.gateway.routines.ListSlots(ListSlotsRequest(routine="durable")).slots
        return slot.HasField("end_time") and slot

    yield run_command
    stack.ok("routines", "remove", "durable")


def test_a_run_resumes_when_its_sandbox_is_killed_as_it_starts(stack, programs, run_command, tmp_path):
    stack.shell("true")  # the first sandbox is preceded by a probe
    link, doomed = stack.folder / "bin/bwrap", tmp_path / "bwrap"
    doomed.write_text(
        f"#!/bin/sh\n{BWRAP_VERSION}\n/bin/cat >/dev/null; /bin/ln -sf {programs['bwrap']} {link}; kill -9 $$\n"
    )
    doomed.chmod(0o755)
    link.unlink()
    link.symlink_to(doomed)

    slot = eventually(run_command("echo Done."))

    assert slot.message == "Done."
    assert "killed as it started, so the run resumes" in stack.ok("runs", "show", slot.run_id)


@pytest.mark.thorough
def test_a_killed_command_starts_over_even_if_that_could_not_be_stored_at_first(stack, run_command):
    with stored(stack.home, "agent") as database:
        refusal = "WHEN (old.state, new.state) = ('running', 'queued') BEGIN SELECT RAISE(ABORT, 'no room'); END"
        database.execute(f"CREATE TRIGGER no_room BEFORE UPDATE ON runs {refusal}")
        try:
            ended_slot = run_command("[ -e tried ] || { touch tried; kill -9 $$; }; echo Done.")
            eventually(lambda: "no room" in (stack.home.logs / "core.log").read_text())
        finally:
            database.execute("DROP TRIGGER no_room")

    assert eventually(ended_slot).message == "Done."


def test_a_message_steers_a_run_even_during_its_last_step(stack, model):
    def after_steering(text, move):
        return lambda request: stack.ok("runs", "steer", stack.json("runs", "list")[-1]["id"], text) and move

    model.use_in(stack, after_steering("Use blue.", shell("seq 9999")), after_steering("No, red.", "Blue."), "Red.")

    run = stack.json("run", "Paint it.")

    assert run["result"] == "Red."
    assert [(each.body.count(b"Use blue."), each.body.count(b"No, red.")) for each in model.requests] == [
        (0, 0),
        (1, 0),
        (1, 1),
    ]
    (file,) = (stack.home.state / "workspaces" / run["conversation_id"] / ".outputs").iterdir()
    assert (f"~/.outputs/{file.name}" in model.last_heard, file.read_text().count("\n")) == (True, 9999)
    assert "has ended" in stack.refuses("runs", "steer", run["id"], "Green.")


@pytest.mark.thorough
def test_a_run_names_no_other_model_and_cannot_work_for_ever(new_stack, model):
    stack = new_stack().up()
    other = f"""curl -s http://{model.address}/v1/chat/completions --json '{{"model": "free", "messages": []}}'"""
    model.use_in(stack, shell(other), "Done.")
    stack.ok("run", "Try it.")
    assert "only these models there: unheard-of" in model.last_heard

    stack.down()
    stack.configure({"sandbox": {"attempt_seconds": 1}})
    model.use_in(stack.up(), shell("sleep 600"))
    assert "sandbox.attempt_seconds" in stack.refuses("run", "Sleep.")
