"""The run queue on a real database, with the test in the place of the work that it starts."""

import asyncio
import shutil
from contextlib import AsyncExitStack

from housekey.agent.host.journal import Journal
from housekey.agent.host.queue.run_queue import RunQueue
from housekey.agent.tables import runs
from housekey.common.database import new_id
from housekey.common.home import Home
from housekey.common.migrations import migrate
from housekey.common.service import Frame
from housekey.common.settings import Settings
from housekey.common.tasks import cancel_and_wait


def add_runs(database, owner, count=1, conversation_id="", **values):
    """Queued chats, each in a conversation of its own, unless the values say otherwise. Returns their ids."""
    values = {"owner": owner, "kind": "chat", "state": "queued"} | values
    rows = [values | {"id": new_id("run"), "conversation_id": conversation_id or new_id("cnv")} for _ in range(count)]
    database.write_blocking(owner, lambda connection: connection.execute(runs.insert(), rows))
    return [row["id"] for row in rows]


class Replica(AsyncExitStack):
    def __init__(self, folder, url, places):
        super().__init__()
        home = Home(folder)
        self.callback(shutil.rmtree, home.create_runtime())
        settings = Settings(database={"url": url}, sandbox={"concurrent_runs": places})
        frame = Frame("agent", home, settings, self)
        self.callback(frame.database.close)
        self.push_async_callback(frame.peers.close)
        migrate(frame.database)
        self.database, self.journal, self.working = frame.database, Journal(frame.database), {}
        # As checks, the runs cannot park, so the queue needs no Sentinel.
        self.queue = RunQueue(frame, self.journal, self._start, checks=self.working)

    def _start(self, run):
        self.working[run.id] = run, (task := asyncio.create_task(asyncio.Event().wait()))
        self.push_async_callback(cancel_and_wait, task)
        return task

    async def finish(self, run_id):
        run, task = self.working.pop(run_id)
        await self.journal.move(run, "succeeded")
        await self.journal.leases.give_up(run)
        await cancel_and_wait(task)
