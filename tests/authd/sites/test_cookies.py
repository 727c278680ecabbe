import time

import pytest

from housekey.authd.sites.cookies import MAX_COOKIES, merged, read_cookie, with_placeholder, with_real_values


def read(header, host="app.shop.co.uk"):
    return read_cookie(header, host, "/account/orders")


def test_a_cookie_is_read_as_a_browser_would():
    plain = read(' id = "a=b,c" ')
    assert (plain.name, plain.value, plain.domain, plain.path) == ("id", '"a=b,c"', "app.shop.co.uk", "/account")
    assert (plain.expires, plain.secure, plain.http_only, plain.same_site) == (0, False, False, "Lax")

    full = read("id=1;DOMAIN=.Shop.co.uk;path=/;secure;HTTPONLY;samesite=none;Max-Age=60;Expires=Thu, 01 Jan 1970")
    assert (full.domain, full.path, full.secure, full.http_only) == (".shop.co.uk", "/", True, True)
    assert (full.same_site, full.expires) == ("None", pytest.approx(time.time() + 60, abs=30))


@pytest.mark.parametrize("header", ["id", "=1", "id=1; Domain=co.uk", "id=1; Domain=other.test", f"id={'x' * 5000}"])
def test_what_a_browser_would_refuse_is_not_kept(header):
    assert read(header) is None


@pytest.mark.parametrize("ending", ["Max-Age=0", "max-age=-1", "expires=Thu, 01-Jan-1970 00:00:01 GMT"])
def test_a_site_can_end_its_session(ending):
    assert merged([read("id=1")], [read(f"id=deleted; {ending}")]) == []


def test_the_oldest_cookies_make_room():
    kept = merged([read(f"c{number}=1") for number in range(MAX_COOKIES)], [read("c0=2"), read("new=1")])
    assert (len(kept), kept[0].name, [each.value for each in kept if each.name == "c0"]) == (MAX_COOKIES, "c2", ["2"])


def test_a_placeholder_counts_only_under_its_own_name_and_on_its_own_host():
    header = "id=secret; HttpOnly"
    kept = [read(header), read("csrftoken=plain")]
    held = with_placeholder(header, kept[0]).partition(";")[0]
    assert ("secret" in held, with_placeholder("csrftoken=plain", kept[1])) == (False, "csrftoken=plain")

    sent = f"{held}; csrftoken=plain; theme={kept[0].placeholder}"
    assert with_real_values(sent, kept, "app.shop.co.uk") == "id=secret; csrftoken=plain"
    assert with_real_values(sent, kept, "blog.shop.co.uk") == "csrftoken=plain"


def test_a_session_is_taken_out_of_replies_whatever_else_its_name_says():
    sessions = ["account_session", "estate_sid", "device_token", "accountAuth"]
    for_pages = ["csrf_session_token", "oauth_state", "account_id", "lang"]

    assert [name for name in (*sessions, *for_pages) if read(f"{name}=1; HttpOnly").must_not_be_echoed] == sessions
