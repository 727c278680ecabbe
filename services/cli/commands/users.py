from typing import Annotated

import typer

from housekey.cli.display.listings import Limit, latest
from housekey.cli.gateway import connect
from housekey.cli.output import Json, has_terminal, note, show, show_json, show_list
from housekey.cli.prompts.asking import read_line
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import to_plain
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
def list_users(limit: Limit = None, as_json: Json = False) -> None:
    """List them, oldest first."""
    show_list(
        latest(connect().users.ListUsers, pb.ListUsersRequest(), limit, as_json),
        ("id", "create_time", "is_operator", "is_suspended", "groups"),
        as_json,
        "",
    )


@app.command()
def groups(
    name: Annotated[str, typer.Argument(help="The user.")],
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[GROUP...]", help="All of their groups.", show_default=False)
    ] = None,
) -> None:
    """Set a user's groups, which rules may name. With none, they leave all; `users list` shows them."""
    users = connect().users
    before = users.GetUser(pb.GetUserRequest(user=name)).user
    after = users.SetUserGroups(pb.SetUserGroupsRequest(user=name, groups=names)).groups
    left = ", ".join(each for each in before.groups if each not in after)
    show(f"{before.id} is in {', '.join(after) or 'no group'}{f', and has left {left}' if left else ''}.")


@app.command()
def operator(
    name: Annotated[str, typer.Argument(help="The user.")],
    remove: Annotated[bool, typer.Option("--remove", help="End their appointment.")] = False,
) -> None:
    """Make a user an operator, who manages users, budgets and rules."""
    user = connect().users.SetOperator(pb.SetOperatorRequest(user=name, is_operator=not remove)).user
    if remove and user.is_operator:
        raise HousekeyError(f"{user.id} is still an operator, by a group at the sign-in provider; change that there.")
    show(f"{user.id} is {'an' if user.is_operator else 'no'} operator.")


@app.command()
def bind(
    name: Annotated[str, typer.Argument(help="The user.")],
    subject: Annotated[str, typer.Argument(help="Their `sub` at the provider.", show_default=False)] = "",
    remove: Annotated[bool, typer.Option("--remove", help="Make them a local user.")] = False,
) -> None:
    """Let a person at the sign-in provider sign in as a user who exists. That user's tokens and paired chats end."""
    if bool(subject.strip()) == remove:
        raise HousekeyError("Give either a subject or --remove.")
    user = connect().users.BindUser(pb.BindUserRequest(user=name, subject=subject)).user
    show(f"{user.id} is a local user." if remove else f"The subject {user.subject} now signs in as {user.id}.")


@app.command()
def budget(
    name: Annotated[str, typer.Argument(help="The user. By default, you.", show_default=False)] = "",
    limits: Annotated[
        list[str] | None, typer.Argument(help="Such as day=2 month=20, in dollars.", show_default=False)
    ] = None,
    tokens: Annotated[bool, typer.Option("--tokens", help="The limits are in tokens, for unpriced models.")] = False,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to the limits in housekey.toml.")] = False,
    as_json: Json = False,
) -> None:
    """Show a user's budgets, or set them. Anyone may see their own."""
    try:
        amounts = {key.strip(): float(value) for key, _, value in (each.partition("=") for each in limits or [])}
    except ValueError:
        raise HousekeyError("Write each limit like day=2.50, after the user's name.") from None
    if amounts or reset:
        wanted = pb.Budget(tokens=amounts) if tokens else pb.Budget(dollars=amounts)
        found = connect().users.SetBudget(pb.SetBudgetRequest(user=name, budget=wanted, reset=reset)).budget
    else:
        found = connect().users.GetBudget(pb.GetBudgetRequest(user=name)).budget
    rows = [
        {"id": key, "dollars": found.dollars[key], "tokens": int(found.tokens[key])} for key in sorted(found.dollars)
    ]
    show_list(rows, ("id", "dollars", "tokens"), as_json, "")


@app.command()
def zone(
    name: Annotated[
        str | None, typer.Argument(metavar="[ZONE]", help="Such as Europe/Berlin.", show_default=False)
    ] = None,
    as_json: Json = False,
) -> None:
    """Show your time zone, or set it."""
    users = connect().users
    found = users.GetZone(pb.GetZoneRequest()) if name is None else users.SetZone(pb.SetZoneRequest(zone=name))
    if as_json:
        show_json(to_plain(found))
        return
    show(found.zone)
    if found.is_default:
        note("That is the server's zone. Set your own with `housekey users zone ZONE`.")
    elif name:
        note("Your routines keep their zones; `housekey routines edit NAME --tz ZONE` moves one.")


@app.command()
def delete(
    name: Annotated[str, typer.Argument(help="The user.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Erase a user and all that is theirs. It cannot be undone, and their name is not given out again."""
    if not yes and not (has_terminal() and read_line(f"Type {name} to erase all of theirs: ").strip() == name):
        raise HousekeyError("Nothing was deleted; with no terminal to ask at, add --yes.")
    connect().users.DeleteUser(pb.DeleteUserRequest(id=name), timeout=3600)
    show(f"Deleted {name}. Tokens that they pasted in work until they are revoked at their services.")
