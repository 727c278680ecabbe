"""A run's proposal of a connector. The owner reviews the whole file, as an approval."""

from housekey.agent.tools.permissions import Permissions
from housekey.common.rpc.clients import Peers
from housekey.v1.proxy_pb2 import AddProposedConnectorRequest
from housekey.v1.proxy_pb2_grpc import ProxyServiceStub


async def propose_connector(peers: Peers, owner: str, permissions: Permissions, proposal: str) -> str:
    permissions.require_privacy()
    add, options = ProxyServiceStub(peers.to("authd")).AddProposedConnector, peers.as_owner(owner)
    draft = await add(AddProposedConnectorRequest(proposal=proposal, validate_only=True), **options)
    remark = f"Its key would go to {', '.join(draft.hosts)}. A read or a draft never asks, so check each risk."
    await permissions.require("connector.add", [draft.name], draft.text, remark)
    return str((await add(AddProposedConnectorRequest(proposal=proposal), **options)).name)
