"""Has a recording transcribed by an API like OpenAI's, through authd, for an owner who has connected one."""

from pathlib import PurePath
from typing import Any

import httpx2

from housekey.common.errors import HousekeyError, StateError
from housekey.common.json_values import field_of, parsed
from housekey.common.proxy_client.system_runs import Reply, open_system_run
from housekey.common.rpc.clients import all_pages
from housekey.common.service import Service
from housekey.v1.connections_pb2 import Connection, ListConnectionsRequest
from housekey.v1.connections_pb2_grpc import ConnectionServiceStub
from housekey.v1.proxy_pb2 import ConnectionNames, OpenProxyRequest

_PATH, _MODEL = "TRANSCRIPTION_PATH", "TRANSCRIPTION_MODEL"
_ANSWER_SECONDS, _MAX_REPLY_BYTES = 600, 8 << 20
# The API tells a format by the name's ending, and knows one ending for each.
_ENDINGS = {"": ".ogg", ".oga": ".ogg", ".opus": ".ogg", ".weba": ".webm"}


async def provider_of(service: Service, owner: str) -> Connection | None:
    listing = ConnectionServiceStub(service.peers.to("authd")).ListConnections
    connections = await all_pages(listing, ListConnectionsRequest(), **service.peers.as_owner(owner))
    return next((each for each in connections if {_PATH, _MODEL} <= each.variables.keys()), None)


async def segments_from(
    service: Service, owner: str, provider: Connection, name: str, recording: bytes
) -> tuple[list[dict[str, Any]], float]:
    """Returns Whisper's segments, and the recording's length in seconds if the provider gives it."""
    try:
        reply = await _send(service, owner, provider, PurePath(name).suffix.lower()[:8], recording)
    except OSError:
        raise StateError(f"{provider.hosts[0]} did not answer in time, or the connection broke.") from None
    document = parsed(reply.body)
    if reply.status == 401:
        raise StateError(f"{provider.hosts[0]} did not accept the key; run `housekey connect {provider.connector}`.")
    if reply.status != 200:
        said = field_of(document, "error", "message") or field_of(document, "detail") or "no reason"
        failure = HousekeyError if reply.status == 400 else StateError
        raise failure(f"{provider.hosts[0]} did not transcribe the recording ({reply.status}: {str(said)[:300]}).")
    if not isinstance(field_of(document, "text"), str):
        raise StateError(f"The reply of {provider.hosts[0]} is not a transcript.")
    segments = document["segments"] if isinstance(document.get("segments"), list) else [document]
    seconds = document["duration"] if isinstance(document.get("duration"), int | float) else 0
    return [each for each in segments if isinstance(each, dict)], seconds


async def _send(service: Service, owner: str, provider: Connection, ending: str, recording: bytes) -> Reply:
    place, action = provider.hosts[0] + provider.variables[_PATH], f"{provider.connector}.transcribe"
    fields = {"model": provider.variables[_MODEL], "response_format": "verbose_json", "temperature": "0"}
    file = f"recording{_ENDINGS.get(ending, ending)}", recording
    form = httpx2.Request("POST", f"https://{place}", data=fields, files={"file": file})
    opening = OpenProxyRequest(only_connections=ConnectionNames(names=[f"{provider.connector}/{provider.account}"]))
    async with open_system_run(service.home, service.peers, owner, opening, (), lambda _: [action], [place]) as run:
        headers = {"Content-Type": form.headers["Content-Type"]}
        headers["Authorization"] = f"Bearer {run.proxy.environment.get(provider.env, '')}"
        return await run.send("POST", str(form.url), headers, form.read(), _ANSWER_SECONDS, _MAX_REPLY_BYTES)
