"""Reads the commands that open a git push. The pack that follows them is not opened here."""

import re
from dataclasses import dataclass

from housekey.sentinel.naming.content import Content
from housekey.sentinel.naming.unclear import UnclearError

MAX_REFS = 1000
_FLUSH = b"0000"
_OBJECT = rb"([0-9a-f]{40}|[0-9a-f]{64})"
_COMMAND = re.compile(rb"%s %s (refs/[^\0- \x7f]+)(?:\0[ -~]*)?\n?" % (_OBJECT, _OBJECT))
_SHALLOW = re.compile(rb"shallow %s\n?" % _OBJECT)


@dataclass(frozen=True)
class Update:
    ref: str
    old: str
    new: str

    @property
    def creates(self) -> bool:
        return not self.old.strip("0")

    @property
    def deletes(self) -> bool:
        return not self.new.strip("0")

    @property
    def branch(self) -> str:
        """A tag keeps its whole name, and so does a branch that could pass for one."""
        name = self.ref.removeprefix("refs/heads/")
        return self.ref if name.lower().startswith("refs/") else name

    def __str__(self) -> str:
        if self.deletes:
            return f"Delete {self.ref}, now at {self.old[:12]}"
        if self.creates:
            return f"Create {self.ref} at {self.new[:12]}"
        return f"Move {self.ref} from {self.old[:12]} to {self.new[:12]}"


@dataclass(frozen=True)
class Push:
    # "nothing", "delete" if it deletes any ref, or else "update".
    effect: str
    updates: list[Update]
    preview: str
    # Where the commands end.
    end: int


def parse_push(content: Content) -> Push:
    # Before a large push, git tries its credential with this probe.
    if content.body == _FLUSH and not content.omitted_bytes:
        return Push("nothing", [], "", len(_FLUSH))
    updates, at = list[Update](), 0
    while (length := content.body[at : at + 4]) != _FLUSH:
        if not re.fullmatch(rb"[0-9a-f]{4}", length) or not at + 4 < (end := at + int(length, 16)) <= len(content.body):
            raise UnclearError("its body is not a git push")
        line, at = content.body[at + 4 : end], end
        if _SHALLOW.fullmatch(line):
            continue
        if not (command := _COMMAND.fullmatch(line)) or len(updates) == MAX_REFS:
            raise UnclearError(f"it is not a plain push of up to {MAX_REFS:,} refs")
        # They would follow the commands, and can have GitLab merge, or run a pipeline with other variables.
        if b"push-options" in line.partition(b"\0")[2]:
            raise UnclearError("it carries push options")
        old, new, ref = (part.decode(errors="replace") for part in command.groups())
        updates.append(Update(ref, old, new))
    if not updates:
        raise UnclearError("it pushes no ref")
    size = len(content.body) + content.omitted_bytes - (end := at + len(_FLUSH))
    preview = "\n".join([*map(str, updates), f"({size:,} bytes of commits and files)"])
    return Push("delete" if any(each.deletes for each in updates) else "update", updates, preview, end)
