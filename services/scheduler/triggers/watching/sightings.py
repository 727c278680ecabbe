"""What one poll found."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Item:
    # What it is known by from poll to poll.
    key: str
    payload: dict[str, Any]
    # A routine may have made it.
    is_own: bool = False


@dataclass(frozen=True)
class Sighting:
    # Oldest first.
    items: list[Item] = field(default_factory=list)
    # Of a page.
    lines: list[str] = field(default_factory=list)
    # More keys to be known at the next poll.
    marks: list[str] = field(default_factory=list)
