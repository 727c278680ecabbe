"""How long one pass over the run queue takes while all places are taken, with few runs queued and with many.

.venv/bin/python -m benchmarks.run_queue [--postgresql]
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.queues import Replica, add_runs
from tests.support.servers import postgres_server

_PASSES = 200


async def measure(url: str, count: int, conversation_id: str) -> float:
    """Milliseconds, as a median. The owner also has 10,000 runs that have ended."""
    with tempfile.TemporaryDirectory() as folder:
        async with Replica(Path(folder), url, places=1) as replica:
            add_runs(replica.database, "ana", 10_000, state="succeeded", released=True)
            add_runs(replica.database, "ana", 1 + count, conversation_id=conversation_id, prompt="x" * 2000)
            await replica.queue.fill()
            times = []
            for _ in range(_PASSES):
                began = time.perf_counter()
                await replica.queue.fill()
                times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", action="store_true", help="start a PostgreSQL of its own, and use that")
    with ExitStack() as cleanup:
        new_url = cleanup.enter_context(postgres_server()) if parser.parse_args().postgresql else lambda: ""
        for count, conversation_id in ((10, ""), (10_000, ""), (10_000, "cnv_one")):
            milliseconds = asyncio.run(measure(new_url(), count, conversation_id))
            print(f"{count:,} queued{' in one conversation' * bool(conversation_id)}: {milliseconds:.1f} ms")


if __name__ == "__main__":
    main()
