"""The tabs, and all that can keep one from answering: a dialog, a navigation, a hang or a crash."""

import asyncio
import itertools
import time
from contextlib import suppress
from typing import Any

from playwright.async_api import BrowserContext, CDPSession, Dialog, Error, Page

from housekey.agent.browser.driver.documents import Document, is_web
from housekey.agent.browser.driver.errors import ActError, DialogOpenError, StillLoadingError
from housekey.agent.browser.driver.limits import HANG_SECONDS, MAX_DIALOGS, MAX_TABS
from housekey.agent.browser.driver.notes import Notes
from housekey.agent.browser.driver.refs import Refs
from housekey.agent.browser.driver.snapshots import Snapshot
from housekey.agent.browser.driver.traffic import Traffic
from housekey.agent.browser.driver.transfers import Downloads

POLL_SECONDS = 0.02
# Before a silent page that has a request unanswered is taken to be waiting for it.
_BLOCKED_SECONDS = 2
_POP_UP_SECONDS = 1


class Tab:
    def __init__(self, number: int, page: Page, traffic: Traffic, notes: Notes) -> None:
        self.number, self.page, self._traffic, self._notes = number, page, traffic, notes
        self.refs, self._failed_url = Refs(), ""
        # What the model's next changes are counted from.
        self.shown: Snapshot | None = None
        self.dialog: Dialog | None = None
        self.dialog_origin, self.dialog_count = "", 0
        self.file_chooser: Any = None
        # Why it was closed.
        self.ending, self.has_closed_itself = "", False
        # When it last opened a window, which has no page until its first request is answered.
        self.opening_time = 0.0
        self._document: Document | None = None
        self._session = asyncio.ensure_future(self._attach())
        self._session.add_done_callback(_ignore_failure)

    async def _attach(self) -> CDPSession:
        session = await self.page.context.new_cdp_session(self.page)
        session.on("Page.frameNavigated", self._on_navigated)
        session.on(
            "Page.javascriptDialogOpening", lambda event: setattr(self, "dialog_origin", origin_of(event["url"]))
        )
        session.on("Page.fileChooserOpened", lambda event: setattr(self, "file_chooser", event))
        session.on("Page.windowOpen", self._on_window_open)
        self._traffic.watch_headers(session)
        self._preparing = asyncio.gather(
            session.send("Page.enable"),
            session.send("Network.enable", {"maxTotalBufferSize": 0, "maxPostDataSize": 1}),
            session.send("Page.setInterceptFileChooserDialog", {"enabled": True}),
            return_exceptions=True,
        )
        return session

    @property
    def url(self) -> str:
        return self._failed_url if self.page.url.startswith("chrome-error:") else self.page.url

    def _on_window_open(self, event: Any) -> None:
        if event["userGesture"]:  # any other is blocked
            self.opening_time = time.monotonic()

    def _on_navigated(self, event: Any) -> None:
        if "parentId" not in (frame := event["frame"]):
            self._failed_url = frame.get("unreachableUrl", "")
            self._document, self.dialog = None, None
            self.refs.clear()
            self._traffic.forget_replaced(self.page)

    async def send(self, method: str, parameters: dict[str, Any]) -> Any:
        async def sending() -> Any:
            return await (await self._session).send(method, parameters)

        return await self.answered(sending())

    async def answered(self, call: Any, seconds: float = HANG_SECONDS) -> Any:
        """Waits for something that needs the page's attention. The call is not withdrawn if the waiting ends."""
        answer, began = asyncio.ensure_future(call), time.monotonic()
        answer.add_done_callback(_ignore_failure)
        while not (await asyncio.wait([answer], timeout=POLL_SECONDS))[0] or self.ending:
            waited = time.monotonic() - began
            if self.ending:
                raise ActError(self.ending)
            if self.dialog:
                raise DialogOpenError
            if waited > 5 * POLL_SECONDS and self._traffic.is_navigating(self.page):
                raise StillLoadingError
            # A synchronous request stops its page, and closing the tab would lose the answer.
            if waited > _BLOCKED_SECONDS and self._traffic.unanswered(self.page):
                raise StillLoadingError
            if waited > seconds:
                await self.close(f"The page did not answer for {seconds} seconds, so its tab was closed.")
        return answer.result()

    def require_free(self) -> None:
        if self.dialog:
            raise DialogOpenError
        if self._traffic.is_navigating(self.page):
            raise StillLoadingError

    async def document(self) -> Document:
        if not self._document:
            tree = await self.send("Page.getFrameTree", {})
            self._document = await Document.enter(self.send, tree["frameTree"]["frame"]["id"])
        return self._document

    async def snapshot(self) -> Snapshot:
        for _ in range(5):
            try:
                snapshot = await Snapshot.of(await self.document())
            except Error:  # it has navigated meanwhile
                self._document = None
                await asyncio.sleep(POLL_SECONDS)
            else:
                self.dialog_count = 0
                return snapshot
        raise StillLoadingError

    async def go_back(self) -> None:
        self.require_free()
        history = await self.send("Page.getNavigationHistory", {})
        earlier = history["entries"][: history["currentIndex"]]
        if not earlier or earlier[-1]["url"] == "about:blank":
            raise ActError("This tab has no earlier page.")
        await self.send("Page.navigateToHistoryEntry", {"entryId": earlier[-1]["id"]})

    async def on_dialog(self, dialog: Dialog) -> None:
        self.dialog_count += 1
        if self.dialog_count > MAX_DIALOGS:
            await self.close(f"The page opened more than {MAX_DIALOGS} dialogs in a row, so its tab was closed.")
        elif dialog.type in ("confirm", "prompt"):
            self.dialog = dialog
        else:
            is_alert = dialog.type == "alert"
            self._notes.add(
                f'An alert said: "{dialog.message[:300]}"' if is_alert else "The page was left despite its warning."
            )
            with suppress(Error):
                await dialog.accept()

    async def close(self, ending: str) -> None:
        if not self.ending:
            self.ending = ending
            self._notes.add(ending)
            with suppress(Error, TimeoutError):
                await asyncio.wait_for(self.page.close(), HANG_SECONDS)


