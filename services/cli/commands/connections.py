import typer

from housekey.cli.display.listings import Limit, latest
from housekey.cli.gateway import connect
from housekey.cli.output import Json, show_list
from housekey.v1.connections_pb2 import ListConnectionsRequest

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
