"""The real programs that some tests need besides Housekey's own."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import boto3
import docker
import httpx
import psycopg
import pytest

from tests.support.stack import eventually

TESTBED_IMAGE = "localhost/python:3.13"
NOBODY = 65534


@dataclass(frozen=True)
class Engine:
    host: str
    base_image: str

    @property
    def api(self):
        return docker.APIClient(self.host, version="auto")


def find_engine():
    """Only an engine that DOCKER_HOST names, so that the tests never use one of this machine's unasked."""
    if not (host := os.environ.get("DOCKER_HOST")):
        return None
    has_testbed_image = docker.APIClient(host, version="auto").images(TESTBED_IMAGE)
    return Engine(host, TESTBED_IMAGE if has_testbed_image else "python:3.13-slim")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _find_initdb():
    """One with pgvector, if there is one."""
    folders = [*os.get_exec_path(), *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]
    found = [Path(initdb).resolve() for folder in folders if (initdb := shutil.which("initdb", path=folder))]
    return max(found, key=lambda initdb: any(initdb.parents[1].glob("lib/**/vector.so")), default=None)


def with_pgvector(url):
    """The memory service needs it, and so does a whole stack."""
    with psycopg.connect(url) as connection:
        if not connection.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'").fetchone():
            pytest.skip("needs PostgreSQL with pgvector: put its initdb on PATH")
    return url


@contextmanager
def postgres_server(*settings):
    """Starts a server on a Unix socket, and yields a function that returns the URL of a new database."""
    if not (initdb := _find_initdb()):
        pytest.skip("needs PostgreSQL: initdb is not installed")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        options = {"cwd": folder, "env": {}, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.getuid() == 0:  # PostgreSQL refuses root
            os.chown(folder, NOBODY, NOBODY)
            options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        subprocess.run([initdb, "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "-N"], check=True, **options)
        command = [Path(initdb).with_name("postgres"), "-D", "data", "-k", folder, "-h", "", "-F"]
        command += [f"--{each}" for each in settings]
        with subprocess.Popen(command, **options) as server:

            def connect():
                try:
                    return psycopg.connect(host=folder, user="test", dbname="postgres", autocommit=True)
                except psycopg.OperationalError:
                    return None

            def new_database():
                name = f"test_{secrets.token_hex(4)}"
                with eventually(connect) as connection:
                    connection.execute(f"CREATE DATABASE {name}")
                return f"postgresql://test@/{name}?host={folder}"

            try:
                yield new_database
            finally:
                server.send_signal(2)


@dataclass(frozen=True)
class S3:
    url: str
    key_id: str
    secret: str

    @cached_property
    def client(self):
        keys = {"aws_access_key_id": self.key_id, "aws_secret_access_key": self.secret}
        return boto3.client("s3", "us-east-1", endpoint_url=self.url, **keys)

    def new_bucket(self):
        """Returns the settings for it."""
        self.client.create_bucket(Bucket=(name := f"test-{secrets.token_hex(4)}"))
        return {"s3_bucket": name, "s3_url": self.url, "s3_key_id": self.key_id, "s3_secret": self.secret}

    def keys_in(self, settings):
        return [each["Key"] for each in self.client.list_objects_v2(Bucket=settings["s3_bucket"]).get("Contents", [])]


@contextmanager
def s3_server(folder):
    if not (minio := shutil.which("minio")):
        pytest.skip("needs an S3 server: install minio-server from conda-forge")
    address, user, password = f"127.0.0.1:{free_port()}", "made-up-user", secrets.token_hex(12)
    environment = {"HOME": str(folder), "MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password}
    environment |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CI_CD": "on"}
    command = [minio, "server", "--quiet", "--address", address, folder / "data"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:

        def is_ready():
            with suppress(httpx.TransportError):
                return httpx.get(f"http://{address}/minio/health/cluster", trust_env=False).is_success

        try:
            eventually(is_ready)
            yield S3(f"http://{address}", user, password)
        finally:
            server.kill()
