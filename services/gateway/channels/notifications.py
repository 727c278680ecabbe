"""Turns events into messages: a run's reply, its question, an approval, and what a routine has to say."""

from collections.abc import Callable, Sequence
from typing import Any

import grpc
import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.chat_apps.interface import Span
from housekey.chat_apps.kinds import app_of
from housekey.common.bus.outbox import handle_once
from housekey.common.database.engine import Row, rows_of, update_row
from housekey.common.rpc.clients import all_pages, ignoring
from housekey.common.rpc.messages import to_word
from housekey.common.service import Service
from housekey.formats.disguises import spelt_out
from housekey.formats.outcomes import answer_to
from housekey.gateway.api.notices import Notices
from housekey.gateway.channels.buttons import approvable_with, pending_ids
from housekey.gateway.channels.files import with_files
from housekey.gateway.channels.outgoing import private_pairing, queue, say, update_chat
from housekey.gateway.channels.sending import report_on
from housekey.gateway.channels.speaking import speak
from housekey.gateway.tables import incoming, outgoing, pairings
from housekey.v1 import routines_pb2, runs_pb2
from housekey.v1.approvals_pb2 import APPROVAL_STATE_PENDING, Approval, GetApprovalRequest
from housekey.v1.approvals_pb2_grpc import ApprovalServiceStub
from housekey.v1.events_pb2 import Event
from housekey.v1.files_pb2 import FILE_ORIGIN_AGENT, File, ListFilesRequest
from housekey.v1.files_pb2_grpc import FileServiceStub
from housekey.v1.routines_pb2_grpc import RoutineServiceStub
from housekey.v1.runs_pb2_grpc import RunServiceStub
from housekey.v1.vocabulary_pb2 import Risk, Scope

_MAX_SHOWN = 8000
_NOES = (("Ask for changes", "changes"), ("Deny", "deny"))
_LABELS = {
    "once": "Approve once",
    "task": "Approve for this task",
    "session": "Approve for this conversation",
    "routine": "Approve for this routine",
    "always": "Approve always",
}


