"""What was taken back stays taken back, though an earlier backup is restored."""

from datetime import timedelta
from types import SimpleNamespace

import grpc
import pytest

from housekey.client import Client, reason_of
from housekey.common.database.engine import insert_row
from housekey.common.times import now
from housekey.sentinel.permissions.delegations import covering
from housekey.sentinel.permissions.restores import hold_grants
from housekey.sentinel.tables import delegations
from housekey.v1.restores_pb2 import ConfirmRestoreRequest, GetRestoreRequest
from housekey.v1.tokens_pb2 import ListTokensRequest
from tests.gateway.conftest import Member
from tests.support.at_rest import decrypted
from tests.support.console import PHONE, link_for
from tests.support.model import Model
from tests.support.servers import with_pgvector
from tests.support.session import Exec
from tests.support.world import API, connect_acme

SALARY = "My salary is 81,437 euros."
OWN, LEAVER = 11, 22


def ids_in(stack, *listing):
    return [each["id"] for each in stack.json(*listing)]


def answer_to(stack, token):
    with Client.of_home(stack.home, token) as client:
        try:
            client.tokens.ListTokens(ListTokensRequest())
        except grpc.RpcError as error:
            return reason_of(error)
    return "OK"


def verdict_on_sending(stack):
    with Exec(stack) as program:
        return program.post(f"{API}/messages", "hello").verdict


@pytest.fixture
def model():
    with Model() as model:
        yield model


@pytest.fixture
def new_house(new_stack, model, world):
    def new_house(tables=None):
        stack = new_stack({"network.connect_to": {model.address: model.address}} | (tables or {})).up()
        stack.model = model
        connect_acme(stack, world)
        return stack

    return new_house


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
@pytest.mark.thorough
def test_over_its_own_home_a_restore_carries_the_removals_over(
    new_house, model, telegram, tmp_path, request, world, database
):
    url = with_pgvector(request.getfixturevalue("new_postgres_database")()) if database == "postgresql" else ""
    house, file = new_house({"database": {"url": url}}), tmp_path / "backup.tar.gz"
    operator, ana, ben = Member(house), Member(house, "ana"), Member(house, "ben")
    operator.add_telegram(telegram, shared=True)
    operator.pair_telegram(telegram, OWN)
    ana.pair_telegram(telegram, LEAVER)
    revoked, kept = (house.json("grants", "add", "acme.send", "--target", each)["id"] for each in ("*", "a@x.test"))
    loan = house.json("delegations", "add", "ben", "acme", "acme.read", "--for", "1d")["id"]
    stolen = house.json("tokens", "create", "stolen")
    forgotten, remembered = (house.json("memory", "add", each)["id"] for each in (SALARY, "The shed is green."))
    model.moves += [f"Noted: {SALARY}"]
    house.ok("run", f"{SALARY} The garden needs a new fence.")
    house.ok("goals", "add", "Save more", "--purpose", SALARY)
    corrected = house.json("memory", "add", "The gate's code is 73,590.")["id"]
    house.ok("connect", "github", "--token-stdin", stdin="made-up-and-disconnected")
    house.ok("hooks", "add", "builds")
    assert verdict_on_sending(house) == "allow"
    house.ok("users", "add", "cy")  # who has no audit log yet
    house.ok("users", "groups", "ben", "admins")
    house.ok("users", "operator", "ben")
    house.ok("backup", file)

    house.ok("users", "operator", "ben", "--remove")
    house.ok("users", "groups", "ben")
    house.ok("users", "groups", "cy", "interns")
    house.ok("grants", "revoke", revoked)
    house.ok("delegations", "revoke", loan)
    house.ok("tokens", "revoke", stolen["id"])
    house.ok("channels", "unpair", *ids_in(house, "channels", "pairings"))
    house.ok("users", "delete", "ana", "--yes")
    house.ok("memory", "forget", forgotten, "--transcripts")
    house.ok("memory", "correct", corrected, "The gate has no lock.")
    house.ok("memory", "forget", *ids_in(house, "memory", "list", "--superseded"))
    house.ok("memory", "add", "The shed is green.", "--use", "owner-only")
    house.ok("disconnect", "github")
    house.ok("connect", "acme", "--token-stdin", stdin="made-up-replacement")
    house.ok("hooks", "remove", "builds")
    house.ok("targets", "sensitive", "boss@x.test")
    house.ok("memory", "add", "This is newer than the backup.")
    for member in (ana, ben):
        member.gateway.close()

    for _ in range(2):  # what a restore has carried over, the next one finds
        house.down()
        assert "stays so: users, tokens" in house.ok("restore", file, "--replace")
    databases = [decrypted(house.home, each) for each in house.home.state.rglob("*.db*")]
    for number in (b"81,437", b"73,590"):
        assert [each for each in databases if number in each.read_bytes()] == []

    groups = {each["id"]: each["groups"] for each in house.json("users", "list")}
    assert groups == {"owner": [], "ben": [], "cy": ["interns"]}
    assert [each["id"] for each in house.json("users", "list") if each["is_operator"]] == ["owner"]
    assert "deleted user" in house.refuses("users", "add", "ana")
    assert [answer_to(house, each) for each in (stolen["secret"], ana.token, ben.token)] == ["BAD_TOKEN"] * 2 + ["OK"]
    assert ids_in(house, "grants", "list") == [kept]
    for listing in (("delegations", "list"), ("channels", "pairings"), ("hooks", "list")):
        assert house.json(*listing) == []
    assert [each["target"] for each in house.json("targets", "list")] == ["boss@x.test"]
    assert [each["id"] for each in house.json("memory", "list") if each["kind"] == "fact"] == [remembered]
    assert [each["use"] for each in house.json("memory", "list") if each["kind"] == "fact"] == ["owner-only"]
    assert "81,437" not in house.ok("runs", "show", ids_in(house, "runs", "list")[0], "--json")
    assert "needs a new fence" in house.json("memory", "search", "garden fence")[0]["text"]
    assert "github" not in house.ok("connections", "list")
    assert verdict_on_sending(house) == "ask"
    with Exec(house) as program:
        program.get(f"{API}/orders")
    sent = [each for each in world.requests if each.path == "/orders"]
    assert sent[0].headers["Authorization"] == "Bearer made-up-replacement"
    assert house.json("restores", "show") is None
    house.ok("audit", "verify")


