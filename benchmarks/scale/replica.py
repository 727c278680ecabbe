"""One replica of one service, as a cluster runs it, but for two things: where its peers are, and its sandboxes."""

import json
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import grpc

from housekey.common import service
from housekey.common.handover import listen_at
from housekey.common.home import Home
from housekey.common.rpc.mutual_tls import GRPC_PORT, Mesh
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
        return SimpleNamespace(name="pod", check=check, prepare=nothing, remove_workspace=nothing)

    @asynccontextmanager
    async def run(_self: object, _backend: object, folder: Path, asked: Any) -> AsyncIterator[RunningSandbox]:
        with listen_at(folder / "proxy.sock") as listener, socket.socket(socket.AF_UNIX) as control:
            control.connect(str(FOLDER / "sandboxes.sock"))
            control.sendall(json.dumps([str(folder), asked.ca_certificate]).encode() + b"\n")
            control.setblocking(False)
            pipes = [os.pipe() for _ in range(3)]
            for _, writing in pipes:
                os.close(writing)
            sandbox = RunningSandbox(control, [os.dup(listener.fileno()), *(reading for reading, _ in pipes)])
            try:
                yield sandbox
            finally:
                sandbox.close()

    pods.open_pods, launch.Sandboxes.run = open_pods, run


if __name__ == "__main__":
    service.Mesh = LoopbackMesh
    if NAME == "agent":
        stand_in_for_pods()
    run_services(Home.from_environment(), [NAME])
