"""The push service is a stand-in, which checks and decrypts each push as RFC 8292 and RFC 8291 say."""

import base64
import json
import os
import time

import grpc
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from jwcrypto import jwk, jwt

from housekey.client import Client
from housekey.evaluation.demo.local_server import Reply
from housekey.v1 import push_pb2 as pb
from housekey.v1.routines_pb2 import CreateRoutineRequest, RunRoutineRequest
from housekey.v1.tokens_pb2 import CreateTokenRequest, RevokeTokenRequest
from tests.support.console import PHONE, link_for, press
from tests.support.model import shell, use_tool
from tests.support.stack import eventually
from tests.support.world import API, WEB

SEND = f'curl -s {API}/messages -H "Authorization: Bearer $ACME_TOKEN" -d "I am late"'


def encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def key_at(point):
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)


class Phone:
    def __init__(self, world, server_key, name="APA91:b-1"):
        self._key, self._auth, self._server_key = ec.generate_private_key(ec.SECP256R1()), os.urandom(16), server_key
        self._point = self._key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        self.subscription = {
            "endpoint": f"{WEB}/send/{name}",
            "p256dh": encoded(self._point),
            "auth": encoded(self._auth),
        }
        self.got, self.status = [], 201
        world.routes[f"/send/{name}"] = self._take

    def _take(self, request):
        token, key = (
            each.partition("=")[2] for each in request.headers["Authorization"].removeprefix("vapid").split(",")
        )
        signer = jwk.JWK.from_pyca(key_at(base64.urlsafe_b64decode(f"{key}==")))
        claims = json.loads(jwt.JWT(jwt=token, key=signer).claims)
        assert (key, claims["aud"], claims["exp"] < time.time() + 86_400) == (self._server_key, WEB, True)
        assert (request.headers["Content-Encoding"], int(request.headers["TTL"]) > 0) == ("aes128gcm", True)
        salt, theirs, sealed = request.body[:16], request.body[21:86], request.body[86:]
        shared = self._key.exchange(ec.ECDH(), key_at(theirs))
        secret = HKDF(SHA256(), 32, self._auth, b"WebPush: info\0" + self._point + theirs).derive(shared)
        key, nonce = (
            HKDF(SHA256(), size, salt, b"Content-Encoding: %s\0" % name).derive(secret)
            for size, name in ((16, b"aes128gcm"), (12, b"nonce"))
        )
        self.got.append(json.loads(AESGCM(key).decrypt(nonce, sealed, None).rstrip(b"\0")[:-1]))
        return Reply(self.status)

    def next(self):
        eventually(lambda: self.got)
        return self.got.pop(0)


@pytest.fixture
def new_phone(stack, world):
    made = []

    def new_phone(shows_text):
        token = stack.gateway.tokens.CreateToken(CreateTokenRequest(name=f"phone-{len(made)}", scopes=["all"]))
        made.append(token.token.id)
        with Client.of_home(stack.home, token.secret) as client:
            phone = Phone(world, client.push.GetPushKey(pb.GetPushKeyRequest()).key, f"APA91:b-{len(made)}")
            client.push.SetPushDevice(pb.SetPushDeviceRequest(**phone.subscription, shows_text=shows_text))
        assert phone.next()["title"] == "Notifications are on"
        return phone

    yield new_phone
    for token_id in made:
        stack.gateway.tokens.RevokeToken(RevokeTokenRequest(token=token_id))
    assert not devices_of(stack)


def devices_of(stack):
    return stack.gateway.push.ListPushDevices(pb.ListPushDevicesRequest()).devices


