"""Do something later, regularly, or on an event."""

import json
from typing import Any, Literal

from housekey.agent.harness.host import Host
from housekey.agent.harness.outputs import as_data
from housekey.v1.harness_pb2 import CallSchedulerRequest, RoutineDraft


async def call_scheduler(host: Host, **kind: Any) -> str:
    return (await host.CallScheduler(CallSchedulerRequest(**kind))).text


async def add_routine(
    host: Host,
    name: str,
    prompt: str = "",
    remind: str = "",
    cron: str = "",
    every: str = "",
    at: str = "",
    zone: str = "",
    grants: tuple[dict[str, Any], ...] = (),
    settings: dict[str, Any] = {},  # noqa: B006
) -> str:
    """The owner confirms it once, and then it runs with nobody there and without this chat, so make the prompt stand
    alone. Give a prompt, or remind (a fixed text; no model runs). Give cron, every (like 2h) or at (ISO time); the
    zone defaults to the owner's. Reading and drafts need no grant. For writes that the owner wants done unasked, list
    grants, like {"action": "github.review", "targets": ["ana/app"]}; for those they want to see first, list none.
    For research, put one fixed question in the prompt, and grant web.research with exactly that question as target.
    For a site whose URLs it will compose, grant web.read with the host.
    Optional settings: in place of a time, "on" (an event: HOOK.TYPE like github.pull_request, routine.finished,
    memory.changed) or "watch" ({"feed": URL}, {"page": URL, "select": CSS}, {"mailbox": CONNECTOR} or
    {"calendar": URL, "before": "15m"}); "filter" (["action=opened", "from=*@a.com*"]); "batch" ("1h"); "check" (a
    shell script that runs first: status 0 goes on, 1 does not); "quiet_hours" ("22:00-07:00"); "missed" (latest, skip,
    all); "overlap" (merge, skip, queue); "max_wakes"; "goal"; "persona"; "folders"; "cheap_model"; "channel"; in
    place of the prompt, "steps" ([{"prompt": TEXT}, {"approval": QUESTION}, {"command": SCRIPT}]; each gets the last
    one's output).
    """
    fields = {
        "prompt": prompt,
        "remind": remind,
        "cron": cron,
        "every": every,
        "at": at,
        "zone": zone,
        "grants": grants,
    }
    given = settings | {key: value for key, value in fields.items() if value}
    return await call_scheduler(host, add_routine=RoutineDraft(name=name, fields=json.dumps(given)))


async def list_routines(host: Host, name: str = "") -> str:
    """List the routines, or give all the settings of one."""
    return as_data("routines", await call_scheduler(host, read_routines=name))


async def edit_routine(host: Host, name: str, changes: dict[str, Any]) -> str:
    """Change any of add_routine's arguments and settings, like {"cron": "0 8 * * 1"}. null removes one."""
    return await call_scheduler(host, edit_routine=RoutineDraft(name=name, fields=json.dumps(changes)))


async def switch_routine(host: Host, name: str, action: Literal["pause", "resume", "remove"]) -> str:
    """The action is pause, resume or remove."""
    return await call_scheduler(host, **{f"{action}_routine": name})


TOOLS = (add_routine, list_routines, edit_routine, switch_routine)
