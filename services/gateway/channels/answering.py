"""Turns one channel's stored messages into runs, in order. Each step is safe to repeat after a crash."""

import asyncio
import html
import math
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

import grpc
import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.chat_apps.interface import Incoming
from housekey.chat_apps.kinds import app_of
from housekey.chat_apps.replies import MAX_FILE_BYTES
from housekey.common.database.engine import Row, update_row
from housekey.common.errors import HousekeyError
from housekey.common.rpc.clients import ignoring, is_outage
from housekey.common.rpc.statuses import is_database_outage
from housekey.common.service import Service
from housekey.common.tasks import Background, wait_for_signal
from housekey.formats.recordings import MAX_NOTE_SECONDS
from housekey.gateway.channels import following
from housekey.gateway.channels.calling import cause_of, run_opener
from housekey.gateway.channels.outgoing import is_chat, queue, update_chat
from housekey.gateway.channels.progress import Progress
from housekey.gateway.channels.receiving import command_in
from housekey.gateway.channels.reports import slot_answered_by
from housekey.gateway.channels.speaking import set_spoken_replies
from housekey.gateway.tables import chats, incoming, pairings
from housekey.v1 import runs_pb2 as pb
from housekey.v1.approvals_pb2 import RequestChangesRequest
from housekey.v1.approvals_pb2_grpc import ApprovalServiceStub
from housekey.v1.files_pb2 import TranscribeRequest
from housekey.v1.files_pb2_grpc import FileServiceStub
from housekey.v1.memory_pb2 import MEMORY_SCOPE_SHARED, CreateMemoryRequest
from housekey.v1.memory_pb2_grpc import MemoryServiceStub
from housekey.v1.routines_pb2 import GetSlotRequest
from housekey.v1.routines_pb2_grpc import RoutineServiceStub
from housekey.v1.runs_pb2_grpc import RunServiceStub

_MAX_FILES = 10
_HELP = """\
Write to me as you would in the console. A command starts with ! or /
!new starts a clean conversation
!stop cancels what I am doing for this chat
!voice on, or off, says whether a voice note also gets a spoken reply
!share TEXT saves that in the memory that all users share
!join, in a group, lets you ask me there
!follow and !unfollow, in a group, say whether I read along"""


def _prompt_of(message: Incoming, context: str = "") -> str:
    others = {"a quoted or forwarded message": message.quoted, "the group's recent messages": context}
    data = [f'<data from="{name}">\n{html.escape(text, quote=False)}\n</data>' for name, text in others.items() if text]
    return "\n\n".join(filter(None, [message.text, *data])) or "(See the attachment.)"


