import json
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from housekey.cli.gateway import connect, each
from housekey.cli.output import Json, cell, flag, show, show_json, show_list, show_result
from housekey.cli.prompts.asking import confirm
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import to_plain
from housekey.formats.space_folders import read_folder
from housekey.v1 import spaces_pb2 as pb

app = typer.Typer(help="The small apps that the agent has built for you, and their data.")
Name = Annotated[str, typer.Argument(metavar="NAME", help="A name or an id, from `spaces list`.")]
Member = Annotated[str, typer.Argument(metavar="USER")]
_PATIENT = 300


@app.command("list")
def list_spaces(as_json: Json = False) -> None:
    """List your spaces, and those that are shared with you."""
    rows = map(to_plain, each(connect().spaces.ListSpaces, pb.ListSpacesRequest()))
    show_list(
        rows, ("id", "name", "revision", "owner", "update_time"), as_json, "There are none; ask the agent for one."
    )


def _distinct(columns: list[str]) -> list[str]:
    """A join can give two of one name. The second is then `id:1`, as in SQLite's own views."""
    names = dict[str, None]()
    for column in columns:
        choices = (f"{column}:{number}" if number else column for number in count())
        names[next(choice for choice in choices if choice not in names)] = None
    return list(names)


@app.command()
def query(name: Name, sql: Annotated[str, typer.Argument(help="One statement.")], as_json: Json = False) -> None:
    """Read or change a space's rows."""
    request = pb.QuerySpaceRequest(space=name, statements=[pb.SpaceStatement(sql=sql)])
    (result,) = json.loads(connect().spaces.QuerySpace(request).results)
    names = _distinct(result["columns"])
    if as_json:
        show_json([dict(zip(names, row, strict=True)) for row in result["rows"]])
    elif names:
        # The listing gives some names a meaning, such as those that end in _time.
        columns = [f"{cell('', column)} " for column in names]
        show_list((dict(zip(columns, row, strict=True)) for row in result["rows"]), columns, False, "No rows.")
    else:
        show(f"Rows changed: {result['changes']:,}.")


@app.command()
def publish(
    name: Annotated[str, typer.Argument(help="A new name, or that of the space to rebuild.")],
    folder: Annotated[Path, typer.Argument(help="It has index.html, and migrations/001.sql and so on.")],
    drop_data: Annotated[bool, flag("--drop-data", "Let a migration drop or overwrite data.")] = False,
    as_json: Json = False,
) -> None:
    """Publish an app that you wrote yourself."""
    try:
        files = [pb.SpaceFile(path=path, content=content) for path, content in read_folder(folder).items()]
    except ValueError as error:
        raise HousekeyError(str(error)) from None
    request = pb.PublishSpaceRequest(name=name, files=files, drop_data=drop_data)
    space = connect().spaces.PublishSpace(request, timeout=_PATIENT).space
    show_result(to_plain(space), f"Published revision {space.revision} of {space.name}.", as_json)


@app.command()
def revisions(name: Name, as_json: Json = False) -> None:
    """List a space's revisions, newest first."""
    rows = map(to_plain, each(connect().spaces.ListSpaceRevisions, pb.ListSpaceRevisionsRequest(space=name)))
    show_list(rows, ("number", "create_time", "labels", "has_snapshot", "run_id"), as_json, "")


@app.command()
def revert(
    name: Name,
    revision: Annotated[int, typer.Argument(min=1, max=1_000_000)],
    with_data: Annotated[bool, flag("--with-data", "Also put the data back as it was when that was replaced.")] = False,
) -> None:
    """Go back to an earlier revision's code. That is a new revision, so it can be undone."""
    request = pb.RevertSpaceRequest(space=name, revision=revision, with_data=with_data)
    space = connect().spaces.RevertSpace(request, timeout=_PATIENT).space
    show(f"Went back to {revision}, as revision {space.revision}.")


@app.command()
def download(
    name: Name,
    path: Annotated[Path, typer.Argument(help="A new file.")],
    csv: Annotated[str, typer.Option(metavar="TABLE", help="Only this table, as CSV.")] = "",
) -> None:
    """Save a space's data as a SQLite file."""
    responses = connect().spaces.DownloadSpace(pb.DownloadSpaceRequest(space=name, csv_table=csv))
    next(responses)
    (path := path.expanduser()).touch(0o600, exist_ok=False)
    try:
        with path.open("wb") as opened:
            opened.writelines(response.data for response in responses)
    except BaseException:
        path.unlink()
        raise
    show(f"Saved {path}")


@app.command()
def share(name: Name, member: Member, write: Annotated[bool, flag("--write", "They may change rows.")] = False) -> None:
    """Let another user open a space, and their agent use it."""
    access = pb.SPACE_ACCESS_WRITE if write else pb.SPACE_ACCESS_READ
    connect().spaces.ShareSpace(pb.ShareSpaceRequest(space=name, member=member, access=access))
    show(f"{member} may now {'read and write' if write else 'read'} {name}.")


@app.command()
def unshare(name: Name, member: Member) -> None:
    """End another user's access."""
    connect().spaces.ShareSpace(pb.ShareSpaceRequest(space=name, member=member))
    show(f"{name} is no longer shared with {member}.")


@app.command()
def delete(name: Name, yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False) -> None:
    """Delete a space for good, with its data and revisions."""
    space = (gateway := connect()).spaces.GetSpace(pb.GetSpaceRequest(space=name)).space
    if not yes:
        confirm(f"Delete {space.name} and all its data?")
    gateway.spaces.DeleteSpace(pb.DeleteSpaceRequest(space=space.id), timeout=_PATIENT)
    show(f"Deleted {space.name}.")
