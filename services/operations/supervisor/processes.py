"""Which processes make up a stack, how each is started, and whether it is alive."""

import ctypes
import os
import signal
import socket
import sys
from pathlib import Path

from housekey.common.errors import StateError
from housekey.common.home import DATA_KEY_VARIABLE, SERVICES, SHARED_MODEL_KEY_VARIABLE, VAULT_KEY_VARIABLE, Home

CORE = tuple(service for service in SERVICES if service != "authd")
PROGRAMS = {"opa": "opa", "nats": "nats-server"}
PROCESSES = ("nats", "opa", "authd", "core")
# OPA's heap is so small that Go would collect it during one decision in 25.
TUNING = {"opa": {"GOGC": "800", "GOMEMLIMIT": "256MiB"}}
# glibc would give each thread a heap of its own, whose gaps no other could use.
TUNING |= {process: {"MALLOC_ARENA_MAX": "2"} for process in ("authd", "core")}
_PR_SET_PDEATHSIG = 1
# Services get these and nothing else, so a key in the user's shell never reaches them.
_PASSED_ON = {"PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "DOCKER_HOST"}
_PASSED_ON |= {"SSL_CERT_FILE", "PYENV_ROOT", "PIP_CONFIG_FILE", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"}
_PASSED_ON |= {"NPM_CONFIG_REGISTRY", "npm_config_registry"}
# For fetching the embedding model.
_PASSED_ON |= {"HF_ENDPOINT", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_XET", "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_ETAG_TIMEOUT"}
_PASSED_ON |= {"SSL_CERT_DIR"}
# For a pod's agent service, and for a collector of traces.
_PASSED_ON |= {"KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "OTEL_RESOURCE_ATTRIBUTES"}
_PASSED_ON |= {"OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_CERTIFICATE"}
# What leads to the data key, and for authd also to the vault's.
_FOR_SERVICES = {DATA_KEY_VARIABLE, "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "PYTHON_KEYRING_BACKEND"}
_KEYS = dict.fromkeys(("core", *CORE), _FOR_SERVICES)
_KEYS |= dict.fromkeys(("supervisor", "authd"), _FOR_SERVICES | {VAULT_KEY_VARIABLE, SHARED_MODEL_KEY_VARIABLE})


def service_environment(home: Home, process: str = "supervisor") -> dict[str, str]:
    passed_on = _PASSED_ON | _KEYS.get(process, set())
    is_setting = {name: name.startswith("HOUSEKEY_") and "__" in name for name in os.environ}
    environment = {name: value for name, value in os.environ.items() if name in passed_on or is_setting[name]}
    return environment | {"HOUSEKEY_HOME": str(home.path), "GRPC_VERBOSITY": "NONE", "GRPC_ENABLE_FORK_SUPPORT": "0"}


def python_module(name: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", name, *arguments]


def command_of(home: Home, process: str) -> list[str]:
    if process not in PROGRAMS:
        return python_module("housekey.operations.supervisor.serve", *(CORE if process == "core" else [process]))
    program = str((home.runtime / f"{process}.program").readlink())
    if process == "nats":
        return [
            program,
            "--config",
            str(home.runtime / "nats.conf"),
            "--jetstream",
            "--store_dir",
            str(home.state / "nats"),
        ]
    options = ["--log-level=error", "--log-format=text", "--skip-version-check", "--shutdown-grace-period=1"]
    return [program, "run", "--server", f"--addr=unix://{home.socket('opa')}", *options]


def _pid_file(home: Home, name: str) -> Path | None:
    folder = home.state if name == "supervisor" else home.find_runtime()
    return folder and folder / f"{name}.pid"


def claim(home: Home, name: str) -> None:
    """The lock lasts as long as this process, through an exec, so a stale or reused pid is never believed."""
    file = _pid_file(home, name)
    assert file
    descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        os.lockf(descriptor, os.F_TLOCK, 0)
    except OSError:
        raise StateError(f"{name} is already running for this home; `housekey down` stops it.") from None
    os.set_inheritable(descriptor, name in PROGRAMS)
    os.write(descriptor, f"{os.getpid():<20}".encode())


def pid_of(home: Home, name: str) -> int | None:
    file = _pid_file(home, name)
    try:
        with open(file or "", "r+b") as opened:
            try:
                os.lockf(opened.fileno(), os.F_TEST, 0)
            except OSError:
                return int(opened.read())
    except (OSError, ValueError):
        pass
    return None


def die_with_parent(parent: int, how: signal.Signals) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(how))
    if os.getppid() != parent:
        os._exit(1)


def free_port(wanted: int = 0) -> int:
    try:
        with socket.create_server(("127.0.0.1", wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise StateError(
            f"Port {wanted} cannot be used ({cause}); change or remove bus.port in housekey.toml."
        ) from None
