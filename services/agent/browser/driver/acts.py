"""Does one act, waits for what it caused, and says what came of it."""

import asyncio
import base64
import time
from contextlib import suppress
from dataclasses import dataclass, field

from playwright.async_api import Error

from housekey.agent.browser.driver import outline, pointer
from housekey.agent.browser.driver.documents import Element, ElementError
from housekey.agent.browser.driver.errors import ActError, DialogOpenError, StillLoadingError
from housekey.agent.browser.driver.keys import checked_key
from housekey.agent.browser.driver.limits import (
    LOADING_SECONDS,
    READING_SECONDS,
    RESULT_TOKENS,
    WAIT_SECONDS,
)
from housekey.agent.browser.driver.notes import Notes
from housekey.agent.browser.driver.settling import settle, until
from housekey.agent.browser.driver.signing_in import add_session, sign_in
from housekey.agent.browser.driver.snapshots import Snapshot, page_words
from housekey.agent.browser.driver.tabs import Tab, Tabs
from housekey.agent.browser.driver.targets import check, locate, ref_in, require_judged
from housekey.agent.browser.driver.transfers import Uploads, name_of
from housekey.v1.browser_pb2 import BrowserAct, BrowserTarget, DriverRequest

# The rest is for the lines around a page's own.
_PAGE_TOKENS = RESULT_TOKENS - 250
# A page that has not changed for this long has done what an act made it do at once.
_QUIET_SECONDS = 0.06
_WAIT_QUIET_SECONDS, _WAIT_POLL_SECONDS = 0.5, 0.25
_ALIVE_SECONDS = 3
_ANSWER_DIALOG = "Answer it with `dialog`."


@dataclass
class Outcome:
    lines: list[str] = field(default_factory=list)
    failed: bool = False
    file_name: str = ""
    content: bytes = b""


