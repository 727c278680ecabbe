"""Tells the model what it has: accounts, grants, folders, and the names of what it can load."""

from collections.abc import Iterable, Sequence

from housekey.agent.setup.home_files import Setup
from housekey.agent.setup.mcp_servers import servers_for
from housekey.agent.skills import built_in
from housekey.common.database.engine import Row
from housekey.common.rpc.messages import to_word
from housekey.v1.connections_pb2 import Connection
from housekey.v1.grants_pb2 import Grant
from housekey.v1.sites_pb2 import Site
from housekey.v1.vocabulary_pb2 import Scope

MAX_GRANTS, _MAX_SITES = 30, 50
_HEADING = "What you have now:"
_HOW_TO_CONNECT = "on the console's Connections page. Name commands only to terminal users."
_DESCRIPTIONS_CHARACTERS = 4000


def describe_capabilities(
    run: Row,
    setup: Setup,
    connections: Sequence[Connection],
    grants: Sequence[Grant],
    skills: Sequence[Row],
    spaces: Sequence[str] = (),
    sites: Sequence[Site] = (),
) -> str:
    folders = (
        f"{name} at {setup.path_of(name)}{'' if setup.folders[name].writable else ' (read-only)'}"
        for name in run.folders
    )
    sections = {
        "Accounts": [_account(each) for each in connections if not each.mcp_url] or ["none"],
        "The owner adds or mends one": [] if run.in_group else [_HOW_TO_CONNECT],
        "Sites that the browser opens as the owner": [each.url for each in sites[:_MAX_SITES]],
        "Granted, so not asked": [_grant(each) for each in grants],
        "Folders": list(folders),
        "Spaces": list(spaces),
        "Skills": _named((built_in.DESCRIPTIONS | {each.name: each.description for each in skills}).items()),
        "MCP servers": _named(
            (name, each.description) for name, each in servers_for(setup.mcp_servers, connections).items()
        ),
        "Personas to delegate to": _named(
            (name, each.description)
            for name, each in setup.personas.items()
            if not (run.parent_id or (run.in_group and each.is_own))
        ),
    }
    lines = (f"{title}: {'; '.join(items)}" for title, items in sections.items() if items)
    return "\n".join([_HEADING, *lines, "(End of list.)"])


def _account(connection: Connection) -> str:
    name = connection.connector + ("" if connection.account == "default" else f" ({connection.account})")
    remark = ", not working" if connection.problem else ", read-only" if connection.read_only else ""
    remark += f", another user's, only for {', '.join(connection.delegated_actions)}" * bool(
        connection.delegated_actions
    )
    return f"{name} at {', '.join(connection.hosts)} with ${connection.env}{remark}"


def _grant(grant: Grant) -> str:
    is_exact = grant.action == "web.research"  # the model must repeat the question word for word
    targets = ", ".join(f'"{target}"' if is_exact else target[:100] for target in grant.targets[:5])
    return f"{grant.action} on {'any target' if grant.targets == ['*'] else targets} ({to_word(Scope, grant.scope)})"


def _named(entries: Iterable[tuple[str, str]]) -> list[str]:
    """The more there are, the less is said of each."""
    listed = list(entries)
    length = min(_DESCRIPTIONS_CHARACTERS // max(len(listed), 1), 300)
    return [
        f"{name} ({description[:length]})" if description and length >= 30 else name for name, description in listed
    ]
