"""What changed on a page, leaving out what changes only because time passes."""

import re
from collections import Counter
from datetime import datetime, timedelta

_CLOCK = re.compile(
    r"(?<![\d:.])(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,9})?)?(?: ?[ap]\.?m\b\.?)?(?![\d:])"
    r"|\b(?:\d{1,4}|an?|a few) ?(?:s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|weeks?|months?|years?) ago\b"
    r"|\bjust now\b|\byesterday\b",
    re.I,
)
_WEEKDAY = r"(?:\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"


def change_between(
    old: list[str], old_time: datetime, new: list[str], new_time: datetime, exact: bool
) -> tuple[list[str], list[str]]:
    """The lines that went and those that came. Their order does not count."""
    removed, added = list((Counter(old) - Counter(new)).elements()), list((Counter(new) - Counter(old)).elements())
    if exact:
        return removed, added
    old_forms, new_forms = _timeless(removed, old_time), _timeless(added, new_time)
    return _unmatched(removed, old_forms, new_forms), _unmatched(added, new_forms, old_forms)


def _unmatched(lines: list[str], forms: list[str], others: list[str]) -> list[str]:
    left = Counter(others)
    unmatched = []
    for line, form in zip(lines, forms, strict=True):
        left[form] -= 1
        if left[form] < 0:
            unmatched.append(line)
    return unmatched


def _timeless(lines: list[str], time: datetime) -> list[str]:
    # The page's zone is not known, so its today may be our yesterday or tomorrow.
    dates = "|".join(_spellings(time + timedelta(days=offset)) for offset in (-1, 0, 1))
    today = re.compile(rf"{_WEEKDAY}(?<!\d)(?:{dates})(?!\d)", re.I)
    return [today.sub("<today>", _CLOCK.sub("<now>", line)) for line in lines]


def _spellings(date: datetime) -> str:
    day, month, year = f"0?{date.day}", f"0?{date.month}", f"(?:{date.year}|{date:%y})"
    name, ordinal = rf"{date:%b}[a-z]{{0,6}}\.?", rf"{day}(?:st|nd|rd|th|\.)?"
    in_words = rf"(?:{ordinal} {name}|{name} {ordinal})(?:,? {date.year})?"
    return rf"{date.year}[-/.]{month}[-/.]{day}|(?:{day}[-/.]{month}|{month}/{day})[-/.]{year}|{in_words}"
