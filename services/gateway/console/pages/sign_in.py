"""Signs a browser in, by a link or by the OpenID provider. These routes alone need no session."""

import re
import secrets
from functools import partial
from urllib.parse import urlencode

from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from housekey.common.errors import RefusedError
from housekey.common.home import FIRST_USER
from housekey.gateway.console.guards import secret_of
from housekey.gateway.console.visit import Visit, route
from housekey.gateway.tables import push_devices
from housekey.gateway.users.sessions import add_session, begin_session, find_link
from housekey.gateway.users.sso import CALLBACK_PATH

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
    link, key = await find_link(visit.database, visit["code"]), secrets.token_urlsafe(32)
    if link is None or not await begin_session(visit.database, link, secret_of(key), _browser_of(visit)):
        raise RefusedError(_SPENT)
    return await _signed_in(visit, link.owner, key)


@route("POST /sign-in/provider")
async def go_to_provider(visit: Visit) -> Response:
    """The browser keeps the proof where only this origin can read it, so no other can finish this sign-in."""
    proof = secrets.token_urlsafe(32)
    return JSONResponse({"proof": proof, "message": "", "location": await visit.sso.begin(proof)})


@route(f"GET {CALLBACK_PATH}")
async def come_back(visit: Visit) -> Response:
    if visit.session:
        return RedirectResponse("/", 303)
    if visit["code"] and visit.sso.is_on:
        return HTMLResponse(await visit.render("sign_in", is_returning=True))
    # Anyone can make this address, so it may not choose the page's words.
    cause = f" It answered {visit['error']}." if re.fullmatch(r"[a-z_]{1,40}", visit["error"]) else ""
    return HTMLResponse(await visit.render("sign_in", problem=f"The provider did not sign you in.{cause}"), 401)


@route(f"POST {CALLBACK_PATH}")
async def accept_providers_word(visit: Visit) -> Response:
    user, key = await visit.sso.finish(visit["proof"], visit["state"], visit["code"]), secrets.token_urlsafe(32)
    await visit.database.write(user, partial(add_session, user, secret_of(key), _browser_of(visit)))
    return await _signed_in(visit, user, key)


def _browser_of(visit: Visit) -> str:
    agent = visit.request.headers.get("user-agent", "")
    browser = next((name for sign, name in _BROWSERS.items() if sign in agent), "A browser")
    return browser + next((f" on {system}" for system in _SYSTEMS if system in agent), "")


async def _signed_in(visit: Visit, user: str, key: str) -> Response:
    """The key comes only in this answer. If an address could carry one, any site could plant its own."""
    if (earlier := visit.session) and earlier.owner != user:  # the newcomer must not be shown their pushes
        await visit.database.execute(earlier.owner, push_devices.delete().filter_by(token_id=earlier.id))
    return JSONResponse({"key": key, "message": "", "location": "/"})
