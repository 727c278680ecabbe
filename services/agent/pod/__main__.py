"""Process 1 of a sandbox's pod. It checks that the pod is cut off, starts `enter.py`, and carries its sockets.

The command runs as the same user, so nothing here is trusted outside. All that it could take from this process is a
key to its own run's sockets. See sandboxes/pod_listener.py for the other side.
"""

import asyncio
import ctypes
import json
import os
import signal
import socket
import ssl
import struct
import sys
import termios
import time
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from pathlib import Path

from housekey.agent.pod.workspace import pack, unpack
from housekey.common.handover import receive_descriptors, unix_socket
from housekey.common.streams import CLOSING_SECONDS, Stream, keep_alive, pour, splice

_SOCKET_FOLDER, _ENTER = Path("/run/housekey"), Path(__file__).parent.parent / "harness" / "enter.py"
_PR_SET_DUMPABLE = 4
_CANARY_SECONDS = 0.7
# Some network plugins put a policy in force only a moment after the pod has started.
_POLICY_SECONDS = 5
_DIAL_SECONDS = 60
_NOT_ISOLATED = (
    "the pod can reach the canary, so this cluster does not enforce NetworkPolicy; "
    "use a network plugin that does, or set sandbox.firewall in the chart"
)


class _Agent:
    def __init__(self) -> None:
        self.address, self.key = os.environ["LISTENER_ADDRESS"], os.environ["LISTENER_TICKET"]
        self._tls = ssl.create_default_context(cadata=os.environ["LISTENER_AUTHORITY"])

    async def open(self, kind: str) -> Stream:
        """Until a network plugin has heard of this pod, it may refuse even what the policy allows."""
        deadline = time.monotonic() + _DIAL_SECONDS
        while True:
            try:
                reader, writer = await asyncio.open_connection(
                    self.address,
                    int(os.environ["LISTENER_PORT"]),
                    ssl=self._tls,
                    server_hostname=os.environ["LISTENER_NAME"],
                    ssl_shutdown_timeout=CLOSING_SECONDS,
                    limit=1 << 23,
                )
                break
            except OSError as error:
                if isinstance(error, ssl.SSLError) or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.1)
        writer.write(f"{self.key} {kind}\n".encode())
        return reader, writer

    async def carry(self, kind: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            await splice((reader, writer), await self.open(kind))
        except OSError:
            writer.close()


async def _reaches(address: str, port: int) -> bool:
    """Three at once, so that a lost packet is not taken for a firewall."""

    async def knock() -> bool:
        with suppress(OSError):
            (await asyncio.wait_for(asyncio.open_connection(address, port), _CANARY_SECONDS))[1].close()
            return True
        return False

    return any(await asyncio.gather(knock(), knock(), knock()))


async def _is_cut_off(address: str, port: int) -> bool:
    """The canary listens in the very process that we are talking to, so silence does not mean that it is down."""
    deadline = asyncio.get_running_loop().time() + _POLICY_SECONDS
    while await _reaches(address, port):
        if asyncio.get_running_loop().time() > deadline:
            return False
        await asyncio.sleep(0.2)
    return True


async def _enter(orders: bytes) -> tuple[socket.socket, list[int]]:
    loop = asyncio.get_running_loop()
    with unix_socket() as entrance:
        entrance.bind(str(_SOCKET_FOLDER / "enter.sock"))
        entrance.listen(1)
        os.posix_spawn(sys.executable, [sys.executable, "-I", "-S", str(_ENTER)], {})  # noqa: ASYNC221
        sandbox, _ = await loop.sock_accept(entrance)
    await loop.sock_sendall(sandbox, orders)
    return sandbox, (await receive_descriptors(sandbox, 4))[1]


async def _send_output(descriptor: int, agent: Stream) -> None:
    reader = asyncio.StreamReader()
    pipe = os.fdopen(descriptor, "rb", 0)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
    await pour(reader, agent[1])
    agent[1].close()


async def _take_input(descriptor: int, agent: Stream) -> None:
    loop, pipe = asyncio.get_running_loop(), os.fdopen(descriptor, "wb", 0)
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), pipe
    )
    writer = asyncio.StreamWriter(transport, protocol, None, loop)
    await pour(agent[0], writer)
    writer.close()
    agent[1].close()


def _kill_the_rest() -> None:
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)  # from process 1, that is every other process of this container


async def _report_end(sandbox: socket.socket, control: asyncio.StreamWriter) -> None:
    code = b""
    with suppress(OSError):
        code = await asyncio.get_running_loop().sock_recv(sandbox, 1)
    _kill_the_rest()
    control.write(code or bytes([128 + signal.SIGKILL]))


def _reap() -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


async def _tend_workspace(folder: str, line: Stream, filling: Awaitable[None], ending: Awaitable[None]) -> None:
    """Orphans are reaped only while no `tar` runs, whose status that would take."""
    loop = asyncio.get_running_loop()
    await filling
    loop.add_signal_handler(signal.SIGCHLD, _reap)
    if await line[0].readline():
        _kill_the_rest()
        await ending
        loop.remove_signal_handler(signal.SIGCHLD)
        await pack(folder, line)


async def _serve(work: asyncio.TaskGroup) -> None:
    agent, loop = _Agent(), asyncio.get_running_loop()
    control = await agent.open("control")
    keep_alive(control[1])
    launch = json.loads(orders := await control[0].readline())
    if not await _is_cut_off(agent.address, launch["canary_port"]):
        control[1].write(f"{_NOT_ISOLATED}\n".encode())
        await control[0].read()
        return
    agent.key = launch["key"]
    for name, text in launch["files"].items():
        (_SOCKET_FOLDER / name).write_text(text)
    await asyncio.start_unix_server(partial(agent.carry, "run"), _SOCKET_FOLDER / "agent.sock")
    control[1].write(b"\n")

    if launch["is_kept"]:
        line = await agent.open("workspace")
        filling = work.create_task(unpack(launch["directory"], line))
        if not launch["waits_for_its_run"]:
            await filling
    sandbox, (listener, stdin, *outputs) = await _enter(orders)
    await asyncio.start_server(partial(agent.carry, "proxy"), sock=socket.socket(fileno=listener), backlog=512)
    work.create_task(_take_input(os.dup(stdin) if launch["terminal"] else stdin, await agent.open("stdin")))
    for kind, descriptor in zip(("stdout", "stderr"), outputs or [os.dup(stdin)], strict=False):
        work.create_task(_send_output(descriptor, await agent.open(kind)))
    ending = work.create_task(_report_end(sandbox, control[1]))
    # A pod that is evicted ends its command, and has its grace period to hand over the workspace.
    loop.add_signal_handler(signal.SIGTERM, _kill_the_rest)
    if launch["is_kept"]:
        work.create_task(_tend_workspace(launch["directory"], line, filling, ending))
    else:
        loop.add_signal_handler(signal.SIGCHLD, _reap)
    while number := await control[0].read(1):
        with suppress(OSError, termios.error):
            if number == b"\0":
                termios.tcsetwinsize(stdin, struct.unpack("!HH", await control[0].readexactly(4)))
            else:
                sandbox.send(number)


async def _main() -> None:
    async with asyncio.TaskGroup() as work:
        await _serve(work)
        os._exit(0)  # the agent service has let go, and the kernel ends the rest


if os.getpid() != 1:
    sys.exit("this must be process 1 of a container of its own")
signal.signal(signal.SIGINT, signal.SIG_IGN)
ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
asyncio.run(_main())
