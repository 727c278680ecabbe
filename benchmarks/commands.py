"""How long commands take, on a new home and on one with a year's use. Run: python -m benchmarks.commands

Their output goes to a pipe, so each listing is whole. The CPU is that of the command and of the five services' process.
"""

import argparse
import json
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

from benchmarks.console import fill
from benchmarks.memory_stack import Stack, new_stack

LISTED = (
    *("approvals", "audit", "channels", "connections", "connectors", "conversations", "effects", "events", "feed"),
    *("files", "goals", "grants", "ideas", "memory", "notices", "personas", "routines", "runs", "skills", "spaces"),
)
COMMANDS = (
    *(f"{noun} list" for noun in LISTED),
    *("memory list --limit 50", "runs list --limit 50", "conversations list --search bicycle", "audit verify"),
    *("audit export", "cost", "status", "policy check", "memory add 'I own a kayak'"),
    *("memory search 'night train'", "memory forget {memory}", "memory scrub 'Note 4711 '"),
    *("export {folder}/export", "backup {folder}/backup"),
)


def cost_of(stack: Stack, run: Callable[[], object]) -> str:
    def spent() -> tuple[float, float]:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime + stack.cpu_seconds()

    before, _, after = spent(), run(), spent()
    return f"{after[0] - before[0]:7.2f} s,{after[1] - before[1]:7.2f} s of CPU"


def time_all(stack: Stack, words: list[str]) -> None:
    bare = partial(subprocess.run, [sys.executable, "-c", "import grpc"], check=True)
    print(f"  {'a bare `import grpc`':42}{cost_of(stack, bare)}")
    memory = json.loads(stack.command("memory", "add", "My locker is number 90210", "--json"))["id"]
    with tempfile.TemporaryDirectory() as folder:
        for command in (each for each in COMMANDS if any(word in each for word in words)):
            run = partial(stack.command, *shlex.split(command.format(memory=memory, folder=folder)))
            print(f"  {command:42}{cost_of(stack, run)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], metavar="WORD", help="only the commands that hold one")
    for name, default in {"--runs": 12_000, "--memories": 50_000, "--audit-rows": 50_000}.items():
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    with new_stack(embedding_model="") as stack:
        print("A new home")
        time_all(stack, options.words)
        fill(stack, options.runs, options.memories, options.audit_rows)
        print(f"With {options.runs:,} runs, {options.memories:,} memories and {options.audit_rows:,} audit entries")
        time_all(stack, options.words)


if __name__ == "__main__":
    main()
