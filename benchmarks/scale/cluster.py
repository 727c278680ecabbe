"""The services as plain processes, each replica with a home of its own, on one PostgreSQL and one NATS."""

import json
import os
import secrets
import shutil
import subprocess
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import psycopg

from benchmarks.processes import cpu_seconds, megabytes
from benchmarks.scale.outside import HOSTS, MODEL, Outside
from housekey.client import Client
from housekey.common.certificates import as_pem, new_authority, new_server_certificate
from housekey.common.home import SERVICES, SHARED_MODEL_KEY_VARIABLE, VAULT_KEY_VARIABLE, Home
from housekey.common.programs.finding import ensure_program
from housekey.operations.supervisor.processes import TUNING, command_of, python_module, service_environment
from tests.support.servers import free_port, postgres_server
from tests.support.stack import ROOT, as_toml, eventually
from tests.support.world import CONNECTOR

_POSTGRES = ("shared_preload_libraries=pg_stat_statements", "max_connections=400", "shared_buffers=1GB")
_STATEMENTS = """SELECT rolname, query, sum(calls), sum(total_exec_time) FROM pg_stat_statements
    JOIN pg_roles ON pg_roles.oid = userid WHERE rolname <> 'test' GROUP BY 1, 2"""
_ROWS = """SELECT schemaname || '.' || relname, seq_tup_read + coalesce(
    (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes AS i WHERE i.relid = t.relid), 0)
    FROM pg_stat_user_tables AS t"""


@dataclass
class Usage:
    """CPU seconds by process, statements by replica, and the database's milliseconds by statement."""

    cpu: Counter[str]
    statements: Counter[str]
    queries: Counter[str]

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(self.cpu - other.cpu, self.statements - other.statements, self.queries - other.queries)


