"""Empties one channel's queue. A message is marked before it leaves, so that none is ever sent twice."""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

import grpc
import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.chat_apps.interface import Document, Outgoing, Paired, SendError, Store
from housekey.chat_apps.kinds import app_of
from housekey.common.database.engine import Row, insert_row
from housekey.common.rpc.clients import explain, is_outage
from housekey.common.rpc.messages import build, storable
from housekey.common.service import Service
from housekey.common.tasks import wait_for_signal
from housekey.common.times import now
from housekey.gateway.channels.calling import bot_of, cause_of, run_opener, sending_to
from housekey.gateway.channels.files import without_files
from housekey.gateway.channels.speaking import spoken, without_voice
from housekey.gateway.tables import channels, notices, outgoing, pairings
from housekey.v1.files_pb2 import DownloadFileRequest
from housekey.v1.files_pb2_grpc import FileServiceStub
from housekey.v1.routines_pb2 import ReportDeliveryRequest
from housekey.v1.routines_pb2_grpc import RoutineServiceStub

_GIVE_UP_AFTER = timedelta(days=1)
_MAX_BACKOFF_SECONDS, _SPEAK_SECONDS = 300, 60


def report_on(message: Row, kind: str) -> ReportDeliveryRequest:
    slot_id, _, message_kind = message.slot_key.partition("/")
    values = {"slot_id": slot_id, "message_kind": message_kind, "channel": kind, "error": message.error}
    return build(ReportDeliveryRequest, values, state="delivered" if message.state == "sent" else "failed")


