"""The agent with a model: `run`, `chat`, the tools, approvals and routines."""

import socket
import threading
from datetime import UTC, datetime, timedelta

import pytest

from housekey.evaluation.demo.local_server import LocalServer, Reply
from tests.support.model import APIS, KEY, call
from tests.support.providers import Ollama
from tests.support.stack import eventually
from tests.support.terminal import at_terminal, exit_status
from tests.support.world import API, WEB

SEND = call("shell", command=f'curl -s -H "Authorization: Bearer $ACME_TOKEN" -d hello {API}/messages')


def results_of(stack, run_id):
    return [event["tool_result"] for event in stack.json("runs", "show", run_id)["events"] if "tool_result" in event]


@pytest.mark.parametrize("api", APIS)
def test_a_reply_streams_after_a_visible_tool_call(stack, model, api):
    first_piece_seen = threading.Event()

    def reply():
        yield "It is\n"
        first_piece_seen.wait(120)
        yield "42."

    model.use_in(stack, call("shell", command="echo $((6*7)); env; cat /proc/$PPID/environ"), reply(), api=api)

    with stack.spawn("run", "What is six times seven?") as process:
        assert process.stdout.readline() == "It is\n"
        first_piece_seen.set()
        stdout, stderr = process.communicate()

    assert (process.returncode, stdout) == (0, "42.\n")
    assert "> shell echo $((6*7))" in stderr
    assert "42\\n" in model.last_heard
    assert "HOUSEKEY_MODEL_KEY=hk_ph_" in model.last_heard
    assert KEY not in model.last_heard
    assert not any(KEY.encode() in file.read_bytes() for file in stack.files())


def test_every_tool_works_and_a_mistake_is_a_result(stack, model, world, sandboxes):
    sandbox = sandboxes[-1]  # the other tests use the first
    page = b"<title>Menu</title><script>hidden()</script><p>Soup, and <a href='/more'>more</a>"
    world.routes["/menu"] = lambda request: Reply(body=page, headers={"Content-Type": "text/html"})
    steps = [
        (call("write_file", path="notes/a.txt", content="one\ntwo\n"), "Wrote"),
        (call("edit_file", path="notes/a.txt", old="two", new="2"), "Edited"),
        (call("read_file", path="notes/a.txt"), "one\n2\n"),
        (call("fetch_url", url=f"{WEB}/menu"), f"Menu\nSoup, and more <{WEB}/more>"),
        (call("remember", text=f"The {sandbox} soup is leek."), "Saved as mem_"),
        (call("recall", query=f"{sandbox} soup"), "soup is leek"),
    ]
    mistakes = [
        (call("add_routine", name="never", prompt="x", cron="0 0 31 2 *"), "never fires"),
    ]
    model.use_in(stack, *(move for move, _ in steps + mistakes), "Done.")

    run = stack.json("run", "--sandbox", sandbox, "Try everything.")

    assert (run["state"], run["result"], run["sandbox"]) == ("succeeded", "Done.", sandbox)
    results = results_of(stack, run["id"])
    assert [result["failed"] for result in results] == [False] * len(steps) + [True] * len(mistakes)
    for result, (_, expected) in zip(results, steps + mistakes, strict=True):
        assert expected in result["output"]
    memory = stack.json("memory", "search", f"{sandbox} soup")[0]
    assert (memory["source"], memory["labels"]) == (run["id"], ["private", "untrusted"])


def test_chat_keeps_its_history_and_answers_approvals_in_place(holding_stack, model, world):
    model.use_in(holding_stack, SEND, "It was sent.", SEND, "Then I will not.", "\x1b]0;title\x07A fresh start.")
    chat = at_terminal(holding_stack, "chat")
    chat.expect("you>")
    chat.sendline("Say hello for me.")
    chat.expect("Approval needed.*hello.*Allow it")
    chat.sendline("y")
    chat.expect("It was sent.*you>")
    chat.sendline("Again.")
    chat.expect("Allow it")
    chat.sendline("n once is plenty")
    chat.expect("Then I will not.*you>")
    assert "Say hello for me." in model.last_heard
    assert "Their note: once is plenty" in model.last_heard
    chat.sendline("/new")
    chat.expect("clean conversation.*you>")
    chat.sendline("Hi.")
    chat.expect("A fresh start")
    assert "\x1b]0;" not in chat.before
    chat.expect("you>")
    chat.sendeof()

    assert exit_status(chat) == 0
    assert "Say hello for me." not in model.last_heard
    assert [request.body for request in world.requests] == [b"hello"]


