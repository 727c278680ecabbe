"""What reflection describes."""

from typing import Any

from google.protobuf import descriptor_pool


class DescriptorsWithMethods:
    """Protobuf's own pool finds a service by its name, but not a method."""

    def __getattr__(self, name: str) -> Any:
        return getattr(descriptor_pool.Default(), name)

    def FindFileContainingSymbol(self, symbol: str) -> Any:
        pool = descriptor_pool.Default()
        try:
            return pool.FindFileContainingSymbol(symbol)
        except KeyError:
            return pool.FindMethodByName(symbol).containing_service.file
