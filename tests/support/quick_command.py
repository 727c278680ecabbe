"""Runs the real command line in a fork of a process that has its imports done, which take most of a command's time."""

import multiprocessing
import os
import pkgutil
import sys
import tempfile
import time
from pathlib import Path

from housekey import v1
from housekey.cli import commands

_STREAMS = ("stdin", "stdout", "stderr")
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        *(module.name for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}.")),
        *(module.name for module in pkgutil.iter_modules(v1.__path__, f"{v1.__name__}.")),
        *("housekey.cli.main", "housekey.operations.supervisor.control", "rich.console", "rich.progress"),
        # What `up`, `status`, `backup` and `restore` load as they run.
        *("aiohttp", "nats", "httpx2", "httpcore2", "truststore", "tzlocal", "opa_client", "chardet"),
        *("sqlalchemy.dialects.sqlite", "sqlalchemy.dialects.postgresql", "cryptography.x509"),
    ]
)


def _become_command(arguments, environment, directory, files):
    from housekey.cli.main import main

    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    tempfile.tempdir = None
    os.chdir(directory)
    for number, name in enumerate(_STREAMS):
        os.dup2(os.open(files / name, os.O_RDWR), number)
        setattr(sys, name, os.fdopen(number, "w" if number else "r", encoding="utf-8", closefd=False))
    sys.argv = ["housekey", *arguments]
    main()


def run_command(arguments, environment, directory, stdin):
    """Returns the exit status, standard output and standard error."""
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder)
        for name in _STREAMS:
            (files / name).write_bytes(stdin.encode() if name == "stdin" else b"")
        process = _context.Process(target=_become_command, args=(arguments, environment, directory, files))
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        return process.exitcode, (files / "stdout").read_text(), (files / "stderr").read_text()
