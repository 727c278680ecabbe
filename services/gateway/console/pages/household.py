"""The operator's members, and what any member lends to another."""

import re

from starlette.responses import Response

from housekey.common.errors import HousekeyError
from housekey.common.times import parse_duration
from housekey.gateway.api.own_client import PATIENT
from housekey.gateway.console.pages.costs import BUDGET_NAMES
from housekey.gateway.console.pages.settings import show_link
from housekey.gateway.console.visit import Visit, done, route
from housekey.v1 import tokens_pb2 as pb
from housekey.v1.connections_pb2 import ListConnectionsRequest
from housekey.v1.delegations_pb2 import CreateDelegationRequest, ListDelegationsRequest, RevokeDelegationRequest
from housekey.v1.policy_pb2 import ListConnectorsRequest


@route("GET /household")
async def members(visit: Visit) -> Response:
    return await visit.page(
        "household", listed=visit.api.users.ListUsers(pb.ListUsersRequest(page_token=visit["page"]))
    )


@route("GET /household/{id}")
async def member(visit: Visit) -> Response:
    limits = visit.api.users.GetBudget(pb.GetBudgetRequest(user=visit["id"]))
    found = visit.api.users.GetUser(pb.GetUserRequest(user=visit["id"]))
    return await visit.page("member", found=found, limits=limits, budget_names=BUDGET_NAMES)


@route("POST /household/{id}/groups")
async def set_groups(visit: Visit) -> Response:
    await visit.api.users.SetUserGroups(pb.SetUserGroupsRequest(user=visit["id"], groups=[visit["groups"]]))
    return done("Saved.")


@route("POST /household/{id}/operator")
async def set_operator(visit: Visit) -> Response:
    await visit.api.users.SetOperator(pb.SetOperatorRequest(user=visit["id"], is_operator=bool(visit["is_operator"])))
    return done("Saved.")


@route("POST /household/{id}/subject")
async def bind(visit: Visit) -> Response:
    await visit.api.users.BindUser(pb.BindUserRequest(user=visit["id"], subject=visit["subject"]))
    return done("Saved.")


@route("POST /household/invite")
async def invite(visit: Visit) -> Response:
    return await show_link(visit, (await visit.api.users.InviteUser(pb.InviteUserRequest(id=visit["name"]))).link)


def _limit(typed: str, is_dollars: bool) -> float:
    """A comma counts thousands only where it can mean nothing else."""
    text = typed.strip().removeprefix("$" if is_dollars else "")
    if not re.fullmatch(r"\d+(\.\d*)?|\.\d+" if is_dollars else r"\d+|\d{1,3}(,\d{3})+", text):
        example = "2.50" if is_dollars else "5,000,000"
        raise HousekeyError(f"{typed[:30]!r} is no limit; write it as a number, such as {example}.")
    return float(text.replace(",", ""))


@route("POST /household/{id}/budget")
async def set_budget(visit: Visit) -> Response:
    budget = pb.Budget(
        dollars={name: _limit(typed, True) for name in BUDGET_NAMES if (typed := visit[name])},
        tokens={name: _limit(typed, False) for name in BUDGET_NAMES if (typed := visit[f"tokens_{name}"])},
    )
    await visit.api.users.SetBudget(
        pb.SetBudgetRequest(user=visit["id"], budget=budget, reset=bool(visit["from_settings"]))
    )
    return done("Saved.")


@route("POST /household/{id}/delete")
async def delete(visit: Visit) -> Response:
    if visit["name"] != visit["id"]:
        raise HousekeyError("Nothing was deleted, since that is not their name.")
    await visit.api.users.DeleteUser(pb.DeleteUserRequest(id=visit["id"]), timeout=PATIENT)
    return done(f"Deleted {visit['id']}.", "/household")


@route("GET /delegations")
async def delegations(visit: Visit) -> Response:
    return await visit.page(
        "delegations",
        listed=visit.api.delegations.ListDelegations(ListDelegationsRequest(page_token=visit["page"])),
        connected=visit.api.connections.ListConnections(ListConnectionsRequest(page_size=500)),
        known=visit.api.policy.ListConnectors(ListConnectorsRequest()),
    )


@route("POST /delegations")
async def lend(visit: Visit) -> Response:
    request = CreateDelegationRequest(
        borrower=visit["borrower"], connector=visit["connector"], account=visit["account"]
    )
    request.actions.extend(each for each in visit.form.getlist("actions") if isinstance(each, str))
    request.duration.FromTimedelta(parse_duration(visit["for"]))
    await visit.api.delegations.CreateDelegation(request)
    return done("Lent.")


@route("POST /delegations/{id}/revoke")
async def end_delegation(visit: Visit) -> Response:
    await visit.api.delegations.RevokeDelegation(RevokeDelegationRequest(id=visit["id"]))
    return done("Ended.")
