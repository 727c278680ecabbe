"""Budgets. The most that a call may cost is reserved before it leaves, and what it did cost is settled after."""

import logging
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.authd.prices import Prices, Usage
from housekey.authd.tables import budgets, model_calls, spending_totals
from housekey.common.database import Database, Row, insert_row, update_row
from housekey.common.errors import RefusedError
from housekey.common.home import FIRST_USER
from housekey.common.outbox import emit
from housekey.common.prepared import Prepared
from housekey.common.settings import Budgets
from housekey.common.tasks import Background
from housekey.common.times import now
from housekey.v1.events_pb2 import BudgetReached

log = logging.getLogger(__name__)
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
_TOTAL = Prepared(sa.select(spending_totals).where(_IS_WANTED))
_ADD = Prepared(
    spending_totals.update().where(_IS_WANTED).values(amount=spending_totals.c.amount + sa.bindparam("more"))
)
_OWN_LIMITS = Prepared(sa.select(budgets.c.limits).where(budgets.c.owner == sa.bindparam("whose")))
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


def today() -> date:
    return now().astimezone().date()


class Spending:
    def __init__(self, database: Database, settings: Budgets, prices: Prices) -> None:
        self._database, self._settings, self._prices = database, settings, prices
        self._settling = Background()

    async def reserve(self, spender: Spender, model: str, base_url: str, most: Usage) -> Row:
        """Raises RefusedError if a budget has no room for it. A crash leaves the call at what was reserved."""
        outcome = await self._database.write(spender.owner, partial(self._reserve, spender, model, base_url, most))
        if isinstance(outcome, str):
            raise RefusedError(outcome)
        return outcome

    def settle(self, spender: Spender, call: Row, base_url: str, used: Usage, is_estimate: bool = False) -> None:
        async def settle() -> None:
            try:
                await self._database.write(
                    spender.owner, partial(self._settle, spender, call, base_url, used, is_estimate)
                )
            except sa.exc.DBAPIError:
                log.exception("A call to the model could not be settled, and counts at what was reserved")

        self._settling.start(settle())

    async def finish(self) -> None:
        await self._settling.wait()

    def limits(self, connection: Connection, owner: str, unit: str) -> tuple[dict[str, float], set[str]]:
        """Those in force, and the names of those that are the owner's own."""
        found = _OWN_LIMITS(connection, {"whose": owner})
        own = found[0].limits.get(unit, {}) if found else {}
        return dict(getattr(self._settings, unit)) | own, set(own)

    def _reserve(self, spender: Spender, model: str, base_url: str, most: Usage, connection: Connection) -> Row | str:
        day, cost = today().isoformat(), self._prices.micro_dollars(most, model, base_url)
        unit, amount = ("tokens", most.input_tokens + most.output_tokens) if cost is None else ("dollars", cost)
        limits, own = self.limits(connection, spender.owner, unit)
        for name, total in _totals(connection, spender, day, unit).items():
            limit = limits[name] * (1_000_000 if unit == "dollars" else 1)
            if amount and total.amount + amount > limit:
                room, spent, needed = (_in_words(unit, each) for each in (limit, total.amount, amount))
                reason = f"The budget for {_WORDS[name]} is {room}; {spent} is spent, and this call may take {needed}."
                if name in own or spender.owner != FIRST_USER:
                    reason += f" The operator can raise {name} with `housekey users budget {spender.owner}`."
                else:
                    reason += f" The owner can raise {name} under [budget.{unit}] in housekey.toml."
                if not total.is_announced:
                    update_row(connection, spending_totals, total, is_announced=True)
                    emit(connection, spender.owner, budget_reached=BudgetReached(run_id=spender.run_id, reason=reason))
                return reason
        _add(connection, spender, day, unit, amount)
        values = {"run_id": spender.run_id, "spender": spender.routine_name or f"({spender.kind})", "model": model}
        values |= {"owner": spender.owner, "day": day}
        tokens = {"input_tokens": most.input_tokens, "output_tokens": most.output_tokens}
        return connection.execute(_RESERVE, {**values, **tokens, "micro_dollars": cost, "is_estimate": True}).one()

    def _settle(
        self, spender: Spender, call: Row, base_url: str, used: Usage, is_estimate: bool, connection: Connection
    ) -> None:
        tokens, cost = {"input_tokens": used.input_tokens, "output_tokens": used.output_tokens}, None
        if call.micro_dollars is None:
            _add(connection, spender, call.day, "tokens", sum(tokens.values()) - call.input_tokens - call.output_tokens)
        elif (cost := self._prices.micro_dollars(used, call.model, base_url)) is None:
            return  # the figures contradict each other
        else:
            _add(connection, spender, call.day, "dollars", cost - call.micro_dollars)
        connection.execute(
            _SETTLE, {"which": call.position, **tokens, "micro_dollars": cost, "is_estimate": is_estimate}
        )


def _totals(connection: Connection, spender: Spender, day: str, unit: str) -> dict[str, Row]:
    owner, keys = spender.owner, {name: f"{unit} {key}" for name, key in spender.accounts(day).items()}
    found = {key: row for key in keys.values() for row in _TOTAL(connection, {"whose": owner, "which": key})}
    return {
        name: found.get(key) or insert_row(connection, spending_totals, owner=owner, key=key)
        for name, key in keys.items()
    }


def _add(connection: Connection, spender: Spender, day: str, unit: str, amount: int) -> None:
    for key in spender.accounts(day).values():
        _ADD(connection, {"whose": spender.owner, "which": f"{unit} {key}", "more": amount})


def _in_words(unit: str, amount: float) -> str:
    return f"${amount / 1_000_000:,.2f}" if unit == "dollars" else f"{amount:,.0f} tokens"
