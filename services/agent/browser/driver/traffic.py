"""Follows the pages' requests: which are unanswered, and which were refused. It never stops or delays one."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from playwright.async_api import BrowserContext, CDPSession, Error, Page, Request, Response

from housekey.agent.browser.driver.notes import Notes

_AWAITED_READS = ("document", "xhr", "fetch", "script", "stylesheet")
_MAX_WATCHED = 1000


@dataclass
class Pending:
    # None for a pop-up that has no page yet.
    page: Page | None
    words: str
    # It would replace a tab's page, which meanwhile answers nothing.
    is_navigation: bool
    is_write: bool
    # It began during an act that could have caused it.
    is_caused: bool
    start_time: float
    is_answered: bool = False


class Traffic:
    def __init__(self, context: BrowserContext, notes: Notes) -> None:
        self._notes = notes
        self._pending: dict[Request, Pending] = {}
        self.is_acting = False
        # A tab's navigation has been refused or has failed, since this was last cleared.
        self.has_failed = False
        context.on("request", self._on_request)
        context.on("response", self._on_response)
        context.on("requestfinished", self._on_finished)
        context.on("requestfailed", self._on_failed)

    def unanswered(self, page: Page, since: float = 0) -> list[Pending]:
        """The navigations, and the writes that acts caused. The proxy may hold these while the owner decides."""
        return [
            each
            for each in self._pending.values()
            if each.page in (page, None) and not each.is_answered and each.start_time >= since
            if (each.is_navigation and each.page) or (each.is_caused and (each.is_write or each.is_navigation))
        ]

    def is_navigating(self, page: Page) -> bool:
        return any(each.is_navigation and each.page for each in self.unanswered(page))

    def is_reading(self, page: Page, since: float) -> bool:
        return any(each.page is page and each.start_time >= since for each in self._pending.values())

    def forget(self, page: Page) -> None:
        self._pending = {request: each for request, each in self._pending.items() if each.page is not page}

    def forget_replaced(self, page: Page) -> None:
        """Chromium says no more of the requests of a page that another has replaced."""
        kept = {request: each for request, each in self._pending.items() if each.page is page and each.is_navigation}
        self.forget(page)
        self._pending |= kept

    def watch_headers(self, session: CDPSession) -> None:
        """Chromium withholds another origin's refusal from the page, and so from Playwright, but for its headers."""
        # The two events of a request come in either order.
        halves: dict[str, dict[str, str]] = {}

        def note(request_id: str, **half: str) -> None:
            known = halves[request_id] = halves.get(request_id, {}) | half
            if len(known) == 2:
                self._note_refusal(known["words"], known["reason"])
            if len(halves) > _MAX_WATCHED:
                del halves[next(iter(halves))]

        def on_request(event: Any) -> None:
            if (request := event["request"])["method"] != "GET":
                note(event["requestId"], words=_words(request["method"], request["url"]))

        def on_headers(event: Any) -> None:
            headers = {name.lower(): value for name, value in event["headers"].items()}
            if "housekey-verdict" in headers:
                note(event["requestId"], reason=_reason(headers))

        session.on("Network.requestWillBeSent", on_request)
        session.on("Network.responseReceivedExtraInfo", on_headers)

    def _note_refusal(self, words: str, reason: str) -> None:
        self._notes.add(f"Not sent: {words}. {reason}")

    def _on_request(self, request: Request) -> None:
        is_write = request.method not in ("GET", "HEAD")
        if request.resource_type not in _AWAITED_READS:
            return
        page, is_navigation = None, request.is_navigation_request()
        with suppress(Error):
            page, is_navigation = request.frame.page, is_navigation and not request.frame.parent_frame
        self._pending[request] = Pending(
            page, _words(request.method, request.url), is_navigation, is_write, self.is_acting, time.monotonic()
        )

    def _on_response(self, response: Response) -> None:
        request, pending = response.request, self._pending.get(response.request)
        is_told = request.is_navigation_request() or request.method != "GET"
        if is_told and "housekey-verdict" in response.headers:
            # After a 204 the form is still there.
            self.has_failed |= bool(pending and pending.is_navigation and response.status != 204)
            self._note_refusal(_words(request.method, request.url), _reason(response.headers))
        elif pending and (pending.is_navigation or pending.is_write) and response.status >= 400:
            self._notes.add(f"{pending.words} was answered with status {response.status}.")
        # A redirect's request is pending until the next one has begun.
        if pending and not 300 <= response.status < 400:
            pending.is_answered = True

    def _on_finished(self, request: Request) -> None:
        self._pending.pop(request, None)

    def _on_failed(self, request: Request) -> None:
        pending = self._pending.pop(request, None)
        # A download is an aborted navigation.
        if pending and (pending.is_navigation or pending.is_write) and request.failure != "net::ERR_ABORTED":
            self._notes.add(f"{pending.words} failed ({request.failure}).")
            self.has_failed |= pending.is_navigation


def _words(method: str, url: str) -> str:
    return f"{method} {url[:120]}"


def _reason(headers: dict[str, str]) -> str:
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        said = json.loads(unquote(headers["housekey-problem"]))
        return f"{said['detail'][:300]} {said.get('next_step', '')[:250]}"
    return ""
