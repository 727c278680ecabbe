"""Spends a sign-in link. These two routes alone need no session."""

from starlette.responses import HTMLResponse, RedirectResponse, Response

from housekey.common.database import Row
from housekey.common.errors import RefusedError
from housekey.gateway.console.visit import Pages, Visit, done
from housekey.gateway.sessions import begin_session, find_link

_SPENT = "That link has been used, or has expired."
_BROWSERS = {
    "Edg": "Edge",
    "Firefox": "Firefox",
    "FxiOS": "Firefox",
    "Chrom": "Chrome",
    "CriOS": "Chrome",
    "Safari": "Safari",
}
_SYSTEMS = ("iPhone", "iPad", "Android", "Mac", "Windows", "Linux")


async def follow(visit: Visit) -> Response:
    link = await find_link(visit.database, visit["code"])
    if link is None and visit.session:
        return RedirectResponse("/", 303)
    if link is None:
        return HTMLResponse(await visit.render("sign_in", problem=_SPENT if visit["code"] else ""), 401)
    # A chat app fetches the links in a message, and another site must not choose who you are signed in as.
    was_typed = visit.request.method == "GET" and visit.request.headers.get("sec-fetch-site", "none") == "none"
    if link.is_invitation or not was_typed or visit.user not in ("", link.owner):
        return HTMLResponse(await visit.render("sign_in", guest=link.owner))
    cookie, location = await _begin(visit, link)
    visit.site.set_cookie(response := RedirectResponse(location, 303), cookie)
    return response


async def accept(visit: Visit) -> Response:
    cookie, location = await _begin(visit, await find_link(visit.database, visit["code"]))
    visit.site.set_cookie(response := done(location=location), cookie)
    return response


async def _begin(visit: Visit, link: Row | None) -> tuple[str, str]:
    """The cookie, and where to go. The key travels in the fragment, which no server is sent."""
    agent, (cookie, key) = visit.request.headers.get("user-agent", ""), visit.site.new_session()
    browser = next((name for sign, name in _BROWSERS.items() if sign in agent), "A browser")
    browser += next((f" on {system}" for system in _SYSTEMS if system in agent), "")
    if link is None or not await begin_session(visit.database, link, cookie, browser):
        raise RefusedError(_SPENT)
    return cookie, f"/#key={key}" if key else "/"


PAGES: Pages = {"GET /sign-in": follow, "POST /sign-in": accept}
