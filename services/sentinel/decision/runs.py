"""What Sentinel knows of runs. It comes from the agent service, never from a sandbox."""

from collections.abc import Iterable

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Row, insert_row, rows_of, update_row
from housekey.common.errors import HousekeyError, NotFoundError, StateError
from housekey.common.rpc.messages import to_word
from housekey.formats.labels import checked_labels
from housekey.sentinel.permissions.standings import SUSPENDED, is_suspended
from housekey.sentinel.tables import conversations, runs, standings
from housekey.v1.decisions_pb2 import RegisterAttemptRequest
from housekey.v1.vocabulary_pb2 import RunKind

# Runs of one conversation share a history and a workspace, so they share their labels too.
_RUN = (
    sa.select(
        *(each for each in runs.c if each.name != "create_time"), conversations.c.labels, standings.c.is_suspended
    )
    .select_from(runs)
    .outerjoin(standings, standings.c.owner == runs.c.owner)
    .join(conversations, (conversations.c.owner == runs.c.owner) & (conversations.c.id == runs.c.conversation_id))
    .where(runs.c.owner == sa.bindparam("owner"), runs.c.id == sa.bindparam("id"))
)


def get_run(connection: Connection, owner: str, run_id: str) -> Row:
    if not (found := connection.execute(_RUN, {"owner": owner, "id": run_id}).first()):
        raise NotFoundError(f"There is no run {run_id!r}.")
    return found


def register_attempt(connection: Connection, owner: str, request: RegisterAttemptRequest) -> None:
    kind, actions = to_word(RunKind, request.kind), sorted(set(request.actions))
    if not (kind and request.run_id and request.conversation_id):
        raise HousekeyError("An attempt needs a run, a kind and a conversation.")
    if (kind != "research" and (kind == "system") != bool(actions)) or (request.targets and kind != "system"):
        raise HousekeyError("A system run needs a list of actions, and only research may have one too.")
    if is_suspended(connection, owner):
        raise StateError(SUSPENDED)
    if not connection.execute(rows_of(conversations, owner).filter_by(id=request.conversation_id)).first():
        insert_row(connection, conversations, owner=owner, id=request.conversation_id)
    known = connection.execute(rows_of(runs, owner).where(runs.c.id == request.run_id)).first()
    if known is None:
        names = ("attempt", "conversation_id", "routine_id", "routine_name", "routine_revision", "parent_id")
        fields = {name: getattr(request, name) for name in names}
        fields |= {"sources": list(request.sources), "targets": list(request.targets)}
        insert_row(connection, runs, owner=owner, id=request.run_id, kind=kind, actions=actions, **fields)
    elif known.ended or request.attempt < known.attempt:
        raise StateError("The run has ended, or has a newer attempt.")
    else:
        update_row(connection, runs, known, attempt=request.attempt)
    add_labels(connection, get_run(connection, owner, request.run_id), request.labels)


def add_labels(connection: Connection, run: Row, labels: Iterable[str]) -> list[str]:
    joined = checked_labels([*run.labels, *labels])
    if joined != run.labels:
        is_its = (conversations.c.owner == run.owner) & (conversations.c.id == run.conversation_id)
        connection.execute(conversations.update().where(is_its).values(labels=joined))
    return joined
