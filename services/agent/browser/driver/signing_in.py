"""Gives the browser a site's session, or fills in its login. Both hold placeholders, which authd replaces."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from playwright.async_api import Error

from housekey.agent.browser.driver.documents import Element
from housekey.agent.browser.driver.errors import ActError
from housekey.agent.browser.driver.hidden import hidden
from housekey.agent.browser.driver.tabs import Tab, Tabs
from housekey.v1.browser_pb2 import BrowserCookie, BrowserLogin, BrowserSignIn, BrowserStorage

_MAX_STORAGE_BYTES, _MAX_COOKIE_BYTES = 60_000, 16_000


async def read_storage(tab: Tab) -> BrowserStorage:
    tab.require_free()
    document = await tab.document()
    storage = BrowserStorage(origin=document.origin)
    for each in await tab.page.context.cookies(document.origin) if document.origin else ():
        cookie = BrowserCookie(name=each["name"], value=each["value"], domain=each["domain"], path=each["path"])
        cookie.expires, cookie.secure, cookie.same_site = max(int(each["expires"]), 0), each["secure"], each["sameSite"]
        if not each["httpOnly"] and storage.ByteSize() + cookie.ByteSize() <= _MAX_COOKIE_BYTES:
            storage.cookies.append(cookie)
    storage.items.update(await document.call("storage", _MAX_STORAGE_BYTES - storage.ByteSize()))
    return storage


def _items_of(storage: BrowserStorage) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in storage.items.items()]


async def add_session(tabs: Tabs, cookies: Iterable[BrowserCookie], storage: Sequence[BrowserStorage]) -> None:
    context = tabs.context
    # Only before the first page, whose own is newer from then on.
    if not tabs.present:
        cookies = [*(cookie for each in storage for cookie in each.cookies), *cookies]
        if origins := [{"origin": each.origin, "localStorage": _items_of(each)} for each in storage if each.items]:
            state: Any = {"cookies": [], "origins": origins}
            await context.set_storage_state(state)
    # One by one, since Chromium would refuse them all for one that it does not like.
    for each in cookies:
        cookie: Any = {"name": each.name, "value": each.value, "domain": each.domain, "path": each.path}
        cookie |= {"expires": each.expires or -1, "secure": each.secure, "httpOnly": each.http_only}
        with suppress(Error):
            await context.add_cookies([cookie | {"sameSite": each.same_site}])


async def sign_in(tab: Tab, judged: Element, refs: BrowserSignIn, login: BrowserLogin) -> None:
    """`judged` is the password's field, or with none the user's."""
    if refs.user_ref:
        field = tab.refs.element(refs.user_ref)
        if field.document is not judged.document or (await field.call("describe"))["role"] not in (
            "textbox",
            "combobox",
        ):
            raise ActError(f"{refs.user_ref} is not a text field of the same page, so nothing was typed.")
        await field.call("type", login.user, False)
    if refs.password_ref:
        hidden.add(login.password_placeholder)
        await judged.call("typePassword", login.password_placeholder)
    await tab.answered(tab.page.keyboard.press("Enter"))
