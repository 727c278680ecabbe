"""Takes the owner through connecting a hosted MCP server, and through the review of its tools."""

from collections.abc import Sequence

from housekey.cli.gateway import Gateway
from housekey.cli.output import has_terminal, note, show, show_list
from housekey.cli.prompts.asking import read_line
from housekey.cli.prompts.signing_in import sign_in
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import from_word, to_plain
from housekey.v1 import connections_pb2 as pb
from housekey.v1.policy_pb2 import OAuthProvider
from housekey.v1.vocabulary_pb2 import Risk

SECONDS = 150


def add(
    gateway: Gateway,
    adding: pb.AddMcpServerRequest,
    begin: pb.BeginAuthorizationRequest,
    token: str | None,
    port: int,
    accept: bool,
) -> None:
    added = gateway.connections.AddMcpServer(adding, timeout=SECONDS)
    if added.file:
        note(f"Wrote {added.file} in the home.")
    if token is not None:
        setting = pb.SetConnectionRequest(connector=added.connector, account=adding.account, secret=token)
        if replaced := gateway.connections.SetConnection(setting, timeout=SECONDS).replaced.text:
            note(replaced, "yellow")
    elif not added.HasField("connection"):
        begin.connector = added.connector
        sign_in(gateway, OAuthProvider(), begin, device=False, port=port)
    show(f"Connected {added.connector}.")
    review(gateway, added.connector, adding.account or "default", [], accept)


def tools_of(gateway: Gateway, name: str, account: str) -> list[pb.McpTool]:
    listing = pb.ListMcpToolsRequest(connector=name, account=account)
    return list(gateway.connections.ListMcpTools(listing, timeout=SECONDS).tools)


def review(gateway: Gateway, name: str, account: str, choices: Sequence[str], accept: bool) -> None:
    tools = {each.id: each for each in tools_of(gateway, name, account)}
    chosen = {}
    for tool, _, risk in (each.partition("=") for each in choices):
        if tool not in tools:
            raise HousekeyError(f"{name} has no tool {tool!r}; `housekey mcp review {name}` lists them.")
        tools[tool].risk, chosen[tool] = from_word(Risk, risk), tools[tool]
    waiting = {tool: each for tool, each in tools.items() if each.state != pb.MCP_TOOL_STATE_CONFIRMED}
    if not choices or accept:
        show_list(map(to_plain, tools.values()), ("id", "risk", "state", "description"), False, "It has no tools.")
    if waiting and not (accept or choices) and has_terminal():
        question = "These risks are the server's own word, and a read never asks. Confirm them? [y/N] "
        accept = read_line(question).strip().lower() in ("y", "yes")
    if chosen := (waiting if accept else {}) | chosen:
        confirming = pb.ConfirmMcpToolsRequest(connector=name, account=account, tools=chosen.values())
        gateway.connections.ConfirmMcpTools(confirming, timeout=SECONDS)
        show(f"Confirmed {len(chosen)} of {len(tools)}.")
    if waiting.keys() - chosen.keys():
        command = f"housekey mcp review {name}" + f" --as {account}" * (account not in ("", "default"))
        note(f"A tool asks until its risk is confirmed: `{command} --accept`, or --risk TOOL=RISK for one.", "yellow")
