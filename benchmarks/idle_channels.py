"""What chat apps cost while nobody writes: CPU, threads and memory, with a bot for each of many users.

The apps are a stand-in in this process, which is not counted. It exits with 1 past the target.
"""

import argparse
import asyncio
import os
import tempfile
from pathlib import Path

from aiohttp import web

from benchmarks.processes import cpu_seconds, megabytes
from housekey.client import Client
from housekey.common.programs.finding import ensure_program
from housekey.evaluation.demo.local_server import practice_tls
from housekey.operations.supervisor.processes import pid_of
from housekey.v1.channels_pb2 import SetChannelRequest
from housekey.v1.tokens_pb2 import CreateTokenRequest, CreateUserRequest
from tests.support.stack import Stack

TARGET_PERCENT_A_THOUSAND = 5
HOSTS = ("api.telegram.org", "slack.com", "wss-primary.slack.com")
PROCESSES = ("gateway", "authd", "opa", "nats")


class Apps:
    def __init__(self) -> None:
        self.listening: set[str] = set()

    async def answer(self, request: web.Request) -> web.StreamResponse:
        if request.host == HOSTS[2]:
            await (socket := web.WebSocketResponse()).prepare(request)
            self.listening.add(request.query["ticket"])
            await socket.receive()
            return socket
        if request.host == HOSTS[1]:
            number = request.headers["Authorization"].split("-")[1]
            bot = {"user": "bot", "user_id": f"U{number}", "bot_id": "B1"}
            return web.json_response({"ok": True, "url": f"wss://{HOSTS[2]}/link/?ticket={number}"} | bot)
        number = request.path.removeprefix("/bot").partition(":")[0]
        if request.path.endswith("getMe"):
            return web.json_response({"ok": True, "result": {"id": int(number), "username": "bot"}})
        self.listening.add(number)
        await asyncio.sleep(min((await request.json())["timeout"], 50))  # Telegram waits no longer
        return web.json_response({"ok": True, "result": []})


def add_channels(stack: Stack, kind: str, count: int) -> None:
    for number in range(1, count + 1):
        stack.gateway.users.CreateUser(CreateUserRequest(id=(user := f"user{number}")))
        token = stack.gateway.tokens.CreateToken(CreateTokenRequest(name="bench", scopes=["all"], user=user)).secret
        secret, request = f"{number}-{os.urandom(16).hex()}", SetChannelRequest(kind=kind)
        if kind == "slack":
            request.credentials.add(connector="slack", secret=f"xoxb-{secret}")
            request.credentials.add(connector="slack-socket", secret=f"xapp-{secret}")
        else:
            request.credentials.add(connector="telegram", secret=secret.replace("-", ":"))
        with Client.of_home(stack.home, token) as client:
            client.channels.SetChannel(request, timeout=120)


async def measure(stack: Stack, seconds: int) -> float:
    pids = {name: pid_of(stack.home, name) for name in PROCESSES}
    before = {name: cpu_seconds(pid) for name, pid in pids.items()}
    await asyncio.sleep(seconds)
    shares = {name: (cpu_seconds(pid) - before[name]) * 100 / seconds for name, pid in pids.items()}
    threads = sum(len(os.listdir(f"/proc/{pid}/task")) for pid in pids.values())
    memory = sum(megabytes(pid, "Pss") for pid in pids.values())
    parts = ", ".join(f"{name} {share:.1f}" for name, share in shares.items())
    print(f"{sum(shares.values()):.1f}% of a core ({parts}), {threads} threads, {memory:.0f} MB", flush=True)
    return sum(shares.values())


async def run(folder: Path, programs: dict[str, Path], kind: str, count: int, seconds: int) -> float:
    """Returns the share of a core that the channels add."""
    apps, ca_file = Apps(), folder / "ca.pem"
    await (runner := web.ServerRunner(web.Server(apps.answer), shutdown_timeout=1)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=practice_tls(HOSTS, ca_file)).start()
    addresses = {f"{host}:443": f"127.0.0.1:{runner.addresses[0][1]}" for host in HOSTS}
    stack = Stack(folder, programs, {"network": {"ca_files": [str(ca_file)]}, "network.connect_to": addresses})
    try:
        await asyncio.to_thread(stack.up)
        await asyncio.sleep(5)
        print("With none: ", end="")
        without = await measure(stack, 20)
        await asyncio.to_thread(add_channels, stack, kind, count)
        await asyncio.sleep(20)
        print(f"With {len(apps.listening):,} listening on {kind}: ", end="")
        assert len(apps.listening) == count
        return await measure(stack, seconds) - without
    finally:
        await asyncio.to_thread(stack.down)
        await runner.cleanup()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("telegram", "slack"))
    parser.add_argument("--channels", type=int, default=1000)
    parser.add_argument("--seconds", type=int, default=150, help="best a multiple of the apps' 30 and 50")
    options = parser.parse_args()
    programs = {name: ensure_program(name, print) for name in ("opa", "nats-server", "bwrap")}
    with tempfile.TemporaryDirectory() as folder:
        added = asyncio.run(run(Path(folder), programs, options.kind, options.channels, options.seconds))
    raise SystemExit(0 if added * 1000 / options.channels < TARGET_PERCENT_A_THOUSAND else "Past the target.")


if __name__ == "__main__":
    main()
