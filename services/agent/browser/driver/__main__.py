"""Answers the agent service's requests, one at a time. Its arguments are the proxy, and where Chromium may be."""

import asyncio
import os
import sys

from playwright.async_api import Error, async_playwright

from housekey.agent.browser.driver.chromium import Chromium
from housekey.agent.browser.driver.pipe import read_request, write_response
from housekey.agent.browser.driver.session import Session


async def _serve(proxy: str, program: str) -> None:
    async with async_playwright() as playwright:
        session = Session(Chromium(playwright, program, proxy))
        await session.start()
        while (request := await asyncio.to_thread(read_request)) is not None:
            async for response in session.answer(request):
                await asyncio.to_thread(write_response, response)


if not (found := next(filter(os.path.exists, sys.argv[2:]), None)):
    sys.exit("its image has no Chromium")
try:
    asyncio.run(_serve(sys.argv[1], found))
except Error as error:
    # The rest is Chromium's log.
    cause = error.message.partition("\n")[0][:150]
    sys.exit(f"Chromium could not start, perhaps within sandbox.memory_mb or sandbox.processes: {cause}")
