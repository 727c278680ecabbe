"""Sessions and sign-ins, against the example company, which verifies with code of its own."""

import json
import re

import pytest

from examples.company.verifying import unverified
from examples.company.web import Request
from housekey.evaluation.demo.local_server import Reply
from housekey.v1 import connections_pb2 as pb
from housekey.v1.identity_pb2 import RotateIdentityKeysRequest
from tests.authd.signers.conftest import API, BROWSER, SITE, TOKEN, as_request, consent, refusal, say
from tests.support.session import Exec, order
from tests.support.world import AGENT

EXCHANGE = f"{API}/orders/1042/exchange"


def whoami(run, api=API, token=TOKEN):
    answer = run.get(f"{api}/whoami", token=token)
    assert answer.status == 200, answer.text
    return answer.json


def read_until(process, pattern):
    for line in process.stderr:
        if found := re.search(pattern, line):
            return found
    raise AssertionError(process.stdout.read())


def test_one_session_goes_across_api_page_and_agent_and_through_sign_in_step_up_and_sign_out(street, shop, world):
    stack = street.stack
    assert f"${TOKEN}." in stack.ok("connect", "https://Shop.test/")
    with Exec(stack) as run:
        visitor = whoami(run)
        assert (visitor["agent"], visitor["customer"]) == (f"{AGENT}/agent.json", "")
        assert whoami(run, token="") == visitor
        street.approved(lambda: run.post(f"{API}/cart", {"item": "boots"}, token=TOKEN))
        assert "boots" in run.get(SITE, token="").text
        _, reply = street.approved(lambda: run.post(f"{API}/conversations", say("Hello"), token=TOKEN))
        assert "boots" in reply.json["events"][-1]["message"]["text"]
        wanted = run.get(f"{API}/orders", token=TOKEN)
        assert wanted.status == 401
        assert "`housekey connect shop.test --scope orders:read`" in wanted.json["detail"]

        street.sign_in(shop)
        assert whoami(run) == visitor | {"customer": "customer-1", "scopes": ["orders:read"]}
        assert whoami(run, token="") == visitor
        world.requests.clear()
        assert run.get(SITE, token=TOKEN).status == run.get(f"{API}/tasks", token=TOKEN).status == 200
        assert [each.headers["Authorization"] for each in world.requests] == [None, None]
        approval, refused = street.approved(lambda: run.post(EXCHANGE, {"item": "parka"}, token=TOKEN))
        assert (approval.action, refused.status) == ("company.write", 403)
        assert "--scope orders:write`" in refused.json["detail"]

        assert street.sign_in(shop, scopes=["orders:write"]).scopes == ["orders:read", "orders:write"]
        assert len(shop.accounts.refresh_tokens) == 1
        assert street.connect().connection.scopes == ["orders:read", "orders:write"]
        assert whoami(run)["scopes"] == ["orders:read", "orders:write"]
        secrets = [*shop.accounts.refresh_tokens, *shop.accounts.access_tokens]
        kept = b"".join(file.read_bytes() for file in stack.files())
        assert not any(secret.encode() in kept for secret in secrets)

        stack.ok("disconnect", "shop.test", "--sign-out")
        assert not shop.accounts.refresh_tokens
        assert whoami(run) == visitor
        assert run.get(f"{API}/cart", token=TOKEN).json == {"items": ["boots"]}

    stack.ok("disconnect", "shop.test")
    street.connect()
    with Exec(stack) as run:
        again = whoami(run)
    assert again["user"] == visitor["user"]
    assert again["session"] != visitor["session"]


@pytest.mark.thorough
def test_the_command_signs_in_directly_and_on_a_device(street, shop):
    with street.stack.spawn("connect", "shop.test", "--access", "read") as direct:
        url = read_until(direct, r"https://\S+request_uri\S+")[0]
        assert "code_challenge" not in url
        BROWSER.open(consent(shop, url)).read()
        assert "Signed in, with orders:read." in direct.communicate()[1]
    with street.stack.spawn("connect", "shop.test", "--as", "work", "--access", "act", "--device") as device:
        read_until(device, r'shop.test calls itself "Example Outfitters"')
        url, code = read_until(device, r"Open (\S+) .* code (\w+)").groups()
        consent(shop, url, user_code=code, customer="customer-2")
        assert f"${TOKEN}_WORK." in device.communicate()[0]
    with Exec(street.stack) as run:
        home, work = whoami(run), whoami(run, token=f"{TOKEN}_WORK")
    assert (home["customer"], home["scopes"]) == ("customer-1", ["orders:read"])
    assert (work["customer"], work["scopes"]) == ("customer-2", ["orders:read", "orders:write"])
    assert home["user"] == work["user"]
    assert home["session"] != work["session"]


