from typing import Annotated

import typer

from housekey.cli.commands.connect import Account
from housekey.cli.display.listings import Limit, latest
from housekey.cli.gateway import connect
from housekey.cli.output import Json, show, show_list
from housekey.v1.connections_pb2 import ListConnectionsRequest, SetCommitAuthorRequest

app = typer.Typer(help="The accounts that you have connected.")


@app.command("list")
def list_connections(limit: Limit = None, as_json: Json = False) -> None:
    """List them."""
    rows = latest(connect().connections.ListConnections, ListConnectionsRequest(), limit, as_json)
    show_list(
        rows,
        ("connector", "account", "identity", "kind", "env", "hosts", "problem"),
        as_json,
        "Nothing is connected; see `housekey connectors list`.",
    )


@app.command()
def author(
    connector: Annotated[str, typer.Argument(help="The one that you push with, such as github.")],
    name: Annotated[str, typer.Argument(metavar="AUTHOR", help="Like 'Ana <ana@example.com>', or '' for none.")],
    account: Account = "",
) -> None:
    """Name the author of the agent's commits."""
    connect().connections.SetCommitAuthor(SetCommitAuthorRequest(connector=connector, account=account, author=name))
    show(f"From the next run on, commits are by {name.strip() or 'the agent'}.")
