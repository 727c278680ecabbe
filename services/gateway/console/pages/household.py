"""The operator's members, and what any member lends to another."""

from starlette.responses import Response

from housekey.common.errors import HousekeyError
from housekey.common.times import parse_duration
from housekey.gateway.console.api import PATIENT
from housekey.gateway.console.pages.settings import show_link
from housekey.gateway.console.visit import Pages, Visit, done
from housekey.v1 import tokens_pb2 as pb
from housekey.v1.connections_pb2 import ListConnectionsRequest
from housekey.v1.delegations_pb2 import CreateDelegationRequest, ListDelegationsRequest, RevokeDelegationRequest
from housekey.v1.policy_pb2 import ListConnectorsRequest


async def members(visit: Visit) -> Response:
    return await visit.page(
        "household", listed=visit.api.users.ListUsers(pb.ListUsersRequest(page_token=visit["page"]))
    )


async def member(visit: Visit) -> Response:
    return await visit.page("member", limits=visit.api.users.GetBudget(pb.GetBudgetRequest(user=visit["id"])))


async def invite(visit: Visit) -> Response:
    return await show_link(visit, (await visit.api.users.InviteUser(pb.InviteUserRequest(id=visit["name"]))).link)


async def set_budget(visit: Visit) -> Response:
    try:
        dollars = {name: float(visit[name]) for name in ("run", "routine", "day", "exec", "month") if visit[name]}
    except ValueError:
        raise HousekeyError("Write each limit as a number, such as 2.50.") from None
    request = pb.SetBudgetRequest(user=visit["id"], budget=pb.Budget(dollars=dollars), reset=bool(visit["reset"]))
    await visit.api.users.SetBudget(request)
    return done("Saved.")


async def delete(visit: Visit) -> Response:
    if visit["name"] != visit["id"]:
        raise HousekeyError("Nothing was deleted, since that is not their name.")
    await visit.api.users.DeleteUser(pb.DeleteUserRequest(id=visit["id"]), timeout=PATIENT)
    return done(f"Deleted {visit['id']}.", "/household")


async def delegations(visit: Visit) -> Response:
    return await visit.page(
        "delegations",
        listed=visit.api.delegations.ListDelegations(ListDelegationsRequest(page_token=visit["page"])),
        connected=visit.api.connections.ListConnections(ListConnectionsRequest(page_size=500)),
        known=visit.api.policy.ListConnectors(ListConnectorsRequest()),
    )


async def lend(visit: Visit) -> Response:
    request = CreateDelegationRequest(
        borrower=visit["borrower"], connector=visit["connector"], account=visit["account"]
    )
    request.actions.extend(each for each in visit.form.getlist("actions") if isinstance(each, str))
    request.duration.FromTimedelta(parse_duration(visit["for"]))
    await visit.api.delegations.CreateDelegation(request)
    return done("Lent.")


async def end_delegation(visit: Visit) -> Response:
    await visit.api.delegations.RevokeDelegation(RevokeDelegationRequest(id=visit["id"]))
    return done("Ended.")


PAGES: Pages = {
    "GET /household": members,
    "GET /household/{id}": member,
    "POST /household/invite": invite,
    "POST /household/{id}/budget": set_budget,
    "POST /household/{id}/delete": delete,
    "GET /delegations": delegations,
    "POST /delegations": lend,
    "POST /delegations/{id}/revoke": end_delegation,
}