def test_two_companies_share_nothing_and_refuse_a_replay_and_each_others_tokens(street, shop, world):
    rival = street.open("rival.test")
    for company, domain in ((shop, "shop.test"), (rival, "rival.test")):
        street.connect(domain)
        street.sign_in(company, domain)
    assertion = as_request(next(each for each in world.requests if each.path == "/oauth/token"))
    with Exec(street.stack) as run:
        here, ours = whoami(run), as_request(world.requests[-1])
        there, theirs = whoami(run, "https://api.rival.test", "POPPY_RIVAL_TEST"), as_request(world.requests[-1])
        world.requests.clear()
        for url in ("https://api.rival.test/whoami", f"{API}/unlisted", f"{SITE}/oauth/token", f"{API}//whoami"):
            assert run.get(url, token=TOKEN).verdict == "deny"
        assert run.get(f"{API}/whoami", headers={"Authorization": "Bearer someone-elses-1"}).verdict == "deny"
        assert not world.requests
        assert run.get(f"{SITE}/.well-known/poppy.json", token=TOKEN).status == 200
        assert run.get(f"{API}/openapi.json", token=TOKEN).status == 200
        assert not any(re.search("(?i)poppy|authorization", str(each.headers)) for each in world.requests)

    assert here["user"] != there["user"]
    for header, member in (("poppy-session", "kid"), ("dpop", "jwk")):
        assert unverified(ours.headers[header])[0][member] != unverified(theirs.headers[header])[0][member]
    delegation = unverified(unverified(ours.headers["poppy-session"])[0]["poppy_dlg"])[1]
    assert set(delegation) == {"iss", "cnf", "iat", "exp", "jti"}
    assert ours.headers["poppy-extensions"] == '"operations";v="3"'
    assert '"poppy-session" "authorization")' in ours.headers["signature-input"]
    assert shop.answer(ours).content["error_description"] == "it is a replay"
    for meant_for_the_shop in (ours, assertion):
        assert rival.answer(meant_for_the_shop).content["error_description"] == "it is meant for another company"
    forged = Request("GET", ours.url, {**ours.headers, "poppy-session": ours.headers["poppy-session"][:-8] + "A" * 8})
    assert shop.answer(forged).content["error_description"] == "a signature is wrong"


@pytest.mark.thorough
def test_what_can_be_mended_is_sent_again_once_and_the_rest_is_explained(street, shop, world):
    street.connect()
    street.sign_in(shop)
    with Exec(street.stack) as run:
        first = whoami(run)
        shop.ended_sessions.add(first["session"])
        shop.accounts.access_tokens.clear()
        shop.verifier.nonce = "another"
        world.requests.clear()
        run.begin(*[order("GET", f"{API}/whoami", token=TOKEN)] * 4)
        mended = [each.json for each in run.answers()]
        assert mended == [first | {"session": mended[0]["session"]}] * 4
        assert mended[0]["session"] != first["session"]
        assert len(shop.accounts.access_tokens) == 1

        shop.ended_sessions.add(mended[0]["session"])
        _, added = street.approved(lambda: run.post(f"{API}/cart", {"item": "boots"}, token=TOKEN))
        assert added.json == {"items": ["boots"]}

        # The customer disconnects the agent at the shop.
        shop.accounts.access_tokens.clear()
        shop.accounts.refresh_tokens.clear()
        assert "The sign-in at shop.test has ended" in run.get(f"{API}/whoami", token=TOKEN).json["detail"]
        assert whoami(run)["customer"] == ""

        def sent_for(error):
            world.routes["/whoami"] = lambda _: Reply(400, json.dumps({"error": error}).encode())
            world.requests.clear()
            assert run.get(f"{API}/whoami", token=TOKEN).status == 400
            return [each.path for each in world.requests if each.path in ("/whoami", "/.well-known/poppy.json")]

        assert sent_for("session_ended") == ["/whoami"] * 2
        assert sent_for("invalid_session") == ["/whoami"]
        assert sent_for("version_unsupported") == ["/whoami", "/.well-known/poppy.json"]
        shop.documents[f"{SITE}/.well-known/poppy.json"]["protocol_version"] = "1.1"
        assert sent_for("version_unsupported") == ["/whoami", "/.well-known/poppy.json", "/whoami"]

        world.routes["/whoami"] = lambda _: Reply(429, headers={"Retry-After": "600"})
        assert run.get(f"{API}/whoami", token=TOKEN).status == 429
        world.requests.clear()
        assert re.search(r"wait \d\d\d seconds", run.get(f"{API}/whoami", token=TOKEN).json["detail"])
        assert not world.requests


