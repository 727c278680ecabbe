"""Puts tool calls together, however a server splits, repeats or omits their parts."""

import json
from dataclasses import dataclass, field
from typing import Any

from housekey.common.json_values import parsed

# What a piece says of the call that it belongs to, such as its index and its id. Servers omit and reuse any of them.
type Marks = dict[str, Any]

NO_NAME = "unnamed"


def object_in(text: str) -> dict[str, Any] | None:
    return found if isinstance(found := parsed(text), dict) else None


@dataclass
class Call:
    marks: Marks
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    # The server's other fields, such as a signature.
    extra: dict[str, Any] = field(default_factory=dict)
    is_taken: bool = False

    @property
    def arguments(self) -> str:
        """The pieces joined, unless that is no JSON and another reading of them is."""
        joined = "".join(self.pieces)
        if object_in(joined) is not None or len(self.pieces) < 2:
            return joined
        # Some servers open or close with an empty object.
        real = list(self.pieces)
        for end in (0, -1):
            if len(real) > 1 and real[end].strip() == "{}":
                del real[end]
        *earlier, last = real
        readings = ["".join(real)]
        # Some end with the whole again, and some send all that there is so far in each piece.
        if earlier and (object_in("".join(earlier)) == object_in(last) or last.startswith(earlier[-1])):
            readings.append(last)
        return next((each for each in readings if object_in(each) is not None), joined)

    @property
    def is_complete(self) -> bool:
        return bool(self.pieces) and self.pieces[-1].rstrip()[-1:] in ("}", "") and bool(object_in(self.arguments))

    def differs_from(self, marks: Marks) -> bool:
        return any(self.marks.get(key, value) != value for key, value in marks.items())

    def repeats(self, earlier: "Call") -> bool:
        has_ids = "id" in self.marks and "id" in earlier.marks
        is_same = self.marks["id"] == earlier.marks["id"] if has_ids else not earlier.differs_from(self.marks)
        is_bare = not self.pieces or (not self._value and not earlier.differs_from(self.marks))
        return is_same and self.name == earlier.name and (is_bare or self._value == earlier._value)

    @property
    def _value(self) -> object:
        return object_in(self.arguments) or self.arguments.strip().removeprefix("{}")


class Calls:
    def __init__(self) -> None:
        self._calls: list[Call] = []

    def __len__(self) -> int:
        return len(self._calls)

    @property
    def have_arguments(self) -> bool:
        return any(call.pieces for call in self._calls)

    def add(self, marks: Marks, name: object, arguments: object, is_whole: bool = False) -> Call:
        """`is_whole` says that these are all the arguments, and not the next piece."""
        marks = {key: value for key, value in marks.items() if value not in (None, "")}
        name = name.strip() if isinstance(name, str) else ""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments) if arguments else ""
        call = self._find(marks, name)
        if call is None or _begins_another(call, marks, name, text, is_whole):
            self._calls.append(call := Call({}))
        call.marks = marks | call.marks
        call.name = name if name.startswith(call.name) else call.name + name
        if text:
            call.pieces[0 if is_whole else len(call.pieces) :] = [text]
        return call

    def take(self, only_if_complete: bool = False) -> list[Call]:
        """Those that were not taken before, without repeats."""
        if only_if_complete and not all(object_in(each.arguments) is not None for each in self._calls):
            return []
        taken = []
        for index, call in enumerate(self._calls):
            is_blank = not (call.name or call.pieces or "id" in call.marks)
            if not (call.is_taken or is_blank or any(map(call.repeats, self._calls[:index]))):
                taken.append(call)
            call.is_taken = True
        return taken

    def _find(self, marks: Marks, name: str) -> Call | None:
        """The latest of those that share the most marks with the piece."""

        def shared(call: Call) -> int:
            return sum(call.marks.get(key) == value for key, value in marks.items())

        best = max(reversed(self._calls), key=shared, default=None)
        if best is None or shared(best) or not best.differs_from(marks):
            return best
        # Some servers count pieces, and not calls.
        return None if name or ("id" in marks and not best.pieces) else best


def _begins_another(call: Call, marks: Marks, name: str, text: str, is_whole: bool) -> bool:
    if not call.differs_from(marks):
        # A name may come in pieces, with each piece, or after the arguments.
        if not (name and call.name and call.pieces):
            return False
        return name != call.name or (call.is_complete and not is_whole)
    if not name:
        return call.is_complete and bool(text.strip() or call.marks.get("id") != marks.get("id", call.marks.get("id")))
    # Some servers give each piece a new id, and the name again.
    awaits_value = "".join(call.pieces[-3:]).rstrip().endswith((":", "[", ","))
    opens_arguments = bool(call.pieces) and text.lstrip().startswith("{") and not awaits_value
    return name != call.name or not text or opens_arguments or call.is_complete
