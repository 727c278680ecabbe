"""A message that answers a routine's report, or a space's app. The run gets that as data, and takes on its labels."""

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.spaces.catalog import labels_for_reader
from housekey.agent.spaces.store import SpaceStore
from housekey.agent.tables import run_events
from housekey.common.database.engine import Row
from housekey.common.errors import HousekeyError
from housekey.common.rpc.clients import Peers
from housekey.common.rpc.messages import checked_text
from housekey.v1.runs_pb2 import CreateRunRequest, RoutineReport, RunEvent
from housekey.v1.work_pb2 import GetReportRequest
from housekey.v1.work_pb2_grpc import WorkServiceStub

_MAX_SPACE_TEXT = 5000


async def fetch_report(peers: Peers, spaces: SpaceStore, owner: str, request: CreateRunRequest) -> RoutineReport | None:
    """No client has a say in its labels, nor in a routine's text."""
    if not (request.report_id or request.space):
        return None
    if request.in_group:
        raise HousekeyError("A group chat is given no reports.")
    if not request.report_id:
        space = await spaces.find(owner, request.space)
        text = checked_text(request.space_text, "app's message", _MAX_SPACE_TEXT)
        return RoutineReport(title=f"The space {space.name} ({space.id})", text=text, labels=labels_for_reader(space))
    scheduler = WorkServiceStub(peers.to("scheduler"))
    return (await scheduler.GetReport(GetReportRequest(id=request.report_id), **peers.as_owner(owner))).report


def reports_of(connection: Connection, run: Row) -> list[RoutineReport]:
    """It is stored as the run is created, next after its state."""
    first = sa.select(run_events.c.payload).filter_by(run_id=run.id).order_by(run_events.c.position).limit(2)
    return [event.report for event in map(RunEvent.FromString, connection.scalars(first)) if event.HasField("report")]
