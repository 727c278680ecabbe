from typing import Annotated

import typer

from housekey.cli import gateway
from housekey.cli.display.setup_lists import show_setup
from housekey.cli.output import Json, flag, note, read_secret, show, show_json
from housekey.cli.prompts import mcp_servers
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import to_plain
from housekey.v1 import connections_pb2 as pb

app = typer.Typer(help="MCP servers, whose tools the agent loads when it needs them.")
Name = Annotated[str, typer.Argument(help="The server's name.")]
Account = Annotated[str, typer.Option("--as", metavar="ACCOUNT", help="Which of your accounts there.")]
Accept = Annotated[bool, flag("--accept", "Confirm each tool's proposed risk, with no question.")]


@app.command("list")
def list_mcp_servers(as_json: Json = False) -> None:
    """List those that you have connected, and those in the home's mcp.json."""
    hosted = [
        {"id": each.connector, "address": each.mcp_url, "description": each.problem or f"Connected as {each.account}"}
        for each in gateway.each(gateway.connect().connections.ListConnections, pb.ListConnectionsRequest())
        if each.mcp_url
    ]
    show_setup("mcp_servers", "mcp.json", ("id", "address", "description"), as_json, hosted)


@app.command()
def add(
    name: Name,
    url: Annotated[str, typer.Argument(help="Its address, unless `connectors list` has it.")] = "",
    account: Account = "",
    token_stdin: Annotated[
        bool, flag("--token-stdin", "Read a token from standard input, and do not sign in.")
    ] = False,
    sign_in: Annotated[bool, flag("--sign-in", "Sign in even if the server answers without that.")] = False,
    scope: Annotated[list[str] | None, typer.Option(help="Ask for this scope, not the server's. Repeatable.")] = None,
    client_id: Annotated[str, typer.Option(help="Your own OAuth client.")] = "",
    client_secret_stdin: Annotated[bool, flag("--client-secret-stdin", "Read its secret.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to be redirected to.")] = 0,
    accept: Accept = False,
) -> None:
    """Connect a hosted server, sign in if it asks for that, and pin its tools."""
    signs_in = bool(sign_in or scope or client_id or client_secret_stdin)
    if token_stdin and signs_in:
        raise HousekeyError("Choose either --token-stdin or the options of a sign-in.")
    begin = pb.BeginAuthorizationRequest(account=account, scopes=scope, client_id=client_id)
    if client_secret_stdin:
        begin.client_secret = read_secret(True, "Client secret", "--client-secret-stdin")
    token = read_secret(True, "Token", "--token-stdin") if token_stdin else None
    adding = pb.AddMcpServerRequest(name=name, url=url, account=account, sign_in=signs_in or token_stdin)
    mcp_servers.add(gateway.connect(), adding, begin, token, port, accept)


@app.command()
def review(
    name: Name,
    account: Account = "",
    risk: Annotated[
        list[str] | None, typer.Option(metavar="TOOL=RISK", help="Set it to read, write or critical. Repeatable.")
    ] = None,
    accept: Accept = False,
    as_json: Json = False,
) -> None:
    """Show a hosted server's tools, and confirm the risk of each."""
    if not as_json:
        mcp_servers.review(gateway.connect(), name, account, risk or [], accept)
    elif risk or accept:
        raise HousekeyError("--json only lists the tools; leave it out to confirm them.")
    else:
        show_json([to_plain(each) for each in mcp_servers.tools_of(gateway.connect(), name, account)])


@app.command()
def remove(name: Name) -> None:
    """Disconnect a hosted server, and have its tokens revoked."""
    done = gateway.connect().connections.RemoveMcpServer(pb.RemoveMcpServerRequest(name=name), mcp_servers.SECONDS)
    revoked = done.accounts and all(each.revoked for each in done.accounts)
    show(f"Removed {name}{', and its provider has revoked the token' if revoked else ''}.")
    for problem in filter(None, (each.problem for each in done.accounts)):
        note(f"{problem} The credential itself works until you revoke it at the service.", "yellow")
