"""One replica of one service, as a cluster runs it, but for two things: where its peers are, and its sandboxes."""

import asyncio
import json
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import grpc

from housekey.common import service
from housekey.common.handover import listen_at
from housekey.common.home import Home
from housekey.common.rpc.mutual_tls import GRPC_PORT, Mesh
from housekey.common.streams import splice
from housekey.common.tasks import cancel_and_wait, until_ready
from housekey.operations.supervisor.serve import run_services

NAME, ADDRESS, FOLDER = sys.argv[1], sys.argv[2], Path(sys.argv[3])
PEERS: dict[str, list[str]] = json.loads((FOLDER / "peers.json").read_text())


class LoopbackMesh(Mesh):
    """Each replica has an address of loopback, and a list stands in for the cluster's DNS."""

    own_address = ADDRESS

    async def replicas_of(self, service: str) -> list[str]:
        return PEERS[service]

    def target_of(self, service: str) -> str:
        return "ipv4:" + ",".join(f"{address}:{GRPC_PORT}" for address in PEERS[service])

    def to(self, service: str, options: list[tuple[str, int | str]], replica: str = "") -> grpc.aio.Channel:
        return super().to(service, [*options, ("grpc.default_authority", self.host_of(service))], replica)


def stand_in_for_pods() -> None:
    """The benchmark's own process does what a harness would: see `Outside.work`."""
    from housekey.agent.sandboxes import launch, pods
    from housekey.agent.sandboxes.running import RunningSandbox

    async def nothing(*_: object) -> None:
        pass

    async def check() -> tuple[bool, str]:
        return True, ""

    async def open_pods(*_: object) -> object:
        return SimpleNamespace(name="pod", check=check, prepare=nothing, workspace_lines={})

    @asynccontextmanager
    async def run(_self: object, _backend: object, folder: Path, asked: Any) -> AsyncIterator[RunningSandbox]:
        async def begin() -> None:
            await until_ready(its_input.fileno())  # whose end says that there is a run
            control.connect(str(FOLDER / "sandboxes.sock"))
            control.sendall(json.dumps([str(folder), asked.ca_certificate]).encode() + b"\n")
            await splice(*[await asyncio.open_connection(sock=each.dup()) for each in (control, far)])
            far.close()

        with ExitStack() as cleanup:
            control = cleanup.enter_context(socket.socket(socket.AF_UNIX))
            near, far, to_input, its_input = map(cleanup.enter_context, (*socket.socketpair(), *socket.socketpair()))
            near.setblocking(False)
            outputs = [socket.socketpair()[0].detach() for _ in range(2)]  # which have ended already
            sandbox = RunningSandbox(near, [listen_at(folder / "proxy.sock").detach(), to_input.detach(), *outputs])
            cleanup.callback(sandbox.close)
            beginning = asyncio.create_task(begin())
            try:
                yield sandbox
            finally:
                await cancel_and_wait(beginning)

    pods.open_pods, launch.Sandboxes.run = open_pods, run


if __name__ == "__main__":
    service.Mesh = LoopbackMesh
    if NAME == "agent":
        stand_in_for_pods()
    run_services(Home.from_environment(), [NAME])
