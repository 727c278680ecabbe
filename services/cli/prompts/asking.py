"""Puts an approval to the owner at the terminal. The answer goes to Sentinel, never through the conversation."""

import os
import shlex
import subprocess
import sys
import tempfile
import termios
from contextlib import suppress
from pathlib import Path

import grpc

from housekey.cli.gateway import Gateway, each
from housekey.cli.output import has_terminal, note, one_line
from housekey.common.errors import HousekeyError
from housekey.common.files import read_edited_file
from housekey.common.rpc.clients import explain
from housekey.common.rpc.messages import to_word
from housekey.formats.disguises import spelt_out
from housekey.formats.outcomes import still_waiting
from housekey.v1 import approvals_pb2 as pb
from housekey.v1.runs_pb2 import Run, SteerRunRequest
from housekey.v1.vocabulary_pb2 import SCOPE_ALWAYS, SCOPE_ONCE, SCOPE_ROUTINE, SCOPE_SESSION, SCOPE_TASK, Risk

_CHOICES = {
    SCOPE_ONCE: ("yes", "[y]es, once"),
    SCOPE_TASK: ("task", "for this [t]ask"),
    SCOPE_SESSION: ("session", "this [s]ession"),
    SCOPE_ROUTINE: ("routine", "this [r]outine"),
    SCOPE_ALWAYS: ("always", "[a]lways"),
}
_PREVIEW_LINES, _PREVIEW_WIDTH = 20, 300


def describe(approval: pb.Approval, whole: bool) -> list[str]:
    """The preview is indented behind a bar, so that it cannot pass for Housekey's own words."""
    account = f" as {approval.account}" if approval.account not in ("", "default") else ""
    lines = [one_line(spelt_out(approval.summary), 2000)]
    targets = one_line(spelt_out(", ".join(approval.targets)), 200_000)
    lines.append(f"  {approval.action} ({to_word(Risk, approval.risk)}){account} on {targets}")
    lines.append(f"  Why: {one_line(spelt_out(approval.reason), 500)}")
    if approval.is_referred:
        lines.append(f"  Has the yes of: {', '.join([approval.user or 'you', *approval.seconded_by])}")
    lines += [
        f"  {'Waits for' if approval.is_referred else 'Then shown to'}: {one_line(each, 2000)}"
        for each in approval.approvers
    ]
    consequence = approval.consequence
    lines += [f"  ! {one_line(spelt_out(text), 2000)}" for text in consequence.unknowns]
    lines += [f"  {fact.label}: {one_line(spelt_out(fact.text), 20_000)}" for fact in consequence.facts]
    # The raw request is left for `view`, unless something about it is not known.
    is_folded = not whole and consequence.summary and not consequence.unknowns
    texts = "\n\n".join(filter(None, [consequence.text, "" if is_folded else approval.preview]))
    preview = spelt_out(texts).split("\n") if texts else []
    shown = preview if whole else [line[:_PREVIEW_WIDTH] for line in preview[:_PREVIEW_LINES]]
    lines += [f"  | {line}" for line in shown]
    if shown != preview or is_folded:
        lines.append(f"  There is more: [v]iew it all, or `housekey approvals show {approval.id}`.")
    return lines


def put_to_owner(gateway: Gateway, approval_id: str) -> bool:
    """Says whether it is still pending afterwards."""
    approval = gateway.approvals.GetApproval(pb.GetApprovalRequest(id=approval_id)).approval
    if approval.state != pb.APPROVAL_STATE_PENDING:
        return False
    if approval.is_referred:
        note(f"{approval.id} waits for the yes of {', and of '.join(approval.approvers)}.", "")
        return True
    if not has_terminal():
        summary = one_line(spelt_out(approval.summary))
        note(f"Approval needed: {summary}. Answer with: housekey approvals approve {approval.id}", "")
        return True
    heading, *details = describe(approval, whole=False)
    note(f"\nApproval needed: {heading}", "bold yellow")
    note("\n".join(details), "")
    try:
        return _answer(gateway, approval)
    except grpc.RpcError as error:  # it may have been answered elsewhere meanwhile
        note(explain(error), "")
        return False


def put_question(gateway: Gateway, run: Run) -> bool:
    """Says whether the agent's question was answered."""
    if answer := read_line("Your answer, or nothing for later: ").strip() if has_terminal() else "":
        gateway.runs.SteerRun(SteerRunRequest(id=run.id, message=answer))
    else:
        note(f"The agent has a question. Answer with: housekey runs answer {run.id} TEXT", "")
    return bool(answer)


