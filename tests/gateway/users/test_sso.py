"""Sign-in by OpenID Connect. The provider is Django OAuth Toolkit, on loopback."""

import json
import secrets
import threading
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import grpc
import httpx
import pytest
from joserfc import jws, jwt
from joserfc.jwk import OctKey, RSAKey
from playwright.sync_api import expect
from pydantic import ValidationError
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from housekey.client import Client
from housekey.common.settings import Sso
from housekey.v1 import runs_pb2
from housekey.v1 import tokens_pb2 as pb
from housekey.v1.audit_pb2 import ListAuditEntriesRequest
from housekey.v1.channels_pb2 import CreatePairingCodeRequest
from tests.gateway.api.test_clients import fails
from tests.support.at_rest import stored
from tests.support.chat_apps import Telegram
from tests.support.console import PHONE, Visitor, press
from tests.support.model import Model, shell
from tests.support.oauth_server import CLIENT_SECRET, PASSWORD
from tests.support.stack import Stack, eventually

pytestmark = pytest.mark.thorough


class Office:
    """A Housekey and its provider. `edit` changes the provider's answer to a sign-in, as a faulty one would."""

    def __init__(self, provider, stack):
        self.provider, self.stack, self.edit, self.cleanup = provider, stack, None, ExitStack()
        self._turn = threading.Lock()

    @Request.application
    def serve(self, request):
        is_edited = self.edit and b"authorization_code" in request.get_data()
        with self._turn:
            reply = Response.from_app(self.provider, Request.from_values(**_parts(request)).environ, buffered=True)
        if is_edited:
            reply.set_data(json.dumps(self.edit(reply.json)))
        return reply

    def person(self, *groups, name=""):
        from django.contrib.auth.models import User

        login = f"p{secrets.token_hex(4)}"
        person = User.objects.create_user(login, password=PASSWORD, first_name=name or login)
        self.cleanup.callback(self.remove, person)
        self.put_in(person, *groups)
        return person

    def remove(self, person):
        with self._turn:  # Django cannot delete a user while it issues their tokens
            type(person).objects.filter(pk=person.pk).delete()

    def put_in(self, person, *groups):
        from django.contrib.auth.models import Group

        person.groups.set([Group.objects.get_or_create(name=name)[0] for name in groups])

    def visitor(self):
        return self.cleanup.enter_context(Visitor(f"{self.origin}/sign-in?code="))

    def at_provider(self, person):
        """Returns the form that the browser posts when it is back."""
        begun = self.visitor().change("/sign-in/provider")
        with httpx.Client(trust_env=False, timeout=120) as browser:
            login = httpx.URL(begun["location"]).join(browser.get(begun["location"]).headers["Location"])
            form = {"username": person.username, "password": PASSWORD}
            browser.post(login, data=form | {"csrfmiddlewaretoken": browser.get(login).cookies["csrftoken"]})
            back = browser.get(begun["location"]).headers["Location"]
        return dict(parse_qsl(urlsplit(back).query)) | {"proof": begun["proof"]}

    def sign_in(self, person):
        visitor = self.visitor()
        visitor.headers["Housekey-Key"] = visitor.change("/sign-in/callback", **self.at_provider(person))["key"]
        return visitor

    def refusal(self, form):
        return self.visitor().post("/sign-in/callback", data=form).json()["error"]

    def client_of(self, visitor):
        made = visitor.change("/settings/tokens", name=secrets.token_hex(4))["html"]
        return self.cleanup.enter_context(Client.of_home(self.stack.home, made.split('value="')[1].split('"')[0]))

    def user(self, name):
        return self.stack.gateway.users.GetUser(pb.GetUserRequest(user=name)).user

    def sql(self, statement, *values):
        with stored(self.stack.home, "gateway") as database, database:
            return database.execute(statement, values).fetchall()

    def events(self, client):
        return [
            each.details["event"]
            for each in client.audit.ListAuditEntries(ListAuditEntriesRequest(kind="user")).entries
        ]