class Answerer:
    def __init__(self, service: Service, channel: Row, wake: asyncio.Event, signs: Background) -> None:
        self._database, self._peers, self._channel = service.database, service.peers, channel
        self._app, self._open_run = app_of(channel.kind), run_opener(service, channel.owner, channel.kind)
        self._runs = RunServiceStub(service.peers.to("agent"))
        self._service, self._wake, self._signs = service, wake, signs

    async def run(self) -> None:
        # A system query: a shared channel carries the messages of several owners.
        due = sa.select(incoming).where(incoming.c.channel_id == self._channel.id, incoming.c.is_due)
        while True:
            for row in await self._database.all(due.order_by(incoming.c.position)):
                try:
                    said, changes = await self._handle(row, Incoming(**row.body))
                except Exception as error:
                    # Only an outage is waited out, since one odd message must not hold up everybody's.
                    if is_database_outage(error) or (isinstance(error, grpc.aio.AioRpcError) and is_outage(error)):
                        raise
                    said, changes = cause_of(error), {}
                await self._database.write(row.owner, partial(_finish, row, said, changes))
            await wait_for_signal(self._wake, math.inf)

    async def _handle(self, row: Row, message: Incoming) -> tuple[str, dict[str, str]]:
        """Returns what to answer at once, and what changes about the chat."""
        command, argument = command_in(message.text)
        if command == "new":
            return "A new conversation begins.", {
                "conversation_id": "",
                "asking_run_id": "",
                "changing_approval_id": "",
            }
        if command == "stop":
            return await self._stop(row), {"asking_run_id": ""}
        if command == "voice":
            return await self._choose_voice(row, argument.lower()), {}
        if command == "share":
            return await self._share(row, message, argument), {}
        if command:
            return _HELP, {}
        if not (message.text or message.quoted or message.files):
            return "I can read text and files, but not that.", {}
        if message.voice_seconds is not None and message.voice_seconds < MAX_NOTE_SECONDS:
            message = await self._transcribe(row, message)
        chat = await self._database.first(sa.select(chats).where(is_chat(row.pairing_id, row.thread)))
        if chat and chat.changing_approval_id and await self._ask_for_changes(row, message, chat.changing_approval_id):
            return "", {"changing_approval_id": ""}
        files = await self._download(message)
        if chat and chat.asking_run_id and await self._answer_question(row, message, files, chat.asking_run_id):
            return "", {"asking_run_id": ""}
        context = await self._database.read(partial(following.context_for, row)) if message.is_group else ""
        request = pb.CreateRunRequest(prompt=_prompt_of(message, context), request_id=row.id, in_group=message.is_group)
        request.conversation_id = chat.conversation_id if chat else ""
        request.report_id = await self._report_above(row, message)
        request.untrusted = message.is_untrusted or bool(message.quoted or context)
        request.attachments.extend(files)
        run = await self._start(row.owner, request)
        if self._app.HAS_BUTTONS:  # a mail cannot be changed once it is sent
            self._signs.start(Progress(self._service, self._channel, row, message.address).show())
        return "", {"conversation_id": run.conversation_id, "changing_approval_id": ""}

    async def _transcribe(self, row: Row, message: Incoming) -> Incoming:
        """The note gives way to its words. Those of a forwarded one count as a quotation."""
        [note], is_own = await self._download(message), not message.is_untrusted
        request = TranscribeRequest(data=note.content, name=note.name, is_own=is_own)
        options = self._peers.as_owner(row.owner, None)
        heard = (await FileServiceStub(self._peers.to("agent")).Transcribe(request, **options)).text
        words = "\n\n".join(filter(None, [message.text if is_own else message.quoted, heard]))
        message = replace(message, files=[], voice_seconds=None)
        message = replace(message, text=words) if is_own else replace(message, quoted=words)
        await self._database.write(row.owner, partial(_show_transcript, row, message, heard))
        return message

    async def _report_above(self, row: Row, message: Incoming) -> str:
        if slot_id := await self._database.read(partial(slot_answered_by, row, message)):
            scheduler = RoutineServiceStub(self._peers.to("scheduler"))
            with ignoring(grpc.StatusCode.NOT_FOUND):  # its routine was removed
                return (await scheduler.GetSlot(GetSlotRequest(id=slot_id), **self._peers.as_owner(row.owner))).slot.id
        return ""

    async def _start(self, owner: str, request: pb.CreateRunRequest) -> pb.Run:
        """If the chat's conversation was deleted, a new one begins."""
        options = self._peers.as_owner(owner, 60)
        with ignoring(grpc.StatusCode.NOT_FOUND):
            return (await self._runs.CreateRun(request, **options)).run
        request.conversation_id = ""
        return (await self._runs.CreateRun(request, **options)).run

    async def _ask_for_changes(self, row: Row, message: Incoming, approval_id: str) -> bool:
        """A note adds no label, so someone else's words, and files, start a run as usual."""
        if message.is_untrusted or message.files or not message.text:
            return False
        request = RequestChangesRequest(id=approval_id, note=message.text)
        sentinel = ApprovalServiceStub(self._peers.to("sentinel"))
        # It may have been answered meanwhile, even long ago.
        with ignoring(grpc.StatusCode.FAILED_PRECONDITION), ignoring(grpc.StatusCode.NOT_FOUND):
            await sentinel.RequestChanges(request, **self._peers.as_owner(row.owner))
            return True
        return False

    async def _answer_question(self, row: Row, message: Incoming, files: list[pb.Attachment], run_id: str) -> bool:
        # Text adds no label, so someone else's words start a run of their own. A mail's run is untrusted already.
        if (message.is_untrusted and message.proofs is None) or not (message.text or files):
            return False
        answer = pb.SteerRunRequest(id=run_id, request_id=row.id, only_as_answer=True, attachments=files)
        answer.message = message.text or _prompt_of(replace(message, quoted=""))
        with ignoring(grpc.StatusCode.FAILED_PRECONDITION), ignoring(grpc.StatusCode.NOT_FOUND):
            await self._runs.SteerRun(answer, **self._peers.as_owner(row.owner, 60))
            return True
        return False

    async def _download(self, message: Incoming) -> list[pb.Attachment]:
        if not message.files:
            return []
        files, room = [], MAX_FILE_BYTES
        async with self._open_run(self._app.READING) as run:
            for name, reference in message.files:
                name = name.encode(errors="replace").decode()
                try:
                    content = await self._app.download(run, reference)
                except (HousekeyError, OSError) as error:
                    cause = str(error) if isinstance(error, HousekeyError) else "Send it again."
                    raise HousekeyError(f"I could not fetch {name[:100]!r}. {cause}") from None
                files.append(pb.Attachment(name=name, content=content))
                if (room := room - len(content)) < 0 or len(files) > _MAX_FILES:
                    break  # CreateRun says what the limits are
        return files

    async def _stop(self, row: Row) -> str:
        is_here = (incoming.c.pairing_id == row.pairing_id) & (incoming.c.thread == row.thread)
        count = 0
        for each in await self._database.all(sa.select(incoming).where(is_here, incoming.c.awaits_reply)):
            with suppress(grpc.aio.AioRpcError):  # it has ended meanwhile
                await self._runs.CancelRun(pb.CancelRunRequest(id=each.run_id), **self._peers.as_owner(row.owner))
                count += 1
        return "Stopped." if count else "I found nothing to stop."

    async def _choose_voice(self, row: Row, choice: str) -> str:
        if choice not in ("on", "off"):
            return "Write !voice on, or !voice off."
        if pairing := await self._database.first(sa.select(pairings).filter_by(id=row.pairing_id)):
            await set_spoken_replies(self._service, pairing, choice == "on")
        return "A voice note now gets a spoken reply too." if choice == "on" else "I now reply in text only."

    async def _share(self, row: Row, message: Incoming, text: str) -> str:
        if message.is_untrusted:
            raise HousekeyError("Only words that are surely your own can be shared: not a quotation, and not by mail.")
        request = CreateMemoryRequest(text=text, scope=MEMORY_SCOPE_SHARED)
        await MemoryServiceStub(self._peers.to("memory")).CreateMemory(request, **self._peers.as_owner(row.owner, 60))
        return "Saved in the shared memory."


def _show_transcript(row: Row, message: Incoming, heard: str, connection: Connection) -> None:
    if pairing := connection.execute(sa.select(pairings).where(pairings.c.id == row.pairing_id)).first():
        update_row(connection, incoming, row, body=asdict(message), is_voice=not message.is_untrusted)
        queue(connection, pairing, [("Heard: ", ""), (heard, "i")], reply=row.reply, thread=row.thread)


def _finish(row: Row, said: str, changes: dict[str, str], connection: Connection) -> None:
    if pairing := connection.execute(sa.select(pairings).where(pairings.c.id == row.pairing_id)).first():
        update_row(connection, incoming, row, is_due=False, body={}, awaits_reply=bool(changes.get("conversation_id")))
        if changes:
            update_chat(connection, pairing, row.thread, **changes)
        if said:
            queue(connection, pairing, [(said, "")], reply=row.reply, thread=row.thread)
