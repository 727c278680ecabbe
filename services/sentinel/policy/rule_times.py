"""A rule's `days` and `hours`, as the Rego reads them."""

import re
from collections.abc import Iterable, Iterator

from housekey.common.errors import HousekeyError

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_DAY_MINUTES = 24 * 60


def _ranges(written: Iterable[str]) -> Iterator[list[str]]:
    parts = (" ".join(part.split()) for each in written for part in each.split(","))
    return (re.split(r" ?[-–—] ?| to ", part) for part in parts)


def _day(word: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(word) > 2 and day.lower().startswith(word.lower()):
            return number
    raise HousekeyError(f"{word[:50]!r} is not a day; write days like mon-fri or [sat, sun]")


def read_days(written: Iterable[str]) -> list[str]:
    days = set[int]()
    for ends in _ranges(written):
        first, last = _day(ends[0]), _day("-".join(ends[1:]) if ends[1:] else ends[0])
        days |= {(first + step) % 7 for step in range((last - first) % 7 + 1)}
    return [_DAYS[number] for number in sorted(days)]


def read_hours(written: Iterable[str]) -> list[tuple[int, int]]:
    """Minutes since midnight, from the first up to the second. A span past midnight becomes two."""
    spans = []
    for ends in _ranges(written):
        found = [re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])|24:00", end) for end in ends]
        minutes = [60 * int(each[1]) + int(each[2]) if each[1] else _DAY_MINUTES for each in found if each]
        if len(ends) != 2 or len(set(minutes)) != 2:
            raise HousekeyError(f"{'-'.join(ends)[:50]!r} is not a span of the day; write hours like 09:00-17:30")
        start, end = minutes
        spans += [(start, end)] if start < end else [(start, _DAY_MINUTES), (0, end)]
    return spans