def _parts(request):
    return {
        "path": request.path,
        "base_url": request.host_url,
        "query_string": request.query_string.decode(),
        "method": request.method,
        "headers": list(request.headers),
        "data": request.get_data(),
    }


@pytest.fixture(scope="module")
def shared_office(tmp_path_factory, programs, shared_world, oauth_server):
    office = Office(oauth_server, stack := Stack(tmp_path_factory.mktemp("office"), programs, shared_world.settings))
    server = make_server("127.0.0.1", 0, office.serve, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    sso = {
        "issuer": f"http://127.0.0.1:{server.server_port}/o",
        "client_id": "housekey",
        "client_secret": CLIENT_SECRET,
    }
    sso |= {"allowed_groups": ["staff"], "operator_groups": ["Admins"], "check_every": "1s", "max_unconfirmed": "1h"}
    with Model() as office.model:
        stack.configure({"sso": sso, "network.connect_to": {office.model.address: office.model.address}})
        try:
            office.origin = stack.up().json("status")["console_url"]
            oauth_server.models.Application.objects.create(
                client_id="housekey",
                client_secret=CLIENT_SECRET,
                hash_client_secret=False,
                client_type="confidential",
                authorization_grant_type="authorization-code",
                redirect_uris=f"{office.origin}/sign-in/callback",
                algorithm="RS256",
                skip_authorization=True,
            )
            yield office
        finally:
            stack.down()
            server.shutdown()
            oauth_server.models.Application.objects.filter(client_id="housekey").delete()


@pytest.fixture
def office(shared_office):
    shared_office.provider.reset()
    with shared_office.cleanup:
        yield shared_office
    shared_office.edit, shared_office.provider.is_down = None, False
    shared_office.sql("UPDATE users SET check_time = NULL")  # or each would be checked every second from now on


def is_refused(client):
    try:
        client.users.GetZone(pb.GetZoneRequest())
    except grpc.RpcError as error:
        return error.code() == grpc.StatusCode.UNAUTHENTICATED
    return False


def test_groups_and_operators_follow_the_provider(office):
    ana = office.person("staff", "admins", "x,finance", "finance,", " finance")
    client = office.client_of(visitor := office.sign_in(ana))

    user = office.user(name := ana.first_name)
    assert (list(user.groups), user.is_operator, user.subject) == (
        ["%20finance", "admins", "finance%2c", "staff", "x%2cfinance"],
        False,
        str(ana.pk),
    )
    assert "come from the sign-in provider" in office.stack.refuses("users", "groups", name, "finance")
    assert visitor.get("/household").status_code == 403

    office.put_in(ana, "Admins")
    eventually(lambda: "made-operator" in office.events(client))
    assert name in visitor.read("/household")
    assert list(office.user(name).groups) == ["admins"]
    assert "by a group" in office.stack.refuses("users", "operator", name, "--remove")

    office.put_in(ana)
    eventually(lambda: is_refused(client))
    assert "none of the groups" in office.refusal(office.at_provider(ana))
    office.put_in(ana, "staff")
    eventually(lambda: not is_refused(client))
    assert not office.user(name).is_operator


def test_a_person_is_their_subject_and_takes_over_nobody(office):
    office.stack.ok("users", "add", local := f"local-{secrets.token_hex(4)}")
    ana = office.person("staff")
    name = ana.first_name
    office.sign_in(ana)

    for wanted in ("owner", "System", local.upper(), name, "..."):
        claimant = office.person("staff", name=wanted)
        assert f"your subject, which is {claimant.pk}" in office.refusal(office.at_provider(claimant))
    ana.first_name = local
    ana.save()
    assert f"Signed in as {name}" in office.sign_in(ana).read("/settings")

    assert f"bound to {name} already" in office.stack.refuses("users", "bind", local, ana.pk)
    assert "stays a local user" in office.stack.refuses("users", "bind", "owner", claimant.pk)
    earlier = Client.of_home(office.stack.home, office.stack.json("tokens", "create", "old", "--user", local)["secret"])
    assert not is_refused(earlier)
    office.stack.ok("users", "bind", local, claimant.pk)
    assert is_refused(earlier)
    assert f"Signed in as {local}" in office.sign_in(claimant).read("/settings")


def test_a_code_works_once_and_only_in_the_browser_that_asked(office):
    ana = office.person("staff")
    first, second = office.at_provider(ana), office.at_provider(ana)

    for proof in ("", second["proof"]):
        assert "not the sign-in that this browser began" in office.refusal(first | {"proof": proof})
    # A stolen code, in a sign-in of the thief's own. PKCE stops it.
    assert "invalid_grant" in office.refusal(office.at_provider(ana) | {"code": second["code"]})
    assert office.visitor().post("/sign-in/callback", data=first, headers={"Origin": "null"}).status_code == 403
    office.visitor().change("/sign-in/callback", **first)
    assert "invalid_grant" in office.refusal(first)
    assert "Call us" not in office.visitor().get("/sign-in/callback?error=Call us").text


def test_a_faulty_answer_signs_nobody_in(office):
    from oauth2_provider.settings import oauth2_settings

    ana, its_key = office.person("staff"), RSAKey.import_key(oauth2_settings.OIDC_RSA_PRIVATE_KEY)

    def signed(key=its_key, algorithm="RS256", **changes):
        def edit(answer):
            token = jws.extract_compact(answer["id_token"].encode())
            header, claims = token.headers() | {"alg": algorithm}, json.loads(token.payload) | changes
            return answer | {"id_token": jwt.encode(header, claims, key)}

        return edit

    for office.edit, words in (
        (signed(iss="https://other.test"), "iss"),
        (signed(aud="another-client"), "aud"),
        (signed(nonce="another"), "nonce"),
        (signed(exp=1), "expired"),
        (signed(RSAKey.generate_key(2048)), "bad_signature"),
        (signed(OctKey.import_key(CLIENT_SECRET), "HS256"), "is not valid"),
        (signed(sub="0"), "did not answer about the person"),
        (signed(_claim_names={"groups": "elsewhere"}), "must list all"),
        (lambda answer: answer | {"refresh_token": None}, "gave no refresh token"),
        (lambda answer: answer | {"id_token": None}, "did not answer as"),
    ):
        assert words in office.refusal(office.at_provider(ana))
    assert "no user" in office.stack.refuses("users", "groups", ana.first_name)
    office.edit = signed()
    office.sign_in(ana)


def test_removal_at_the_provider_ends_sessions_tokens_and_runs_and_keeps_the_data(office):
    ana = office.person("staff")
    name, client = ana.first_name, office.client_of(visitor := office.sign_in(ana))
    visitor.change("/goals", title="A week in Lisbon")
    office.model.use_in(SimpleNamespace(gateway=client), shell("sleep 600"))
    run = client.start("Wait.")
    watching = client.runs.WatchRun(runs_pb2.WatchRunRequest(id=run.id))
    next(each for each in watching if "sleep 600" in str(each))

    office.remove(ana)

    eventually(lambda: is_refused(client))
    assert visitor.get("/").status_code == 401
    assert office.user(name).is_suspended

    def has_stopped():
        with stored(office.stack.home, "agent") as database:
            return database.execute("SELECT state FROM runs WHERE id = ?", (run.id,)).fetchone()[0] == "cancelled"

    eventually(has_stopped)
    office.stack.ok("users", "bind", name, (again := office.person("staff")).pk)
    assert "A week in Lisbon" in (back := office.sign_in(again)).read("/goals")
    assert is_refused(client)
    assert [each for each in office.events(office.client_of(back)) if each != "groups-set"] == [
        "bound",
        "suspended",
        "bound",
        "resumed",
    ]


def test_an_outage_changes_nothing_until_its_bound_and_then_only_suspends(office, world):
    ana = office.person("staff")
    name, client = ana.first_name, office.client_of(visitor := office.sign_in(ana))
    with closing(Telegram(world)) as telegram:
        office.stack.ok("channels", "add", "telegram", "--shared", "--token-stdin", stdin=telegram.token)
        office.cleanup.callback(office.stack.ok, "channels", "remove", "telegram")
        telegram.write(
            7, f"/start {client.channels.CreatePairingCode(CreatePairingCodeRequest(channel='telegram')).code}"
        )
        telegram.await_message(f"Paired with {name}.")

    def after_a_check():
        """When their access ends. The first check may have begun earlier."""
        seen = set()
        eventually(
            lambda: seen.update(office.sql("SELECT check_time FROM users WHERE owner = ?", name)) or len(seen) > 4
        )
        return datetime.fromisoformat(office.sql("SELECT access_end_time FROM users WHERE owner = ?", name)[0][0])

    def is_chat_held():
        return office.sql("SELECT held FROM pairings WHERE owner = ?", name)[0][0]

    office.provider.is_down = True
    end_time = after_a_check()
    assert end_time.replace(tzinfo=UTC) <= datetime.now(UTC) + timedelta(hours=1)
    assert (after_a_check(), is_refused(client), is_chat_held()) == (end_time, False, False)

    office.sql("UPDATE users SET access_end_time = '2020-01-01 00:00:00.000000' WHERE owner = ?", name)
    with fails("SIGN_IN_UNCONFIRMED"):
        client.users.GetZone(pb.GetZoneRequest())
    assert visitor.get("/").status_code == 401
    eventually(is_chat_held)

    office.provider.is_down = False
    eventually(lambda: not is_refused(client) and "resumed" in office.events(client))
    assert (visitor.get("/").status_code, is_chat_held()) == (200, False)


def test_in_a_phones_browser(office, new_page):
    ana, page = office.person("staff"), new_page(**PHONE)
    page.goto(office.origin)
    press(page, "Sign in with your organisation")
    for password in ("wrong", PASSWORD):
        page.get_by_label("Username").fill(ana.username)
        page.get_by_label("Password").fill(password)
        with page.expect_navigation():
            press(page, "Log in")
    expect(page.locator("#bar")).to_be_visible()

    page.goto(f"{office.origin}/settings")
    page.get_by_label("What it is for").fill("laptop")
    page.get_by_label("How long it lasts").fill("soon")
    press(page, "Make a token")
    expect(page.get_by_role("alert")).to_contain_text("soon")
    page.get_by_label("How long it lasts").fill("30d")
    press(page, "Make a token")
    token = page.get_by_label("The token").input_value()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
    assert "laptop" in office.stack.ok("tokens", "list", env={"HOUSEKEY_TOKEN": token})

    press(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in", exact=True)).to_be_visible()
    planted = office.at_provider(office.person("staff"))
    page.goto(f"{office.origin}/sign-in/callback?code={planted['code']}&state={planted['state']}")
    expect(page.get_by_role("alert")).to_contain_text("not the sign-in that this browser began")
    page.get_by_role("link", name="Start again").click()
    press(page, "Sign in with your organisation")
    expect(page.locator("#menu footer")).to_contain_text(ana.first_name)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"issuer": "http://sso.test"}, "https://"),
        ({"issuer": "http://localhost.sso.test"}, "https://"),
        ({"client_id": ""}, "client_id is missing"),
        ({"allowed_groups": []}, "who may sign in"),
        ({"max_unconfirmed": "10m"}, "at least twice"),
    ],
)
def test_unsafe_settings_are_refused(change, words):
    with pytest.raises(ValidationError, match=words):
        Sso(**{"issuer": "https://sso.test", "client_id": "a", "allowed_groups": ["*"]} | change)