def test_a_push_opens_the_right_page_and_has_words_only_where_they_are_wanted(stack, model, new_phone):
    discreet, open_one = new_phone(False), new_phone(True)
    model.use_in(stack, use_tool("ask_owner", question="Which train?"), shell(SEND))
    run = stack.gateway.start("Tell her.")

    question = {"title": "The agent has a question", "path": f"/chat/{run.conversation_id}", "text": ""}
    assert (discreet.next(), open_one.next()) == (question, question | {"text": "Which train?"})
    stack.ok("runs", "answer", run.id, "The late one.")
    asked = discreet.next()
    assert (asked["path"], asked["text"]) == (f"/approvals/{stack.json('approvals', 'list')[0]['id']}", "")
    assert "api.acme.test/messages" in open_one.next()["text"]

    discreet.status, open_one.status = 410, 400
    spec = {"name": "fern", "reminder": "Water the fern.", "schedule": {"cron": "0 18 1 1 *"}}
    routine = stack.gateway.routines.CreateRoutine(CreateRoutineRequest(spec=spec)).routine
    stack.gateway.routines.RunRoutine(RunRoutineRequest(routine=routine.id))
    assert (discreet.next()["title"], open_one.next()["text"]) == ("A reminder is due", "Water the fern.")
    eventually(lambda: [each.problem for each in devices_of(stack)] == ["Its push service answered 400."])


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"endpoint": "http://web.test/"}, "https URL"), ({"p256dh": "AAAA"}, "P-256"), ({"auth": "é"}, "16 bytes")],
)
def test_what_is_no_subscription_is_refused(stack, world, change, cause):
    with pytest.raises(grpc.RpcError, match=cause):
        stack.gateway.push.SetPushDevice(pb.SetPushDeviceRequest(**Phone(world, "").subscription | change))


def test_a_push_reaches_no_private_address(stack, world):
    subscription = Phone(world, "").subscription | {"endpoint": f"https://{world.address}/send/x"}
    device = stack.gateway.push.SetPushDevice(pb.SetPushDeviceRequest(**subscription)).device

    assert "private" in eventually(lambda: devices_of(stack)[0].problem)
    stack.gateway.push.DeletePushDevice(pb.DeletePushDeviceRequest(id=device.id))
    assert (world.requests, list(devices_of(stack))) == ([], [])


@pytest.mark.thorough
def test_the_console_installs_signs_in_by_a_pasted_link_and_shows_a_push(stack, world, new_page):
    """Chromium subscribes only at Google, so that one call is replaced."""
    phone, link = Phone(world, stack.gateway.push.GetPushKey(pb.GetPushKeyRequest()).key), link_for(stack)
    page, origin = new_page(**PHONE, permissions=["notifications"]), link.partition("/sign-in")[0]
    given = {"endpoint": phone.subscription["endpoint"], "keys": phone.subscription}
    page.add_init_script(f"PushManager.prototype.subscribe = async () => ({{toJSON: () => ({json.dumps(given)})}})")
    page.goto(origin)
    page.get_by_label("A sign-in link").fill(f" {link} ")
    press(page, "Go")
    page.get_by_label("Shortcuts").wait_for()
    page.goto(f"{origin}/settings")
    tools, workers = page.context.new_cdp_session(page), []
    tools.on("ServiceWorker.workerRegistrationUpdated", lambda event: workers.extend(event["registrations"]))
    tools.send("ServiceWorker.enable")

    press(page, "Switch on")
    page.get_by_role("button", name="Switch off").wait_for()
    push = {"origin": origin, "registrationId": workers[0]["registrationId"], "data": json.dumps(phone.next())}

    shown = "navigator.serviceWorker.getRegistration('/static/').then((each) => each.getNotifications())"
    shown += ".then((all) => all.map((each) => [each.title, each.tag]))"

    def deliver():
        """Again each time, since Chromium drops one that comes before the worker is ready."""
        tools.send("ServiceWorker.deliverPushMessage", push)
        page.wait_for_timeout(500)
        return page.evaluate(shown)

    assert eventually(deliver) == [["Notifications are on", "/settings"]]
    assert {each["errorId"] for each in tools.send("Page.getInstallabilityErrors")["installabilityErrors"]} <= {
        "in-incognito"
    }
    press(page, "Switch off")
    page.get_by_role("button", name="Switch on").wait_for()

    press(page, "Switch on")
    eventually(lambda: devices_of(stack))
    stack.ok("users", "add", "newcomer")
    page.goto(link_for(stack, "newcomer"))
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url(f"{origin}/")
    assert not devices_of(stack)
