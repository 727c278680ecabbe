"""Keeps each channel receiving and sending, in exactly one replica of the gateway."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from functools import partial
from itertools import batched

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.chat_apps.interface import SendError
from housekey.chat_apps.kinds import app_of
from housekey.common.database.engine import Database, Row, new_id
from housekey.common.errors import HousekeyError
from housekey.common.home import SYSTEM_OWNER
from housekey.common.service import Service
from housekey.common.tasks import Background, Signals, cancel_and_wait, wait_for_signal
from housekey.common.times import now
from housekey.gateway.channels import following, leases
from housekey.gateway.channels.answering import Answerer
from housekey.gateway.channels.calling import cause_of, run_opener
from housekey.gateway.channels.outgoing import QUEUED
from housekey.gateway.channels.receiving import ChannelReceiver
from housekey.gateway.channels.sending import Sender
from housekey.gateway.channels.store import ChannelStore
from housekey.gateway.tables import channels, incoming, outgoing, overheard, pairing_codes

_RENEW_SECONDS, _NOTE_SECONDS = 5, 60
_QUIET_SECONDS = 3600
_MAX_BACKOFF_SECONDS = 60
# A reply by mail counts for as long as the mail that it answers is kept, and must be known for longer than that.
_LIFETIMES = {outgoing: timedelta(days=30), incoming: timedelta(days=60), pairing_codes: timedelta(days=1)}
_LIFETIMES[overheard] = following.LIFETIME


class ChannelWorkers:
    def __init__(self, service: Service, origin: str) -> None:
        self._origin = origin
        self._service, self._database, self._holder = service, service.database, new_id("gtw")
        self._running: dict[tuple[str, int], asyncio.Task[None]] = {}
        self._receivers: dict[str, ChannelReceiver] = {}
        self._queues, self._loop = Signals(), asyncio.get_running_loop()
        self._after_write, service.database.after_write = service.database.after_write, self._wake_if_queued
        self.changed = asyncio.Event()

    async def run(self) -> None:
        has_replicas = self._database.is_postgres
        claim = leases.claim_share if has_replicas else leases.claim_all
        try:
            while True:
                # A replica that cannot renew stops well before another may take over.
                async with asyncio.timeout(leases.LEASE.total_seconds() / 2):
                    held, spare = list[Row](), list[str]()
                    if await self._database.all(sa.select(channels.c.id).limit(1)):
                        held, spare = await self._database.write(SYSTEM_OWNER, partial(claim, self._holder, now()))
                wanted = {(channel.id, channel.revision): channel for channel in held}
                await cancel_and_wait(*(self._running.pop(key) for key in self._running.keys() - wanted.keys()))
                for key in wanted.keys() - self._running.keys():
                    self._running[key] = asyncio.create_task(self._work(wanted[key]))
                if spare:
                    async with asyncio.timeout(_RENEW_SECONDS):
                        await self._database.write(SYSTEM_OWNER, partial(leases.release, self._holder, spare))
                await wait_for_signal(self.changed, _RENEW_SECONDS if has_replicas else _QUIET_SECONDS)
        finally:
            running, self._running = self._running, {}
            await cancel_and_wait(*running.values())

    async def look_again(self, _owner: str) -> None:
        self.changed.set()

    async def release(self) -> None:
        with suppress(sa.exc.DBAPIError):
            await self._database.write(SYSTEM_OWNER, partial(leases.leave, self._holder))

    def _wake_if_queued(self, connection: Connection) -> None:
        self._after_write(connection)
        for channel_id in connection.info.pop(QUEUED, ()):
            self._loop.call_soon_threadsafe(self._queues.send, channel_id)

    async def look_for_work(self) -> None:
        """Another replica cannot wake this one. One system query does for all channels, however many there are."""
        busy = sa.select(leases.WITH_WORK.subquery())
        while True:
            await asyncio.sleep(1)
            for row in await self._database.all(busy) if self._running else ():
                self._queues.send(row.channel_id)

    async def note_polls(self) -> None:
        """One system query for all channels that had nothing else to say."""
        while True:
            await asyncio.sleep(_NOTE_SECONDS)
            polled = {key: each for key, each in self._receivers.items() if each.has_polled}
            for each in polled.values():
                each.has_polled = False
            for ids in batched(polled, 10_000):
                noting = channels.update().where(channels.c.id.in_(ids)).values(poll_time=now())
                await self._database.execute(SYSTEM_OWNER, noting)

    async def _work(self, channel: Row) -> None:
        open_run, app = run_opener(self._service, channel.owner, channel.kind), app_of(channel.kind)
        receiver = ChannelReceiver(self._service, channel, store := ChannelStore(self._database, channel))

        async def listen() -> None:
            if (await app.identify(open_run)).id != channel.bot_id:
                raise HousekeyError(f"Its credential is another bot's now; run `housekey channels add {channel.kind}`.")
            await app.listen(open_run, receiver)

        async def note_problem(cause: str) -> None:
            receiver.is_well = False
            noting = channels.update().where(channels.c.id == channel.id).values(problem=cause)
            with suppress(sa.exc.DBAPIError, HousekeyError):
                await self._database.execute(channel.owner, noting)

        with self._queues.listen(channel.id) as to_answer, self._queues.listen(channel.id) as to_send:
            async with AsyncExitStack() as cleanup, asyncio.TaskGroup() as tasks:
                self._receivers[channel.id] = receiver
                cleanup.callback(self._receivers.pop, channel.id)
                cleanup.push_async_callback((signs := Background()).cancel)
                tasks.create_task(_keep_trying(listen, note_problem))
                tasks.create_task(_keep_trying(Answerer(self._service, channel, to_answer, signs).run))
                tasks.create_task(_keep_trying(Sender(self._service, channel, self._origin, to_send, store).run))


async def _keep_trying(
    work: Callable[[], Awaitable[None]], note: Callable[[str], Awaitable[None]] | None = None
) -> None:
    backoff = 0.5
    while True:
        began, quiet_seconds = time.monotonic(), 0.0
        try:
            await work()
        except Exception as error:
            cause, quiet_seconds = cause_of(error), error.quiet_seconds if isinstance(error, SendError) else 0
            if note:
                await note(cause)
        has_lasted = time.monotonic() - began > _MAX_BACKOFF_SECONDS
        backoff = 1 if has_lasted else min(2 * backoff, _MAX_BACKOFF_SECONDS)
        await asyncio.sleep(max(backoff, quiet_seconds))


async def forget_regularly(database: Database) -> None:
    while True:
        for table, lifetime in _LIFETIMES.items():
            # A system query: it crosses owners, and reads nothing.
            await database.execute(SYSTEM_OWNER, table.delete().where(table.c.create_time < now() - lifetime))
        await asyncio.sleep(_QUIET_SECONDS)
