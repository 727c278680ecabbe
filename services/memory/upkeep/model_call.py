"""Asks the owner's model, as a system run through authd. This service holds a placeholder, and never the key."""

import asyncio
import http.client
import json
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from housekey.common.channels import Peers
from housekey.common.database import new_id
from housekey.common.errors import StateError
from housekey.common.handover import unix_socket
from housekey.common.home import Home
from housekey.common.proxy_link import keep_connected
from housekey.common.tasks import cancel_and_wait
from housekey.v1.decisions_pb2 import EndRunRequest, RegisterAttemptRequest
from housekey.v1.decisions_pb2_grpc import DecisionServiceStub
from housekey.v1.proxy_pb2 import CloseProxyRequest, OpenProxyRequest, OpenProxyResponse
from housekey.v1.proxy_pb2_grpc import ProxyServiceStub
from housekey.v1.vocabulary_pb2 import MODEL_API_ANTHROPIC, MODEL_API_RESPONSES, RUN_KIND_SYSTEM, Model

# From the instructions and the material to the model's answer.
type Ask = Callable[[str, str], Awaitable[str]]

_TIMEOUT_SECONDS = 300
_MAX_OUTPUT_TOKENS = 4096
_MAX_REPLY_BYTES = 1 << 20


@asynccontextmanager
async def system_run(home: Home, peers: Peers, owner: str) -> AsyncIterator[tuple[str, Ask]]:
    """Yields the run's id, and the way to ask."""
    sentinel, authd = DecisionServiceStub(peers.channel("sentinel")), ProxyServiceStub(peers.channel("authd"))
    run_id, conversation_id, options = new_id("run"), new_id("cnv"), peers.as_owner(owner)
    attempt = RegisterAttemptRequest(run_id=run_id, attempt=1, conversation_id=conversation_id, kind=RUN_KIND_SYSTEM)
    attempt.MergeFrom(RegisterAttemptRequest(actions=["model.infer"], labels=["private"]))
    async with AsyncExitStack() as cleanup:
        await sentinel.RegisterAttempt(attempt, **options)
        cleanup.push_async_callback(sentinel.EndRun, EndRunRequest(run_id=run_id), **options)
        opening = OpenProxyRequest(run_id=run_id, attempt=1, conversation_id=conversation_id, kind=RUN_KIND_SYSTEM)
        opening.cheap_model = True
        proxy = await authd.OpenProxy(opening, **options)
        cleanup.push_async_callback(authd.CloseProxy, CloseProxyRequest(run_id=run_id), **options)
        if not proxy.HasField("model"):
            raise StateError("No model is set; choose one with `housekey model set`.")

        # Whoever connects to it acts as this run, so it lies in the private folder and not on a port.
        path, listener = home.socket(run_id), cleanup.enter_context(unix_socket())
        listener.bind(str(path))
        cleanup.callback(path.unlink, missing_ok=True)
        listener.listen()
        link = asyncio.create_task(keep_connected(home.socket("proxy"), proxy.credential, listener.fileno()))
        cleanup.push_async_callback(cancel_and_wait, link)
        yield run_id, partial(_ask, path, proxy)


def _request(model: Model, key: str, instructions: str, material: str) -> tuple[str, dict[str, str], dict[str, Any]]:
    base, message = model.base_url.rstrip("/"), {"role": "user", "content": material}
    if model.api == MODEL_API_ANTHROPIC:
        headers = {"x-api-key": key, "anthropic-version": "2023-06-01"}
        body = {"system": instructions, "messages": [message], "max_tokens": _MAX_OUTPUT_TOKENS}
        return f"{base.removesuffix('/v1')}/v1/messages", headers, body
    headers = {"Authorization": f"Bearer {key}"}
    if model.api == MODEL_API_RESPONSES:
        return f"{base}/responses", headers, {"instructions": instructions, "input": [message], "store": False}
    return f"{base}/chat/completions", headers, {"messages": [{"role": "system", "content": instructions}, message]}


def _text_in(model: Model, reply: Any) -> str:
    if model.api == MODEL_API_ANTHROPIC:
        return "".join(part["text"] for part in reply["content"] if part["type"] == "text")
    if model.api == MODEL_API_RESPONSES:
        parts = (part for item in reply["output"] if item["type"] == "message" for part in item["content"])
        return "".join(part["text"] for part in parts if part["type"] == "output_text")
    return "".join(reply["choices"][0]["message"]["content"])


async def _ask(door: Path, proxy: OpenProxyResponse, instructions: str, material: str) -> str:
    model = proxy.model
    url, headers, body = _request(model, proxy.environment["HOUSEKEY_MODEL_KEY"], instructions, material)
    data = json.dumps({"model": model.name} | body).encode()
    # A provider's error may quote the request, and these sentences are stored, so none of its words are used.
    try:
        status, verdict, reply = await asyncio.to_thread(_post, door, proxy.ca_certificate, url, headers, data)
        if verdict:
            raise StateError(f"The request to the model was refused: {json.loads(reply)['detail']}")
        if status in (401, 403):
            raise StateError("The model did not accept the key; set another with `housekey model set --key-stdin`.")
        if status != 200:
            raise StateError(f"The model at {model.base_url} answered HTTP {status}.")
        return _text_in(model, json.loads(reply))
    except (OSError, http.client.HTTPException) as error:
        raise StateError(f"The model at {model.base_url} gave no answer ({type(error).__name__}).") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise StateError(f"The reply of the model at {model.base_url} does not fit its API.") from None


def _post(door: Path, certificate: str, url: str, headers: dict[str, str], body: bytes) -> tuple[int, str, bytes]:
    """By hand, since the HTTP libraries cannot use a proxy on a Unix socket."""
    parts = urlsplit(url)
    with socket.socket(socket.AF_UNIX) as line, closing(http.client.HTTPConnection(parts.netloc)) as connection:
        line.settimeout(_TIMEOUT_SECONDS)
        line.connect(str(door))
        # It must never dial by itself.
        connection.sock, connection.auto_open = line, False
        if parts.scheme == "https":
            authority = parts.netloc if parts.port else f"{parts.netloc}:443"
            line.sendall(f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\n".encode())
            with http.client.HTTPResponse(line, method="CONNECT") as tunnel:
                tunnel.begin()
                if tunnel.status != 200:
                    return tunnel.status, tunnel.getheader("Housekey-Verdict", ""), tunnel.read(_MAX_REPLY_BYTES)
            tls = ssl.create_default_context(cadata=certificate)
            connection.sock, url = tls.wrap_socket(line, server_hostname=parts.hostname), parts.path
        connection.request("POST", url, body, headers | {"Host": parts.netloc, "Content-Type": "application/json"})
        with connection.getresponse() as response:
            return response.status, response.getheader("Housekey-Verdict", ""), response.read(_MAX_REPLY_BYTES)