class Acts:
    def __init__(self, tabs: Tabs, notes: Notes, uploads: Uploads) -> None:
        self._tabs, self._traffic, self._notes, self._uploads = tabs, tabs.traffic, notes, uploads
        self._said: list[str] = []

    @property
    def _tab(self) -> Tab:
        return self._tabs.require_present()

    async def inspect(self, act: BrowserAct) -> BrowserTarget:
        return (await self._locate(act, is_hidden=True))[0]

    async def _locate(self, act: BrowserAct, is_hidden: bool = False) -> tuple[BrowserTarget, Element | None]:
        check(act)
        if act.WhichOneof("kind") in ("open", "tab") or (act.HasField("download") and not act.download):
            return await locate(self._tabs.present, act, is_hidden)
        try:
            if ref_in(act) is not None or act.HasField("press"):
                self._tab.require_free()
            return await locate(self._tab, act, is_hidden)
        except (ElementError, Error):
            raise ActError(f"{ref_in(act) or 'What had the focus'} is no longer on the page. Use `look`.") from None
        except DialogOpenError:
            raise ActError(f"A dialog is open, so nothing was done. {_ANSWER_DIALOG}") from None
        except StillLoadingError:
            raise ActError("The page is still loading, so nothing was done. Use `wait`.") from None

    async def perform(self, request: DriverRequest) -> Outcome:
        act, judged = request.act, request.judged
        await add_session(self._tabs, request.cookies, request.storage)
        target, element = await self._locate(act)
        if element or act.HasField("dialog"):
            require_judged(target, judged)
        self._said, self._traffic.has_failed = [], False
        try:
            outcome = await self._perform(request, element)
        except ElementError as error:
            raise ActError(f"{ref_in(act) or 'What had the focus'} {page_words(str(error), 1500)}.") from None
        except DialogOpenError:
            outcome = Outcome([self._dialog_line()])
        except StillLoadingError:
            outcome = Outcome([self._loading_line()])
        finally:
            self._traffic.is_acting = False
        outcome.lines[:0] = self._said
        return outcome

    async def _perform(self, request: DriverRequest, element: Element | None) -> Outcome:
        act = request.act
        match act.WhichOneof("kind"):
            case "look" | "find" | "read":
                return await self._view(act)
            case "wait":
                return await self._wait(act.wait.strip())
            case "screenshot":
                self._tab.require_free()
                if (await self._tab.snapshot()).shows_a_secret:
                    raise ActError("The page shows a password or what the owner typed, so use `look` or `read`.")
                picture = await self._tab.send("Page.captureScreenshot", {"format": "png", "optimizeForSpeed": True})
                return Outcome([self._heading()], False, "screenshot.png", base64.b64decode(picture["data"]))
            case "tab":
                return await self._switch(act.tab)
            case "download":
                return await self._download(element)
        self._tabs.pass_over_pop_up()
        began, self._traffic.is_acting = time.monotonic(), True
        # Silence from here on is the page's answer to the act, which settling looks into.
        with suppress(StillLoadingError):
            await (self._use(request, element) if element else self._move(act))
        await settle(self._tabs, began, LOADING_SECONDS, _QUIET_SECONDS)
        if act.HasField("press") and act.press.lower().endswith("tab"):
            self._said.append(f"The focus is on: {(await self.inspect(act)).control}")
        if self._tab.file_chooser:
            self._tab.file_chooser = None
            self._said.append("It asks for a file. Use `upload` with the same ref.")
        return await self._report()

    async def _use(self, request: DriverRequest, element: Element) -> None:
        tab, act, judged = self._tab, request.act, request.judged
        match act.WhichOneof("kind"):
            case "click":
                await pointer.click(tab, element)
            case "type":
                await element.call("type", act.type.text, judged.is_password)
            case "select":
                await element.call("select", act.select.text)
            case "press" if len(key := checked_key(act.press)) == 1:
                await element.call("pressCharacter", key, judged.is_password)
            case "press":
                await tab.answered(tab.page.keyboard.press(checked_key(act.press)))
            case "scroll":
                await element.call("reveal")
            case "upload":
                await self._upload(element, act.upload.text)
            case "sign_in":
                await sign_in(tab, element, act.sign_in, request.login)

    async def _move(self, act: BrowserAct) -> None:
        match act.WhichOneof("kind"):
            case "open":
                await self._open(act.open)
            case "scroll":
                self._tab.require_free()
                percent = await (await self._tab.document()).call("scroll", act.scroll)
                self._said.append(f"Scrolled to {percent}% of the way down.")
            case "back":
                await self._tab.go_back()
            case "dialog":
                if not (dialog := self._tab.dialog):
                    raise ActError("No dialog is open.")
                self._tab.dialog = None
                await (
                    dialog.accept(act.dialog.text or dialog.default_value)
                    if act.dialog.ref == "accept"
                    else dialog.dismiss()
                )

    async def _open(self, url: str) -> None:
        tab = self._tabs.present
        if tab and not tab.ending and not self._traffic.is_navigating(tab.page):
            # A page that is stuck would keep the next one of its site from loading.
            try:
                await asyncio.wait_for(tab.send("Page.getFrameTree", {}), _ALIVE_SECONDS)
            except (TimeoutError, DialogOpenError, StillLoadingError, ActError, Error):
                await tab.close("The last page was not answering, so its tab was closed.")
        if not tab or tab.ending:
            tab = await self._tabs.new()
        tab.shown = None
        try:
            await tab.send("Page.navigate", {"url": url})
        except Error:
            raise ActError("That is not a valid URL.") from None

    async def _upload(self, element: Element, name: str) -> None:
        tab, document, file = self._tab, element.document, self._uploads.save(name)
        if not (field_id := await document.fetch("fileField", element.id)):
            tab.file_chooser = None
            await pointer.click(tab, element)
            await until(lambda: bool(tab.file_chooser), READING_SECONDS)
            chooser, tab.file_chooser = tab.file_chooser or {}, None
            if chooser.get("frameId") != document.frame_id or "backendNodeId" not in chooser:
                raise ElementError("was clicked, but did not ask for a file")
            field_id = (await document.resolve(chooser["backendNodeId"])).object_id
            # The frame may have navigated before it asked.
            await document.call("progress")
        await tab.send("DOM.setFileInputFiles", {"objectId": field_id, "files": [str(file)]})

    async def _download(self, element: Element | None) -> Outcome:
        downloads = self._tabs.downloads
        if element:
            earlier, self._traffic.is_acting = downloads.latest, True
            with suppress(StillLoadingError):
                await pointer.click(self._tab, element)
            await until(lambda: downloads.latest is not earlier or self._traffic.has_failed, LOADING_SECONDS)
            if downloads.latest is earlier:
                await settle(self._tabs, time.monotonic(), 0, _QUIET_SECONDS)
                self._said.append("No download has started yet. If one does, use `download` with no ref.")
                return Outcome((await self._report()).lines, failed=True)
        if not (download := downloads.latest) or not (following := downloads.outcome):
            raise ActError("No download has started.")
        if not (await asyncio.wait([following], timeout=WAIT_SECONDS))[0]:
            return Outcome(["It is still loading. Use `download` with no ref to go on waiting."])
        self._notes.withdraw("A download of")
        try:
            if isinstance(file := following.result(), str):
                raise ActError(f'The download of "{name_of(download)}" was stopped: {file}.')
            content = await asyncio.to_thread(file.read_bytes)
        finally:
            await downloads.discard(download)
        return Outcome(
            [f'Downloaded "{name_of(download)}", of {len(content):,} bytes.'], False, name_of(download), content
        )

    async def _switch(self, number: int) -> Outcome:
        tabs = {tab.number: tab for tab in self._tabs.open}
        if number in tabs:
            self._tabs.present = tab = tabs[number]
            tab.shown = None
            await tab.answered(tab.page.bring_to_front())
            return await self._report()
        lines = [
            f"Tab {tab.number}{' (this one)' if tab is self._tabs.present else ''}: {page_words(tab.url, 150)}"
            for tab in tabs.values()
        ]
        return Outcome([f"There is no tab {number}.", *lines] if number else lines, failed=bool(number))

    async def _wait(self, words: str) -> Outcome:
        began = time.monotonic()
        if not words:
            await settle(self._tabs, 0, WAIT_SECONDS, _WAIT_QUIET_SECONDS)
            return await self._report()
        while time.monotonic() < began + WAIT_SECONDS and not self._traffic.has_failed:
            self._tabs.follow()
            with suppress(StillLoadingError):
                self._tab.require_free()
                if outline.shows(await self._tab.snapshot(), words):
                    return await self._report()
            await asyncio.sleep(_WAIT_POLL_SECONDS)
        await settle(self._tabs, began, 0, 0)
        self._said.append("Those words have not appeared.")
        return Outcome((await self._report()).lines, failed=not self._traffic.unanswered(self._tab.page))

    async def _view(self, act: BrowserAct) -> Outcome:
        tab = self._tab
        tab.require_free()
        snapshot = await tab.snapshot()
        if act.HasField("find"):
            lines = outline.matches(snapshot, tab.refs, _PAGE_TOKENS, act.find)
        elif act.HasField("read"):
            lines = outline.text_of(snapshot, _PAGE_TOKENS, act.read)
        else:
            lines, tab.shown = outline.outline(snapshot, tab.refs, _PAGE_TOKENS, act.look), snapshot
        return Outcome([self._heading(snapshot), *lines])

    async def _report(self) -> Outcome:
        tab = self._tab
        if self._traffic.has_failed:
            tab.shown = None
            return Outcome(["The page did not load."], failed=True)
        tab.require_free()
        before, tab.shown = tab.shown, await tab.snapshot()
        if tab.shown.document.is_error_page:
            return Outcome([self._heading(), "The page could not be loaded."], failed=True)
        if self._traffic.unanswered(tab.page):
            self._said.append(self._loading_line())
        if before and before.document is tab.shown.document:
            lines = outline.changes(before, tab.shown, tab.refs, _PAGE_TOKENS)
        else:
            lines = outline.outline(tab.shown, tab.refs, _PAGE_TOKENS)
        return Outcome([self._heading(tab.shown), *lines])

    def _heading(self, snapshot: Snapshot | None = None) -> str:
        number = f" (tab {self._tab.number})" if len(self._tabs.open) > 1 else ""
        return f"Page{number}: {page_words(self._tab.url, 150)} {snapshot.title[:80] if snapshot else ''}".strip()

    def _dialog_line(self) -> str:
        dialog = self._tab.dialog
        said = f': {dialog.type} "{page_words(dialog.message, 500)}"' if dialog else ""
        return f"A dialog is open{said}. {_ANSWER_DIALOG}"

    def _loading_line(self) -> str:
        waiting = next((f": {page_words(each.words)}" for each in self._traffic.unanswered(self._tab.page)), "")
        return (
            f"Still loading{waiting}. It may be waiting for the owner's approval. Use `wait`, and do not send it again."
        )
