import json
from pathlib import Path
from typing import Annotated

import typer

from housekey.cli.commands.grants import For, describe_grant, lasting
from housekey.cli.display.listings import Limit, latest
from housekey.cli.gateway import Gateway, connect, each
from housekey.cli.output import Json, cell, note, one_line, show, show_json, show_list
from housekey.cli.prompts.asking import describe
from housekey.common.errors import HousekeyError, NotFoundError
from housekey.common.files import read_edited_file
from housekey.common.rpc.messages import from_word, to_plain
from housekey.formats.outcomes import answer_to, outcome_of, still_waiting
from housekey.v1 import approvals_pb2 as pb
from housekey.v1.grants_pb2 import ListSuggestionsRequest
from housekey.v1.ledger_pb2 import ListEffectsRequest
from housekey.v1.vocabulary_pb2 import Scope

app = typer.Typer(help="Requests that wait for your yes.")
Ids = Annotated[list[str] | None, typer.Argument(metavar="ID...", help="The approvals.")]
Run = Annotated[str, typer.Option("--run", metavar="ID", help="All that this run waits for.")]


@app.command("list")
def list_approvals(
    run: Run = "",
    include_settled: Annotated[bool, typer.Option("--all", help="Also those that are no longer pending.")] = False,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List the pending ones, oldest first."""
    rows = latest(
        connect().approvals.ListApprovals,
        pb.ListApprovalsRequest(run_id=run, include_settled=include_settled, include_referred=True),
        limit,
        as_json,
    )
    columns: tuple[str, ...] = ("id", "state" if include_settled else "expire_time", "run_id", "action", "summary")
    columns += ("user", "approvers") if any(row["approvers"] for row in rows) else ()
    show_list(rows, columns, as_json, "Nothing waits for your answer.")


@app.command()
def watch(as_json: Json = False) -> None:
    """Print each one that waits, now and from now on. With --json, one object a line."""
    for each_one in map(to_plain, connect().pending_approvals(include_referred=True)):
        line = f"{each_one['id']}  {each_one['action']}  {one_line(each_one['summary'], 200)}"
        line += f"  (of {each_one['user']})" if each_one["user"] else ""
        print(json.dumps(each_one) if as_json else line, flush=True)


@app.command("show")
def show_approval(
    approval_id: Annotated[str, typer.Argument(metavar="ID", help="The approval.")], as_json: Json = False
) -> None:
    """Show what it would do and exactly what would be sent, or what came of it."""
    gateway = connect()
    approval = gateway.approvals.GetApproval(pb.GetApprovalRequest(id=approval_id)).approval
    is_approved = approval.state == pb.APPROVAL_STATE_APPROVED
    its_write = ListEffectsRequest(approval_ids=[approval.id])
    effects = gateway.ledger.ListEffects(its_write).effects if is_approved else []
    plain = to_plain(approval) | {"outcome": outcome_of(approval, effects)}
    if as_json:
        show_json(plain)
        return
    show("\n".join(describe(approval, whole=True)))
    if plain["state"] == "pending":
        show(f"Pending until {cell('expire_time', plain['expire_time'])}. Scopes: {', '.join(plain['scopes'])}.")
    else:
        answer = (
            f" {answer_to(approval)}."
            if approval.covered_by or approval.edited_text or approval.seconded_by or approval.denied_by
            else ""
        )
        answer += f" Their note: {one_line(approval.approver_note, 2000)}" if approval.approver_note else ""
        show(f"It is {plain['state']}.{answer}" + (f" Outcome: {plain['outcome']}." if plain["outcome"] else ""))


@app.command()
def approve(
    ids: Ids = None,
    run: Run = "",
    scope: Annotated[
        str, typer.Option(metavar="once|task|session|routine|always", help="How far the yes reaches.")
    ] = "",
    duration: For = "",
    targets: Annotated[
        list[str] | None, typer.Option("--target", help="Widen the yes to this pattern; '*' is any target.")
    ] = None,
    text_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Send the mail with this file's text in place of the agent's.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say yes: once, unless you give a scope."""
    request = pb.ApproveRequest(scope=from_word(Scope, scope or "once"), targets=targets, duration=lasting(duration))
    if text_file:
        request.edited_text = read_edited_file(text_file, str(text_file))
    gateway = connect()
    request.ids.extend(_chosen(gateway, ids, run))
    response = gateway.approvals.Approve(request)
    grants = [to_plain(grant) for grant in response.grants]
    if response.approvers:
        note(still_waiting(response), "")
    if as_json:
        show_json(grants)
        return
    if not (grants or response.approvers):
        show(f"Approved {', '.join(request.ids)}.")
    for grant in grants:
        show(f"Approved {describe_grant(grant)}")
    for suggestion in gateway.grants.ListSuggestions(ListSuggestionsRequest()).suggestions:
        if any(
            grant["action"] == suggestion.action
            and {each.lower() for each in grant["targets"]} == set(suggestion.targets)
            for grant in grants
        ):
            count = suggestion.approved_count
            note(f"You approved this {count} times out of {count}.")
            note(f"To stop being asked: housekey grants accept {suggestion.id}")


@app.command()
def deny(
    ids: Ids = None, run: Run = "", text: Annotated[str, typer.Option("--note", help="Tell the agent why.")] = ""
) -> None:
    """Say no."""
    gateway = connect()
    chosen = _chosen(gateway, ids, run)
    gateway.approvals.Deny(pb.DenyRequest(ids=chosen, note=text))
    show(f"Denied {', '.join(chosen)}.")


@app.command("request-changes")
def request_changes(
    approval_id: Annotated[str, typer.Argument(metavar="ID", help="The approval.")],
    text: Annotated[str, typer.Option("--note", help="What the agent should change.")],
) -> None:
    """Send nothing, and have the agent revise it and ask again."""
    connect().approvals.RequestChanges(pb.RequestChangesRequest(id=approval_id, note=text))
    show(f"Asked for changes to {approval_id}.")


def _chosen(gateway: Gateway, ids: list[str] | None, run: str) -> list[str]:
    if bool(ids) == bool(run):
        raise HousekeyError("Give either approval ids or --run; `housekey approvals list` shows both.")
    chosen = ids or [
        approval.id for approval in each(gateway.approvals.ListApprovals, pb.ListApprovalsRequest(run_id=run))
    ]
    if not chosen:
        raise NotFoundError(f"The run {run} waits for nothing.")
    return chosen
