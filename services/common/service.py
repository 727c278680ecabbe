"""The frame that every service runs in. A service is a package with `service.start(frame)`."""

import asyncio
import gc
import importlib
import logging
import os
import random
import resource
import signal
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from housekey.common import tracing
from housekey.common.bus import Bus
from housekey.common.callers import HOSTS, served_by
from housekey.common.channels import Peers
from housekey.common.damage import create_unless_lost
from housekey.common.database import Database
from housekey.common.departures import Departures
from housekey.common.home import Home
from housekey.common.mesh import GRPC_PORT, Mesh
from housekey.common.migrations import migrate, wait_for_database
from housekey.common.proxy_relay import ProxyRelay
from housekey.common.rpc import Identify, identify_by_certificate, identify_services, new_server
from housekey.common.settings import Settings
from housekey.common.tasks import cancel_and_wait
from housekey.common.zones import KEEPERS, ZoneCopy
from housekey.v1.household_pb2_grpc import add_ErasureServiceServicer_to_server, add_ZoneServiceServicer_to_server

log = logging.getLogger(__name__)
type Job = Callable[[], Coroutine[Any, Any, None]]
# How long a cluster may go on sending new connections to a pod that it has told to stop.
_ROUTING_SECONDS = 2
_RENEWAL_CHECK_SECONDS = 1800
# With Python's own 10 for the older generations, the garbage of thousands of runs would wait for a full collection.
_COLLECTION_THRESHOLDS = (10_000, 2, 1)


class Frame:
    def __init__(self, name: str, home: Home, settings: Settings, cleanup: AsyncExitStack) -> None:
        self.name, self.home, self.settings, self.cleanup = name, home, settings, cleanup
        self.mesh = Mesh(settings.cluster) if settings.cluster.host else None
        self.database = Database(name, home.state, settings.database.url_of(name))
        self.bus = Bus(home, self.database, settings.bus)
        self.departures = Departures(self.database)
        self.peers = Peers(home, name, self.mesh)
        self.identify: Identify = identify_by_certificate(self.mesh) if self.mesh else identify_services(home)
        self.server: grpc.aio.Server = new_server(
            lambda metadata: self.identify(metadata), has_replicas=bool(self.mesh)
        )
        self.jobs: list[Job] = [self.bus.run]
        # Each takes on no more work, and returns when what it has is done. A replica waits for them before it stops.
        self.drains: list[Job] = []
        self.certificate_files: list[Path] = [*self.mesh.files] if self.mesh else []


async def serve(names: Sequence[str], home: Home, settings: Settings) -> None:
    """Runs the services until the process is told to stop."""
    stop, frames, telemetry = asyncio.Event(), list[Frame](), settings.telemetry
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as cleanup:
        if telemetry.otlp_url:
            process = names[0] if len(names) == 1 else "core"
            cleanup.callback(tracing.switch_on(process, telemetry.otlp_url, telemetry.trace_ratio))
        if telemetry.listen:
            from housekey.common.probes import serving_probes

            # On one machine, authd's process takes the next port.
            offset = int("authd" in names and not settings.cluster.host)
            await cleanup.enter_async_context(
                serving_probes(telemetry.listen, offset, lambda: len(frames) == len(names) and not stop.is_set())
            )
        # Callees first, so that they stop last.
        for name in sorted(names, key=list(dict.fromkeys(HOSTS.values())).index, reverse=True):
            await _start(frame := Frame(name, home, settings, cleanup))
            frames.append(frame)
        files = [file for frame in frames for file in frame.certificate_files]
        cleanup.push_async_callback(cancel_and_wait, asyncio.create_task(_stop_when_renewed(files, stop)))
        gc.freeze()  # all that was loaded stays, so no collection need look at it again
        gc.set_threshold(*_COLLECTION_THRESHOLDS)
        gc.enable()
        log.info("%s ready as process %d", ", ".join(names), os.getpid())
        await stop.wait()
        if settings.cluster.host:
            await _drain(frames, settings.cluster.drain_seconds)


async def _start(frame: Frame) -> None:
    frame.cleanup.callback(frame.database.close)
    frame.cleanup.push_async_callback(frame.peers.close)
    if frame.mesh:
        # A replica holds several sockets for each connection of each sandbox.
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        await wait_for_database(frame.database)
    if not frame.database.is_postgres:
        create_unless_lost(frame.database.file)
    await asyncio.to_thread(migrate, frame.database)
    if frame.mesh and frame.name != "authd":
        frame.jobs.append(ProxyRelay(frame.home.socket("proxy"), frame.mesh).serve)
    await importlib.import_module(f"housekey.{frame.name}.service").start(frame)
    if frame.name != "gateway":
        add_ErasureServiceServicer_to_server(frame.departures, frame.server)
    if frame.name in KEEPERS:
        add_ZoneServiceServicer_to_server(ZoneCopy(frame.database), frame.server)

    listed = [*(f"housekey.v1.{name}" for name in served_by(frame.name)), health.SERVICE_NAME, reflection.SERVICE_NAME]
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), frame.server)
    reflection.enable_server_reflection(listed, frame.server)
    frame.server.add_insecure_port(f"unix:{frame.home.socket(frame.name)}")
    if frame.mesh and frame.name != "gateway":  # which no service calls
        frame.server.add_secure_port(f"[::]:{GRPC_PORT}", frame.mesh.server_credentials())
    await frame.server.start()
    frame.cleanup.push_async_callback(frame.server.stop, 0.2)
    frame.cleanup.push_async_callback(cancel_and_wait, *(asyncio.create_task(_keep_up(job)) for job in frame.jobs))


async def _drain(frames: list[Frame], seconds: float) -> None:
    """Calls that outlast this, such as a watch, end as UNAVAILABLE, and their clients go to another replica."""

    async def finish_calls(frame: Frame) -> None:
        await asyncio.sleep(_ROUTING_SECONDS)
        await frame.server.stop(seconds)

    log.info("Stopping, with up to %g s for what is under way", seconds)
    work = [drain() for frame in frames for drain in frame.drains]
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds + _ROUTING_SECONDS):
            await asyncio.gather(*work, *map(finish_calls, frames))


async def _stop_when_renewed(files: list[Path], stop: asyncio.Event) -> None:
    """gRPC reads a certificate once, so the supervisor starts us afresh. Replicas look at different times."""
    loaded = [file.read_bytes() for file in files]
    while files and not stop.is_set():
        await asyncio.sleep(_RENEWAL_CHECK_SECONDS * random.uniform(0.5, 1.5))
        with suppress(OSError):
            if loaded != [file.read_bytes() for file in files]:
                log.info("A certificate was renewed")
                stop.set()


async def _keep_up(job: Job) -> None:
    while True:
        try:
            await job()
        except Exception:
            log.exception("A background job failed, and starts again")
        await asyncio.sleep(1)
