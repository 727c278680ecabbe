"""What happened beside the page, kept for the next result."""

from housekey.agent.browser.driver.limits import MAX_NOTES
from housekey.agent.browser.driver.outline import tokens_in
from housekey.agent.browser.driver.snapshots import page_words

_MAX_TOKENS = 700


class Notes:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._left_out = 0

    def add(self, text: str) -> None:
        if (text := page_words(text, 600)) in self._lines:
            return
        if len(self._lines) < MAX_NOTES and tokens_in("".join([*self._lines, text])) <= _MAX_TOKENS:
            self._lines.append(text)
        else:
            self._left_out += 1

    def withdraw(self, beginning: str) -> None:
        self._lines = [line for line in self._lines if not line.startswith(beginning)]

    def take(self) -> list[str]:
        lines = [*self._lines, *([f"({self._left_out} more notes are left out.)"] if self._left_out else [])]
        self._lines, self._left_out = [], 0
        return lines
