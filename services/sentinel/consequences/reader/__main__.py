"""The reader's process. It answers one inquiry, and ends."""

import importlib
import resource
import sys
from contextlib import suppress
from typing import Any

from housekey.sentinel.consequences.reader.findings import Findings, UnknownError
from housekey.sentinel.naming.unclear import UnclearError
from housekey.v1 import decisions_pb2 as pb

_CPU_SECONDS, _MEMORY_BYTES = 15, 512 << 20


def _receive() -> pb.WorkOutConsequenceRequest:
    if not (length := sys.stdin.buffer.read(4)):
        sys.exit(1)
    return pb.WorkOutConsequenceRequest.FromString(sys.stdin.buffer.read(int.from_bytes(length)))


def _send(**kind: Any) -> None:
    data = pb.WorkOutConsequenceResponse(**kind).SerializeToString()
    sys.stdout.buffer.write(len(data).to_bytes(4) + data)
    sys.stdout.buffer.flush()


def _look_up(wanted: pb.LookUp) -> pb.LookUpReply:
    _send(look_up=wanted)
    return _receive().reply


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    inquiry = _receive().inquiry
    # Each kind has a module of its name. Only that one is loaded, since their libraries are slow to import.
    module = importlib.import_module(f"{__package__}.{inquiry.kind.replace('-', '_')}")
    try:
        findings = module.work_out(inquiry, _look_up)
    except (UnknownError, UnclearError) as error:
        findings = Findings(unknowns=[f"What it would do is not known, since {error}."])
    except MemoryError:
        sys.exit(1)
    except Exception:  # the libraries raise errors of many kinds on hostile input
        findings = Findings(unknowns=["What it would do is not known, since it, or what it changes, is malformed."])
    _send(worked_out=findings.as_message())


if __name__ == "__main__":
    main()
