"""A user's devices and tokens, and the operator's household."""

from urllib.parse import urlsplit

from starlette.responses import Response

from housekey.gateway.console.visit import Pages, Visit, done
from housekey.v1 import tokens_pb2 as pb


async def devices(visit: Visit) -> Response:
    return await visit.page("settings", listed=visit.api.tokens.ListTokens(pb.ListTokensRequest(page_size=500)))


async def _show(visit: Visit, link: pb.SignInLink) -> Response:
    is_local = urlsplit(link.url).hostname in ("127.0.0.1", "::1", "localhost")
    return await visit.part("sign_in_link", link=link, is_local=is_local)


async def own_link(visit: Visit) -> Response:
    return await _show(visit, (await visit.api.users.CreateSignInLink(pb.CreateSignInLinkRequest())).link)


async def revoke(visit: Visit) -> Response:
    await visit.api.tokens.RevokeToken(pb.RevokeTokenRequest(token=visit["id"]))
    if not visit.session or visit.session.id != visit["id"]:
        return done("Revoked.")
    visit.site.set_cookie(response := done(location="/sign-in"), "")
    return response


async def household(visit: Visit) -> Response:
    request = pb.ListUsersRequest(page_token=visit["page"])
    return await visit.page("household", listed=visit.api.users.ListUsers(request))


async def invite(visit: Visit) -> Response:
    return await _show(visit, (await visit.api.users.InviteUser(pb.InviteUserRequest(id=visit["name"]))).link)


PAGES: Pages = {
    "GET /settings": devices,
    "POST /settings/link": own_link,
    "POST /settings/tokens/{id}/revoke": revoke,
    "GET /household": household,
    "POST /household/invite": invite,
}
