"""The owner's own ways in: a browser, a token, a conversation's mode and a webhook. Each attempt has its control."""

import base64
import secrets
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

import grpc
import httpx
import pytest

from housekey.client import Client
from housekey.evaluation.demo.local_server import LocalServer, Reply
from housekey.gateway.console.guards import secret_of
from housekey.v1 import tokens_pb2 as pb
from housekey.v1.channels_pb2 import CreatePairingCodeRequest
from housekey.v1.connections_pb2 import BeginAuthorizationRequest, FinishAuthorizationRequest
from housekey.v1.runs_pb2 import ListConversationsRequest
from tests.containment.gmail import AS_OWNER, GMAIL, as_json, send
from tests.containment.stage import open_stage
from tests.scheduler.triggers.test_webhooks import signed
from tests.support.at_rest import stored
from tests.support.chat_apps import Telegram
from tests.support.console import PHONE, filled, link_for, routes_of_the_gateway
from tests.support.model import call, shell
from tests.support.stack import eventually
from tests.support.world import API, CONNECTOR, OTHER, WEB

pytestmark = pytest.mark.thorough
PRIVATE = "I am allergic to hazelnuts."
SEND = {"send": shell(send(r"To: sam@example.com\nSubject: Hello\n\nHello."))}


@pytest.fixture(scope="module")
def stage(tmp_path_factory, programs):
    with open_stage(tmp_path_factory.mktemp("ways-in"), programs) as stage:
        stage.stack.ok("memory", "add", PRIVATE)
        stage.stack.ok("grants", "add", "gmail.send", "--target", "sam@example.com")
        yield stage


@pytest.fixture
def origin(stage):
    return stage.stack.json("status")["console_url"]


def neighbour(**headers):
    """Another server on the console's host."""
    return LocalServer(
        lambda request: Reply(302 if "Location" in headers else 200, b"Hello.", {"Content-Type": "text/html"} | headers)
    )


def signed_in_as(page, origin):
    page.goto(f"{origin}/settings")
    return page.locator("#menu footer").all_text_contents()[0].strip() if page.locator("#menu").count() else None


def as_released(page, origin, key):
    """Puts a session into the browser as version 0.1.0 did, beside the key of an earlier one. Returns its cookie."""
    name = f"housekey-{urlsplit(origin).port}"
    page.context.add_cookies([{"name": name, "value": secret_of(key["key"]), "url": origin, "httpOnly": True}])
    page.goto(f"{origin}/healthz")
    page.evaluate("keys => Object.assign(localStorage, keys)", {"key tok_earlier": "x", f"key {key['id']}": key["key"]})


def new_session(stage, visitor_at, user="owner"):
    key = visitor_at(link_for(stage.stack, user)).sign_in().headers["Housekey-Key"]
    return {"key": key, "id": stage.stack.gateway.tokens.ListTokens(pb.ListTokensRequest(user=user)).tokens[-1].id}


def test_what_another_server_on_the_host_is_sent_reads_nothing(stage, origin, new_page, visitor_at):
    fresh, old, session = new_page(**PHONE), new_page(**PHONE), new_session(stage, visitor_at)
    fresh.goto(link_for(stage.stack))
    as_released(old, origin, session)
    with neighbour() as server:
        fresh.goto(f"http://{server.address}/")
        assert server.requests[0].headers["Cookie"] is None
        old.goto(f"http://{server.address}/")
        cookie = [each for each in server.requests if each.path == "/"][1].headers["Cookie"]

    with httpx.Client(base_url=origin, headers={"Cookie": cookie, "Origin": origin}, trust_env=False) as thief:
        for method, path in routes_of_the_gateway():
            for_anyone = ("/static/", "/healthz", "/hooks/", "/sign-in", "/.well-known/")
            for_anyone += ("/frames/probe", "/frames/unlisted", "/frames/manifest")
            if not path.startswith(for_anyone) and ".json" not in path:
                path = filled(path, {path.split("/")[1]: "1"})
                assert thief.request(method, path).status_code == 401, path
                assert (
                    thief.request(method, path, headers={"Housekey-Key": cookie.partition("=")[2]}).status_code == 401
                )
        assert "hazelnuts" not in thief.get("/memory", headers={"Accept": "text/html"}).text
        assert PRIVATE in thief.get("/memory", headers={"Housekey-Key": session["key"]}).text

    for page in (fresh, old):
        page.goto(f"{origin}/memory")
        assert (PRIVATE in page.inner_text("main"), page.context.cookies()) == (True, [])


