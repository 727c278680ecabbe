"""Words that the model must not read, even if a page repeats them: a placeholder, and what the owner typed."""

import re
from urllib.parse import quote, quote_plus

MARK = "(hidden)"
# A shorter one is on any page by chance.
_MIN_CHARACTERS = 4
_MAX_CHARACTERS = 500


class Hidden:
    def __init__(self) -> None:
        self._words = set[str]()
        self._pattern: re.Pattern[str] | None = None

    def add(self, typed: str) -> None:
        if len(words := " ".join(typed.split())[:_MAX_CHARACTERS]) >= _MIN_CHARACTERS:
            self._words |= {words, quote(words, safe=""), quote_plus(words)}
            self._pattern = re.compile("|".join(map(re.escape, sorted(self._words, key=len, reverse=True))), re.I)

    def remove_from(self, text: str) -> str:
        return self._pattern.sub(MARK, text) if self._pattern else text


# One for the process, since all that a page says passes `page_words`.
hidden = Hidden()
