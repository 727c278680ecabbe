"""Gets Sentinel's verdict on each act. Private data can enter the browser in no other way.

What the model types is data for that site. Any other act tells the page only which choice was made, and is charged the
bits that this could carry, as a given link is.
"""

from collections import Counter
from math import log2
from urllib.parse import urlsplit

from housekey.agent.runs.task import Assignment
from housekey.agent.tools.permissions import Permissions
from housekey.common.errors import HousekeyError, RefusedError
from housekey.common.service import Service
from housekey.formats.sites import is_own_origin
from housekey.formats.stored_files import size_in_words
from housekey.v1.browser_pb2 import BrowserAct, BrowserSignIn, BrowserTarget
from housekey.v1.decisions_pb2 import LocalAction
from housekey.v1.proxy_pb2 import DescribeLinkRequest, DescribeLinkResponse
from housekey.v1.proxy_pb2_grpc import ProxyServiceStub
from housekey.v1.sites_pb2 import Site

# The page cannot notice these.
_LOOKS = ("wait", "find", "read", "look", "screenshot")
_KEYS = {"Enter", "Tab", "Shift+Tab", "Escape", "Space", "Backspace", "Delete", "Home", "End", "PageUp", "PageDown"}
_KEYS |= {"ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"}
# Those keys, the ways to scroll, going back, the tabs and a dialog's buttons.
_OTHER_CHOICES = 32
# A control can be clicked, downloaded or scrolled to, and a page can tell which.
_WAYS_TO_USE = 3
_NO_PASSWORDS = "Nothing may be typed into a password field. Use browser_sign_in, or else browser_hand_over."
# A site may lock an account after a few wrong tries.
_MAX_SIGN_INS = 3


def host_of(origin: str) -> str:
    return urlsplit(origin).netloc


def is_judged_as_it_leaves(link: DescribeLinkResponse) -> bool:
    """To open a link that acts is to write, and only authd can enter that in the ledger."""
    return link.request.acting_link and link.request.known_link and link.is_personal


def entered_by(act: BrowserAct, file_digest: str, file_size: int) -> str:
    """The data that the act gives the page, as the owner is shown it. Empty if there is none."""
    match act.WhichOneof("kind"):
        case "type":
            return f"Type:\n{act.type.text}"
        case "select":
            return f"Choose:\n{act.select.text}"
        case "upload":
            return f"Upload:\n{act.upload.text} ({size_in_words(file_size)}, SHA-256 {file_digest})"
        case "press" if act.press not in _KEYS:
            return f"Press:\n{act.press}"
        case "dialog" if act.dialog.text:
            return f"Answer:\n{act.dialog.text}"
    return ""


class Judge:
    def __init__(self, service: Service, assignment: Assignment, permissions: Permissions) -> None:
        self._run, self._permissions = (run := assignment.run), permissions
        self._sites, self._sign_ins = {each.id: each.host for each in assignment.proxy.sites}, Counter[str]()
        self._authd, self._options = ProxyServiceStub(service.peers.to("authd")), service.peers.as_owner(run.owner)

    async def judge_opening(self, url: str) -> DescribeLinkResponse:
        """Only the spelling that is returned was judged."""
        request = DescribeLinkRequest(conversation_id=self._run.conversation_id, url=url, sites=self._sites.values())
        link: DescribeLinkResponse = await self._authd.DescribeLink(request, **self._options)
        if link.site.id:  # its login may have been replaced since the attempt began
            self._sites[link.site.id] = link.site.host
        await self._permissions.require_act(LocalAction(name="browser.act", targets=[host_of(link.url)]))
        if not is_judged_as_it_leaves(link):
            await self._permissions.require_request(link.request)
        return link

    async def judge_visit(self, site: Site) -> None:
        if site.id not in self._sites:
            raise RefusedError(f"The login for {site.host} was removed, or not given to this run. Use browser_open.")
        await self._permissions.require_act(LocalAction(name="browser.visit", targets=[site.host]))
        await self._permissions.add_labels(["private"])

    async def judge_sign_in(self, refs: BrowserSignIn, target: BrowserTarget, site: Site) -> None:
        if not site.has_password:
            raise RefusedError(
                "No password is stored for this page. If it is one of the owner's sites, open it with browser_open. "
                "Otherwise use browser_hand_over, or have the owner add the site on the console's Sites page."
            )
        if not is_own_origin(site.host, target.origin):
            raise RefusedError(f"The login is only for {site.host}, and that field belongs to {target.origin[:200]}.")
        if target.is_password != bool(refs.password_ref):
            raise RefusedError("The password goes only into a password field, and the user's name into another.")
        if self._sign_ins[site.host] >= _MAX_SIGN_INS:
            raise RefusedError(f"The password has been tried {_MAX_SIGN_INS} times. Use browser_hand_over.")
        await self._permissions.require_act(LocalAction(name="browser.sign_in", targets=[site.host]))
        self._sign_ins[site.host] += bool(refs.password_ref)

    async def judge(self, act: BrowserAct, target: BrowserTarget, file_digest: str, file_size: int) -> None:
        if not (host := host_of(target.origin)):
            raise HousekeyError("No page is open; begin with browser_open.")
        local = LocalAction(name="browser.read", targets=[host])
        if entered := entered_by(act, file_digest, file_size):
            if target.is_password:
                raise RefusedError(_NO_PASSWORDS)
            local.name, local.preview = "browser.enter", entered
            local.remark = f"On {target.page_url[:300]}, in what the page calls {target.control[:200]!r}"
        elif act.WhichOneof("kind") not in _LOOKS:
            local.name, local.preview = "browser.act", f"{act.WhichOneof('kind')} {target.control[:200]}".strip()
            local.choice_bits = log2(_WAYS_TO_USE * max(target.choice_count, 0) + _OTHER_CHOICES)
        await self._permissions.require_act(local)
