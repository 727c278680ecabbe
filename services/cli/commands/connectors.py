import sys
from pathlib import Path
from typing import Annotated

import typer

from housekey.cli.gateway import connect, local_home
from housekey.cli.output import Json, note, show, show_json, show_list
from housekey.common.errors import FileError, NotFoundError, StateError
from housekey.common.files import read_edited_file, write_private_file
from housekey.common.rpc.messages import to_plain
from housekey.v1.policy_pb2 import ListConnectorsRequest

app = typer.Typer(help="The services that can be connected.")
Name = Annotated[str, typer.Argument(help="The connector's name.")]


@app.command("list")
def list_connectors(as_json: Json = False) -> None:
    """List them."""
    listed = connect().policy.ListConnectors(ListConnectorsRequest())
    show_list(map(to_plain, listed.connectors), ("id", "built_in", "hosts", "description"), as_json, "There are none.")
    for problem in listed.problems:
        note(f"{problem.file}:{problem.line}: {problem.message}", "yellow")


@app.command("show")
def show_connector(name: Name, as_json: Json = False) -> None:
    """Show how to connect one, what the agent is taught, and which request is which action."""
    listed, name = connect().policy.ListConnectors(ListConnectorsRequest()), name.strip().lower()
    if not (found := next((each for each in listed.connectors if each.id == name), None)):
        if problem := next((each for each in listed.problems if Path(each.file).stem.lower() == name), None):
            raise FileError(problem.file, problem.line, problem.message)
        raise NotFoundError(f"There is no connector {name!r}; `housekey connectors list` shows them.")
    connector = to_plain(found)
    if as_json:
        show_json(connector)
        return
    show(f"{found.id}: {found.description}".removesuffix(": "), "bold")
    if found.mcp_url:
        show(f"A hosted MCP server, at {found.mcp_url}. `housekey mcp add {found.id}` connects it and lists its tools.")
        show(f"{found.setup.strip()} {'Each tool that does more than read is critical.' * found.money}".strip())
        return
    show(f"Hosts: {', '.join(found.hosts) or 'yours, given with `housekey connect --host`'}")
    show(f"Placeholder: ${found.env}, in {', '.join(found.places)}")
    if found.signers:
        show(f"Signed with: {', '.join(found.signers)}")
    show(f"Reading it labels a run: {', '.join(found.labels) or 'not at all'}")
    oauth = f"{found.oauth.setup}{found.oauth.warning}"
    for heading, text in (("With a token", found.setup), ("With OAuth", oauth), ("The agent is told", found.skill)):
        if text:
            show(f"\n{heading}", "bold")
            show(text.strip())
    show("\nActions (the first match wins)", "bold")
    for match in connector["matches"]:
        conditions = "".join(f", if {each}" for each in match["conditions"])
        show(f"{match['action']} ({'handed off' if match['hand_off'] else match['risk']}){conditions}")
        show("\n".join(f"    {route}" for route in match["routes"]))
    show(f"{found.id}.other (write)\n    anything else")


@app.command("new")
def new_connector(
    name: Name,
    file: Annotated[Path, typer.Argument(help="The service's OpenAPI description, as JSON or YAML.")],
    host: Annotated[list[str] | None, typer.Option(help="Use this server, not the description's. Repeatable.")] = None,
    only_print: Annotated[bool, typer.Option("--print", help="Print the draft, and save nothing.")] = False,
) -> None:
    """Draft one from an OpenAPI description, for you to check before you connect it."""
    from housekey.formats.openapi import MAX_JSON_BYTES, Description
    from housekey.operations.connector_drafts.draft import draft_connector
    from housekey.sentinel.policy.built_ins import all_built_in
    from housekey.sentinel.policy.generated import checked_name

    name = checked_name(name)
    text = draft_connector(name, Description(str(file), read_edited_file(file, str(file), MAX_JSON_BYTES)), host or [])
    if only_print:
        # As bytes, since a connector file is UTF-8 whatever the locale.
        sys.stdout.buffer.write(text.encode())
        return
    home = local_home("Adding a connector file")
    path = home.path / "connectors" / f"{name}.yaml"
    # Saving it would put unchecked guesses in force for a credential that may be stored already.
    if name in all_built_in() or path.exists() or path.with_suffix(".yml").exists():
        raise StateError(f"There is a connector {name!r} already; choose another name, or use --print.")
    home.create()
    path.parent.mkdir(exist_ok=True)
    write_private_file(path, text.encode())
    show(f"Wrote {path}. Its risks are guesses: check them, then run `housekey connect {name}`.")
