"""What is said in a group that an owner follows. It is kept for a week, as context and for routines."""

import asyncio
import json
from datetime import timedelta
from itertools import groupby
from typing import Any

import grpc
import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.chat_apps.interface import Incoming
from housekey.chat_apps.kinds import app_of
from housekey.common.database.engine import Row, insert_row, rows_of, update_row
from housekey.common.rpc.clients import ignoring
from housekey.common.service import Service
from housekey.common.times import now
from housekey.gateway.channels.outgoing import say
from housekey.gateway.tables import overheard, pairings
from housekey.v1.triggers_pb2 import PublishEventRequest
from housekey.v1.triggers_pb2_grpc import TriggerServiceStub

LIFETIME = timedelta(days=7)
_MAX_KEPT, _MAX_TEXT = 1000, 2000
_IN_CONTEXT, _MAX_THREADS, _IN_A_REPORT = 30, 40, 300
_REPORT_SECONDS = 3600


def set_followed(connection: Connection, pairing: Row, message: Incoming, is_followed: bool) -> None:
    """Only from inside the group, so that the group is told."""
    if not (pairing.is_group and app_of(pairing.kind).CAN_FOLLOW):
        return say(connection, pairing, "I can follow only a group in Slack, Discord or Matrix.", reply=message.reply)
    update_row(connection, pairings, pairing, is_followed=is_followed)
    told = f"I now read along here for `{pairing.owner}`, and keep what is said for a week. `!unfollow` ends that."
    if not is_followed:
        connection.execute(overheard.delete().filter_by(pairing_id=pairing.id))
        told = f"I no longer read along here for `{pairing.owner}`, and have erased the messages that I kept."
    # Not in a thread, where few would see it.
    return say(connection, pairing, told)


def keep(pairing: Row, message: Incoming, connection: Connection) -> None:
    theirs = sa.select(overheard.c.position).filter_by(pairing_id=pairing.id)
    is_followed = connection.scalar(sa.select(pairings.c.is_followed).filter_by(id=pairing.id))
    if not (is_followed and message.text) or connection.scalar(theirs.filter_by(key=message.key)):
        return
    # A thread has the id of the message that began it.
    thread = message.thread or message.answers or message.key.rpartition("/")[2]
    said = {"sender": message.sender_name or message.sender, "text": message.text[:_MAX_TEXT], "thread": thread}
    insert_row(connection, overheard, owner=pairing.owner, pairing_id=pairing.id, key=message.key, **said)
    oldest_kept = theirs.order_by(overheard.c.position.desc()).offset(_MAX_KEPT - 1).limit(1).scalar_subquery()
    connection.execute(overheard.delete().filter_by(pairing_id=pairing.id).where(overheard.c.position < oldest_kept))


def context_for(asked: Row, connection: Connection) -> str:
    """Those of the same thread come first."""
    query = rows_of(overheard, asked.owner).filter_by(pairing_id=asked.pairing_id).where(overheard.c.key != asked.key)
    query = query.order_by(overheard.c.thread != asked.thread, overheard.c.position.desc()).limit(_IN_CONTEXT)
    rows = sorted(connection.execute(query), key=lambda row: row.position)
    return "\n".join(f"{row.sender}: {row.text}" for row in rows)


def threads_in(rows: list[Row]) -> list[dict[str, Any]]:
    """The most recent ones."""

    def said(row: Row) -> dict[str, str]:
        return {"from": row.sender, "text": row.text[:_IN_A_REPORT]}

    threads = [list(each) for _, each in groupby(sorted(rows, key=lambda row: row.thread), lambda row: row.thread)]
    return [
        {"first": said(each[0]), "replies": len(each) - 1, "last": said(each[-1]) if each[1:] else None}
        | {"quiet_hours": (now() - each[-1].create_time) // timedelta(hours=1)}
        for each in sorted(threads, key=lambda each: each[-1].position)[-_MAX_THREADS:]
    ]


async def report_once_a_day(service: Service) -> None:
    triggers = TriggerServiceStub(service.peers.to("scheduler"))
    while True:
        # A system query: it crosses owners, and each gets only their own.
        for group in await service.database.all(sa.select(pairings).where(pairings.c.is_followed, ~pairings.c.held)):
            said = rows_of(overheard, group.owner).filter_by(pairing_id=group.id).order_by(overheard.c.position)
            if threads := threads_in(await service.database.all(said)):
                payload = json.dumps({"app": group.kind, "group": group.name, "threads": threads})
                event = PublishEventRequest(name="group.threads", payload=payload, request_id=f"{group.id}/{now():%F}")
                with ignoring(grpc.StatusCode.FAILED_PRECONDITION):  # past its rate, so the next round has it
                    await triggers.PublishEvent(event, **service.peers.as_owner(group.owner))
        await asyncio.sleep(_REPORT_SECONDS)
