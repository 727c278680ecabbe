"""A user's devices and tokens."""

from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import grpc
from starlette.responses import JSONResponse, Response

from housekey.common.rpc.messages import build
from housekey.gateway.console.visit import Visit, done, route
from housekey.gateway.users.scopes import ALL
from housekey.user_data.zones import chosen_zone
from housekey.v1 import push_pb2
from housekey.v1 import tokens_pb2 as pb


@route("GET /settings")
async def devices(visit: Visit) -> Response:
    listed = visit.api.tokens.ListTokens(pb.ListTokensRequest(page_size=50, page_token=visit["page"]))
    pushed = visit.api.push.ListPushDevices(push_pb2.ListPushDevicesRequest())
    return await visit.page(
        "settings", listed=listed, pushed=pushed, own_zone=visit.api.users.GetZone(pb.GetZoneRequest())
    )


@route("POST /settings/push/key")
async def push_key(visit: Visit) -> Response:
    return JSONResponse({"key": (await visit.api.push.GetPushKey(push_pb2.GetPushKeyRequest())).key})


@route("POST /settings/push")
async def switch_on_push(visit: Visit) -> Response:
    given = {name: visit[name] for name in ("endpoint", "p256dh", "auth")}
    await visit.api.push.SetPushDevice(
        build(push_pb2.SetPushDeviceRequest, given, shows_text=bool(visit["shows_text"]))
    )
    return done("A first notification is on its way.")


@route("POST /settings/push/{id}/remove")
async def switch_off_push(visit: Visit) -> Response:
    await visit.api.push.DeletePushDevice(push_pb2.DeletePushDeviceRequest(id=visit["id"]))
    return done("It gets no more notifications.")


async def learn_zone(visit: Visit) -> str:
    """On first use, the user's zone is taken from their browser."""
    if chosen := await visit.database.look_up(partial(chosen_zone, owner=visit.user)):
        return chosen
    guess = pb.SetZoneRequest(zone=visit.request.headers.get("housekey-zone", ""), is_guess=True)
    with suppress(grpc.aio.AioRpcError):  # the next request tries again
        if guess.zone and not (found := await visit.api.users.SetZone(guess, timeout=2)).is_default:
            return str(found.zone)
    return ""


@route("POST /settings/zone")
async def set_zone(visit: Visit) -> Response:
    saved = await visit.api.users.SetZone(pb.SetZoneRequest(zone=visit["zone"]))
    return done(f"Your time zone is {saved.zone}. Your routines keep their own zones.")


async def show_link(visit: Visit, link: pb.SignInLink) -> Response:
    is_local = urlsplit(link.url).hostname in ("127.0.0.1", "::1", "localhost")
    return await visit.part("sign_in_link", link=link, is_local=is_local)


@route("POST /settings/link")
async def own_link(visit: Visit) -> Response:
    return await show_link(visit, (await visit.api.users.CreateSignInLink(pb.CreateSignInLinkRequest())).link)


@route("POST /settings/tokens")
async def create_token(visit: Visit) -> Response:
    request = build(pb.CreateTokenRequest, {"name": visit["name"], "scopes": [ALL], "duration": visit.duration("for")})
    return await visit.part("token", secret=(await visit.api.tokens.CreateToken(request)).secret)


@route("POST /settings/tokens/{id}/revoke")
async def revoke(visit: Visit) -> Response:
    ended = await visit.api.tokens.RevokeToken(pb.RevokeTokenRequest(token=visit["id"]))
    if visit.session and visit.session.id == visit["id"]:
        return done(location="/sign-in")
    names = [*(f"{each.user}'s {each.name}" for each in ended.tokens), *ended.chats]
    return done(f"Revoked. With it ended: {', '.join(names)}." if names else "Revoked.")
