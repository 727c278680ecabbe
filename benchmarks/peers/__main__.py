"""Housekey's proxy beside stock mitmdump and keys-on-the-wire. Run: python -m benchmarks.peers"""

import argparse
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from benchmarks.peers import contenders
from benchmarks.peers.contenders import Contender, Origin
from benchmarks.peers.origin import CHUNK_BYTES, SMALL
from benchmarks.processes import cpu_seconds
from housekey.common.certificates import as_pem, new_authority, new_server_certificate


@dataclass(frozen=True)
class Load:
    # Requests, or MiB of a download.
    count: int
    options: str = ""
    connections: int = 8
    download: str = ""


LOADS = {
    "reads": Load(4000),
    "reads-80": Load(4000, connections=80),
    "reads-1": Load(1000, connections=1),
    "writes": Load(1500, """-H 'Content-Type: application/json' -d '{"text": "Thursday suits me."}'"""),
    "new-connections": Load(400, "-H 'Connection: close'"),
    "download": Load(512, download="binary"),
    "download-json": Load(256, download="json"),
}


@contextmanager
def running_origin(folder: Path) -> Iterator[Origin]:
    authority, authority_key = new_authority("Housekey benchmark CA", timedelta(days=1))
    (folder / "ca.pem").write_bytes(as_pem(authority))
    identity = new_server_certificate(["localhost"], authority, authority_key)
    (folder / "origin.pem").write_bytes(b"".join(map(as_pem, identity)))
    token = f"acme_{secrets.token_urlsafe(30)}"
    command = [sys.executable, "-m", "benchmarks.peers.origin", folder / "origin.pem", token]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield Origin(int(process.stdout.readline()), folder / "ca.pem", token)
        finally:
            process.kill()


def measure(
    contender: Contender, origin: Origin, load: Load, count: int, may_repeat: bool = True
) -> tuple[float, dict[str, float]]:
    """Returns the rate, and each process's milliseconds of CPU for one. No URL is asked for twice."""
    path = f"{load.download}/{count}" if load.download else f"items/{secrets.token_hex(4)}[1-{count}]"
    curl = f"""curl --http1.1 --noproxy '' -s --no-progress-meter -H "Authorization: Bearer $ACME_TOKEN" {load.options}
        --parallel --parallel-immediate --parallel-max {load.connections}
        -w '%{{stderr}}%{{http_code}}:%{{size_download}} ' 'https://localhost:{origin.port}/{path}' 2>&1 >/dev/null"""
    curl = curl.replace("\n", " ")
    before = {name: cpu_seconds(pid) for name, pid in contender.processes.items()}
    began, ended, *results = contender.shell(f"date +%s.%N; results=$({curl}); date +%s.%N; echo $results").split()
    expected = {f"200:{count * CHUNK_BYTES}": 1} if load.download else {f"200:{len(SMALL)}": count}
    if Counter(results) != expected:
        complaint = f"{contender.name} gave {dict(Counter(results))}, and not {expected}."
        if contender.name == "Housekey" or not may_repeat:
            raise SystemExit(complaint)
        print(f"{complaint} The round is repeated.")  # now and then a peer drops a new connection
        return measure(contender, origin, load, count, may_repeat=False)
    spent = {name: (cpu_seconds(pid) - before[name]) * 1000 / count for name, pid in contender.processes.items()}
    return count / (float(ended) - float(began)), spent


def compare(field: list[Contender], origin: Origin, name: str, rounds: int) -> None:
    load, results = LOADS[name], {each.name: [] for each in field}
    for each in field:
        measure(each, origin, load, load.count // 10)
    # In turns, so that a busy moment of the machine does not fall on one of them.
    for each in field * rounds:
        results[each.name].append(measure(each, origin, load, load.count))
    medians = {each: statistics.median(rate for rate, _ in found) for each, found in results.items()}
    print(f"{name}, {'MiB' if load.download else 'requests'} a second (load average {os.getloadavg()[0]:.1f})")
    for each, found in results.items():
        rates = [rate for rate, _ in found]
        cpu = ", ".join(f"{part} {statistics.median(spent[part] for _, spent in found):.2f}" for part in found[0][1])
        spread, ratio = f"({min(rates):.0f} to {max(rates):.0f})", medians[each] / medians["stock"]
        print(f"  {each:17}{medians[each]:6.0f} {spread:15}{ratio:5.2f}x   ms of CPU each: {cpu}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", choices=LOADS, metavar="LOAD", help=", ".join(LOADS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-peer", action="store_true", help=f"leave out {contenders.PEER}, which is downloaded")
    options = parser.parse_args()
    starts = [contenders.stock, *([] if options.no_peer else [contenders.keys_on_the_wire]), contenders.housekey]
    with ExitStack() as cleanup:

        def new_folder() -> Path:
            return Path(cleanup.enter_context(tempfile.TemporaryDirectory()))

        origin = cleanup.enter_context(running_origin(new_folder()))
        field = [cleanup.enter_context(start(new_folder(), origin)) for start in starts]
        for name in options.loads or LOADS:
            compare(field, origin, name, options.rounds)


if __name__ == "__main__":
    main()
