"""Lets a channel's app call its service, through system runs that hold only the channel's own credential."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager

import grpc

from housekey.chat_apps.interface import Access, App, Bot, OpenRun
from housekey.common.database.engine import Row
from housekey.common.errors import HousekeyError, StateError
from housekey.common.proxy_client.system_runs import CHANNEL_ACCOUNT, SystemRun, open_system_run
from housekey.common.rpc.clients import explain
from housekey.common.rpc.messages import storable
from housekey.common.service import Service
from housekey.v1.proxy_pb2 import ConnectionNames, OpenProxyRequest, OpenProxyResponse

log = logging.getLogger(__name__)


def bot_of(channel: Row) -> Bot:
    return Bot(channel.bot_id, channel.bot)


def sending_to(app: App, address: str, reply: Mapping[str, str]) -> Access:
    return app.SENDING._replace(targets=[reply.get("channel", address)])


def run_opener(service: Service, owner: str, kind: str, account: str = CHANNEL_ACCOUNT) -> OpenRun:
    def open_run(access: Access) -> AbstractAsyncContextManager[SystemRun]:
        def actions(proxy: OpenProxyResponse) -> Sequence[str]:
            if not proxy.connections:
                raise StateError(f"Its credential is not in the vault; `housekey channels add {kind}` puts it there.")
            return access.actions

        names = ConnectionNames(names=[f"{access.connector}/{account}"])
        opening = OpenProxyRequest(only_connections=names, for_channel=True)
        return open_system_run(service.home, service.peers, owner, opening, (), actions, access.targets)

    return open_run


def cause_of(error: Exception) -> str:
    if isinstance(error, grpc.aio.AioRpcError):
        return explain(error)
    if isinstance(error, HousekeyError):
        return storable(str(error))
    if isinstance(error, OSError):
        return "Its service did not answer in time, or the connection broke."
    log.error("A channel failed", exc_info=error)
    return "Housekey met an internal error; `housekey logs` has the details."
