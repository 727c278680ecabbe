import asyncio
import os
import socket
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import AsyncMock, MagicMock

from housekey.agent.browser.linking import Link
from housekey.agent.browser.pool import BrowserPool, Place
from housekey.common.settings import Browser


def test_a_link_that_outlasts_its_browser_never_hands_authd_the_listener_of_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    service = MagicMock()
    service.home.socket.return_value = "authd"
    service.peers.as_owner.return_value = {}
    service.peers.to.return_value.unary_unary.return_value = AsyncMock()

    def listener_given(authd):
        with authd.accept()[0] as connection, socket.socket(fileno=socket.recv_fds(connection, 99, 1)[1][0]) as given:
            return given.getsockname()

    async def use(authd, own, other):
        pool, process = BrowserPool(Browser()), SimpleNamespace(proxy_listener=own.fileno())
        browser = await pool.claim("ana", "a1", lambda: nullcontext(process), Place())
        async with Link(service, pool, "run", "credential").to(browser):
            os.dup2(other.fileno(), own.fileno())  # as when it stops, and another gets its number
            given = await asyncio.to_thread(listener_given, authd)
        await pool.close()
        return given

    with (
        socket.socket(socket.AF_UNIX) as authd,
        socket.socket(socket.AF_UNIX) as own,
        socket.socket(socket.AF_UNIX) as other,
    ):
        for each, name in ((authd, "authd"), (own, "own"), (other, "other")):
            each.bind(name)
        authd.listen()
        assert asyncio.run(use(authd, own, other)) == "own"
