"""The store by itself, in a folder, in PostgreSQL and in a real S3 server."""

import asyncio
import hashlib
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing, nullcontext
from datetime import timedelta
from functools import partial
from random import Random
from types import SimpleNamespace

import pytest

from housekey.agent.files.copying import restore_files
from housekey.agent.files.places import plain_content, sealed_content
from housekey.agent.files.store import FileStore, keep, kept_files
from housekey.agent.memory.retention import expire
from housekey.agent.runs.attachments import add_attachments, attachments_of, receiving
from housekey.agent.runs.journal import create_run
from housekey.agent.tables import file_parts, files, runs
from housekey.common.database.engine import Database
from housekey.common.database.migrations import migrate
from housekey.common.errors import HousekeyError, StateError
from housekey.common.home import Home
from housekey.common.settings import Files, Settings
from housekey.common.times import now
from housekey.formats.stored_files import PART_BYTES, safe_name, size_in_words
from housekey.v1.runs_pb2 import Attachment
from tests.support.at_rest import holders_of

CONTENT = Random(1).randbytes(2 * PART_BYTES + 5)


def store_for(home, database, **settings):
    files = Files(quota_mb=5, **settings)
    return FileStore(SimpleNamespace(database=database, mesh=None, home=home, settings=Settings(files=files)))


@pytest.fixture
def home(tmp_path):
    (home := Home(tmp_path)).create()
    return home


@pytest.fixture
def bucket(s3, monkeypatch, tmp_path):
    for name, value in {"HOME": str(tmp_path), "NO_PROXY": "*"}.items():
        monkeypatch.setenv(name, value)
    return s3.new_bucket()


@pytest.fixture(params=["folder", "database", "s3"])
def store(request, home):
    """Its `count_parts` looks where the content lies."""
    url = request.getfixturevalue("new_postgres_database")() if request.param == "database" else ""
    settings = request.getfixturevalue("bucket") if request.param == "s3" else {}
    with closing(Database("agent", home.state, url)) as database:
        migrate(database)
        store = store_for(home, database, **settings)
        store.count_parts = {
            "folder": lambda: len(list(home.state.glob("files/*"))),
            "database": lambda: asyncio.run(database.count(file_parts.select())),
            "s3": lambda: len(request.getfixturevalue("s3").keys_in(settings)),
        }[request.param]
        yield store


async def in_pieces(content, size=700_001):
    for start in range(0, len(content), size):
        yield content[start : start + size]


async def add(store, content, size=None, owner="ana", name="a.bin", pieces=None):
    async with store.receiving(
        owner, name, len(content) if size is None else size, pieces or in_pieces(content)
    ) as file:
        return await store.database.write(owner, partial(keep, arrived=file, origin="upload"))


async def read(store, file):
    return b"".join([piece async for piece in store.read(file)])


@pytest.mark.parametrize("size", [0, 1, PART_BYTES, len(CONTENT)])
def test_a_file_comes_back_as_it_was_and_leaves_nothing_when_removed(store, size):
    file = asyncio.run(add(store, CONTENT[:size]))

    assert asyncio.run(read(store, file)) == CONTENT[:size]
    assert (file.sha256, bool(store.count_parts())) == (hashlib.sha256(CONTENT[:size]).hexdigest(), bool(size))
    asyncio.run(store.remove("ben"))
    assert asyncio.run(store.database.all(kept_files("ana"))) == [file]
    asyncio.run(store.remove("ana"))
    assert (store.count_parts(), asyncio.run(store.database.all(files.select()))) == (0, [])


@pytest.mark.parametrize(
    ("extra", "cause"), [(1, "cut short after 2,097,157 of"), (-1, "more than the 2,097,156 bytes")]
)
def test_a_file_of_another_size_than_was_announced_is_not_kept(store, extra, cause):
    with pytest.raises(HousekeyError, match=cause):
        asyncio.run(add(store, CONTENT, len(CONTENT) + extra))
    asyncio.run(store.sweep())

    assert (store.count_parts(), asyncio.run(store.database.all(files.select()))) == (0, [])


