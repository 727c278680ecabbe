import typer

from housekey.cli.gateway import connect, listing
from housekey.cli.output import Json, show, show_list
from housekey.v1.notices_pb2 import ListNoticesRequest, MarkNoticesReadRequest

app = typer.Typer(help="What happened while you were away.")


@app.command("list")
def list_notices(as_json: Json = False) -> None:
    """List them, oldest first."""
    rows = listing(connect().notices.ListNotices, ListNoticesRequest())
    show_list(rows, ("create_time", "kind", "subject_id", "text"), as_json, "There are no notices.")


@app.command()
def read() -> None:
    """Mark them all as read."""
    connect().notices.MarkNoticesRead(MarkNoticesReadRequest())
    show("All notices are marked as read.")
