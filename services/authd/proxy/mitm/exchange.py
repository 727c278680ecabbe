"""One request and its reply. It turns mitmproxy's hooks into calls that the pipeline can await in order.

The pipeline runs only while mitmproxy waits in a hook, and mitmproxy goes on only while the pipeline waits here.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from mitmproxy import http

from housekey.authd.ledger.effects import Entry
from housekey.authd.proxy.refusals import TOO_LATE, RefusalError, denial
from housekey.authd.proxy.reply.scrubbing import scrub
from housekey.authd.proxy.request.spool import Spool

if TYPE_CHECKING:
    from housekey.authd.proxy.mitm.connection import SandboxConnection

type Handler = Callable[[Exchange], Awaitable[None]]
type Addresses = list[tuple[str, int]]
type _Event = Literal["request body", "reply head", "reply body"]
_EVENTS: dict[str, _Event] = {
    "request": "request body",
    "responseheaders": "reply head",
    "whole_reply": "reply body",
    "response": "reply body",
}
_FAILED = "Housekey's proxy failed, so the request was not sent."


class Exchange:
    flow: http.HTTPFlow

    def __init__(self, connection: "SandboxConnection") -> None:
        self.connection, self.session = connection, connection.session
        self.has_body = False
        # Set once the body is kept for the verdict. Otherwise it streams.
        self.spool: Spool | None = None
        # Set when the sandbox no longer waits for an answer.
        self.abandoned = asyncio.Event()
        # A write's entry in the ledger. The connection waits for its outcome even if the sandbox does not.
        self.entry: Entry | None = None
        # Each secret that the server might echo, and what to show instead.
        self.echoes: Mapping[bytes, bytes] = {}
        # Of a body that streams. An empty piece ends it, and then `on_upload_end` is awaited.
        self.on_upload_piece: list[Callable[[bytes], None]] = []
        self.on_upload_end: list[Callable[[], Awaitable[None]]] = []
        # Of a reply that streams, as the sandbox gets it.
        self.on_reply_piece: list[Callable[[bytes], None]] = []
        # Each may change a message that the sandbox sends on a WebSocket.
        self.on_sent_message: list[Callable[[bytes], bytes]] = []
        # The body of an answer of ours that is too large to hold.
        self.answer_pieces: Iterable[bytes] | None = None
        # The request's first byte has gone to the server, and its last. The reply's head has gone to the sandbox.
        self.has_left = self.is_sent = self.has_replied = False
        self.keeps_body = False
        self.reply_limit = 0
        self._at_end: list[Callable[[], None]] = []
        self.has_ended = self._is_answered = False
        self._awaited: _Event | None = None
        self._reached: _Event | None = None
        self._turn = asyncio.Future[None]()

    # What the pipeline uses.

    @property
    def request(self) -> http.Request:
        return self.flow.request

    @property
    def is_streaming(self) -> bool:
        return self.has_body and not self.spool

    @property
    def is_reply_unread(self) -> bool:
        return self._reached == "reply head"

    def at_end(self, callback: Callable[[], None]) -> None:
        """It is called however the exchange ends, and at once if that has happened."""
        if self.has_ended:
            callback()
        else:
            self._at_end.append(callback)

    async def read_body(self, spool: Spool) -> None:
        self.spool = spool
        self.at_end(spool.close)
        await self._wait_for("request body")

    def replace_body(self, body: bytes) -> None:
        assert self.spool
        self.spool.replace(body)
        for name in ("content-encoding", "transfer-encoding"):
            self.request.headers.pop(name, None)
        self.request.headers["content-length"] = str(len(body))

    async def send(self, addresses: Addresses, keep_body: bool = False) -> http.Response:
        """The only way for a request to leave. Returns the reply's head. After `read_reply`, it may be repeated."""
        if self.abandoned.is_set():
            raise RefusalError(denial(TOO_LATE))
        self.connection.cleared[self.request.host, self.request.port] = addresses
        self.flow.response, self.keeps_body = None, keep_body
        self.request.stream = self._watch_upload if self.is_streaming else False
        await self._wait_for("reply head")
        assert self.flow.response
        return self.flow.response

    async def read_reply(self, limit: int) -> None:
        """Fills in the reply's `raw_content`. That stays None if the body is too large."""
        if self.is_reply_unread:
            self.reply_limit = limit
            await self._wait_for("reply body")

    async def stream_reply(self, filter_piece: Callable[[bytes], Iterable[bytes]]) -> None:
        """An empty piece ends the body. The trailers leave after this has returned."""
        assert self.flow.response

        def watch(chunk: bytes) -> Iterator[bytes]:
            for piece in filter_piece(chunk):
                for callback in self.on_reply_piece:
                    callback(piece)
                yield piece

        self.flow.response.stream, self._is_answered = watch, True
        await self._wait_for("reply body")

    def answer(self, response: http.Response, pieces: Iterable[bytes] | None = None) -> None:
        assert not self.is_reply_unread, "mitmproxy would give this response the server's body"
        if self.request.method == "HEAD":
            response.raw_content = b""
        self.flow.response, self.answer_pieces, self._is_answered = response, pieces, True

    # What the connection and its streams use.

    @property
    def may_leave(self) -> bool:
        return self._awaited == "reply head" and not self.abandoned.is_set()

    @property
    def is_uploading(self) -> bool:
        return self.has_left and not self.is_sent

    @property
    def awaits_outcome(self) -> bool:
        """The server has all of a write, and what came of it matters even if nobody waits."""
        return self.entry is not None and self.is_sent and not self.has_ended and self.entry.status != 101

    async def start(self, handler: Handler) -> None:
        turn = self._turn
        self._task = asyncio.Task(self._run(handler), loop=asyncio.get_running_loop(), eager_start=True)
        await turn

    async def on_hook(self, name: str) -> None:
        if self._awaited and self._awaited == _EVENTS.get(name):
            self._reached, self._awaited = self._awaited, None
            await self._pass_turn()
        elif name == "request" and self.request.stream:
            for callback in self.on_upload_end:
                await callback()
        elif name == "websocket_message" and self.flow.websocket:
            del self.flow.websocket.messages[:-1]
            if not (message := self.flow.websocket.messages[0]).from_client:
                message.content = scrub(message.content, self.echoes)
            for change in self.on_sent_message if message.from_client else ():
                message.content = change(message.content)

    def abandon(self) -> None:
        # A client that hangs up on a reply has seen its status. One whose reply never came may try again.
        if self.entry and not self.has_replied and not self.has_ended:
            self.entry.is_in_doubt = True
        self.abandoned.set()

    def end(self, is_broken: bool = False) -> None:
        if self.entry and is_broken and not self.abandoned.is_set():
            self.entry.is_in_doubt = True
        self.has_ended = True
        self.abandoned.set()
        if self._awaited:
            self._awaited = None
            self._task.cancel()
        while self._at_end:
            self._at_end.pop()()

    async def _run(self, handler: Handler) -> None:
        try:
            await handler(self)
            assert self._is_answered, "the pipeline has neither refused the request nor passed its reply"
        except (Exception, asyncio.CancelledError) as error:
            # Any other cancellation is a failure too, or mitmproxy would pass on the reply as it came.
            if self.has_ended and isinstance(error, asyncio.CancelledError):
                raise
            self.connection.log_failure("The pipeline failed", error)
            if self.has_left:
                self.connection.drop()
            else:
                self.answer(RefusalError(denial(_FAILED)).response_to(self.request))
        finally:
            if not self._turn.done():
                self._turn.set_result(None)

    async def _wait_for(self, event: _Event) -> None:
        if self.has_ended:
            raise asyncio.CancelledError
        self._awaited = event
        await self._pass_turn()

    async def _pass_turn(self) -> None:
        """Wakes the other side, and sleeps until it does the same."""
        sleeper, self._turn = self._turn, asyncio.Future()
        sleeper.set_result(None)
        await self._turn

    def _watch_upload(self, piece: bytes) -> list[bytes]:
        for callback in self.on_upload_piece:
            callback(piece)
        return [piece] if piece else []


def exchange_of(flow: http.HTTPFlow) -> Exchange:
    exchange: Exchange = flow.metadata["exchange"]
    return exchange
