"""How long the console's pages take, with 100,000 audit rows and 10,000 messages.

    .venv/bin/python -m benchmarks.console [--audit-rows N] [--messages N] [--visits N]

Every message is the owner's, and has a reply of 600 characters that came in 20 pieces, after one tool call. Half are
in one conversation, and the rest in conversations of ten. There are as many memories and calls to a model.
A time runs from the request to the last byte of the page, over loopback. It exits with 1 if a p95 is over 200 ms.
"""

import argparse
import json
import statistics
import sys
import time
from datetime import timedelta
from functools import partial

import httpx
from sqlalchemy.engine import Connection

from benchmarks.decision import lengthen_chain
from benchmarks.memory_stack import Stack, new_stack
from housekey.agent.tables import conversations, run_events, runs
from housekey.authd.tables import model_calls
from housekey.cli.gateway import Gateway
from housekey.common.home import FIRST_USER
from housekey.common.rpc.messages import to_plain
from housekey.common.times import now
from housekey.sentinel.audit import chain
from housekey.v1.policy_pb2 import ExplainDecisionRequest, ImaginedRequest
from housekey.v1.runs_pb2 import RUN_STATE_RUNNING, RUN_STATE_SUCCEEDED, RunEvent
from tests.support.at_rest import database_of

TARGET_MS = 200
PAGES = (
    *("/", "/chat/cnv_long", "/chat/cnv_long?page=1000", "/approvals", "/feed", "/feed/notices", "/routines", "/goals"),
    *("/memory", "/memory?q=night+train", "/runs", "/runs?view=exec", "/runs/run_1", "/connections", "/grants"),
    *("/rules", "/costs?view=90", "/audit", "/audit?page=500", "/audit/500", "/settings"),
    # These match nothing, which is the hard case.
    *("/audit?verdict=deny", "/audit?kind=grant", "/audit?action=gmail"),
)
EVENTS = [
    RunEvent(state=RUN_STATE_RUNNING),
    RunEvent(tool_call={"id": "a", "name": "shell", "arguments": '{"command": "curl -s https://web.test/"}'}),
    RunEvent(tool_result={"call_id": "a", "output": "A line of the page.\n" * 50}),
    *[RunEvent(text="- The **night train** is back\n")] * 20,
    RunEvent(state=RUN_STATE_SUCCEEDED),
]


def add_runs(count: int, connection: Connection) -> None:
    own = {"owner": FIRST_USER}
    places = ["cnv_long" if number % 2 else f"cnv_{number // 20}" for number in range(count)]
    ended = own | {"kind": "chat", "state": "succeeded", "released": True, "end_time": now()}
    connection.execute(conversations.insert(), [own | {"id": place} for place in set(places)])
    for number, place in enumerate(places):
        connection.execute(
            runs.insert(), ended | {"id": f"run_{number}", "conversation_id": place, "prompt": "Trains?"}
        )
        events = [own | {"run_id": f"run_{number}", "payload": each.SerializeToString()} for each in EVENTS]
        connection.execute(run_events.insert(), events)


def add_calls(count: int, connection: Connection) -> None:
    call = {"owner": FIRST_USER, "spender": "(chat)", "model": "m", "micro_dollars": 900, "is_estimate": False}
    days = [(now() - timedelta(days=number % 90)).date().isoformat() for number in range(count)]
    connection.execute(model_calls.insert(), [call | {"day": day} for day in days])


def add_decisions(details: dict[str, object], rows: int, connection: Connection) -> None:
    for _ in range(20):
        chain.append(connection, FIRST_USER, "decision", details | {"run_id": "run_1"})
    chain.append(connection, FIRST_USER, "decision", details)
    lengthen_chain(rows, connection)


def fill(stack: Stack, messages: int, memories: int, audit_rows: int) -> None:
    imagined = ExplainDecisionRequest(request=ImaginedRequest(method="GET", url="https://web.test/"))
    details = to_plain(Gateway.of_home(stack.home).policy.ExplainDecision(imagined))
    details |= {"run_id": "run_0", "action": "web.read", "targets": ["web.test"]}
    for service, work in {
        "agent": partial(add_runs, messages),
        "authd": partial(add_calls, messages),
        "sentinel": partial(add_decisions, details, audit_rows),
    }.items():
        database = database_of(stack.home, service)
        database.write_blocking(FIRST_USER, work)
        database.close()
    lines = (json.dumps({"text": f"Note {number} on the night train."}) for number in range(memories))
    (file := stack.home.path / "notes.jsonl").write_text("\n".join(lines))
    stack.command("memory", "import", file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"--audit-rows": 100_000, "--messages": 10_000, "--visits": 30}.items():
        parser.add_argument(name, type=int, default=default)
    options, worst = parser.parse_args(), 0.0
    with new_stack(embedding_model="") as stack:
        fill(stack, options.messages, options.messages, options.audit_rows)
        link = stack.command("users", "link").strip()
        with httpx.Client(base_url=link.partition("/sign-in")[0], trust_env=False, timeout=60) as client:

            def visit(path: str) -> float:
                start = time.perf_counter()
                # As a browser does: first the empty page, and then its content.
                for headers in ({"Accept": "text/html"}, {"Housekey-Key": key}):
                    client.get(path, headers=headers).raise_for_status()
                return (time.perf_counter() - start) * 1000

            start, code = time.perf_counter(), link.partition("code=")[2]
            client.get(link).raise_for_status()
            signed_in = client.post("/sign-in", data={"code": code}, headers={"Origin": link.partition("/sign-in")[0]})
            key, spent = signed_in.json()["key"], (time.perf_counter() - start) * 1000
            print(f"Signing in, which loads the server and its templates: {spent:.0f} ms")
            print(f"{'Page':<28}{'First':>7}{'Median':>8}{'p95':>7}{'CPU':>7}   (ms)")
            for path in PAGES:
                first, cpu = visit(path), stack.cpu_seconds()
                times = [visit(path) for _ in range(options.visits)]
                p95, cpu = statistics.quantiles(times, n=20, method="inclusive")[-1], stack.cpu_seconds() - cpu
                print(f"{path:<28}{first:7.0f}{statistics.median(times):8.0f}{p95:7.0f}{cpu * 1000 / len(times):7.0f}")
                worst = max(worst, p95)
    sys.exit(worst > TARGET_MS)


if __name__ == "__main__":
    main()