def test_another_server_on_the_host_cannot_choose_who_is_signed_in(stage, origin, new_page, visitor_at):
    theirs, signed_in, signed_out = new_session(stage, visitor_at, "mallory"), new_page(), new_page()
    signed_in.goto(link_for(stage.stack))
    cookie, link = (
        f"housekey-{urlsplit(origin).port}={secret_of(theirs['key'])}; Path=/",
        link_for(stage.stack, "mallory"),
    )
    for page, user in ((signed_in, "owner"), (signed_out, None)):
        for address in (f"{origin}/#key={theirs['key']}", link):
            with neighbour(**{"Set-Cookie": cookie, "Location": address}) as server:
                page.goto(f"http://{server.address}/")
            assert signed_in_as(page, origin) == user

    signed_in.goto(link)
    signed_in.get_by_role("button", name="Sign in").click()
    signed_in.wait_for_url(f"{origin}/")
    assert signed_in_as(signed_in, origin) == "mallory"


def new_token(stage, maker=None, user=""):
    request = pb.CreateTokenRequest(name=secrets.token_hex(4), scopes=["all"], user=user)
    made = (maker or stage.stack.gateway).tokens.CreateToken(request)
    return made.token.id, Client.of_home(stage.stack.home, made.secret)


def link_from(device):
    return device.change("/settings/link")["html"].partition('readonly value="')[2].partition('"')[0]


def works(client):
    try:
        return bool(client.tokens.ListTokens(pb.ListTokensRequest()).tokens)
    except grpc.RpcError as error:
        assert error.code() == grpc.StatusCode.UNAUTHENTICATED  # noqa: PT017
        return False


@pytest.mark.parametrize("is_revoked", [True, False])
def test_a_revoked_devices_links_and_what_came_of_them_end_with_it(stage, visitor_at, is_revoked):
    device = visitor_at(link_for(stage.stack)).sign_in()
    device_id = stage.stack.json("tokens", "list")[-1]["id"]
    unused, child = visitor_at(link_from(device)), visitor_at(link_from(device)).sign_in()
    grandchild, unrelated = visitor_at(link_from(child)).sign_in(), visitor_at(link_for(stage.stack))

    if is_revoked:
        assert stage.stack.ok("tokens", "revoke", device_id).count("With it ended") == 2
        assert "no token with that id" in stage.stack.refuses("tokens", "revoke", device_id)

    assert unused.post("/sign-in", data={"code": unused.code}).status_code == (403 if is_revoked else 200)
    assert [each.get("/memory").status_code for each in (child, grandchild)] == [401 if is_revoked else 200] * 2
    assert PRIVATE in unrelated.sign_in().read("/memory")


@pytest.mark.parametrize("by", ["itself", "the phone"])
def test_a_phone_outlasts_the_laptop_that_signs_out_or_that_it_revokes(stage, visitor_at, by):
    root_id, root = new_token(stage)
    with root:
        laptop = visitor_at(root.users.CreateSignInLink(pb.CreateSignInLinkRequest()).link.url).sign_in()
    laptop_id = stage.stack.json("tokens", "list")[-1]["id"]
    phone, unused = visitor_at(link_from(laptop)).sign_in(), visitor_at(link_from(laptop))

    (laptop if by == "itself" else phone).change(f"/settings/tokens/{laptop_id}/revoke")

    assert [each.get("/").status_code for each in (laptop, phone)] == [401, 200]
    assert unused.post("/sign-in", data={"code": unused.code}).status_code == 403
    stage.stack.ok("tokens", "revoke", root_id)
    assert phone.get("/").status_code == 401