def test_a_run_parks_without_a_terminal_and_resumes_on_the_answer(stack, model, world):
    model.use_in(stack, SEND, SEND, "Sent.")

    done = stack.run("run", "Say hello.")

    (approval,) = stack.json("approvals", "list")
    assert done.returncode == 75
    assert f"housekey approvals approve {approval['id']}" in done.stderr
    assert (len(model.requests), world.requests) == (1, [])
    eventually(lambda: approval["id"] in [notice["subject_id"] for notice in stack.json("notices", "list")])

    stack.ok("approvals", "approve", approval["id"])
    eventually(lambda: stack.json("runs", "show", approval["run_id"])["state"] == "succeeded")
    assert stack.json("runs", "show", approval["run_id"])["attempt"] == 2
    assert f"The owner approved {approval['id']}" in model.last_heard
    assert model.last_heard.count("Say hello.") == 1
    assert [request.body for request in world.requests] == [b"hello"]


@pytest.mark.thorough
def test_a_routine_from_the_agent_needs_a_yes_and_then_fires(holding_stack, model, world):
    stack = holding_stack
    model.use_in(
        stack,
        call("fetch_url", url=f"{WEB}/"),
        call("add_routine", name="tea", prompt="Brew tea.", every="1d"),
        "Added.",
    )

    with stack.spawn("run", "Every day, brew tea.") as process:
        (approval,) = eventually(lambda: stack.json("approvals", "list"))
        assert (approval["action"], stack.json("routines", "list")) == ("routine.create", [])
        assert "Brew tea." in approval["preview"]
        stack.ok("approvals", "approve", approval["id"])
        assert process.wait() == 0
    (routine,) = stack.json("routines", "list")
    assert (routine["revision"], routine["labels"], routine["zone"]) == (1, ["private"], "UTC")

    model.moves.append("The tea is ready.")
    soon = datetime.now(UTC) + timedelta(seconds=4)
    assert stack.json("routines", "edit", "tea", "--at", soon.isoformat())["revision"] == 2
    eventually(lambda: [slot["state"] for slot in stack.json("routines", "history", "tea")] == ["succeeded"])
    eventually(lambda: "The tea is ready." in [notice["text"] for notice in stack.json("notices", "list")])
    assert stack.json("runs", "list")[-1]["routine_revision"] == 2
    stack.ok("routines", "remove", "tea")


def test_a_reminder_calls_no_model(stack, model):
    model.use_in(stack)
    stack.ok("routines", "add", "stretch", "--every", "1s", "--remind", "Stretch <b>now</b>")
    eventually(lambda: "Stretch <b>now</b>" in [notice["text"] for notice in stack.json("notices", "list")])
    stack.ok("routines", "remove", "stretch")

    assert model.requests == []


def test_a_wrong_key_gets_one_sentence_and_the_prompt_is_kept(stack, model):
    model.use_in(stack, key="not-the-right-key")

    assert "did not accept the key" in stack.refuses("run", "Keep these words.")
    assert stack.json("runs", "list")[-1]["prompt"] == "Keep these words."


def test_an_unreachable_model_gets_one_sentence(stack):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        stack.ok("model", "set", "--api", "chat", "--base-url", url, "--name", "m")

        sentence = stack.refuses("run", "Hello?")

    assert f"The model at {url} cannot be reached" in sentence
    assert "connection refused" in sentence


def test_first_use_offers_a_key_from_the_environment_or_a_running_ollama(stack, model):
    environment = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"http://{model.address}/v1"}
    assert "take over OPENAI_API_KEY" in stack.refuses("run", "Hello.", env=environment)

    with LocalServer(Ollama()) as ollama:
        chat = at_terminal(stack, "chat", env=environment | {"OLLAMA_HOST": ollama.address})
        for prompt, answer in (
            ("key in OPENAI_API_KEY.*Y/n", "n"),
            ("Ollama.*Y/n", ""),
            (r"\[small:1b\]", ""),
            ("you>", "/exit"),
        ):
            chat.expect(prompt)
            chat.sendline(answer)
        assert exit_status(chat) == 0
        assert stack.json("model", "show") == {
            "api": "chat",
            "base_url": f"http://{ollama.address}/v1",
            "name": "small:1b",
            "role": "default",
            "context_tokens": 8192,
            "api_version": "",
            "server": "ollama",
            "is_local": True,
            "is_shared": False,
            "has_key": False,
        }

    stack.ok("disconnect", "model")
    model.moves.append("Hello to you.")
    run = at_terminal(stack, "run", "Hello.", env=environment)
    for prompt, answer in (("Y/n", "y"), ("Which model", "mine")):
        run.expect(prompt)
        run.sendline(answer)
    run.expect("Hello to you.")
    assert exit_status(run) == 0
