from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from starlette.responses import Response

from housekey.common.times import now
from housekey.gateway.console.visit import Visit, route
from housekey.user_data.zones import zone_named
from housekey.v1.ledger_pb2 import GetSpendingRequest, Spending
from housekey.v1.tokens_pb2 import GetBudgetRequest

_MAX_USERS = 100
BUDGET_NAMES = {"day": "A day", "month": "A month", "run": "One run", "routine": "One routine, in a day"}
BUDGET_NAMES |= {"exec": "Programs, in a day"}


@dataclass
class Total:
    calls: int = 0
    tokens: int = 0
    unpriced_tokens: int = 0
    dollars: float = 0
    estimated_calls: int = 0


def _totals(spending: Sequence[Spending], key: Callable[[Spending], str]) -> defaultdict[str, Total]:
    totals = defaultdict[str, Total](Total)
    for each in spending:
        total, tokens = totals[key(each)], each.input_tokens + each.output_tokens
        total.calls += each.calls
        total.tokens += tokens
        total.unpriced_tokens += 0 if each.HasField("dollars") else tokens
        total.dollars += each.dollars
        total.estimated_calls += each.estimated_calls
    return totals


@route("GET /costs")
async def chart(visit: Visit) -> Response:
    count = min(visit.number("view") or 30, 366)
    spending = (await visit.api.ledger.GetSpending(GetSpendingRequest(days=count))).spending
    by_day, whole = _totals(spending, lambda each: each.day), _totals(spending, lambda each: "")[""]
    last = max([now().astimezone(zone_named(visit.zone)).date(), *map(date.fromisoformat, by_day)])
    days = [last - timedelta(days=back) for back in reversed(range(count))]
    return await visit.page(
        "costs",
        whole=whole,
        budget_names=BUDGET_NAMES,
        limits=visit.api.users.GetBudget(GetBudgetRequest()),
        # A model that is free still has a chart.
        measure="dollars" if whole.dollars else "tokens",
        days=[(day, by_day[day.isoformat()]) for day in days],
        by_spender=_totals(spending, lambda each: each.spender),
        by_model=_totals(spending, lambda each: each.model),
    )


@route("POST /costs/users")
async def by_user(visit: Visit) -> Response:
    """It is on record, so it takes a press."""
    request = GetSpendingRequest(days=min(visit.number("view") or 30, 366), all_users=True)
    totals = _totals((await visit.api.ledger.GetSpending(request)).spending, lambda each: each.user)
    highest = sorted(totals.items(), key=lambda each: (each[1].dollars, each[1].tokens), reverse=True)
    return await visit.part("costs_by_user", highest=highest[:_MAX_USERS], more=len(highest[_MAX_USERS:]))
