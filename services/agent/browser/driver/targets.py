"""Where an act would land, and whether that is still what was judged."""

from housekey.agent.browser.driver.documents import Element, ElementError, is_web
from housekey.agent.browser.driver.errors import ActError
from housekey.agent.browser.driver.keys import checked_key
from housekey.agent.browser.driver.limits import MAX_FRAMES, MAX_TYPED_CHARACTERS
from housekey.agent.browser.driver.outline import control_name
from housekey.agent.browser.driver.snapshots import page_words
from housekey.agent.browser.driver.tabs import Tab, origin_of
from housekey.v1.browser_pb2 import BrowserAct, BrowserTarget

DIRECTIONS = ("down", "up", "top", "bottom")
_MAX_URL_CHARACTERS = 8000


def ref_in(act: BrowserAct) -> str | None:
    match kind := act.WhichOneof("kind"):
        case "type" | "select" | "upload":
            return str(getattr(act, kind).ref)
        case "click":
            return act.click
        case "sign_in":
            return act.sign_in.password_ref or act.sign_in.user_ref
        case "download" if act.download:
            return act.download
        case "scroll" if act.scroll not in DIRECTIONS:
            return act.scroll
    return None


def check(act: BrowserAct) -> None:
    """What is wrong with it whatever the page."""
    match act.WhichOneof("kind"):
        case None:
            raise ActError("No act was given.")
        case "open" if not is_web(act.open.lower()) or len(act.open) > _MAX_URL_CHARACTERS:
            raise ActError(f"Only http and https URLs can be opened, of {_MAX_URL_CHARACTERS:,} characters at most.")
        case "press":
            checked_key(act.press)
        case "scroll" if act.scroll not in DIRECTIONS and not act.scroll.startswith("e"):
            raise ActError(f"Scroll {', '.join(DIRECTIONS)}, or to a ref.")
        case "find" if not act.find.strip():
            raise ActError("Give the words to find.")
        case "find" | "wait" if len(act.find + act.wait) > 500:
            raise ActError("Give 500 characters at most.")
        case "type" if len(act.type.text) > MAX_TYPED_CHARACTERS:
            raise ActError(f"At most {MAX_TYPED_CHARACTERS:,} characters can be typed at once.")
        case "sign_in" if not ref_in(act):
            raise ActError("Give the ref of the user's field, of the password's, or both.")
        case "dialog" if act.dialog.ref not in ("accept", "dismiss"):
            raise ActError('Answer a dialog with "accept" or "dismiss".')


async def focused(tab: Tab) -> Element:
    document = await tab.document()
    for _ in range(MAX_FRAMES):
        element = Element(document, await document.call("focus"))
        if not (await element.call("describe"))["isFrame"]:
            return element
        document = await document.frame_at(element.id)
    raise ActError("The focus is too many frames deep.")


async def locate(tab: Tab | None, act: BrowserAct, is_hidden: bool) -> tuple[BrowserTarget, Element | None]:
    target = BrowserTarget(link_url=act.open)
    if not tab:
        return target, None
    target.page_url, target.origin = tab.url[:_MAX_URL_CHARACTERS], origin_of(tab.url)
    target.choice_count = len(tab.refs.shown)
    if act.HasField("dialog") and tab.dialog:
        target.control = control_name(tab.dialog.type, page_words(tab.dialog.message, 100))
        if act.dialog.text and not tab.dialog_origin:
            raise ActError("The dialog belongs to no known site, so no text can be given to it.")
        target.origin = tab.dialog_origin or target.origin
    if (ref := ref_in(act)) is None and not act.HasField("press"):
        return target, None
    element = await focused(tab) if ref is None else tab.refs.element(ref)
    if not element.document.origin:
        raise ActError("That is in a frame or page of no known site, so nothing can be done there.")
    if is_hidden and ref is not None:
        # Styling one element alone could tell the page which one it was, so all are read.
        if not (item := next((each for each in (await tab.snapshot()).items if each.element == element), None)):
            raise ElementError
        role, name = item.role, item.text
    else:
        about = await element.call("describe")
        role, name = about["role"], page_words(about["name"])
    target.origin, target.is_password = element.document.origin, role == "password"
    # The button's words tell the owner and Sentinel what the form does, such as pay.
    if act.press.lower().endswith("enter") and (button := await element.call("defaultButton")):
        role, name = "button", page_words(button)
    target.control = control_name(role, name)
    if is_web(link := await element.call("linkOf")):
        if len(link) > _MAX_URL_CHARACTERS:
            raise ActError(f"The link is longer than {_MAX_URL_CHARACTERS:,} characters.")
        target.link_url = link
    elif link and act.HasField("click") and not link.startswith(("javascript:", "blob:", "data:", "about:")):
        raise ActError(f"The link leads to {page_words(link, 200)}, and only http and https pages can be opened.")
    return target, element


def require_judged(target: BrowserTarget, judged: BrowserTarget) -> None:
    if target.origin != judged.origin:
        raise ActError(f"The page has changed, and this would now go to {target.origin}. Nothing was done.")
    if target.is_password and not judged.is_password:
        raise ActError("The page has changed, and this would now go to a password field. Nothing was done.")
    if target.link_url != judged.link_url:
        raise ActError("The page has changed where the link leads. Nothing was done.")
