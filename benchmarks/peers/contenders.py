"""The three proxies. Each gives a way to run a shell script through it, with a placeholder in ACME_TOKEN."""

import json
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from benchmarks.environments import python_with
from housekey.common.programs.finding import ensure_program
from tests.support.stack import Stack, clean_environment, eventually
from tests.support.world import CONNECTOR

PEER = "keys-on-the-wire==1.1.1"
_PLACEHOLDER = "made-up-PLACEHOLDER-for-the-benchmark"


@dataclass(frozen=True)
class Origin:
    port: int
    ca_file: Path
    token: str


@dataclass(frozen=True)
class Contender:
    name: str
    shell: Callable[[str], str]
    # Those whose CPU time counts.
    processes: dict[str, int]


@contextmanager
def housekey(folder: Path, origin: Origin) -> Iterator[Contender]:
    programs = {name: ensure_program(name, print) for name in ("opa", "nats-server", "bwrap")}
    address = f"localhost:{origin.port}"
    settings = {"network": {"ca_files": [str(origin.ca_file)]}}
    stack = Stack(folder, programs, settings | {"network.connect_to": {address: f"127.0.0.1:{origin.port}"}})
    connector = CONNECTOR.replace("api.acme.test, git.acme.test", json.dumps(address))
    stack.write("connectors/acme.yaml", connector.replace("POST /messages", "POST /items/*"))
    stack.write("rules.yaml", f"rules: [{{action: acme.send, targets: ['{address}/*'], mode: allow}}]")
    try:
        stack.ok("connect", "acme", "--token-stdin", stdin=origin.token)
        yield Contender("Housekey", stack.shell, {name: stack.pid(name) for name in ("authd", "sentinel", "opa")})
        print(stack.ok("audit", "verify"), end="")
    finally:
        stack.down()


def stock(folder: Path, origin: Origin) -> AbstractContextManager[Contender]:
    addon = Path(__file__).with_name("swap_only.py")
    return _mitmdump("stock", [Path(sys.executable).with_name("mitmdump"), "-s", addon], folder, origin)


def keys_on_the_wire(folder: Path, origin: Origin) -> AbstractContextManager[Contender]:
    secret = {"placeholder": _PLACEHOLDER, "bindings": [{"host": "localhost"}]}
    secret["inject"] = {"header": "Authorization", "format": "Bearer {ACME}"}
    settings = {"secrets": {"ACME": secret}, "binding_source": "file", "audit": {"path": str(folder / "audit.jsonl")}}
    settings["backend"] = {"type": "static", "config": {"type": "static", "path": str(folder / "secrets.yaml")}}
    for name, content in (("bindings", settings), ("secrets", {"secrets": {"ACME": origin.token}})):
        (folder / f"{name}.yaml").touch(0o600)
        (folder / f"{name}.yaml").write_text(json.dumps(content))
    python = python_with(PEER, f"mitmproxy=={version('mitmproxy')}")
    command = [python, "-m", "kow", "--set", f"kow_config={folder}/bindings.yaml"]
    return _mitmdump("keys-on-the-wire", command, folder, origin)


@contextmanager
def _mitmdump(name: str, command: list[str | Path], folder: Path, origin: Origin) -> Iterator[Contender]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = {"confdir": folder / "mitmproxy", "ssl_verify_upstream_trusted_ca": origin.ca_file}
    options["stream_large_bodies"] = "1m"
    command += ["--quiet", "--listen-host", "127.0.0.1", "--listen-port", str(port)]
    command += [f"--set={key}={value}" for key, value in options.items()]
    environment = clean_environment(folder)
    client = environment | {"ACME_TOKEN": _PLACEHOLDER, "HTTPS_PROXY": f"http://127.0.0.1:{port}"}
    client["CURL_CA_BUNDLE"] = str(folder / "mitmproxy/mitmproxy-ca-cert.pem")

    def shell(script: str) -> str:
        return subprocess.run(["bash", "-c", script], env=client, check=True, stdout=subprocess.PIPE, text=True).stdout

    def is_listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env=environment | {"PLACEHOLDER": _PLACEHOLDER, "TOKEN": origin.token}) as process:
        try:
            eventually(is_listening)
            yield Contender(name, shell, {"proxy": process.pid})
        finally:
            process.kill()