def test_the_limits_are_checked_before_any_content_is_read(store):
    async def unread():
        raise AssertionError
        yield

    async def fill():
        async with store.receiving("ana", "first", len(CONTENT), in_pieces(CONTENT)):
            await add(store, CONTENT)
            with pytest.raises(StateError, match="no room for third, since an owner may keep 5 MiB"):
                await add(store, CONTENT, name="third", pieces=unread())
            await add(store, CONTENT, owner="ben")
        await add(store, CONTENT)
        for size in (-1, (1 << 30) + 1):
            with pytest.raises(HousekeyError, match="up to 1 GiB"):
                await add(store, b"", size, pieces=unread())

    asyncio.run(fill())


def test_what_arrives_after_its_owner_has_gone_is_erased_too(store):
    async def with_deletion():
        yield CONTENT[:PART_BYTES]
        await store.remove("ana")
        yield CONTENT[PART_BYTES:]

    with pytest.raises(StateError, match="given up"):
        asyncio.run(add(store, CONTENT, pieces=with_deletion()))
    asyncio.run(store.sweep())

    assert store.count_parts() == 0


def test_what_a_killed_process_was_receiving_is_swept_away(store):
    file = store.database.write_blocking("ana", partial(store.reserve, owner="ana", name="a", size_bytes=len(CONTENT)))
    store.places.put(file, 0, CONTENT[:PART_BYTES])
    for work, is_left in ((store.give_up("arriving", timedelta(days=1)), True), (store.recover(), False)):
        asyncio.run(work)
        asyncio.run(store.sweep())
        assert bool(store.count_parts()) == is_left


def test_changed_content_is_never_given_out_whole(store):
    file = asyncio.run(add(store, CONTENT))
    store.places.put(file, 0, bytes(PART_BYTES))

    with pytest.raises(StateError, match="damaged"):
        asyncio.run(read(store, file))


def test_content_is_encrypted_and_bound_to_its_file_and_its_part(store):
    first, second = (asyncio.run(add(store, CONTENT)) for _ in range(2))
    place = store.places[first.place]
    parts = [place.get(sealed_content(first), number) for number in range(2)]
    assert (len(parts[0]) > PART_BYTES, CONTENT[:32] in parts[0]) == (True, False)
    store.places.put(first, 0, CONTENT[:PART_BYTES])
    assert len({part[:12] for part in (*parts, place.get(sealed_content(first), 0))}) == 3

    place.put(sealed_content(second), 0, parts[0])
    place.put(sealed_content(first), 0, parts[1])

    assert [store.places.get(each, 0) for each in (first, second)] == [b"", b""]


@pytest.mark.parametrize("failing_call", [None, ("put", 2), ("remove", 1)])
def test_a_file_from_before_encryption_opens_throughout_and_leaves_no_plain_copy(store, failing_call, monkeypatch):
    def row():
        return asyncio.run(store.database.first(files.select()))

    file, calls = asyncio.run(add(store, CONTENT)), Counter()
    (place := store.places[file.place]).remove(sealed_content(file))
    for number in range(3):
        place.put(plain_content(file), number, CONTENT[number * PART_BYTES :][:PART_BYTES])
    asyncio.run(store.database.execute("ana", files.update().values(plain="only")))
    before, count = row(), store.count_parts()

    def until_killed(name, work, *arguments):
        calls[name] += 1
        if (name, calls[name]) == failing_call:
            raise OSError("killed")
        return work(*arguments)

    for name in ("put", "remove"):
        monkeypatch.setattr(place, name, partial(until_killed, name, getattr(place, name)))
    with pytest.raises(OSError, match="killed") if failing_call else nullcontext():
        asyncio.run(store.encrypt_older_files())
    assert asyncio.run(read(store, row())) == CONTENT
    asyncio.run(store.encrypt_older_files())

    assert [asyncio.run(read(store, each)) == CONTENT for each in (before, row())] == [True, True]
    assert (row().plain, place.get(plain_content(file), 0), store.count_parts()) == ("", b"", count)


