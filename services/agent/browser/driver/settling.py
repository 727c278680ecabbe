"""Waits until a page has done what an act made it do."""

import asyncio
import time
from collections.abc import Callable

from playwright.async_api import Error

from housekey.agent.browser.driver.errors import ActError, DialogOpenError, StillLoadingError
from housekey.agent.browser.driver.limits import CHANGING_SECONDS, READING_SECONDS
from housekey.agent.browser.driver.tabs import POLL_SECONDS, Tab, Tabs


async def until(is_so: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not is_so() and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(POLL_SECONDS)


async def _state_of(tab: Tab) -> tuple[object, int, bool] | None:
    """Its document, how often that has changed, and whether it has loaded. None between two documents."""
    try:
        document = await tab.document()
        progress = await document.call("progress")
    except (Error, StillLoadingError):
        return None
    except ActError:
        if tab.has_closed_itself:
            return None
        raise
    return document, progress["changeCount"], progress["isLoaded"]


async def settle(tabs: Tabs, since: float, seconds: float, quiet_seconds: float) -> None:
    """Until the requests since then are answered and the page has been still for a moment, or the time is up."""
    last, traffic = None, tabs.traffic
    began = answer_time = read_time = time.monotonic()
    while True:
        await asyncio.sleep(quiet_seconds if last else POLL_SECONDS)
        tabs.follow()
        tab, now = tabs.require_present(), time.monotonic()
        if tab.dialog:
            raise DialogOpenError
        may_read = now < answer_time + READING_SECONDS
        if traffic.unanswered(tab.page, since) or traffic.is_navigating(tab.page) or tabs.is_expecting_pop_up:
            last, answer_time, read_time = None, now, now
        elif may_read and traffic.is_reading(tab.page, since):
            last, read_time = None, now
        else:
            state = await _state_of(tab)
            is_still = state == last or now > read_time + quiet_seconds + CHANGING_SECONDS
            if state and last and is_still and (state[2] or not may_read):
                break
            last = state
        if now > began + seconds:
            break
