"""What must happen in this service before an owner's rows can go."""

import asyncio

from housekey.agent.runs.attempts import Attempts
from housekey.agent.runs.dispatcher import Dispatcher
from housekey.agent.runs.journal import ENDED
from housekey.agent.tables import conversations, runs
from housekey.common.database.engine import Database, rows_of


async def stop_and_clear(database: Database, dispatcher: Dispatcher, attempts: Attempts, owner: str) -> None:
    # A run of another replica ends a moment after it is cancelled, and writes to its workspace until then.
    busy = rows_of(runs, owner).where(runs.c.state.not_in(ENDED) | (runs.c.worker != ""))
    while left := await database.all(busy):
        for run in left:
            if run.state not in ENDED:
                await dispatcher.cancel(run)
        await asyncio.sleep(0.1)
    await attempts.browsers.drop_all_of(owner)
    for conversation in await database.all(rows_of(conversations, owner)):
        await attempts.warm_pool.drop(conversation.id)
        await attempts.sandboxes.remove_workspace(conversation.id)
    await attempts.file_store.remove(owner)
    await attempts.space_store.forget_user(owner)
