"""What a cluster costs with many users: at its start, at rest, for a call, a run and a request, and in a rush.

    nice -n 5 .venv/bin/python -m benchmarks.scale --users 10000

It needs PostgreSQL with pgvector on PATH. It counts CPU time, statements and rows, since those hold on a busy machine.
"""

import argparse
import os
import re
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.scale.cluster import Cluster, Usage
from benchmarks.scale.seeding import (
    FIRST_SENDER,
    REMINDER,
    add_bot,
    copy_users,
    make_first_user,
    queue_a_run_for_each,
    token_of,
)
from housekey.v1.channels_pb2 import ListChannelsRequest
from housekey.v1.grants_pb2 import ListGrantsRequest
from housekey.v1.memory_pb2 import ForgetMemoryRequest, ListMemoriesRequest, SearchMemoriesRequest
from housekey.v1.routines_pb2 import ListRoutinesRequest
from housekey.v1.runs_pb2 import RUN_STATE_SUCCEEDED, ListRunsRequest
from tests.support.stack import eventually

LOADS = ("calls", "chats", "requests", "forget", "rush", "queue", "bots")
_CALLERS, _CHATS, _READS, _RUSH, _FROM_THE_QUEUE = 50, 20, 200, 100, 30
_LATE_SECONDS, _POLL_SECONDS, _PATIENCE = 11, 50, 900


class Bench:
    def __init__(self, cluster: Cluster, options: argparse.Namespace) -> None:
        self.cluster, self.outside, self.options = cluster, cluster.outside, options
        # For a second at rest, which is taken off each load.
        self.idle_cpu, self.idle_statements, self.idle_rows = Counter[str](), Counter[str](), Counter[str]()

    def measure(self, title: str, work: Callable[[], float | None], is_idle: bool = False) -> None:
        """`work` returns how many of the title's units it did, or nothing for seconds."""
        rows, before, began = self.cluster.rows_read(), self.cluster.usage(), time.monotonic()
        units = work()
        used, seconds = self.cluster.usage() - before, time.monotonic() - began
        time.sleep(_LATE_SECONDS)
        rows, row_seconds = self.cluster.rows_read() - rows, time.monotonic() - began
        self.cluster.require_alive()
        cpu = _scaled(used.cpu - _scaled(self.idle_cpu, seconds), 1 / (units or seconds))
        statements = _scaled(used.statements - _scaled(self.idle_statements, seconds), 1 / (units or seconds))
        rows = _scaled(rows - _scaled(self.idle_rows, row_seconds), 1 / (units or row_seconds))
        if is_idle:
            self.idle_cpu, self.idle_statements, self.idle_rows = cpu, statements, rows
        self.show(f"{title} (in {seconds:.0f} s)", Usage(cpu, statements, used.queries), rows)

    def show(self, title: str, used: Usage, rows: Counter[str]) -> None:
        print(f"\n{title}, at a load average of {os.getloadavg()[0]:.1f}")
        print(f"  CPU ms: {_by_service(_scaled(used.cpu, 1000))}\n  Statements: {_by_service(used.statements)}")
        most = ", ".join(f"{table} {count:,.0f}" for table, count in rows.most_common(5))
        print(f"  Rows read: {rows.total():,.0f} ({most})", flush=True)
        for query, milliseconds in used.queries.most_common(self.options.slowest):
            print(f"    {milliseconds:7,.0f} ms  {query[:60]} ... {query.partition(' FROM ')[2][:200]}", flush=True)

    def start(self) -> int:
        """Until the first round of each sweep is over, when PostgreSQL and NATS have gone quiet."""
        self.cluster.start()
        while True:
            before = self.cluster.usage()
            time.sleep(5)
            if (used := self.cluster.usage() - before).statements.total() < 500 and used.cpu["nats"] < 0.025:
                return 1

    def calls(self, numbers: range) -> int:
        for number in numbers:
            with self.cluster.client(token_of(number), number) as client:
                assert len(client.routines.ListRoutines(ListRoutinesRequest()).routines) == 3
                assert len(client.grants.ListGrants(ListGrantsRequest()).grants) == 3
                assert client.runs.ListRuns(ListRunsRequest()).runs
                assert client.channels.ListChannels(ListChannelsRequest()).channels
                assert "owls" in str(client.memory.SearchMemories(SearchMemoriesRequest(query="owls")))
        return 5 * len(numbers)

    def chats(self, numbers: range) -> int:
        """Four at a time, from the message to the reply in the chat."""
        answered = self.outside.counts["sendMessage Done."]
        for done, number in enumerate(numbers):
            eventually(lambda: self.outside.counts["sendMessage Done."] > answered + done - 4, 120)  # noqa: B023
            self.outside.write_to_bot(FIRST_SENDER + number, "Send the news about chess.")
        eventually(lambda: self.outside.counts["sendMessage Done."] == answered + len(numbers), 120)
        return len(numbers)

    def requests(self) -> int:
        self.outside.reads = _READS
        for number in (1, 2):
            with self.cluster.client(token_of(number)) as client:
                assert client.wait(client.start("Read on.").id).state == RUN_STATE_SUCCEEDED
        self.outside.reads = 0
        return 2 * _READS

    def forget(self) -> int:
        with self.cluster.client(token_of(1)) as client:
            memories = client.memory.ListMemories(ListMemoriesRequest()).memories
            record = next(each for each in memories if "owls" in each.text)
            client.memory.ForgetMemory(ForgetMemoryRequest(id=record.id), timeout=_PATIENCE)
        return 1

    def bots(self) -> None:
        count = self.options.bots
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda number: add_bot(self.cluster, token_of(number), 100 + number), range(count)))
        eventually(lambda: sum(polls > 1 for polls in self.outside.polls.values()) > count, 600)
        time.sleep(_POLL_SECONDS)
        self.measure(f"A second with {count:,} more bots", lambda: time.sleep(_POLL_SECONDS))
        held = self.cluster.database.execute("SELECT count(*) FROM gateway.channels GROUP BY holder").fetchall()
        print(f"  Channels of each gateway: {[count for (count,) in held]}\n  MB: {self.memory()}")

    def rush(self) -> int:
        """Reminders of many users come due in the same second, and each is sent by the shared bot."""
        due = "date_trunc('second', now() AT TIME ZONE 'UTC')"
        some = f"SELECT id FROM scheduler.routines WHERE name = 'routine0' ORDER BY position LIMIT {_RUSH}"
        self.cluster.database.execute(
            f"UPDATE scheduler.routines SET next_time = {due}, wake_time = {due} WHERE id IN ({some})"
        )
        sent = self.outside.counts
        eventually(lambda: sum(sent[each] for each in list(sent) if REMINDER in each) == _RUSH, _PATIENCE)
        return _RUSH

    def queue(self) -> int:
        """Every user has a run waiting. It counts all that were started, so it waits until those have ended."""
        done = self.outside.counts["runs"]
        queue_a_run_for_each(self.cluster)
        eventually(lambda: self.outside.counts["runs"] - done >= _FROM_THE_QUEUE, _PATIENCE)
        self.cluster.database.execute("DELETE FROM agent.runs WHERE state = 'queued' AND worker = ''")
        eventually(lambda: self.cluster.ask("SELECT count(*) = 0 FROM agent.runs WHERE NOT released"), _PATIENCE, 2)
        return self.outside.counts["runs"] - done

    def memory(self) -> str:
        return _by_service(Counter(self.cluster.megabytes()))

    def run(self) -> None:
        self.cluster.start()
        make_first_user(self.cluster)
        self.cluster.stop()
        copy_users(self.cluster, range(1, self.options.users))
        size = self.cluster.ask("SELECT pg_database_size(current_database())")
        print(f"{self.options.users:,} users take {size / 1e6:,.0f} MB of PostgreSQL")
        self.measure("A start, with the first sweeps", self.start)
        self.calls(range(4))  # which loads the models
        self.chats(range(4))
        time.sleep(_LATE_SECONDS)
        self.measure("A second at rest", lambda: time.sleep(self.options.seconds), is_idle=True)
        connections = self.cluster.ask("SELECT sum(numbackends) FROM pg_stat_database")
        print(f"  MB: {self.memory()}\n  Connections to PostgreSQL: {connections}")
        loads = {
            "calls": lambda: self.measure("A call to the API", lambda: self.calls(range(4, 4 + _CALLERS))),
            "chats": lambda: self.measure("A chat's run", lambda: self.chats(range(4, 4 + _CHATS))),
            "requests": lambda: self.measure("A further request of a run", self.requests),
            "forget": lambda: self.measure("A forgetting", self.forget),
            "bots": self.bots,
            "rush": lambda: self.measure("A reminder in a rush", self.rush),
            "queue": lambda: self.measure("A run, with one of every user waiting", self.queue),
        }
        for name in sorted(self.options.loads, key=LOADS.index):  # the bots stay, so they come last
            loads[name]()
        if self.outside.counts["broken runs"]:
            raise SystemExit(f"{self.outside.counts['broken runs']} runs broke off:\n{self.outside.last_failure}")


