"""Starts the driver in a sandbox of its own, and carries its messages. Nothing that it says is trusted."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from google.protobuf.message import DecodeError

from housekey.agent.sandboxes.backend import Backend, Progress
from housekey.agent.sandboxes.browser_setup import DRIVER, driver_command
from housekey.agent.sandboxes.launch import Launch, Sandboxes, Shares
from housekey.agent.sandboxes.running import RunningSandbox
from housekey.common.errors import StateError
from housekey.common.tasks import cancel_and_wait
from housekey.v1.browser_pb2 import DriverRequest, DriverResponse

# A piece of a file or a picture, and any other message.
MAX_DATA_BYTES, MAX_MESSAGE_BYTES = (1 << 20) + 16, 1 << 16
# The driver answers well within this, whatever a page does.
ANSWER_SECONDS = 120
_LAST_WORDS_SECONDS = 2


class BrowserProcess:
    """After a StateError it is of no more use."""

    def __init__(self, sandbox: RunningSandbox, last_words: asyncio.Task[str]) -> None:
        self.proxy_listener = sandbox.proxy_listener
        self._sandbox, self._last_words = sandbox, last_words
        self._unread = bytearray()

    async def send(self, request: DriverRequest) -> None:
        if self._sandbox.has_ended:
            raise await self._ended()
        message = request.SerializeToString()
        async with _in_time():
            await self._sandbox.write(len(message).to_bytes(4) + message)

    async def receive(self) -> DriverResponse:
        async with _in_time():
            await self._read_up_to(4)
            size = int.from_bytes(self._unread[:4])
            if size > MAX_DATA_BYTES:
                raise StateError("The browser sent a message that is too large.")
            await self._read_up_to(4 + size)
        message = bytes(self._unread[4 : 4 + size])
        del self._unread[: 4 + size]
        try:
            response = DriverResponse.FromString(message)
        except DecodeError:
            response = DriverResponse()
        if not (kind := response.WhichOneof("kind")):
            raise StateError("The browser sent a message that cannot be read.")
        if kind not in ("data", "view") and size > MAX_MESSAGE_BYTES:
            raise StateError("The browser sent a message that is too large.")
        return response

    async def _read_up_to(self, size: int) -> None:
        while len(self._unread) < size:
            if not (chunk := await anext(self._sandbox.read(self._sandbox.outputs[0]), b"")):
                raise await self._ended()
            self._unread += chunk

    async def _ended(self) -> StateError:
        done, _ = await asyncio.wait([self._last_words], timeout=_LAST_WORDS_SECONDS)
        cause = self._last_words.result() if done else ""
        return StateError(f"The browser has stopped ({cause or 'it was killed, perhaps for lack of memory'}).")


@asynccontextmanager
async def _in_time() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            yield
    except TimeoutError:
        raise StateError(f"The browser did not answer in {ANSWER_SECONDS} seconds.") from None


@asynccontextmanager
async def started_browser(
    sandboxes: Sandboxes, backend: Backend, ca_certificate: str, progress: Progress, program: str = DRIVER
) -> AsyncIterator[BrowserProcess]:
    """Its scratch folder is the sandbox's /tmp, which is in memory and so goes with it, however it ends."""
    await backend.prepare_browser(progress)
    name = f"browser_{secrets.token_hex(8)}"
    launch = Launch(driver_command(backend, program), name, {}, ca_certificate, Shares(), is_once=True, is_browser=True)
    async with sandboxes.socket_folder() as socket_folder, sandboxes.run(backend, socket_folder, launch) as sandbox:
        last_words = asyncio.create_task(sandbox.last_line(sandbox.outputs[1]))
        try:
            yield BrowserProcess(sandbox, last_words)
        finally:
            await cancel_and_wait(last_words)
