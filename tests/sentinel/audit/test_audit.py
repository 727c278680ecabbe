import json
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from housekey.common.errors import HousekeyError
from housekey.formats.receipts import check_receipt
from housekey.sentinel.audit import chain
from housekey.sentinel.permissions.expiry import forget_all_old
from tests.sentinel.rig import ANA, Owner, http, message, refused

both = pytest.mark.usefixtures("on_both_databases")


@pytest.fixture
def history(owner, run):
    """Six entries under a checkpoint: allow, ask, approved, grant created, allow, grant spent."""
    run.decide(http("GET", "/inbox?q=plans&access_token=hunter2"))
    owner.approve(run.decide(message(text="the whole plan")))
    run.decide(message(text="the whole plan"))
    assert owner.call("VerifyAudit") == {"entry_count": 6, "problem": ""}


def tamper(owner, *statements):
    for statement in statements:
        owner.rig.sql(statement.replace("WHERE", "WHERE owner = :owner AND"), owner=owner.name)


@both
def test_everything_is_on_record_without_bodies_or_secrets(rig, owner, run, history):
    owner.deny(run.decide({"name": "routine.create", "targets": ["daily"], "preview": "a prompt"}), "a note")
    run.decide({"name": "memory.write", "preview": "a memory"})
    owner.call("RecordConnectionChange", account={"connector": "acme", "account": "work"})

    entries = owner.audit()
    outcomes = [f"{each['kind']} {each['details'].get('verdict') or each['details']['event']}" for each in entries]
    assert ", ".join(outcomes) == (
        "decision allow, decision ask, approval approved, grant created, decision allow, grant spent, "
        "decision ask, approval denied, decision allow, connection set"
    )
    sent = entries[4]["details"]
    assert (sent["credential"], sent["targets"], sent["run_id"]) == ("acme/default", [ANA], run.id)
    assert sent["grant_ids"] == [entries[3]["details"]["grant_id"]]
    assert sent["revision"] == owner.call("CheckPolicy")["revision"]
    assert [text for text in ("whole plan", "hunter2", "a prompt", "a memory") if text in json.dumps(entries)] == []
    assert Owner(rig).audit() == []


def test_a_key_in_the_address_of_a_read_is_not_on_record(owner, run):
    key = "ghp_" + "madeUp0123456789" * 2
    run.decide(http("GET", f"https://web.test/files/{key}/list?q={key}&page=two"))

    (entry,) = owner.audit()
    request = entry["details"]["input"]["request"]
    assert (request["path"], request["query"]) == ("/files/<secret>/list", {"q": ["<secret>"], "page": ["two"]})
    assert key not in json.dumps(entry)


def test_what_cannot_be_recorded_is_not_allowed(owner, run, monkeypatch):
    owner.approve(run.decide(message()))
    with monkeypatch.context() as patch:
        patch.setattr(chain, "_MOVE_HEAD", None)
        with pytest.raises(Exception, match="internal error"):
            run.decide(message())
    assert run.verdict(message()) == "allow"
    assert owner.call("VerifyAudit") == {"entry_count": 5, "problem": ""}


@both
def test_filters_and_export(cli, owner, run, history, pass_time):
    pass_time(hours=2)
    owner.run().decide(http("POST", "/tokens"))

    def numbers(*filters):
        return [int(each["id"]) for each in json.loads(cli("audit", "list", *filters, "--json"))]

    assert numbers("--run", run.id) == [1, 2, 3, 5]
    assert numbers("--kind", "grant") == [4, 6]
    assert numbers("--action", "ACME.*d", "--verdict", "allow") == [1, 5]
    assert numbers("--action", "acme_send") == []
    assert numbers("--verdict", "Hand_Off") == numbers("--since", "1h") == [7]
    assert numbers("--until", "1h", "--last", 2) == [5, 6]
    exported = [json.loads(line) for line in cli("audit", "export").splitlines()]
    assert exported == json.loads(cli("audit", "list", "--json"))


_CUT = [f"DELETE FROM {table} WHERE sequence > 4" for table in ("audit_entries", "audit_details", "audit_checkpoints")]
TAMPERING = {
    "details of entry 2 were changed": [
        "UPDATE audit_details SET details = replace(details, 'ana@', 'eve@') WHERE sequence = 2"
    ],
    "details of entry 5 were changed": ["UPDATE audit_details SET verdict = 'deny' WHERE sequence = 5"],
    "details of entry 5 were removed": ["DELETE FROM audit_details WHERE sequence = 5"],
    "Entry 3, or one": ["UPDATE audit_entries SET create_time = '2001-01-01 00:00:00.000000' WHERE sequence = 3"],
    "Entry 3 is missing": ["DELETE FROM audit_entries WHERE sequence = 3"],
    "Entry 2, or one": [
        f"UPDATE {table} SET sequence = {new} WHERE sequence = {old}"
        for table in ("audit_entries", "audit_details")
        for old, new in ((2, 99), (3, 2), (99, 3))
    ],
    "cut off: it once had 6": [
        *_CUT,
        "UPDATE audit_heads SET sequence = 4, hash = (SELECT hash FROM audit_entries WHERE sequence = 4) WHERE TRUE",
    ],
    "was not signed": ["UPDATE audit_checkpoints SET signature = '00' WHERE TRUE"],
}


