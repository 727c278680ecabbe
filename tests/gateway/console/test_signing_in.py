import asyncio
from contextlib import ExitStack
from datetime import timedelta
from functools import partial

import grpc
import pytest
from starlette.requests import Request

from housekey.client import Client
from housekey.common.database.engine import insert_row
from housekey.common.errors import RefusedError
from housekey.common.times import now
from housekey.gateway.console.guards import Site, secret_of
from housekey.gateway.tables import tokens
from housekey.gateway.users import sessions
from housekey.v1 import tokens_pb2 as pb
from housekey.v1.policy_pb2 import GetRulesRequest, SetRulesRequest
from tests.support.stack import eventually


def test_up_prints_a_link_that_works_once(stack, visitor_at):
    link = stack.ok("up", "--detach").split()[-1]
    first, second = visitor_at(link), visitor_at(link)
    assert first.origin == stack.json("status")["console_url"]
    assert first.head(link).status_code == 200
    assert "data-needs-no-press" in first.read(link)
    assert first.get("/").status_code == 401
    assert "Signed in as owner" in first.sign_in().read("/settings")
    assert not first.cookies
    assert "has been used" in second.get(link).text
    assert second.post("/sign-in", data={"code": second.code}).status_code == 403
    assert second.get("/").status_code == 401


def test_an_invitation_survives_a_preview_and_replaces_the_last(stack, visitor_at, name):
    old, new = (visitor_at(stack.ok("users", "invite", name).strip()) for _ in range(2))
    page = new.read(f"/sign-in?code={new.code}")
    assert (f"Sign in as {name}" in page, "data-needs-no-press" in page) == (True, False)
    assert f"Signed in as {name}" in new.sign_in().read("/settings")
    assert old.post("/sign-in", data={"code": old.code}).status_code == 403
    assert "is taken" in stack.refuses("users", "invite", "owner")
    # Nor does a link change who a browser is without being asked to.
    page = new.read(stack.json("users", "link")["url"])
    assert ("no longer be signed in as" in page, "data-needs-no-press" in page) == (True, False)


def test_a_change_needs_the_origin_and_the_key(member):
    add, port = partial(member.post, "/goals", data={"title": "Planted"}), member.base_url.port
    for origin in ("https://thief.test", f"http://127.0.0.1:{port + 1}", f"http://localhost:{port}", "null", ""):
        assert add(headers={"Origin": origin}).status_code == 403
    for key in ("", "guess", secret_of(member.headers["Housekey-Key"])):
        assert add(headers={"Housekey-Key": key}).status_code == 401
    assert add(headers={"Host": "rebound.test", "Origin": "http://rebound.test"}).status_code == 421
    page = member.read("/goals")
    assert "Planted" not in page
    assert member.headers["Housekey-Key"] not in page
    assert add().status_code == 200


def test_a_session_is_no_token_and_a_token_no_session(stack, member):
    key = member.headers["Housekey-Key"]
    for secret in (key, secret_of(key)):
        with Client.of_home(stack.home, secret) as thief, pytest.raises(grpc.RpcError) as refused:
            thief.users.CreateSignInLink(pb.CreateSignInLinkRequest())
        assert refused.value.code() == grpc.StatusCode.UNAUTHENTICATED
    assert member.get("/", headers={"Housekey-Key": stack.home.owner_token_file.read_text()}).status_code == 401
    assert not any(
        secret.encode() in file.read_bytes()
        for file in stack.files()
        if file.match("state/gateway.db*")
        for secret in (key, secret_of(key), member.code)
    )


def test_revoking_a_session_ends_its_stream(stack, member, name):
    (session,) = stack.gateway.tokens.ListTokens(pb.ListTokensRequest(user=name)).tokens
    with member.stream("GET", "/live") as stream:
        lines = stream.iter_lines()
        assert "event: change" in lines
        member.change(f"/settings/tokens/{session.id}/revoke")
        assert len(list(zip(range(12), lines, strict=False))) < 12
    assert member.get("/").status_code == 401


def test_a_user_has_only_so_many_streams_and_a_closed_one_is_free_again(member):
    def open_stream():
        return streams.enter_context(member.stream("GET", "/live")).status_code

    with ExitStack() as streams:
        assert [open_stream() for _ in range(33)] == [200] * 32 + [409]
        streams.close()
        eventually(lambda: open_stream() == 200)


def test_a_session_gets_no_more_than_the_token_that_asked_for_it(stack, visitor_at, name):
    def client(*scopes):
        request = pb.CreateTokenRequest(name=f"{name} {scopes}", scopes=scopes, duration={"seconds": 600})
        made = stack.gateway.tokens.CreateToken(request)
        return Client.of_home(stack.home, made.secret), made.token

    (narrow, _), (brief, token) = client("read", "policy"), client("all")
    with narrow, brief:
        assert narrow.policy.GetRules(GetRulesRequest()).etag
        for call in (
            lambda: narrow.users.CreateSignInLink(pb.CreateSignInLinkRequest()),
            lambda: narrow.policy.SetRules(SetRulesRequest(text="rules: []")),
        ):
            with pytest.raises(grpc.RpcError, match="needs the scope all"):
                call()
        visitor_at(brief.users.InviteUser(pb.InviteUserRequest(id=name)).link.url).sign_in()
    (session,) = stack.gateway.tokens.ListTokens(pb.ListTokensRequest(user=name)).tokens
    assert session.expire_time == token.expire_time


def test_links_and_unused_sessions_lapse(open_database, monkeypatch):
    database = open_database("gateway")
    maker = database.write_blocking("ana", lambda connection: insert_row(connection, tokens, owner="ana"))

    async def new_link():
        made = await database.write("ana", partial(sessions.create_link, "", "ana", maker, False))
        return await sessions.find_link(database, code := made.url.partition("=")[2]), code

    async def live_through():
        (link, _), (_, unused_code) = await new_link(), await new_link()
        begun = await asyncio.gather(*(sessions.begin_session(database, link, each, "A browser") for each in "ab"))
        assert sorted(begun) == [False, True]
        for days, is_alive in ((29, True), (58, True), (89, False)):
            monkeypatch.setattr(sessions, "now", lambda days=days: now() + timedelta(days=days))
            assert bool(await sessions.find_session(database, "ab"[begun.index(True)])) == is_alive
            assert await sessions.find_link(database, unused_code) is None

    asyncio.run(live_through())


def test_behind_tls_the_public_origin_is_the_only_one():
    def site(**headers):
        sent = [(name.replace("_", "-").encode(), value.encode()) for name, value in headers.items()]
        return Site(Request({"type": "http", "headers": [(b"host", b"127.0.0.1:1"), *sent]}), "https://keys.test:443")

    site(origin="https://keys.test").require_origin()
    for origin in ("http://keys.test", "http://127.0.0.1:1"):
        with pytest.raises(RefusedError):
            site(origin=origin).require_origin()
