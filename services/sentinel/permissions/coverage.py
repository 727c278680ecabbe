"""Settles the pending approvals that a standing grant covers. The policy says which those are.

Settling allows nothing: the request gets a verdict of its own when it is sent again.
"""

import asyncio
import json
from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Row
from housekey.common.tasks import Signals
from housekey.sentinel import tables
from housekey.sentinel.decision.cases import Choices, at_this_time, grantable_targets
from housekey.sentinel.decision.judge import Judge
from housekey.sentinel.decision.runs import get_run
from housekey.sentinel.permissions import approvals
from housekey.sentinel.permissions.grants import candidate_grants
from housekey.sentinel.policy.store import PolicyStore

_SWEEP_SECONDS = 15


def _pending_with_a_grant() -> sa.ColumnElement[bool]:
    asked, granted = tables.approvals.c, tables.grants.c
    same_action = sa.exists().where(granted.owner == asked.owner, granted.action == asked.action)
    return approvals.is_pending() & same_action.where(granted.scope != "once")


def _candidates(owner: str, connection: Connection) -> dict[str, tuple[Row, dict[str, Any]]]:
    """Each with the policy's input from when it was asked, but with today's labels, marks and grants."""
    asked, audit = tables.approvals, tables.audit_details
    its_decision = (audit.c.owner == asked.c.owner) & (audit.c.sequence == asked.c.audit_sequence)
    query = sa.select(asked, audit.c.details).join(audit, its_decision)
    rows = connection.execute(query.where(asked.c.owner == owner, _pending_with_a_grant())).all()
    choices, found = Choices(connection, owner), {}
    for approval in rows:
        run, asked_with = get_run(connection, owner, approval.run_id), json.loads(approval.details)["input"]
        targets = (*approval.targets, *grantable_targets(asked_with["action"]))
        # A once grant is spent by one request, so it answers no second one.
        if grants := candidate_grants(connection, run, approval.action, targets, digest=""):
            policy_input = asked_with | {"grants": grants, "groups": choices.groups}
            policy_input["run"]["labels"] = run.labels
            policy_input["facts"] |= choices.marks_on(policy_input["action"], policy_input["request"]["host"])
            found[approval.id] = approval, policy_input
    return found


class Coverage:
    def __init__(self, database: Database, store: PolicyStore, judge: Judge, answers: Signals) -> None:
        self._database, self._store, self._judge, self._answers = database, store, judge, answers

    async def settle(self, owner: str) -> None:
        """Call it once a grant is stored."""
        judged, covered = await self._database.read(partial(_candidates, owner)), {}
        for approval_id, (_, policy_input) in judged.items():
            outcome = await self._judge.evaluate(self._store.current, at_this_time(policy_input))
            if outcome.is_transient:
                break
            if outcome.verdict == "allow" and outcome.grants:
                covered[approval_id] = outcome.grants

        def settle(connection: Connection) -> None:
            # OPA was asked outside the transaction. Its answer counts only if the facts still stand inside it.
            for approval_id, (approval, policy_input) in _candidates(owner, connection).items():
                if approval_id in covered and policy_input == judged[approval_id][1]:
                    approvals.settle(connection, approval, "approved", covered_by=covered[approval_id])

        if covered:
            await self._database.write(owner, settle)
        for approval_id in covered:
            self._answers.send(approval_id)

    async def settle_regularly(self) -> None:
        """For an imported grant, and for one that was stored just before a kill or while OPA was silent."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            # A system query: it crosses owners, and reads only who they are.
            waiting = sa.select(tables.approvals.c.owner).where(_pending_with_a_grant()).distinct()
            for row in await self._database.all(waiting):
                await self.settle(row.owner)