def _answer(gateway: Gateway, approval: pb.Approval) -> bool:
    while True:
        others = _others(gateway, approval)
        choices = [_CHOICES[scope][1] for scope in approval.scopes] + [f"[all] {len(others) + 1}"] * bool(others)
        offered = ", ".join([*choices, "[c]hanges", *["[e]dit"] * approval.HasField("mail_text"), "[n]o", "[l]ater"])
        answer, _, comment = read_line(f"Allow it? {offered}: ", at_end="later").strip().partition(" ")
        answer = answer.lower().rstrip(",.")
        for scope in approval.scopes:
            if answer in (_CHOICES[scope][0], _CHOICES[scope][0][0]) and not comment:
                return _approve(gateway, pb.ApproveRequest(ids=[approval.id], scope=scope))
        if answer in ("n", "no"):
            gateway.approvals.Deny(pb.DenyRequest(ids=[approval.id], note=comment))
            return False
        if answer in ("c", "changes"):
            if wish := comment.strip() or read_line("What should the agent change? ").strip():
                gateway.approvals.RequestChanges(pb.RequestChangesRequest(id=approval.id, note=wish))
                return False
            continue
        if answer == "all" or (answer in ("e", "edit") and approval.HasField("mail_text")):
            if (_approve_all if answer == "all" else _approve_edited)(gateway, approval):
                return bool(approval.approvers)
            continue
        if answer in ("l", "later"):
            note(f"It stays pending. Answer with: housekey approvals approve {approval.id}")
            return True
        if answer in ("v", "view"):
            note("\n".join(describe(approval, whole=True)), "")
        else:
            note("Type one of the letters. Words after `c` or `n` go to the agent as a note.")


def _approve(gateway: Gateway, request: pb.ApproveRequest) -> bool:
    """Says whether something still waits."""
    if waiting := still_waiting(gateway.approvals.Approve(request)):
        note(waiting, "")
    return bool(waiting)


def _others(gateway: Gateway, approval: pb.Approval) -> list[pb.Approval]:
    pending = each(gateway.approvals.ListApprovals, pb.ListApprovalsRequest(run_id=approval.run_id))
    return [other for other in pending if other.id != approval.id and not other.is_referred]


def _is_yes(question: str) -> bool:
    return read_line(f"{question} [y/N] ").strip().lower() in ("y", "yes")


def _approve_all(gateway: Gateway, approval: pb.Approval) -> bool:
    """Only those that it has shown."""
    others = _others(gateway, approval)
    for other in others:
        note("\n" + "\n".join(describe(other, whole=True)), "")
    if is_agreed := not others or _is_yes(f"Approve all {len(others) + 1}, once each?"):
        _approve(gateway, pb.ApproveRequest(ids=[approval.id, *(other.id for other in others)]))
    return is_agreed


def _approve_edited(gateway: Gateway, approval: pb.Approval) -> bool:
    """Opens the mail's text in the owner's editor. Says whether they then had it sent."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "mail.txt")).write_text(approval.mail_text, encoding="utf-8")
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        if subprocess.run(f"{editor} {shlex.quote(str(file))}", shell=True, check=False).returncode:
            note(f"{editor} failed, so nothing was sent; EDITOR names the editor.")
            return False
        text = read_edited_file(file, "The mail's text")
    note("\n".join(f"  | {line}" for line in spelt_out(text).splitlines()), "")
    if is_agreed := _is_yes("Send it with this text?"):
        gateway.approvals.Approve(pb.ApproveRequest(ids=[approval.id], edited_text=text))
    return is_agreed


def confirm(question: str) -> None:
    """Anything but a yes ends the command."""
    answer = read_line(f"{question} [y/N] ")
    if not (answer and sys.stdin.isatty()):
        print(file=sys.stderr)
    if not answer:
        raise HousekeyError("There was no answer, so nothing was changed; --yes says yes beforehand.")
    if answer.strip().lower() not in ("y", "yes"):
        raise HousekeyError("Nothing was changed.")


def read_line(prompt: str, at_end: str = "") -> str:
    # What was typed ahead, or what a program made the terminal type, is no answer.
    with suppress(termios.error):
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    print(prompt, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline() or at_end
