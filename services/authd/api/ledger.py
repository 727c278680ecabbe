from datetime import timedelta
from functools import partial

import sqlalchemy as sa

from housekey.authd.ledger.spending import Spending, today
from housekey.authd.tables import effects, model_calls
from housekey.common.database.engine import MAX_PAGE_SIZE, Database, rows_of
from housekey.common.errors import HousekeyError
from housekey.common.rpc.clients import Peers
from housekey.common.rpc.messages import build
from housekey.common.rpc.server import Call, current_owner
from housekey.v1 import ledger_pb2 as pb
from housekey.v1.decisions_pb2 import RecordCostInspectionRequest
from housekey.v1.decisions_pb2_grpc import DecisionServiceStub
from housekey.v1.ledger_pb2_grpc import LedgerServiceServicer


class LedgerApi(LedgerServiceServicer):
    def __init__(self, database: Database, spending: Spending, peers: Peers) -> None:
        self._database, self._spending, self._peers = database, spending, peers

    async def ListEffects(self, request: pb.ListEffectsRequest, context: Call) -> pb.ListEffectsResponse:
        query = rows_of(effects, current_owner())
        query = query.where(effects.c.run_id == request.run_id) if request.run_id else query
        if len(approval_ids := list(request.approval_ids)) > MAX_PAGE_SIZE:
            raise HousekeyError(f"Name at most {MAX_PAGE_SIZE:,} approvals.")
        query = query.where(effects.c.approval_id.in_(approval_ids)) if approval_ids else query
        rows, paging = await self._database.counted_page(
            query, request.page_size, request.page_token, request.newest_first
        )
        return pb.ListEffectsResponse(effects=[build(pb.Effect, row._mapping) for row in rows], **paging)

    async def GetSpending(self, request: pb.GetSpendingRequest, context: Call) -> pb.GetSpendingResponse:
        await self._spending.finish()
        last_day = await self._database.look_up(partial(today, current_owner()))
        calls, first_day = model_calls.c, last_day - timedelta(days=min(request.days or 30, 10_000) - 1)
        groups: list[sa.ColumnElement[str]] = [calls.day, calls.spender, calls.model]
        is_theirs: sa.ColumnElement[bool] = calls.owner == current_owner()
        if request.all_users:  # a system query
            sentinel = DecisionServiceStub(self._peers.to("sentinel"))
            await sentinel.RecordCostInspection(RecordCostInspectionRequest(), **self._peers.as_owner(current_owner()))
            groups, is_theirs = [calls.owner.label("user"), calls.model], sa.true()
        estimates = sa.cast(calls.is_estimate, sa.Integer).label("estimated_calls")
        summed = (calls.input_tokens, calls.output_tokens, calls.micro_dollars, estimates)
        totals = [sa.cast(sa.func.sum(column), sa.BigInteger).label(column.name) for column in summed]
        is_wanted = calls.run_id == request.run_id if request.run_id else calls.day >= first_day.isoformat()
        query = sa.select(*groups, sa.func.count().label("calls"), *totals).where(is_theirs, is_wanted)
        rows = await self._database.all(query.group_by(*groups).order_by(*groups))
        return pb.GetSpendingResponse(
            spending=[
                build(pb.Spending, row._mapping, dollars=None if row.micro_dollars is None else row.micro_dollars / 1e6)
                for row in rows
            ]
        )