class Cluster(ExitStack):
    def __init__(self, folder: Path, replicas: int) -> None:
        super().__init__()
        self.folder, self.outside, self.homes = folder, Outside(folder), dict[str, Home]()
        self.vault_key, self.audit_key, self.token = os.urandom(32), os.urandom(32), f"hk_user_{secrets.token_hex(22)}"
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        network = f"127.{secrets.randbelow(200) + 20}.{secrets.randbelow(256)}"
        self.peers = {
            name: [f"{network}.{index * 20 + number + 1}" for number in range(replicas)]
            for index, name in enumerate(SERVICES)
        }

    def open(self) -> None:
        self._url = self.enter_context(postgres_server(*_POSTGRES))()
        self.database = self.enter_context(psycopg.connect(self._url, autocommit=True))
        self.database.execute("CREATE EXTENSION pg_stat_statements; CREATE EXTENSION vector")
        data = Path(parse_qs(urlsplit(self._url).query)["host"][0], "data")
        self._postgres = int((data / "postmaster.pid").read_text().split()[0])
        self.callback(lambda: [shutil.rmtree(home.runtime) for home in self.homes.values()])
        self.callback(self._end, "")
        port = free_port()
        self.bus_url, nats = f"nats://127.0.0.1:{port}", ensure_program("nats-server", print)
        self._spawn("nats", [nats, "-a", "127.0.0.1", "-p", str(port), "-js", "-sd", self.folder / "nats"], {})
        (self.folder / "peers.json").write_text(json.dumps(self.peers))
        (self.folder / "audit.key").write_bytes(self.audit_key)
        (self.folder / "owner.token").write_text(self.token)
        authority = new_authority("Benchmark CA", timedelta(days=1))
        for name in SERVICES:
            certificate, key = new_server_certificate([f"{name}.test"], *authority, is_client_too=True)
            (tls := self.folder / f"{name}-tls").mkdir()
            for file, content in (("ca.crt", authority[0]), ("tls.crt", certificate), ("tls.key", key)):
                (tls / file).write_bytes(as_pem(content))
            for number in range(len(self.peers[name])):
                self._make_home(name, f"{name}{number}")

    def _make_home(self, name: str, replica: str) -> None:
        # A role for each, by which PostgreSQL counts its statements.
        self.database.execute(f"CREATE ROLE {replica} SUPERUSER LOGIN")
        self.homes[replica] = home = Home(self.folder / replica)
        home.create_runtime()
        settings = {
            "database": {"url": self._url.replace("//test@", f"//{replica}@")},
            "bus": {"url": self.bus_url},
            "cluster": {"host": "{service}.test", "tls_folder": str(self.folder / f"{name}-tls")},
            "grpc": {"owner_token_file": str(self.folder / "owner.token")},
            "audit": {"key_file": str(self.folder / "audit.key")},
            "shared_model": {"base_url": f"https://{MODEL}/v1", "name": "unheard-of", "context_tokens": 100_000},
            "packages": {"pip_indexes": [], "npm_indexes": []},
            "sandbox": {"warm_seconds": 0},
            "network": {"ca_files": [str(self.outside.ca_file)]},
            "network.connect_to": {f"{host}:443": self.outside.address for host in HOSTS},
        }
        (home.path / "housekey.toml").write_text(as_toml(settings))
        (home.path / "connectors").mkdir()
        (home.path / "connectors/acme.yaml").write_text(CONNECTOR)
        if name == "sentinel":
            (home.runtime / "opa.program").symlink_to(ensure_program("opa", print))
            self._spawn(replica.replace(name, "opa"), command_of(home, "opa"), TUNING["opa"])

    def start(self) -> None:
        keys = {VAULT_KEY_VARIABLE: self.vault_key.hex(), SHARED_MODEL_KEY_VARIABLE: "made-up-model-key"}
        for name, addresses in self.peers.items():
            for number, address in enumerate(addresses):
                home = self.homes[replica := f"{name}{number}"]
                home.socket(name).unlink(missing_ok=True)
                environment = service_environment(home, name) | (keys if name == "authd" else {})
                command = python_module("benchmarks.scale.replica", name, address, str(self.folder))
                self._spawn(replica, command, environment | {"PYTHONPATH": f"{ROOT}:{ROOT / 'src'}"})
        for replica, home in self.homes.items():
            eventually(lambda: self.require_alive() or home.socket(replica.rstrip("0123456789")).exists(), 600)  # noqa: B023

    def stop(self) -> None:
        self._end(SERVICES)

    def _spawn(self, name: str, command: list, environment: dict[str, str]) -> None:
        with (self.folder / f"{name}.log").open("a") as log:
            self._processes[name] = subprocess.Popen(command, env=environment, stdout=log, stderr=log)

    def _end(self, prefixes: str | tuple[str, ...]) -> None:
        for name in [name for name in self._processes if name.startswith(prefixes)]:
            (process := self._processes.pop(name)).kill()
            process.wait()

    def require_alive(self) -> None:
        for name, process in self._processes.items():
            if process.poll() is not None:
                raise SystemExit(f"{name} has ended:\n{(self.folder / f'{name}.log').read_text()[-2000:]}")

    def client(self, token: str = "", number: int = 0) -> Client:
        return Client.of_home(self.homes[f"gateway{number % len(self.peers['gateway'])}"], token or self.token)

    def ask(self, query: str) -> int:
        return self.database.execute(query).fetchone()[0]

    def usage(self) -> Usage:
        cpu = Counter({name: cpu_seconds(process.pid) for name, process in self._processes.items()})
        cpu["postgres"] = cpu_seconds(self._postgres, with_ended_children=True)
        for pid in Path(f"/proc/{self._postgres}/task/{self._postgres}/children").read_text().split():
            with suppress(OSError):
                cpu["postgres"] += cpu_seconds(int(pid)) * (int(pid) != self.database.info.backend_pid)
        usage = Usage(cpu, Counter(), Counter())
        for replica, query, calls, milliseconds in self.database.execute(_STATEMENTS):
            usage.statements[replica] += int(calls)
            usage.queries[" ".join(query.split())] += milliseconds
        return usage

    def rows_read(self) -> Counter[str]:
        """By table, with its indexes. A connection tells of what it read up to ten seconds late."""
        return Counter({table: int(count) for table, count in self.database.execute(_ROWS)})

    def megabytes(self) -> dict[str, float]:
        return {name: megabytes(process.pid, "Pss") for name, process in self._processes.items()}
