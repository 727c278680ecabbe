from typing import Annotated

import typer

from housekey.cli.gateway import connect, each
from housekey.cli.output import Json, flag, read_secret, show, show_list, show_result
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import to_plain
from housekey.v1 import sites_pb2 as pb

app = typer.Typer(help="The sites where the agent's browser is signed in as you.")
Host = Annotated[str, typer.Argument(help="Such as shop.example. It covers its subdomains.")]


@app.command()
def add(
    host: Host,
    user: Annotated[str, typer.Option(metavar="NAME", help="Without it, you sign in by hand in the console.")] = "",
    password_stdin: Annotated[bool, flag("--password-stdin", "Read the password from standard input.")] = False,
    as_json: Json = False,
) -> None:
    """Store a login, or replace one. The agent never sees the password or the cookies."""
    if password_stdin and not user.strip():
        raise HousekeyError("A password needs its user's name; add --user NAME.")
    gateway, password = connect(), read_secret(password_stdin, "Password", "--password-stdin") if user.strip() else ""
    site = gateway.sites.SetSite(pb.SetSiteRequest(host=host, user=user, password=password)).site
    how = "The agent tries it when it first needs it." if site.has_password else "Sign in on the console's Sites page."
    show_result(to_plain(site), f"Stored {site.host}. {how}", as_json)


@app.command("list")
def list_sites(as_json: Json = False) -> None:
    """List your sites, oldest first."""
    rows = map(to_plain, each(connect().sites.ListSites, pb.ListSitesRequest()))
    show_list(rows, ("host", "user", "cookie_count", "create_time"), as_json, "There are none; see `sites add --help`.")


@app.command()
def remove(host: Host) -> None:
    """Erase a site's password and cookies, which ends its session in every browser."""
    connect().sites.DeleteSite(pb.DeleteSiteRequest(host=host))
    show(f"Removed {host}.")
