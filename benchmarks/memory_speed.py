"""Import rate, search time and memory use for one user's store, through the command line and the gRPC API. Linux only.

    .venv/bin/python -m benchmarks.memory_speed FOLDER [--records 10000 100000]

FOLDER is as for memory_recall.py. The records are drawn from a Markov chain over its turns, so that their lengths and
words are those of real talk, and its questions are the queries.
"""

import argparse
import json
import os
import random
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from statistics import quantiles
from typing import Any

from benchmarks.memory_stack import Stack, conversations_in, lines_of, new_stack, search
from housekey.cli.gateway import Gateway
from housekey.v1 import memory_pb2 as pb
from housekey.v1.memory_pb2_grpc import MemoryServiceStub

TURNS_PER_CONVERSATION = 25
QUERIES = 500


def write_records(file: Path, turns: list[dict[str, Any]], count: int) -> None:
    chance, followers = random.Random(0), defaultdict(list)
    for word, following in pairwise(word for turn in turns for word in turn["text"].split()):
        followers[word].append(following)
    start = datetime(2021, 1, 1, tzinfo=UTC)
    with file.open("w") as lines:
        for number in range(count):
            model, conversation = turns[number % len(turns)], number // TURNS_PER_CONVERSATION
            words = model["text"].split()[:1]
            for _ in model["text"].split()[1:]:
                words.append(chance.choice(followers[words[-1]] or words))
            moment = start + timedelta(days=5 * 365 * conversation * TURNS_PER_CONVERSATION / count)
            record = {"text": " ".join(words), "speaker": model["speaker"], "source": str(number)}
            print(json.dumps(record | {"conversation": str(conversation), "time": moment.isoformat()}), file=lines)


def time_search(memory: MemoryServiceStub, query: str) -> float:
    began = time.perf_counter()
    if not search(memory, query=query):
        raise SystemExit(f"Nothing was found for {query!r}.")
    return 1000 * (time.perf_counter() - began)


def time_searches(stack: Stack, queries: list[str], name: str) -> dict[str, float]:
    memory = Gateway.of_home(stack.home).memory
    time_search(memory, queries[0])  # which loads the models
    cpu = stack.cpu_seconds()
    percentiles = quantiles((time_search(memory, query) for query in queries), n=100)
    return {
        f"{name} p50, ms": percentiles[49],
        f"{name} p95, ms": percentiles[94],
        f"{name}, CPU ms each": 1000 * (stack.cpu_seconds() - cpu) / len(queries),
        f"{name}, load average": os.getloadavg()[0],
    }


def measure(turns: list[dict[str, Any]], queries: list[str], count: int, database_url: str) -> dict[str, float]:
    figures = {}
    with new_stack(database_url) as stack:
        write_records(file := stack.home.path / "records.jsonl", turns, count)
        memory = Gateway.of_home(stack.home).memory
        # The model's download is no part of the rate.
        memory.CreateMemory(pb.CreateMemoryRequest(text="The benchmark has begun."))

        began, cpu = time.perf_counter(), stack.cpu_seconds()
        added = stack.import_file(file)
        figures["Import, records a second"] = added / (time.perf_counter() - began)
        figures["Import, CPU ms a record"] = 1000 * (stack.cpu_seconds() - cpu) / added

        figures |= time_searches(stack, queries, "Reranked")

        saved = memory.CreateMemory(pb.CreateMemoryRequest(text="The spare key is under the mat.")).memory
        figures["Search after a change, ms"], began = time_search(memory, queries[0]), time.perf_counter()
        memory.ForgetMemory(pb.ForgetMemoryRequest(id=saved.id), timeout=600)
        figures["Forget, ms"] = 1000 * (time.perf_counter() - began)
        figures["Peak memory, MB"] = stack.peak_megabytes()
        figures["SQLite file, MB"] = sum(each.stat().st_size for each in stack.home.state.glob("memory.db")) / 1e6

        stack.restart_without_reranker()
        memory = Gateway.of_home(stack.home).memory
        figures["Search after a restart, ms"] = time_search(memory, queries[0])
        figures |= time_searches(stack, queries, "Search")
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--records", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--database-url", default="", help="an empty PostgreSQL database, for one size only")
    arguments = parser.parse_args()
    if arguments.database_url and len(arguments.records) > 1:
        parser.error("--database-url takes one size, since the records stay in the database")
    files = conversations_in(arguments.folder)
    turns = [turn for file, _ in files for turn in lines_of(file)]
    queries = [question["question"] for _, file in files for question in lines_of(file)]
    random.Random(0).shuffle(queries)
    results = [measure(turns, queries[:QUERIES], count, arguments.database_url) for count in arguments.records]
    print(f"{'Records':28}{''.join(f'{count:12,}' for count in arguments.records)}")
    for name in results[0]:
        print(f"{name:28}{''.join(f'{figures[name]:12,.1f}' for figures in results)}")


if __name__ == "__main__":
    main()
