"""Chat apps. A bot's tokens go to the vault as the account `channel`, which no sandbox is given."""

from contextlib import suppress

import grpc
from starlette.responses import Response

from housekey.common.errors import HousekeyError
from housekey.gateway.console.api import PATIENT
from housekey.gateway.console.visit import Pages, Visit, done
from housekey.v1 import channels_pb2 as pb
from housekey.v1.connections_pb2 import DeleteConnectionRequest, Mailbox, SetConnectionRequest

# Each is also the field that holds its secret.
_CONNECTORS = {"telegram": ["telegram"], "slack": ["slack", "slack-socket"], "email": ["mailbox"]}


async def listing(visit: Visit) -> Response:
    return await visit.page(
        "channels",
        listed=visit.api.channels.ListChannels(pb.ListChannelsRequest()),
        paired=visit.api.channels.ListPairings(pb.ListPairingsRequest()),
    )


async def add(visit: Visit) -> Response:
    if (kind := visit["kind"]) not in _CONNECTORS:
        raise HousekeyError("Choose Telegram, Slack or email.")
    listed = await visit.api.channels.ListChannels(pb.ListChannelsRequest())
    is_new = not any(each.own and each.kind == kind for each in listed.channels)
    mailbox = Mailbox(address=visit["address"], imap=visit["imap"], smtp=visit["smtp"]) if kind == "email" else None
    try:
        for name in _CONNECTORS[kind]:
            request = SetConnectionRequest(connector=name, account="channel", secret=visit[name], mailbox=mailbox)
            await visit.api.connections.SetConnection(request, timeout=PATIENT)
        wanted = pb.SetChannelRequest(kind=kind, shared=bool(visit["shared"]))
        channel = (await visit.api.channels.SetChannel(wanted, timeout=PATIENT)).channel
    except grpc.aio.AioRpcError:
        for name in _CONNECTORS[kind] if is_new else ():
            with suppress(grpc.aio.AioRpcError):
                await visit.api.connections.DeleteConnection(DeleteConnectionRequest(connector=name, account="channel"))
        raise
    return done(f"Listening as {channel.bot}. Now pair your chat with it.")


async def pair(visit: Visit) -> Response:
    issued = await visit.api.channels.CreatePairingCode(pb.CreatePairingCodeRequest(channel=visit["id"]))
    return await visit.part("pairing", issued=issued)


async def remove(visit: Visit) -> Response:
    await visit.api.channels.DeleteChannel(pb.DeleteChannelRequest(channel=visit["id"]), timeout=PATIENT)
    return done("Removed. Its token works until you revoke it at the service.")


async def prefer(visit: Visit) -> Response:
    await visit.api.channels.PreferPairing(pb.PreferPairingRequest(pairing=visit["id"]))
    return done("Approvals and notices go there now.")


async def unpair(visit: Visit) -> Response:
    await visit.api.channels.DeletePairing(pb.DeletePairingRequest(pairing=visit["id"]))
    return done("Unpaired.")


PAGES: Pages = {
    "GET /channels": listing,
    "POST /channels": add,
    "POST /channels/{id}/pair": pair,
    "POST /channels/{id}/remove": remove,
    "POST /pairings/{id}/prefer": prefer,
    "POST /pairings/{id}/remove": unpair,
}
