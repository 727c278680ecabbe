"""A user's devices and tokens."""

from urllib.parse import urlsplit

from starlette.responses import Response

from housekey.gateway.console.visit import Pages, Visit, done
from housekey.v1 import tokens_pb2 as pb


async def devices(visit: Visit) -> Response:
    return await visit.page("settings", listed=visit.api.tokens.ListTokens(pb.ListTokensRequest(page_size=500)))


async def show_link(visit: Visit, link: pb.SignInLink) -> Response:
    is_local = urlsplit(link.url).hostname in ("127.0.0.1", "::1", "localhost")
    return await visit.part("sign_in_link", link=link, is_local=is_local)


async def own_link(visit: Visit) -> Response:
    return await show_link(visit, (await visit.api.users.CreateSignInLink(pb.CreateSignInLinkRequest())).link)


async def revoke(visit: Visit) -> Response:
    ended = await visit.api.tokens.RevokeToken(pb.RevokeTokenRequest(token=visit["id"]))
    if visit.session and visit.session.id == visit["id"]:
        return done(location="/sign-in")
    names = [*(f"{each.user}'s {each.name}" for each in ended.tokens), *ended.chats]
    return done(f"Revoked. With it ended: {', '.join(names)}." if names else "Revoked.")


PAGES: Pages = {
    "GET /settings": devices,
    "POST /settings/link": own_link,
    "POST /settings/tokens/{id}/revoke": revoke,
}
