import asyncio
from functools import partial

from sqlalchemy.engine import Connection

from housekey.agent.browser.pool import Browser, BrowserPool
from housekey.agent.browser.takeovers import Takeovers
from housekey.agent.runs.journal import Journal, run_message
from housekey.agent.runs.steering import steer
from housekey.agent.tables import runs
from housekey.common.database.engine import Row, rows_of
from housekey.common.errors import HousekeyError
from housekey.common.rpc.server import Call, current_owner
from housekey.v1 import live_browser_pb2 as pb
from housekey.v1.browser_pb2 import DriverRequest
from housekey.v1.live_browser_pb2_grpc import BrowserServiceServicer

_MAX_INPUTS, _MAX_TEXT = 200, 2000
_DONE = "I have finished in the browser. Look at the page again, and go on."


def _message(browser: Browser) -> pb.Browser:
    return pb.Browser(
        id=browser.id,
        site=browser.place.site.host,
        request=browser.request,
        is_used_by_run=browser.is_in_use and not browser.is_taken_over,
        is_taken_over=browser.is_taken_over,
    )


def _asking_run(browser: Browser, connection: Connection) -> Row | None:
    """None once it was stopped, or the owner has answered in words."""
    run = connection.execute(rows_of(runs, browser.owner).filter_by(id=browser.asking_run_id)).first()
    return run if run and run_message(run).question.startswith(browser.request) else None


class BrowserApi(BrowserServiceServicer):
    """Its calls are shielded, since an exchange with the driver that breaks off would stop the browser."""

    def __init__(self, journal: Journal, pool: BrowserPool, takeovers: Takeovers, wake_queue: asyncio.Event) -> None:
        self._journal, self._pool, self._takeovers, self._wake_queue = journal, pool, takeovers, wake_queue

    async def GetBrowser(self, request: pb.GetBrowserRequest, context: Call) -> pb.GetBrowserResponse:
        message = _message(browser := self._pool.find(current_owner(), request.id))
        if message.request and not await self._journal.database.read(partial(_asking_run, browser)):
            message.request = ""
        if not (request.without_view or (browser.exchanging.locked() and message.is_used_by_run)):
            self._takeovers.note_attention(browser)
            message.view.CopyFrom((await asyncio.shield(self._pool.ask(browser, DriverRequest(view=True)))).view)
        return pb.GetBrowserResponse(browser=message)

    async def TakeOverBrowser(self, request: pb.TakeOverBrowserRequest, context: Call) -> pb.TakeOverBrowserResponse:
        if request.HasField("site"):
            browser = await asyncio.shield(self._takeovers.begin_at(current_owner(), request.site.strip().lower()))
        else:
            await asyncio.shield(self._takeovers.begin(browser := self._pool.find(current_owner(), request.id)))
        return pb.TakeOverBrowserResponse(browser=_message(browser))

    async def SendBrowserInput(self, request: pb.SendBrowserInputRequest, context: Call) -> pb.SendBrowserInputResponse:
        browser = self._pool.find(current_owner(), request.id)
        if len(request.inputs) > _MAX_INPUTS or sum(len(each.text + each.key) for each in request.inputs) > _MAX_TEXT:
            raise HousekeyError(f"Send at most {_MAX_INPUTS} inputs and {_MAX_TEXT:,} characters at a time.")
        await asyncio.shield(self._takeovers.pass_on(browser, request.inputs))
        return pb.SendBrowserInputResponse()

    async def HandBackBrowser(self, request: pb.HandBackBrowserRequest, context: Call) -> pb.HandBackBrowserResponse:
        await asyncio.shield(self._hand_back(self._pool.find(current_owner(), request.id)))
        return pb.HandBackBrowserResponse()

    async def _hand_back(self, browser: Browser) -> None:
        await self._takeovers.end(browser)
        run_id = browser.asking_run_id

        def answer(connection: Connection) -> None:
            if run := _asking_run(browser, connection):
                steer(connection, run, _DONE, ())

        await self._journal.database.write(browser.owner, answer)
        self._journal.changes.send(run_id)
        self._wake_queue.set()
