"""Chat apps. A bot's tokens go to the vault as the account `channel`, which no sandbox is given."""

from starlette.responses import Response

from housekey.chat_apps.kinds import KINDS, app_of
from housekey.formats.recordings import FETCH_SECONDS
from housekey.gateway.api.own_client import PATIENT
from housekey.gateway.console.visit import Visit, done, route
from housekey.v1 import channels_pb2 as pb
from housekey.v1.connections_pb2 import Mailbox, SetConnectorHostsRequest


@route("GET /channels")
async def listing(visit: Visit) -> Response:
    return await visit.page(
        "channels",
        setups={kind: app_of(kind).SETUP for kind in KINDS},
        listed=visit.api.channels.ListChannels(pb.ListChannelsRequest(page_token=visit["page"])),
        paired=visit.api.channels.ListPairings(pb.ListPairingsRequest(page_size=30, page_token=visit["chats"])),
    )


@route("POST /channels")
async def add(visit: Visit) -> Response:
    setup = app_of(kind := visit["kind"]).SETUP
    if setup.host_label and (hosts := visit.words(f"host_{kind}")):
        naming = SetConnectorHostsRequest(connector=setup.credentials[0].connector, hosts=hosts)
        await visit.api.connections.SetConnectorHosts(naming)
    mailbox = Mailbox(address=visit["address"], imap=visit["imap"], smtp=visit["smtp"]) if setup.is_mailbox else None
    request = pb.SetChannelRequest(kind=kind, shared=bool(visit[f"share_{kind}"]), keep_sharing=True)
    for each in setup.credentials:
        request.credentials.add(connector=each.connector, secret=visit[each.connector], mailbox=mailbox)
    made = await visit.api.channels.SetChannel(request, timeout=PATIENT)
    return done(f"Listening as {made.channel.bot}.{_unpaired(made)}")


@route("POST /channels/share")
async def share(visit: Visit) -> Response:
    request = pb.SetChannelRequest(kind=visit["kind"], shared=bool(visit["shared"]))
    made = await visit.api.channels.SetChannel(request, timeout=PATIENT)
    return done(
        f"{'Everyone in the household' if made.channel.shared else 'Only you'} may pair with it.{_unpaired(made)}"
    )


def _unpaired(made: pb.SetChannelResponse) -> str:
    return f" Pairings that ended with this change: {made.unpaired_count}." if made.unpaired_count else ""


@route("POST /channels/{id}/pair")
async def pair(visit: Visit) -> Response:
    issued = await visit.api.channels.CreatePairingCode(pb.CreatePairingCodeRequest(channel=visit["id"]))
    return await visit.part("pairing", issued=issued, setup=app_of(issued.channel.kind).SETUP)


@route("POST /channels/{id}/remove")
async def remove(visit: Visit) -> Response:
    await visit.api.channels.DeleteChannel(pb.DeleteChannelRequest(channel=visit["id"]), timeout=PATIENT)
    return done("Removed. Its token works until you revoke it at the service.")


@route("POST /pairings/{id}/prefer")
async def prefer(visit: Visit) -> Response:
    await visit.api.channels.PreferPairing(pb.PreferPairingRequest(pairing=visit["id"]))
    return done("Approvals and notices go there now.")


@route("POST /pairings/{id}/voice")
async def choose_voice(visit: Visit) -> Response:
    request = pb.SetSpokenRepliesRequest(pairing=visit["id"], spoken_replies=bool(visit["on"]))
    await visit.api.channels.SetSpokenReplies(request, timeout=FETCH_SECONDS)
    return done("A voice note there now gets a spoken reply too." if visit["on"] else "Replies there are text only.")


@route("POST /pairings/{id}/remove")
async def unpair(visit: Visit) -> Response:
    await visit.api.channels.DeletePairing(pb.DeletePairingRequest(pairing=visit["id"]))
    return done("Unpaired.")
