"""What the guard does for the browser, where no Chromium is needed to see it."""

import asyncio
from types import SimpleNamespace

import pytest
from mitmproxy.http import Headers

from housekey.authd.proxy.cluster_listener import ClusterListener
from housekey.authd.proxy.limits import MAX_HOSTS_PER_ACT
from housekey.authd.proxy.pages import Pages
from housekey.authd.proxy.request.browsing import kind_of, naming_the_operation
from housekey.common.rpc.messages import to_word
from housekey.sentinel.decision.cases import open_case
from housekey.v1 import decisions_pb2 as pb
from housekey.v1.proxy_pb2 import BrowserState


def test_pages_reach_only_so_many_hosts_until_the_next_act():
    pages = Pages()
    assert not any(pages.take(f"{number}.test", False) for number in range(MAX_HOSTS_PER_ACT))

    assert "hosts for each act" in pages.take("more.test", False)
    assert pages.take("0.test", False) == ""
    pages.note_act("second", "")
    assert pages.take("more.test", False) == ""


def kind(pages, host="shop.co.uk", target="/save", act_host="app.shop.co.uk", **headers):
    request, state = pb.HttpRequest(method="POST", host=host, target=target), BrowserState(act_host=act_host)
    return to_word(pb.BrowsingKind, kind_of(request, Headers(**headers), state, pages))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"host": "api.shop.co.uk"}, "submit"),
        ({"host": "myshop.co.uk"}, "background"),
        ({"act_host": ""}, "background"),
        ({"sec_fetch_mode": "no-cors"}, "background"),
        ({"sec_fetch_mode": "navigate", "host": "bank.test"}, "submit"),
        ({"sec_fetch_mode": "navigate", "act_host": ""}, "background"),
    ],
)
def test_a_write_is_a_submit_if_an_act_can_have_caused_it(given, expected):
    assert kind(Pages(), **given) == expected


def test_what_a_page_sends_by_itself_stays_its_own_during_an_act_unless_the_act_is_repeated():
    pages = Pages()
    assert kind(pages, target="/beat?at=1", act_host="") == "background"

    pages.note_act("first", 'button "Save"')
    assert [kind(pages, target="/beat?at=22"), kind(pages)] == ["background", "submit"]
    pages.note_act("second", 'button "Save"')
    assert kind(pages, target="/beat?at=333") == "submit"
    pages.note_act("third", 'link "Next"')
    pages.has_navigated = True
    assert kind(pages) == "background"


@pytest.mark.parametrize(("target", "host"), [("bank.test:8443", "bank.test"), ("[2001:db8::1]", "2001:db8::1")])
def test_rules_and_marks_see_an_acts_host_without_its_port(target, host):
    request = pb.DecideRequest(local=pb.LocalAction(name="browser.enter", targets=[target]))
    assert open_case(request, None).host == host


def submit(body, method="POST", content_type="application/json", **headers):
    request = pb.HttpRequest(method=method, scheme="https", host="shop.test", port=443, target="/notes", has_body=True)
    request.body, request.body_digest, request.content_type = body, b"digest", content_type
    request.headers = naming_the_operation(Headers(**headers))
    request.browsing.CopyFrom(pb.Browsing(kind=pb.BROWSING_KIND_SUBMIT, site="shop.test"))
    return open_case(pb.DecideRequest(http=request), SimpleNamespace(connectors=[]))


def test_a_yes_is_bound_to_a_header_that_names_the_operation_and_outlasts_the_others():
    liking = submit(b"[7]", next_action="like", x_csrf_token="a", x_transaction="a")

    assert liking.digest == submit(b"[7]", next_action="like", x_csrf_token="b", x_transaction="b").digest
    assert liking.digest != submit(b"[7]", next_action="erase", x_csrf_token="a", x_transaction="a").digest


def test_a_delete_is_critical_however_it_is_dressed():
    form, query = "application/x-www-form-urlencoded", b'{"query": "{ me }"}'

    assert [submit(b"_method=" + each, "POST", form).action.risk for each in (b"put", b"delete")] == [
        "write",
        "critical",
    ]
    assert [submit(query, method).action.risk for method in ("POST", "DELETE")] == ["read", "critical"]


def test_a_replica_that_drains_waits_for_both_an_attempt_and_its_browser():
    async def drain():
        listener, session = ClusterListener(None, None, None), SimpleNamespace(closed=asyncio.Event())
        attempt, browser = (SimpleNamespace(session=session, are_idle=each) for each in (False, True))
        listener._open = {b"attempt": attempt, b"browser": browser}
        draining = asyncio.create_task(listener.drain())
        await asyncio.sleep(0)
        assert not session.closed.is_set()

        attempt.are_idle = True
        await asyncio.wait_for(session.closed.wait(), 30)
        draining.cancel()

    asyncio.run(drain())
