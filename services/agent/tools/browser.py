"""One attempt's use of its conversation's browser, which has a way out only for as long as the attempt lasts."""

import asyncio
import hashlib
import secrets
import tempfile
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing
from functools import partial
from typing import IO
from urllib.parse import urlsplit

from housekey.agent.browser.judging import Judge, entered_by, is_judged_as_it_leaves
from housekey.agent.browser.linking import Link
from housekey.agent.browser.pool import Browser, BrowserPool, Place, Start
from housekey.agent.runs.journal import Journal
from housekey.agent.runs.steering import ask_owner
from housekey.agent.runs.steps import approvals_of
from housekey.agent.runs.task import Assignment
from housekey.agent.tools.permissions import Permissions
from housekey.common.errors import HousekeyError, StateError
from housekey.common.rpc.messages import checked_text
from housekey.common.service import Service
from housekey.formats.sites import covers
from housekey.formats.stored_files import PART_BYTES, safe_name
from housekey.v1.approvals_pb2 import APPROVAL_STATE_PENDING
from housekey.v1.browser_pb2 import BrowserAct, BrowserLogin, BrowserResult, DriverRequest
from housekey.v1.harness_pb2 import BrowseRequest, BrowseResponse
from housekey.v1.proxy_pb2 import NoteBrowserStateRequest

MAX_UPLOAD_BYTES, _MAX_DOWNLOAD_BYTES = 50 << 20, 100 << 20
_MAX_ACT_BYTES = 100_000
_MAX_REQUEST = 1000
_MAY_SUBMIT = ("click", "type", "select", "press", "upload", "download", "dialog", "sign_in")
_TO_TAKE_OVER = "Take over the browser in the console, and press Done when you have finished."
_HANDED_OVER = "The owner has been asked. Call no other tool now; you will be told when they are done."


