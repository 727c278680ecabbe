"""The database's part in deleting a conversation, which a restore repeats while the service is down."""

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.files.store import WORKSPACE, mark_removed
from housekey.agent.runs.journal import ENDED, move
from housekey.agent.tables import attachments, conversations, deletions, files, messages, run_events, runs
from housekey.common.database.engine import insert_row, rows_of


def is_deleted(connection: Connection, owner: str, conversation_id: str) -> bool:
    return bool(connection.execute(rows_of(deletions, owner).filter_by(conversation_id=conversation_id)).first())


def begin_deletion(connection: Connection, owner: str, conversation_id: str) -> None:
    """From here on it is not listed and takes no run. Its clean rooms are conversations too, and go with it."""
    its_runs = rows_of(runs, owner).filter_by(conversation_id=conversation_id)
    for run in connection.execute(its_runs.where(runs.c.state.not_in(ENDED))).all():
        move(connection, run, "cancelled")
    parent_ids = its_runs.with_only_columns(runs.c.id).correlate(None)
    children = connection.execute(sa.select(runs).where(runs.c.parent_id.in_(parent_ids))).all()
    for each in {conversation_id, *(child.conversation_id for child in children if child.owner == owner)}:
        connection.execute(conversations.delete().filter_by(owner=owner, id=each))
        if not is_deleted(connection, owner, each):
            insert_row(connection, deletions, owner=owner, conversation_id=each)


def erase_rows(connection: Connection, owner: str, conversation_id: str) -> None:
    """A run stays until it is released, since only its row says that the other services must hear of its end."""
    are_its = sa.and_(runs.c.owner == owner, runs.c.conversation_id == conversation_id, runs.c.released)
    for table in (messages, run_events, attachments):
        connection.execute(table.delete().where(table.c.run_id.in_(sa.select(runs.c.id).where(are_its))))
    goes_with_it = files.c.origin.in_(("attachment", WORKSPACE))
    mark_removed(connection, owner, files.c.conversation_id == conversation_id, goes_with_it)
    connection.execute(runs.delete().where(are_its))
