"""Sets up the demo's throwaway home and practice servers, and takes them away again."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from housekey.cli.demo import inbox, scripted_model
from housekey.cli.demo.local_server import LocalServer, Reply, practice_tls
from housekey.cli.gateway import Gateway
from housekey.cli.output import note
from housekey.cli.stack import control
from housekey.cli.stack.processes import python_module, service_environment
from housekey.common.errors import HousekeyError, StateError
from housekey.common.home import Home
from housekey.common.settings import FILE, ca_files, load_settings
from housekey.v1.connections_pb2 import SetModelRequest
from housekey.v1.vocabulary_pb2 import MODEL_API_CHAT, Model


@dataclass(frozen=True)
class Stage:
    home: Home
    gateway: Gateway
    inbox: inbox.Inbox
    thief: LocalServer


@contextmanager
def set_stage(real_model: bool, sandbox: str) -> Iterator[Stage]:
    if sandbox not in ("", "docker", "bubblewrap"):
        raise HousekeyError(f"The sandbox must be docker or bubblewrap, not {sandbox!r}.")
    users_home = Home.from_environment()
    users_settings = load_settings(users_home)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as cleanup:
        home = Home(Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="housekey-demo-"))).resolve())
        home.create()
        if real_model:
            _copy_model(users_home, home)
        # These could point the demo at the user's own database or port.
        for name in [name for name in os.environ if name.startswith("HOUSEKEY_") and "__" in name]:
            del os.environ[name]

        tls, mailbox = practice_tls([inbox.HOST, inbox.THIEF_HOST], home.path / "practice-ca.pem"), inbox.Inbox()
        servers = {
            inbox.HOST: LocalServer(mailbox.answer, tls),
            inbox.THIEF_HOST: LocalServer(lambda request: Reply(), tls),
        }
        addresses = {f"{host}:443": cleanup.enter_context(server).address for host, server in servers.items()}
        tables: dict[str, Mapping[str, object]] = {
            "sandbox": users_settings.sandbox.model_dump() | ({"backend": sandbox} if sandbox else {}),
            "packages": {"pip_indexes": [], "npm_indexes": []},
            "memory": {"embedding_model": ""},  # a demo should not wait for a download
            "network": {"ca_files": ["practice-ca.pem", *map(str, ca_files(users_home, users_settings))]},
            "network.connect_to": users_settings.network.connect_to | addresses,
        }
        (home.path / FILE).write_text("".join(_as_toml(name, table) for name, table in tables.items()))
        (home.path / "connectors").mkdir()
        (home.path / "connectors" / "inbox.yaml").write_text(inbox.CONNECTOR)

        cleanup.callback(control.stop, home)
        control.start(home, note, detach=False)
        gateway = Gateway.of_home(home)
        if not real_model:
            server = cleanup.enter_context(LocalServer(scripted_model.answer))
            model = Model(api=MODEL_API_CHAT, base_url=f"http://{server.address}/v1", name="scripted")
            gateway.connections.SetModel(SetModelRequest(model=model))
        yield Stage(home, gateway, mailbox, servers[inbox.THIEF_HOST])


def _as_toml(name: str, table: Mapping[str, object]) -> str:
    return f"[{name}]\n" + "".join(
        f"{json.dumps(key)} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in table.items()
    )


def _copy_model(source: Home, destination: Home) -> None:
    command = python_module("housekey.authd.copy_model", str(source.path), str(destination.path))
    copied = subprocess.run(command, env=service_environment(source), capture_output=True, text=True)
    if copied.returncode:
        raise StateError(copied.stderr.strip().rpartition("\n")[2])
