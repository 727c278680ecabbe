"""A WebSocket through the proxy, for an app that gets its events on one."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, ConnectionClosedOK, WebSocketException

from housekey.chat_apps.replies import MAX_REPLY_BYTES
from housekey.common.errors import StateError
from housekey.common.proxy_client.system_runs import SystemRun


@asynccontextmanager
async def open_socket(
    run: SystemRun, url: str, service: str, headers: Mapping[str, str] | None = None
) -> AsyncIterator[ClientConnection]:
    """If the service closes it in good order, the block just ends."""
    with await run.tunnel(url) as tunnel:
        try:
            async with connect(
                url,
                sock=tunnel,
                ssl=run.tls(),
                proxy=None,
                ping_interval=None,
                additional_headers=headers,
                max_size=MAX_REPLY_BYTES,
            ) as events:
                yield events
        except ConnectionClosedOK:
            return
        except WebSocketException as error:
            cause = error.rcvd if isinstance(error, ConnectionClosed) and error.rcvd else type(error).__name__
            raise StateError(f"Its connection to {service} broke ({cause}).") from None
