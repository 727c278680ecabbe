from pathlib import Path
from typing import Annotated

import typer

from housekey.cli.chatting.turns import attachment_from
from housekey.cli.display.listings import Limit, latest
from housekey.cli.display.trace import show_trace
from housekey.cli.gateway import connect
from housekey.cli.moments import Since, Until, moment
from housekey.cli.output import Json, show, show_json, show_list
from housekey.common.errors import StateError
from housekey.common.rpc.messages import build, to_plain
from housekey.v1 import runs_pb2 as pb
from housekey.v1.routines_pb2 import GetRoutineRequest

app = typer.Typer(help="Tasks, past and present.")
RunId = Annotated[str, typer.Argument(metavar="ID", help="The run.")]
Attach = Annotated[list[Path] | None, typer.Option(metavar="PATH", help="Send a file with it. Repeatable.")]


@app.command("list")
def list_runs(
    states: Annotated[
        list[str] | None, typer.Option("--state", metavar="STATE", help="Only those in it, such as failed. Repeatable.")
    ] = None,
    kind: Annotated[str, typer.Option(metavar="chat|routine|research|exec", help="Only this kind.")] = "",
    routine: Annotated[str, typer.Option(metavar="NAME", help="Only this routine's.")] = "",
    since: Since = "",
    until: Until = "",
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List them, oldest first."""
    gateway = connect()
    filters = {"states": states, "kind": kind or None, "start_time": moment(since), "end_time": moment(until)}
    request = build(pb.ListRunsRequest, filters)
    if routine:
        request.routine_id = gateway.routines.GetRoutine(GetRoutineRequest(routine=routine)).routine.id
    if_empty = "There are no such runs." if request.ListFields() else "There are no runs yet."
    rows = latest(gateway.runs.ListRuns, request, limit, as_json)
    show_list(rows, ("id", "create_time", "kind", "state", "restrictions", "prompt"), as_json, if_empty)


@app.command("show")
def show_run(run_id: RunId, as_json: Json = False) -> None:
    """Show what a run did: its steps, the verdicts on them, its cost and its time."""
    gateway = connect()
    run = gateway.runs.GetRun(pb.GetRunRequest(id=run_id)).run
    events = [response.event for response in gateway.runs.WatchRun(pb.WatchRunRequest(id=run_id, past_only=True))]
    if as_json:
        show_json(to_plain(run) | {"events": [to_plain(event) for event in events]})
    else:
        show_trace(gateway, run, events)


@app.command()
def steer(
    run_id: RunId, message: Annotated[str, typer.Argument(help="What to tell it.")], attach: Attach = None
) -> None:
    """Give a run that is under way a further message."""
    connect().runs.SteerRun(
        pb.SteerRunRequest(id=run_id, message=message, attachments=map(attachment_from, attach or ()))
    )
    show(f"{run_id} reads it at its next step.")


@app.command()
def answer(run_id: RunId, text: Annotated[str, typer.Argument(help="Your answer.")], attach: Attach = None) -> None:
    """Answer the question that a run waits on."""
    gateway = connect()
    if not gateway.runs.GetRun(pb.GetRunRequest(id=run_id)).run.question:
        raise StateError(f"The run {run_id} has no open question.")
    files = map(attachment_from, attach or ())
    gateway.runs.SteerRun(pb.SteerRunRequest(id=run_id, message=text, attachments=files, only_as_answer=True))
    show(f"{run_id} goes on.")


@app.command()
def resume(run_id: RunId) -> None:
    """Let a run go on that a restore has paused. It may repeat what it did after the backup."""
    connect().runs.ResumeRun(pb.ResumeRunRequest(id=run_id))
    show(f"{run_id} goes on.")


@app.command()
def cancel(run_id: RunId) -> None:
    """End a run at once."""
    connect().runs.CancelRun(pb.CancelRunRequest(id=run_id))
    show(f"Cancelled {run_id}.")
