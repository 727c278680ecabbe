"""Where the services of a cluster bring their attempts' connections."""

import asyncio
import logging
import ssl

from housekey.authd.proxy.listener import Connections
from housekey.authd.proxy.mitm.connection import Proxy
from housekey.authd.proxy.sessions import Session, Sessions
from housekey.common.proxy_client.relay import BEAT_SECONDS, CONNECTION, SESSION
from housekey.common.rpc.callers import may_call
from housekey.common.rpc.mutual_tls import PROXY_PORT, Mesh
from housekey.common.streams import CLOSING_SECONDS, keep_alive
from housekey.common.tasks import cancel_and_wait

log = logging.getLogger(__name__)
_GREETING_SECONDS = 15


class ClusterListener:
    def __init__(self, mesh: Mesh, sessions: Sessions, proxy: Proxy) -> None:
        self._mesh, self._sessions, self._proxy = mesh, sessions, proxy
        self._open: dict[bytes, Connections] = {}
        self._is_draining = False

    async def open(self) -> None:
        tls = self._mesh.context(ssl.Purpose.CLIENT_AUTH)
        self._server = await asyncio.start_server(
            self._serve_caller,
            self._mesh.own_address,
            PROXY_PORT,
            ssl=tls,
            ssl_shutdown_timeout=CLOSING_SECONDS,
            backlog=1024,
        )

    async def drain(self) -> None:
        """Each session is let go at a moment when it has no request under way, and moves to another replica."""
        self._is_draining = True
        while self._open or self._sessions.has_writes_under_way():
            # An attempt and its browser end together.
            busy = {each.session.closed for each in self._open.values() if not each.are_idle}
            for connections in self._open.values():
                if connections.session.closed not in busy:
                    connections.session.closed.set()
            await asyncio.sleep(0.05)

    async def _serve_caller(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            names = [name for _, name in writer.get_extra_info("peercert").get("subjectAltName", ())]
            if not may_call(self._mesh.service_named(names), "/housekey.v1.ProxyService/OpenProxy"):
                return
            kind, _, credential = (await asyncio.wait_for(reader.readline(), _GREETING_SECONDS)).strip().partition(b" ")
            if kind == CONNECTION and credential in self._open:
                await self._open[credential].serve(reader, writer)
            elif kind == SESSION and not self._is_draining and (session := await self._sessions.admit(credential)):
                await self._hold(session, credential, reader, writer)
        except OSError:
            pass
        except Exception:
            log.exception("A sandbox could not be connected to the proxy")
        finally:
            writer.close()

    async def _hold(
        self, session: Session, credential: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        keep_alive(writer)
        connections = self._open[credential] = Connections(self._proxy, session)
        ends = (asyncio.ensure_future(reader.read(1)), asyncio.ensure_future(session.closed.wait()))
        try:
            while not any(end.done() for end in ends):
                writer.write(b"1")
                await asyncio.wait(ends, timeout=BEAT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        finally:
            if self._open.get(credential) is connections:
                del self._open[credential]
            connections.abort()
            self._sessions.release(session)
            await cancel_and_wait(*ends)
