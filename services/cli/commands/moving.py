import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from housekey.cli.asking import confirm
from housekey.cli.gateway import connect
from housekey.cli.moving import report
from housekey.cli.moving.exporting import export as write_export
from housekey.cli.moving.recognition import FORMATS, recognise
from housekey.cli.moving.sending import Tally, send
from housekey.cli.moving.source import Source
from housekey.cli.moving.tree import open_tree
from housekey.cli.moving.vault_offers import Offers
from housekey.cli.output import Json, flag, has_terminal, note, show, show_json
from housekey.common.errors import HousekeyError
from housekey.v1.imports_pb2 import CreateImportRequest, FinishImportRequest

app = typer.Typer()
Kind = Literal["openclaw", "hermes", "letta", "chatgpt", "markdown"]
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
    kind: Annotated[Kind | None, flag("--from", "What it is, if that is not recognised.")] = None,
    whole: Annotated[bool, flag("--all", "List every item that is skipped, however many.")] = False,
    as_json: Json = False,
) -> None:
    """Move in from OpenClaw, Hermes, Letta, ChatGPT, Obsidian or an export. Again, it adds only what is new."""
    path = Path(os.path.abspath(path.expanduser()))
    with open_tree(path) as tree:
        name = kind or recognise(tree)
        gateway, chosen = connect(), FORMATS[name]
        begin = CreateImportRequest(kind=name, source=os.fsencode(path).decode(errors="replace"), validate_only=True)
        user = gateway.imports.CreateImport(begin).user
        about = {"kind": name, "source": begin.source}

        def go_through(import_id: str) -> tuple[Source, Tally]:
            source = Source(tree, user)
            return source, send(gateway, source, chosen, import_id, untrusted)

        if is_shown := dry_run or not yes:
            source, tally = go_through("")
            if as_json and (dry_run or not has_terminal()):
                show_json(about | report.as_json(source, tally))
            else:
                report.show_tally(tally, f"From {chosen.title} at {begin.source}, this would bring", whole)
                report.show_the_rest(source, whole)
            Offers(gateway, source).chosen(secret or [])
            if dry_run:
                return _require_whole(source)
            # Even with nothing to add, it may retire the old text of an edited note, or add labels.
            confirm("Import it?")

        begin.validate_only = False
        begun = getattr(gateway.imports.CreateImport(begin), "import")
        try:
            source, tally = go_through(begun.id)
        except KeyboardInterrupt:
            raise HousekeyError(
                "Interrupted. Run it again to go on, or undo it with `housekey imports undo`."
            ) from None
    if as_json:
        show_json({"id": begun.id} | about | report.as_json(source, tally))
    elif is_shown:
        show(f"Imported {sum(tally.added.values()):,} items.")
    else:
        report.show_tally(tally, f"From {chosen.title} at {begin.source} came", whole)
        report.show_the_rest(source, whole)

    offers = Offers(gateway, source)
    try:
        are_moved = _move_secrets(offers, source, secret or [], may_ask=not yes and has_terminal())
    finally:
        gateway.imports.FinishImport(FinishImportRequest(id=begun.id, connections=offers.made))
    for noun in (each for each in _NEXT_STEPS if tally.added[each]):
        note(_NEXT_STEPS[noun])
    if tally.added:
        note(f"To take it all back: housekey imports undo {begun.id}")
    if not are_moved:
        raise HousekeyError("Not every key that you named was moved.")
    return _require_whole(source)


def _move_secrets(offers: Offers, source: Source, named: list[str], may_ask: bool) -> bool:
    if named:
        return all([offers.move(secret, place) for secret, place in offers.chosen(named)])  # noqa: C419
    for secret in source.secrets if may_ask else ():
        offers.ask(secret)
    if not may_ask and any(secret.value for secret in source.secrets):
        note("To move a key into the vault, run this again at a terminal without --yes, or add --secret NAME.")
    return True


def _require_whole(source: Source) -> None:
    if damaged := [each for each in source.skipped if each.is_damage]:
        more = f" {len(damaged) - 1:,} more could not be read either." if damaged[1:] else ""
        raise HousekeyError(f"{damaged[0].where}: {damaged[0].reason}{more}")


@app.command()
def export(folder: Annotated[Path, typer.Argument(help="A new or empty folder.")]) -> None:
    """Write all that you have here, without secrets, as Markdown and JSON Lines that `import` reads back."""
    lines = write_export(connect(), folder := folder.expanduser())
    show(f"Exported {lines.total():,} items to {folder}. It holds your chats and memories, so keep it private.")
