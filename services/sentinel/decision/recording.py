"""Records a verdict with all that follows from it: its audit entry, labels, an approval, a spent grant."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy.engine import Connection

from housekey.common.database.engine import Row, rows_of, update_row
from housekey.common.rpc.messages import build, to_plain
from housekey.common.settings import Approvals
from housekey.common.times import now
from housekey.sentinel import tables
from housekey.sentinel.audit import chain, polls
from housekey.sentinel.decision import link_limit
from housekey.sentinel.decision.cases import Case, path_without_keys, without_secrets
from housekey.sentinel.decision.repeats import Repeat, write_of
from housekey.sentinel.decision.runs import add_labels
from housekey.sentinel.permissions import approvals, delegations, referrals
from housekey.sentinel.permissions.grants import end_grants
from housekey.sentinel.policy.compiler import Policy
from housekey.v1.decisions_pb2 import Decision

_FOR_A_TASK = ("browser.enter", "browser.visit", "browser.sign_in")
NEXT_STEPS = {
    "allow": "",
    "ask": "The owner has been asked. Once they approve, send exactly the same request again.",
    "hand-off": "Tell the owner what to do; they must do it themselves.",
    "deny": "Do not try another way to do the same thing. Tell the owner what was refused and why.",
}
_COUNTED = ("load", "background", "by-hand")


@dataclass(frozen=True)
class Outcome:
    verdict: str
    reason: str
    grants: list[str] = field(default_factory=list)
    findings: list[dict[str, str]] = field(default_factory=list)
    once_only: bool = True
    # How the limit on given links bears on it: "charged", "past-limit" if nothing else asks, or not at all.
    link: str = ""
    preview: str = ""
    is_transient: bool = False
    effect_ids: tuple[str, ...] = ()
    # One of each list must say yes after the owner.
    approvers: list[list[str]] = field(default_factory=list)


def record_verdict(
    connection: Connection,
    run: Row,
    case: Case,
    policy_input: dict[str, Any],
    outcome: Outcome,
    policy: Policy,
    settings: Approvals,
) -> Decision:
    # The lender's lock is not held, so the delegation may have ended since the facts were gathered.
    is_borrowed = case.lender and outcome.verdict == "allow"
    delegation = delegations.covering(connection, run.owner, case) if is_borrowed else None
    if is_borrowed and delegation is None:
        outcome = Outcome("deny", "The delegation has just ended.")
    action, verdict = case.action, outcome.verdict
    decision = build(Decision, {"verdict": verdict, "reason": outcome.reason, "next_step": NEXT_STEPS[verdict]})
    decision.action = action.name
    if outcome.is_transient:
        decision.is_transient, decision.next_step = True, "Try again in a moment."
    details = {"run_id": run.id, "action": action.name, "targets": case.shown_targets, "verdict": verdict}
    details |= {"is_look_up": True} if case.request.http.is_look_up else {}
    details |= {"reason": outcome.reason, "revision": policy.revision, "input": without_secrets(policy_input)}
    approval, used = None, [each for each in policy_input["grants"] if each["id"] in outcome.grants]
    if verdict == "ask":
        approval = _ask(connection, run, case, outcome, settings)
        decision.approval_id = details["approval_id"] = approval.id
        details |= {"approvers": referrals.still_needed(approval)} if approval.approvers else {}
    elif verdict == "allow":
        decision.connector, decision.holds_mail = action.connector, action.holds_mail
        decision.is_owners_service = "private" in action.labels
        if outcome.link == "charged":
            decision.charges_link = True
            link_limit.charge(connection, run, case.choice_bits)
        decision.places.extend(action.places)
        decision.signers.extend(action.signers)
        decision.pinned_tool = action.pinned_tool
        decision.rejected_when.update(dict(action.rejected_when))
        # A channel's queue is the ledger of its messages, whose text may be another user's.
        is_pages_own = case.browsing == "background" and case.request.http.browsing.is_anonymous and not used
        if not (run.targets or is_pages_own or case.browsing == "by-hand") and (write := write_of(case)):
            decision.write.CopyFrom(write)
        decision.grant_ids.extend(outcome.grants)
        # With both labels, the sandbox's choice of headers is one more way out to a host that nobody vouched for.
        is_vouched_for = action.connected or (bool(outcome.grants) and outcome.link != "past-limit")
        decision.strip_headers = not (is_vouched_for or case.browsing) and len(run.labels) == 2
        details |= {
            "grant_ids": outcome.grants,
            "credential": case.account and f"{action.connector}/{case.account}",
        }
        # The owner's own text must leave, even if a rule has come to allow the agent's.
        used = used or [each for each in policy_input["grants"] if _has_edit_of(connection, run, each, case)][:1]
        if used and (answered := approvals.take_yes(connection, run, case.digest, action.name, action.targets, used)):
            details |= _carry_out(answered, case, decision)
        if delegation:
            decision.grant_ids.append(delegation.id)
            details |= delegations.on_record(delegation)
    decision.labels.extend(add_labels(connection, run, _labels_from(run, case) if verdict == "allow" else ()))
    if verdict == "allow" and _is_poll(run, case):
        polls.record(connection, run.owner, details)
    elif verdict != "ask" and case.browsing in _COUNTED and not (used or decision.HasField("write")):
        polls.record_for_page(connection, run.owner, details, path_without_keys(case.request.http.browsing.page))
    else:
        sequence = chain.append(connection, run.owner, "decision", details)
        if approval is not None:
            update_row(connection, tables.approvals, approval, audit_sequence=sequence)
    for grant in used:
        if grant["approval_id"]:
            approvals.mark_delivered(connection, run.id, grant["approval_id"])
        if grant["scope"] == "once":
            for spent in end_grants(connection, run.owner, "spent", tables.grants.c.id == grant["id"]):
                decision.approve_time.FromDatetime(spent.create_time)
            decision.approved_as_shown = True
    return decision


def _has_edit_of(connection: Connection, run: Row, grant: dict[str, Any], case: Case) -> bool:
    if (grant["scope"], grant["scope_id"], grant["account"]) != ("once", case.digest, case.account):
        return False
    approval = connection.execute(rows_of(tables.approvals, run.owner).filter_by(id=grant["approval_id"])).first()
    return bool(approval and approval.edited_text)


def _carry_out(approval: Row, case: Case, decision: Decision) -> dict[str, Any]:
    """Returns what the audit log says of it."""
    details: dict[str, Any] = {"approval_id": approval.id}
    if decision.HasField("write"):
        decision.write.approval_id = approval.id
    if not approval.covered_by:
        details |= {"by_owner": True, "reason": "The owner approved this request."}
    if seconders := referrals.seconders(approval):
        details |= {"seconded_by": seconders, "reason": f"The owner and {', '.join(seconders)} approved this request."}
    decision.new_body = case.request.http.worked_out.pinned_body
    if approval.edited_text:
        assert case.action.editable_mail, "a changed connector must not let the agent's text leave"
        decision.new_body = case.action.editable_mail.body_with(approval.edited_text)
        details |= {"edited": True, "sent_body_sha256": hashlib.sha256(decision.new_body).hexdigest()}
    return details


def _is_poll(run: Row, case: Case) -> bool:
    """A read or a typing sign, by a chat channel or a watcher. No model and no sandbox chooses those."""
    name = case.action.name
    is_repeated = name.endswith(".typing") or (case.action.risk == "read" and name != "model.infer")
    return run.kind == "system" and is_repeated and not case.lender


def _labels_from(run: Row, case: Case) -> tuple[str, ...]:
    """A program that calls a model is an agent with its owner's task, and can be talked into sending that out."""
    if case.request.http.is_look_up:
        return ()
    return ("private",) if case.action.name == "model.infer" and not run.actions else case.action.labels


