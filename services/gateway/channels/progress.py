"""Shows a chat that its run is at work: by a typing sign, and for a long one by a line that is kept current."""

import asyncio
import time
from contextlib import suppress
from functools import partial

import grpc
import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.chat_apps.kinds import app_of
from housekey.common.database.engine import Row, new_id
from housekey.common.errors import HousekeyError
from housekey.common.service import Service
from housekey.common.tasks import cancel_and_wait, wait_for_signal
from housekey.gateway.channels.calling import run_opener, sending_to
from housekey.gateway.channels.outgoing import queue
from housekey.gateway.tables import pairings
from housekey.v1 import runs_pb2 as pb
from housekey.v1.runs_pb2_grpc import RunServiceStub

# A reply that is here by then needs no sign.
_FIRST_SIGN_SECONDS = 1


class Progress:
    """Of one message's run. It is a courtesy, so nothing of it outlasts a restart, and no failure is reported."""

    def __init__(self, service: Service, channel: Row, asked: Row, address: str) -> None:
        self._service, self._asked, self._address = service, asked, address
        self._app, self._open_run = app_of(channel.kind), run_opener(service, channel.owner, channel.kind)
        self._interval = service.settings.channels.progress_interval.total_seconds()
        self._is_working, self._steps, self._changed = True, 0, asyncio.Event()
        self._line_id = self._line = self._preparation = ""

    async def show(self) -> None:
        signs = asyncio.create_task(self._keep_showing())
        runs, request = RunServiceStub(self._service.peers.to("agent")), pb.WatchRunRequest(id=self._asked.run_id)
        try:
            with suppress(grpc.aio.AioRpcError):
                async for each in runs.WatchRun(request, **self._service.peers.as_owner(self._asked.owner, None)):
                    self._steps += each.event.HasField("tool_call")
                    if each.event.HasField("progress") or each.event.HasField("context") or self._steps:
                        self._preparation = "" if self._steps else each.event.progress
                    if each.event.HasField("state"):
                        self._is_working = each.event.state in (pb.RUN_STATE_QUEUED, pb.RUN_STATE_RUNNING)
                        self._changed.set()
        finally:
            await cancel_and_wait(signs)
        if self._line_id:
            await self._write(f"It took {self._step_count}.")

    @property
    def _step_count(self) -> str:
        return f"{self._steps} step{'s' * (self._steps != 1)}"

    async def _keep_showing(self) -> None:
        next_line = time.monotonic() + self._interval
        await asyncio.sleep(_FIRST_SIGN_SECONDS)
        while True:
            while not self._is_working:
                await wait_for_signal(self._changed, 3600)
                next_line = time.monotonic() + self._interval
            if self._app.TYPING_SECONDS:
                with suppress(HousekeyError, OSError, grpc.aio.AioRpcError):
                    async with self._open_run(sending_to(self._app, self._address, self._asked.reply)) as run:
                        await self._app.show_typing(run, self._address, self._asked.reply)
            if time.monotonic() >= next_line:
                state = self._preparation.removesuffix(".") or f"Still working, with {self._step_count} so far"
                await asyncio.shield(self._write(f"{state}. !stop ends it."))
                next_line = time.monotonic() + self._interval
            await asyncio.sleep(min(self._app.TYPING_SECONDS or self._interval, self._interval))

    async def _write(self, line: str) -> None:
        if line != self._line:
            place = {"replaces": self._line_id} if self._line_id else {"id": new_id("out")}
            self._line, self._line_id = line, self._line_id or place["id"]
            await self._service.database.write(self._asked.owner, partial(self._queue, line, place))

    def _queue(self, line: str, place: dict[str, str], connection: Connection) -> None:
        if pairing := connection.execute(sa.select(pairings).filter_by(id=self._asked.pairing_id)).first():
            queue(connection, pairing, [(line, "i")], reply=self._asked.reply, thread=self._asked.thread, **place)
