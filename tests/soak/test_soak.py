"""The short soak. `python -m benchmarks.soak` is the long one."""

import subprocess
import sys

import pytest

from tests.soak import processes
from tests.soak.driver import Plan, soak


@pytest.mark.thorough
@pytest.mark.timeout(660)
def test_nothing_acknowledged_is_lost_to_kills_or_a_full_disk_and_damage_would_be_noticed():
    result = soak(Plan(runs=30, kills=6, ambushes=1, full_disks=1, calm_runs=0, deadline_seconds=600, damage=True))

    assert result["problems"] == []
    counts = result["counts"]
    assert {name.removeprefix("kills: ") for name in counts if name.startswith("kills: ")} == {
        *("sandbox", "core", "authd", "opa", "nats")
    }
    assert counts["acknowledged: runs"] >= 30
    assert counts["full disks"] == 1
    assert counts["writes of unknown outcome"] > 0
    assert {problem.partition(":")[0] for problem in result["after_damage"]} >= {
        *("run lost", "run stuck", "memory lost", "grant lost", "revocation lost", "answer lost", "slot lost"),
        *("tick lost", "effect doubled", "effect without leave", "effect unrecorded", "effect untold", "audit broken"),
        *("file lost", "file altered", "removal lost", "row lost"),
    }


@pytest.mark.parametrize(("statement", "grows"), [("kept.append(b'x' * 3_000_000)", True), ("kept = [0] * 99", False)])
def test_a_process_that_leaks_is_noticed(statement, grows):
    program, samples = f"kept = []\nwhile input(): {statement}; print(flush=True)", []
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for _ in range(15):
            process.stdin.write(b"more\n")
            process.stdin.flush()
            process.stdout.readline()
            samples.append(processes.megabytes(process.pid))
        process.communicate(b"\n")

    assert bool(processes.growth_problems("it", samples)) == grows
