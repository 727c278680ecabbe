"""Stand-ins, which are not counted: a model, a connected service and Telegram at the HTTP level, and the harness."""

import asyncio
import json
import threading
import traceback
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import grpc
from aiohttp import web

from housekey.common.proxy_client.system_runs import SystemRun
from housekey.evaluation.demo.local_server import practice_tls
from housekey.v1 import harness_pb2 as pb
from housekey.v1.harness_pb2_grpc import HarnessServiceStub
from housekey.v1.proxy_pb2 import OpenProxyResponse

TELEGRAM, MODEL, ACME = HOSTS = ("api.telegram.org", "model.acme.test", "api.acme.test")
SHARED_BOT = "1"


class Outside:
    def __init__(self, folder: Path) -> None:
        self.ca_file, self.counts, self.polls = folder / "outside.pem", Counter[str](), Counter[str]()
        # What a run asks of the connected service, besides its one write.
        self.reads = 0
        self.last_failure = ""
        self._updates, self._numbers, self._news = list[Any](), count(1), defaultdict[str, asyncio.Event](asyncio.Event)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.address = asyncio.run_coroutine_threadsafe(self._open(folder), self._loop).result()

    async def _open(self, folder: Path) -> str:
        await (runner := web.ServerRunner(web.Server(self._answer))).setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=practice_tls(HOSTS, self.ca_file)).start()
        self._servers = runner, await asyncio.start_unix_server(self._be_a_sandbox, folder / "sandboxes.sock")
        return f"127.0.0.1:{runner.addresses[0][1]}"

    def write_to_bot(self, sender: int, text: str) -> None:
        number = next(self._numbers)
        message = {"message_id": number, "from": {"id": sender}, "chat": {"id": sender, "type": "private"}}
        self._loop.call_soon_threadsafe(
            self._updates.append, {"update_id": number, "message": message | {"text": text}}
        )
        self._loop.call_soon_threadsafe(self._news[SHARED_BOT].set)

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        body = json.loads(await request.read() or "{}")
        if request.host != TELEGRAM:
            self.counts[f"{request.host} {request.method}"] += 1
            reply = {"choices": [{"message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}]}
            return web.json_response(reply | {"usage": {"prompt_tokens": 1000, "completion_tokens": 10}})
        bot, method = request.path.removeprefix("/bot").partition(":")[0], request.path.rpartition("/")[2]
        result: object = {"id": int(bot), "username": f"bot{bot}", "message_id": next(self._numbers)}
        if method == "getUpdates":
            result = await self._poll(bot, body)
        self.counts[f"{method} {body.get('text', '')}".strip()] += 1
        return web.json_response({"ok": True, "result": result})

    async def _poll(self, bot: str, asked: Any) -> list[Any]:
        self.polls[bot] += 1
        updates = self._updates if bot == SHARED_BOT else []
        updates[:] = [each for each in updates if each["update_id"] >= asked.get("offset", 0)]
        self._news[bot].clear()
        with suppress(TimeoutError):
            # Telegram waits no longer.
            await asyncio.wait_for(self._news[bot].wait(), 0 if updates else min(asked.get("timeout", 0), 50))
        return updates[:100]

    async def _be_a_sandbox(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        folder, certificate = json.loads(await reader.readline())
        proxy = SystemRun("", OpenProxyResponse(ca_certificate=certificate), Path(folder, "proxy.sock"))
        soon = [("grpc.initial_reconnect_backoff_ms", 100)]
        try:
            async with grpc.aio.insecure_channel(f"unix:{folder}/agent.sock", soon) as channel, proxy.polling() as kept:
                await self.work(HarnessServiceStub(channel), kept, proxy)
        except (grpc.aio.AioRpcError, OSError):
            self.counts["broken runs"] += 1
            self.last_failure = traceback.format_exc()
        writer.write(b"\0")
        writer.close()

    async def work(self, host: HarnessServiceStub, to_acme: SystemRun, to_model: SystemRun) -> None:
        """Two calls to the model, and between them a write that one of the user's grants allows."""
        task = await host.GetTask(pb.GetTaskRequest(), wait_for_ready=True, timeout=120)

        async def send(run: SystemRun, method: str, url: str, variable: str, body: object = None) -> None:
            headers = {"Authorization": f"Bearer {task.environment[variable]}", "Content-Type": "application/json"}
            reply = await run.send(method, url, headers, json.dumps(body).encode() if body else None, 120, 1 << 20)
            if reply.status != 200:
                raise OSError(f"{url} answered {reply.status}: {reply.body!r}")

        messages = [{"role": "user", "content": task.prompt + " And so on." * 400}]
        for step in range(2):
            await host.BeginStep(pb.BeginStepRequest())
            await host.AppendMessage(
                pb.AppendMessageRequest(message=json.dumps(messages[0] | {"content": task.prompt}))
            )
            asking = {"model": task.models[0].name, "messages": messages, "max_tokens": 1000}
            await send(to_model, "POST", f"https://{MODEL}/v1/chat/completions", "HOUSEKEY_MODEL_KEY_DEFAULT", asking)
            await host.AppendMessage(pb.AppendMessageRequest(message='{"role": "assistant", "content": "Done."}'))
            if step == 0:
                for _ in range(self.reads):
                    await send(to_acme, "GET", f"https://{ACME}/inbox", "ACME_TOKEN")
                await send(to_acme, "POST", f"https://{ACME}/messages", "ACME_TOKEN", {"text": task.run_id})
        await host.Finish(pb.FinishRequest(result="Done."))
        self.counts["runs"] += 1
