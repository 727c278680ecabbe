"""Both ends of a workspace's way between a pod and the file store, with a folder for the pod."""

import asyncio
import os
import socket
from contextlib import closing
from datetime import timedelta
from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest

from housekey.agent.conversations.removal import erase_rows
from housekey.agent.files.store import WORKSPACE, FileStore, kept_files
from housekey.agent.pod.workspace import pack, unpack
from housekey.agent.runs.journal import Journal
from housekey.agent.runs.leases import LeaseLostError
from housekey.agent.sandboxes.pod_workspaces import PodWorkspaces
from housekey.agent.tables import files, runs
from housekey.common.database.engine import insert_row
from housekey.common.home import Home
from housekey.common.settings import Files, Settings
from housekey.common.tasks import cancel_and_wait


class Cluster:
    def __init__(self, database, folder):
        (home := Home(folder / "home")).create()
        service = SimpleNamespace(database=database, mesh=True, home=home, settings=Settings(files=Files(quota_mb=12)))
        self.database, self.journal, self.store = database, Journal(database), FileStore(service)
        self._folders = (folder / str(number) for number in count())

    async def turn(self, work=lambda folder: None, conversation="cnv_a", owner="ana", send=pack, **values):
        """Returns the pod's folder."""
        values |= {"owner": owner, "conversation_id": conversation, "kind": "chat", "state": "running"}
        self.run = await self.database.write(owner, lambda connection: insert_row(connection, runs, **values))
        (folder := next(self._folders)).mkdir()
        near, far = socket.socketpair()

        async def be_the_pod():
            line = await asyncio.open_connection(sock=far)
            with closing(line[1]):
                await unpack(str(folder), line)
                await line[0].readline()
                await send(str(folder), line)

        pod = asyncio.create_task(be_the_pod())
        try:
            async with PodWorkspaces(self.journal, self.store).lent(self.run, near) as self.losses:
                work(folder)
        finally:
            await cancel_and_wait(pod)
        return folder

    async def stored(self):
        return await self.database.all(files.select().where(files.c.state != "removed").order_by(files.c.position))

    async def told(self):
        return "".join(
            [each.progress async for each in self.journal.events(self.run.owner, self.run.id, 0, follow=False)]
        )


@pytest.fixture
def cluster(open_database, tmp_path):
    return Cluster(open_database("agent"), tmp_path)


def writing(content):
    return lambda folder: (folder / "note").write_bytes(content)


def test_a_workspace_comes_back_as_it_was_to_its_own_conversation_and_is_stored_only_when_it_changed(cluster):
    content = os.urandom(1_200_000)

    def work(folder):
        (folder / ".local").mkdir()
        (folder / ".local/tool").touch(0o755)
        (folder / "--odd\nname").write_bytes(content)
        (folder / "link").symlink_to("/nowhere")

    async def check():
        await cluster.turn()
        assert await cluster.stored() == []
        await cluster.turn(work)
        (first,) = await cluster.stored()
        again = await cluster.turn()
        assert (again / "--odd\nname").read_bytes() == content
        assert (os.readlink(again / "link"), os.access(again / ".local/tool", os.X_OK)) == ("/nowhere", True)
        (second,) = await cluster.stored()
        assert (second.id, second.arrival_time > first.arrival_time) == (first.id, True)
        assert os.listdir(await cluster.turn(conversation="cnv_b")) == os.listdir(await cluster.turn(owner="ben")) == []
        assert await cluster.database.all(kept_files("ana")) == []

        await cluster.turn(lambda folder: (folder / "link").unlink())
        assert sorted(os.listdir(await cluster.turn())) == ["--odd\nname", ".local"]
        assert len(await cluster.database.all(files.select())) == 1

    asyncio.run(check())


def test_a_pod_that_sends_no_whole_archive_leaves_the_last_one_and_the_owner_is_told(cluster):
    causes = {b"": "did not send it", b"-1 nonsense\n": "did not send it"}
    causes |= {b"2000000000 %064d\n" % 0: "larger than the 3 MiB", b"9 %064d\nshort" % 0: "cut short"}

    async def send(said, _folder, line):
        line[1].write(said)
        if said.endswith(b"short"):
            await line[0].readline()

    async def check():
        await cluster.turn(writing(b"first"))
        for said, cause in causes.items():
            await cluster.turn(writing(b"second"), send=partial(send, said))
            assert cause in await cluster.told()
            assert cause in cluster.losses[0]
        assert (await cluster.turn() / "note").read_bytes() == b"first"

    asyncio.run(check())


def test_a_stopped_run_keeps_its_files_but_a_worker_that_lost_the_run_stores_nothing(cluster):
    def be_stopped(folder):
        writing(b"first")(folder)
        raise asyncio.CancelledError

    def lose_it(folder):
        writing(b"second")(folder)
        cluster.journal.leases.held.add(cluster.run.id)  # while its row names no such worker

    async def check():
        with pytest.raises(asyncio.CancelledError):
            await cluster.turn(be_stopped)
        with pytest.raises(LeaseLostError):
            await cluster.turn(lose_it)
        assert (await cluster.turn() / "note").read_bytes() == b"first"

    asyncio.run(check())


def test_one_that_is_removed_during_a_turn_is_stored_again_but_not_one_of_a_passing_run_that_has_ended(cluster):
    def meanwhile(change):
        return lambda folder: cluster.database.write_blocking("ana", lambda connection: connection.execute(change))

    def be_cancelled(folder):
        writing(b"passing")(folder)
        meanwhile(runs.update().values(state="cancelled"))(folder)

    async def check():
        await cluster.turn(writing(b"first"))
        await cluster.turn(meanwhile(files.update().values(state="removed")))
        assert (await cluster.turn() / "note").read_bytes() == b"first"
        await cluster.turn(be_cancelled, "cnv_b", is_passing=True)
        assert [each.conversation_id for each in await cluster.stored()] == ["cnv_a"]

    asyncio.run(check())


def test_a_workspace_goes_for_want_of_room_with_its_conversation_with_its_owner_and_with_time(cluster):
    async def left():
        return [each.conversation_id for each in await cluster.stored()]

    async def check():
        for owner, name in (("ben", "b"), ("cy", "c"), ("ana", "1"), ("ana", "2"), ("ana", "1"), ("ana", "3")):
            await cluster.turn(writing(bytes(1_100_000)), name, owner)
        assert sorted(await left()) == ["1", "3", "b", "c"]
        await cluster.database.write("ana", lambda connection: erase_rows(connection, "ana", "1"))
        await cluster.store.remove("ben")
        await cluster.store.give_up(WORKSPACE, timedelta(days=1))
        assert await left() == ["c", "3"]
        await cluster.store.give_up(WORKSPACE, timedelta())
        assert await left() == []

    asyncio.run(check())
