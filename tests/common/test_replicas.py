"""Two replicas' parts on one PostgreSQL. tests/cluster has whole replicas."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import pytest

from housekey.agent.runs import leases
from housekey.agent.runs.journal import Journal, create_run
from housekey.agent.runs.resuming import take_away
from housekey.authd.proxy.replicas import follow_other_replicas
from housekey.authd.proxy.sessions import Sessions, Stream
from housekey.authd.sites.store import Sites
from housekey.authd.vault.sealing import Secret, VaultKey
from housekey.authd.vault.store import Account, Vault
from housekey.common.database.engine import Database
from housekey.common.database.migrations import migrate
from housekey.common.errors import RefusedError
from housekey.common.settings import Limits
from housekey.v1.decisions_pb2 import Write
from housekey.v1.proxy_pb2 import OpenProxyRequest
from housekey.v1.vocabulary_pb2 import RUN_KIND_CHAT

ACME, SEND = Account("acme", "default"), Write(action="acme.send")


@pytest.fixture
def pair(new_postgres_database, tmp_path):
    """A function from a service to two pools on its database, which migrated it at the same time."""
    url, opened = new_postgres_database(), []

    def pair(service):
        opened.extend(Database(service, tmp_path, url) for _ in range(2))
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(migrate, opened[-2:]))
        return opened[-2:]

    yield pair
    for database in opened:
        database.close()


def opening(attempt):
    return OpenProxyRequest(run_id="run_a", attempt=attempt, conversation_id="cnv_a", kind=RUN_KIND_CHAT)


def test_one_worker_holds_a_conversation_and_cannot_write_once_it_has_lost_it(pair, monkeypatch):
    async def scenario(database, other_database):
        first, second = Journal(database), Journal(other_database)
        run = await database.write("ana", lambda each: create_run(each, "ana", "", kind="chat", state="queued"))
        queue = partial(create_run, owner="ana", conversation_id=run.conversation_id, kind="chat", state="queued")
        following = await database.write("ana", queue)
        await first.leases.beat()
        assert await first.leases.claim(run)
        first.leases.held.add(run.id)
        run = await first.move(run, "running", attempt=1)
        assert [await second.leases.claim(each) for each in (run, following)] == [None, None]
        assert await second.leases.lapsed() == []

        monkeypatch.setattr(leases, "LEASE", timedelta(0))
        await first.leases.beat()
        (lapsed,) = await second.leases.lapsed()
        await second.change(lapsed, partial(take_away, run=lapsed, cause="Silent"))
        assert await second.leases.claim(run)
        with pytest.raises(leases.LeaseLostError):
            await first.move(run, "succeeded")
        assert await first.leases.no_longer_ours() == [run.id]
        await first.leases.give_up(run)
        now = await second.get("ana", run.id)
        assert (now.state, now.worker) == ("queued", second.leases.worker)

    asyncio.run(scenario(*pair("agent")))


def test_a_proxy_that_has_been_taken_over_sends_no_write_and_its_late_outcome_keeps_the_doubt(pair):
    async def scenario(*databases):
        first, second = (Sessions(each, Limits()) for each in databases)
        credential = (await second.register("ana", opening(1), [], []))[0].encode()
        stalled = await first.admit(credential)
        entry = await stalled.writes.begin(1, stalled.holder, SEND, b"")

        current = await second.admit(credential)
        assert [doubt.is_unknown for doubt in current.writes.doubts()] == [True]
        with pytest.raises(RefusedError, match="taken over"):
            await stalled.writes.begin(1, stalled.holder, SEND, b"")
        entry.note_answer(200)
        entry.end(has_left=True)
        await stalled.writes.wait()
        await current.writes.load(lost_from_attempt=2)
        assert [doubt.is_unknown for doubt in current.writes.doubts()] == [False]

        credential = (await first.register("ana", opening(2), [], []))[0].encode()
        with pytest.raises(RefusedError, match="taken over"):
            await current.writes.begin(1, current.holder, SEND, b"")
        await first.close("ana", "run_a", "", will_resume=True, attempt=1)
        assert await second.admit(credential)

    asyncio.run(scenario(*pair("authd")))


def test_what_one_proxy_is_told_holds_at_the_other(pair):
    async def scenario(*databases):
        (here, there), key = (Sessions(each, Limits()) for each in databases), VaultKey([bytes(32)])
        vault, other_vault = (Vault(each, key) for each in databases)
        session = await here.admit((await there.register("ana", opening(1), [], []))[0].encode())
        for secret in (b"old", b"new"):
            row = await other_vault.store("ana", ACME, "token", Secret(secret), {})
            assert vault.reveal((await vault.connections("ana"))[ACME]).value == secret

        following = asyncio.create_task(follow_other_replicas(here, vault, Sites(databases[0], vault)))
        aborted = asyncio.Event()
        session.streams.add(Stream(aborted.set, ACME, ()))
        await other_vault.erase(row)
        await asyncio.wait_for(aborted.wait(), 30)
        assert not session.closed.is_set()
        await there.close("ana", "run_a", "", will_resume=False, attempt=1)
        await asyncio.wait_for(session.closed.wait(), 30)
        following.cancel()

        links = await there.links("ana", "cnv_a")
        links.note_typed(["https://web.test/typed"])
        await links.save()
        assert (await (await here.links("ana", "cnv_a")).look_up("https://web.test/typed")).is_given

    asyncio.run(scenario(*pair("authd")))
