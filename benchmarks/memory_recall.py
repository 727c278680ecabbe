"""Recall@10 of memory search through the gRPC API, beside plain BM25 and plain embeddings.

    .venv/bin/python -m benchmarks.memory_recall FOLDER

FOLDER holds NAME.turns.jsonl, as `memory import` reads it, and NAME.questions.jsonl, with `question` and `evidence`
(a list of sources). Each conversation gets a store of its own. The figure is the mean share of a question's evidence
among the first ten results.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from benchmarks.memory_stack import conversations_in, lines_of, new_stack, search
from housekey.cli.gateway import Gateway
from housekey.v1 import memory_pb2 as pb

METHODS = {
    "BM25": pb.SEARCH_METHOD_WORDS,
    "Embeddings": pb.SEARCH_METHOD_MEANING,
    "Housekey": pb.SEARCH_METHOD_UNSPECIFIED,
}
NO_RERANKER = "No reranker"
COLUMNS = (*METHODS, NO_RERANKER)


def measure(turns: Path, questions: Path) -> dict[str, list[float]]:
    shares = {}
    with new_stack() as stack:

        def ask(method: pb.SearchMethod) -> Iterator[float]:
            memory = Gateway.of_home(stack.home).memory
            for question in lines_of(questions):
                evidence = set(question["evidence"])
                found = search(memory, query=question["question"], limit=10, method=method)
                yield len(evidence & {each.source for each in found}) / len(evidence)

        stack.import_file(turns)
        for name, method in METHODS.items():
            shares[name] = list(ask(method))
        stack.restart_without_reranker()
        shares[NO_RERANKER] = list(ask(pb.SEARCH_METHOD_UNSPECIFIED))
    return shares


def report(name: str, shares: dict[str, list[float]]) -> None:
    figures = "".join(f"{100 * mean(shares[method]):12.1f}" for method in COLUMNS)
    print(f"{name:16}{len(shares['BM25']):10}{figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    conversations, together = conversations_in(parser.parse_args().folder), defaultdict(list)
    print(f"{'Conversation':16}{'Questions':>10}{''.join(f'{name:>12}' for name in COLUMNS)}")
    for turns, questions in conversations:
        report(turns.name.partition(".")[0], shares := measure(turns, questions))
        for method in COLUMNS:
            together[method] += shares[method]
    report("All", together)


if __name__ == "__main__":
    main()
