"""The folders in which a backup or a restore works. They hold keys, and text that may have been forgotten since."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from housekey.common.home import Home

_LOCK_FILE = "scratch.lock"


@contextmanager
def scratch_folder(home: Home, purpose: Literal["backup", "restore"]) -> Iterator[Path]:
    remove_leftovers(home)
    with (home.state / _LOCK_FILE).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        with tempfile.TemporaryDirectory(dir=home.state, prefix=f".{purpose}-") as folder:
            yield Path(folder)


def remove_leftovers(home: Home) -> None:
    """Those of a process that was killed. While any is in use, they wait for the next time."""
    if folders := [*home.state.glob(".backup-*"), *home.state.glob(".restore-*")]:
        with (home.state / _LOCK_FILE).open("w") as lock, suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for folder in folders:
                shutil.rmtree(folder, ignore_errors=True)