def older_file_in(home, database, **values):
    """As it is just after the migration, and the store that has it."""
    migrate(database)
    store = store_for(home, database)
    file = asyncio.run(add(store, b"quokka"))
    asyncio.run(database.execute("ana", files.update().values(plain="only", **values)))
    (home.state / "files" / sealed_content(file).name).unlink()
    (home.state / "files" / values.get("id", file.id)).write_bytes(b"quokka")
    return store


def test_a_file_that_is_removed_before_it_is_encrypted_is_erased(local_store, home):
    asyncio.run(older_file_in(home, local_store.database).remove("ana"))

    assert not list(home.state.glob("files/*"))


def test_the_files_that_a_restore_set_aside_are_encrypted_too(local_store, home, caplog):
    for name in ("whole", "damaged"):
        (aside := Home(home.path / f"before-restore-{name}")).create()
        with closing(Database("agent", aside.state)) as database:
            older_file_in(aside, database)
    (aside.state / "agent.db").write_bytes(CONTENT)

    async def start():
        sweeping = asyncio.create_task(local_store.keep_sweeping())
        local_store.give_up = lambda *_: asyncio.sleep(0, sweeping.cancel())
        await asyncio.wait([sweeping])

    asyncio.run(start())

    whole = Home(home.path / "before-restore-whole")
    assert holders_of(whole, b"quokka") == []
    assert f"{aside.state} holds files that cannot be encrypted" in caplog.text
    with closing(Database("agent", whole.state)) as database:
        assert asyncio.run(read(store_for(whole, database), asyncio.run(database.first(files.select())))) == b"quokka"


def test_an_older_backup_that_is_half_restored_spoils_no_file_in_the_bucket(home, bucket):
    (staged := Home(home.path / "staged")).create()
    with closing(Database("agent", home.state)) as present, closing(Database("agent", staged.state)) as copy:
        migrate(present)
        file = asyncio.run(add(store := store_for(home, present, **bucket), b"quokka"))
        older_file_in(staged, copy, id=file.id)

        restore_files(home, Files(**bucket), copy, copy, present)

        rows = (file, asyncio.run(copy.first(files.select())))
        assert [asyncio.run(read(store, each)) for each in rows] == [b"quokka"] * 2


def test_a_file_still_opens_after_new_ones_go_elsewhere_and_a_failing_bucket_is_named(home, bucket):
    with closing(Database("agent", home.state)) as database:
        migrate(database)
        before, after = store_for(home, database), store_for(home, database, **bucket)
        old, new = asyncio.run(add(before, b"old")), asyncio.run(add(after, b"new"))

        assert [asyncio.run(read(after, each)) for each in (old, new)] == [b"old", b"new"]
        with pytest.raises(StateError, match="s3_bucket is no longer set"):
            asyncio.run(read(before, new))
        with pytest.raises(StateError, match=r"bucket that holds files failed .*NoSuchBucket"):
            asyncio.run(add(store_for(home, database, **bucket | {"s3_bucket": "missing"}), b"lost"))


@pytest.fixture
def local_store(home):
    with closing(Database("agent", home.state)) as database:
        migrate(database)
        yield store_for(home, database)


def test_only_so_many_files_of_one_owner_arrive_at_once(local_store):
    async def crowd():
        async with AsyncExitStack() as arriving:
            for _ in range(50):
                await arriving.enter_async_context(local_store.receiving("ana", "a", 0, in_pieces(b"")))
            with pytest.raises(StateError, match="arriving already"):
                await add(local_store, b"a")
            await add(local_store, b"b", owner="ben")
        await add(local_store, b"a")

    asyncio.run(crowd())


