"""Libraries that few need, fetched into the cache on first use, as a lock file in `deploy/docker` names them."""

import hashlib
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from housekey.agent.sandboxes.docker_image import recipe_folder
from housekey.common.errors import StateError
from housekey.common.home import cache_folder

_FETCH_SECONDS = 900


def libraries_folder(kind: str, title: str) -> Path:
    digest = hashlib.sha256((recipe_folder() / f"{kind}.lock").read_bytes()).hexdigest()[:8]
    return cache_folder() / "programs" / f"{title.lower()}-{sys.implementation.cache_tag}-{digest}"


def fetch_libraries(kind: str, title: str, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        fetched, lock = Path(temporary, "libraries"), recipe_folder() / f"{kind}.lock"
        install = [sys.executable, "-P", "-m", "pip", "install", "--quiet", "--no-deps", "--require-hashes"]
        install += ["--disable-pip-version-check", "--target", str(fetched), "-r", str(lock)]
        try:
            # The sandbox may be another user.
            subprocess.run(install, capture_output=True, text=True, check=True, timeout=_FETCH_SECONDS, umask=0o022)
        except subprocess.TimeoutExpired:
            raise StateError(f"{title} could not be fetched in {_FETCH_SECONDS} seconds.") from None
        except subprocess.CalledProcessError as error:
            cause = error.stderr.strip().rpartition("\n")[2][:200]
            raise StateError(f"{title} could not be fetched ({cause}).") from None
        with suppress(OSError):  # another sandbox's start was quicker
            fetched.rename(folder)
