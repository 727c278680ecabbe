"""What vCard and iCalendar have in common."""

import re

_TRAILING_SPACE = re.compile(r"(?<![ \t])[ \t]++(?=\n(?![ \t]++\S))")


def without_trailing_spaces(text: str) -> str:
    """The libraries refuse them. Before a line that continues this one, they are part of the value."""
    return _TRAILING_SPACE.sub("", text)
