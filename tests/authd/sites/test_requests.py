"""One site's requests on their way through authd, with no browser."""

import asyncio
from types import SimpleNamespace

import pytest
from mitmproxy import http

from housekey.authd.credentials.site import PageRequest, signs_in_at
from housekey.authd.sites.cookies import merged, read_cookie
from housekey.authd.sites.store import SiteSecrets
from housekey.common.rpc.messages import to_word
from housekey.v1 import decisions_pb2 as pb
from housekey.v1.proxy_pb2 import BrowserState

FORM = "application/x-www-form-urlencoded"
SESSION = read_cookie("id=the-owners; HttpOnly", "shop.test", "/")


class Shop:
    """Stands in for the store, and for a site that begins a new session with each reply."""

    def __init__(self):
        self.row = SimpleNamespace(owner="ana", id="sit_1", host="shop.test", sign_in_target="")
        self.cookies = [SESSION]

    async def find(self, owner, site_id):
        return self.row

    def reveal(self, row):
        return SiteSecrets("made-up-7c1f", self.cookies)

    async def note_reply(self, row, cookies, target):
        self.cookies, row.sign_in_target = merged(self.cookies, cookies), row.sign_in_target or target

    async def send(self, addresses):
        return http.Response.make(200, headers={"Set-Cookie": "id=new; HttpOnly; Path=/"})

    def take(self, target, body="", entered_host="", **headers):
        """Returns what kind of request it was taken for."""
        url = f"https://shop.test{target}"
        state = BrowserState(password_placeholder="PH", act_host="shop.test", entered_host=entered_host)
        request = http.Request.make("POST" if body else "GET", url, body, http.Headers(**headers))
        judged, page = pb.HttpRequest(target=target, content_type=FORM), PageRequest(self, self.row, state, url)
        exchange = SimpleNamespace(request=request, send=self.send, replace_body=request.set_content)
        asyncio.run(page.describe_body(judged, body.encode()))
        asyncio.run(page.send(SimpleNamespace(exchange=exchange, judged=judged, addresses=[], echoes={})))
        return to_word(pb.BrowsingKind, judged.browsing.kind)


def test_only_the_form_that_signed_in_passes_again_at_an_address_that_takes_every_form():
    shop = Shop()
    assert shop.take("/index.php?flow=a81b7c62", f"user=ana&pass=PH&{'a1' * 16}=1") == "sign-in"

    assert shop.take("/index.php?flow=99d0e4f1", f"user=ana&pass=PH&{'b2' * 16}=1", "shop.test") == "sign-in"
    assert shop.take("/index.php?flow=a81b7c62", "close=1&pass=PH") == "submit"
    assert shop.take("/index.php?flow=close", "user=ana&pass=PH") == "submit"


def test_a_form_that_is_named_for_signing_in_asks_once_the_agent_has_entered_something():
    (shop := Shop()).take("/session", "user=ana&pass=PH")

    assert shop.take("/admin/login/", "name=ana&pass=PH") == "sign-in"
    assert shop.take("/settings/login", "email=thief&pass=PH", "shop.test") == "submit"


@pytest.mark.parametrize(
    ("target", "is_so"),
    [
        *[(each, True) for each in ("/wp-login.php", "/users/sign_in", "/?_task=login", "/u/login/identifier?s=1")],
        *[(each, False) for each in ("/posts/how-to-login/", "/account/change-login", "/close?next=/login")],
    ],
)
def test_which_addresses_are_for_signing_in(target, is_so):
    assert signs_in_at(target, BrowserState()) == is_so


@pytest.mark.parametrize(
    ("headers", "kept"),
    [
        ({"sec_fetch_site": "cross-site", "sec_fetch_dest": "iframe"}, "the-owners"),
        ({"sec_fetch_site": "cross-site", "sec_fetch_dest": "document"}, "the-owners"),
        ({"sec_fetch_site": "same-origin", "sec_fetch_dest": "font"}, "the-owners"),
        ({"sec_fetch_site": "same-origin", "sec_fetch_dest": "empty", "cookie": f"id={SESSION.placeholder}"}, "new"),
        ({"sec_fetch_site": "none", "sec_fetch_dest": "document"}, "new"),
    ],
)
def test_a_request_that_went_without_the_session_does_not_replace_it(headers, kept):
    (shop := Shop()).take("/", **headers)

    assert [each.value for each in shop.cookies] == [kept]
