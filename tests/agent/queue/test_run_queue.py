"""The queue on both databases. tests/scenarios/test_sharing_places.py has it in a whole Housekey."""

import asyncio

import pytest
import sqlalchemy as sa

from housekey.agent.queue import due_runs
from housekey.agent.runs.dispatcher import AWAITING_RELEASE
from housekey.agent.tables import runs
from tests.support.queries import effort_of, recording_reads
from tests.support.queues import Replica, add_runs

ROUTINE = {"kind": "routine", "routine_id": "rtn_a"}


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    return request.getfixturevalue("new_postgres_database")() if request.param == "postgresql" else ""


@pytest.mark.parametrize("has_statistics", [False, True])
def test_a_long_queue_hides_nobody_and_is_not_read(url, tmp_path, has_statistics):
    async def scenario():
        async with Replica(tmp_path, url, places=3) as replica:
            database, queue = replica.database, replica.queue
            add_runs(database, "ana", 5000, "cnv_old", state="succeeded", released=True)
            (oldest,) = add_runs(database, "ana", 1, "cnv_old", **ROUTINE)
            add_runs(database, "ana", 10_000, **ROUTINE)
            (own_chat,), (others,) = add_runs(database, "ana"), add_runs(database, "ben", **ROUTINE)
            if has_statistics:
                database.write_blocking("ana", lambda connection: connection.exec_driver_sql("ANALYZE"))

            with recording_reads(database) as reads:
                await queue.fill()
                assert len(await database.read(due_runs.unexplained)) == due_runs.UNEXPLAINED_AT_ONCE
                await replica.journal.leases.lapsed()
            assert not [statement for statement, _ in reads if "prompt" in statement]
            with recording_reads(database) as more:
                await database.all(AWAITING_RELEASE.params(after=0))

            assert list(replica.working) == [own_chat, others, oldest]
            assert [read for read in (*reads, *more) if effort_of(database, *read) > 1500] == []

    asyncio.run(scenario())


def rows_read_in_a_look(connection):
    read = sa.text("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'runs'")
    before = connection.scalar(read)
    due_runs.first_in_line({"routine": "user0001"}, 2, connection)
    due_runs.unexplained(connection)
    return connection.scalar(read) - before


def test_a_rush_of_many_owners_is_served_in_a_circle_and_not_read(url, tmp_path):
    async def scenario():
        async with Replica(tmp_path, url, places=3) as replica:
            database, queue, owners = replica.database, replica.queue, [f"user{each:04}" for each in range(2000)]
            rows = [{"owner": each, "conversation_id": each, "state": "queued"} | ROUTINE for each in owners]
            database.write_blocking("system", lambda connection: connection.execute(runs.insert(), rows))

            with recording_reads(database) as reads:
                await queue.fill()
                await queue.review()
                await queue.review()
            assert len(reads) < 200
            assert not database.is_postgres or await database.read(rows_read_in_a_look) < 1000

            with recording_reads(database) as reads:
                await queue.fill()
            assert not [each for each, _ in reads if "routine_id <>" in each], "only a chat could start"
            (chat,) = add_runs(database, owners[-1])
            await queue.fill()
            assert chat in replica.working
            # Those who come again at once do not keep the rest from their turns.
            served = []
            while len(served) < due_runs.OWNERS_AT_ONCE + 10:
                run = next(run for run, _ in replica.working.values() if run.routine_id)
                served.append(run.owner)
                add_runs(database, run.owner, **ROUTINE)
                await replica.finish(run.id)
                await queue.fill()
            assert served == owners[: len(served)]

    asyncio.run(scenario())


def test_a_conversation_keeps_its_order_and_its_long_queue_holds_up_no_other(url, tmp_path):
    async def scenario():
        async with Replica(tmp_path, url, places=10) as replica:
            (first,) = add_runs(replica.database, "ana", 1, "cnv_a", **ROUTINE)
            second, *_ = add_runs(replica.database, "ana", 1000, "cnv_a")
            (resumed,) = add_runs(replica.database, "ana", state="parked", has_news=True)
            add_runs(replica.database, "ana", state="parked")

            await replica.queue.fill()
            assert set(replica.working) == {first, resumed}
            await replica.finish(first)
            await replica.queue.fill()
            assert set(replica.working) == {second, resumed}

    asyncio.run(scenario())


def test_a_wait_is_told_once_and_not_at_first_sight(url, tmp_path):
    async def scenario():
        async with Replica(tmp_path, url, places=2) as replica:
            queue, journal = replica.queue, replica.journal

            async def after_a_review(run_id):
                await queue.fill()
                await queue.review()
                told = [event.wait.text async for event in journal.events("ben", run_id, 0, follow=False)]
                return (await journal.get("ben", run_id)).wait_reason, len(told)

            running, waiting = queue.join("ana"), queue.join("ana")
            await queue.fill()
            first, second = add_runs(replica.database, "ben", 2, "cnv_b", **ROUTINE)

            assert await after_a_review(first) == ("", 0)
            assert [await after_a_review(first) for _ in range(3)] == [("kept-for-chat", 1)] * 3
            assert await after_a_review(second) == ("conversation", 1)
            assert (await running.first_reason(), await waiting.first_reason()) == ("", "share")

            await journal.move(await journal.get("ben", first), "cancelled")
            assert await after_a_review(first) == ("", 2)
            assert await after_a_review(second) == ("kept-for-chat", 2)
            add_runs(replica.database, "cy")
            assert await after_a_review(second) == ("no-place", 2)

    asyncio.run(scenario())


def test_an_exec_gets_its_place_even_if_a_run_cannot_be_claimed(tmp_path):
    async def scenario():
        async with Replica(tmp_path, "", places=10) as replica:
            add_runs(replica.database, "ana")
            refusal = "CREATE TRIGGER no_room BEFORE UPDATE ON runs BEGIN SELECT RAISE(ABORT, 'no room'); END"
            replica.database.write_blocking("ana", lambda connection: connection.exec_driver_sql(refusal))
            ticket = replica.queue.join("ana")

            with pytest.raises(sa.exc.DBAPIError):
                await replica.queue.fill()

            assert ticket.has_place.is_set()

    asyncio.run(scenario())


def test_replicas_share_out_the_runs_and_one_that_drains_takes_only_execs(new_postgres_database, tmp_path):
    async def scenario(url):
        async with Replica(tmp_path / "a", url, places=4) as one, Replica(tmp_path / "b", url, places=4) as other:
            add_runs(one.database, "ana", 5, "cnv_a", **ROUTINE)
            add_runs(one.database, "ana", 20, **ROUTINE)
            await asyncio.gather(one.queue.fill(), other.queue.fill())
            started = [run for replica in (one, other) for run, _ in replica.working.values()]
            assert len({run.conversation_id for run in started}) == len(started) == 4
            assert len(await one.database.all(sa.select(runs.c.id).where(runs.c.worker != ""))) == 4

            one.queue.drain()
            (bens,), ticket = add_runs(one.database, "ben", **ROUTINE), one.queue.join("cy")
            await one.queue.fill()
            await other.queue.fill()
            assert (bens in other.working, ticket.has_place.is_set()) == (True, True)

    asyncio.run(scenario(new_postgres_database()))
