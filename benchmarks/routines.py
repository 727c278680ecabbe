"""How soon a due routine's run is in the agent service's queue, and what an idle scheduler costs.

It runs a whole stack in a temporary home, with the scheduler in the process that it shares with four other services.
No model is set, so each run fails as soon as it starts; the services deal with those failures during the burst.
"""

import argparse
import random
import statistics
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from benchmarks.memory_stack import new_stack
from housekey.client import Client, each
from housekey.common.database.engine import Database, new_id
from housekey.common.home import FIRST_USER
from housekey.common.times import now
from housekey.scheduler.routines.slots import editing
from housekey.scheduler.routines.specs import checked_spec
from housekey.v1.routines_pb2 import ListSlotsRequest, RoutineSpec, Schedule
from housekey.v1.runs_pb2 import ListRunsRequest
from tests.support.at_rest import database_of


def add(database: Database, schedules: dict[str, Schedule]) -> list[str]:
    """Straight into the database, in one transaction, since this is not what is measured."""
    specs = [
        checked_spec(RoutineSpec(name=name, schedule=each, prompt="Work."), ZoneInfo("UTC"))
        for name, each in schedules.items()
    ]
    return database.write_blocking(
        FIRST_USER, lambda each: [editing.add(each, FIRST_USER, new_id("rtn"), spec, [], now()).id for spec in specs]
    )


def delays(client: Client, database: Database, name: str, offsets: list[float]) -> list[float]:
    """Seconds from each one's time to the creation of its run. Nothing is asked of the stack meanwhile."""
    first = (datetime.now(UTC) + timedelta(seconds=20)).replace(microsecond=0)
    times = [first + timedelta(seconds=offset) for offset in offsets]
    ids = add(database, {f"{name} {number}": Schedule(at=at.isoformat()) for number, at in enumerate(times)})
    due = dict(zip(ids, times, strict=True))
    time.sleep((max(times) - datetime.now(UTC)).total_seconds() + 10)
    for _ in range(60):
        found = [run for run in each(client.runs.ListRuns, ListRunsRequest()) if run.routine_id in due]
        if len(found) >= len(due):
            break
        time.sleep(2)
    slots = [slot for slot in each(client.routines.ListSlots, ListSlotsRequest()) if slot.routine_id in due]
    if not len(found) == len(slots) == len({run.routine_id for run in found}) == len(due):
        raise SystemExit(f"{len(due)} were due, with {len(slots)} slots and {len(found)} runs.")
    return sorted((run.create_time.ToDatetime(UTC) - due[run.routine_id]).total_seconds() for run in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--routines", type=int, default=10_000)
    parser.add_argument("--burst", type=int, default=1000)
    parser.add_argument("--database-url", default="", help="an empty PostgreSQL database; by default, SQLite")
    options, seeded = parser.parse_args(), random.Random(1)
    with new_stack(options.database_url, embedding_model="") as stack, Client.of_home(stack.home) as client:
        database = database_of(stack.home, "scheduler", options.database_url)
        weekday = (datetime.now(UTC).isoweekday() + 3) % 7
        crons = (f"{seeded.randrange(60)} {seeded.randrange(24)} * * {weekday}" for _ in range(options.routines))
        add(
            database, {f"idle {number}": Schedule(cron=cron, zone="Europe/Berlin") for number, cron in enumerate(crons)}
        )

        time.sleep(5)
        before = stack.cpu_seconds()
        time.sleep(60)
        print(
            f"idle with {options.routines:,} routines: {(stack.cpu_seconds() - before) / 60:.2%} of a core", flush=True
        )

        steady = delays(client, database, "steady", [seeded.uniform(0, 60) for _ in range(300)])
        p50, p99 = (statistics.quantiles(steady, n=100)[index] * 1000 for index in (49, 98))
        print(f"300 due within a minute: queued after {p50:.0f} ms at p50, {p99:.0f} ms at p99", flush=True)

        burst = delays(client, database, "burst", [0] * options.burst)
        print(f"{options.burst:,} due in one second: the last queued after {burst[-1]:.2f} s")


if __name__ == "__main__":
    main()
