"""Gathers what the harness is given at the start of an attempt."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from zoneinfo import ZoneInfo

from sqlalchemy.engine import Connection

from housekey.agent.routines.reports import add_work
from housekey.agent.runs.attachments import attachments_of
from housekey.agent.runs.journal import Journal, first_message_time, unstored_text, withdraw_text
from housekey.agent.runs.replies_to_reports import reports_of
from housekey.agent.setup.home_files import Setup
from housekey.agent.setup.mcp_servers import servers_for
from housekey.agent.setup.personas import Persona
from housekey.agent.tables import runs
from housekey.agent.tools.memory import RunMemory
from housekey.agent.tools.permissions import Permissions
from housekey.common.database.engine import Row, rows_of
from housekey.common.settings import Inference
from housekey.common.times import now
from housekey.user_data.zones import zone_of
from housekey.v1.harness_pb2 import GetTaskResponse, SearchEngine, UnfinishedTurn
from housekey.v1.proxy_pb2 import OpenProxyResponse
from housekey.v1.runs_pb2 import RoutineReport
from housekey.v1.work_pb2 import Work

_MAX_RUNS = 20


@dataclass(frozen=True)
class Assignment:
    run: Row
    setup: Setup
    persona: Persona
    proxy: OpenProxyResponse
    work: Work | None = None
    # What was heard in the attached recordings, by source.
    heard: dict[str, str] = field(default_factory=dict)


async def gather_task(
    journal: Journal, memory: RunMemory, permissions: Permissions, assignment: Assignment, inference: Inference
) -> GetTaskResponse:
    run, proxy = assignment.run, assignment.proxy
    if run.attempt > 1:  # the last one may have been killed in the middle of a reply
        await journal.change(run, partial(withdraw_text, run=run))
    earlier, has_begun = await asyncio.gather(journal.history(run), journal.has_begun(run))
    history = await memory.corrected(earlier)
    zone = await journal.database.look_up(partial(zone_of, owner=run.owner))
    task = GetTaskResponse(
        run_id=run.id,
        models=proxy.models,
        history=history,
        prompt=run.prompt,
        has_begun=has_begun,
        is_child=bool(run.parent_id),
        situation=_situation(run, proxy, zone),
        no_memory=run.no_memory,
        environment=proxy.environment,
        silence_seconds=inference.silence_seconds,
        local_silence_seconds=inference.local_silence_seconds,
    )
    if run.in_clean_room:
        task.in_clean_room = True
        task.search_engines.extend(
            SearchEngine(connector=each.connector, host=each.hosts[0], env=each.env) for each in proxy.connections
        )
    else:
        task.environment["TZ"] = zone.key
        task.connections.extend(proxy.connections)
        task.persona = assignment.persona.instructions
        task.mcp_servers.extend(servers_for(assignment.setup.mcp_servers, proxy.connections).values())
    if assignment.work:
        add_work(task, assignment.work)
    if not has_begun:
        task.memory = await memory.brief("".join(history))
        task.attachments.extend(await journal.database.read(partial(attachments_of, run)))
        task.data.update(assignment.heard)
        turns, labels, reports = await journal.database.read(partial(unfinished_turns, run))
        reports += await journal.database.read(partial(reports_of, run=run))
        if reports:
            task.data["the report that the owner answers"] = "\n\n".join(
                f"{each.title}\n{each.text}" for each in reports
            )
            labels.update(label for each in reports for label in each.labels)
        task.unfinished_turns.extend(turns)
        if task.attachments:  # someone else may have written them
            labels.add("untrusted")
        if labels:
            await permissions.add_labels(labels)
    for problem in assignment.setup.problems:
        await journal.add_event(run, progress=f"Not loaded: {problem}")
    await journal.add_event(run, context=_in_a_line(task, assignment, memory.given_ids))
    return task


def _situation(run: Row, proxy: OpenProxyResponse, zone: ZoneInfo) -> str:
    if run.in_clean_room:  # not even the owner's time zone
        return f"It is {now():%A %Y-%m-%d}."
    sentences = [f"It is {now().astimezone(zone):%A %Y-%m-%d %H:%M}, {zone}."]
    if run.parent_id:
        sentences.append("This task is from another agent, and your last reply goes to it.")
    if run.in_group:
        sentences.append("This is a group chat: others read your reply, and you have only shared memory.")
    if run.kind == "research":
        sentences.append(f"This run may only read{': ' * bool(run.sources)}{', '.join(run.sources)}.")
    if proxy.model.role == "cheap" and len(proxy.models) > 1:
        sentences.append('You are the cheap model; if this is beyond you, use_tool "escalate".')
    return " ".join(sentences)


def _in_a_line(task: GetTaskResponse, assignment: Assignment, memory_ids: list[str]) -> str:
    run = assignment.run
    parts = {
        "model": [task.models[0].name],
        "persona": [run.persona],
        "earlier messages": [str(len(task.history))],
        "recalled": memory_ids,
        "accounts": [each.connector for each in assignment.proxy.connections],
        "folders": run.folders,
        "attachments": [str(len(task.attachments) or "")],
    }
    return "; ".join(f"{name}: {', '.join(items)}" for name, items in parts.items() if any(items))


def unfinished_turns(run: Row, connection: Connection) -> tuple[list[UnfinishedTurn], set[str], list[RoutineReport]]:
    """What a chat shows of its stopped and failed runs, and its history lacks. The next run hands that to the model.

    Oldest first, and the labels and the unread reports that go with them.
    """
    if run.parent_id or run.routine_id:
        return [], set(), []
    query = rows_of(runs, run.owner).filter_by(conversation_id=run.conversation_id, parent_id="")
    query = query.where(runs.c.position < run.position).order_by(runs.c.position.desc()).limit(_MAX_RUNS)
    found: list[UnfinishedTurn] = []
    reports: list[RoutineReport] = []
    labels, last_opening = set[str](), None
    for earlier in connection.execute(query).all():
        is_unfinished = earlier.state in ("cancelled", "failed")
        # The last run that began was handed all that had ended by then.
        if last_opening and not (is_unfinished and earlier.end_time > last_opening):
            continue
        opening = first_message_time(connection, earlier)
        if is_unfinished and (turns := list(_of_run(connection, earlier, has_begun=bool(opening)))):
            found, labels = turns + found, labels | set(earlier.labels)
            reports += [] if opening else reports_of(connection, earlier)
        last_opening = last_opening or opening
    return found, labels, reports


def _of_run(connection: Connection, run: Row, has_begun: bool) -> Iterator[UnfinishedTurn]:
    if run.prompt and not (has_begun or run.routine_id):
        yield UnfinishedTurn(message=run.prompt)
    if reply := "".join(unstored_text(connection, run).values()):
        yield UnfinishedTurn(reply=reply)
    yield from (UnfinishedTurn(message=text) for text in run.steering)
