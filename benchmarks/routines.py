"""How soon a due routine's run is in the agent service's queue, and what an idle scheduler costs.

It runs a whole stack in a temporary home, with the scheduler in the process that it shares with four other services.
No model is set, so each run fails as soon as it starts; the services deal with those failures during the burst.
"""

import argparse
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from memory_stack import new_stack

from housekey.client import Client, each
from housekey.v1.routines_pb2 import CreateRoutineRequest, ListSlotsRequest, RoutineSpec, Schedule
from housekey.v1.runs_pb2 import ListRunsRequest


def add(client: Client, schedules: dict[str, Schedule]) -> list[str]:
    def create(name: str) -> str:
        spec = RoutineSpec(name=name, schedule=schedules[name], prompt="Work.")
        return client.routines.CreateRoutine(CreateRoutineRequest(spec=spec)).routine.id

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(create, schedules))


def delays(client: Client, name: str, offsets: list[float], lead_seconds: float) -> list[float]:
    """Seconds from each one's time to the creation of its run. Nothing is asked of the stack meanwhile."""
    first = (datetime.now(UTC) + timedelta(seconds=lead_seconds)).replace(microsecond=0)
    times = [first + timedelta(seconds=offset) for offset in offsets]
    ids = add(client, {f"{name} {number}": Schedule(at=at.isoformat()) for number, at in enumerate(times)})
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
    with new_stack(options.database_url) as stack, Client.of_home(stack.home) as client:
        weekday, began = (datetime.now(UTC).isoweekday() + 3) % 7, time.monotonic()
        crons = (f"{seeded.randrange(60)} {seeded.randrange(24)} * * {weekday}" for _ in range(options.routines))
        add(client, {f"idle {number}": Schedule(cron=cron, zone="Europe/Berlin") for number, cron in enumerate(crons)})
        seconds_each = (time.monotonic() - began) / options.routines

        time.sleep(5)
        before = stack.cpu_seconds()
        time.sleep(60)
        print(
            f"idle with {options.routines:,} routines: {(stack.cpu_seconds() - before) / 60:.2%} of a core", flush=True
        )

        steady = delays(client, "steady", [seeded.uniform(0, 60) for _ in range(300)], 5 + 600 * seconds_each)
        p50, p99 = (statistics.quantiles(steady, n=100)[index] * 1000 for index in (49, 98))
        print(f"300 due within a minute: queued after {p50:.0f} ms at p50, {p99:.0f} ms at p99", flush=True)

        burst = delays(client, "burst", [0] * options.burst, 5 + 2 * options.burst * seconds_each)
        print(f"{options.burst:,} due in one second: the last queued after {burst[-1]:.2f} s")


if __name__ == "__main__":
    main()
