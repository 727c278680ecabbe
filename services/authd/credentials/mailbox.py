"""Offers a mailbox to sandboxes as a web service at a made-up host. The password never leaves authd but to log in."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from mitmproxy import http

from housekey.authd.credentials.interface import Credential, Outgoing
from housekey.authd.mailbox import api
from housekey.authd.mailbox.account import LoginRejectedError, MailAccount, usual_servers
from housekey.authd.network.dialling import Dialler
from housekey.authd.proxy.refusals import TOO_LATE, RefusalError, denial
from housekey.authd.vault.sealing import Secret
from housekey.common.database.engine import Row
from housekey.common.errors import HousekeyError
from housekey.common.home import FIRST_USER
from housekey.common.settings import split_address
from housekey.v1.connections_pb2 import Mailbox

MAILBOX_HOST = "mailbox.housekey.internal"
_MAX_SESSIONS = 4


def mailbox_settings(mailbox: Mailbox, user: str) -> dict[str, Any]:
    address = mailbox.address.strip()
    if address.count("@") != 1 or not address.isprintable() or " " in address:
        raise HousekeyError("A mailbox needs its address; give it with --address.")
    usual = usual_servers(address) or (None, None)
    servers = []
    for written, known, port in zip((mailbox.imap.strip(), mailbox.smtp.strip()), usual, (993, 465), strict=True):
        if not written and not known:
            raise HousekeyError(f"The mail servers for {address} are not known; name them with --imap and --smtp.")
        try:
            servers.append(split_address(written if ":" in written else f"{written}:{port}") if written else known)
        except ValueError as error:
            raise HousekeyError(f"{error}.") from None
    return {"address": address, "user": user or address, "imap": servers[0], "smtp": servers[1]}


class Mailboxes(Credential):
    is_served_by_authd = True

    def __init__(self, dialler: Dialler, roots: Path) -> None:
        self._dialler, self._roots = dialler, roots
        # Providers lock an account that logs in many times at once.
        self._sessions = asyncio.Semaphore(_MAX_SESSIONS)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self._roots)

    async def check_login(self, owner: str, settings: dict[str, Any], password: Secret) -> None:
        await asyncio.to_thread(api.check_login, *self._arguments(owner, settings, password))

    async def read(self, row: Row, password: Secret, target: str) -> api.Answer:
        """For a look-up of Sentinel's. Raises HousekeyError if the login fails."""
        arguments = self._arguments(row.owner, row.settings, password)
        async with self._sessions:
            return await asyncio.to_thread(api.answer, *arguments, "GET", target, "", b"")

    @asynccontextmanager
    async def _turn(self, abandoned: asyncio.Event) -> AsyncIterator[None]:
        """Waits for a free session, or until nobody wants one."""
        waits = (asyncio.ensure_future(self._sessions.acquire()), asyncio.ensure_future(abandoned.wait()))
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            yield
        finally:
            if not waits[0].cancel():
                self._sessions.release()
            waits[1].cancel()

    async def send(self, outgoing: Outgoing) -> http.Response:
        """Acts on the very bytes that Sentinel judged."""
        exchange, row, judged = outgoing.exchange, outgoing.row, outgoing.judged
        assert row
        asked = (judged.method, judged.target, judged.content_type, judged.body)
        arguments = (*self._arguments(row.owner, row.settings, outgoing.secret), *asked)
        async with self._turn(exchange.abandoned):
            if exchange.abandoned.is_set():
                raise RefusalError(denial(TOO_LATE))
            exchange.has_left = exchange.is_sent = True
            try:
                status, kind, body = await asyncio.to_thread(api.answer, *arguments)
            except LoginRejectedError:
                status, kind, body = 401, "text/plain", b"The mail server rejected the password."
        return http.Response.make(status, body, {"Content-Type": kind})

    def _arguments(self, owner: str, settings: dict[str, Any], password: Secret) -> tuple[MailAccount, Any, Any]:
        servers = {name: tuple(settings[name]) for name in ("imap", "smtp")}
        account = MailAccount(settings["address"], settings["user"], password.value.decode(), **servers)
        # The first user is the operator, whose naming a server is consent to its address.
        return account, self._dialler.blocking(may_be_private=owner == FIRST_USER), self._tls
