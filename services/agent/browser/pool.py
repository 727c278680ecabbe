"""Each conversation's browser. It starts when it is first needed, outlasts a run, and stops when it is idle."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field

from housekey.agent.browser.process import BrowserProcess
from housekey.common.errors import HousekeyError, NotFoundError, StateError
from housekey.common.settings import Browser as Settings
from housekey.v1.browser_pb2 import DriverRequest, DriverResponse
from housekey.v1.sites_pb2 import Site

log = logging.getLogger(__name__)
type Start = Callable[[], AbstractAsyncContextManager[BrowserProcess]]
_CLOSED = "That browser has closed."


@dataclass(frozen=True)
class Place:
    """What a browser is for. Pages from elsewhere are never opened in the same one."""

    # A host of the owner's network, and a site where it is signed in.
    local_host: str = ""
    site: Site = field(default_factory=Site)

    def is_same(self, other: "Place") -> bool:
        return (self.local_host, self.site.id) == (other.local_host, other.site.id)


@dataclass(eq=False)
class Browser:
    owner: str
    # Its conversation's, or its site's if the owner has opened it to sign in.
    id: str
    place: Place
    process: asyncio.Future[BrowserProcess] = field(default_factory=asyncio.Future)
    exchanging: asyncio.Lock = field(default_factory=asyncio.Lock)
    # An attempt has it, or the owner.
    is_in_use: bool = True
    is_taken_over: bool = False
    # A parked run means to go on with its page.
    is_awaited: bool = False
    # What a run has asked the owner to do in it.
    request: str = ""
    asking_run_id: str = ""
    # It has opened a link which may let it act as the owner, or the owner has used it.
    is_personal: bool = False
    # Its run neither answers to a group nor speaks freely to the web.
    is_for_owner_alone: bool = True
    # These three are as in a BrowserState.
    page: str = ""
    entered_host: str = ""
    password_placeholder: str = ""
    idle_timer: asyncio.TimerHandle | None = None

    @property
    def is_anonymous(self) -> bool:
        return not (self.is_personal or self.place.local_host or self.place.site.id)


class BrowserPool:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # By id, the one that was used longest ago first.
        self._open: dict[str, tuple[Browser, asyncio.Task[None]]] = {}
        self._holding: set[asyncio.Task[None]] = set()

    async def claim(self, owner: str, browser_id: str, start: Start, place: Place) -> Browser:
        """For opening a page. It is in use until `release` or `stop`."""
        if browser_id in self._open:
            if (browser := self.claim_open(browser_id)).place.is_same(place):
                return browser
            self.stop(browser)
        self._require_share(owner)
        if len(self._open) >= self._settings.concurrent:
            idle = [browser for browser, _ in self._open.values() if not browser.is_in_use]
            self.stop(min(idle, key=lambda browser: (browser.is_awaited, browser.owner != owner)))
        holding = asyncio.create_task(_hold(browser := Browser(owner, browser_id, place), start))
        self._open[browser_id] = browser, holding
        self._holding.add(holding)
        holding.add_done_callback(self._holding.discard)
        # Not in the task itself, which may be cancelled before its first line.
        holding.add_done_callback(lambda _: browser.process.cancel())
        try:
            await asyncio.shield(browser.process)
        except BaseException:
            self.stop(browser)
            raise
        return browser

    def claim_open(self, browser_id: str) -> Browser:
        if (found := self._open.get(browser_id)) is None:
            raise HousekeyError("No page is open; begin with browser_open.")
        if (browser := found[0]).is_taken_over:
            raise StateError("The owner has taken over the browser. Ask them to press Done there.")
        if browser.is_in_use:
            raise StateError("Another run of this conversation is using the browser. Try again later.")
        self._require_share(browser.owner)
        self._open[browser_id], browser.is_in_use = self._open.pop(browser_id), True
        if browser.idle_timer:
            browser.idle_timer.cancel()
        return browser

    def find(self, owner: str, browser_id: str) -> Browser:
        found = self._open.get(browser_id)
        if not found or found[0].owner != owner or not found[0].process.done():
            raise NotFoundError(_CLOSED)
        return found[0]

    def _require_share(self, owner: str) -> None:
        limit = self._settings.concurrent
        in_use = [browser for browser, _ in self._open.values() if browser.is_in_use]
        # One is left for the others.
        if len(in_use) >= limit or sum(each.owner == owner for each in in_use) >= max(limit - 1, 1):
            raise StateError("All browsers are in use by other tasks; try again later.")

    @asynccontextmanager
    async def driver(self, browser: Browser) -> AsyncIterator[BrowserProcess]:
        """After an exchange that broke off, its next answer could belong to any request, so it is not used again."""
        async with browser.exchanging:
            self.require_open(browser)
            try:
                yield browser.process.result()
            except BaseException:
                self.stop(browser)
                raise

    async def ask(self, browser: Browser, request: DriverRequest) -> DriverResponse:
        """For a request that has one answer."""
        async with self.driver(browser) as driver:
            await driver.send(request)
            return await driver.receive()

    def is_open(self, browser: Browser) -> bool:
        """Its conversation may have another by now."""
        return (found := self._open.get(browser.id)) is not None and found[0] is browser

    def require_open(self, browser: Browser) -> None:
        if not self.is_open(browser):
            raise StateError(_CLOSED)

    def release(self, browser: Browser, is_awaited: bool = False) -> None:
        browser.is_in_use, browser.is_awaited = False, is_awaited
        seconds = self._settings.parked_seconds if is_awaited else self._settings.idle_seconds
        browser.idle_timer = asyncio.get_running_loop().call_later(seconds, self.stop, browser)

    def stop(self, browser: Browser) -> None:
        if browser.idle_timer:
            browser.idle_timer.cancel()
        if self.is_open(browser):
            self._open.pop(browser.id)[1].cancel()

    async def drop(self, browser_id: str) -> None:
        if found := self._open.get(browser_id):
            self.stop(found[0])
            await asyncio.wait([found[1]])

    async def drop_all_of(self, owner: str) -> None:
        await asyncio.gather(*[self.drop(each.id) for each, _ in self._open.values() if each.owner == owner])

    async def close(self) -> None:
        """One that is stopping already is not cancelled again, which would cut its cleanup short."""
        for browser, _ in list(self._open.values()):
            self.stop(browser)
        await asyncio.gather(*self._holding, return_exceptions=True)


async def _hold(browser: Browser, start: Start) -> None:
    try:
        async with start() as process:
            browser.process.set_result(process)
            await asyncio.Future()
    except Exception as error:
        if not isinstance(error, HousekeyError):
            log.exception("A browser failed")
        with suppress(asyncio.InvalidStateError):
            browser.process.set_exception(error)
