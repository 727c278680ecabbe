"""The objects of a JSON array that is too large to hold, one at a time."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from housekey.common.errors import FileError

MAX_OBJECT_MIB = 24
_CHUNK = 1 << 20
# So near the end of what has been read, a value may only seem to be faulty, or to be whole.
_MARGIN = 16
# It reads a whole object in C, and accepts the half of an emoji that a chat which was cut short may hold.
_DECODER = json.JSONDecoder(strict=False)
_SIGN = re.compile(r"[^\s,:\x1a\ufeff]")
_STRUCTURE = re.compile(r'\\.?|["\[\]{}]', re.DOTALL)


class _Window:
    """The part of the text that is in memory."""

    def __init__(self, read: Callable[[int], str]) -> None:
        self._read, self._text, self.at = read, "", 0

    def _widen(self) -> bool:
        more = self._read(max(len(self._text) - self.at, _CHUNK))
        self._text, self.at = self._text[self.at :] + more, 0
        return bool(more)

    def sign(self) -> str:
        """The next one that is no separator. Empty at the end."""
        while not (found := _SIGN.search(self._text, self.at)):
            self.at = len(self._text)
            if not self._widen():
                return ""
        self.at = found.start()
        return found[0]

    def enter(self, sign: str) -> bool:
        """Steps past that sign, if it is next."""
        is_next = self.sign() == sign
        self.at += is_next
        return is_next

    def value(self) -> Any:
        """None for one past the limits."""
        self.sign()
        has_more = True
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self.at)
                if end + _MARGIN < len(self._text) or not has_more:
                    size, self.at = end - self.at, end
                    return value if size <= MAX_OBJECT_MIB << 20 else None
            except RecursionError:
                break
            except json.JSONDecodeError as error:
                is_at_end = error.pos + _MARGIN >= len(self._text) or error.msg.startswith("Unterminated")
                if not (is_at_end and has_more):
                    raise
            if len(self._text) - self.at > MAX_OBJECT_MIB << 20:
                break
            has_more = self._widen()
        self._pass_over()
        return None

    def _pass_over(self) -> None:
        depth, is_quoted = 0, False
        while True:
            end = len(self._text)
            for found in _STRUCTURE.finditer(self._text, self.at):
                if (sign := found[0]) == "\\":  # what it escapes is yet to be read
                    end = found.start()
                is_quoted ^= sign == '"'
                if not is_quoted and not (depth := depth + (sign in "[{") - (sign in "]}")):
                    self.at = found.end()
                    return
            self.at = end
            if not self._widen():
                raise ValueError

    def elements(self) -> Iterator[Any]:
        while not self.enter("]"):
            yield self.value()


def objects_in(read: Callable[[int], str], name: str, wrapper: str) -> Iterator[Any]:
    """None stands for one past the limits. They may also stand in no array, or in one under the key `wrapper`."""
    window, has_begun = _Window(read), False
    try:
        while sign := window.sign():
            if sign not in "[{":
                raise ValueError
            has_begun = True
            if window.enter("["):
                yield from window.elements()
                continue
            members, is_wrapper = {}, not window.enter("{")
            while not window.enter("}"):
                if (key := str(window.value())) == wrapper and window.enter("["):
                    is_wrapper = True
                    yield from window.elements()
                else:
                    members[key] = window.value()
            yield from () if is_wrapper else [members]
    except ValueError:
        cause = "It is cut off or damaged; what stands before that is read." if has_begun else "It is not JSON."
        raise FileError(name, 0, cause) from None