def test_a_place_that_fails_keeps_no_other_file_from_being_erased(local_store, home):
    stuck, _, second = (asyncio.run(add(local_store, b"a")) for _ in range(3))
    asyncio.run(local_store.database.execute("ana", files.update().filter_by(id=stuck.id).values(place="s3")))
    with pytest.raises(StateError, match="not erased yet"):
        asyncio.run(local_store.remove("ana", files.c.id != second.id))
    assert {each.stem for each in home.state.glob("files/*")} == {stuck.id, second.id}

    asyncio.run(local_store.remove("ana", files.c.id == second.id))

    assert [file.id for file in asyncio.run(local_store.database.all(files.select()))] == [stuck.id]


def test_a_place_that_hangs_holds_up_no_query(local_store, monkeypatch):
    file, is_over = asyncio.run(add(local_store, b"a")), threading.Event()
    monkeypatch.setattr(local_store.places, "get", lambda *_: b"a" * is_over.wait(30))

    async def query_meanwhile():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        reading = asyncio.create_task(read(local_store, file))
        await asyncio.sleep(0)  # the read takes its thread
        await local_store.database.all(kept_files("ben"))
        is_over.set()
        return await reading

    assert asyncio.run(query_meanwhile()) == b"a"


def test_an_attachment_expires_with_its_transcript_and_other_files_stay(local_store):
    async def attach(name, days_ago):
        def start(connection):
            add_attachments(connection, run := create_run(connection, "ana", "", state="queued"), arrived)
            ended = {"state": "succeeded", "released": True, "end_time": now() - timedelta(days=days_ago)}
            connection.execute(runs.update().filter_by(id=run.id).values(ended))

        async with receiving(local_store, "ana", [Attachment(name=name, content=b"a")]) as arrived:
            await local_store.database.write("ana", start)

    for name, days_ago in (("old", 31), ("made", 31), ("recent", 29)):
        asyncio.run(attach(name, days_ago))
    asyncio.run(local_store.database.execute("ana", files.update().filter_by(name="made").values(origin="agent")))

    asyncio.run(expire(local_store.database, timedelta(days=30)))

    assert {file.name for file in asyncio.run(local_store.database.all(kept_files("ana")))} == {"made", "recent"}


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("../../.bashrc", "bashrc"),
        ("C:\\Users\\me\\Q3 report.xlsx", "Q3 report.xlsx"),
        ("photo\u202egnp.exe", "photognp.exe"),
        ("a\r\nb\x1b[2J.txt", "a__b_[2J.txt"),
        ("Mu\u0308nchen.pdf ", "München.pdf"),
        ("..", "attachment"),
        ("é" * 500 + ".pdf", "é" * 98 + ".pdf"),
    ],
)
def test_a_name_is_one_visible_part_of_a_path(written, name):
    assert safe_name(written) == name


def test_sizes_read_as_people_write_them():
    assert list(map(size_in_words, (0, 1, 1536, 10 << 30))) == ["0 bytes", "1 byte", "1.5 KiB", "10 GiB"]


def test_attachments_get_safe_and_distinct_names(store):
    async def attach(run, names, is_waiting):
        async with receiving(store, "ana", [Attachment(name=name) for name in names]) as arrived:
            await store.database.write("ana", lambda each: add_attachments(each, run, arrived, is_waiting))
        return [each.name for each in await store.database.read(partial(attachments_of, run, is_waiting=is_waiting))]

    run = store.database.write_blocking("ana", lambda each: create_run(each, "ana", "", kind="chat", state="queued"))

    assert asyncio.run(attach(run, ["../../.bashrc", "..", "a\0b"], False)) == ["bashrc", "attachment", "a_b"]
    assert asyncio.run(attach(run, ["C:\\a\\bashrc"], True)) == ["_bashrc"]
    with pytest.raises(HousekeyError, match=r"messages that wait .* 10 attachments"):
        asyncio.run(attach(run, [""] * 10, True))
    assert len(asyncio.run(store.database.all(kept_files("ana")))) == 4
