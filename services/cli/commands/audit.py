import json
from pathlib import Path
from typing import Annotated, Any

import typer

from housekey.cli.display.listings import Limit, latest_items
from housekey.cli.gateway import connect
from housekey.cli.moments import Since, Until, moment
from housekey.cli.output import Json, show, show_json, show_list
from housekey.common.errors import HousekeyError, StateError
from housekey.common.files import read_edited_file
from housekey.common.rpc.messages import build, from_word, to_plain, to_word
from housekey.formats.audit_kinds import AUDIT_KINDS
from housekey.v1 import audit_pb2 as pb
from housekey.v1.vocabulary_pb2 import Verdict

app = typer.Typer(help="The record of every decision.")
Run = Annotated[str, typer.Option(metavar="ID", help="Only this run's.")]
Kind = Annotated[str, typer.Option(metavar="|".join(AUDIT_KINDS), help="Only this kind.")]
Action = Annotated[str, typer.Option(metavar="PATTERN", help="Only these actions, such as 'acme.*'.")]
VerdictWord = Annotated[str, typer.Option("--verdict", metavar="allow|ask|hand-off|deny", help="Only this verdict.")]
Target = Annotated[str, typer.Option(metavar="PATTERN", help="Only these targets, such as '*@example.com'.")]


def _request(
    run: str, kind: str, action: str, verdict: str, target: str, since: str, until: str
) -> pb.ListAuditEntriesRequest:
    verdict = verdict and to_word(Verdict, from_word(Verdict, verdict))
    filters = {"run_id": run, "kind": kind, "action": action, "verdict": verdict, "target_pattern": target}
    return build(pb.ListAuditEntriesRequest, filters, start_time=moment(since), end_time=moment(until))


def _row(entry: pb.AuditEntry) -> dict[str, Any]:
    plain = to_plain(entry)
    details = plain.pop("details")
    return {"id": str(entry.sequence), **(details or {}), **plain, "erased": details is None}


def _outcome(entry: dict[str, Any]) -> str:
    if "count" in entry:
        return f"{entry['count']:,.0f} more like {entry['first_entry']:.0f}"
    parties = f" ({entry['borrower']} as {entry['lender']})" if "lender" in entry else ""
    why = {"owner": " by you", "grant": " by a grant"}.get(entry["allowed_by"], "")
    return f"{entry.get('verdict') or entry.get('event', '')}{why}{parties}"


@app.command("list")
def list_entries(
    run: Run = "",
    kind: Kind = "",
    action: Action = "",
    verdict: VerdictWord = "",
    target: Target = "",
    since: Since = "",
    until: Until = "",
    last: Annotated[int, typer.Option(min=0, max=2**31 - 1, metavar="N", help="Only the latest N.")] = 0,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List entries, oldest first."""
    gateway = connect()
    request = _request(run, kind, action, verdict, target, since, until)
    if last and limit is not None:
        raise HousekeyError("Give either --last or --limit.")
    request.last = last
    rows = list(map(_row, latest_items(gateway.audit.ListAuditEntries, request, 0 if last else limit, as_json)))
    if not as_json:
        rows = [row | {"outcome": _outcome(row), "about": row.get("targets") or row.get("credential")} for row in rows]
    show_list(rows, ("id", "create_time", "kind", "outcome", "action", "about"), as_json, "There are no such entries.")


@app.command()
def export(
    run: Run = "",
    kind: Kind = "",
    action: Action = "",
    verdict: VerdictWord = "",
    target: Target = "",
    since: Since = "",
    until: Until = "",
    all_users: Annotated[bool, typer.Option("--all-users", help="Everyone's. For the operator.")] = False,
    follow: Annotated[bool, typer.Option("--follow", help="Go on printing new ones.")] = False,
) -> None:
    """Print entries as JSON Lines."""
    gateway = connect()
    like = _request(run, kind, action, verdict, target, since, until)
    request = pb.WatchAuditEntriesRequest(like=like, all_users=all_users, past_only=not follow)
    for entry in gateway.audit_entries(request):
        print(json.dumps(_row(entry)), flush=follow)


@app.command()
def verify(as_json: Json = False) -> None:
    """Check that no entry was changed, removed or moved, and that the end was not cut off."""
    result = connect().audit.VerifyAudit(pb.VerifyAuditRequest(), timeout=3600)
    if as_json:
        show_json(to_plain(result))
    if result.problem:
        raise StateError(f"The audit chain is broken. {result.problem}")
    if not as_json:
        show(f"The audit chain is whole: {result.entry_count:,} entries.")


@app.command()
def receipt(entry: Annotated[int, typer.Argument(metavar="ID", min=1, max=2**62, help="The entry's number.")]) -> None:
    """Print a signed proof of one entry."""
    print(connect().audit.GetReceipt(pb.GetReceiptRequest(sequence=entry), timeout=3600).receipt)


@app.command()
def key() -> None:
    """Print the public key that checks receipts."""
    print(connect().audit.GetAuditKey(pb.GetAuditKeyRequest()).public_key, end="")


@app.command("check-receipt")
def check(
    file: Annotated[Path, typer.Argument(help="The receipt.")],
    key_file: Annotated[Path, typer.Option("--key", help="The public key, from `audit key`.")],
) -> None:
    """Check a receipt, with no services and no home, and print what it proves."""
    from housekey.formats.receipts import check_receipt

    print(
        json.dumps(
            check_receipt(read_edited_file(file, str(file)), read_edited_file(key_file, str(key_file))), indent=2
        )
    )
