"""A sandbox in a Docker container with no network."""

import asyncio
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from housekey.agent.sandboxes.backend import ENTER, SYSTEM_PATH, Limits, Mount, Progress
from housekey.agent.sandboxes.docker_image import build_image, image_tag
from housekey.common.errors import StateError
from housekey.common.settings import Sandbox

if TYPE_CHECKING:
    from docker import APIClient

_DEFAULT_HOST = "unix:///var/run/docker.sock"
_PING_SECONDS, _CALL_SECONDS = 3, 120


class Docker:
    name, python, path = "docker", "python3", SYSTEM_PATH

    def __init__(self, settings: Sandbox) -> None:
        self.python_path: list[str] = []
        self._settings = settings
        self._host = os.environ.get("DOCKER_HOST") or _DEFAULT_HOST
        self._building = {"sandbox": asyncio.Lock(), "browser": asyncio.Lock()}
        self._api: APIClient

    async def check(self) -> tuple[bool, str]:
        if not self._host.startswith("unix://"):
            return False, "DOCKER_HOST names an engine on another machine, which cannot mount our sockets"
        if not await asyncio.to_thread(Path(self._host.removeprefix("unix://")).exists):
            return False, f"no engine listens at {self._host}; start Docker, or set DOCKER_HOST"
        return await asyncio.to_thread(self._connect)

    def _connect(self) -> tuple[bool, str]:
        import docker  # slow to import, and needless where there is no engine

        try:
            api = docker.APIClient(self._host, version="auto", timeout=_PING_SECONDS)
            about = api.info()
        except (docker.errors.DockerException, OSError):
            return False, f"the engine at {self._host} does not answer this user; start it, or join the docker group"
        options = " ".join(about.get("SecurityOptions") or ())
        if "Docker Desktop" in about.get("OperatingSystem", "") or "rootless" in options or "userns" in options:
            return False, "Docker Desktop, and engines that remap users, cannot share our sockets and workspaces"
        api.timeout, self._api = _CALL_SECONDS, api
        return True, "" if about.get("MemoryLimit") and about.get(
            "PidsLimit"
        ) else "the engine cannot limit memory or processes"

    async def prepare(self, progress: Progress) -> None:
        await self._ensure_image("sandbox", progress)

    def check_browser(self) -> str:
        return ""

    async def prepare_browser(self, progress: Progress) -> None:
        await self._ensure_image("browser", progress)

    async def _ensure_image(self, kind: str, progress: Progress) -> None:
        loop, base = asyncio.get_running_loop(), self._settings.base_image

        def build() -> None:
            if not self._api.images(image_tag(base, kind)):
                build_image(
                    self._api, base, lambda text: asyncio.run_coroutine_threadsafe(progress(text), loop).result(), kind
                )

        async with self._building[kind]:
            await _call(build)

    async def start(self, name: str, mounts: list[Mount], uid: int, gid: int, is_browser: bool = False) -> "_Container":
        from docker.types import LogConfig
        from docker.types import Mount as Bind

        api, settings = self._api, self._settings
        confinement = api.create_host_config(
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            mem_limit=settings.memory_mb << 20,
            memswap_limit=settings.memory_mb << 20,
            pids_limit=settings.processes,
            shm_size=settings.tmp_mb << 20,
            tmpfs={"/tmp": f"size={settings.tmp_mb}m,mode=1777,exec"},
            mounts=[Bind(each.target, str(each.source), "bind", read_only=not each.writable) for each in mounts],
            log_config=LogConfig(type="none"),
            auto_remove=True,
            init=False,
        )

        def start() -> Iterable[bytes]:
            # `create`, unlike `run`, never pulls an image of this name from a stranger.
            api.create_container(
                image_tag(settings.base_image, "browser" if is_browser else "sandbox"),
                name=name,
                entrypoint=[self.python, "-I", "-S", ENTER],
                user=f"{uid}:{gid}",
                hostname="housekey",
                host_config=confinement,
                use_config_proxy=False,
            )
            try:
                output: Iterable[bytes] = api.attach(name, stream=True)
                api.start(name)
            except BaseException:
                api.remove_container(name, force=True)
                raise
            return output

        return _Container(api, name, await _call(start))


async def _call(work: Any) -> Any:
    from docker.errors import DockerException

    try:
        return await asyncio.to_thread(work)
    except (DockerException, OSError) as error:
        raise StateError(f"Docker failed: {getattr(error, 'explanation', None) or error}") from None


class _Container:
    limits, cgroups = Limits(), ()

    def __init__(self, api: "APIClient", name: str, output: Iterable[bytes]) -> None:
        self._api, self._name = api, name
        # A thread of its own, since it blocks for as long as the container lives.
        reader = ThreadPoolExecutor(1)
        self._ended = asyncio.wrap_future(reader.submit(_tail, output))
        reader.shutdown(wait=False)

    async def wait(self) -> str:
        return await asyncio.shield(self._ended)

    async def stop(self) -> None:
        # It removes itself when it ends, so it may be gone already.
        with suppress(StateError):
            await _call(lambda: self._api.remove_container(self._name, force=True))


def _tail(output: Iterable[bytes]) -> str:
    tail = b""
    with suppress(OSError):
        for chunk in output:
            tail = (tail + chunk)[-2000:]
    return tail.decode(errors="replace")