class Notifications:
    def __init__(self, service: Service, origin: str, notices: Notices) -> None:
        self._database, self._peers, self._origin = service.database, service.peers, origin
        self._notices, self._scheduler = notices, RoutineServiceStub(service.peers.to("scheduler"))

    async def on_run_ended(self, event: Event) -> None:
        ended = event.run_ended
        task_id = ended.parent_id or ended.run_id
        if not await self._database.all(rows_of(incoming, event.owner).where(incoming.c.run_id == task_id)):
            return
        run = await self._run(event.owner, ended.run_id)
        files = await self._files(event.owner, [run.id])

        def answer(connection: Connection) -> None:
            asked, pairing = _origin_of(connection, event.owner, run)
            if asked is None or pairing is None:
                return
            if run.in_clean_room:
                queue(connection, pairing, [("Researched on the web: ", "i"), (run.prompt, "")], **_place_of(asked))
            if run.parent_id:
                return
            update_row(connection, incoming, asked, awaits_reply=False)
            if run.state == runs_pb2.RUN_STATE_CANCELLED:
                return
            with with_files(connection, pairing, files, self._origin, _place_of(asked)) as place:
                if run.state == runs_pb2.RUN_STATE_SUCCEEDED:
                    say(connection, pairing, run.result, **place)
                    if asked.is_voice and pairing.spoken_replies:
                        speak(connection, pairing, run.result, **_place_of(asked))
                else:
                    cause = f"See: housekey runs show {run.id}" if pairing.is_group else run.error
                    queue(connection, pairing, [(f"That failed. {cause}", "")], **place)

        await self._once(event, answer)

    async def on_question_asked(self, event: Event) -> None:
        if not await self._is_paired(event.owner):
            return
        run = await self._run(event.owner, event.question_asked.run_id)
        files = await self._files(event.owner, [run.parent_id or run.id])

        def ask(connection: Connection) -> None:
            asked, pairing = _origin_of(connection, event.owner, run)
            # A group's run must not get an answer that was meant to stay private.
            pairing = pairing or (None if run.in_group else private_pairing(connection, event.owner))
            if pairing is None or not run.question:
                return
            if asked or app_of(pairing.kind).HAS_BUTTONS:
                update_chat(connection, pairing, asked.thread if asked else "", asking_run_id=run.id)
                how = "Your next message is the answer."
            else:  # a mail must not put words into a run that is not marked untrusted
                how = f"Answer it at {self._origin}"
            said = f"{run.question}\n\n*{how}*"
            if event.question_asked.is_hand_over:
                said = f"{run.question}\n\n{self._origin}/browser/{run.conversation_id}"
            with with_files(connection, pairing, files, self._origin, _place_of(asked)) as place:
                say(connection, pairing, said, **place)

        await self._once(event, ask)

    async def on_approval_requested(self, event: Event) -> None:
        if not await self._is_paired(event.owner):
            return
        approval = await self._approval(event.owner, event.approval_requested.approval_id)
        run = await self._run(event.owner, approval.run_id)
        pending = await pending_ids(self._peers, event.owner, run.id)

        def ask(connection: Connection) -> None:
            asked, pairing = _origin_of(connection, event.owner, run)
            if pairing is None or pairing.is_group:
                asked, pairing = None, private_pairing(connection, event.owner, pairing.kind if pairing else "")
            if pairing and approval.state == APPROVAL_STATE_PENDING:
                spans, buttons = self._describe(approval, app_of(pairing.kind).HAS_BUTTONS)
                if len(buttons) > len(_NOES) and (others := approvable_with(connection, pairing.id, pending)):
                    buttons.insert(1, (f"Approve all {len(others) + 1}", "all"))
                queue(connection, pairing, spans, buttons=buttons, approval_id=approval.id, **_place_of(asked))

        await self._once(event, ask)

    async def on_approval_settled(self, event: Event) -> None:
        settled = event.approval_settled
        asking = rows_of(outgoing, event.owner).where(outgoing.c.approval_id == settled.approval_id)
        if not await self._database.all(asking):
            return
        approval = await self._approval(event.owner, settled.approval_id)
        # As code, which no app makes a link of.
        spans = [(f"{answer_to(approval)}: ", "b"), (approval.summary[:1000], "c")]

        def settle(connection: Connection) -> None:
            is_unsent = (outgoing.c.state == "queued") & (outgoing.c.sent_count == 0)
            connection.execute(outgoing.delete().where(asking.whereclause, is_unsent))  # type: ignore[arg-type]
            for message in connection.execute(asking).all():
                if message.buttons:
                    queue(connection, _pairing_of(connection, message), spans, replaces=message.id, reply=message.reply)

        await self._once(event, settle)

    async def on_delivery_requested(self, event: Event) -> None:
        """Brings a routine's message to its owner, and tells the scheduler how that went."""
        options = self._peers.as_owner(event.owner)
        request = routines_pb2.GetSlotRequest(id=event.delivery_requested.slot_id)
        with ignoring(grpc.StatusCode.NOT_FOUND):  # which means that the routine was removed
            slot = (await self._scheduler.GetSlot(request, **options)).slot
            if slot.delivery == routines_pb2.DELIVERY_STATE_PENDING and (report := await self._deliver(event, slot)):
                report.slot_id, report.message_kind = slot.id, slot.message_kind
                await self._scheduler.ReportDelivery(report, **options)

    async def _deliver(self, event: Event, slot: routines_pb2.Slot) -> routines_pb2.ReportDeliveryRequest | None:
        """Nothing, while the message waits in the queue. The channel reports once it has left."""
        fallback, key = await self._notices.deliver(event, slot), f"{slot.id}/{slot.message_kind}"
        request = routines_pb2.GetRoutineRequest(routine=slot.routine_id)
        spec = (await self._scheduler.GetRoutine(request, **self._peers.as_owner(event.owner))).routine.spec
        if spec.channel == "notices" or not (spec.channel or await self._is_paired(event.owner)):
            return fallback
        files = await self._files(event.owner, slot.run_ids) if slot.message_kind == "result" else []

        def deliver(connection: Connection) -> routines_pb2.ReportDeliveryRequest | None:
            if earlier := connection.execute(rows_of(outgoing, event.owner).where(outgoing.c.slot_key == key)).first():
                is_waiting = earlier.state in ("queued", "sending")
                return None if is_waiting else report_on(earlier, _pairing_of(connection, earlier).kind)
            if (pairing := private_pairing(connection, event.owner, spec.channel)) is None:
                fallback.state, fallback.channel = routines_pb2.DELIVERY_STATE_FAILED, spec.channel
                fallback.error = (
                    f"No chat is paired there, so it is only a notice: housekey channels pair {spec.channel}"
                )
                return fallback
            with with_files(connection, pairing, files, self._origin, {}) as place:
                say(connection, pairing, f"**{spec.name}**\n\n{slot.message}", slot_key=key, **place)
            return None

        return await self._database.write(event.owner, deliver)

    def _describe(self, approval: Approval, has_buttons: bool) -> tuple[list[Span], list[tuple[str, str]]]:
        """What comes from the request stands as code, so that it cannot pass for our words or be a link."""
        heading = (f"{approval.action} waits for your answer ({to_word(Risk, approval.risk)})\n", "b")
        link = (f"Read and answer it at {self._origin}/approvals", "")
        if not has_buttons:
            return [heading, link], []
        account = [] if approval.account in ("", "default") else [("\nAs: ", "b"), (approval.account, "c")]
        spans = [heading, (approval.summary, "p"), ("\nTo: ", "b"), (", ".join(approval.targets), "c"), *account]
        consequence = approval.consequence
        spans += [span for fact in consequence.facts for span in ((f"\n{fact.label}: ", "b"), (fact.text, "c"))]
        spans += [span for text in consequence.unknowns for span in (("\nNote: ", "b"), (text, "c"))]
        spans += [span for each in approval.approvers for span in (("\nThen shown to: ", "b"), (each, "c"))]
        spans += [("\nWhy: ", "b"), (f"{approval.reason}\n", "")]
        spans += [(consequence.text, "p")] if consequence.text else []
        if consequence.summary and not consequence.unknowns:
            spans.append((f"\nThe raw request is at {self._origin}/approvals", ""))
        else:
            spans.append((approval.preview, "p"))
        spans = [(spelt_out(text), style) for text, style in spans]
        if sum(len(text) for text, _ in spans) > _MAX_SHOWN:
            return [*spans[:2], ("\nIt is too long to show here. ", ""), link], list(_NOES)
        scopes = [to_word(Scope, scope) for scope in approval.scopes]
        return spans, [*((_LABELS[scope], scope) for scope in scopes), *_NOES]

    async def _is_paired(self, owner: str) -> bool:
        return bool(await self._database.all(rows_of(pairings, owner).limit(1)))

    async def _run(self, owner: str, run_id: str) -> runs_pb2.Run:
        agent = RunServiceStub(self._peers.to("agent"))
        with ignoring(grpc.StatusCode.NOT_FOUND):
            return (await agent.GetRun(runs_pb2.GetRunRequest(id=run_id), **self._peers.as_owner(owner))).run
        return runs_pb2.Run(id=run_id, state=runs_pb2.RUN_STATE_CANCELLED)  # its conversation was deleted

    async def _files(self, owner: str, run_ids: Sequence[str]) -> list[File]:
        request = ListFilesRequest(run_ids=run_ids, origin=FILE_ORIGIN_AGENT)
        listing = FileServiceStub(self._peers.to("agent")).ListFiles
        return await all_pages(listing, request, **self._peers.as_owner(owner)) if run_ids else []

    async def _approval(self, owner: str, approval_id: str) -> Approval:
        sentinel = ApprovalServiceStub(self._peers.to("sentinel"))
        return (await sentinel.GetApproval(GetApprovalRequest(id=approval_id), **self._peers.as_owner(owner))).approval

    async def _once(self, event: Event, work: Callable[[Connection], None]) -> None:
        # Apart from the notice that the same event makes.
        await handle_once(self._database, Event(id=f"{event.id}/channel", owner=event.owner), work)


def _pairing_of(connection: Connection, row: Row) -> Row:
    return connection.execute(sa.select(pairings).where(pairings.c.id == row.pairing_id)).one()


def _origin_of(connection: Connection, owner: str, run: runs_pb2.Run) -> tuple[Row | None, Row | None]:
    """The message that started the run or its parent, and its pairing."""
    asked = connection.execute(rows_of(incoming, owner).where(incoming.c.run_id == (run.parent_id or run.id))).first()
    return (asked, _pairing_of(connection, asked)) if asked else (None, None)


def _place_of(asked: Row | None) -> dict[str, Any]:
    return {"reply": asked.reply, "thread": asked.thread} if asked else {}
