"""Puts messages in the queue, in the transaction of whatever caused them."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.chat_apps.interface import Span
from housekey.chat_apps.kinds import app_of
from housekey.common.database.engine import Row, insert_row, rows_of
from housekey.gateway.tables import chats, outgoing, pairings

MAX_CHARACTERS = 30_000
QUEUED = "housekey.queued"


def note_work(connection: Connection, *channel_ids: str) -> None:
    """These channels wake once the transaction has ended."""
    connection.info.setdefault(QUEUED, set()).update(channel_ids)


def private_pairing(connection: Connection, owner: str, kind: str = "") -> Row | None:
    """That of this kind, or with no kind the preferred one."""
    query = rows_of(pairings, owner).where(~pairings.c.is_group, ~pairings.c.held)
    query = query.where(pairings.c.kind == kind) if kind else query
    return connection.execute(query.order_by(pairings.c.is_preferred.desc(), pairings.c.position)).first()


def queue(connection: Connection, pairing: Row, spans: Sequence[Span], **values: Any) -> None:
    from housekey.chat_apps.formatting import split

    parts = split(spans, app_of(pairing.kind).MAX_LENGTH) or [[("(There is nothing to say.)", "")]]
    names = {"owner": pairing.owner, "channel_id": pairing.channel_id, "pairing_id": pairing.id}
    insert_row(connection, outgoing, state="queued", parts=parts, **names, **values)
    note_work(connection, pairing.channel_id)


def say(connection: Connection, pairing: Row, markdown: str, **values: Any) -> None:
    from housekey.chat_apps.formatting import from_markdown

    spans = from_markdown(markdown[:MAX_CHARACTERS])
    if len(markdown) > MAX_CHARACTERS:
        spans.append(("\n\nIt is cut here. The console and `housekey runs show` have all of it.", "i"))
    queue(connection, pairing, spans, **values)


def tell(connection: Connection, owner: str, text: str) -> None:
    """In the chat that they prefer, if they have any."""
    if pairing := private_pairing(connection, owner):
        queue(connection, pairing, [(text[:MAX_CHARACTERS], "")])


def is_chat(pairing_id: str, thread: str) -> sa.ColumnElement[bool]:
    return (chats.c.pairing_id == pairing_id) & (chats.c.thread == thread)


def update_chat(connection: Connection, pairing: Row, thread: str, **values: Any) -> None:
    if not connection.execute(chats.update().where(is_chat(pairing.id, thread)).values(values)).rowcount:
        insert_row(connection, chats, owner=pairing.owner, pairing_id=pairing.id, thread=thread, **values)
