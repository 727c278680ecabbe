"""What the memory benchmarks share: a Housekey of their own in a temporary home, and the data set's files."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.processes import cpu_seconds, megabytes
from housekey.cli.gateway import Gateway
from housekey.common.home import Home
from housekey.common.settings import DEFAULT_EMBEDDING_MODEL
from housekey.operations.supervisor.processes import pid_of
from housekey.v1.memory_pb2 import GetMemoryStatusRequest, Memory, SearchMemoriesRequest
from housekey.v1.memory_pb2_grpc import MemoryServiceStub


@dataclass(frozen=True)
class Stack:
    home: Home

    def command(self, *arguments: object) -> str:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HOUSEKEY_")}
        environment["HOUSEKEY_HOME"] = str(self.home.path)
        command = [sys.executable, "-P", "-m", "housekey", *map(str, arguments)]
        return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout

    def restart_without_reranker(self) -> None:
        self.command("down")
        file = self.home.path / "housekey.toml"
        file.write_text(file.read_text().replace("[memory]\n", '[memory]\nreranking_model = ""\n'))
        self.command("up", "--detach")

    def import_file(self, file: Path) -> int:
        added = int(json.loads(self.command("memory", "import", file, "--json"))["added"])
        status = Gateway.of_home(self.home).memory.GetMemoryStatus(GetMemoryStatusRequest())
        if status.embedding_problem or status.unindexed_count:
            sys.exit(f"Not all records have a vector, so the figures would mislead: {status.embedding_problem}")
        return added

    def cpu_seconds(self) -> float:
        """Of the process that holds the memory service and the gateway."""
        return cpu_seconds(pid_of(self.home, "memory"))

    def peak_megabytes(self) -> float:
        return megabytes(pid_of(self.home, "memory"), "VmHWM")


def search(memory: MemoryServiceStub, **request: Any) -> list[Memory]:
    found = memory.SearchMemories(SearchMemoriesRequest(**request))
    if found.notes:
        sys.exit(f"The figures would mislead. {' '.join(found.notes)}")
    return list(found.memories)


@contextmanager
def new_stack(database_url: str = "", embedding_model: str = DEFAULT_EMBEDDING_MODEL) -> Iterator[Stack]:
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(Home(Path(folder).resolve()))
        settings = f"[memory]\nupkeep = false\nembedding_model = {json.dumps(embedding_model)}\n"
        settings += f"[database]\nurl = {json.dumps(database_url)}\n"
        (stack.home.path / "housekey.toml").write_text(settings)
        try:
            stack.command("up", "--detach")
            yield stack
        finally:
            stack.command("down")


def lines_of(file: Path) -> list[dict[str, Any]]:
    with file.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def conversations_in(folder: Path) -> list[tuple[Path, Path]]:
    """Each conversation's turns and questions."""
    turns = sorted(folder.glob("*.turns.jsonl")) or sys.exit(f"{folder} holds no NAME.turns.jsonl.")
    return [(file, file.with_name(file.name.replace(".turns.", ".questions."))) for file in turns]
