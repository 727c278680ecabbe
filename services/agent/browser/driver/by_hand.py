"""Shows the owner the page, and passes on what they do there. The model learns nothing of what they type."""

import asyncio
import base64
from contextlib import suppress

from playwright.async_api import Error

from housekey.agent.browser.driver.chromium import HEIGHT, WIDTH
from housekey.agent.browser.driver.documents import Element
from housekey.agent.browser.driver.errors import ActError, DialogOpenError, StillLoadingError
from housekey.agent.browser.driver.hidden import hidden
from housekey.agent.browser.driver.keys import checked_key
from housekey.agent.browser.driver.limits import MAX_PICTURE_BYTES
from housekey.agent.browser.driver.notes import Notes
from housekey.agent.browser.driver.tabs import POLL_SECONDS, Tab, Tabs
from housekey.agent.browser.driver.targets import focused
from housekey.v1.browser_pb2 import BrowserInput, BrowserView

_PAGE_IS_BUSY = (ActError, DialogOpenError, StillLoadingError, Error)
# A code may be spread over several fields, which pass on the focus with each key.
_TYPED_KEY_BY_KEY = 20
_MIN_SIZE = 300


async def _forget_history(tab: Tab) -> None:
    """Going back would fill in an earlier page's fields again. It cannot be done while one page replaces another."""
    while not tab.ending:  # the limit on an act's time ends it
        with suppress(ActError, StillLoadingError, Error):
            await tab.send("Page.resetNavigationHistory", {})
            return
        await asyncio.sleep(POLL_SECONDS)


class ByHand:
    def __init__(self, tabs: Tabs, notes: Notes) -> None:
        self._tabs, self._notes = tabs, notes
        self._is_owners_turn = False
        self._typed, self._fields = "", set[Element]()
        self._size = (WIDTH, HEIGHT)

    async def view(self) -> BrowserView:
        if self._is_owners_turn:
            self._tabs.follow()
        if not (tab := self._tabs.present) or tab.ending:
            return BrowserView()
        view = BrowserView(url=tab.url[:2000], dialog=tab.dialog.message[:500] or "?" if tab.dialog else "")
        with suppress(*_PAGE_IS_BUSY):
            tab.require_free()
            await self._fit(tab)
            taken = await tab.send("Page.captureScreenshot", {"format": "jpeg", "quality": 70})
            view.picture = picture if len(picture := base64.b64decode(taken["data"])) <= MAX_PICTURE_BYTES else b""
        return view

    async def _fit(self, tab: Tab) -> None:
        width, height = self._size
        if tab.page.viewport_size != {"width": width, "height": height}:
            await tab.answered(tab.page.set_viewport_size({"width": width, "height": height}))

    async def do(self, given: BrowserInput) -> None:
        self._is_owners_turn, kind = True, given.WhichOneof("kind")
        key = checked_key(given.key) if kind == "key" else ""
        self._tabs.follow()
        tab = self._tabs.require_present()
        if key == "Backspace":
            self._typed = self._typed[:-1]
        elif kind in ("key", "press", "back", "reload"):
            self._end_word()
        with suppress(*_PAGE_IS_BUSY):
            if not (dialog := tab.dialog):
                await self._pass_on(tab, given, key)
            elif key in ("Enter", "Escape"):
                tab.dialog = None
                await (dialog.accept(dialog.default_value) if key == "Enter" else dialog.dismiss())

    async def _pass_on(self, tab: Tab, given: BrowserInput, key: str) -> None:
        mouse, keyboard = tab.page.mouse, tab.page.keyboard
        match given.WhichOneof("kind"):
            case "move":
                await tab.answered(mouse.move(given.move.x, given.move.y))
            case "press":
                await tab.answered(mouse.down())
            case "release":
                await tab.answered(mouse.up())
            case "scroll_by":
                await tab.answered(mouse.wheel(given.scroll_by.x, given.scroll_by.y))
            case "key" if len(key) > 1:
                await tab.answered(keyboard.press(key))
            case "text" | "key":
                self._typed += (text := given.text or key)
                for piece in text if len(text) <= _TYPED_KEY_BY_KEY else [text]:
                    self._fields.add(await focused(tab))
                    await tab.answered(keyboard.type(piece) if len(piece) == 1 else keyboard.insert_text(piece))
            case "back":
                await tab.go_back()
            case "reload":  # Page.reload would send a form again, and an address with a # would only scroll
                await tab.send("Page.navigate", {"url": tab.url.partition("#")[0]})
            case "size":
                self._size = (min(max(given.size.x, _MIN_SIZE), WIDTH), min(max(given.size.y, _MIN_SIZE), HEIGHT))
                await self._fit(tab)

    def _end_word(self) -> None:
        hidden.add(self._typed)
        self._typed = ""

    async def hand_back(self, domain: str) -> None:
        self._end_word()
        self._is_owners_turn, self._size = False, (WIDTH, HEIGHT)
        for tab in self._tabs.open:
            tab.shown, dialog, tab.dialog = None, tab.dialog, None
            with suppress(*_PAGE_IS_BUSY):
                if dialog:
                    await dialog.dismiss()
                await tab.send("Page.stopLoading", {})
                await self._fit(tab)
        for tab in self._tabs.open if self._fields else ():
            await _forget_history(tab)
        while self._fields:
            try:
                hidden.add(await self._fields.pop().call("erase"))
            except (ActError, Error):
                """It has gone with its page."""
        # The owner may have signed in through another site, whose session the agent was never given.
        for cookie in await self._tabs.context.cookies() if domain else ():
            if not f".{cookie['domain']}".endswith(f".{domain}"):
                await self._tabs.context.clear_cookies(domain=cookie["domain"])
        self._notes.take()
