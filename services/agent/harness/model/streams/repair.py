"""What repairing a stream means under any API."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from housekey.agent.harness.model.errors import ModelError
from housekey.agent.harness.model.streams.calls import Call, Calls, Marks

type Event = dict[str, Any]

# Several times what any model writes at once. The journal must be able to store it.
MAX_REPLY_BYTES = 1 << 20
MAX_CALLS = 200
TOO_LARGE = f"The model's reply is past the limit of {MAX_REPLY_BYTES >> 20} MiB or {MAX_CALLS} calls; ask for less."


def fields(value: Any) -> Event:
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Event]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


class Repair(ABC):
    """One reply's. Text passes as it comes. Calls are held back, and passed on whole."""

    def __init__(self) -> None:
        self._calls, self._halves = Calls(), dict[str, str]()
        # Of what the model wrote. While it stands still, the model is silent.
        self.size = 0
        self.has_ended = self.has_failed = False
        # Fields of the reply that the server wants back, and that the library would drop or change.
        self.reasoning: Event = {}

    @abstractmethod
    def feed(self, event: Event) -> Iterator[Event]: ...

    @abstractmethod
    def close(self) -> Iterator[Event]: ...

    def _count(self, value: object) -> None:
        self.size += len(json.dumps(value, ensure_ascii=False).encode(errors="replace")) - 2 if value else 0
        if self.size > MAX_REPLY_BYTES or len(self._calls) > MAX_CALLS:
            raise ModelError(TOO_LARGE)

    def _pass_text(self, holder: Event, key: str) -> None:
        """A piece may end in the middle of an emoji."""
        self._count(text := holder.get(key))
        if isinstance(text, str) and text:
            text = self._halves.pop(key, "") + text
            if "\ud800" <= text[-1] <= "\udbff":
                text, self._halves[key] = text[:-1], text[-1]
            holder[key] = text

    def _hold_call(self, marks: Marks, name: object, arguments: object, is_whole: bool = False) -> Call:
        call = self._calls.add(marks, name, arguments, is_whole)
        self._count(name)
        # The whole mostly repeats pieces that were counted.
        self._count(arguments if not is_whole or len(str(arguments)) > self.size else None)
        return call
