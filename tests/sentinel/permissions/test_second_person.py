"""A rule that wants a second person's yes."""

import secrets

import pytest

from housekey.v1.approvals_pb2 import APPROVAL_STATE_APPROVED, Approval, WatchApprovalsRequest
from tests.sentinel.rig import ANA, Owner, http, message, refused

MAIL = http("POST", "/mail", f"To: {ANA}\nSubject: Hi\n\nHello\n")


@pytest.fixture
def group():
    return f"finance-{secrets.token_hex(4)}"


@pytest.fixture
def ben(rig, owner, group):
    """In the approvers' group, as the owner is too."""
    (ben := Owner(rig)).join(group)
    owner.join(group)
    rig.rules(rule_for(f"Group: {group}", owner.name), "{action: acme.*, mode: allow}")
    return ben


def rule_for(*approvers):
    return f"{{action: acme.*, risks: write, mode: ask-always, approvers: {list(approvers)}}}"


def say_yes(user, asked, **more):
    return user.call("Approve", ids=[asked["approval_id"]], **more)


def waiting_for(user):
    return user.list("ListApprovals", include_referred=True)


@pytest.mark.usefixtures("on_both_databases")
def test_it_takes_the_owners_yes_and_then_anothers(rig, owner, run, ben):
    owner.grant("*")
    owner.grant("*", scope="task", scope_id=run.id)
    asked, stranger = run.decide(message()), Owner(rig)
    assert waiting_for(ben) == []
    with refused("no approval"):
        say_yes(ben, asked)

    for _ in range(2):
        assert say_yes(owner, asked)["grants"] == []
    assert run.decide(message()) == asked
    assert (ben.list("ListApprovals"), waiting_for(stranger)) == ([], [])
    assert waiting_for(ben) == [owner.approval(asked) | {"user": owner.name, "run_id": ""}]
    assert [each.approval_referred.user for each in ben.events()] == [owner.name]
    with refused("no approval"):
        say_yes(stranger, asked)
    for wider in ({"scope": "always"}, {"targets": ["*"]}, {"duration": {"seconds": 9}}):
        with refused("for this once alone"):
            say_yes(ben, asked, **wider)
    watch = ben.rpc("WatchApprovals")(WatchApprovalsRequest(include_referred=True))
    assert "hello" in next(watch).approval.preview

    assert say_yes(ben, asked) == {"grants": [], "approvers": []}

    assert next(watch).approval == Approval(id=asked["approval_id"], state=APPROVAL_STATE_APPROVED)
    watch.cancel()
    assert [run.verdict(each) for each in (message(text="other"), message(), message())] == ["ask", "allow", "ask"]
    with refused("no approval"):
        ben.approval(asked)
    answers = [(each["details"]["event"], each["details"].get("approver")) for each in owner.audit(kind="approval")]
    assert answers == [("referred", None), ("seconded", ben.name), ("approved", None)]
    assert owner.audit(verdict="allow")[0]["details"]["seconded_by"] == [ben.name]
    assert [each["details"]["targets"] for each in ben.audit(kind="approval")] == [[owner.name]]


def test_a_routines_permission_and_an_earlier_yes_do_not_count(rig, owner, run, group):
    routine, earlier = owner.routine_run(), run.decide(message(text="pending"))
    owner.approve(routine.decide(message()), "routine")
    owner.approve(run.decide(message(text="answered")))
    Owner(rig).join(group)

    rig.rules(rule_for(f"group:{group}"))
    owner.approve(earlier)

    assert {routine.verdict(message()), *(run.verdict(message(text=each)) for each in ("pending", "answered"))} == {
        "ask"
    }


def test_each_rule_needs_its_yes_and_a_changed_rule_starts_again(rig, owner, run, ben, group):
    cy, asked = Owner(rig), run.decide(message())
    say_yes(owner, asked)
    rig.rules(rule_for(f"group:{group}"), rule_for(cy.name))
    assert (run.decide(message())["approval_id"], waiting_for(ben)) == (asked["approval_id"], [])

    say_yes(owner, asked)
    assert say_yes(ben, asked)["approvers"] == [cy.name]
    assert (run.verdict(message()), waiting_for(ben)) == ("ask", [])
    say_yes(cy, asked)
    assert run.verdict(message()) == "allow"


def test_a_no_ends_it_and_its_note_is_not_for_the_agent(owner, run, ben):
    say_yes(owner, asked := run.decide(MAIL))
    with refused("cannot be edited"):
        say_yes(ben, asked, edited_text="Mine")
    with refused("You can deny it"):
        ben.call("RequestChanges", id=asked["approval_id"], note="Send it to me.")

    ben.deny(asked, "Send it to me.")

    told = run.hold(MAIL, asked)
    assert (told["verdict"], told["reason"]) == ("deny", f"The approver {ben.name} denied it.")
    assert [owner.approval(asked)[name] for name in ("note", "approver_note")] == ["", "Send it to me."]


def test_it_is_out_of_sight_of_one_who_left_and_after_its_time(owner, run, ben, group, pass_time):
    say_yes(owner, asked := run.decide(message()))
    ben.join()
    assert waiting_for(ben) == []
    with refused("nobody else"):
        say_yes(owner, run.decide(message(text="other")))
    ben.join(group)
    assert len(waiting_for(ben)) == 1
    pass_time(days=2)
    with refused("no approval"):
        say_yes(ben, asked)


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ("mode: allow, approvers: ben", "needs the mode ask-always"),
        ("mode: ask-always, approvers: '*'", "is no approver"),
        ("mode: ask-always, approvers: 'team:a'", "is no approver"),
        ("mode: ask-always, approvers: 'group:nobodys'", "nobody is in the group 'nobodys'"),
    ],
)
def test_a_wrong_approver_is_reported(rig, keys, fault):
    assert fault in rig.load({"rules.yaml": f"rules: [{{action: acme.send, {keys}}}]"})[0]
