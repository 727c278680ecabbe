from typing import Annotated

import typer

from housekey.cli.gateway import connect, listing
from housekey.cli.output import Json, note, show, show_json, show_list
from housekey.common.messages import to_plain
from housekey.v1 import tokens_pb2 as pb

app = typer.Typer(help="Who has an account, and their links to the console.")


@app.command()
def add(name: Annotated[str, typer.Argument(help="Letters, digits and . @ - _")]) -> None:
    """Add a user, with runs, connections, grants and memory of their own."""
    user = connect().users.CreateUser(pb.CreateUserRequest(id=name)).user
    show(f"Added {user.id}. `housekey tokens create NAME --user {user.id}` makes their token.")


@app.command()
def invite(
    name: Annotated[str, typer.Argument(help="A new user's name, or a known one's.")], as_json: Json = False
) -> None:
    """Add a user if need be, and print a link that signs them in to the console."""
    made = connect().users.InviteUser(pb.InviteUserRequest(id=name)).link
    _show_link(made, f"Give this to {made.user} alone. It works once, within seven days.", as_json)


@app.command()
def link(as_json: Json = False) -> None:
    """Print a link that signs you in to the console."""
    made = connect().users.CreateSignInLink(pb.CreateSignInLinkRequest()).link
    _show_link(made, f"This signs a browser in as {made.user}. It works once, within an hour.", as_json)


def _show_link(made: pb.SignInLink, advice: str, as_json: bool) -> None:
    if as_json:
        show_json(to_plain(made))
    else:
        note(advice)
        print(made.url)


@app.command("list")
def list_users(as_json: Json = False) -> None:
    """List them, oldest first."""
    show_list(listing(connect().users.ListUsers, pb.ListUsersRequest()), ("id", "create_time"), as_json, "")
