import queue
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from housekey.cli.gateway import each
from housekey.v1.approvals_pb2 import ApproveRequest, ListApprovalsRequest
from housekey.v1.connections_pb2 import SetConnectionRequest
from housekey.v1.runs_pb2 import ExecRequest, ExecStart
from tests.support import descriptions

_END = b"\n--- exit "


@dataclass
class Done:
    status: int
    output: str


class Shell:
    """One bash in one sandbox, for a test to type commands into."""

    def __init__(self, gateway):
        self._typed = queue.SimpleQueue()
        self._typed.put(ExecRequest(start=ExecStart(command=["bash"], sandbox="bubblewrap")))
        self._call = gateway.runs.Exec(iter(self._typed.get, None))

    def run(self, command):
        line = f"{{ {command}\n}} </dev/null 2>&1; echo '{_END.decode()}'$?\n"
        self._typed.put(ExecRequest(stdin=line.encode()))
        output = b""
        while _END not in output or not output.endswith(b"\n"):
            response = next(self._call)
            assert not response.HasField("exit_code"), output + response.stderr
            output += response.stdout
        text, _, status = output.rpartition(_END)
        return Done(int(status), text.decode())

    def ok(self, command):
        done = self.run(command)
        assert done.status == 0, done.output
        return done.output

    def close(self):
        self._typed.put(None)
        self._call.cancel()


class Owner:
    """What a user does at the shared stack, over gRPC."""

    def __init__(self, gateway, cleanup):
        self._gateway, self._cleanup = gateway, cleanup

    def connect(self, name, secret, **more):
        self._gateway.connections.SetConnection(SetConnectionRequest(connector=name, secret=secret, **more))

    def shell(self):
        shell = Shell(self._gateway)
        self._cleanup.callback(shell.close)
        return shell

    @property
    def pending(self):
        return list(each(self._gateway.approvals.ListApprovals, ListApprovalsRequest()))

    def approve_once(self):
        [approval] = self.pending
        self._gateway.approvals.Approve(ApproveRequest(ids=[approval.id]))
        return approval


@pytest.fixture
def owner(stack):
    with ExitStack() as cleanup:
        yield Owner(stack.gateway, cleanup)


@pytest.fixture
def described(world):
    """With API_DESCRIPTIONS, each request that reaches the loopback server must fit its provider's description."""
    world.shows_checks = True
    yield
    if descriptions.FOLDER:
        faults = {f"{each.method} {each.path}": descriptions.faults_of(each) for each in world.requests}
        assert {request: found for request, found in faults.items() if found} == {}