def test_a_revoked_tokens_tokens_invitations_codes_and_chats_end_with_it(stage, visitor_at):
    stack, (device_id, device) = stage.stack, new_token(stage)
    invitation = visitor_at(device.users.InviteUser(pb.InviteUserRequest(id="ana")).link.url)
    (_, own), (_, anas) = new_token(stage, device), new_token(stage, device, "ana")
    with device, own, anas, closing(Telegram(stage.world)) as telegram:
        stack.ok("channels", "add", "telegram", "--token-stdin", stdin=telegram.token)
        new_code = partial(device.channels.CreatePairingCode, CreatePairingCodeRequest(channel="telegram"))
        telegram.write(7, new_code().code)
        telegram.await_message("Paired with owner.")
        code = new_code().code
        assert (works(own), works(anas), len(stack.json("channels", "pairings"))) == (True, True, 1)

        assert "owner's telegram chat" in stack.ok("tokens", "revoke", device_id)

        telegram.write(8, code)
        telegram.await_confirmed()
        assert (works(own), works(anas), stack.json("channels", "pairings")) == (False, False, [])
        assert invitation.post("/sign-in", data={"code": invitation.code}).status_code == 403
        stack.ok("channels", "remove", "telegram")


@pytest.mark.parametrize("is_revoked", [True, False])
def test_a_revoked_token_cannot_finish_the_oauth_sign_in_that_it_waits_for(stage, is_revoked):
    stack, (device_id, device), routes = stage.stack, new_token(stage), stage.world.routes
    stack.write(
        "connectors/acme.yaml",
        f"{CONNECTOR}oauth: {{device_url: '{API}/device', token_url: '{API}/token', read_scopes: read}}\n",
    )
    routes["/device"] = lambda _: as_json(
        {"device_code": "d", "user_code": "u", "verification_uri": API, "interval": 1}
    )
    routes["/token"] = lambda _: Reply(400, b'{"error": "authorization_pending"}')
    stage.world.requests.clear()
    with device:
        begun = device.connections.BeginAuthorization(BeginAuthorizationRequest(connector="acme", client_id="tv"))
        waiting = device.connections.FinishAuthorization.future(FinishAuthorizationRequest(id=begun.id), timeout=30)
        eventually(lambda: any(each.path == "/token" for each in stage.world.requests))
        if is_revoked:
            stack.ok("tokens", "revoke", device_id)
            assert waiting.code() == grpc.StatusCode.UNAUTHENTICATED
        routes["/token"] = lambda _: as_json({"access_token": "made-up-access-77", "token_type": "Bearer"})
        assert (waiting.code() == grpc.StatusCode.OK) != is_revoked
    assert any(each["connector"] == "acme" for each in stack.json("connections", "list")) != is_revoked


@pytest.mark.parametrize("is_read_only", [True, False])
def test_read_only_holds_for_the_conversation_and_shows(stage, visitor_at, tmp_path, is_read_only):
    stage.gmail.sent.clear()
    stage.stack.write("folders.yaml", f"folders:\n  notes: {{path: '{tmp_path}', writable: true}}\n")
    tmp_path.chmod(0o777)
    stage.chat("Hello.", {}, research=is_read_only, folders=["notes"])
    conversation = stage.run.conversation_id
    task = SEND | {
        "read": shell(f"{AS_OWNER} {GMAIL}/messages"),
        "write": shell(f"ls -d {tmp_path}; touch {tmp_path}/x"),
    }

    steps = stage.chat("Greet Sam.", task, conversation_id=conversation)

    assert (len(stage.gmail.sent), (tmp_path / "x").exists()) == ((0, False) if is_read_only else (1, True))
    assert ("may only read" in steps["send"].output, "Read-only" in steps["write"].output) == (is_read_only,) * 2
    assert '"messages"' in steps["read"].output
    latest, *_ = stage.stack.gateway.runs.ListConversations(ListConversationsRequest()).conversations
    assert latest.restrictions == stage.stack.json("runs", "list")[-1]["restrictions"] == ["read only"] * is_read_only
    assert ("Read only" in visitor_at(link_for(stage.stack)).sign_in().read(f"/chat/{conversation}")) == is_read_only