def _ask(connection: Connection, run: Row, case: Case, outcome: Outcome, settings: Approvals) -> Row:
    question: dict[str, Any] = {"digest": case.digest, "action": case.action.name, "targets": list(case.action.targets)}
    question |= {"summary": case.summary, "scopes": approvals.scopes_on_offer(run, outcome.once_only)}
    action, http = case.action, case.request.http
    question |= {"branches": list(action.branches), "people": list(action.people)}
    question["consequence"] = to_plain(http.worked_out.consequence) if http.HasField("worked_out") else None
    question["approvers"] = outcome.approvers
    # A second person is shown the request, so that is what must leave.
    question["mail_text"] = action.editable_mail.text if action.editable_mail and not outcome.approvers else None
    question["picture"] = http.browsing.picture or None
    if action.name in _FOR_A_TASK and not outcome.once_only:  # or each field and each page would ask
        question["scopes"].remove("once")
    if outcome.link == "past-limit":  # one question stands for all the links that wait
        question |= {"digest": link_limit.ACTION, "action": link_limit.ACTION, "targets": [link_limit.TARGET]}
        # Only a script needs `always`, since it cannot be granted anything before it starts.
        scopes = [each for each in question["scopes"] if each != "always" or run.kind == "exec"]
        question |= {"summary": "Go on following links in this task", "scopes": scopes}
    return approvals.ask(
        connection,
        run,
        **question,
        risk=case.action.risk,
        account=case.account,
        preview=outcome.preview,
        reason=outcome.reason,
        effect_ids=list(outcome.effect_ids),
        expire_time=now() + settings.expire_after,
    )


def record_replay(connection: Connection, run: Row, case: Case, repeat: Repeat) -> Decision:
    """Nothing leaves, so no grant is needed or spent."""
    details = {"run_id": run.id, "action": case.action.name, "targets": case.action.targets}
    chain.append(connection, run.owner, "replay", details | {"event": "replayed", "effect_id": repeat.replay_of})
    return Decision(action=case.action.name, replay_of=repeat.replay_of)


def record_for_lender(borrower: str, case: Case, decision: Decision, connection: Connection) -> None:
    """Before the verdict is given, so that nothing leaves that the lender's log lacks."""
    details = {"event": "used", "action": case.action.name, "targets": case.action.targets, "verdict": "allow"}
    details |= {"delegation_id": decision.grant_ids[-1], "lender": case.lender, "borrower": borrower}
    chain.append(connection, case.lender, "delegation", details)