def test_no_token_or_signature_reaches_the_sandbox_or_follows_a_redirect(street, shop, world):
    street.connect()
    street.sign_in(shop)
    world.routes["/whoami"] = lambda request: Reply(body=str(request.headers).encode(), headers={})
    world.routes["/orders"] = lambda _: Reply(307, headers={"Location": f"{API}/cart"})
    world.routes["/moved"] = lambda _: Reply(302, headers={"Location": "https://web.test/"})
    with Exec(street.stack) as run:
        echo = run.get(f"{API}/whoami", token=TOKEN, headers={"Poppy-Version": "9.9", "Poppy_Approval": "x"}).text
        sent = world.requests[-1].headers
        redirected = run.get(f"{API}/orders", token=TOKEN)
        assert run.get(f"{SITE}/moved", token="").headers["location"] == "https://web.test/"
        assert "Poppy" not in run.get("https://web.test/", token="").text
    assert (sent.get_all("Poppy-Version"), sent["Poppy_Approval"]) == (["1.0"], None)
    assert f"DPoP {run.environment[TOKEN]}" in echo
    for name in ("Authorization", "Poppy-Session", "DPoP", "Signature"):
        assert sent[name][-30:-3] not in echo
    assert redirected.status == 502
    assert "location" not in redirected.headers
    assert "redirect" in redirected.json["detail"]


@pytest.mark.thorough
def test_a_sign_in_that_is_not_the_companys_own_is_refused(street, shop, world):
    street.connect()
    street.sign_in(shop)
    begun = street.begin(may_act=True)
    swapped = consent(shop, begun.url).replace("iss=https%3A%2F%2Fshop", "iss=https%3A%2F%2Frival")
    world.requests.clear()
    assert "another server" in refusal(street.finish, begun, swapped)
    assert not world.requests

    begun = street.begin()
    back = consent(shop, begun.url)
    next(reversed(shop.accounts._codes.values())).scopes.append("orders:write")
    assert "more than was asked for" in refusal(street.finish, begun, back)
    assert len(shop.accounts.refresh_tokens) == 1

    begun = street.begin()
    world.routes["/oauth/token"] = lambda _: Reply(307, headers={"Location": "https://web.test/token"})
    assert "redirect" in refusal(street.finish, begun, consent(shop, begun.url))
    assert "web.test" not in {each.headers["Host"] for each in world.requests}

    codes = {"device_code": "d", "user_code": "u", "verification_uri": "https://rival.test/oauth/consent"}
    world.routes["/oauth/device"] = lambda _: Reply(body=json.dumps(codes).encode())
    assert "at rival.test, which is not its own" in refusal(street.begin, redirect_uri="")
    listed = street.connections.ListConnections(pb.ListConnectionsRequest()).connections
    assert [each.scopes for each in listed if each.kind == "company"] == [["orders:read"]]

    shop.documents[f"{SITE}/.well-known/poppy.json"]["auth"]["disabled"] = True
    street.connect()
    assert "offers no sign-in" in refusal(street.begin)


@pytest.mark.thorough
def test_keys_rotate_ahead_of_what_a_company_has_cached(street, shop, world, tmp_path):
    stack, rotate = street.stack, street.stack.gateway.identity.RotateIdentityKeys
    street.connect()
    street.sign_in(shop)
    stack.ok("identity", "export", tmp_path)
    exported = {path.relative_to(tmp_path): path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert exported == {path: street.fetch(f"{AGENT}/{path}").read().decode() for path in exported}
    assert len(exported) == 4
    assert '"d"' not in "".join(exported.values())

    def voucher():
        return unverified(unverified(world.requests[-1].headers["Poppy-Session"])[0]["poppy_dlg"])[0]["kid"]

    def published():
        return [key["kid"] for key in json.load(street.fetch(f"{AGENT}/jwks.json"))["keys"]]

    with Exec(stack) as run:
        before, old_key, cached = whoami(run), voucher(), published()
        rotate(RotateIdentityKeysRequest())
        street.connections.RotateVaultKey(pb.RotateVaultKeyRequest())
        assert whoami(run) == before
        assert old_key != voucher() in cached
        assert old_key in published()
        rotate(RotateIdentityKeysRequest())
        assert old_key not in published()
        cached = published()
        rotate(RotateIdentityKeysRequest(withdraw_all=True))
        assert not set(cached) & set(published())
        shop.accounts.access_tokens.clear()
        assert whoami(run) == before
