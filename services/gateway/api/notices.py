"""Turns events into the list of things that an owner should know."""

from sqlalchemy.engine import Connection

from housekey.common.bus.outbox import handle_once
from housekey.common.database.engine import Database, get_row, insert_row, rows_of
from housekey.common.home import FIRST_USER
from housekey.common.rpc.messages import build
from housekey.common.rpc.server import Call, current_owner
from housekey.common.times import now
from housekey.gateway.channels.outgoing import tell
from housekey.gateway.tables import notices
from housekey.v1 import notices_pb2 as pb
from housekey.v1.events_pb2 import Event
from housekey.v1.notices_pb2_grpc import NoticeServiceServicer
from housekey.v1.routines_pb2 import DELIVERY_STATE_DELIVERED, ReportDeliveryRequest, Slot

# These go to the owner's chat as they are. channels/notifications.py words the others for it.
_SENT_ON = ("connection", "effect", "budget", "skill", "policy", "folder", "backup", "referral")
# These wait for the owner on another page, so they do not count as unread here too.
_SHOWN_ELSEWHERE = ("approval", "question", "result", "reminder", "referral")


class Notices(NoticeServiceServicer):
    def __init__(self, database: Database) -> None:
        self._database = database

    async def ListNotices(self, request: pb.ListNoticesRequest, context: Call) -> pb.ListNoticesResponse:
        rows, paging = await self._database.counted_page(
            rows_of(notices, current_owner()), request.page_size, request.page_token, request.newest_first
        )
        unread = await self._database.count(rows_of(notices, current_owner()).where(~notices.c.read))
        listed = [build(pb.Notice, row._mapping) for row in rows]
        return pb.ListNoticesResponse(notices=listed, unread_count=unread, **paging)

    async def MarkNoticesRead(self, request: pb.MarkNoticesReadRequest, context: Call) -> pb.MarkNoticesReadResponse:
        owner = current_owner()

        def mark(connection: Connection) -> None:
            marking = notices.update().filter_by(owner=owner, read=False).values(read=True)
            if request.up_to_id:
                last = get_row(connection, notices, owner, request.up_to_id, "notice")
                marking = marking.where(notices.c.position <= last.position)
            connection.execute(marking)

        await self._database.write(owner, mark)
        return pb.MarkNoticesReadResponse()

    async def on_approval_requested(self, event: Event) -> None:
        asked = event.approval_requested
        text = f"{asked.action} waits for your answer: housekey approvals show {asked.approval_id}"
        await self._store(event, "approval", text, asked.approval_id)

    async def on_approval_referred(self, event: Event) -> None:
        asked = event.approval_referred
        text = f"{asked.user} needs your yes to {asked.action}: housekey approvals show {asked.approval_id}"
        await self._store(event, "referral", text, asked.approval_id)

    async def on_connection_failed(self, event: Event) -> None:
        failed = event.connection_failed
        await self._store(event, "connection", failed.advice, failed.connection_id)

    async def on_effect_unknown(self, event: Event) -> None:
        effect = event.effect_unknown
        text = f"{effect.action} may or may not have happened, so check: housekey effects list --run {effect.run_id}"
        await self._store(event, "effect", text, effect.effect_id)

    async def on_budget_reached(self, event: Event) -> None:
        await self._store(event, "budget", event.budget_reached.reason, event.budget_reached.run_id)

    async def on_question_asked(self, event: Event) -> None:
        run_id = event.question_asked.run_id
        await self._store(event, "question", f"The agent has a question for you: housekey runs show {run_id}", run_id)

    async def on_skill_proposed(self, event: Event) -> None:
        skill = event.skill_proposed
        text = f"The skill {skill.name} waits for your review: housekey skills show {skill.revision_id}"
        await self._store(event, "skill", text, skill.revision_id)

    async def on_folder_restored(self, event: Event) -> None:
        await self._store(event, "folder", event.folder_restored.text, event.folder_restored.run_id)

    async def deliver(self, event: Event, slot: Slot) -> ReportDeliveryRequest:
        # A message that is announced twice makes one notice.
        once = Event(id=f"{slot.id}/{slot.message_kind}", owner=event.owner)
        await self._store(once, slot.message_kind, slot.message, slot.run_id or slot.routine_id)
        return ReportDeliveryRequest(state=DELIVERY_STATE_DELIVERED, channel="notices")

    async def on_policy_rejected(self, event: Event) -> None:
        event.owner = FIRST_USER  # who operates this installation
        await self._store(event, "policy", "Not loaded: " + "; ".join(event.policy_rejected.problems), "")

    async def on_backup_failed(self, cause: str) -> None:
        once_a_day = Event(id=f"backup/{now():%F}", owner=FIRST_USER)
        await self._store(once_a_day, "backup", f"The scheduled backup failed: {cause}", "")

    async def _store(self, event: Event, kind: str, text: str, subject_id: str) -> None:
        row = {"owner": event.owner, "kind": kind, "text": text, "subject_id": subject_id}

        def store(connection: Connection) -> None:
            insert_row(connection, notices, **row, read=kind in _SHOWN_ELSEWHERE)
            if kind in _SENT_ON:
                tell(connection, event.owner, text)

        await handle_once(self._database, event, store)
