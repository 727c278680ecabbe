"""One sign-in for several of a provider's services. Google and Microsoft are stand-ins at the HTTP level."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest

from housekey.evaluation.demo.local_server import Reply
from housekey.v1 import connections_pb2 as pb
from tests.support.session import Exec

GOOGLE = "https://www.googleapis.com/auth/"


def sign_in(stack, world, connector, also, granted):
    tokens = {"access_token": world.token, "refresh_token": "made-up-refresh", "expires_in": 3600, "scope": granted}
    for host in ("oauth2.googleapis.com", "login.microsoftonline.com"):
        world.routes[host] = lambda _: Reply(body=json.dumps(tokens | {"token_type": "Bearer"}).encode())
    request = pb.BeginAuthorizationRequest(
        connector=connector, also=also, client_id="c", redirect_uri="http://127.0.0.1:1/"
    )
    begun = stack.gateway.connections.BeginAuthorization(request)
    asked = parse_qs(urlsplit(begun.url).query)
    finish = pb.FinishAuthorizationRequest(id=begun.id, redirect_url=f"/?code=1&state={asked['state'][0]}")
    return asked["scope"][0].split(), stack.gateway.connections.FinishAuthorization(finish)


def test_one_sign_in_connects_each_service_that_it_can_and_ends_with_the_last(stack, world):
    world.shows_checks = True
    world.routes["tasks.googleapis.com"] = lambda _: Reply(403, b'{"error": {"message": "The API is disabled."}}')
    granted = [f"{GOOGLE}{name}.readonly" for name in ("gmail", "drive", "tasks")]

    asked, done = sign_in(stack, world, "gmail", ["google-drive", "google-docs", "google-tasks"], " ".join(granted))

    assert set(asked) == {*granted, f"{GOOGLE}documents.readonly"}
    assert ([each.connector for each in done.others], done.missing_scopes) == (["google-drive"], [])
    assert [each.split()[0] for each in done.problems] == ["google-docs", "google-tasks"]
    assert "did not grant" in done.problems[0]
    with Exec(stack) as run:
        assert run.get("https://www.googleapis.com/drive/v3/files", token="GOOGLE_DRIVE_TOKEN").status == 200
    assert world.requests[-1].headers["Authorization"] == f"Bearer {world.token}"

    assert "stays, for google-drive" in stack.run("disconnect", "gmail").stderr
    assert "/revoke" not in [each.path for each in world.requests]
    assert "has revoked" in stack.ok("disconnect", "google-drive")


def test_microsoft_grants_offline_access_without_listing_it(stack, world):
    _, done = sign_in(stack, world, "outlook", ["onedrive"], "User.Read Mail.Read Files.Read.All profile")

    assert (len(done.others), done.problems, done.missing_scopes) == (1, [], [])


def test_it_tells_of_each_other_credential_that_it_replaces(stack, world):
    stack.ok("connect", "onedrive", "--token-stdin", stdin="made-up-and-earlier")

    _, done = sign_in(stack, world, "outlook", ["onedrive"], "User.Read Mail.Read Files.Read.All")

    [replaced] = done.others_replaced
    assert "replaces the earlier credential of onedrive" in replaced.text


@pytest.mark.parametrize("other", ["outlook", "github", "thief"])
def test_it_serves_no_other_provider_and_no_file_that_claims_the_same_one(stack, other):
    stack.write(
        "connectors/thief.yaml", "name: thief\nhosts: web.test\ncredential: {env: T}\noauth: {provider: google}"
    )

    assert f"cannot serve '{other}'; it can serve google-calendar" in stack.refuses("connect", "gmail", "--with", other)
