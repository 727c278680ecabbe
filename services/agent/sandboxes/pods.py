"""A sandbox in a pod of its own, in the namespace that the chart keeps for them."""

import asyncio
import json
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from lightkube.operators import not_equal

from housekey.agent.sandboxes.backend import SYSTEM_PATH, Files, Progress, SandboxLostError
from housekey.agent.sandboxes.pod_listener import Guest, PodListener
from housekey.agent.sandboxes.pod_specs import PodSpecs, user_of
from housekey.common.errors import StateError
from housekey.common.kubernetes import Pod, cluster_client, retried
from housekey.common.rpc.mutual_tls import CANARY_PORT, SANDBOX_PORT, Mesh
from housekey.common.service import Service
from housekey.common.settings import Settings
from housekey.common.streams import Stream, keep_alive, splice
from housekey.common.tasks import cancel_and_wait
from housekey.common.times import now

# A node may have to be added, and the image pulled.
_START_SECONDS = 300
_TIDY_SECONDS = 300
_NO_BROWSER = (
    "no image is named for it; build the Dockerfile's target `browser`, and set sandbox.browserImage in the chart"
)
_HOPELESS = ("ErrImageNeverPull", "InvalidImageName", "ImagePullBackOff", "CreateContainerConfigError")


class Pods:
    name, python, path = "pod", "python3", SYSTEM_PATH
    user_of = staticmethod(user_of)

    def __init__(self, settings: Settings, mesh: Mesh) -> None:
        self.python_path: list[str] = []
        self._specs = PodSpecs(Path(settings.cluster.sandbox_templates), settings.sandbox)
        # By the folder of each pod's sockets.
        self.workspace_lines: dict[Path, socket.socket] = {}
        self.api, self.listener = cluster_client(self._specs.namespace), PodListener(mesh)
        self._way_back = {"LISTENER_ADDRESS": settings.cluster.pod_address, "LISTENER_PORT": str(SANDBOX_PORT)}
        self._way_back |= {"LISTENER_NAME": mesh.host_of("agent"), "LISTENER_AUTHORITY": mesh.authority.decode()}
        self._refusal = ""

    async def check(self) -> tuple[bool, str]:
        """It stays usable after a refusal, since each pod checks for itself."""
        return True, self._refusal

    async def prepare(self, progress: Progress) -> None:
        pass

    def check_browser(self) -> str:
        return "" if self._specs.browser_image else _NO_BROWSER

    async def prepare_browser(self, progress: Progress) -> None:
        if missing := self.check_browser():
            raise StateError(f"The browser cannot start: {missing}.")
        await progress("Starting the browser's pod")

    @asynccontextmanager
    async def run(
        self,
        socket_folder: Path,
        conversation_id: str,
        is_kept: bool,
        files: Files,
        orders: dict[str, Any],
        is_browser: bool,
    ) -> AsyncIterator[tuple[socket.socket, list[int]]]:
        """Yields what `enter.py` passes out of any other sandbox."""
        name = f"{conversation_id.replace('_', '-')}-{secrets.token_hex(3)}"
        async with AsyncExitStack() as cleanup:
            cleanup.push_async_callback(self._delete, name)
            guest = cleanup.enter_context(self.listener.expecting(socket_folder))
            if is_kept:
                line = cleanup.enter_context(socket.socket(fileno=guest.offer("workspace")))
                self.workspace_lines[socket_folder] = line
                cleanup.callback(self.workspace_lines.pop, socket_folder)
            way_back = self._way_back | {"LISTENER_TICKET": guest.ticket}
            pod = self._specs.pod(name, conversation_id, files, way_back, is_browser)
            await retried(self.api.create, Pod(**pod))

            kinds = ("stdin", "stdout") if orders["terminal"] else ("stdin", "stdout", "stderr")
            own = [cleanup.enter_context(socket.socket(fileno=guest.offer(kind))) for kind in kinds]
            listener = cleanup.enter_context(
                socket.create_server(str(guest.sockets["proxy"]), family=socket.AF_UNIX, backlog=512)
            )
            orders = orders | {"key": guest.key, "canary_port": CANARY_PORT, "is_kept": is_kept}
            control = await self._meet(
                name, guest, orders | {"files": {name: text for name, (text, _) in files.items()}}
            )

            near, far = map(cleanup.enter_context, socket.socketpair())
            near.setblocking(False)
            cleanup.push_async_callback(cancel_and_wait, asyncio.create_task(_hold(guest, control, far)))
            yield near, [each.detach() for each in (listener, *own)]

    async def _meet(self, name: str, guest: Guest, orders: dict[str, Any]) -> Stream:
        deadline = now() + timedelta(seconds=_START_SECONDS)
        while not (await asyncio.wait([guest.control], timeout=1))[0]:
            if (pod := await retried(self.api.get, Pod, name)) is None or "deletionTimestamp" in pod["metadata"]:
                raise SandboxLostError("The sandbox's pod was deleted before it started.")
            cause, is_final = _state_of(pod["status"])
            if is_final or now() > deadline:
                raise StateError(f"The sandbox did not start ({cause}).")
        reader, writer = guest.control.result()
        keep_alive(writer)
        writer.write(json.dumps(orders).encode() + b"\n")
        answer = b""
        with suppress(OSError, ValueError):
            answer = await asyncio.wait_for(reader.readline(), _START_SECONDS)
        if not answer:
            raise SandboxLostError("The sandbox's pod ended as it started.")
        self._refusal = answer.decode(errors="replace").strip()[:300]
        if self._refusal:
            raise StateError(f"The sandbox refused to start ({self._refusal}).")
        return reader, writer

    async def _delete(self, name: str) -> None:
        # It ends by itself now that its streams are closed, and `tidy_regularly` finds what is left.
        with suppress(StateError, TimeoutError):
            await asyncio.wait_for(retried(self.api.delete, Pod, name, grace_period=1), 3)

    async def tidy_regularly(self) -> None:
        """The pods of a replica that was killed."""
        while True:
            abandoned = now() - timedelta(seconds=2 * _START_SECONDS)
            for pod in await retried(self._not_running):
                if datetime.fromisoformat(pod["creationTimestamp"]) < abandoned:
                    await self._delete(pod["name"])
            await asyncio.sleep(_TIDY_SECONDS)

    async def _not_running(self) -> list[Any]:
        """The metadata of each."""
        which: Any = {"labels": self._specs.labels, "fields": {"status.phase": not_equal("Running")}}
        return [each["metadata"] async for each in self.api.list(Pod, chunk_size=500, **which)]


async def open_pods(service: Service, mesh: Mesh) -> Pods:
    pods = Pods(service.settings, mesh)
    service.cleanup.push_async_callback(pods.api.close)
    service.jobs.append(pods.tidy_regularly)
    await pods.listener.open()
    return pods


async def _hold(guest: Guest, control: Stream, local: socket.socket) -> None:
    """If the pod vanishes, none of its streams may be left waiting."""
    await splice(control, await asyncio.open_connection(sock=local.dup()))
    local.close()
    guest.give_up_on_streams()


def _state_of(status: Any) -> tuple[str, bool]:
    """Why the pod has not come yet, and whether it never will."""
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        ended, waiting = container["state"].get("terminated", {}), container["state"].get("waiting", {})
        if ended.get("exitCode") or waiting.get("reason") in _HOPELESS:
            said = (ended or waiting).get("message", "").strip(" \n-+").rpartition("\n")[2].strip(" |")
            return said[:300] or (ended or waiting)["reason"], True
    unmet = (
        each["message"] for each in status.get("conditions", ()) if each["status"] == "False" and "message" in each
    )
    return status.get("message") or next(unmet, "its pod did not call back"), status["phase"] in ("Failed", "Succeeded")
