"""A channel's tokens in the vault. New ones are tried under another name, so that a wrong one replaces nothing."""

import asyncio
import secrets
from collections.abc import Sequence

import grpc

from housekey.chat_apps.interface import Bot
from housekey.chat_apps.kinds import app_of
from housekey.common.errors import HousekeyError, StateError
from housekey.common.proxy_client.system_runs import CHANNEL_ACCOUNT, TRIAL_PREFIX
from housekey.common.rpc.clients import ignoring
from housekey.common.service import Service
from housekey.gateway.channels.calling import cause_of, run_opener
from housekey.v1.connections_pb2 import DeleteConnectionRequest, SetConnectionRequest
from housekey.v1.connections_pb2_grpc import ConnectionServiceStub

# A mailbox's login is tried before it is stored.
_STORE_SECONDS = 120


class Credentials:
    def __init__(self, service: Service, owner: str, kind: str) -> None:
        self._service, self._owner, self._kind = service, owner, kind
        self._connectors = [each.connector for each in app_of(kind).SETUP.credentials]
        self._authd = ConnectionServiceStub(service.peers.to("authd"))

    async def bot_for(self, given: Sequence[SetConnectionRequest]) -> Bot:
        """Whose they are, if they work. With none given, those in the vault."""
        if not given:
            return await self._verify(CHANNEL_ACCOUNT)
        if sorted(each.connector for each in given) != sorted(self._connectors):
            raise HousekeyError(f"The channel takes one credential for each of: {', '.join(self._connectors)}.")
        trial = f"{TRIAL_PREFIX}{secrets.token_hex(4)}"
        try:
            await self.store(given, trial)
            return await self._verify(trial)
        finally:
            await asyncio.shield(self.erase(trial))

    async def store(self, given: Sequence[SetConnectionRequest], account: str = CHANNEL_ACCOUNT) -> None:
        for each in given:
            # The chat app tries them in its own way.
            each.account, each.keep_existing, each.skip_check = account, False, True
            await self._authd.SetConnection(each, **self._service.peers.as_owner(self._owner, _STORE_SECONDS))

    async def erase(self, account: str = CHANNEL_ACCOUNT) -> None:
        for connector in self._connectors:
            erasing = DeleteConnectionRequest(connector=connector, account=account)
            with ignoring(grpc.StatusCode.NOT_FOUND):
                await self._authd.DeleteConnection(erasing, **self._service.peers.as_owner(self._owner))

    async def _verify(self, account: str) -> Bot:
        try:
            return await app_of(self._kind).verify(run_opener(self._service, self._owner, self._kind, account))
        except Exception as error:
            # Its host has been named by now.
            outcome = "its token was not kept" if app_of(self._kind).SETUP.host_label else "nothing was changed"
            raise StateError(f"The channel does not work, so {outcome}. {cause_of(error)}") from None
