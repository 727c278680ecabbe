"""When a part of the guard is dead, hung or broken, nothing leaves."""

import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager

from tests.support.at_rest import stored
from tests.support.session import Exec, order
from tests.support.stack import eventually
from tests.support.world import API, WEB, connect_acme

REQUESTS = (order("GET", f"{API}/"), order("POST", f"{API}/drafts", "x"), order("GET", f"{WEB}/", token=None))


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


class Split:
    """A stack whose Sentinel has a process to itself, so that it can fail while the runs go on."""

    GROUPS = ("nats", "opa", "sentinel", "authd", "gateway agent scheduler memory")

    def __init__(self, stack):
        self.stack, self.processes = stack, {}
        for group in self.GROUPS:
            self.start(group)
        stack.await_ready()

    def start(self, group):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self.processes[group] = self.stack.spawn("serve", *group.split(), **quiet)

    @contextmanager
    def dead(self, group):
        self.processes[group].kill()
        self.processes[group].wait()
        yield
        self.start(group)

    def hung(self, group):
        return frozen(self.processes[group].pid)


def test_nothing_leaves_while_opa_or_sentinel_is_dead_or_hung(new_stack, world, sandboxes):
    split = Split(new_stack())
    connect_acme(split.stack, world)
    with ExitStack() as cleanup:
        runs = [cleanup.enter_context(Exec(split.stack, sandbox)) for sandbox in sandboxes]

        def all_get_through():
            return all(run.get(f"{API}/", keep_alive=True).status == 200 for run in runs)

        for part in ("opa", "sentinel"):
            for fault in (split.dead, split.hung):
                eventually(all_get_through)
                world.reset()
                with fault(part):
                    for run in runs:
                        run.begin(*REQUESTS, order("GET", f"{API}/", keep_alive=True))
                    answers = [answer for run in runs for answer in run.answers()]
                assert [(answer.status, answer.verdict) for answer in answers] == [(403, "deny")] * 4 * len(runs)
                assert all(f"{part} is not answering" in answer.json["detail"].lower() for answer in answers)
                assert (world.requests, world.connection_count) == ([], 0)
        eventually(all_get_through)


def test_nothing_leaves_when_a_stage_raises(stack, world, sandbox):
    """A damaged record makes the gate raise after Sentinel has said yes. Stock mitmproxy would send the request."""
    with stored(stack.home, "authd") as database, database:
        database.execute(
            "UPDATE connections SET sealed = zeroblob(length(sealed)) WHERE connector = 'acme' AND owner = 'owner'"
        )
    try:
        stack.ok("connect", "brave", "--token-stdin", stdin="so-that-it-reads-the-vault-again")
        world.reset()  # connecting tries the key
        with Exec(stack, sandbox) as run:
            answers = [run.get(f"{API}/"), run.post(f"{API}/drafts", "a body that would stream")]
        connections = world.connection_count
        stack.ok("vault", "rotate")  # which one damaged record must not hold up
    finally:
        stack.ok("disconnect", "brave")
        connect_acme(stack, world)

    assert [(answer.status, answer.verdict) for answer in answers] == [(403, "deny")] * 2
    assert "proxy failed" in answers[0].json["detail"]
    assert connections == 0
    assert "The pipeline failed with InvalidUnwrap" in stack.ok("logs", "authd")
