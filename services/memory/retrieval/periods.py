"""The days that a query or a record names: "on 8 May 2023", "in June", "2024-03-01", "last week"."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta

from dateutil.relativedelta import relativedelta

# The first day, and the day after the last.
type Period = tuple[date, date]

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_NAMES.split(), 1) for length in (3, 4, 9)}
_YEAR = r"(?:19|20)\d\d"
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?"
_SPELLED = re.compile(
    rf"\b(?:(in|of|during) )?(?:{_DAY}\.? (?:of )?)?({'|'.join(_MONTHS)})\b\.?(?: {_DAY}\b)?(?:,? ?({_YEAR})\b)?"
)
_NUMERIC = re.compile(rf"\b({_YEAR})(?:[-/.年](\d{{1,2}})(?:[-/.月](\d{{1,2}}))?|\b)")
_DAYS_AWAY = {"the day before yesterday": -2, "yesterday": -1, "yday": -1, "last night": -1, "today": 0, "tonight": 0}
_DAYS_AWAY |= {"tomorrow": 1, "tmrw": 1, "tmr": 1, "the day after tomorrow": 2}
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_WEEKDAY_NUMBERS = {name[:length]: number for number, name in enumerate(_WEEKDAYS.split()) for length in (3, 4, 9)}
_STEPS = {"last": -1, "past": -1, "this": 0, "next": 1}
_COUNTS = {"a": 1, "one": 1, "two": 2, "couple": 2, "three": 3, "few": 3, "four": 4, "five": 5, "six": 6, "ten": 10}
_RELATIVE = re.compile(
    rf"\b(?:({'|'.join(_DAYS_AWAY)})"
    rf"|({'|'.join(_STEPS)}) (weekend|week|month|year|{'|'.join(_WEEKDAY_NUMBERS)})"
    rf"|(\d{{1,2}}|{'|'.join(_COUNTS)}) (?:of )?(day|weekend|week|month|year)s? ago)\b"
)
_MAX_PERIODS = 60


def periods_in(text: str, today: date, years: Iterable[int]) -> list[Period]:
    """A month without a year is that month in each of `years`."""
    text, periods = text.lower(), []
    for year, month, day in list(_spelled(text, list(years))) or _numeric(text):
        with suppress(ValueError):  # such as 31 February
            start = date(year, month or 1, day or 1)
            length = relativedelta(days=1) if day else relativedelta(months=1) if month else relativedelta(years=1)
            periods.append((start, start + length))
    return (periods or list(_relative(text, today)))[:_MAX_PERIODS]


def _spelled(text: str, years: list[int]) -> Iterator[tuple[int, int, int]]:
    for preposition, day_before, month, day_after, year in _SPELLED.findall(text):
        # Alone, "may", "Jan" or "April" is as likely a verb or a name.
        if preposition or day_before or day_after or year:
            for each in [int(year)] if year else years:
                yield each, _MONTHS[month], int(day_before or day_after or 0)


def _numeric(text: str) -> list[tuple[int, int, int]]:
    return [(int(year), int(month or 0), int(day or 0)) for year, month, day in _NUMERIC.findall(text)]


def _relative(text: str, today: date) -> Iterator[Period]:
    for day, which, unit, count, counted in _RELATIVE.findall(text):
        if day:
            yield _away(today, _DAYS_AWAY[day], "day")
        elif counted:
            yield _away(today, -(_COUNTS.get(count) or int(count)), counted)
        elif unit in _WEEKDAY_NUMBERS:
            ahead = (_WEEKDAY_NUMBERS[unit] - today.weekday()) % 7
            yield _away(today, {-1: ahead - 7, 0: ahead, 1: ahead or 7}[_STEPS[which]], "day")
        else:
            yield _away(today, _STEPS[which], unit)


def _away(today: date, steps: int, unit: str) -> Period:
    monday = today - timedelta(today.weekday())
    start, step = {
        "day": (today, relativedelta(days=1)),
        "week": (monday, relativedelta(weeks=1)),
        "weekend": (monday + timedelta(5), relativedelta(weeks=1)),
        "month": (today.replace(day=1), relativedelta(months=1)),
        "year": (today.replace(month=1, day=1), relativedelta(years=1)),
    }[unit]
    start += step * steps
    return start, start + (timedelta(2) if unit == "weekend" else step)


def names_of(period: Period) -> list[str]:
    """Its year as "2023", its month as "202305", or else each of its days as "20230508"."""
    start, end = period
    if (days := (end - start).days) > 7:
        return [f"{start.year:04}" if days > 31 else f"{start.year:04}{start.month:02}"]
    return [(start + timedelta(number)).isoformat().replace("-", "") for number in range(days)]


def names_around(period: Period) -> set[str]:
    """Also the months and the years that it lies in."""
    return {name[:length] for name in names_of(period) for length in (4, 6, 8)}
