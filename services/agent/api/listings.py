"""Runs and transcripts, as a client shows them."""

from collections.abc import Sequence
from datetime import UTC

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.tables import run_events, runs
from housekey.common.database.engine import Query, Row
from housekey.common.errors import HousekeyError, NotFoundError
from housekey.common.rpc.messages import storable, to_word
from housekey.v1.runs_pb2 import ListRunsRequest, RunEvent, RunState, RunTranscript
from housekey.v1.vocabulary_pb2 import RunKind

_MAX_TRANSCRIPTS, _MAX_EVENTS = 50, 2000
# A reply is stored in up to 20 pieces a second.
_MAX_ROWS = 100_000
_MAX_TOOL_TEXT, _MAX_REPLY = 4000, 200_000
# The owner as an expression, so that the database does not prefer that column's index.
_owner = runs.c.owner.concat("")
_LATEST_EVENTS = (
    sa.select(run_events.c.position, run_events.c.create_time, run_events.c.payload)
    .where(run_events.c.run_id == sa.bindparam("run_id"))
    .order_by(run_events.c.position.desc())
    .limit(_MAX_ROWS + 1)
    .execution_options(yield_per=500)
)


def runs_like(owner: str, request: ListRunsRequest) -> Query:
    query = sa.select(runs).where(runs.c.kind == to_word(RunKind, request.kind)) if request.kind else sa.select(runs)
    if request.states:
        query = query.where(runs.c.state.in_({to_word(RunState, each) for each in request.states}))
    for name in ("routine_id", "parent_id"):
        if wanted := storable(getattr(request, name)):
            query = query.where(runs.c[name] == wanted)
    if request.HasField("start_time"):
        query = query.where(runs.c.create_time >= request.start_time.ToDatetime(UTC))
    if request.HasField("end_time"):
        query = query.where(runs.c.create_time < request.end_time.ToDatetime(UTC))
    if conversation_id := storable(request.conversation_id):
        return query.where(_owner == owner, runs.c.conversation_id == conversation_id, runs.c.parent_id == "")
    return query.where(runs.c.owner == owner)


def transcripts_of(owner: str, run_ids: Sequence[str], connection: Connection) -> list[RunTranscript]:
    if len(run_ids) > _MAX_TRANSCRIPTS:
        raise HousekeyError(f"At most {_MAX_TRANSCRIPTS} transcripts can be read at once.")
    own = set(connection.scalars(sa.select(runs.c.id).where(_owner == owner, runs.c.id.in_(map(storable, run_ids)))))
    if unknown := [run_id for run_id in run_ids if run_id not in own]:
        raise NotFoundError(f"There is no run {unknown[0][:100]!r}.")
    return [_transcript(connection, run_id) for run_id in run_ids]


def _transcript(connection: Connection, run_id: str) -> RunTranscript:
    transcript = RunTranscript(run_id=run_id)
    # Latest first. A stretch of text is its last event, with all of its pieces.
    found: list[tuple[Row, RunEvent, list[str]]] = []
    with connection.execute(_LATEST_EVENTS, {"run_id": run_id}) as rows:
        for count, row in enumerate(rows):
            event = RunEvent.FromString(row.payload)
            goes_on = found and event.HasField("text") and found[-1][1].HasField("text")
            if count == _MAX_ROWS or (len(found) == _MAX_EVENTS and not goes_on):
                transcript.partial = True
                break
            if goes_on:
                found[-1][2].append(event.text)
            elif not event.withdrawn_from:
                found.append((row, event, [event.text]))
    for row, event, pieces in reversed(found):
        if event.HasField("text"):
            event.text = _cut("".join(reversed(pieces)), _MAX_REPLY)
        elif event.HasField("tool_call"):
            event.tool_call.arguments = _cut(event.tool_call.arguments, _MAX_TOOL_TEXT)
        elif event.HasField("tool_result"):
            event.tool_result.output = _cut(event.tool_result.output, _MAX_TOOL_TEXT)
        event.sequence = row.position
        event.create_time.FromDatetime(row.create_time)
        transcript.events.append(event)
    return transcript


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n(and {len(text) - limit:,} more characters)"
