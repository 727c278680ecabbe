"""When browsers start and stop. What is started here is only a record of that."""

import asyncio
from contextlib import asynccontextmanager, nullcontext
from functools import partial

import pytest

from housekey.agent.browser.pool import BrowserPool, Place
from housekey.common.errors import StateError
from housekey.common.settings import Browser


def test_no_owner_takes_every_browser_and_an_idle_one_makes_room_or_stops():
    running = set()

    @asynccontextmanager
    async def start(name):
        running.add(name)
        try:
            yield name
        finally:
            running.remove(name)

    async def use():
        pool = BrowserPool(Browser(concurrent=3, idle_seconds=3600))

        def claim(owner, name, pool=pool):
            return pool.claim(owner, name, partial(start, name), Place())

        first, _ = await claim("ana", "a1"), await claim("ana", "a2")
        with pytest.raises(StateError, match="in use by other tasks"):
            await claim("ana", "a3")
        for browser in (await claim("ben", "b1"), first):
            pool.release(browser)
        assert await claim("ana", "a1") is first
        pool.release(first)
        await claim("ana", "a3")
        assert running == {"a2", "a3", "b1"}
        await pool.close()

        brief = BrowserPool(Browser(idle_seconds=0))
        brief.release(await claim("ana", "brief", brief))
        async with asyncio.timeout(30):
            while running:  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    asyncio.run(use())


def test_a_browser_has_one_user_and_taking_it_back_counts_towards_the_share():
    async def use():
        pool = BrowserPool(Browser(concurrent=3))
        first = await pool.claim("ana", "a1", nullcontext, Place())
        with pytest.raises(StateError, match="Another run"):
            await pool.claim("ana", "a1", nullcontext, Place())
        pool.release(first)
        for name in ("a2", "a3"):
            await pool.claim("ana", name, nullcontext, Place())
        with pytest.raises(StateError, match="in use by other tasks"):
            pool.claim_open("a1")
        await pool.close()

    asyncio.run(use())


def test_a_start_that_fails_or_is_dropped_leaves_its_place_and_an_old_browser_stops_no_new_one():
    def fail():
        raise StateError("No Chromium.")

    async def use():
        pool = BrowserPool(Browser(concurrent=1))
        with pytest.raises(StateError, match="No Chromium"):
            await pool.claim("ana", "a1", fail, Place())
        claiming = asyncio.create_task(pool.claim("ana", "a1", nullcontext, Place()))
        await asyncio.sleep(0)
        await pool.drop("a1")
        assert (await asyncio.wait([claiming], timeout=30))[0]

        pool.release(old := await pool.claim("ana", "a1", nullcontext, Place()))
        pool.release(new := await pool.claim("ana", "a1", nullcontext, Place("door.home:80")))
        pool.stop(old)
        assert pool.claim_open("a1") is new is not old
        await pool.close()

    asyncio.run(use())
