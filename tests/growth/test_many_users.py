"""Users who do nothing cost nothing, and replicas share the work. It counts statements and rows, on PostgreSQL."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from functools import cache, partial
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa

from housekey.authd.proxy.replicas import catch_up
from housekey.authd.proxy.sessions import Sessions, Stream
from housekey.authd.sites.store import Sites
from housekey.authd.vault.sealing import Secret, VaultKey
from housekey.authd.vault.store import Account, Vault
from housekey.common.database.engine import Database, new_id
from housekey.common.database.migrations import migrate
from housekey.common.settings import Limits
from housekey.common.times import now
from housekey.gateway.channels import leases, sending
from housekey.gateway.tables import channels, incoming, outgoing, pairings
from housekey.memory.tables import heads
from housekey.memory.upkeep.sweeping import sweep
from housekey.scheduler.routines import clock
from housekey.scheduler.routines.slots import editing
from housekey.scheduler.routines.specs import checked_spec
from housekey.scheduler.tables import feed_items, slots
from housekey.scheduler.upkeep import go_round
from housekey.sentinel.audit import chain
from housekey.sentinel.audit.notary import Notary
from housekey.sentinel.audit.signing import Signing
from housekey.sentinel.permissions.expiry import forget_all_old
from housekey.sentinel.tables import audit_checkpoints
from housekey.v1.proxy_pb2 import OpenProxyRequest
from housekey.v1.routines_pb2 import RoutineSpec, Schedule
from housekey.v1.vocabulary_pb2 import RUN_KIND_SYSTEM
from tests.support.queries import effort_of, recording_reads
from tests.support.servers import with_pgvector

USERS, KEEP = [f"user{number}" for number in range(60)], timedelta(days=30)


@pytest.fixture(scope="module")
def database_of(new_postgres_database, tmp_path_factory):
    """No two tests use the same rows of it."""
    url, opened = new_postgres_database(), []

    @cache
    def database_of(service):
        opened.append(
            Database(service, tmp_path_factory.mktemp("db"), with_pgvector(url) if service == "memory" else url)
        )
        migrate(opened[-1])
        return opened[-1]

    yield database_of
    for database in opened:
        database.close()


def add(database, table, rows):
    database.write_blocking("system", lambda connection: connection.execute(table.insert(), rows))


def count_reads(database, work):
    """A transaction counts too, since it begins with its owner's lock."""
    with recording_reads(database) as reads:
        asyncio.run(work)
    return len(reads)


def owners_in(database, table):
    return sorted(row.owner for row in asyncio.run(database.all(sa.select(table.c.owner))))


def test_a_plain_read_opens_no_transaction(database_of):
    database = database_of("authd")
    transaction = sa.select(sa.func.pg_current_xact_id().cast(sa.Text))

    def read_twice(connection):
        return len({connection.scalar(transaction), connection.scalar(transaction)})

    assert asyncio.run(database.look_up(read_twice)) == 2
    assert {asyncio.run(database.write("ana", read_twice)) for _ in range(6)} == {1}


def test_memorys_sweep_visits_nobody_who_has_nothing_overdue(database_of):
    add(database := database_of("memory"), heads, [{"owner": each} for each in USERS])
    assert count_reads(database, sweep(database, KEEP)) <= 2


def test_the_schedulers_round_visits_only_those_who_have_something_old(database_of):
    items = [{"owner": each, "create_time": now()} for each in USERS]
    add(database := database_of("scheduler"), feed_items, [*items, {"owner": "ana", "create_time": now() - 2 * KEEP}])
    assert count_reads(database, go_round(database, KEEP)) <= 4
    assert owners_in(database, feed_items) == sorted(USERS)


def test_two_clocks_do_not_each_go_through_a_whole_rush(database_of, monkeypatch):
    database, looks, due = database_of("scheduler"), [], now() + timedelta(hours=1)
    spec = checked_spec(RoutineSpec(name="a", schedule=Schedule(at=due.isoformat()), prompt="Work."), ZoneInfo("UTC"))
    database.write_blocking(
        "system", lambda each: [editing.add(each, user, new_id("rtn"), spec, [], now()) for user in USERS]
    )
    monkeypatch.setattr(clock, "_OWNERS_AT_ONCE", 5)
    one, other = (clock.Clock(database, print, lambda: due + timedelta(seconds=1)) for _ in range(2))
    look_at = one._look_at

    async def look_while_the_other_does_all(owner, ids):
        looks.append(owner)
        await other.tick()
        await look_at(owner, ids)

    monkeypatch.setattr(one, "_look_at", look_while_the_other_does_all)
    asyncio.run(one.tick())
    assert (len(looks), owners_in(database, slots)) == (5, sorted(USERS))


