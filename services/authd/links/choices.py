"""How many bits the choice of a given link could tell whoever offered it.

The price is that of naming the link in the shortest of a few ways, so a run that reads a feed from top to bottom pays
little, and one that picks among thousands of links pays for each pick.
"""

from collections.abc import Iterable
from math import log2

_MAX_REMEMBERED = 20_000


class Choices:
    """A link is known here by its digest."""

    def __init__(self) -> None:
        self.begin()

    def begin(self) -> None:
        # The links that the task came with, and the items of a feed that the owner named, each with its place.
        self._listed: dict[str, int] = {}
        self._last_place = -1
        self._followed: set[str] = set()
        self._on_named_pages: set[str] = set()
        self._redirects: set[str] = set()

    def add_listed(self, links: Iterable[str]) -> None:
        for link in links:
            if len(self._listed) < _MAX_REMEMBERED:
                self._listed.setdefault(link, len(self._listed))

    def add_from_named_page(self, links: Iterable[str]) -> None:
        if len(self._on_named_pages) < _MAX_REMEMBERED:
            self._on_named_pages.update(links)

    def add_redirect(self, link: str) -> None:
        """Only of a request that was charged, or a run could pick among redirects for nothing."""
        if len(self._redirects) < _MAX_REMEMBERED:
            self._redirects.add(link)

    def price(self, link: str, offered: int) -> float:
        """Never less than one bit, since a request tells something by being made."""
        groups = (self._listed, self._on_named_pages, self._redirects)
        prices = [log2(max(offered, 2)), *(1 + log2(len(group)) for group in groups if link in group)]
        if link in self._listed and link not in self._followed:
            prices.append(1 + 2 * log2(abs(self._listed[link] - self._last_place)))
        return min(prices)

    def note_charged(self, link: str) -> None:
        self._redirects.discard(link)
        if link in self._listed:
            self._last_place = self._listed[link]
            self._followed.add(link)
