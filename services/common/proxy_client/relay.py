"""In a cluster a listening socket cannot be passed to authd, so its connections are carried there, over mutual TLS.

This stands at the place of authd's listener, so `local.py` works alike everywhere. A session lives in one replica of
authd, for as long as the stream that opened it. See authd/proxy/cluster_listener.py for the other side.
"""

import asyncio
import random
import socket
import ssl
from contextlib import suppress
from pathlib import Path

from housekey.common.handover import listen_at, receive_descriptors
from housekey.common.rpc.mutual_tls import PROXY_PORT, Mesh
from housekey.common.streams import CLOSING_SECONDS, Stream, splice
from housekey.common.tasks import cancel_and_wait

SESSION, CONNECTION = b"session", b"connection"
# authd sends a byte this often on a session's stream.
BEAT_SECONDS = 5
_SILENT_SECONDS = 15


class ProxyRelay:
    def __init__(self, path: Path, mesh: Mesh) -> None:
        self._host, self._tls = mesh.host_of("authd"), mesh.context(ssl.Purpose.SERVER_AUTH)
        self._mesh, self._socket = mesh, listen_at(path)

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as callers:
            while True:
                caller, _ = await asyncio.get_running_loop().sock_accept(self._socket)
                callers.create_task(self._serve_caller(caller))

    async def _serve_caller(self, caller: socket.socket) -> None:
        """On any failure the caller comes again, and its connections wait in the listener's queue meanwhile."""
        loop = asyncio.get_running_loop()
        with caller, suppress(OSError, IndexError):
            credential, descriptors = await receive_descriptors(caller, 1)
            with socket.socket(fileno=descriptors[0]) as listener:
                listener.setblocking(False)
                ends = [
                    loop.create_task(self._hold_session(credential, listener)),
                    loop.create_task(loop.sock_recv(caller, 1)),
                ]
                try:
                    await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    await cancel_and_wait(*ends)

    async def _hold_session(self, credential: bytes, listener: socket.socket) -> None:
        address = random.choice(await self._mesh.replicas_of("authd"))
        reader, writer = await self._open(address, SESSION, credential)
        accepting = None
        try:
            while await asyncio.wait_for(reader.read(64), _SILENT_SECONDS):
                accepting = accepting or asyncio.create_task(self._accept(listener, address, credential))
        finally:
            writer.transport.abort()
            await cancel_and_wait(*filter(None, [accepting]))

    async def _accept(self, listener: socket.socket, address: str, credential: bytes) -> None:
        async def carry(client: socket.socket) -> None:
            with client, suppress(OSError):
                remote = await self._open(address, CONNECTION, credential)
                await splice(remote, await asyncio.open_connection(sock=client.dup()))

        async with asyncio.TaskGroup() as connections:
            while True:
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
                connections.create_task(carry(client))

    async def _open(self, address: str, kind: bytes, credential: bytes) -> Stream:
        async with asyncio.timeout(3 if kind == SESSION else _SILENT_SECONDS):
            reader, writer = await asyncio.open_connection(
                address, PROXY_PORT, ssl=self._tls, server_hostname=self._host, ssl_shutdown_timeout=CLOSING_SECONDS
            )
        writer.write(b"%s %s\n" % (kind, credential))
        return reader, writer
