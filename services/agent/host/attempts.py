"""One attempt of a run: registered with Sentinel, given placeholders by authd, and started in a sandbox."""

import asyncio
import shutil
import stat
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from housekey.agent.host.harness_api import HarnessApi, serve_harness
from housekey.agent.host.journal import ENDED, Journal
from housekey.agent.host.memory.run_memory import RunMemory
from housekey.agent.host.sandboxes.launch import Launch, Sandboxes, Shares
from housekey.agent.host.sandboxes.running import RunningSandbox
from housekey.common.database import Row
from housekey.common.errors import StateError
from housekey.common.messages import build
from housekey.common.proxy_link import keep_connected
from housekey.common.service import Frame
from housekey.common.tasks import cancel_and_wait
from housekey.v1.decisions_pb2 import EndRunRequest, RegisterAttemptRequest
from housekey.v1.decisions_pb2_grpc import DecisionServiceStub
from housekey.v1.proxy_pb2 import CloseProxyRequest, OpenProxyRequest
from housekey.v1.proxy_pb2_grpc import ProxyServiceStub


@dataclass(frozen=True)
class Orders:
    """What an attempt gets besides its run."""

    # None for the harness.
    command: list[str] | None = None
    shares: Shares = field(default_factory=Shares)
    terminal: tuple[int, int] | None = None
    environment: dict[str, str] = field(default_factory=dict)


class Attempts:
    def __init__(self, frame: Frame, journal: Journal, sandboxes: Sandboxes) -> None:
        self._frame, self._peers, self._journal, self.sandboxes = frame, frame.peers, journal, sandboxes
        self._sentinel = DecisionServiceStub(frame.peers.channel("sentinel"))
        self._authd = ProxyServiceStub(frame.peers.channel("authd"))

    @asynccontextmanager
    async def start(self, run: Row, orders: Orders) -> AsyncIterator[tuple[RunningSandbox, HarnessApi | None]]:
        options = self._peers.as_owner(run.owner, timeout=30)
        await self._sentinel.RegisterAttempt(build(RegisterAttemptRequest, run._mapping, run_id=run.id), **options)
        # A routine that an untrusted run wrote holds that run's words, not the owner's.
        owner_text = run.prompt if "untrusted" not in run.labels else ""
        opening = {"run_id": run.id, "owner_text": owner_text, "cut_off_run_ids": [run.id] * run.was_interrupted}
        proxy = await self._authd.OpenProxy(build(OpenProxyRequest, run._mapping, **opening), **options)
        if orders.command is None and not proxy.HasField("model"):
            raise StateError("No model is set; choose one with `housekey model set`.")
        backend = await self.sandboxes.choose(run.sandbox, lambda text: self._journal.add_event(run, progress=text))
        await self._journal.update(run, sandbox=backend.name)

        async with AsyncExitStack() as cleanup:
            doors = await cleanup.enter_async_context(self.sandboxes.doors())
            harness = None
            if orders.command is None:
                harness = HarnessApi(self._frame, self._journal, run, proxy)
                cleanup.push_async_callback(cancel_and_wait, harness.briefing)
                await cleanup.enter_async_context(serve_harness(harness, doors / "agent.sock", run.owner))
            environment = orders.environment | dict(proxy.environment)
            launch = Launch(
                orders.command, run.conversation_id, environment, proxy.ca_certificate, orders.shares, orders.terminal
            )
            sandbox = await cleanup.enter_async_context(self.sandboxes.run(backend, doors, launch))
            link = keep_connected(self._frame.home.socket("proxy"), proxy.credential, sandbox.proxy_listener)
            cleanup.push_async_callback(cancel_and_wait, asyncio.create_task(link))
            yield sandbox, harness

    async def close_proxy(self, run: Row) -> None:
        closing = CloseProxyRequest(run_id=run.id, will_resume=run.state not in ENDED)
        await self._authd.CloseProxy(closing, **self._peers.as_owner(run.owner))

    async def release(self, run: Row) -> None:
        """Tells the other services that the run has ended. It is safe to repeat."""
        # An exec can be run again once its approval is answered, so that stays.
        withdraw = run.kind != "exec" or run.state == "cancelled"
        ended = EndRunRequest(run_id=run.id, withdraw_approvals=withdraw)
        await asyncio.gather(self._sentinel.EndRun(ended, **self._peers.as_owner(run.owner)), self.close_proxy(run))
        if run.kind == "exec":
            await asyncio.to_thread(_remove_tree, self.sandboxes.workspace(run.conversation_id))
        if run.owes_turns:
            await RunMemory(self._frame, self._journal, run).record_turns(run.result)
        await self._journal.update(run, released=True, owes_turns=False)

    async def try_recording_turns(self, run: Row, reply: str) -> bool:
        """Before the run is seen to end, so that a `forget` straight after it finds them. Says if they are owed."""
        try:
            await RunMemory(self._frame, self._journal, run).record_turns(reply)
        except grpc.aio.AioRpcError:
            return True
        return False


def _remove_tree(folder: Path) -> None:
    """Some tools leave folders read-only. The sandbox is gone, so nothing can swap a folder for a link meanwhile."""
    for parent, folders, _ in folder.walk():
        for name in folders:
            with suppress(OSError):
                (parent / name).chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)
