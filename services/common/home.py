"""Where an installation keeps its files and sockets."""

import fcntl
import os
import secrets
import socket
import tempfile
from dataclasses import dataclass
from pathlib import Path

from housekey.common.errors import HousekeyError, StateError

SERVICES = ("gateway", "agent", "scheduler", "memory", "authd", "sentinel")
VAULT_KEY_FILE, VAULT_KEY_VARIABLE = "vault.key", "HOUSEKEY_VAULT_KEY"
SHARED_MODEL_KEY_VARIABLE = "HOUSEKEY_SHARED_MODEL_KEY"
DATA_KEY_FILE, DATA_KEY_VARIABLE = "data.key", "HOUSEKEY_DATA_KEY"
SCHEDULED_BACKUPS = "housekey-????????T??????Z.tar.gz*"
# In the runtime folder. A service leaves it for the supervisor when NATS is connected and stores nothing.
NATS_STUCK_FILE = "nats.stuck"
# The owner of rows that belong to the installation, such as the proxy's CA.
SYSTEM_OWNER = "system"
FIRST_USER = "owner"
# For one user.
MAX_GROUPS = 200
# A socket's path may hold about 100 bytes, and ours add up to 55 to the temporary folder's.
_MAX_TEMPORARY_FOLDER_BYTES = 45


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "housekey"


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def from_environment(cls) -> "Home":
        return cls(Path(os.environ.get("HOUSEKEY_HOME") or "~/.housekey").expanduser().resolve())

    @property
    def state(self) -> Path:
        return self.path / "state"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def owner_token_file(self) -> Path:
        return self.state / "owner.token"

    def locate(self, written: str) -> Path:
        """A path from the settings. A relative one starts at the home."""
        return self.path / Path(written).expanduser()

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            for folder in (self.state, self.logs):
                folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            message = f"Cannot use {self.path} as the home ({error.strerror}); set HOUSEKEY_HOME to another folder."
            raise HousekeyError(message) from None

    def find_runtime(self) -> Path | None:
        """The private folder of sockets and passwords. It lies outside the home, whose path may be too long."""
        link = self.state / "runtime"
        try:
            folder = link.readlink()
            status = folder.lstat()
            # After a reboot someone else may have made a folder of that name, and a copied home keeps its link.
            if status.st_uid == os.getuid() and (folder / "home").readlink() == self.path:
                return folder
        except OSError:
            pass
        return None

    @property
    def runtime(self) -> Path:
        folder = self.find_runtime()
        if folder is None:
            raise StateError("Housekey is not running; start it with `housekey up`.")
        return folder

    def create_runtime(self) -> Path:
        self.create()
        with (self.state / "runtime.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if folder := self.find_runtime():
                return folder
            parent = tempfile.gettempdir()
            if len(os.fsencode(parent)) > _MAX_TEMPORARY_FOLDER_BYTES or not parent.replace("/", "").isalnum():
                parent = "/tmp"
            folder = Path(tempfile.mkdtemp(prefix="housekey-", dir=parent))
            (folder / "home").symlink_to(self.path)
            for name in (*SERVICES, "nats"):
                (folder / f"{name}.password").write_text(secrets.token_hex(24))
            (self.state / "runtime").unlink(missing_ok=True)
            (self.state / "runtime").symlink_to(folder)
            return folder

    def socket(self, name: str) -> Path:
        return self.runtime / f"{name}.sock"

    def password(self, name: str) -> str:
        return (self.runtime / f"{name}.password").read_text()

    def is_up(self) -> bool:
        """Whether the gateway is listening."""
        if (runtime := self.find_runtime()) is None:
            return False
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(runtime / "gateway.sock")) == 0