class RunBrowser:
    def __init__(
        self, service: Service, journal: Journal, assignment: Assignment, pool: BrowserPool, start: Start
    ) -> None:
        self._service, self._journal, self._run = service, journal, assignment.run
        self._permissions, self._pool, self._start = Permissions(service, self._run), pool, start
        self._judge = Judge(service, assignment, self._permissions)
        self._link = Link(service, pool, self._run.id, assignment.proxy.credential)
        self._browser: Browser | None = None
        self._cleanup, self._turn = AsyncExitStack(), asyncio.Lock()
        self.is_parking = False

    async def close(self) -> None:
        self._browser = None
        await self._cleanup.aclose()

    async def browse(self, requests: AsyncIterator[BrowseRequest]) -> AsyncGenerator[BrowseResponse]:
        act = (await anext(requests, BrowseRequest())).act
        if not act.WhichOneof("kind") or act.ByteSize() > _MAX_ACT_BYTES:
            raise HousekeyError(f"The act is empty, or has more than {_MAX_ACT_BYTES:,} bytes.")
        async with self._turn:
            if act.HasField("hand_over"):
                yield BrowseResponse(result=await self._hand_over(act.hand_over))
                return
            with tempfile.TemporaryFile(dir=self._service.home.state) as upload:
                digest = await _spool(requests, upload) if act.HasField("upload") else ""
                request, caused = DriverRequest(act=act), NoteBrowserStateRequest()
                if not act.HasField("open") and (failure := await self._judge_act(request, caused, upload, digest)):
                    yield BrowseResponse(result=failure)
                    return
                if request.act.HasField("open"):
                    await self._judge_opening(request, caused)
                async with aclosing(self._do(request, caused, upload)) as responses:
                    async for response in responses:
                        yield response

    async def _judge_opening(self, request: DriverRequest, caused: NoteBrowserStateRequest) -> None:
        link = await self._judge.judge_opening(request.act.open)
        await self._permissions.add_labels(["untrusted"])
        (browser := await self._claim(Place(link.local_host, link.site))).is_personal |= link.is_personal
        browser.page = request.act.open = link.url
        browser.password_placeholder = ""
        request.MergeFrom(DriverRequest(cookies=link.cookies, storage=link.storage))
        # The site may redirect to an address that the model has written into the URL.
        caused.typed_text = "" if link.request.known_link else link.request.target
        caused.link_url, caused.link_acts = link.url, is_judged_as_it_leaves(link)

    async def _judge_act(
        self, request: DriverRequest, caused: NoteBrowserStateRequest, upload: IO[bytes], digest: str
    ) -> BrowserResult | None:
        """Returns why the page cannot take it, if it cannot."""
        act, browser = request.act, await self._claim(None)
        if act.HasField("upload"):
            act.upload.text = safe_name(act.upload.text)
        await self._permissions.add_labels(["untrusted"])
        if not (inspected := await self._pool.ask(browser, DriverRequest(inspect=act))).HasField("target"):
            return inspected.result
        target, site = inspected.target, browser.place.site
        if site.id and act.HasField("click") and target.link_url and not covers(site.host, target.link_url):
            act.open = target.link_url
            return None
        if act.HasField("sign_in"):
            await self._judge.judge_sign_in(act.sign_in, target, site)
            # It has no mark that a form would spell otherwise, and fits a short field.
            browser.password_placeholder = f"Hk7{secrets.token_hex(6)}z"
            request.login.CopyFrom(BrowserLogin(user=site.user, password_placeholder=browser.password_placeholder))
        else:
            await self._judge.judge(act, target, digest, upload.tell())
        request.judged.CopyFrom(target)
        browser.page, host = target.page_url, urlsplit(target.origin).hostname or ""
        browser.entered_host = host if entered_by(act, digest, upload.tell()) else browser.entered_host
        if act.WhichOneof("kind") in _MAY_SUBMIT:
            caused.state.act_host, caused.state.control = host, target.control[:200]
            caused.state.is_signing_in = act.HasField("sign_in")
            caused.typed_text = "\n".join([act.type.text, act.dialog.text]).strip()
            caused.link_url, caused.link_words = target.link_url, target.control.partition(" ")[2]
            if not browser.is_anonymous:
                caused.picture = (await self._pool.ask(browser, DriverRequest(view=True))).view.picture
        return None

    async def _do(
        self, request: DriverRequest, caused: NoteBrowserStateRequest, upload: IO[bytes]
    ) -> AsyncGenerator[BrowseResponse]:
        browser = self._browser
        assert browser
        self._link.act_id, room = secrets.token_hex(8), _MAX_DOWNLOAD_BYTES
        await self._link.note(browser, caused)
        try:
            async with self._pool.driver(browser) as driver:
                upload.seek(0)
                while data := await asyncio.to_thread(upload.read, PART_BYTES):
                    await driver.send(DriverRequest(data=data))
                await driver.send(request)
                while (response := await driver.receive()).HasField("data"):
                    if (room := room - len(response.data)) < 0:
                        raise StateError("The browser sent more than a download may have.")
                    yield BrowseResponse(data=response.data)
        finally:
            if caused.state.act_host or caused.link_acts:
                await asyncio.shield(self._link.note(browser, NoteBrowserStateRequest()))
        yield BrowseResponse(result=await self._with_answer(browser, response.result))

    async def _with_answer(self, browser: Browser, result: BrowserResult) -> BrowserResult:
        """A request that the act caused may be held for the owner, and the run's parking would cut it off."""
        end = time.monotonic() + self._service.settings.approvals.hold_seconds
        while result.is_waiting and time.monotonic() < end:
            if not any(
                each.state == APPROVAL_STATE_PENDING for each in await approvals_of(self._service.peers, self._run)
            ):
                break
            result = (await self._pool.ask(browser, DriverRequest(act=BrowserAct(wait="")))).result
        return result

    async def _hand_over(self, words: str) -> BrowserResult:
        request, browser = checked_text(words, "reason", _MAX_REQUEST), await self._claim(None)
        if not browser.is_for_owner_alone:
            raise StateError("The owner cannot take over a browser that works for research or for a group.")
        question = f"{request}\n\n{_TO_TAKE_OVER}"
        await self._journal.change(self._run, partial(ask_owner, run=self._run, question=question, is_hand_over=True))
        browser.request, browser.asking_run_id = request, self._run.id
        return BrowserResult(text=_HANDED_OVER)

    async def _claim(self, place: Place | None) -> Browser:
        """With None, whichever is open. So only a page that was allowed starts one."""
        if (browser := self._browser) and self._pool.is_open(browser) and (not place or place.is_same(browser.place)):
            return browser
        await self.close()
        run = self._run
        if place is None:
            browser = self._pool.claim_open(run.conversation_id)
        else:
            browser = await self._pool.claim(run.owner, run.conversation_id, self._start, place)
        async with AsyncExitStack() as cleanup:
            cleanup.callback(lambda: self._pool.release(browser, self.is_parking))
            browser.is_for_owner_alone = not (run.kind == "research" or run.in_clean_room or run.in_group)
            browser.request = browser.asking_run_id = ""
            if browser.place.site.id:
                await self._judge.judge_visit(browser.place.site)
            await cleanup.enter_async_context(self._link.to(browser))
            self._browser, self._cleanup = browser, cleanup.pop_all()
        return browser


async def _spool(requests: AsyncIterator[BrowseRequest], file: IO[bytes]) -> str:
    """So that what is judged is what the page gets. Returns its digest."""
    digest = hashlib.sha256()
    async for request in requests:
        if file.tell() + len(request.data) > MAX_UPLOAD_BYTES:
            raise HousekeyError(f"The browser uploads files of up to {MAX_UPLOAD_BYTES >> 20} MiB.")
        digest.update(request.data)
        await asyncio.to_thread(file.write, request.data)
    return digest.hexdigest()
