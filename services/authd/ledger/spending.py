"""Budgets. The most that a call may cost is reserved before it leaves, and what it did cost is settled after."""

import logging
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.authd.ledger.prices import Cost, Prices, Report, Usage
from housekey.authd.tables import budgets, model_calls, spending_totals
from housekey.common.bus.outbox import emit
from housekey.common.database.engine import Database, Row, insert_row, update_row
from housekey.common.errors import RefusedError
from housekey.common.home import FIRST_USER
from housekey.common.settings import Budgets
from housekey.common.tasks import Background
from housekey.common.telemetry import metrics
from housekey.common.times import now
from housekey.formats.providers import names_deployment
from housekey.user_data.zones import zone_of
from housekey.v1.events_pb2 import BudgetReached
from housekey.v1.vocabulary_pb2 import Model

log = logging.getLogger(__name__)
_DOLLARS = metrics.Counter("model_dollars", "What calls to models cost, by the kind of run.", "kind")
_TOKENS = metrics.Counter("model_tokens", "The tokens of calls to models.", "direction")
_REFUSED = metrics.Counter("budget_refusals", "Calls to models that a budget had no room for.")
LIFETIME = timedelta(days=400)
_WORDS = {
    "run": "this run",
    "routine": "this routine today",
    "day": "today",
    "month": "this month",
    "exec": "exec today",
}
# Built once, since building a statement takes longer than running it.
_IS_WANTED = (spending_totals.c.owner == sa.bindparam("whose")) & (spending_totals.c.key == sa.bindparam("which"))
_TOTAL = sa.select(spending_totals).where(_IS_WANTED)
_ADD = spending_totals.update().where(_IS_WANTED).values(amount=spending_totals.c.amount + sa.bindparam("more"))
_OWN_LIMITS = sa.select(budgets.c.limits).where(budgets.c.owner == sa.bindparam("whose"))
_RESERVE = model_calls.insert().returning(model_calls)
_SETTLE = model_calls.update().where(model_calls.c.position == sa.bindparam("which"))


@dataclass(frozen=True)
class Spender:
    owner: str
    run_id: str
    kind: str
    routine_id: str = ""
    routine_name: str = ""
    parent_id: str = ""

    def accounts(self, day: str) -> dict[str, str]:
        """For each budget that applies, the key of its total."""
        keys = {"exec": day} if self.kind == "exec" else {"run": self.parent_id or self.run_id, "day": day}
        keys |= {"routine": f"{self.routine_id} {day}"} if self.routine_id else {}
        return {name: f"{name} {key}" for name, key in (keys | {"month": day[:7]}).items()}


@dataclass(frozen=True)
class Reservation:
    spender: Spender
    at: Model
    call: Row
    # Of which budgets, and how much.
    unit: str
    amount: int


def today(owner: str, connection: Connection) -> date:
    return now().astimezone(zone_of(connection, owner)).date()


