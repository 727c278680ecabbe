"""Mutual TLS between the services of a cluster. A certificate's name says which service holds it."""

import asyncio
import socket
import ssl
from collections.abc import Iterable
from pathlib import Path

import grpc

from housekey.common.errors import StateError
from housekey.common.home import SERVICES
from housekey.common.settings import Cluster

GRPC_PORT, PROXY_PORT, SANDBOX_PORT, CANARY_PORT = 7443, 7444, 7445, 7446
# Every replica of a peer gets a share of the calls, and one that stops answering is dropped within seconds.
_CLIENT_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.keepalive_time_ms", 5000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
]


class Mesh:
    # Where this replica listens for its peers. Empty means on all of its addresses.
    own_address = ""

    def __init__(self, settings: Cluster) -> None:
        self._host, folder = settings.host, Path(settings.tls_folder)
        self.files = folder / "ca.crt", folder / "tls.key", folder / "tls.crt"
        try:
            self.authority, self._key, self._certificate = (file.read_bytes() for file in self.files)
        except OSError as error:
            raise StateError(
                f"This service's certificate cannot be read ({error.strerror}: {error.filename})."
            ) from None

    def host_of(self, service: str) -> str:
        return self._host.replace("{service}", service)

    def service_named(self, names: Iterable[str]) -> str:
        """The service that a verified certificate with these names belongs to, or "" unless there is just one."""
        found = [service for name in set(names) for service in SERVICES if self.host_of(service) == name]
        return found[0] if len(found) == 1 else ""

    async def replicas_of(self, service: str) -> list[str]:
        found = await asyncio.get_running_loop().getaddrinfo(f"{self.host_of(service)}.", None, type=socket.SOCK_STREAM)
        return sorted({str(each[4][0]) for each in found})

    def target_of(self, service: str) -> str:
        return f"dns:///{self.host_of(service)}:{GRPC_PORT}"

    def to(self, service: str, options: list[tuple[str, int | str]], replica: str = "") -> grpc.aio.Channel:
        credentials = grpc.ssl_channel_credentials(self.authority, self._key, self._certificate)
        target = self.target_of(service)
        if replica:
            target = f"{f'[{replica}]' if ':' in replica else replica}:{GRPC_PORT}"
            options = [*options, ("grpc.default_authority", self.host_of(service))]
        return grpc.aio.secure_channel(target, credentials, [*options, *_CLIENT_OPTIONS])

    def server_credentials(self) -> grpc.ServerCredentials:
        return grpc.ssl_server_credentials([(self._key, self._certificate)], self.authority, require_client_auth=True)

    def context(self, purpose: ssl.Purpose) -> ssl.SSLContext:
        """For streams other than gRPC. Either side must show a certificate."""
        context = ssl.create_default_context(purpose, cadata=self.authority.decode())
        context.minimum_version, context.verify_mode = ssl.TLSVersion.TLSv1_3, ssl.CERT_REQUIRED
        context.load_cert_chain(self.files[2], self.files[1])
        return context
