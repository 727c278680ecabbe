"""The browser as a bubblewrap sandbox gets it: this machine's Chromium, and Playwright, fetched on first use."""

import asyncio
from importlib.util import find_spec
from pathlib import Path

from housekey.agent.sandboxes.backend import Mount, Progress
from housekey.agent.sandboxes.browser_setup import BROWSER_LIBRARIES, CHROMIUM_PATHS
from housekey.agent.sandboxes.host_libraries import fetch_libraries, libraries_folder
from housekey.common.errors import StateError

_NO_CHROMIUM = (
    "Chromium is missing; install it with `sudo apt-get install chromium` or its like, "
    "or on Ubuntu, whose snap cannot run in a sandbox, install Google Chrome"
)
_PLAYWRIGHT = ("browser", "Playwright")


def _chromium() -> Path | None:
    return next(filter(Path.exists, map(Path, CHROMIUM_PATHS)), None)


def _libraries() -> Path:
    return libraries_folder(*_PLAYWRIGHT)


def what_is_missing() -> str:
    return "" if _chromium() else _NO_CHROMIUM


async def prepare(progress: Progress) -> None:
    if missing := what_is_missing():
        raise StateError(f"{missing}.")
    if not (find_spec("playwright") or _libraries().exists()):
        await progress("Fetching Playwright for the browser, once")
        await asyncio.to_thread(fetch_libraries, *_PLAYWRIGHT, _libraries())


def browser_mounts() -> list[Mount]:
    mounts = [Mount(_libraries(), BROWSER_LIBRARIES)] if _libraries().exists() else []
    if (chromium := _chromium()) and not chromium.is_relative_to("/usr"):
        mounts.append(Mount(chromium.parent, str(chromium.parent)))
    return mounts
