"""How long Sentinel takes over a decision, with 10,000 grants and a million audit rows.

    .venv/bin/python -m benchmarks.decision [--grants N] [--audit-rows N] [--decisions N]

A decision runs from the request as authd describes it to the verdict, with its audit entry committed to disk.
Decisions are made one at a time: first inside Sentinel's process, then through gRPC as authd makes them.
It needs Linux, and about 4 GB in the folder for temporary files.
"""

import argparse
import asyncio
import hashlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from sqlalchemy.engine import Connection

from housekey.common.database.encryption import encrypt_home
from housekey.common.database.engine import Database
from housekey.common.database.migrations import migrate
from housekey.common.home import FIRST_USER, SERVICES, Home
from housekey.common.rpc.clients import Peers
from housekey.common.settings import Approvals, load_settings
from housekey.common.times import now
from housekey.formats.receipts import details_hash, link_hash
from housekey.operations.supervisor.processes import pid_of
from housekey.sentinel import tables
from housekey.sentinel.audit import chain
from housekey.sentinel.audit.notary import Notary
from housekey.sentinel.decision.judge import Judge
from housekey.sentinel.decision.runs import register_attempt
from housekey.sentinel.permissions.grants import create_grant
from housekey.sentinel.policy.engine import Engine
from housekey.sentinel.policy.store import PolicyStore
from housekey.v1.decisions_pb2 import (
    Account,
    BatchDecideRequest,
    DecideRequest,
    Decision,
    HttpRequest,
    RegisterAttemptRequest,
)
from housekey.v1.decisions_pb2_grpc import DecisionServiceStub
from housekey.v1.vocabulary_pb2 import RUN_KIND_CHAT, VERDICT_ALLOW, VERDICT_DENY

FILES = {
    "connectors/acme.yaml": """\
name: acme
hosts: [api.acme.test]
credential: {env: ACME_TOKEN}
actions:
  - {name: acme.delete, match: "DELETE /**", risk: critical}
  - {name: acme.send, match: "POST /messages", risk: write, targets: "json:to"}
  - {name: acme.read, match: "GET /**", risk: read}
""",
    "rules.yaml": "rules:\n  - {action: acme.delete, mode: deny}\n  - {action: acme.send, mode: pre-approved}\n",
    "policies/office.rego": """\
package housekey.operator

deny contains "no payroll" if startswith(input.request.path, "/payroll")
""",
}
# A grant's target and a recipient that it covers. All grants are for one owner and one action, which is the hard case.
SHAPES = (("p{}@example.com", "p{}@example.com"), ("*@c{}.example.org", "a@c{}.example.org"), ("t{}-*", "t{}-a"))
WARM_UP = 200

type Decide = Callable[[DecideRequest], Awaitable[Decision]]


def add_grants(count: int, connection: Connection) -> None:
    for number in range(count):
        target = SHAPES[number % len(SHAPES)][0].format(number)
        create_grant(
            connection, FIRST_USER, action="acme.send", targets=[target], wildcards=True, account="*", scope="always"
        )
    register_attempt(
        connection,
        FIRST_USER,
        RegisterAttemptRequest(run_id="run", attempt=1, kind=RUN_KIND_CHAT, conversation_id="con"),
    )


def lengthen_chain(rows: int, connection: Connection) -> None:
    """Repeats the last entry's details in a sound chain, in bulk."""
    last, previous = chain.head_of(connection, FIRST_USER)
    model = connection.execute(tables.audit_details.select().where(tables.audit_details.c.sequence == last)).one()
    for start in range(last + 1, rows + 1, 10_000):
        entries, details = [], []
        for sequence in range(start, min(start + 10_000, rows + 1)):
            entry = {"owner": FIRST_USER, "sequence": sequence, "create_time": now(), "kind": "decision"}
            entry |= {"details_hash": details_hash(model.salt, model.details), "erases_through": 0}
            entry["hash"] = previous = link_hash(chain.link_of(entry, previous))
            entries.append(entry)
            details.append(model._asdict() | {"sequence": sequence})
        connection.execute(tables.audit_entries.insert(), entries)
        connection.execute(tables.audit_details.insert(), details)
    connection.execute(tables.audit_heads.update().values(sequence=max(rows, last), hash=previous))


def requests(grants: int, count: int) -> Iterator[tuple[DecideRequest, int]]:
    """Half are sends under a grant, four in ten are reads, and the rest are denied. Each comes with its verdict."""
    choose = random.Random(1)
    for _ in range(count):
        number, share = choose.randrange(grants), choose.random()
        http = HttpRequest(method="GET", scheme="https", host="api.acme.test", port=443, connected=["acme"])
        http.presented.append(Account(connector="acme", account="default"))
        http.target = f"/threads/{number}?format=full" if share < 0.9 else f"/payroll/{number}"
        if share < 0.5:
            http.method, http.target, http.content_type, http.has_body = "POST", "/messages", "application/json", True
            http.body = json.dumps({"to": SHAPES[number % len(SHAPES)][1].format(number), "text": "a" * 500}).encode()
        http.body_digest = hashlib.sha256(http.body).digest()
        yield DecideRequest(run_id="run", attempt=1, http=http), VERDICT_ALLOW if share < 0.9 else VERDICT_DENY