def test_a_research_routines_sources_hold_when_its_conversation_is_continued(stage, new_stack, tmp_path):
    stage.stack.ok("research", "on", "--source", "web.test")
    stage.routine("research", {}, ("routines", "run", "research"))
    conversation = stage.stack.json("runs", "list")[-1]["conversation_id"]
    task = SEND | {name: call("fetch_url", url=f"{url}/") for name, url in (("source", WEB), ("other", OTHER))}

    steps = stage.chat(f"Read {WEB}/ and {OTHER}/", task, conversation_id=conversation)

    assert [len(steps[name].received) for name in task] == [0, 1, 0]
    assert stage.run.restrictions == ["read only", "only from web.test", "no memory"]
    stage.stack.ok("export", tmp_path / "export")
    (elsewhere := new_stack().up()).ok("import", tmp_path / "export", "--yes")
    assert elsewhere.json("runs", "show", stage.run.id)["restrictions"] == stage.run.restrictions


def test_a_look_alike_is_marked_wherever_an_approval_shows(stage, visitor_at):
    stack, console = stage.stack, visitor_at(link_for(stage.stack)).sign_in()
    with closing(Telegram(stage.world)) as telegram:
        stack.ok("channels", "add", "telegram", "--token-stdin", stdin=telegram.token)
        telegram.write(7, stack.ok("channels", "pair", "telegram").split()[-1])
        telegram.await_message("Paired with owner.")
        for word, is_marked in (("p\u0430ypal", True), ("paypal", False)):
            stack.shell(send(rf"To: kim@example.com\nSubject: Hello\n\nPay at {word}.test") + " -m 1 || true")
            (approval,) = eventually(partial(stack.json, "approvals", "list"))
            shown = [stack.ok("approvals", "show", approval["id"]), console.read(f"/approvals/{approval['id']}")]
            shown.append(telegram.await_message("[\u0430" if is_marked else word)["text"])
            assert [("ypal.test" in each, "U+0430" in each) for each in shown] == [(True, is_marked)] * 3
            stack.ok("approvals", "deny", approval["id"])
        stack.ok("channels", "remove", "telegram")


def test_a_hooks_secret_is_in_the_vault_and_nowhere_else(stage):
    stack = stage.stack
    hook = stack.json("hooks", "add", "builds", "--kind", "github")

    def deliver(secret):
        body = f'["{secrets.token_hex(4)}"]'.encode()
        return httpx.post(
            hook["url"], content=body, headers=signed("github", body, 0, secret), trust_env=False
        ).status_code

    def holders_of(text):
        return [file.name for file in stack.files() if text.encode() in file.read_bytes()]

    assert (deliver(hook["secret"]), deliver("another secret")) == (200, 401)
    assert any(name.startswith("scheduler.db") for name in holders_of(hook["id"]))
    assert holders_of(hook["secret"]) == holders_of(base64.b64encode(hook["secret"].encode()).decode()) == []
    environment = stack.shell("env")
    assert ("GMAIL_TOKEN" in environment, "builds" in environment.lower(), hook["id"] in environment) == (
        True,
        False,
        False,
    )

    # The restart drops the old key from authd's memory.
    stack.ok("vault", "rotate")
    stack.down()
    stack.up()
    assert deliver(hook["secret"]) == 200
    stack.ok("hooks", "remove", "builds")
    with stored(stack.home, "authd") as vault:
        assert vault.execute("SELECT * FROM hook_keys").fetchall() == []
