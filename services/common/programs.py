"""Finds the programs that Housekey runs: on PATH, else in the user's cache, where they are fetched to."""

import asyncio
import fcntl
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from housekey.common.downloads import install_conda_package, unpack_debian_package
from housekey.common.errors import StateError
from housekey.common.home import cache_folder

_CONDA_SPECS = {"opa": "opa>=1.4,<2", "bwrap": "bubblewrap>=0.8", "llama-server": "llama.cpp"}
_PLACE_IN_PACKAGE = {"opa": "bin/opa", "bwrap": "bin/bwrap", "nats-server": "usr/sbin/nats-server"}
_PLACE_IN_PACKAGE |= {"llama-server": "bin/llama-server"}


def find_program(name: str) -> Path | None:
    if on_path := shutil.which(name):
        return Path(on_path)
    folder = cache_folder() / "programs" / name
    fetched = folder / _PLACE_IN_PACKAGE[name]
    return fetched if (folder / ".complete").exists() and fetched.exists() else None


def require_program(name: str) -> Path:
    if found := find_program(name):
        return found
    raise StateError(f"{name} is missing; install it with: {install_command(name)}")


def ensure_program(name: str, say: Callable[[str], None]) -> Path:
    if found := find_program(name):
        return found
    say(f"Fetching {name}, once")
    folder = cache_folder() / "programs" / name
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not find_program(name):
                _fetch(name, folder)
    except Exception as error:  # rattler's errors share no base class
        output = error.stderr if isinstance(error, subprocess.CalledProcessError) else str(error)
        cause = output.strip().partition("\n")[0][:160]
        message = f"{name} is missing and could not be fetched ({cause}); install it with: {install_command(name)}"
        raise StateError(message) from None
    return require_program(name)


def _fetch(name: str, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if name in _CONDA_SPECS:
        asyncio.run(install_conda_package(_CONDA_SPECS[name], folder))
    elif shutil.which("apt-get"):
        unpack_debian_package(name, folder)
    else:
        raise StateError("this machine has no apt")
    (folder / ".complete").touch()


def install_command(name: str) -> str:
    package = {"bwrap": "bubblewrap", "llama-server": "llama.cpp"}.get(name, name)
    if sys.platform == "darwin":
        return f"brew install {package}"
    if name in ("opa", "llama-server"):
        return f"conda install -c conda-forge {package}"
    managers = {"apt-get": "apt-get install", "dnf": "dnf install", "pacman": "pacman -S", "apk": "apk add"}
    found = next((command for program, command in managers.items() if shutil.which(program)), "apt-get install")
    return f"sudo {found} {package}"
