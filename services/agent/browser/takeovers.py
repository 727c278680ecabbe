"""The owner's turns in a browser. Their traffic passes authd as a system run, so the operator's denials hold."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlsplit

import grpc

from housekey.agent.browser.linking import Link
from housekey.agent.browser.pool import Browser, BrowserPool, Place
from housekey.agent.browser.process import started_browser
from housekey.agent.sandboxes.launch import Sandboxes
from housekey.common.errors import HousekeyError, NotFoundError, StateError
from housekey.common.proxy_client.system_runs import SystemRun, open_system_run
from housekey.common.service import Service
from housekey.common.tasks import Background
from housekey.formats.sites import domain_of
from housekey.v1.browser_pb2 import BrowserAct, BrowserInput, DriverRequest
from housekey.v1.proxy_pb2 import DescribeLinkRequest, NoteBrowserStateRequest, OpenProxyRequest
from housekey.v1.proxy_pb2_grpc import ProxyServiceStub

_ACTIONS = ("web.read", "web.write", "browser.by_hand")
_IDLE_SECONDS = 600


@dataclass
class _Turn:
    link: Link
    cleanup: AsyncExitStack
    timer: asyncio.TimerHandle | None = field(default=None)


async def _unheard(_text: str) -> None:
    """No run is there to show the progress."""


class Takeovers:
    def __init__(self, service: Service, pool: BrowserPool, sandboxes: Sandboxes) -> None:
        self._service, self._pool, self._sandboxes = service, pool, sandboxes
        self._turns: dict[Browser, _Turn] = {}
        self._endings = Background()

    async def begin(self, browser: Browser) -> None:
        if browser.is_taken_over:
            return
        if not browser.is_for_owner_alone:
            raise StateError("This browser works for research or for a group, so nothing of yours may enter it.")
        if browser.is_in_use:
            raise StateError("The agent is using the browser. You can take over once it waits, or once you stop it.")
        async with AsyncExitStack() as cleanup:
            cleanup.callback(self._pool.release, self._pool.claim_open(browser.id), is_awaited=browser.is_awaited)
            await self._link(browser, await self._open_run(browser.owner, cleanup), cleanup)

    async def begin_at(self, owner: str, host: str) -> Browser:
        """In a browser that is only for signing in to that site."""
        async with AsyncExitStack() as cleanup:
            run = await self._open_run(owner, cleanup)
            if not (site := next((each for each in run.proxy.sites if each.host == host), None)):
                raise NotFoundError(f"You have no site {host[:100]!r}.")
            with suppress(NotFoundError):
                return self._pool.find(owner, site.id)
            # Left without Done, it would keep one of the owner's few places.
            for earlier in [each for each in self._turns if each.owner == owner and each.id == each.place.site.id]:
                await self.end(earlier)
            request = DescribeLinkRequest(conversation_id=site.id, url=site.url, sites=[host])
            authd = ProxyServiceStub(self._service.peers.to("authd"))
            link = await authd.DescribeLink(request, **self._service.peers.as_owner(owner))
            backend = await self._sandboxes.choose("", _unheard)
            start = partial(started_browser, self._sandboxes, backend, run.proxy.ca_certificate, _unheard)
            browser = await self._pool.claim(owner, site.id, start, Place(link.local_host, link.site))
            cleanup.callback(self._pool.stop, browser)
            browser.page = link.url
            await self._link(browser, run, cleanup)
        await self._pool.ask(
            browser, DriverRequest(act=BrowserAct(open=link.url), cookies=link.cookies, storage=link.storage)
        )
        return browser

    async def _open_run(self, owner: str, cleanup: AsyncExitStack) -> SystemRun:
        home, peers = self._service.home, self._service.peers
        return await cleanup.enter_async_context(
            open_system_run(home, peers, owner, OpenProxyRequest(), (), lambda _: _ACTIONS)
        )

    async def _link(self, browser: Browser, run: SystemRun, cleanup: AsyncExitStack) -> None:
        # The owner may sign in anywhere.
        browser.is_taken_over = browser.is_personal = True
        cleanup.callback(setattr, browser, "is_taken_over", False)
        # After the link has ended, so that nothing more passes as the owner's.
        cleanup.push_async_callback(self._tidy, browser)
        await cleanup.enter_async_context(
            (link := Link(self._service, self._pool, run.id, run.proxy.credential)).to(browser)
        )
        self._turns[browser] = _Turn(link, cleanup.pop_all())
        self.note_attention(browser)

    async def _tidy(self, browser: Browser) -> None:
        site = urlsplit(browser.place.site.url).hostname
        with suppress(HousekeyError):  # it has stopped
            if (await self._pool.ask(browser, DriverRequest(hand_back=domain_of(site) if site else ""))).result.failed:
                self._pool.stop(browser)  # what the owner typed may still stand there

    def note_attention(self, browser: Browser) -> None:
        if turn := self._turns.get(browser):
            if turn.timer:
                turn.timer.cancel()
            loop = asyncio.get_running_loop()
            turn.timer = loop.call_later(_IDLE_SECONDS, lambda: self._endings.start(self.end(browser)))

    async def pass_on(self, browser: Browser, inputs: Sequence[BrowserInput]) -> None:
        self.note_attention(browser)
        for each in inputs:
            if not (turn := self._turns.get(browser)):
                raise StateError("Take over the browser first.")
            if each.HasField("release"):  # the limit on hosts is for each act
                turn.link.act_id = secrets.token_hex(8)
                with suppress(grpc.aio.AioRpcError):
                    await turn.link.note(browser, NoteBrowserStateRequest())
            if (result := (await self._pool.ask(browser, DriverRequest(input=each))).result).failed:
                raise HousekeyError(result.text.rpartition("\n")[2])

    async def end(self, browser: Browser) -> None:
        if turn := self._turns.pop(browser, None):
            if turn.timer:
                turn.timer.cancel()
            await turn.cleanup.aclose()

    async def close(self) -> None:
        await asyncio.gather(*map(self.end, list(self._turns)))
        await self._endings.wait()