class Sender:
    def __init__(self, service: Service, channel: Row, origin: str, wake: asyncio.Event, store: Store) -> None:
        self._database, self._peers, self._channel = service.database, service.peers, channel
        self._app, self._open_run = app_of(channel.kind), run_opener(service, channel.owner, channel.kind)
        self._service, self._origin, self._wake, self._store = service, origin, wake, store
        # For each chat, when it may next be written to.
        self._turns: dict[str, float] = {}

    async def run(self) -> None:
        # System queries: a shared channel carries the messages of several owners.
        is_ours = outgoing.c.channel_id == self._channel.id
        for message in await self._database.all(sa.select(outgoing).where(is_ours, outgoing.c.state == "sending")):
            await self._settle(message, SendError("Housekey stopped while it was being sent.", "unknown"))
        first = sa.select(sa.func.min(outgoing.c.position)).where(is_ours, outgoing.c.state == "queued")
        messages = (
            sa.select(outgoing, pairings.c.sender, pairings.c.address, pairings.c.is_group, channels.c.quiet_time)
            .join_from(outgoing, pairings, pairings.c.id == outgoing.c.pairing_id)
            .join(channels, channels.c.id == outgoing.c.channel_id)
            .where(~pairings.c.held)
            .order_by(outgoing.c.position)
        )
        heads = messages.where(outgoing.c.position.in_(first.group_by(outgoing.c.pairing_id).correlate(None)))
        while True:
            # Once for a whole round of the chats, since a shared channel may have thousands waiting.
            waits = {each.id: self._seconds_until_due(each) for each in await self._database.all(heads)}
            for message_id in [message_id for message_id, wait in waits.items() if not wait]:
                due = await self._database.first(messages.where(outgoing.c.id == message_id))
                if due and due.state == "queued" and not self._seconds_until_due(due):
                    await self._send(due)
                    self._turns[due.address] = time.monotonic() + self._app.PAUSE_SECONDS[due.is_group]
            if all(waits.values()):
                await wait_for_signal(self._wake, min(waits.values(), default=math.inf))

    def _seconds_until_due(self, message: Row) -> float:
        waits = [(each - now()).total_seconds() for each in (message.due_time, message.quiet_time) if each]
        return float(max(0, *waits, self._turns.get(message.address, 0) - time.monotonic()))

    async def _send(self, message: Row) -> None:
        outcome: str | SendError | None = None
        has_left = False
        try:
            pairing = Paired(message.pairing_id, message.sender, message.address, message.is_group)
            part = await self._next_part(message)
            part = replace(part, key=f"{message.id}.{message.sent_count}", pairing=pairing, store=self._store)
            async with self._open_run(sending_to(self._app, message.address, message.reply)) as run:
                if has_left := bool(await self._move(message, "queued", state="sending")):
                    outcome = await self._app.send(run, bot_of(self._channel), part, self._open_run)
        except SendError as error:
            outcome = error
        except Exception as error:
            outcome = SendError(cause_of(error), "unknown" if has_left else "queued")
        if outcome is not None:
            await self._settle(message, outcome)

    async def _next_part(self, message: Row) -> Outgoing:
        if message.is_voice:
            return Outgoing(message.address, [], message.reply, files=[await self._speak(message)], is_voice=True)
        is_last, replaces = message.sent_count == len(message.parts) - 1, ""
        if message.replaces:
            earlier = await self._database.all(sa.select(outgoing).where(outgoing.c.id == message.replaces))
            replaces = "".join(each.message_id for each in earlier if each.state == "sent")
        # The row's id is in no other message, so it shows that a button is one of ours.
        buttons = [(label, f"{message.id}:{answer}") for label, answer in message.buttons if is_last]
        files = [await self._fetch(message.owner, file_id) for file_id in message.file_ids if is_last]
        return Outgoing(message.address, message.parts[message.sent_count], message.reply, buttons, replaces, files)

    async def _speak(self, message: Row) -> Document:
        words = "".join(text for text, _ in message.parts[message.sent_count])
        try:
            return Document("reply.ogg", await spoken(self._service, message.owner, words, _SPEAK_SECONDS), "audio/ogg")
        except grpc.aio.AioRpcError as error:  # it is not tried again, since the chat's later messages wait for it
            raise SendError(explain(error), "failed") from None

    async def _fetch(self, owner: str, file_id: str) -> Document:
        store, request = FileServiceStub(self._peers.to("agent")), DownloadFileRequest(id=file_id)
        try:
            first, *rest = [each async for each in store.DownloadFile(request, **self._peers.as_owner(owner, 120))]
        except grpc.aio.AioRpcError as error:
            raise SendError(explain(error), "queued" if is_outage(error) else "failed") from None
        is_structured = first.file.media_type.startswith(("message/", "multipart/"))
        media_type = "application/octet-stream" if is_structured else first.file.media_type
        return Document(first.file.name, b"".join(each.data for each in rest), media_type)

    async def _move(self, message: Row, *states: str, **values: Any) -> Row | None:
        """Nothing, if another replica or an unpairing came first."""
        return await self._database.write(message.owner, partial(_move, message, states, values))

    async def _settle(self, message: Row, outcome: str | SendError) -> None:
        values: dict[str, Any]
        if isinstance(outcome, str):
            state = "sent" if message.sent_count + 1 == len(message.parts) else "queued"
            values = {"sent_count": message.sent_count + 1, "message_id": outcome, "tries": 0, "error": ""}
        else:
            is_stale = outcome.outcome == "queued" and message.create_time < now() - _GIVE_UP_AFTER
            state = "failed" if is_stale else outcome.outcome
            wait = outcome.quiet_seconds or min(2 ** min(message.tries, 10), _MAX_BACKOFF_SECONDS)
            values = {"tries": message.tries + 1, "due_time": now() + timedelta(seconds=wait)}
            values["error"] = storable(str(outcome))
            if state == "failed" and message.file_ids and message.sent_count == len(message.parts) - 1:
                state, values = "queued", without_files(message, values["error"], self._origin)
            elif state == "failed" and message.is_voice:
                state, values = "queued", without_voice(message, values["error"])
        values |= {"state": state} if state == "queued" else {"state": state, "parts": []}

        def settle(connection: Connection) -> Row | None:
            if isinstance(outcome, SendError) and outcome.quiet_seconds:
                quiet = channels.update().where(channels.c.id == message.channel_id)
                connection.execute(quiet.values(quiet_time=values["due_time"]))
            settled = _move(message, ("queued", "sending"), values, connection)
            if settled and state in ("failed", "unknown") and not (message.replaces or message.is_voice):
                _note_loss(connection, message, settled, self._channel.kind)
            return settled

        settled = await self._database.write(message.owner, settle)
        if settled and settled.slot_key and state != "queued":
            scheduler = RoutineServiceStub(self._peers.to("scheduler"))
            with suppress(grpc.aio.AioRpcError):  # it asks again within the hour
                report = report_on(settled, self._channel.kind)
                await scheduler.ReportDelivery(report, **self._peers.as_owner(message.owner))


def _move(message: Row, states: tuple[str, ...], values: dict[str, Any], connection: Connection) -> Row | None:
    is_unchanged = outgoing.c.state.in_(states) & (outgoing.c.sent_count == message.sent_count)
    update = outgoing.update().where(outgoing.c.id == message.id, is_unchanged)
    return connection.execute(update.values(values).returning(outgoing)).first()


def _note_loss(connection: Connection, message: Row, settled: Row, kind: str) -> None:
    text = "".join(text for part in message.parts[message.sent_count :] for text, _ in part)
    fate = "may not have arrived, and is not sent again" if settled.state == "unknown" else "could not be sent"
    text = f"A message by {kind} {fate}. {settled.error} It said: {storable(text)}"
    insert_row(connection, notices, owner=message.owner, kind="channel", text=text, subject_id=message.channel_id)
