"""Signing in and staying signed in, against an OAuth server that we did not write."""

import asyncio
import re
import time
import urllib.request
from functools import partial

import grpc
import pytest

from housekey.authd.network.dialling import Dialler
from housekey.authd.network.http_client import HttpClient
from housekey.authd.oauth.provider import Provider, Tokens
from housekey.authd.oauth.refresher import Refresher, refresh_time_of
from housekey.authd.vault.sealing import VaultKey
from housekey.authd.vault.store import Account, Vault
from housekey.cli.gateway import each
from housekey.common.settings import Network
from housekey.common.times import now
from housekey.v1 import connections_pb2 as pb
from housekey.v1.notices_pb2 import ListNoticesRequest
from tests.support.lab import LAB
from tests.support.oauth_server import CLIENT_SECRET
from tests.support.session import Exec, order
from tests.support.stack import eventually

REDIRECT = "http://127.0.0.1:1/"
OAUTH = f"""\
oauth:
  authorize_url: {LAB}/o/authorize/
  token_url: {LAB}/o/token/
  device_url: {LAB}/o/device-authorization/
  revoke_url: {LAB}/o/revoke_token/
  read_scopes: read
  act_scopes: read write
  setup: Register a desktop client first.
  warning: Tokens of an unpublished app last a week.
"""


@pytest.fixture
def provider(oauth_server, lab, request):
    oauth_server.reset()
    with lab.serving(oauth_server):
        request.getfixturevalue("describe_lab")(more=OAUTH)
        yield oauth_server


def begin(stack, **options):
    options = {"client_id": "desktop", "client_secret": CLIENT_SECRET, "redirect_uri": REDIRECT} | options
    return stack.gateway.connections.BeginAuthorization(pb.BeginAuthorizationRequest(connector="lab", **options))


def finish(stack, begun, url):
    return stack.gateway.connections.FinishAuthorization(pb.FinishAuthorizationRequest(id=begun.id, redirect_url=url))


def sign_in(stack, provider, user="ana", **options):
    begun = begin(stack, **options)
    finish(stack, begun, provider.consent(begun.url, user))
    provider.paths.clear()


def read_until(process, pattern):
    said = ""
    while not (found := re.search(pattern, said)):
        line = process.stderr.readline()
        assert line, said
        said += line
    return found, said


def me(run, token="LAB_TOKEN"):
    return run.get(f"{LAB}/me", token=token)


def test_two_accounts_sign_in_by_redirect_and_by_pasting_and_no_token_is_seen(stack, provider):
    options = ("--client-id", "desktop", "--client-secret-stdin", "--access", "act")
    with stack.spawn("connect", "lab", *options) as first:
        first.stdin.write(CLIENT_SECRET)
        first.stdin.close()
        url, said = read_until(first, r"https://\S+")
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert b"close this page" in browser.open(provider.consent(url[0])).read()
        assert "$LAB_TOKEN." in first.stdout.read()
    assert "unpublished app" in said
    # The client is remembered, and with nobody to ask, it may only read.
    with stack.spawn("connect", "lab", "--as", "work") as second:
        url, _ = read_until(second, r"https://\S+")
        stdout, stderr = second.communicate(f"{REDIRECT}?code=1&state=forged\n {provider.consent(url[0], 'ben')}\r\n")
    assert "$LAB_TOKEN_WORK." in stdout, stderr

    with Exec(stack) as run:
        answers = [me(run).json, me(run, "LAB_TOKEN_WORK").json]

    assert answers == [
        {"user": "ana", "scope": "read write", "echo": f"Bearer {run.environment['LAB_TOKEN']}"},
        {"user": "ben", "scope": "read", "echo": f"Bearer {run.environment['LAB_TOKEN_WORK']}"},
    ]
    kept = b"".join(file.read_bytes() for file in stack.files())
    assert len(provider.live_tokens()) == 4
    assert not any(secret.encode() in kept for secret in (*provider.live_tokens(), CLIENT_SECRET))


def test_the_device_flow_waits_for_the_code(stack, provider):
    with stack.spawn("connect", "lab", "--device", "--client-id", "television") as process:
        code, _ = read_until(process, r"enter the code (\S+)")
        eventually(lambda: "/o/token/" in provider.paths)
        provider.enter_code(code[1])
        assert process.wait() == 0

    with Exec(stack) as run:
        assert me(run).json["user"] == "ana"


def test_a_sign_in_with_fewer_scopes_or_that_fails_its_check_leaves_the_earlier_one(stack, provider, describe_lab):
    sign_in(stack, provider, may_act=True)
    narrowed, unchecked = begin(stack, may_act=True), begin(stack, may_act=True)
    describe_lab(more=OAUTH + "check: {path: /nowhere}")

    with pytest.raises(grpc.RpcError, match=r"did not grant write\. The earlier credential of lab stays"):
        finish(stack, narrowed, provider.consent(narrowed.url.replace("scope=read+write", "scope=read"), "ben"))
    with pytest.raises(grpc.RpcError, match=r"\(HTTP 404\)\. The earlier credential of lab stays"):
        finish(stack, unchecked, provider.consent(unchecked.url, "ben"))

    with Exec(stack) as run:
        assert me(run).json["user"] == "ana"
    describe_lab(more=OAUTH + "check: {path: /me, account: user}")
    sign_in(stack, provider, "ben")
    assert "ben" in [one["identity"] for one in stack.json("connections", "list")]


