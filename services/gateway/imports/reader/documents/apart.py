"""Reads one file in a child process, so that a file which crashes a library, or never ends, costs only itself."""

import json
import os
import resource
import signal
from collections.abc import Callable, Iterable

from housekey.common.errors import FileError
from housekey.gateway.imports.reader.parts import Part

SECONDS = 300
_MAX_TEXT_MIB = 128
_TOO_MUCH = "takes too much time or memory to read, or is damaged"


def apart(read: Callable[[], Iterable[Part]], may_open_files: bool = True) -> list[Part]:
    ours, theirs = os.pipe()
    if not (child := os.fork()):
        try:
            _answer(read, theirs, may_open_files)
        finally:
            os._exit(0)
    os.close(theirs)
    with open(ours, "rb") as pipe:
        said = pipe.read(_MAX_TEXT_MIB << 20)
    os.waitpid(child, 0)
    try:
        answer = json.loads(said)
    except ValueError:
        answer = f"holds more than {_MAX_TEXT_MIB} MiB of text" if len(said) == _MAX_TEXT_MIB << 20 else _TOO_MUCH
    if isinstance(answer, str):
        raise FileError("", 0, answer)
    return [Part(*each) for each in answer]


def _answer(read: Callable[[], Iterable[Part]], descriptor: int, may_open_files: bool) -> None:
    # It keeps neither the line to the gateway nor another file of the source.
    os.dup2(descriptor, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.closerange(3, 1 << 12)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(SECONDS)
    if not may_open_files:  # nor sockets
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
        resource.setrlimit(resource.RLIMIT_NPROC, (0, 0))
    answer: list[Part] | str
    try:
        answer = list(read())
    except FileError as error:
        answer = error.message
    except MemoryError:
        answer = _TOO_MUCH
    except Exception:  # a parser raises errors of many kinds, and their messages may quote the file
        answer = "is damaged, or is not what its name says"
    with open(1, "wb", closefd=False) as pipe:
        pipe.write(json.dumps(answer, ensure_ascii=False).encode(errors="surrogatepass"))
