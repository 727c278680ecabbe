"""Joins byte streams. A sandbox's pod runs this file too, so it needs only the standard library."""

import asyncio
from contextlib import suppress

type Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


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
