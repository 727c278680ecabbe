import pytest

from housekey.formats.sites import covers, is_own_origin, shares_cookies
from housekey.v1.runs_pb2 import CreateRunRequest
from housekey.v1.sites_pb2 import SetSiteRequest

PASSWORD = " made-up pass 7c1f"


def test_a_login_is_stored_replaced_and_removed_and_outlasts_a_new_key(stack):
    first = stack.json(
        "sites", "add", "HTTPS://Bücher.example/login?x", "--user", "ana", "--password-stdin", stdin=PASSWORD
    )
    stack.ok("sites", "add", "xn--bcher-kva.example.", "--user", "bo", "--password-stdin", stdin=f"{PASSWORD}\r\n")
    stack.ok("sites", "add", "shop.example:8443")
    stack.ok("vault", "rotate")

    listed = stack.json("sites", "list")
    assert [(each["url"], each["user"], each["has_password"]) for each in listed] == [
        ("https://xn--bcher-kva.example/", "bo", True),
        ("https://shop.example:8443/", "", False),
    ]
    assert listed[0]["id"] != first["id"]
    assert not [file for file in stack.files() if file.is_file() and b"pass 7c1f" in file.read_bytes()]
    stack.ok("sites", "remove", "bücher.example")
    assert "no site" in stack.refuses("sites", "remove", "bücher.example")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["http://shop.example"], "https"),
        (["192.168.1.1"], "connect_to"),
        (["shop"], "whole host"),
        (["my shop.example"], "not a site's host"),
        (["ana:hunter2@shop.example"], "no name or password"),
        (["shop.example", "--password-stdin"], "--user"),
        (["shop.example", "--user", "ana", "--password-stdin"], "line break"),
    ],
)
def test_what_is_no_login_is_refused(stack, arguments, cause):
    assert cause in stack.refuses("sites", "add", *arguments, stdin="first\nsecond")
    assert stack.json("sites", "list") == []


@pytest.mark.parametrize(
    ("site", "url", "fits"),
    [
        ("shop.co.uk", "https://www.shop.co.uk/", (True, True, True)),
        ("www.shop.co.uk", "https://eu.shop.co.uk/", (False, True, True)),
        ("app.shop.co.uk", "https://api.shop.co.uk/", (False, False, True)),
        ("shop.co.uk", "https://myshop.co.uk/", (False, False, False)),
        ("shop.co.uk", "https://shop.co.uk:8443/", (False, False, False)),
        ("github.io", "https://stranger.github.io/", (False, False, False)),
        ("127.0.0.1:8001", "http://127.0.0.1:8002/", (False, False, False)),
        ("shop.co.uk", "https://[shop.co.uk/", (False, False, False)),
    ],
)
def test_what_belongs_to_a_site(site, url, fits):
    assert (is_own_origin(site, url), covers(site, url), shares_cookies(site, url)) == fits


def test_a_run_that_only_does_research_is_given_no_site(stack, model):
    stack.gateway.sites.SetSite(SetSiteRequest(host="shop.example"))
    model.use_in(stack)

    for research in (False, True):
        stack.gateway.wait(stack.gateway.start(CreateRunRequest(prompt="Look.", research=research)).id)
        assert ("shop.example" in model.last_heard) != research
