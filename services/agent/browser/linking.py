"""A browser has a way out only while it is linked to an attempt: a run's, or the one for the owner's own turn."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import grpc

from housekey.agent.browser.pool import Browser, BrowserPool
from housekey.common.errors import HousekeyError
from housekey.common.proxy_client.local import BROWSER_PREFIX, keep_connected
from housekey.common.service import Service
from housekey.common.tasks import cancel_and_wait
from housekey.v1.browser_pb2 import DriverRequest
from housekey.v1.proxy_pb2 import KeepSiteStorageRequest, NoteBrowserStateRequest
from housekey.v1.proxy_pb2_grpc import ProxyServiceStub


class Link:
    def __init__(self, service: Service, pool: BrowserPool, run_id: str, credential: str) -> None:
        self._service, self._pool, self._run_id, self._credential = service, pool, run_id, credential
        self._authd = ProxyServiceStub(service.peers.to("authd"))
        self.act_id = ""

    @asynccontextmanager
    async def to(self, browser: Browser) -> AsyncIterator[None]:
        # Its pages may have requests waiting, so authd must know first which browser this is.
        await self.note(browser, NoteBrowserStateRequest())
        self._pool.require_open(browser)
        # A copy, since the browser may stop first, and another's listener may then get the same number.
        socket, listener = self._service.home.socket("proxy"), os.dup(browser.process.result().proxy_listener)
        link = asyncio.create_task(keep_connected(socket, BROWSER_PREFIX + self._credential, listener))
        link.add_done_callback(lambda _: os.close(listener))
        try:
            yield
        finally:
            await cancel_and_wait(link)
            if browser.place.site.id:
                await self._keep_storage(browser)

    async def _keep_storage(self, browser: Browser) -> None:
        with suppress(HousekeyError, grpc.aio.AioRpcError):  # at worst, the site asks to sign in again
            storage = (await self._pool.ask(browser, DriverRequest(read_storage=True))).storage
            request = KeepSiteStorageRequest(site_id=browser.place.site.id, storage=storage)
            options = self._service.peers.as_owner(browser.owner) | {"wait_for_ready": False}
            await self._authd.KeepSiteStorage(request, **options)

    async def note(self, browser: Browser, note: NoteBrowserStateRequest) -> None:
        """Adds what holds of the browser whatever it does."""
        page, state, place = urlsplit(browser.page), note.state, browser.place
        note.run_id, note.conversation_id = self._run_id, browser.id
        state.page, state.act_id = f"{page.netloc}{page.path}"[:300], self.act_id
        state.is_anonymous, state.is_by_hand = browser.is_anonymous, browser.is_taken_over
        state.local_host, state.site_id = place.local_host, place.site.id
        state.password_placeholder, state.entered_host = browser.password_placeholder, browser.entered_host
        await self._authd.NoteBrowserState(note, **self._service.peers.as_owner(browser.owner))
