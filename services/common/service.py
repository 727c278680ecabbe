"""What every service has, and how it starts and stops. Its package adds the rest in `service.start(service)`."""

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
from typing import Any, cast

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from housekey.common.bus.jetstream import Bus
from housekey.common.database.damage import create_unless_lost
from housekey.common.database.encryption import data_key_source, encrypt_home
from housekey.common.database.engine import Database
from housekey.common.database.migrations import migrate, wait_for_database
from housekey.common.database.sqlite_files import Keys
from housekey.common.database.user_deletion import UserDeletion
from housekey.common.home import SERVICES, Home
from housekey.common.proxy_client.relay import ProxyRelay
from housekey.common.rpc.callers import served_by
from housekey.common.rpc.clients import Peers
from housekey.common.rpc.descriptors import DescriptorsWithMethods
from housekey.common.rpc.mutual_tls import GRPC_PORT, Mesh
from housekey.common.rpc.server import Identify, identify_by_certificate, identify_services, new_server
from housekey.common.settings import Settings
from housekey.common.tasks import cancel_and_wait
from housekey.common.telemetry import tracing
from housekey.v1.household_pb2_grpc import add_ErasureServiceServicer_to_server

log = logging.getLogger(__name__)
type Job = Callable[[], Coroutine[Any, Any, None]]
# How long a cluster may go on sending new connections to a pod that it has told to stop.
_ROUTING_SECONDS = 2
_RENEWAL_CHECK_SECONDS = 1800
# With Python's own 10 for the older generations, the garbage of thousands of runs would wait for a full collection.
_COLLECTION_THRESHOLDS = (10_000, 2, 1)


class Service:
    def __init__(self, name: str, home: Home, settings: Settings, cleanup: AsyncExitStack, keys: Keys = ()) -> None:
        self.name, self.home, self.settings, self.cleanup = name, home, settings, cleanup
        self.mesh = Mesh(settings.cluster) if settings.cluster.host else None
        self.database = Database(name, home.state, settings.database.url_of(name), keys)
        self.bus = Bus(home, self.database, settings.bus)
        self.user_deletion = UserDeletion(self.database)
        self.peers = Peers(home, name, self.mesh)
        self.identify: Identify = identify_by_certificate(self.mesh) if self.mesh else identify_services(home)
        # Only users call the gateway, and `kubectl port-forward` ends with the first connection that a server closes.
        rebalances = bool(self.mesh) and name != "gateway"
        self.server: grpc.aio.Server = new_server(lambda metadata: self.identify(metadata), rebalances=rebalances)
        self.jobs: list[Job] = [self.bus.run]
        # Each takes on no more work, and returns when what it has is done. A replica waits for them before it stops.
        self.drains: list[Job] = []
        self.certificate_files: list[Path] = [*self.mesh.files] if self.mesh else []


async def serve(names: Sequence[str], home: Home, settings: Settings) -> None:
    """Runs the services until the process is told to stop."""
    stop, services, telemetry = asyncio.Event(), list[Service](), settings.telemetry
    keys = encrypt_home(home, settings, names, log.info)
    data_key_source(home, settings).hide()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as cleanup:
        if telemetry.otlp_url:
            process = names[0] if len(names) == 1 else "core"
            cleanup.callback(tracing.switch_on(process, telemetry.otlp_url, telemetry.trace_ratio))
        if telemetry.listen:
            from housekey.common.telemetry.probes import serving_probes

            # On one machine, authd's process takes the next port.
            offset = int("authd" in names and not settings.cluster.host)
            await cleanup.enter_async_context(
                serving_probes(telemetry.listen, offset, lambda: len(services) == len(names) and not stop.is_set())
            )
        # Callees first, so that they stop last.
        for name in sorted(names, key=SERVICES.index, reverse=True):
            await _start(service := Service(name, home, settings, cleanup, keys))
            services.append(service)
        files = [file for service in services for file in service.certificate_files]
        cleanup.push_async_callback(cancel_and_wait, asyncio.create_task(_stop_when_renewed(files, stop)))
        gc.freeze()  # all that was loaded stays, so no collection need look at it again
        gc.set_threshold(*_COLLECTION_THRESHOLDS)
        gc.enable()
        log.info("%s ready as process %d", ", ".join(names), os.getpid())
        await stop.wait()
        if settings.cluster.host:
            await _drain(services, settings.cluster.drain_seconds)


async def _start(service: Service) -> None:
    service.cleanup.callback(service.database.close)
    service.cleanup.push_async_callback(service.peers.close)
    if service.mesh:
        # A replica holds several sockets for each connection of each sandbox.
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        await wait_for_database(service.database)
    if not service.database.is_postgres:
        create_unless_lost(service.database.file, service.database.keys)
    await asyncio.to_thread(migrate, service.database)
    if service.mesh and service.name != "authd":
        service.jobs.append(ProxyRelay(service.home.socket("proxy"), service.mesh).serve)
    await importlib.import_module(f"housekey.{service.name}.service").start(service)
    if service.name != "gateway":
        add_ErasureServiceServicer_to_server(service.user_deletion, service.server)

    listed = [
        *(f"housekey.v1.{name}" for name in served_by(service.name)),
        health.SERVICE_NAME,
        reflection.SERVICE_NAME,
    ]
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), service.server)
    reflection.enable_server_reflection(listed, service.server, cast(Any, DescriptorsWithMethods()))
    service.server.add_insecure_port(f"unix:{service.home.socket(service.name)}")
    if service.mesh and service.name != "gateway":  # which no service calls
        service.server.add_secure_port(
            f"{service.mesh.own_address or '[::]'}:{GRPC_PORT}", service.mesh.server_credentials()
        )
    await service.server.start()
    service.cleanup.push_async_callback(service.server.stop, 0.2)
    service.cleanup.push_async_callback(cancel_and_wait, *(asyncio.create_task(_keep_up(job)) for job in service.jobs))


async def _drain(services: list[Service], seconds: float) -> None:
    """Calls that outlast this, such as a watch, end as UNAVAILABLE, and their clients go to another replica."""

    async def finish_calls(service: Service) -> None:
        await asyncio.sleep(_ROUTING_SECONDS)
        await service.server.stop(seconds)

    log.info("Stopping, with up to %g s for what is under way", seconds)
    work = [drain() for service in services for drain in service.drains]
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds + _ROUTING_SECONDS):
            await asyncio.gather(*work, *map(finish_calls, services))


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
