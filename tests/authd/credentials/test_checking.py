"""A credential is tried before it is stored."""

import base64
import json

import pytest

from housekey.cli.gateway import each
from housekey.evaluation.demo.local_server import Reply
from housekey.v1.notices_pb2 import ListNoticesRequest
from tests.support.session import Exec
from tests.support.stack import eventually
from tests.support.world import CONNECTOR


def as_json(document, status=200):
    return Reply(status, json.dumps(document).encode())


@pytest.fixture(autouse=True)
def _shows_checks(world):
    world.shows_checks = True


def connection(stack, name):
    return next((one for one in stack.json("connections", "list") if one["connector"] == name), None)


def test_a_wrong_token_an_outage_and_a_missing_scope_leave_the_working_credential(stack, world):
    replies = {
        "ghp_works": as_json({"login": "ana"}),
        "this-is-not-a-token": as_json({"message": "Bad credentials"}, 401),
        "ghp_narrow": as_json({"message": "Resource not accessible"}, 403),
        "ghp_unlucky": Reply(503),
        "ghp_portal": Reply(body=b"<html>Sign in to this network</html>"),
        "ghp_moved": Reply(302, headers={"Location": "https://web.test/"}),
    }
    world.routes["/user"] = lambda request: replies[request.headers["Authorization"].removeprefix("Bearer ")]

    first = stack.refuses("connect", "github", "--token-stdin", stdin="this-is-not-a-token")
    assert "api.github.com rejected the credential (HTTP 401). Nothing was stored." in first
    assert not connection(stack, "github")
    assert "Connected github (ana)." in stack.ok("connect", "github", "--token-stdin", stdin="ghp_works")
    causes = ["rejected the credential", "may lack a scope", "is down or busy (HTTP 503)", "not answer as", "HTTP 302"]
    for token, cause in zip(list(replies)[1:], causes, strict=True):
        said = stack.refuses("connect", "github", "--token-stdin", stdin=token)
        assert cause in said
        assert "The earlier credential of github stays." in said

    assert {request.headers["Host"] for request in world.requests} == {"api.github.com"}
    assert connection(stack, "github")["identity"] == "ana"
    with Exec(stack) as run:
        assert run.get("https://api.github.com/user", token="GITHUB_TOKEN").json == {"login": "ana"}


def test_no_check_stores_it_untried_and_says_so(stack, world):
    done = stack.run("connect", "github", "--token-stdin", "--no-check", stdin="ghp_offline")

    assert (done.returncode, world.requests) == (0, [])
    assert "It was not tried." in done.stderr


def test_out_of_reach_a_first_credential_is_only_stored_and_an_earlier_one_stays(stack, world):
    def hang_up(_):
        raise OSError

    world.routes["/user"] = hang_up

    first = stack.run("connect", "github", "--token-stdin", stdin="ghp_first")
    second = stack.refuses("connect", "github", "--token-stdin", stdin="ghp_second")

    assert first.stdout.startswith("Stored the credential for github.")
    assert "api.github.com could not be reached" in first.stderr
    assert "could not be reached" in second
    assert "The earlier credential of github stays." in second


def test_each_service_gets_the_credential_where_it_reads_it(stack, world):
    world.routes["/.well-known/caldav"] = lambda _: Reply(301, headers={"Location": "/dav/"})
    stack.ok("connect", "telegram", "--token-stdin", stdin="111:made-up")
    stack.ok("connect", "brave", "--token-stdin", stdin="made-up-key")
    stack.ok("connect", "caldav", "--host", "other.test", "--user", "ana", "--token-stdin", stdin="made-up")
    stack.write("connectors/corp.yaml", "name: corp\nbased_on: github\nhosts: [site1.test]")
    stack.ok("connect", "corp", "--token-stdin", stdin="made-up")

    telegram, brave, _, caldav, enterprise = world.requests
    assert (telegram.path, telegram.headers["Authorization"]) == ("/bot111:made-up/getMe", None)
    assert brave.headers["X-Subscription-Token"] == "made-up-key"
    assert (caldav.method, caldav.path) == ("PROPFIND", "/dav/")
    assert caldav.headers["Authorization"] == f"Basic {base64.b64encode(b'ana:made-up').decode()}"
    assert (enterprise.headers["Host"], enterprise.path) == ("site1.test", "/api/v3/user")


def test_a_service_that_echoes_the_token_cannot_make_it_the_accounts_name(stack, world):
    stack.write("connectors/acme.yaml", CONNECTOR + "check: {path: /me, account: headers.authorization}\n")

    said = stack.ok("connect", "acme", "--as", "second", "--token-stdin", stdin="made-up-and-echoed")

    assert "authorization" in dict(world.requests[0].headers)
    assert "made-up-and-echoed" not in said + stack.ok("connections", "list", "--json")


def test_slack_rejects_within_a_200_when_connecting_and_later(stack, world):
    reply = {"ok": False, "error": "invalid_auth"}
    world.routes["slack.com"] = lambda _: as_json(reply)
    assert "rejected the credential (invalid_auth)" in stack.refuses(
        "connect", "slack", "--token-stdin", stdin="xoxp-1"
    )
    reply = {"ok": True, "user": "ana"}
    stack.ok("connect", "slack", "--token-stdin", stdin="xoxp-2")

    with Exec(stack) as run:
        reply = {"ok": False, "error": "token_revoked"}
        assert run.get("https://slack.com/api/users.list", token="SLACK_TOKEN").json == reply
        assert "housekey connect slack" in eventually(lambda: connection(stack, "slack")["problem"])
        eventually(
            lambda: "credential for slack" in str(list(each(stack.gateway.notices.ListNotices, ListNoticesRequest())))
        )
        reply = {"ok": False, "error": "channel_not_found"}
        run.get("https://slack.com/api/conversations.history", token="SLACK_TOKEN")
        eventually(lambda: not connection(stack, "slack")["problem"])
