from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from housekey.cli import gateway
from housekey.cli.output import flag, has_terminal, note, read_secret, show
from housekey.cli.prompts.asking import read_line
from housekey.common.errors import HousekeyError
from housekey.v1 import connections_pb2 as pb
from housekey.v1.policy_pb2 import Connector, ListConnectorsRequest

app = typer.Typer()
Name = Annotated[str, typer.Argument(help="A connector's name, or a company's domain.")]
Account = Annotated[str, typer.Option("--as", metavar="ACCOUNT", help="Which of your accounts at that service.")]
_SHORT_SECRET = 12


@app.command()
def connect(
    name: Name,
    account: Account = "",
    token_stdin: Annotated[bool, flag("--token-stdin", "Read a token or app password from standard input.")] = False,
    no_token: Annotated[bool, flag("--no-token", "The service needs none.")] = False,
    no_check: Annotated[bool, flag("--no-check", "Store the token without trying it at the service.")] = False,
    from_file: Annotated[Path | None, typer.Option(help="Read the token from this file for each request.")] = None,
    from_vault: Annotated[str, typer.Option(metavar="PATH#FIELD", help="Read it from Vault or OpenBao.")] = "",
    user: Annotated[str, typer.Option(help="The name that goes with a password.")] = "",
    host: Annotated[
        list[str] | None,
        typer.Option(help="The host of any API with a key, or your own server of a built-in service. Repeatable."),
    ] = None,
    header: Annotated[str, typer.Option(help="With --host: the header for the key, if it is no bearer token.")] = "",
    access: Annotated[Literal["read", "act"] | None, typer.Option(help="OAuth: read, or read and act.")] = None,
    also: Annotated[
        list[str] | None,
        typer.Option(
            "--with", metavar="NAME", help="OAuth: connect this one of Google's or Microsoft's too, or all. Repeatable."
        ),
    ] = None,
    scope: Annotated[list[str] | None, typer.Option(help="A company: ask for this scope too. Repeatable.")] = None,
    device: Annotated[bool, flag("--device", "OAuth: enter a code on another device.")] = False,
    client_id: Annotated[str, typer.Option(help="OAuth: your own client.")] = "",
    client_secret_stdin: Annotated[bool, flag("--client-secret-stdin", "OAuth: read its secret.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="OAuth: the port to be redirected to.")] = 0,
    address: Annotated[str, typer.Option(help="Mailbox: its mail address.")] = "",
    imap: Annotated[str, typer.Option(metavar="HOST[:PORT]", help="Mailbox: the server to read from.")] = "",
    smtp: Annotated[str, typer.Option(metavar="HOST[:PORT]", help="Mailbox: the server to send with.")] = "",
) -> None:
    """Sign in to a service or a company, or put its token into the vault. Again, it replaces the credential."""
    ways = [
        token_stdin,
        no_token,
        from_file,
        from_vault,
        access or scope or also or device or client_id or client_secret_stdin,
    ]
    if sum(map(bool, ways)) > 1:
        raise HousekeyError("Choose one of --token-stdin, --no-token, --from-file, --from-vault and OAuth's options.")
    services = gateway.connect()
    connector = _connector(services, name)
    is_any_api = bool(host) and not (connector.takes_hosts or connector.id == "mailbox")
    if (header and not is_any_api) or (is_any_api and ways[-1]):
        raise HousekeyError("--header is for an API with no built-in connector, which takes --host and a token.")
    naming = pb.SetConnectorHostsRequest(connector=name, hosts=host)
    if host and not is_any_api and (file := services.connections.SetConnectorHosts(naming).file):
        note(f"Wrote {file} in the home.")
        connector = _connector(services, name)
    if connector.id and not account:
        _warn_of_replacing(services, connector.id)
    outcome = "Connected"
    if connector.mcp_url and not (any(ways[:-1]) or host):
        from housekey.cli.prompts.mcp_servers import add

        begin = pb.BeginAuthorizationRequest(account=account, client_id=client_id, scopes=scope)
        begin.client_secret = read_secret(True, "Client secret", "--client-secret-stdin") if client_secret_stdin else ""
        add(
            services,
            pb.AddMcpServerRequest(name=name, account=account, sign_in=bool(ways[-1])),
            begin,
            None,
            port,
            False,
        )
        return
    if not connector.id and "." in name and not host:
        if any(ways[:-1]) or client_id or client_secret_stdin:
            raise HousekeyError(f"There is no connector {name!r}, and a company takes no token or client of yours.")
        from housekey.cli.prompts.companies import connect_company

        begin = pb.BeginAuthorizationRequest(connector=name, account=account, scopes=scope, may_act=access == "act")
        connection = connect_company(services, begin, bool(access), device, port)
    elif ways[-1] or (connector.HasField("oauth") and not (any(ways) or is_any_api) and _prefers_oauth(connector)):
        from housekey.cli.prompts.signing_in import sign_in

        begin = pb.BeginAuthorizationRequest(connector=name, account=account, client_id=client_id, scopes=scope)
        begin.also.extend(
            each for name in also or () for each in (connector.signs_in_with if name == "all" else [name])
        )
        if connector.signs_in_with and not also:
            note(f"With --with NAME or --with all, this sign-in also serves {', '.join(connector.signs_in_with)}.")
        begin.may_act = (access or _choose_access()) == "act"
        if client_secret_stdin:
            begin.client_secret = read_secret(True, "Client secret", "--client-secret-stdin")
        connection = sign_in(services, connector.oauth, begin, device or not connector.oauth.authorize_url, port)
    else:
        request = pb.SetConnectionRequest(connector=name, account=account, user=user, skip_check=no_check)
        if connector.setup and not any(ways):
            note(connector.setup.strip(), "")
        if connector.id == "mailbox" and not address and has_terminal():
            address = read_line("Mail address: ")
        request.mailbox.CopyFrom(pb.Mailbox(address=address, imap=imap, smtp=smtp))
        if from_file:
            request.file = str(from_file.expanduser().absolute())
        elif from_vault:
            request.vault_path = from_vault
        elif no_token:
            request.no_secret = True
        elif connector.hosts or is_any_api:  # otherwise the answer says what is missing
            what = "KEY_ID:SECRET" if "aws-sigv4" in connector.signers and not user else "Token or app password"
            request.secret = read_secret(token_stdin, f"{what} for {name}", "--token-stdin")
        connection = (made := _store(services, request, host if is_any_api else None, header)).connection
        outcome = "Stored the credential for" if made.is_untried else outcome
        if made.caution:
            note(made.caution, "yellow")
        if made.HasField("replaced"):
            note(made.replaced.text, "yellow")
        if 0 < len(request.secret.strip()) < _SHORT_SECRET:
            note("The token is short. Wherever the same text stands in a reply, the agent will see the placeholder.")
    whose = f" ({connection.identity})" if connection.identity else ""
    show(f"{outcome} {connection.connector}{whose}. Sandboxes find a placeholder for it in ${connection.env}.")


def _connector(services: gateway.Gateway, name: str) -> Connector:
    listed = services.policy.ListConnectors(ListConnectorsRequest()).connectors
    return next((each for each in listed if each.id == name.strip().lower()), Connector())


def _store(services: gateway.Gateway, request: pb.SetConnectionRequest, hosts: list[str] | None, header: str) -> Any:
    if not hosts:
        return services.connections.SetConnection(request, timeout=150)
    made = services.connections.ConnectApi(pb.ConnectApiRequest(connection=request, hosts=hosts, header=header), 150)
    if made.file:
        note(f"Wrote {made.file} in the home. Reads pass, all else asks, and a delete asks every time.")
    return made.result


def _warn_of_replacing(services: gateway.Gateway, name: str) -> None:
    """Before the owner is asked for anything, so that they can still stop."""
    connected = gateway.each(services.connections.ListConnections, pb.ListConnectionsRequest())
    if has_terminal() and any((each.connector, each.account) == (name, "default") for each in connected):
        note(f"{name} is connected already, and this replaces that account. --as NAME adds a second one.", "yellow")


def _prefers_oauth(connector: Connector) -> bool:
    if not connector.setup or not has_terminal():
        return True
    return not read_line("Sign in with [o]Auth, or paste a [t]oken? [o] ").strip().lower().startswith("t")


def _choose_access() -> str:
    if not has_terminal():
        note("Asking for permission to read only; --access act also lets the agent act, with your approval.")
        return "read"
    answer = read_line("May the agent only [r]ead, or read and [a]ct with your approval? [r] ").strip().lower()
    return "act" if answer in ("a", "act", "read and act") else "read"


@app.command()
def disconnect(
    name: Name,
    account: Account = "",
    sign_out: Annotated[bool, flag("--sign-out", "A company: give up the account, and stay connected.")] = False,
) -> None:
    """Erase a service's credential from the vault. After OAuth, its provider revokes it too."""
    if sign_out:
        problem = gateway.connect().connections.SignOut(pb.SignOutRequest(domain=name, account=account)).problem
        show(f"Signed out of {name}. Its session carries on.")
        if problem:
            note(f"{problem} Disconnect this agent in your account there too.", "yellow")
        return
    done = gateway.connect().connections.DeleteConnection(pb.DeleteConnectionRequest(connector=name, account=account))
    show(f"Disconnected {name}{', and its provider has revoked the token' if done.revoked else ''}.")
    if done.still_used_by:
        note(f"Its sign-in stays, for {', '.join(done.still_used_by)}.")
    elif not (done.revoked or done.was_signed_out):
        note(f"{done.problem} The credential itself works until you revoke it at the service.".strip())
