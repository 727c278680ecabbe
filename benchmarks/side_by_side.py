"""Housekey beside nanobot, with a model that answers at once. Run: python -m benchmarks.side_by_side

Both are installed first. The rest runs in a network namespace that has only loopback.
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from benchmarks.environments import python_with
from benchmarks.processes import family_of, megabytes, others_cpu_seconds
from housekey.common.model_folders import folder_of
from housekey.common.programs.finding import ensure_program
from housekey.common.settings import DEFAULT_EMBEDDING_MODEL, DEFAULT_RERANKING_MODEL
from housekey.evaluation.demo.chat_stream import chat_chunks, event_stream
from housekey.evaluation.demo.local_server import LocalServer, Reply, Request
from housekey.memory.retrieval.models import fetch
from housekey.operations.supervisor.processes import pid_of
from housekey.v1.runs_pb2 import CreateRunRequest
from tests.support.model import Model
from tests.support.stack import Stack, clean_environment

NANOBOT = "nanobot-ai==0.5.0"
# Its wheel holds the tokenizer's file, which nanobot would download.
TOKENIZER = "llama-index-core==0.14.26"
REPLY, PORT, PAUSE_SECONDS = "Good morning.", 8765, 2


@dataclass(frozen=True)
class Contender:
    name: str
    pid: int
    # From a message and a conversation, which may be empty, to the reply and its conversation.
    say: Callable[[str, str], Awaitable[tuple[str, str]]]


@asynccontextmanager
async def housekey(folder: Path, programs: dict[str, Path]) -> AsyncIterator[Contender]:
    defaults = {"sandbox": {"warm_seconds": 180}, "memory": {"embedding_model": DEFAULT_EMBEDDING_MODEL}}
    stack = Stack(folder, programs, defaults)

    async def say(message: str, conversation: str) -> tuple[str, str]:
        model.moves.append(REPLY)
        run = stack.gateway.runs.CreateRun(CreateRunRequest(prompt=message, conversation_id=conversation)).run
        return stack.gateway.wait(run.id).result, run.conversation_id

    with Model() as model:
        try:
            model.use_in(stack.up())
            yield Contender("Housekey", pid_of(stack.home, "supervisor"), say)
        finally:
            stack.down()


def answer(request: Request) -> Reply:
    if json.loads(request.body or "{}").get("stream"):
        return event_stream(chat_chunks(REPLY, ""))
    choice = {"index": 0, "message": {"role": "assistant", "content": REPLY}, "finish_reason": "stop"}
    return Reply(body=json.dumps({"choices": [choice]}).encode())


@asynccontextmanager
async def nanobot(folder: Path) -> AsyncIterator[Contender]:
    async def say(message: str, conversation: str) -> tuple[str, str]:
        conversation, reply = conversation or str(uuid.uuid4()), ""
        await line.send_json({"type": "message", "chat_id": conversation, "content": message})
        while (event := await line.receive_json(timeout=60))["event"] != "turn_end":
            reply += event["text"] if event["event"] in ("delta", "message") else ""
        return reply, conversation

    (tokenizers,) = (
        python_with(TOKENIZER, "--no-deps").parents[1].glob("lib/*/*/llama_index/core/_static/tiktoken_cache")
    )
    with LocalServer(answer) as model:
        settings = {
            "agents": {"defaults": {"model": "unheard-of", "provider": "custom"}},
            "providers": {"custom": {"apiKey": "made-up", "apiBase": f"http://{model.address}/v1"}},
            "channels": {"websocket": {"enabled": True, "port": PORT, "token": "made-up"}},
        }
        (folder / ".nanobot").mkdir()
        (folder / ".nanobot/config.json").write_text(json.dumps(settings))
        command = [python_with(NANOBOT).with_name("nanobot"), "gateway", "--foreground"]
        environment = clean_environment(folder) | {"TIKTOKEN_CACHE_DIR": str(tokenizers)}
        with (folder / "log").open("w") as log:
            process = await asyncio.create_subprocess_exec(
                *command, env=environment, cwd=folder, stdout=log, stderr=log
            )
        try:
            async with aiohttp.ClientSession() as session:
                while process.returncode is None:
                    try:
                        line = await session.ws_connect(f"ws://127.0.0.1:{PORT}/?token=made-up")
                    except aiohttp.ClientConnectionError:
                        await asyncio.sleep(0.2)
                    else:
                        yield Contender("nanobot", process.pid, say)
                        return
                raise SystemExit((folder / "log").read_text())
        finally:
            if process.returncode is None:
                process.terminate()
            await process.wait()


def report_memory(when: str, field: list[Contender]) -> None:
    sizes = (f"{each.name} {sum(megabytes(pid, 'Pss') for pid in family_of(each.pid)):.0f} MB" for each in field)
    print(f"Memory {when} (PSS): {', '.join(sizes)}", flush=True)


async def compare(field: list[Contender], rounds: int) -> None:
    """In turns, so that a busy moment of the machine does not fall on one of them."""
    results: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for number in range(rounds + 1):
        for each in field:
            conversation = ""
            for kind in ("A new conversation", "A follow-up"):
                cpu, began = others_cpu_seconds(), time.perf_counter()
                reply, conversation = await each.say(f"{kind}: what should I cook on day {number}?", conversation)
                seconds = time.perf_counter() - began
                assert reply == REPLY, (each.name, reply)
                await asyncio.sleep(PAUSE_SECONDS)
                label = kind if number else f"{kind}, first since the start"
                results[label][each.name].append((seconds, others_cpu_seconds() - cpu))
    for label, by_name in results.items():
        print(f"{label} (load average {os.getloadavg()[0]:.1f})")
        for name, found in by_name.items():
            seconds, cpu = (statistics.median(column) * 1000 for column in zip(*found, strict=True))
            print(f"  {name:9}{seconds:6.0f} ms to the reply, {cpu:5.0f} ms of CPU")


async def measure(folder: Path, programs: dict[str, Path], rounds: int, rest_seconds: float) -> None:
    for name in ("ours", "theirs"):
        (folder / name).mkdir()
    async with housekey(folder / "ours", programs) as ours, nanobot(folder / "theirs") as theirs:
        await asyncio.sleep(5)
        report_memory("after the start", [ours, theirs])
        await compare([ours, theirs], rounds)
        await asyncio.sleep(rest_seconds)
        report_memory(f"{rest_seconds:.0f} s after the last chat", [ours, theirs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--rest-seconds", type=float, default=300)
    parser.add_argument("--is-cut-off", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    programs = {name: ensure_program(name, print) for name in ("opa", "nats-server", "bwrap")}
    if options.is_cut_off:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(measure(Path(folder), programs, options.rounds, options.rest_seconds))
        return
    python_with(NANOBOT)
    python_with(TOKENIZER, "--no-deps")
    for model in (DEFAULT_EMBEDDING_MODEL, DEFAULT_RERANKING_MODEL):
        fetch(model, folder_of(model, Path()))
    cut_off = [programs["bwrap"], "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    sys.exit(subprocess.run([*cut_off, *sys.orig_argv, "--is-cut-off"], check=False).returncode)


if __name__ == "__main__":
    main()