def origin_of(url: str) -> str:
    """Of a URL as Chromium writes it."""
    if not is_web(url):
        return ""
    scheme, _, host = url.split("/")[:3]
    return f"{scheme}//{host.rpartition('@')[2]}"


def _ignore_failure(task: asyncio.Future[Any]) -> None:
    """For a call whose caller may have stopped waiting."""
    if not task.cancelled():
        task.exception()


class Tabs:
    def __init__(self, context: BrowserContext, notes: Notes) -> None:
        self.context, self._notes = context, notes
        self.traffic, self.downloads = Traffic(context, notes), Downloads(notes)
        self._numbers = itertools.count(1)
        self._tabs: dict[Page, Tab] = {}
        # It changes only in an act, so that none lands in a tab that the model has not been told of.
        self.present: Tab | None = None
        # The latest pop-up, until an act has gone to it.
        self._arrived: Tab | None = None
        context.on("page", self._on_page)
        context.on("dialog", self._on_dialog)

    @property
    def open(self) -> list[Tab]:
        return [tab for tab in self._tabs.values() if not tab.ending]

    @property
    def is_expecting_pop_up(self) -> bool:
        return bool(self.present and time.monotonic() < self.present.opening_time + _POP_UP_SECONDS)

    def require_present(self) -> Tab:
        if not self.present or self.present.ending:
            raise ActError(f"No page is open. Use `open`{', or `tab` to go to another' if self.open else ''}.")
        return self.present

    def follow(self) -> None:
        """To a pop-up, or back from one that has closed."""
        arrived, self._arrived = self._arrived, None
        if arrived and not arrived.ending:
            self._notes.add(f"Tab {arrived.number} has opened, and is now the present one.")
            self.present = arrived
        elif self.present and self.present.has_closed_itself and self.open:
            self.present = self.open[-1]
            self.present.shown = None

    def pass_over_pop_up(self) -> None:
        """One that came between two acts."""
        arrived, self._arrived = self._arrived, None
        if arrived and not arrived.ending and arrived is not self.present:
            self._notes.add(f"Tab {arrived.number} has opened. Use `tab` to go to it.")

    async def new(self) -> Tab:
        self.present, self._arrived = self._tab_of(await self.context.new_page()), None
        return self.present

    def _tab_of(self, page: Page) -> Tab:
        if page not in self._tabs:
            self._tabs[page] = tab = Tab(next(self._numbers), page, self.traffic, self._notes)
            page.on("crash", lambda _: tab.close("The page crashed, so its tab was closed."))
            page.on("close", self._on_close)
            page.on("download", self.downloads.begin)
        return self._tabs[page]

    async def _on_page(self, page: Page) -> None:
        self._arrived = tab = self._tab_of(page)
        if self.present:
            self.present.opening_time = 0
        if len(self.open) > MAX_TABS:
            oldest = next(each for each in self.open if each is not self.present)
            # One that waits for the owner's answer is worth more than a pop-up.
            closed = tab if self.traffic.unanswered(oldest.page) else oldest
            await closed.close(f"There can be {MAX_TABS} tabs at most, so another was closed.")

    async def _on_dialog(self, dialog: Dialog) -> None:
        if dialog.page:
            await self._tab_of(dialog.page).on_dialog(dialog)
        else:
            with suppress(Error):
                await dialog.dismiss()

    def _on_close(self, page: Page) -> None:
        self.traffic.forget(page)
        if (tab := self._tabs.pop(page, None)) and not tab.ending:
            tab.ending, tab.has_closed_itself = f"Tab {tab.number} has closed.", True
            self._notes.add(tab.ending)