class Spending:
    def __init__(self, database: Database, settings: Budgets, prices: Prices) -> None:
        self._database, self._settings, self.prices = database, settings, prices
        _REFUSED.add(amount=0)  # so that the first one shows as an increase
        self._settling = Background()
        # The owners and addresses at which a call that seemed free has cost money.
        self._not_free: set[tuple[str, str]] = set()

    async def reserve(self, spender: Spender, name: str, at: Model, most: Usage) -> Reservation:
        """Raises RefusedError if a budget has no room for it. A crash leaves the call at what was reserved."""
        if names_deployment(at.base_url):  # the name in the request counts for nothing there
            name = at.name
        outcome = await self._database.write(spender.owner, partial(self._reserve, spender, name, at, most))
        if isinstance(outcome, str):
            _REFUSED.add()
            raise RefusedError(outcome)
        return outcome

    def settle(self, reserved: Reservation, report: Report) -> None:
        async def settle() -> None:
            try:
                cost = await self._database.write(reserved.spender.owner, partial(self._settle, reserved, report))
            except sa.exc.DBAPIError:
                log.exception("A call to the model could not be settled, and counts at what was reserved")
            else:
                _DOLLARS.add(reserved.spender.kind, amount=cost.micro_dollars / 1_000_000)
                _TOKENS.add("input", amount=report.usage.input_tokens)
                _TOKENS.add("output", amount=report.usage.output_tokens)

        self._settling.start(settle())

    async def finish(self) -> None:
        await self._settling.wait()

    def limits(self, connection: Connection, owner: str, unit: str) -> tuple[dict[str, float], set[str]]:
        """Those in force, and the names of those that are the owner's own."""
        own = (connection.scalar(_OWN_LIMITS, {"whose": owner}) or {}).get(unit, {})
        return dict(getattr(self._settings, unit)) | own, set(own)

    def _reserve(
        self, spender: Spender, name: str, at: Model, most: Usage, connection: Connection
    ) -> Reservation | str:
        cost = self.prices.to_reserve(most, name, at, (spender.owner, at.base_url) in self._not_free)
        day, (unit, amount) = today(spender.owner, connection).isoformat(), _drawn(cost, most)
        limits, own = self.limits(connection, spender.owner, unit)
        for budget, total in _totals(connection, spender, day, unit).items():
            limit = limits[budget] * (1_000_000 if unit == "dollars" else 1)
            if amount and total.amount + amount > limit:
                room, spent, needed = (_in_words(unit, each) for each in (limit, total.amount, amount))
                reason = (
                    f"The budget for {_WORDS[budget]} is {room}; {spent} is spent, and this call may take {needed}."
                )
                reason += _advice(spender.owner, budget, unit, budget in own, cost)
                if not total.is_announced:
                    update_row(connection, spending_totals, total, is_announced=True)
                    emit(connection, spender.owner, budget_reached=BudgetReached(run_id=spender.run_id, reason=reason))
                return reason
        _add(connection, spender, day, unit, amount)
        values = {"run_id": spender.run_id, "spender": spender.routine_name or f"({spender.kind})"}
        values |= {"owner": spender.owner, "day": day}
        call = connection.execute(_RESERVE, values | _figures(cost, most, is_estimate=True)).one()
        return Reservation(spender, at, call, unit, amount)

    def _settle(self, reserved: Reservation, report: Report, connection: Connection) -> Cost:
        spender, call = reserved.spender, reserved.call
        cost = self.prices.to_charge(report, call.model, reserved.at)
        unit, amount = _drawn(cost, report.usage)
        if unit == reserved.unit:
            _add(connection, spender, call.day, unit, amount - reserved.amount)
        else:
            _add(connection, spender, call.day, reserved.unit, -reserved.amount)
            _totals(connection, spender, call.day, unit)  # which makes those that are missing
            _add(connection, spender, call.day, unit, amount)
        if cost.micro_dollars and not call.micro_dollars:
            self._not_free.add((spender.owner, reserved.at.base_url))
        is_estimate = report.is_estimate or (cost.basis == "unlisted" and amount > 0)
        connection.execute(_SETTLE, {"which": call.position} | _figures(cost, report.usage, is_estimate))
        return cost


def _drawn(cost: Cost, usage: Usage) -> tuple[str, int]:
    """A local model is free. Its tokens are limited all the same, since the machine is shared and a run may loop."""
    if cost.basis == "local":
        return "tokens", usage.input_tokens + usage.output_tokens
    return "dollars", cost.micro_dollars


def _figures(cost: Cost, usage: Usage, is_estimate: bool) -> dict[str, object]:
    tokens = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    return {**tokens, "model": cost.model, "micro_dollars": cost.micro_dollars, "is_estimate": is_estimate}


def _advice(owner: str, budget: str, unit: str, is_own: bool, cost: Cost) -> str:
    if is_own or owner != FIRST_USER:
        command = f"housekey users budget {owner}{' --tokens' * (unit == 'tokens')}"
        advice = f" The operator can raise {budget} on the console's Costs page, or with `{command}`."
    else:
        advice = (
            f" The owner can raise {budget} under [budget.{unit}] in housekey.toml, or on the console's Costs page."
        )
    if cost.basis == "unlisted":
        advice += (
            " This model has no known price, so a high one is assumed; [prices] in housekey.toml sets the real one."
        )
    return advice


def _totals(connection: Connection, spender: Spender, day: str, unit: str) -> dict[str, Row]:
    owner, keys = spender.owner, {name: f"{unit} {key}" for name, key in spender.accounts(day).items()}
    found = {key: row for key in keys.values() for row in connection.execute(_TOTAL, {"whose": owner, "which": key})}
    return {
        name: found.get(key) or insert_row(connection, spending_totals, owner=owner, key=key)
        for name, key in keys.items()
    }


def _add(connection: Connection, spender: Spender, day: str, unit: str, amount: int) -> None:
    for key in spender.accounts(day).values():
        connection.execute(_ADD, {"whose": spender.owner, "which": f"{unit} {key}", "more": amount})


def _in_words(unit: str, amount: float) -> str:
    return f"${amount / 1_000_000:,.2f}" if unit == "dollars" else f"{amount:,.0f} tokens"