def test_sentinel_signs_and_sweeps_only_what_has_changed_and_finds_what_a_kill_left(database_of, tmp_path):
    def append(*owners):
        database.write_blocking("system", lambda each: [chain.append(each, owner, "user", {}) for owner in owners])

    notary = Notary(tmp_path, database := database_of("sentinel"))
    append(*USERS)
    database.engine.dispose()  # as a kill would, so that nothing remembers those entries
    asyncio.run((signing := Signing(database, notary)).find_unsigned())
    asyncio.run(signing.sign())
    assert owners_in(database, audit_checkpoints) == sorted(USERS)

    assert count_reads(database, signing.find_unsigned()) == 1
    assert count_reads(database, signing.sign()) == 0
    assert count_reads(database, forget_all_old(database, KEEP)) == 1
    append("ana")
    assert count_reads(database, signing.sign()) < 10
    assert owners_in(database, audit_checkpoints) == sorted([*USERS, "ana"])


def test_authd_watches_all_channels_streams_with_two_queries_and_closes_a_removed_ones(database_of):
    async def scenario(database):
        sessions, vault, aborted = Sessions(database, Limits()), Vault(database, VaultKey([bytes(32)])), []
        account, sites = Account("telegram", "channel"), Sites(database, vault)
        for user in USERS[:5]:
            row = await vault.store(user, account, "token", Secret(b"made-up"), {})
            opening = OpenProxyRequest(run_id=user, attempt=1, conversation_id=user, kind=RUN_KIND_SYSTEM)
            session = await sessions.admit((await sessions.register(user, opening, [account], []))[0].encode())
            session.streams.add(Stream(partial(aborted.append, user), account, ()))

        with recording_reads(database) as reads:
            await catch_up(sessions, vault, sites)
        assert (len(reads), aborted) == (2, [])
        await vault.erase(row)
        await catch_up(sessions, vault, sites)
        assert aborted == [row.owner]

    asyncio.run(scenario(database_of("authd")))


@pytest.fixture
def gateway(database_of):
    """Each user has a bot, and a chat with the first user's, which is shared."""
    database = database_of("gateway")
    bots = [{"owner": each, "id": each, "bot_id": each, "is_shared": each == USERS[0]} for each in USERS]
    add(database, channels, [each | {"kind": "telegram"} for each in bots])
    add(database, pairings, [{"owner": each, "id": each, "address": each, "channel_id": USERS[0]} for each in USERS])
    yield database
    database.write_blocking("system", lambda connection: connection.execute(channels.delete()))


def message_of(user, state, channel_id=USERS[0]):
    return {"owner": user, "pairing_id": user, "channel_id": channel_id, "state": state}


def test_gateways_come_to_hold_equal_shares_and_never_the_same_channel(gateway):
    start, held = now(), {}
    add(gateway, outgoing, [message_of(USERS[1], "sending", USERS[1]), message_of(USERS[2], "queued", USERS[2])])

    def go_round(*replicas, moment=start):
        for replica in replicas:
            rows, spare = gateway.write_blocking("system", partial(leases.claim_share, replica, moment))
            held[replica] = {row.id for row in rows}
            gateway.write_blocking("system", partial(leases.release, replica, spare))
            assert sum(map(len, held.values())) == len(set().union(*held.values()))
        return [len(held[replica]) for replica in sorted(held)]

    assert [go_round("a"), go_round("a"), go_round("b", "c")] == [[leases.MOVED_AT_ONCE], [60], [60, 0, 0]]
    assert go_round("a", "b", "c") == go_round("a", "b", "c") == [20, 20, 20]
    assert held["a"] >= set(USERS[:3])

    gateway.write_blocking("system", partial(leases.leave, "c"))
    del held["c"]
    assert go_round("a", "b", moment=start + leases.LEASE / 2) == [30, 30]
    del held["b"]
    assert go_round("a", moment=start + 2 * leases.LEASE) == [60]


def test_the_look_for_work_reads_no_message_that_is_done(gateway):
    add(gateway, outgoing, [message_of(USERS[0], "sent", str(each)) for each in range(600)])
    add(gateway, incoming, [{"owner": "ana", "pairing_id": USERS[0], "channel_id": str(each)} for each in range(600)])
    gateway.write_blocking("system", lambda connection: connection.exec_driver_sql("ANALYZE incoming, outgoing"))
    with recording_reads(gateway) as reads:
        assert asyncio.run(gateway.all(leases.WITH_WORK)) == []
    assert effort_of(gateway, *reads[0]) == 0


def test_a_shared_channel_reads_its_queue_once_for_a_round_of_the_chats(gateway, monkeypatch):
    class IdleError(Exception):
        pass

    async def send(message):
        sent.append(message.owner)
        # The next one is taken back after the round has begun.
        await gateway.execute("system", outgoing.delete().where(outgoing.c.owner.in_([message.owner, USERS[1]])))

    async def stop(*_):
        raise IdleError

    add(gateway, outgoing, [message_of(user, "queued") for user in USERS])
    channel, sent = SimpleNamespace(id=USERS[0], owner=USERS[0], kind="telegram"), []
    sender = sending.Sender(SimpleNamespace(database=gateway, peers=None), channel, "", None, None)
    monkeypatch.setattr(sender, "_send", send)
    monkeypatch.setattr(sending, "wait_for_signal", stop)
    with recording_reads(gateway) as reads, suppress(IdleError):
        asyncio.run(sender.run())

    assert sent == [USERS[0], *USERS[2:]]
    assert sum("GROUP BY" in statement for statement, _ in reads) == 2
