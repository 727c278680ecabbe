"""A small disk of the soak's own, and how it is filled."""

import errno
import os
from contextlib import contextmanager

from tests.support.at_rest import stored

# The store of files leaves 512 MiB of it free.
SIZE = 768 << 20


def confined(bwrap, disk):
    """A command's prefix. The tmpfs, a network of only loopback and every process vanish with that command."""
    namespaces = ["--unshare-pid", "--unshare-net", "--die-with-parent"]
    return [
        str(bwrap),
        *namespaces,
        "--dev-bind",
        "/",
        "/",
        "--proc",
        "/proc",
        "--size",
        str(SIZE),
        "--tmpfs",
        str(disk),
    ]


def shorten_log(home, service):
    """SQLite reuses its log, and would not notice a full disk until it had reached that file's end."""
    with stored(home, service) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


@contextmanager
def full(disk):
    """Yields a function that takes whatever has been freed since."""
    status = os.statvfs(disk)
    if not disk.is_mount() or status.f_blocks * status.f_frsize != SIZE:
        raise ValueError(f"{disk} is not the soak's own disk, so it is not filled.")

    def top_up():
        try:
            while True:
                ballast.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise

    try:
        with (disk / "ballast").open("wb", buffering=0) as ballast:
            top_up()
            yield top_up
    finally:
        (disk / "ballast").unlink()
