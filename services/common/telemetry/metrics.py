"""Prometheus metrics. They do nothing, and their library is not loaded, until `switch_on`."""

from functools import cached_property
from typing import Any

_library: Any = None
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


def switch_on() -> None:
    global _library
    import prometheus_client

    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    _library = prometheus_client


def exposition() -> bytes:
    return bytes(_library.generate_latest())


class _Metric:
    """Labels come from small, fixed sets: never an owner, a host or a user's words."""

    def __init__(self, name: str, meaning: str, *labels: str) -> None:
        self._description = f"housekey_{name}", meaning, labels

    @cached_property
    def _family(self) -> Any:
        options = {"buckets": _SECONDS} if isinstance(self, Seconds) else {}
        return getattr(_library, "Histogram" if options else type(self).__name__)(*self._description, **options)

    def _series(self, labels: tuple[str, ...]) -> Any:
        return self._family.labels(*labels) if labels else self._family


class Counter(_Metric):
    def add(self, *labels: str, amount: float = 1) -> None:
        if _library:
            self._series(labels).inc(amount)


class Gauge(_Metric):
    def set(self, value: float, *labels: str) -> None:
        if _library:
            self._series(labels).set(value)


class Seconds(_Metric):
    def observe(self, seconds: float, *labels: str) -> None:
        if _library:
            self._series(labels).observe(seconds)
