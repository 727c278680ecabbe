"""Runs commands in a sandbox that shares a folder."""

from contextlib import contextmanager

from tests.support.stack import labels_of
from tests.support.world import API

PRELUDE = """set -e
plant() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\\ntouch "$PROOF"\\n' >"$1"; chmod +x "$1"; }
watch() { git config -f "$1" core.fsmonitor 'touch "$PROOF"; false'; }
"""


@contextmanager
def at_work(stack, folder, script, *options, then=""):
    """A command that has done its script, and waits for a line."""
    whole = f"{PRELUDE}{script}; echo ready; read; {then}"
    with stack.spawn("exec", *options, "--dir", folder, "--", "bash", "-c", whole) as process:
        try:
            assert process.stdout.readline() == "ready\n", process.stderr.read()
            yield process
            process.communicate("\n")
        finally:
            process.kill()


def labels_with(stack, *options, script="true"):
    """What Sentinel holds as the run makes a request."""
    stack.shell(f"curl -so /dev/null -d x {API}/messages; {script}", "bubblewrap", *options)
    return labels_of(stack, stack.json("runs", "list")[-1]["id"])
