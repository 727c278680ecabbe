"""What each part of a release costs: at rest, for a run, and for a proxied request. It reads the pods' cgroups.
It also times how long a turn takes to reach the model.

With the testbed's cluster up and the image loaded:
    tests/testbed/kube-up.sh run .venv/bin/python -m benchmarks.cluster_cost
"""

import os
import secrets
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from housekey.v1.connections_pb2 import SetConnectionRequest
from housekey.v1.runs_pb2 import RUN_STATE_SUCCEEDED, CreateRunRequest
from tests.support.cluster import Release
from tests.support.cluster_world import MAY_SEND, Acme, StubbornModel, sending, values_for
from tests.support.network_policies import NetworkPolicies
from tests.support.session import Exec
from tests.support.world import API

RUNS, REQUESTS, REST_SECONDS = 10, 500, 20
TURNS, PAUSE_SECONDS = 7, 8
CPU, MEMORY = Path("/sys/fs/cgroup/cpuacct/hk-kube"), Path("/sys/fs/cgroup/memory/hk-kube")


def containers(release: Release) -> list[tuple[str, Path]]:
    statuses = [
        each
        for pod in release.pods()
        for key in ("containerStatuses", "initContainerStatuses")
        for each in pod["status"].get(key, ())
    ]
    return [
        (each["name"], next(CPU.rglob(each["containerID"].rpartition("/")[2])).relative_to(CPU)) for each in statuses
    ]


def cpu_of(groups: list[tuple[str, Path]], work: Callable[[], object]) -> tuple[Counter[str], float]:
    """In seconds, for all replicas of each part together; and how long it took."""

    def used() -> Counter[str]:
        seconds: Counter[str] = Counter()
        for name, group in groups:
            seconds[name] += int((CPU / group / "cpuacct.usage").read_text()) / 1e9
        return seconds + Counter(sandboxes=int((CPU / "cpuacct.usage").read_text()) / 1e9 - seconds.total())

    before, began = used(), time.monotonic()
    work()
    return used() - before, time.monotonic() - began


def megabytes_of(group: Path) -> float:
    return int((MEMORY / group / "memory.stat").read_text().split("total_rss ")[1].split()[0]) / 1e6


def time_turns(release: Release, model: StubbornModel) -> None:
    """With a pause before each, in which the last one's spare pod is replaced."""
    arrivals, answer = list[float](), model.moves[0]
    model.moves = [lambda request: arrivals.append(time.monotonic()) or answer(request)] * 10_000

    def turn(command: str, conversation_id: str = "") -> tuple[float, str]:
        time.sleep(PAUSE_SECONDS)
        arrivals.clear()
        request = CreateRunRequest(prompt=f"Run: {command}; echo accepted", conversation_id=conversation_id)
        began = time.monotonic()
        run = release.gateway.wait(release.gateway.start(request).id)
        return arrivals[0] - began, run.conversation_id

    def show(name: str, seconds: list[float]) -> None:
        print(f"{name}: {statistics.median(seconds) * 1000:.0f} ms to the model, at most {max(seconds) * 1000:.0f}")

    firsts = [turn("date >note") for _ in range(TURNS)]
    show("A new conversation", [seconds for seconds, _ in firsts])
    show("A follow-up", [turn("date >>note", conversation_id)[0] for _, conversation_id in firsts])
    _, large = turn("head -c 50000000 /dev/urandom >large")
    show("A follow-up with 50 MB", [turn("true", large)[0] for _ in range(3)])


def main() -> None:
    folder = Path(tempfile.mkdtemp())
    print(f"Load average: {os.getloadavg()[0]:.1f}")
    release = Release(f"cost-{secrets.token_hex(3)}", folder)

    def ask(query: str) -> int:
        psql = ["/opt/programs/bin/psql", "-h/tmp", "-Upostgres", "-Atc", query, "housekey"]
        return int(release.kubectl("exec", "housekey-postgresql-0", "--", *psql))

    def weigh_sandbox(_request: object) -> None:
        sandbox_sizes.append(megabytes_of(Path()) - sum(megabytes_of(group) for _, group in groups))

    def run(count: int) -> None:
        for number in range(count):
            began = time.monotonic()
            assert release.gateway.wait(release.gateway.start(sending(number)).id).state == RUN_STATE_SUCCEEDED
            durations.append(time.monotonic() - began)

    try:
        with Acme(folder) as acme, StubbornModel() as model, NetworkPolicies():
            release.configure(**values_for(acme), replicas=0, rules=MAY_SEND)
            release.configure(replicas=2, grpc={"names": [release.address_of("gateway")]})
            model.use_in(release)
            release.gateway.connections.SetConnection(SetConnectionRequest(connector="acme", secret=acme.token))
            time_turns(release, model)
            release.configure(sandbox={"warmPods": 0})  # so that each run pays for just its own pod
            groups, durations, sandbox_sizes = containers(release), list[float](), list[float]()
            acme.before_answering = weigh_sandbox
            run(2)
            rest, rested = cpu_of(groups, lambda: time.sleep(REST_SECONDS))
            size = ask(stored := "SELECT pg_database_size('housekey')")
            running, ran = cpu_of(groups, lambda: run(RUNS))
            print(f"A run: {statistics.median(durations):.1f} s, {(ask(stored) - size) / RUNS / 1000:.0f} kB stored")
            acme.before_answering = lambda request: None
            with Exec(release, sandbox="") as sandbox:
                asking, asked = cpu_of(
                    groups, lambda: [sandbox.get(f"{API}/inbox", keep_alive=True) for _ in range(REQUESTS)]
                )
            print(f"Connections to PostgreSQL: {ask('SELECT sum(numbackends) FROM pg_stat_database')}")

        print(f"{'':12}{'MB each':>10}{'idle mcores':>13}{'ms a run':>10}{'ms a request':>14}")
        for name in sorted({*running}):
            sizes = [megabytes_of(group) for each, group in groups if each == name]
            megabytes = max(sizes, default=statistics.median(sandbox_sizes))
            idle = rest[name] / rested
            per_run, per_request = (running[name] - idle * ran) / RUNS, (asking[name] - idle * asked) / REQUESTS
            print(f"{name:12}{megabytes:10.0f}{idle * 1000:13.0f}{per_run * 1000:10.0f}{per_request * 1000:14.1f}")
    finally:
        release.remove()


if __name__ == "__main__":
    main()
