"""The messages between the agent service and a program in the browser's sandbox, each after its length."""

import sys

from housekey.v1.browser_pb2 import DriverRequest, DriverResponse


def read_request() -> DriverRequest | None:
    size = sys.stdin.buffer.read(4)
    return DriverRequest.FromString(sys.stdin.buffer.read(int.from_bytes(size))) if size else None


def write_response(response: DriverResponse) -> None:
    message = response.SerializeToString()
    sys.stdout.buffer.write(len(message).to_bytes(4) + message)
    sys.stdout.buffer.flush()
