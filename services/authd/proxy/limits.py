"""What one run may use of authd, so that it cannot starve the others. docs/reference/proxy.md lists the limits."""

import time

MAX_CONNECTIONS = 512
MAX_OPEN_REQUESTS = 1024
MAX_HEADER_BYTES = 64 << 10
MAX_TARGET_BYTES = 32 << 10
MAX_INSPECTED_BODY_BYTES = 48 << 20
MAX_INSPECTED_BYTES_PER_RUN = 128 << 20
# A history just short of its summary has about half of this.
USUAL_MODEL_BODY_BYTES = 1 << 20
MAX_WEBSOCKET_MESSAGE_BYTES = 16 << 20
MAX_HOSTS_PER_ACT, MAX_SUBMITS_PER_ACT = 300, 20
_BURST_SECONDS = 2


class Budget:
    def __init__(self, size: int) -> None:
        self._left = size

    def take(self, amount: int) -> bool:
        if amount > self._left:
            return False
        self._left -= amount
        return True

    def give_back(self, amount: int) -> None:
        self._left += amount


class RunUsage:
    def __init__(self, requests_per_second: int, spooled_bytes: int) -> None:
        self.open_requests = Budget(MAX_OPEN_REQUESTS)
        self.upstream_connections = Budget(MAX_OPEN_REQUESTS)
        self.inspected_bytes = Budget(MAX_INSPECTED_BYTES_PER_RUN)
        self.spooled_bytes = Budget(spooled_bytes)
        self.model_bodies_in_memory = Budget(2)
        self.rate = requests_per_second
        self._tokens, self._counted_at = float(self.rate * _BURST_SECONDS), time.monotonic()

    def take_request(self) -> bool:
        moment = time.monotonic()
        self._tokens = min(self._tokens + (moment - self._counted_at) * self.rate, self.rate * _BURST_SECONDS)
        self._counted_at = moment
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True
