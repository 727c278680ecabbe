from typing import Annotated

import typer

from housekey.cli.gateway import connect, listing
from housekey.cli.output import Json, show, show_list
from housekey.v1 import tokens_pb2 as pb

app = typer.Typer(help="Who has an account. For the operator.")


@app.command()
def add(name: Annotated[str, typer.Argument(help="Letters, digits and . @ - _")]) -> None:
    """Add a user, with runs, connections, grants and memory of their own."""
    user = connect().users.CreateUser(pb.CreateUserRequest(id=name)).user
    show(f"Added {user.id}. `housekey tokens create NAME --user {user.id}` makes their token.")


@app.command("list")
def list_users(as_json: Json = False) -> None:
    """List them, oldest first."""
    show_list(listing(connect().users.ListUsers, pb.ListUsersRequest()), ("id", "create_time"), as_json, "")
