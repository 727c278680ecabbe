"""The owner's further messages to a run that is under way, and its questions to them."""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.runs.attachments import Arrived, add_attachments
from housekey.agent.runs.journal import ENDED, add_event
from housekey.agent.tables import runs
from housekey.common.bus.outbox import emit, inbox, is_first
from housekey.common.database.engine import Row, get_row, rows_of, update_row
from housekey.common.errors import StateError
from housekey.formats.connect_requests import connect_request_in
from housekey.v1.events_pb2 import QuestionAsked

_MAX_WAITING_MESSAGES = 20
_UNDER_WAY = ("queued", "running", "parked")


def steer(connection: Connection, run: Row, message: str, files: Sequence[Arrived]) -> Row:
    if run.state in ENDED or run.kind == "exec":
        raise StateError(f"The run {run.id} has ended or is an exec, so no model would read the message.")
    if run.in_clean_room:
        raise StateError(f"All that {run.id} is told may reach the web; write to its parent, {run.parent_id}.")
    if len(run.steering) >= _MAX_WAITING_MESSAGES:
        raise StateError(f"{_MAX_WAITING_MESSAGES} messages already wait for the run's next step.")
    add_event(connection, run, message=message)
    add_attachments(connection, run, files, is_waiting=True)
    return update_row(connection, runs, run, steering=[*run.steering, message], has_news=True)


def answer_connect_requests(connection: Connection, owner: str, connector: str) -> None:
    """A parked run starts a new attempt, which gets the new account's placeholder."""
    query = rows_of(runs, owner).where(runs.c.state.in_(_UNDER_WAY), runs.c.question != "")
    for run in connection.execute(query).all():
        if not run.steering and (wanted := connect_request_in(run.question)) and wanted.is_met_by(connector):
            steer(connection, run, f"Connected {connector}.", ())


def ask_owner(connection: Connection, run: Row, question: str, is_hand_over: bool = False) -> None:
    run = get_row(connection, runs, run.owner, run.id, "run")
    if run.question or run.steering:
        raise StateError("A question is open already, or a message from the owner is about to reach you.")
    update_row(connection, runs, run, question=question)
    add_event(connection, run, question=question)
    emit(connection, run.owner, question_asked=QuestionAsked(run_id=run.id, is_hand_over=is_hand_over))


def run_to_join(connection: Connection, last: Row) -> Row | None:
    """Of those under way in its conversation: the one that waits for an answer, or else the oldest."""
    query = rows_of(runs, last.owner).filter_by(conversation_id=last.conversation_id, parent_id="")
    query = query.where(runs.c.state.in_(_UNDER_WAY)).order_by(runs.c.question == "", runs.c.position)
    return connection.execute(query.limit(1)).first()


def note_joined(connection: Connection, run: Row, request_key: str) -> None:
    is_first(connection, run.owner, f"{request_key}/{run.id}")


def joined_before(connection: Connection, owner: str, conversation_id: str, request_key: str) -> Row | None:
    was_joined = sa.exists().where(inbox.c.event_id == sa.literal(f"{request_key}/").concat(runs.c.id))
    return connection.execute(rows_of(runs, owner).filter_by(conversation_id=conversation_id).where(was_joined)).first()
