"""Takes forgotten words out of transcripts, and leaves the rest fit to read and to continue."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.tables import TRANSCRIPT_TABLES, messages, run_events, runs
from housekey.common.database import Database, Row, rows_of
from housekey.common.erasure import purge
from housekey.common.errors import HousekeyError
from housekey.common.phrases import Phrases
from housekey.v1.runs_pb2 import RunEvent

MARK = "[forgotten]"
_MAX_TEXTS = 1000
# As briefing.py writes it.
_RECORD_LINE = re.compile(r"^\[(mem_\w+)\] \(.*", re.MULTILINE)
# In a message, all but what lies under these keys is its frame, which must stay as it is.
_SAID = ("content", "args", "provider_details")

type _Change = tuple[sa.Table, Row, dict[str, Any]]


class Scrubber:
    def __init__(self, texts: Sequence[str], memory_ids: Sequence[str]) -> None:
        if len(texts) > _MAX_TEXTS:
            raise HousekeyError(f"At most {_MAX_TEXTS:,} texts can be scrubbed at once.")
        self._phrases, self._ids = Phrases(texts), set(memory_ids)

    def runs_to_scrub(self, owner: str, connection: Connection) -> list[str]:
        holders = {row.id if table is runs else row.run_id for table, row, _ in self._changes(connection, owner)}
        return sorted(holders)

    def apply(self, owner: str, run_id: str, connection: Connection) -> None:
        for table, row, values in list(self._changes(connection, owner, run_id)):
            connection.execute(table.update().where(table.c.position == row.position).values(values))

    def _changes(self, connection: Connection, owner: str, only_run: str = "") -> Iterator[_Change]:
        def rows(table: sa.Table, run_id: sa.Column[str]) -> Iterator[Row]:
            query = rows_of(table, owner).where(run_id == only_run) if only_run else rows_of(table, owner)
            yield from connection.execute(query.order_by(run_id, table.c.position).execution_options(yield_per=200))

        for run in rows(runs, runs.c.id):
            texts = {name: getattr(run, name) for name in ("prompt", "result", "error", "question")}
            if (clean := {name: self._text(text) for name, text in texts.items()}) != texts:
                yield runs, run, clean
        for message in rows(messages, messages.c.run_id):
            if (body := self._document(message.body, is_said=False)) != message.body:
                yield messages, message, {"body": body}
        events = ((row, RunEvent.FromString(row.payload)) for row in rows(run_events, run_events.c.run_id))
        for _, stretch in groupby(events, lambda each: (each[0].run_id, each[1].WhichOneof("kind"))):
            yield from self._events(list(stretch))

    def _events(self, stretch: list[tuple[Row, RunEvent]]) -> Iterator[_Change]:
        # A reply is stored as it streamed, so a phrase may span its pieces.
        reply = "".join(event.text for _, event in stretch)
        clean_reply = self._text(reply)
        for index, (row, event) in enumerate(stretch):
            if clean_reply != reply:
                event.text = "" if index else clean_reply
            elif event.HasField("tool_call"):
                event.tool_call.arguments = self._document(event.tool_call.arguments, is_said=True)
            elif event.HasField("tool_result"):
                event.tool_result.output = self._document(event.tool_result.output, is_said=True)
            elif (kind := event.WhichOneof("kind")) in ("question", "note", "message", "attachment"):
                setattr(event, kind, self._text(getattr(event, kind)))
            event.research_question = event.research_question and self._text(event.research_question)
            if (payload := event.SerializeToString()) != row.payload:
                yield run_events, row, {"payload": payload}

    def _text(self, text: str) -> str:
        return self._phrases.replace(
            _RECORD_LINE.sub(lambda line: MARK if line[1] in self._ids else line[0], text), MARK
        )

    def _document(self, text: str, is_said: bool) -> str:
        """JSON is decoded first, since its escapes would hide the words."""
        if not text.startswith(("{", "[")):
            return self._text(text)
        try:
            value = json.loads(text)
            clean = self._value(value, is_said)
        except (ValueError, RecursionError):
            return self._text(text)
        return text if clean == value else json.dumps(clean, ensure_ascii=False).encode(errors="replace").decode()

    def _value(self, value: Any, is_said: bool) -> Any:
        if isinstance(value, list):
            return [self._value(each, is_said) for each in value]
        if isinstance(value, dict):
            clean = {key: self._value(each, is_said or key in _SAID) for key, each in value.items()}
            # A provider refuses reasoning that no longer fits its signature.
            return clean | {"signature": None} if clean != value and not is_said and "signature" in value else clean
        return self._document(value, True) if is_said and isinstance(value, str) else value


async def scrub(database: Database, owner: str, scrubber: Scrubber, run_ids: Sequence[str]) -> None:
    for run_id in run_ids:
        await database.write(owner, partial(scrubber.apply, owner, run_id))
    # Even with nothing found, since an earlier call may have been cut off before this step.
    await purge(database, TRANSCRIPT_TABLES)
