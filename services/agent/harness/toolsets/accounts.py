"""Ask for a missing account, or describe an API."""

from housekey.agent.harness.host import Host
from housekey.v1 import harness_pb2 as pb


async def ask_to_connect(host: Host, service: str, api_host: str = "") -> str:
    """Show the owner a Connect button for a service, such as github or google-drive, and wait until they have used
    it. For a little-known API that takes a key, also give its host."""
    await host.AskToConnect(pb.AskToConnectRequest(service=service, host=api_host))
    return "Asked. The answer follows."


async def propose_connector(host: Host, yaml: str) -> str:
    """Propose a description of an API, from its docs, for the owner to review. Keys: name, hosts, description,
    places (such as "header:X-Api-Key"; by default a bearer token), check ({path: /me, account: email}) and actions.
    An action is like {name: crm.send, match: "POST /contacts/{id}/mail", risk: write, targets: ["json:to"], summary:
    "Send {json:subject} to {targets}"}; the first that matches wins. Risks: read, draft, write, and critical for
    money, access and deletion. Add hand_off: true for credentials. Without one, a GET passes, a delete is critical,
    and all else asks. For a connected API, leave out targets, and lower no risk."""
    added = await host.ProposeConnector(pb.ProposeConnectorRequest(proposal=yaml))
    return f"The owner accepted {added.name}. If it is not connected yet, use ask_to_connect."


TOOLS = (ask_to_connect, propose_connector)
