"""Unpacks the workspace before its run, and packs it afterwards. sandboxes/pod_workspaces.py is the other side."""

import asyncio
import hashlib
import os
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import AsyncIterator

from housekey.common.streams import Stream

# The same files give the same bytes, whichever pod and user holds them.
_PACKING = ("--create", "--sparse", "--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--null", "-T", "-")


async def unpack(folder: str, agent: Stream) -> None:
    reader, writer = agent
    has_failed = False
    if left := int(await reader.readline()):
        tar = await asyncio.create_subprocess_exec("tar", "-xp", cwd=folder, stdin=PIPE)
        assert tar.stdin
        while left:
            tar.stdin.write(piece := await reader.readexactly(min(left, 1 << 18)))
            await tar.stdin.drain()
            left -= len(piece)
        tar.stdin.close()
        has_failed = bool(await tar.wait())
    writer.write(b"failed\n" if has_failed else b"done\n")


async def _archive(folder: str) -> AsyncIterator[bytes]:
    """Nothing at all for an empty folder."""
    if names := sorted(os.listdir(os.fsencode(folder))):
        tar = await asyncio.create_subprocess_exec("tar", *_PACKING, cwd=folder, stdin=PIPE, stdout=PIPE)
        assert tar.stdin
        assert tar.stdout
        tar.stdin.write(b"".join(b"./%s\0" % name for name in names))
        tar.stdin.close()
        while piece := await tar.stdout.read(1 << 18):
            yield piece
        if await tar.wait():
            raise OSError("tar could not pack the workspace")


async def pack(folder: str, agent: Stream) -> None:
    """Once to give its size and digest, and again if it is wanted, so that it needs no room for a copy."""
    reader, writer = agent
    await (await asyncio.create_subprocess_exec("chmod", "-R", "u+rX", folder, stderr=DEVNULL)).wait()
    size, digest = 0, hashlib.sha256()
    async for piece in _archive(folder):
        size += len(piece)
        digest.update(piece)
    writer.write(f"{size} {digest.hexdigest()}\n".encode())
    if await reader.readline():
        async for piece in _archive(folder):
            writer.write(piece)
            await writer.drain()