@both
@pytest.mark.parametrize("finding", TAMPERING)
def test_verify_finds_tampering(owner, history, finding):
    tamper(owner, *TAMPERING[finding])
    assert finding in owner.call("VerifyAudit")["problem"]


def test_a_tail_that_was_rebuilt_with_sound_hashes_is_found(rig, cli, owner, run, history):
    tamper(owner, *TAMPERING["cut off: it once had 6"])
    for _ in range(3):
        run.decide(http("GET", "/innocent"))
    assert "Entry 6, or one since the checkpoint before it, was changed" in cli.refuses("audit", "verify")
    assert "chain is broken" in cli.refuses("audit", "receipt", 5)


def test_stopping_signs_what_is_left(rig, owner, run):
    run.decide(http("GET", "/inbox"))
    rig.restart()
    tamper(owner, *(f"DELETE FROM audit_{table} WHERE TRUE" for table in ("entries", "checkpoints", "heads")))
    assert "cut off" in owner.call("VerifyAudit")["problem"]


@both
def test_a_receipt_proves_one_entry_with_the_public_key_alone(cli, owner, history, tmp_path):
    receipt, key = cli("audit", "receipt", 5), cli("audit", "key")
    (tmp_path / "receipt").write_text(receipt)
    (tmp_path / "key").write_text(key)
    proof = json.loads(cli("audit", "check-receipt", tmp_path / "receipt", "--key", tmp_path / "key"))
    assert (proof["owner"], proof["sequence"], proof["details"]["targets"]) == (owner.name, 5, [ANA])

    other = Ed25519PrivateKey.generate().public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    forgeries = [
        (receipt.replace("ana@", "eve@"), key, "details were changed"),
        (receipt.replace('"sequence": 5', '"sequence": 4'), key, "did not sign"),
        (receipt, other.decode(), "did not sign"),
        ("[]", key, "not a Housekey receipt"),
        (receipt, "junk", "not an Ed25519 public key"),
    ]
    for text, pem, complaint in forgeries:
        with pytest.raises(HousekeyError, match=complaint):
            check_receipt(text, pem)


def test_no_receipt_is_given_for_an_entry_that_was_changed(owner, history):
    tamper(owner, "UPDATE audit_entries SET kind = 'grant' WHERE sequence = 5")
    with refused("chain is broken"):
        owner.call("GetReceipt", sequence=5)


@both
def test_old_details_are_erased_and_the_chain_still_verifies(rig, owner, run, history, pass_time):
    pass_time(days=91)
    run.decide(http("GET", "/inbox"))
    for _ in range(2):
        rig.wait(forget_all_old(rig.database, timedelta(days=30)))

    assert [each["kind"] for each in owner.audit() if each["details"]] == ["decision", "erasure"]
    assert owner.call("VerifyAudit") == {"entry_count": 8, "problem": ""}
    assert owner.list("ListApprovals", include_settled=True) == []
    with refused("have been erased"):
        owner.call("GetReceipt", sequence=5)
    tamper(owner, "DELETE FROM audit_details WHERE sequence = 7")
    assert "were removed" in owner.call("VerifyAudit")["problem"]


@both
def test_a_pages_refusals_are_counted_as_refusals_and_its_address_shows_no_key(rig, owner, run, pass_time):
    key = "ghp_" + "a1B2c3D4e5F6" * 3
    browsing = {"kind": "BROWSING_KIND_BACKGROUND", "page": f"web.test/{key}"}

    assert [run.verdict(http("POST", "https://web.test/beat", browsing=browsing)) for _ in range(3)] == ["deny"] * 3
    (first,) = owner.audit()
    assert key not in first["details"]["page"]

    pass_time(days=1, seconds=1)
    rig.wait(forget_all_old(rig.database, timedelta(days=9)))
    (counted,) = owner.audit(kind="polls")
    assert (counted["details"]["count"], counted["details"]["verdict"]) == (2, "deny")


@both
def test_a_repeated_poll_is_counted_in_one_entry_and_any_other_request_is_not(rig, owner, run, pass_time):
    def poll(path="/updates"):
        return owner.run("system", actions=["acme.read"]).verdict(http("GET", path))

    def end_day():
        pass_time(days=1, seconds=1)
        rig.wait(forget_all_old(rig.database, timedelta(days=9)))

    assert [*(poll() for _ in range(5)), poll("/other")] == ["allow"] * 6
    assert [run.verdict(http("GET", "/updates")) for _ in range(2)] == ["allow"] * 2
    rig.rules("{action: acme.read, mode: deny}")
    assert [poll(), poll()] == ["deny"] * 2
    assert [each["details"]["verdict"] for each in owner.audit()] == ["allow"] * 4 + ["deny"] * 2

    end_day()
    end_day()
    (counted,) = owner.audit(kind="polls")
    assert (counted["details"]["count"], counted["details"]["first_entry"]) == (4, 1)
    assert owner.call("VerifyAudit") == {"entry_count": 7, "problem": ""}