def _scaled(counts: Counter[str], factor: float) -> Counter[str]:
    return Counter({name: count * factor for name, count in counts.items()})


def _by_service(counts: Counter[str]) -> str:
    """The total, and then the replicas of each service side by side."""
    parts: dict[str, list[str]] = {}
    for name, count in sorted(counts.items()):
        parts.setdefault(name.rstrip("0123456789"), []).append(f"{count:,.1f}")
    return f"{counts.total():,.1f} ({', '.join(f'{name} {"+".join(each)}' for name, each in parts.items())})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=10_000)
    parser.add_argument("--replicas", type=int, default=2, help="of each service")
    parser.add_argument("--loads", nargs="*", choices=LOADS, default=LOADS)
    parser.add_argument("--bots", type=int, default=100, help="users who also have a Telegram bot of their own")
    parser.add_argument("--seconds", type=int, default=60, help="at rest")
    parser.add_argument("--slowest", type=int, default=0, help="show so many of each load's costliest statements")
    options = parser.parse_args()
    if options.users < max(options.bots, _RUSH):
        parser.error(f"--users must be at least {_RUSH}, and no less than --bots")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that its processes end with it
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), options.replicas) as cluster:
        cluster.open()
        try:
            Bench(cluster, options).run()
        finally:
            for log in sorted(Path(folder).glob("*.log")):
                if faults := [each for each in re.split(r"\n(?=\d{4}-)", log.read_text()) if " ERROR " in each[:40]]:
                    print(f"{log.stem} logged {len(faults):,} errors. The last:\n{faults[-1][-1000:]}")


if __name__ == "__main__":
    main()
