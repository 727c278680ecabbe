"""Turns requests into responses. Whatever a page does, the act ends with a result and the next one works."""

import asyncio
from collections.abc import AsyncIterator

from playwright.async_api import Error

from housekey.agent.browser.driver.acts import Acts, Outcome
from housekey.agent.browser.driver.by_hand import ByHand
from housekey.agent.browser.driver.chromium import Chromium
from housekey.agent.browser.driver.errors import ActError, DialogOpenError, StillLoadingError
from housekey.agent.browser.driver.hidden import hidden
from housekey.agent.browser.driver.limits import ACT_SECONDS, PIECE_BYTES
from housekey.agent.browser.driver.notes import Notes
from housekey.agent.browser.driver.signing_in import read_storage
from housekey.agent.browser.driver.snapshots import page_words
from housekey.agent.browser.driver.tabs import Tabs
from housekey.agent.browser.driver.transfers import Uploads
from housekey.v1.browser_pb2 import BrowserResult, DriverRequest, DriverResponse


class Session:
    def __init__(self, chromium: Chromium) -> None:
        self._chromium, self._notes, self._uploads = chromium, Notes(), Uploads()

    async def start(self) -> None:
        self._tabs = Tabs(await self._chromium.start(), self._notes)
        self._acts, self._by_hand = Acts(self._tabs, self._notes, self._uploads), ByHand(self._tabs, self._notes)

    async def answer(self, request: DriverRequest) -> AsyncIterator[DriverResponse]:
        if request.HasField("data"):
            self._uploads.add(request.data)
            return
        if not self._chromium.is_running:
            await self.start()
            self._notes.add("The browser had stopped and was started again, so its tabs are gone.")
        outcome, response = None, DriverResponse(result=BrowserResult())
        try:
            async with asyncio.timeout(ACT_SECONDS):
                match request.WhichOneof("kind"):
                    case "inspect":
                        response.target.CopyFrom(await self._acts.inspect(request.inspect))
                    case "view":
                        response.view.CopyFrom(await self._by_hand.view())
                    case "read_storage":
                        response.storage.CopyFrom(await read_storage(self._tabs.require_present()))
                    case "input":
                        await self._by_hand.do(request.input)
                    case "hand_back":
                        await self._by_hand.hand_back(request.hand_back)
                    case _:
                        outcome = await self._acts.perform(request)
        except ActError as error:
            outcome = Outcome([str(error)], failed=True)
        except (DialogOpenError, StillLoadingError):
            outcome = Outcome(["The page is busy."], failed=True)
        except Error as error:
            cause = page_words(error.message.partition("\n")[0].rpartition(": ")[2], 200)
            outcome = Outcome([f"The page changed or closed during the act ({cause}). Use `look`."], failed=True)
        except TimeoutError:
            await self._chromium.stop()
            outcome = Outcome([f"The act did not end in {ACT_SECONDS} seconds, so the browser was stopped."], True)
        if not outcome:
            yield response
            return
        if request.HasField("act"):
            self._uploads.discard()
        for start in range(0, len(outcome.content), PIECE_BYTES):
            yield DriverResponse(data=outcome.content[start : start + PIECE_BYTES])
        notes = [note for note in self._notes.take() if note not in outcome.lines]
        text = "\n".join([*notes, *outcome.lines])
        result = BrowserResult(text=text, failed=outcome.failed, file_name=hidden.remove_from(outcome.file_name))
        result.is_waiting = bool((tab := self._tabs.present) and self._tabs.traffic.unanswered(tab.page))
        yield DriverResponse(result=result)
