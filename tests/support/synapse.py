"""A real Synapse on loopback, with no federation. It has an environment of its own, since it pins old libraries."""

import fcntl
import hashlib
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from housekey.common.home import cache_folder
from tests.support.mail_servers import reserve_port
from tests.support.stack import eventually

HOST = "matrix.test"
_LOCK = Path(__file__).parents[2] / "requirements" / "synapse.lock"


def synapse_python():
    digest = hashlib.sha256(_LOCK.read_bytes()).hexdigest()[:8]
    folder = cache_folder() / "programs" / f"synapse-{sys.implementation.cache_tag}-{digest}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # The link is dead once the Python that made it has been removed.
        if not all((folder / name).exists() for name in (".complete", "bin/python")):
            shutil.rmtree(folder, ignore_errors=True)
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
            install = ["--python", folder / "bin/python", "install", "--quiet", "--no-deps", "--require-hashes"]
            install.append("--no-compile")  # it loads few of its files
            subprocess.run([sys.executable, "-m", "pip", *install, "-r", _LOCK], check=True)
            (folder / ".complete").touch()
    return folder / "bin/python"


@contextmanager
def running_synapse(folder):
    """Yields its URL. Anyone may register, and nobody is slowed down."""
    with reserve_port() as reserved:
        port = reserved.getsockname()[1]
    plenty = {"per_second": 1000, "burst_count": 1000}
    listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [{"names": ["client"]}]}
    settings = {"server_name": HOST, "report_stats": False, "listeners": [listener], "bcrypt_rounds": 4}
    settings |= {"database": {"name": "sqlite3", "args": {"database": ":memory:"}}, "macaroon_secret_key": "made up"}
    settings |= {"signing_key": f"ed25519 a_test {'A' * 43}", "media_store_path": str(folder / "media")}
    settings |= {"trusted_key_servers": [], "federation_domain_whitelist": [], "presence": {"enabled": False}}
    settings |= {"enable_registration": True, "enable_registration_without_verification": True}
    settings |= {"rc_message": plenty, "rc_registration": plenty, "rc_room_creation": plenty}
    settings |= {"rc_login": {"address": plenty, "account": plenty}, "rc_joins": {"local": plenty}}
    settings |= {"rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), plenty)}
    (file := folder / "homeserver.yaml").write_text(json.dumps(settings))
    command, url = [synapse_python(), "-m", "synapse.app.homeserver", "-c", file], f"http://127.0.0.1:{port}"

    def is_up():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False).is_success

    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            eventually(is_up)
            yield url
        finally:
            server.kill()
