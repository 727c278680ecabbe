"""What the form of a text says about its worth as an answer. Only English wording is recognised."""

import re
from enum import IntFlag

from housekey.formats.language.detection import is_foreign

_TIME_WORDS = re.compile(
    r"\b(yesterday|today|tonight|tomorrow|tmrw?|yday|ago|last|next|recently|since|weekend|weeks?|months?|years?|(19|20)\d\d"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|january|february|march|april|june|july|august|september|october|november|december)\b",
    re.IGNORECASE,
)
_FIRST_PERSON = re.compile(r"\b(i|im|ive|me|my|we|our)\b", re.IGNORECASE)
# A capital within a sentence, unless someone is being addressed.
_NAME = re.compile(r"(?<!\bHey)(?<!\bHi)(?<!\b[Tt]hanks)(?<=[a-z]) (?!I\b)[A-Z\"“]")
_ASKS_WHEN = re.compile(r"\W*(when|how long|since when|((in|on) )?(what|which) (year|month|day|date))\b", re.IGNORECASE)


class Trait(IntFlag):
    ASKS = 1
    ENDS_ASKING = 2
    TELLS_OF_SELF = 4
    TELLS_WHEN = 8
    NAMES_SOMETHING = 16
    FOREIGN = 32


def traits_of(text: str) -> int:
    return (
        Trait.ASKS * any(mark in text for mark in "?？؟")
        + Trait.ENDS_ASKING * text.rstrip().endswith(("?", "？", "؟"))
        + Trait.TELLS_OF_SELF * bool(_FIRST_PERSON.search(text))
        + Trait.TELLS_WHEN * bool(_TIME_WORDS.search(text))
        + Trait.NAMES_SOMETHING * bool(_NAME.search(text))
        + Trait.FOREIGN * is_foreign(text)
    )


def asks_when(query: str) -> bool:
    return bool(_ASKS_WHEN.match(query))
