import asyncio
import json
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

from housekey.chat_apps.interface import Incoming
from housekey.common.database.engine import insert_row
from housekey.common.times import now
from housekey.gateway.channels import following
from housekey.gateway.tables import channels, overheard, pairings


def test_a_routine_is_told_how_long_each_thread_has_been_quiet(open_database, monkeypatch):
    database, published = open_database("gateway"), asyncio.Queue()
    monkeypatch.setattr(following, "_MAX_KEPT", 3)

    def fill(connection):
        channel = insert_row(connection, channels, owner="ana", kind="slack")
        group = insert_row(connection, pairings, owner="ana", channel_id=channel.id, name="C1", is_followed=True)
        for number, thread in ((1, ""), (2, ""), (3, ""), (3, ""), (4, "2")):
            following.keep(group, Incoming(f"C1/{number}", "U1", "C1", "", f"Text {number}", thread=thread), connection)
        connection.execute(overheard.update().filter_by(key="C1/3").values(create_time=now() - timedelta(days=2)))

    async def publish(event, **options):
        published.put_nowait(event)

    async def report():
        await database.write("ana", fill)
        channel = SimpleNamespace(unary_unary=lambda *_, **__: publish)
        peers = SimpleNamespace(to=lambda _: channel, as_owner=partial(dict.fromkeys))
        reporting = asyncio.create_task(following.report_once_a_day(SimpleNamespace(database=database, peers=peers)))
        event = await asyncio.wait_for(published.get(), 30)
        reporting.cancel()
        return event

    event = asyncio.run(report())

    threads = json.loads(event.payload)["threads"]
    assert event.name == "group.threads"
    assert [(each["first"]["text"], each["replies"], each["quiet_hours"]) for each in threads] == [
        ("Text 3", 0, 48),
        ("Text 2", 1, 0),
    ]
