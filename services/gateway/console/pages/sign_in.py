"""Spends a sign-in link. These two routes alone need no session."""

import secrets
from urllib.parse import urlencode

from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from housekey.common.errors import RefusedError
from housekey.common.home import FIRST_USER
from housekey.gateway.console.guards import secret_of
from housekey.gateway.console.visit import Visit, route
from housekey.gateway.tables import push_devices
from housekey.gateway.users.sessions import begin_session, find_link

_SPENT = "That link has been used, has expired, or was revoked."
_BROWSERS = {
    "Edg": "Edge",
    "Firefox": "Firefox",
    "FxiOS": "Firefox",
    "Chrom": "Chrome",
    "CriOS": "Chrome",
    "Safari": "Safari",
}
_SYSTEMS = ("iPhone", "iPad", "Android", "Mac", "Windows", "Linux")


@route("GET /sign-in")
async def follow(visit: Visit) -> Response:
    if "code=" in visit["code"]:  # a whole link was pasted
        return RedirectResponse(f"/sign-in?{urlencode({'code': visit['code'].rpartition('code=')[2]})}", 303)
    link = await find_link(visit.database, visit["code"])
    if link is None and visit.session:
        return RedirectResponse("/", 303)
    if link is None:
        return HTMLResponse(await visit.render("sign_in", problem=_SPENT if visit["code"] else ""), 401)
    # Another site must not choose who you are signed in as, and a redirect cannot be told from a typed address.
    # Whoever has the operator's link can act as anyone already.
    needs_no_press = link.owner == FIRST_USER and visit.user in ("", link.owner)
    return HTMLResponse(await visit.render("sign_in", guest=link.owner, needs_no_press=needs_no_press))


@route("POST /sign-in")
async def accept(visit: Visit) -> Response:
    """The key comes only in this answer. If an address could carry one, any site could plant its own."""
    agent, key = visit.request.headers.get("user-agent", ""), secrets.token_urlsafe(32)
    browser = next((name for sign, name in _BROWSERS.items() if sign in agent), "A browser")
    browser += next((f" on {system}" for system in _SYSTEMS if system in agent), "")
    link = await find_link(visit.database, visit["code"])
    if link is None or not await begin_session(visit.database, link, secret_of(key), browser):
        raise RefusedError(_SPENT)
    if (earlier := visit.session) and earlier.owner != link.owner:  # the newcomer must not be shown their pushes
        await visit.database.execute(earlier.owner, push_devices.delete().filter_by(token_id=earlier.id))
    return JSONResponse({"key": key, "message": "", "location": "/"})
