from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from housekey.cli.gateway import Gateway, connect, remote_address
from housekey.cli.importing.report import added_by, place_of, show_report, to_json
from housekey.cli.importing.upload import Upload
from housekey.cli.output import Json, flag, has_terminal, note, one_line, show, show_json
from housekey.cli.prompts.asking import confirm, read_line
from housekey.common.errors import HousekeyError
from housekey.formats.source_files import HIDDEN
from housekey.user_data.export import write_export
from housekey.user_data.source_listing import Listing
from housekey.v1.imports_pb2 import FoundSecret, ImportReport, ImportStart, KeepFolderRequest

app = typer.Typer()
Kind = Literal["openclaw", "hermes", "letta", "chatgpt", "claude", "markdown", "documents"]
_NEXT_STEPS = {
    "routines": "Look over the routines with `housekey routines list`, and resume those that you want.",
    "skills": "`housekey skills list` shows the skills. A proposal is used once you accept it.",
    "personas": "The persona `default` shapes every chat. Another answers to `housekey chat --persona NAME`.",
}


@app.command("import")
def import_source(
    path: Annotated[Path, typer.Argument(help="A folder, a ZIP or tar archive, or a file.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. This moves no secret.")] = False,
    dry_run: Annotated[bool, flag("--dry-run", "Only show what would come.")] = False,
    secret: Annotated[
        list[str] | None, typer.Option(metavar="NAME[=CONNECTOR]", help="Move this key into the vault. Repeatable.")
    ] = None,
    untrusted: Annotated[bool, flag("--untrusted", "Someone else wrote it.")] = False,
    vouch: Annotated[bool, flag("--vouch", "You wrote its documents, which are otherwise untrusted.")] = False,
    sync: Annotated[
        bool, flag("--sync", "Read what has changed in a folder, and erase what it no longer holds.")
    ] = False,
    keep: Annotated[bool, flag("--keep-in-step", "As --sync, and from then on by itself.")] = False,
    kind: Annotated[Kind | None, flag("--from", "What it is, if that is not recognised.")] = None,
    whole: Annotated[bool, flag("--all", "List every item that is skipped, however many.")] = False,
    as_json: Json = False,
) -> None:
    """Bring in notes, documents, another agent's files or an export. Again, it adds only what is new."""
    listing = Listing(path, ImportStart(kind=kind or "", untrusted=untrusted, vouched=vouch, in_step=sync or keep))
    gateway, source = connect(), listing.start.source.path
    keeping = KeepFolderRequest(path=source, vouched=vouch)
    if keep:
        if remote_address():
            raise HousekeyError(
                "A server elsewhere cannot see this folder; run `housekey import --sync` on a schedule."
            )
        gateway.imports.KeepFolder(KeepFolderRequest(path=source, validate_only=True))
    if keep and not dry_run and all(file.stamp == HIDDEN for file in listing.start.source.files):
        return _keep(gateway, keeping)
    if is_shown := dry_run or not yes:
        listing.start.validate_only = True
        with closing(gateway.retrying(lambda: Upload(gateway, listing))) as trial:
            report = trial.report
        if as_json and (dry_run or not has_terminal()):
            show_json(to_json(report, source))
        else:
            show_report(report, f"From {report.title} at {source}, this would bring", whole)
        _chosen(report, secret or [])
        if dry_run:
            return _require_whole(report)
        # Even with nothing to add, it may retire the old text of an edited note, or add labels.
        confirm("Import it?")

    listing.start.validate_only = False
    try:
        report = (upload := gateway.retrying(lambda: Upload(gateway, listing))).report
    except KeyboardInterrupt:
        raise HousekeyError("Interrupted. Run it again to go on, or undo it with `housekey imports undo`.") from None
    with closing(upload):
        if as_json:
            show_json(to_json(report, source))
        elif is_shown:
            removed = f", and removed {report.removed_count:,}" if report.removed_count else ""
            show(f"Imported {sum(added_by(report).values()):,} items{removed}.")
        else:
            show_report(report, f"From {report.title} at {source} came", whole)
        are_moved = _move_secrets(upload, secret or [], may_ask=not yes and has_terminal())
    if keep:
        _keep(gateway, keeping)
    for noun in (each for each in _NEXT_STEPS if each in added_by(report)):
        note(_NEXT_STEPS[noun])
    if added_by(report):
        note(f"To take it all back: housekey imports undo {report.import_id}")
    if not are_moved:
        raise HousekeyError("Not every key that you named was moved.")
    return _require_whole(report)


def _keep(gateway: Gateway, request: KeepFolderRequest) -> None:
    kept = getattr(gateway.imports.KeepFolder(request), "import")
    labelled = "" if request.vouched else " All that it brings is untrusted; if only you write there, add --vouch."
    note(f"The folder is kept in step, until `housekey imports stop {kept.id}`.{labelled}")


def _chosen(report: ImportReport, written: list[str]) -> list[tuple[FoundSecret, str]]:
    """By NAME or NAME=CONNECTOR."""
    chosen = []
    for name, _, connector in (text.partition("=") for text in written):
        if not (secret := next((each for each in report.secrets if each.name == name and each.is_movable), None)):
            raise HousekeyError(f"The source holds no key named {name!r} that could be moved.")
        if not (connector := connector.strip() or secret.connector):
            raise HousekeyError(f"Say which connector {name} is for, as in --secret {name}=CONNECTOR.")
        chosen.append((secret, connector))
    return chosen


def _move_secrets(upload: Upload, named: list[str], may_ask: bool) -> bool:
    if named:
        return all([_move(upload, *each) for each in _chosen(upload.report, named)])  # noqa: C419
    for secret in upload.report.secrets if may_ask else ():
        if connector := _ask_about(secret):
            _move(upload, secret, connector)
    if not may_ask and any(secret.is_movable for secret in upload.report.secrets):
        note("To move a key into the vault, run this again at a terminal without --yes, or add --secret NAME.")
    return True


def _ask_about(secret: FoundSecret) -> str:
    """Returns the connector that it is to be moved for, if any."""
    what = one_line(f"{secret.name} ({secret.where})")
    if not secret.is_movable:
        note(f"{what} is a sign-in, which cannot be moved; sign in anew with `housekey connect`.")
        return ""
    if not secret.connector:
        return read_line(f"To move {what} into the vault, name its connector; or press Enter: ").strip()
    answer = read_line(f"Move {what} into the vault, for {one_line(secret.destination, 1000)}? [y/N] ")
    return secret.connector if answer.strip().lower().startswith("y") else ""


def _move(upload: Upload, secret: FoundSecret, connector: str) -> bool:
    if (moved := upload.move(secret, connector)).problem:
        note(f"{secret.name} was not moved. {moved.problem}", "yellow")
    else:
        note(f"{secret.name} is in the vault, for {moved.destination}. Delete it from {secret.where} yourself.", "")
    return not moved.problem


def _require_whole(report: ImportReport) -> None:
    if damaged := [each for each in report.skipped if each.is_damage]:
        more = f" {len(damaged) - 1:,} more could not be read either." if damaged[1:] else ""
        raise HousekeyError(f"{place_of(damaged[0])}: {damaged[0].reason}{more}")


@app.command()
def export(folder: Annotated[Path, typer.Argument(help="A new or empty folder.")]) -> None:
    """Write all that you have here, without secrets, as Markdown and JSON Lines that `import` reads back."""
    lines = write_export(connect(), folder := folder.expanduser())
    show(f"Exported {lines.total():,} items to {folder}. It holds your chats and memories, so keep it private.")
