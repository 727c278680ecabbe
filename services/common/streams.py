"""Joins byte streams. A sandbox's pod runs this file too, so it needs only the standard library."""

import asyncio
import socket
from contextlib import suppress

type Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

# How long a closed TLS stream may take to deliver what it still holds, to a slow reader.
CLOSING_SECONDS = 600


def keep_alive(writer: asyncio.StreamWriter) -> None:
    """So that a peer whose node has vanished is missed within half a minute."""
    if (connection := writer.get_extra_info("socket")) is None:  # a TLS stream whose peer has already left
        return
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in ((socket.TCP_KEEPIDLE, 10), (socket.TCP_KEEPINTVL, 5), (socket.TCP_USER_TIMEOUT, 30_000)):
        connection.setsockopt(socket.IPPROTO_TCP, option, value)


async def pour(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


async def splice(one: Stream, other: Stream) -> None:
    """Until either ends, since TLS cannot close just one direction. What was read by then is still delivered."""
    directions = [asyncio.create_task(pour(one[0], other[1])), asyncio.create_task(pour(other[0], one[1]))]
    try:
        await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for direction in directions:
            direction.cancel()
        one[1].close()
        other[1].close()
