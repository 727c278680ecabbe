"""`housekey exec` behaves like the command that it runs."""

import os
import shutil
import signal
import socket
import subprocess

import pytest

from housekey.agent.sandboxes.folders import checked_share
from housekey.common.errors import HousekeyError
from housekey.common.home import Home
from tests.support.stack import HOUSEKEY, ROOT, eventually, processes_with
from tests.support.terminal import at_terminal, exit_status
from tests.support.world import API

SEND = (
    f'curl -s -o /dev/null -w "status %{{http_code}}\\n" -H "Authorization: Bearer $ACME_TOKEN" -d hello {API}/messages'
)


def test_streams_and_exit_status_are_the_commands_own(stack, sandbox):
    data = bytes(range(256)) * 20_000
    command = [*HOUSEKEY, "exec", "--sandbox", sandbox, "--", "sh", "-c", "cat; echo oops >/dev/stderr; exit 7"]

    done = subprocess.run(command, input=data, capture_output=True, env=stack.environment)

    assert (done.returncode, done.stdout) == (7, data)
    assert done.stderr.endswith(b"oops\n")


def test_a_missing_program_is_named(stack):
    done = stack.run("exec", "--", "no-such-program")

    assert (done.returncode, done.stdout) == (127, "")
    assert "no-such-program is not in the sandbox" in done.stderr


def test_the_users_environment_stays_outside(stack):
    assert "made-up" not in stack.shell("env", env={"OPENAI_API_KEY": "made-up", "OTHER_SECRET": "made-up"})


def test_it_is_interactive_at_a_terminal(stack, sandbox):
    terminal = at_terminal(stack, "exec", "--sandbox", sandbox, "--", "bash", "--norc")
    terminal.expect(r"bash-[\d.]+\$")
    terminal.setwinsize(31, 97)
    terminal.sendline(
        "until [ \"$(stty size)\" = '31 97' ]; do sleep 0.05; done; tty; sh -c 'echo going-$((6*7)); exec sleep 600'"
    )
    terminal.expect("/dev/pts/.*going-42")
    terminal.sendintr()
    terminal.expect(r"bash-[\d.]+\$")
    terminal.sendline("exit 3")

    assert exit_status(terminal) == 3


def test_an_approval_is_answered_in_place(holding_stack, world):
    terminal = at_terminal(holding_stack, "exec", "--", "bash", "-c", f"{SEND}; read line; echo got $line")
    terminal.expect("Approval needed: POST api.acme.test/messages.*hello.*Allow it")
    assert world.requests == []
    terminal.sendline("y")
    terminal.expect("status 200")
    terminal.sendline("more")
    terminal.expect("got more")

    assert exit_status(terminal) == 0
    assert [request.body for request in world.requests] == [b"hello"]


def test_without_a_terminal_the_approval_stays_pending_and_a_second_exec_uses_it_once(stack, world):
    assert stack.shell(SEND) == "status 403\n"
    (approval,) = stack.json("approvals", "list")
    stack.ok("approvals", "approve", approval["id"])

    assert stack.shell(f"{SEND}; {SEND}") == "status 200\nstatus 403\n"
    assert len(world.requests) == 1


def test_a_client_that_gave_up_does_not_spend_the_yes(holding_stack, world):
    with holding_stack.spawn("exec", "--", "bash", "-c", f"{SEND} & read; kill $!; wait; echo gone; read") as process:
        (approval,) = eventually(lambda: holding_stack.json("approvals", "list"))
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "gone\n"
        holding_stack.ok("approvals", "approve", approval["id"])
        assert [grant["scope"] for grant in holding_stack.json("grants", "list")] == ["once"]
        process.communicate("\n")

    assert world.requests == []


def test_a_shared_folder_is_writable_and_keeps_its_owner(stack, sandbox, tmp_path):
    (folder := tmp_path / "my project").mkdir(mode=0o700)
    (folder / "old.txt").write_text("old\n")
    (tmp_path / "outside.txt").write_text("outside")
    (folder / "link").symlink_to(tmp_path / "outside.txt")

    output = stack.shell(
        "pwd; echo new >>old.txt; mkdir made; cp old.txt made; cat link || true", sandbox, "--dir", folder
    )

    assert output == f"{folder}\n"
    assert (folder / "made/old.txt").read_text() == "old\nnew\n"
    assert {path.lstat().st_uid for path in tmp_path.rglob("*")} == {os.getuid()}


def test_a_mounted_program_is_on_the_path_and_read_only(stack, sandbox, tmp_path):
    (program := tmp_path / "tool/bin/greet").parent.mkdir(parents=True)
    program.write_text('#!/bin/sh\necho hello; touch "$0.new" 2>&1\n')
    program.chmod(0o755)
    program.parent.chmod(0o777)

    done = stack.run("exec", "--sandbox", sandbox, "--mount", tmp_path / "tool", "--", "greet")

    assert done.stdout.startswith("hello\n")
    assert "Read-only file system" in done.stdout


@pytest.mark.parametrize("option", ["--dir", "--mount"])
def test_a_folder_that_would_be_a_way_out_is_refused(stack, tmp_path, option, monkeypatch):
    (tmp_path / "deep").mkdir()
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("deep/agent.sock")
        assert "socket or pipe agent.sock" in stack.refuses("exec", option, tmp_path, "--", "true")
    (tmp_path / "alias").symlink_to(stack.home.state)
    for folder in (stack.folder, tmp_path / "alias"):
        assert "overlaps Housekey's own home" in stack.refuses("exec", option, folder, "--", "true")
    assert "is not a f" in stack.refuses("exec", option, tmp_path / "missing", "--", "true")


def test_a_key_to_the_vault_cannot_be_shared_under_any_name(tmp_path):
    (home := Home(tmp_path / "home")).create_runtime()
    (tmp_path / "keys").mkdir()
    (key := tmp_path / "keys/master").touch()
    try:
        for path in (key, key.parent):
            with pytest.raises(HousekeyError, match="one of Housekey's keys"):
                checked_share(str(path), home, [key], writable=False)
    finally:
        shutil.rmtree(home.runtime)


def test_housekeys_own_code_cannot_be_shared_for_writing(stack):
    assert "Housekey's own code" in stack.refuses("exec", "--dir", ROOT / "services/authd", "--", "true")


def test_a_signal_reaches_the_command(stack):
    with stack.spawn("exec", "--", "bash", "-c", "trap 'exit 9' TERM; echo ready; sleep 600 & wait") as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == 9


@pytest.mark.parametrize("how", ["cancel", "kill the caller"])
def test_the_command_ends_with_its_run(stack, sandbox, how):
    marker = f"{os.getpid()}.{len(how)}"
    with stack.spawn(
        "exec", "--sandbox", sandbox, "--", "bash", "-c", f"setsid sleep {marker} & echo ready; wait"
    ) as process:
        process.stdout.readline()
        eventually(lambda: processes_with(f"sleep\0{marker}\0"))
        run_id = stack.json("runs", "list")[-1]["id"]
        if how == "cancel":
            stack.ok("runs", "cancel", run_id)
            assert process.wait() == 137
        else:
            process.send_signal(signal.SIGKILL)

    eventually(lambda: not processes_with(f"sleep\0{marker}\0"))
    eventually(lambda: stack.json("runs", "show", run_id)["state"] == "cancelled")
