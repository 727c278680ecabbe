"""Has Sentinel enter in the audit log that a credential was set or removed."""

from housekey.authd.vault.store import Account
from housekey.common.home import FIRST_USER, SYSTEM_OWNER
from housekey.common.rpc.clients import Peers
from housekey.v1 import decisions_pb2 as pb
from housekey.v1.decisions_pb2_grpc import DecisionServiceStub


async def record_change(peers: Peers, owner: str, account: Account, removed: bool) -> None:
    if owner == SYSTEM_OWNER:
        owner, account = FIRST_USER, account._replace(name=f"{account.name} (shared)")
    named = pb.Account(connector=account.connector, account=account.name)
    change = pb.RecordConnectionChangeRequest(account=named, removed=removed)
    await DecisionServiceStub(peers.to("sentinel")).RecordConnectionChange(change, **peers.as_owner(owner))