@pytest.mark.thorough
def test_in_a_new_home_grants_and_access_wait_for_one_confirmation(
    new_house, new_stack, model, telegram, tmp_path, new_page
):
    old, file = new_house(), tmp_path / "backup.tar.gz"
    operator, ana = Member(old), Member(old, "ana")
    operator.add_telegram(telegram)
    operator.pair_telegram(telegram, OWN)
    old.ok("grants", "add", "acme.send", "--target", "*")
    old.ok("delegations", "add", "ana", "acme", "acme.read", "--for", "1d")
    script = old.json("tokens", "create", "script", "--scope", "all")["secret"]
    former = (old.home.state / "owner.token").read_text()
    old.ok("backup", file, "--with-key")
    ana.gateway.close()
    old.down()

    house = new_stack(old.settings)
    assert "housekey restores confirm" in " ".join(house.run("restore", file).stderr.split())
    house.ok("restores", "show")
    # It may have been stolen and replaced since, and could confirm the restore.
    assert answer_to(house, former) == "BAD_TOKEN"
    house.down()
    # Data that waits cannot vouch for the same backup.
    assert "housekey restores confirm" in " ".join(house.run("restore", file, "--replace").stderr.split())
    held = {each.pop("id"): each for each in house.json("restores", "show")["held"]}
    assert held == {
        "owner": {"grants": 1, "delegations": 1, "tokens": 1, "pairings": 1},
        "ana": {"grants": 0, "delegations": 0, "tokens": 1, "pairings": 0},
    }
    assert [answer_to(house, each) for each in (script, ana.token)] == ["RESTORE_UNCONFIRMED"] * 2
    assert verdict_on_sending(house) == "ask"
    assert "wait for a confirmation" in house.run("doctor").stdout
    telegram.write(OWN, "Are you there?")
    telegram.await_confirmed()
    assert [run for run in house.json("runs", "list") if run["kind"] == "chat"] == []

    fresh = house.json("tokens", "create", "fresh", "--user", "ana", "--scope", "all")["secret"]
    with Client.of_home(house.home, fresh) as house.gateway:
        with pytest.raises(grpc.RpcError, match="operator"):
            house.gateway.restores.ConfirmRestore(ConfirmRestoreRequest())
        assert [each.id for each in house.gateway.restores.GetRestore(GetRestoreRequest()).restore.held] == ["ana"]
        with Exec(house) as program:
            assert "ACME" not in " ".join(program.environment)
    del house.gateway

    page = new_page(**PHONE)
    page.goto(link_for(house))
    page.get_by_role("link", name="wait for a confirmation").click()
    page.get_by_role("button", name="Confirm the restore").click()
    page.get_by_text("All that waited is in force again").wait_for()

    assert [answer_to(house, each) for each in (script, ana.token)] == ["OK"] * 2
    assert verdict_on_sending(house) == "allow"
    model.moves += ["Here again."]
    telegram.write(OWN, "And now?")
    telegram.await_message("Here again.")
    assert "No restore waits" in house.refuses("restores", "confirm")
    assert [each["event"] for each in house.json("audit", "list", "--kind", "restore")] == ["held", "confirmed"]


def test_a_held_delegation_covers_nothing(open_database):
    loan = {"borrower": "ana", "connector": "acme", "account": "default", "actions": ["acme.read"]}
    action = SimpleNamespace(name="acme.read", connector="acme", could_be=())
    case = SimpleNamespace(action=action, lender="owner", account="owner/default")

    def check(connection):
        insert_row(connection, delegations, owner="owner", expire_time=now() + timedelta(days=1), **loan)
        assert covering(connection, "ana", case)
        hold_grants(connection)
        assert covering(connection, "ana", case) is None

    open_database("sentinel").write_blocking("owner", check)
