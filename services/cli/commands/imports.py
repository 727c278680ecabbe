import os
from collections.abc import Iterable
from typing import Annotated

import typer

from housekey.cli.display.listings import Limit, latest
from housekey.cli.gateway import Gateway, connect, each
from housekey.cli.output import Json, note, one_line, show, show_list
from housekey.cli.prompts.asking import confirm
from housekey.common.errors import NotFoundError, StateError
from housekey.v1.imports_pb2 import Import, ListImportsRequest, ReleaseFolderRequest, UndoImportRequest

app = typer.Typer(help="What `housekey import` has brought.")
Which = Annotated[str, typer.Argument(metavar="ID|PATH", help="The import, or its source.")]
_UNDO_SECONDS = 6 * 3600


@app.command("list")
def list_imports(limit: Limit = None, as_json: Json = False) -> None:
    """List them, one for each source."""
    rows = latest(connect().imports.ListImports, ListImportsRequest(), limit, as_json)
    shown = rows if as_json else [row | {"state": "kept in step"} if row["is_kept"] else row for row in rows]
    show_list(shown, ("id", "create_time", "kind", "state", "source"), as_json, "Nothing has been imported.")
    for row in (row for row in rows if row["problem"] and not as_json):
        note(one_line(f"{row['id']}: {row['problem']}", 1000), "yellow")


def _named(gateway: Gateway, which: str) -> Import:
    names = (which, os.path.abspath(os.path.expanduser(which)))
    listed: Iterable[Import] = each(gateway.imports.ListImports, ListImportsRequest())
    if (found := next((one for one in listed if one.id == which or one.source in names), None)) is None:
        raise NotFoundError(f"There is no import {which!r}; `housekey imports list` shows them.")
    return found


@app.command()
def stop(which: Which) -> None:
    """Stop keeping a folder in step. What it brought stays."""
    if not (found := _named(gateway := connect(), which)).is_kept:
        raise StateError(f"{one_line(found.source, 500)} is not kept in step.")
    gateway.imports.ReleaseFolder(ReleaseFolderRequest(id=found.id), timeout=_UNDO_SECONDS)
    show(f"{one_line(found.source, 500)} is no longer kept in step. What it brought stays.")


@app.command()
def undo(
    which: Which,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Remove all that an import added, with what you have changed in it since, and the keys that it moved."""
    found = _named(gateway := connect(), which)
    if not yes:
        confirm(f"Remove all that came from {one_line(found.source, 500)}, with your later changes to it?")
    removed = gateway.imports.UndoImport(UndoImportRequest(id=found.id), timeout=_UNDO_SECONDS).removed_count
    show(f"Removed {removed:,} items.")