def test_without_a_client_the_owner_is_told_how_to_make_one(stack, provider):
    done = stack.run("connect", "lab")

    assert done.returncode == 1
    assert "Register a desktop client first." in done.stderr
    assert "--client-id" in done.stderr.splitlines()[-1]


def test_a_sign_in_that_is_forged_declined_or_has_a_wrong_client_stores_nothing(stack, provider):
    begun, wrong = begin(stack), begin(stack, client_secret="another")
    attempts = [
        (begun, provider.consent(wrong.url), "not the address that this sign-in"),
        (begun, provider.consent(begun.url, allow=False), "access_denied"),
        (wrong, provider.consent(wrong.url), "invalid_client"),
    ]
    for which, url, words in attempts:
        with pytest.raises(grpc.RpcError, match=words):
            finish(stack, which, url)

    assert provider.live_tokens() == []
    listed = each(stack.gateway.connections.ListConnections, pb.ListConnectionsRequest())
    assert "lab" not in [connection.connector for connection in listed]


def test_five_calls_at_expiry_make_one_refresh(stack, provider):
    provider.set_lifetime(1)
    sign_in(stack, provider)
    provider.set_lifetime(3600)
    with Exec(stack) as run:
        time.sleep(1)
        run.begin(*[order("GET", f"{LAB}/me", token="LAB_TOKEN")] * 5)

        assert [answer.status for answer in run.answers()] == [200] * 5
    assert provider.paths.count("/o/token/") == 1


def test_a_provider_that_is_down_does_not_end_the_connection(stack, provider):
    provider.set_lifetime(1)
    sign_in(stack, provider)
    provider.set_lifetime(3600)
    provider.is_down = True
    with Exec(stack) as run:
        time.sleep(1)
        assert "could not be renewed just now" in me(run).json["detail"]

        provider.is_down = False
        assert me(run).status == 200


def test_a_revoked_credential_tells_the_agent_and_the_owner_how_to_mend_it(stack, provider):
    provider.set_lifetime(1)
    sign_in(stack, provider, account="old")
    provider.reset()
    mend = "`housekey connect lab --as old`"
    with Exec(stack) as run:
        time.sleep(1)
        assert [mend in me(run).json["detail"] for _ in range(2)] == [True, True]
        assert provider.paths == ["/o/token/"]
        eventually(lambda: mend in str(list(each(stack.gateway.notices.ListNotices, ListNoticesRequest()))))
        assert mend in stack.run("doctor").stdout

        sign_in(stack, provider, account="old")
        assert me(run).status == 200


def test_disconnecting_revokes_at_the_provider(stack, provider):
    sign_in(stack, provider)

    assert "its provider has revoked" in stack.ok("disconnect", "lab")
    assert provider.live_tokens() == []


def test_processes_refresh_one_at_a_time_ahead_of_expiry_and_keep_each_new_token(oauth_server, lab, open_database):
    """Each Refresher stands for a process: they share nothing but the database."""
    oauth_server.reset()
    key, account = VaultKey([bytes(32)]), Account("lab", "default")
    dialler = Dialler(Network(connect_to={"lab.test:443": lab.address}))
    provider_at = partial(Provider, http=HttpClient(dialler, lab.ca_file), assertion_for=None)
    databases = [open_database("authd") for _ in range(3)]

    async def refresh_together(tokens):
        settings = {"token_url": f"{LAB}/o/token/"}
        await Vault(databases[0], key).store("ana", account, "oauth", tokens.as_secret(), settings, refresh_time=now())
        for _ in range(2):
            vaults = [Vault(database, key) for database in databases]
            row = (await vaults[0].connections("ana"))[account]
            refreshers = [Refresher(*each, provider_at) for each in zip(databases, vaults, strict=True)]
            await asyncio.gather(*(refresher.refresh(row) for refresher in refreshers))
        vault = Vault(databases[0], key)
        return Tokens.from_secret(vault.reveal((await vault.connections("ana"))[account]))

    with lab.serving(oauth_server):
        provider, client = provider_at(f"{LAB}/o/token/"), Tokens("desktop", CLIENT_SECRET, scopes=["read"])
        url, _, verifier = asyncio.run(provider.authorization_url(client, f"{LAB}/o/authorize/", REDIRECT, {}))
        code = re.search(r"code=(\w+)", oauth_server.consent(url))[1]
        stored = asyncio.run(refresh_together(asyncio.run(provider.exchange_code(client, code, REDIRECT, verifier))))

    assert oauth_server.paths.count("/o/token/") == 3
    assert oauth_server.live_tokens() == [stored.access_token, stored.refresh_token]
    assert stored.expires_at - refresh_time_of(stored).timestamp() == pytest.approx(300)