def cpu_seconds(pids: Sequence[int]) -> float:
    """Other work on the machine changes this far less than it changes the clock."""
    # Linux's clock id for all the threads of a process. Python has no clock_getcpuclockid.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


async def measure(
    decide: Decide, work: Sequence[tuple[DecideRequest, int]], pids: Sequence[int]
) -> tuple[list[float], list[float]]:
    """For each decision, the time that passed and the CPU time of these processes."""
    passed, spent = [], []
    for request, verdict in work:
        cpu, start = cpu_seconds(pids), time.perf_counter()
        decision = await decide(request)
        passed.append(time.perf_counter() - start)
        spent.append(cpu_seconds(pids) - cpu)
        if decision.verdict != verdict:
            sys.exit(f"Wrong verdict on {request.http.target}: {decision.reason}")
    return passed, spent


def sync_times(folder: Path, count: int) -> list[float]:
    """What the disk alone takes for one commit."""
    seconds = []
    with (folder / "probe").open("wb", buffering=0) as file:
        for _ in range(count):
            start = time.perf_counter()
            os.pwrite(file.fileno(), os.urandom(16_384), 0)
            os.fsync(file.fileno())
            seconds.append(time.perf_counter() - start)
    return seconds


def report(name: str, seconds: list[float]) -> None:
    cuts = statistics.quantiles([each * 1000 for each in seconds], n=100)
    mean = f"mean {statistics.fmean(seconds) * 1000:5.2f} ms"
    print(f"{name:<16} p50 {cuts[49]:5.2f} ms   p90 {cuts[89]:5.2f} ms   p99 {cuts[98]:5.2f} ms   {mean}", flush=True)


@contextmanager
def running(home: Home) -> Iterator[None]:
    housekey = partial(subprocess.run, env=os.environ | {"HOUSEKEY_HOME": str(home.path)}, stdout=subprocess.DEVNULL)
    try:
        housekey([sys.executable, "-m", "housekey", "up", "--detach"], check=True)
        yield
    finally:
        housekey([sys.executable, "-m", "housekey", "down"])


async def benchmark(home: Home, database: Database, options: argparse.Namespace) -> None:
    store, engine, peers = PolicyStore(home.path, database), Engine(home.socket("opa")), Peers(home, "authd")
    await store.refresh()
    in_process = partial(Judge(database, store, engine, Approvals()).decide, FIRST_USER)
    sentinel = DecisionServiceStub(peers.to("sentinel"))

    async def through_grpc(request: DecideRequest) -> Decision:
        batch = BatchDecideRequest(requests=[request])
        return (await sentinel.BatchDecide(batch, **peers.as_owner(FIRST_USER))).decisions[0]

    work = list(requests(options.grants, WARM_UP + options.decisions))
    opa, service = pid_of(home, "opa"), pid_of(home, "sentinel")
    assert opa
    assert service
    for name, decide, pid in (("in Sentinel", in_process, os.getpid()), ("through gRPC", through_grpc, service)):
        await measure(decide, work[:WARM_UP], ())
        if options.decisions:
            passed, spent = await measure(decide, work[WARM_UP:], (pid, opa))
            report(name, passed)
            report("  CPU, with OPA", spent)
            print(f"  load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    if options.decisions:
        report("one fsync", sync_times(home.path, options.decisions))
    await engine.close()
    await peers.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in (("--grants", 10_000), ("--audit-rows", 1_000_000), ("--decisions", 10_000)):
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    if min(options.grants, options.decisions) < 2:
        parser.error("it needs at least two grants and two decisions")
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder).resolve())
        home.create()
        for name, text in FILES.items():
            (home.path / name).parent.mkdir(exist_ok=True)
            (home.path / name).write_text(text)
        database = Database("sentinel", home.state, keys=encrypt_home(home, load_settings(home), SERVICES, print))
        migrate(database)
        database.write_blocking(FIRST_USER, partial(add_grants, options.grants))
        with running(home):  # for a real decision, whose entry the bulk repeats
            asyncio.run(benchmark(home, database, argparse.Namespace(grants=options.grants, decisions=0)))
        database.write_blocking(FIRST_USER, partial(lengthen_chain, options.audit_rows))
        start = time.perf_counter()
        entries, fault = Notary(home.state / "audit", database).verify(FIRST_USER)
        verified = fault or f"verified in {time.perf_counter() - start:.0f} s"
        print(f"{options.grants:,} grants and {entries:,} audit rows, {verified}")
        with running(home):
            asyncio.run(benchmark(home, database, options))
        database.close()


if __name__ == "__main__":
    main()
