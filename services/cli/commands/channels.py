import sys
from typing import Annotated

import typer

from housekey.chat_apps.interface import Setup
from housekey.chat_apps.kinds import KINDS, app_of
from housekey.cli.display.listings import Limit, latest
from housekey.cli.gateway import connect
from housekey.cli.output import Json, has_terminal, note, read_secret, show, show_json, show_list
from housekey.cli.prompts.asking import read_line
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import to_plain
from housekey.v1 import channels_pb2 as pb
from housekey.v1.connections_pb2 import Mailbox, SetConnectorHostsRequest

_KINDS = ", ".join(KINDS)
app = typer.Typer(help=f"Reach your agent from a chat app: {_KINDS}.")
Channel = Annotated[str, typer.Argument(help=f"{_KINDS}, or a channel's id.")]
Pairing = Annotated[str, typer.Argument(help=f"{_KINDS}, or a pairing's id.")]


@app.command()
def add(
    kind: Annotated[str, typer.Argument(metavar="|".join(KINDS), help="The chat app.")],
    token_stdin: Annotated[
        bool,
        typer.Option(
            "--token-stdin", help="Read the token or app password from standard input. An app may need several."
        ),
    ] = False,
    shared: Annotated[
        bool | None, typer.Option("--shared/--private", help="Whether every user may pair with it.", show_default=False)
    ] = None,
    host: Annotated[str, typer.Option(help="Matrix: the homeserver's host, if none is named yet.")] = "",
    address: Annotated[str, typer.Option(help="Email: the agent's own address.")] = "",
    user: Annotated[str, typer.Option(help="Email: the name to sign in with, if it is not the address.")] = "",
    imap: Annotated[str, typer.Option(metavar="HOST[:PORT]", help="Email: the server to read from.")] = "",
    smtp: Annotated[str, typer.Option(metavar="HOST[:PORT]", help="Email: the server to send with.")] = "",
) -> None:
    """Put a bot's token into the vault, and start listening. Again, it replaces the token if the new one works."""
    setup, gateway = app_of(kind).SETUP, connect()
    if not token_stdin:
        note(setup.instructions, "")
    if setup.is_mailbox and not address and has_terminal():
        address = read_line("The agent's mail address: ")
    if setup.host_label and not host and has_terminal() and not token_stdin:
        host = read_line(f"{setup.host_label} (empty for the same as before): ")
    if host and not setup.host_label:
        raise HousekeyError(f"{setup.title} takes no --host.")
    if host:
        naming = SetConnectorHostsRequest(connector=setup.credentials[0].connector, hosts=[host])
        if file := gateway.connections.SetConnectorHosts(naming).file:
            note(f"Wrote {file} in the home.")
    mailbox, secrets = Mailbox(address=address, imap=imap, smtp=smtp), _read_secrets(setup, token_stdin)
    request = pb.SetChannelRequest(kind=kind, shared=bool(shared), keep_sharing=shared is None)
    for connector, secret in secrets.items():
        request.credentials.add(connector=connector, secret=secret, mailbox=mailbox, user=user)
    made = gateway.channels.SetChannel(request, timeout=300)
    whom = "each user" if made.channel.shared else "you"
    show(f"Listening as {made.channel.bot}. `housekey channels pair {kind}` lets {whom} in.")
    if made.unpaired_count:
        note(f"Pairings that ended with this change: {made.unpaired_count}.", "yellow")


def _read_secrets(setup: Setup, from_stdin: bool) -> dict[str, str]:
    """By connector. Several may come in any order."""
    if len(wanted := setup.credentials) == 1:
        return {wanted[0].connector: read_secret(from_stdin, wanted[0].label, "--token-stdin")}
    names = [f"{each.label} ({each.prefix})" for each in wanted]
    prompts = names if sys.stdin.isatty() else [""]
    words = " ".join(read_secret(from_stdin, prompt, "--token-stdin") for prompt in prompts).split()
    found = {each.connector: word for each in wanted for word in words if word.startswith(each.prefix)}
    if not len(found) == len(words) == len(wanted):
        count = "two" if len(wanted) == 2 else len(wanted)
        raise HousekeyError(f"{setup.title} needs {count} tokens: {' and '.join(names)}.")
    return found


@app.command("list")
def list_channels(limit: Limit = None, as_json: Json = False) -> None:
    """List yours and the shared ones, with their health."""
    rows = latest(connect().channels.ListChannels, pb.ListChannelsRequest(), limit, as_json)
    columns = ("id", "kind", "bot", "user", "shared", "poll_time", "waiting_count", "problem")
    show_list(rows, columns, as_json, "There are no channels; `housekey channels add telegram` adds one.")


@app.command()
def remove(channel: Channel) -> None:
    """Stop a channel of yours, and erase its tokens and everyone's pairings with it."""
    connect().channels.DeleteChannel(pb.DeleteChannelRequest(channel=channel))
    show(f"Removed {channel}. Its token works until you revoke it at the service.")


@app.command()
def pair(channel: Channel, as_json: Json = False) -> None:
    """Print a code that makes its sender you. It works once, for ten minutes."""
    issued = connect().channels.CreatePairingCode(pb.CreatePairingCodeRequest(channel=channel))
    code, bot = issued.code, issued.channel.bot
    if as_json:
        show_json(to_plain(issued))
        return
    setup = app_of(issued.channel.kind).SETUP
    link = f"open {setup.pairing_url(bot, code)} or " if setup.pairing_url else ""
    show(f"Within ten minutes, {link}send {bot} this code {setup.pairing_hint}:\n{code}")


@app.command()
def pairings(limit: Limit = None, as_json: Json = False) -> None:
    """List the chats that reach your agent."""
    rows = latest(connect().channels.ListPairings, pb.ListPairingsRequest(), limit, as_json)
    columns = ("id", "kind", "name", "address", "group", "followed", "spoken_replies", "preferred")
    show_list(rows, columns, as_json, "No chat is paired; `housekey channels pair KIND` pairs one.")


@app.command()
def prefer(pairing: Pairing) -> None:
    """Choose where approvals, notices and routines' messages go."""
    connect().channels.PreferPairing(pb.PreferPairingRequest(pairing=pairing))
    show(f"Approvals, notices and routines' messages now go to {pairing}.")


@app.command()
def unpair(pairing: Pairing) -> None:
    """Make a chat a stranger again. Its buttons stop working."""
    connect().channels.DeletePairing(pb.DeletePairingRequest(pairing=pairing))
    show(f"Unpaired {pairing}.")
