"""What `memory export` writes: a Markdown note for each record, with its properties, and a page for each title.

A page only embeds its records, so every text stands in one place and an edit has one meaning.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from housekey.common.errors import FileError, HousekeyError
from housekey.common.rpc.messages import build, to_plain, to_word
from housekey.formats import front_matter
from housekey.formats.inert_text import inert, restored
from housekey.v1 import memory_pb2 as pb

_LINKS = ("superseded_by", "conflicts_with", "derived_from")
_WORDS = ("kind", "scope", "use", "origin", "state")
_NAMES = ("id", "source", "place", "title", "speaker", "conversation", "import_key")
# All that may hold a stranger's words. The note says so if any had to be made inert.
_TEXTS = (*_NAMES, "exact_text")
_TIMES = ("time", "create_time", "expire_time")
# What the owner may edit. A change to any of them shows in the note's digest.
_EDITABLE = ("text", "kind", "scope", "use", "source", "title", "speaker", "conversation", "confidence")
_FOLDERS = {"profile": "Profile", "episode": "Episodes", "fact": "Facts", "procedure": "Procedures"}
_FOLDERS |= {"principle": "Principles", "proposed": "Proposals", "superseded": "History"}
# What Obsidian's links or some file system cannot take in a name.
_UNFIT = re.compile(r'[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\\/:*?"<>|#^\[\]%`$]+')
_NAME_BYTES = 60
_OURS = re.compile(r"^housekey: *[\"']?(record|page)\b", re.MULTILINE)
_EMBED = re.compile(r"^!\[\[[^\]\n]*mem_\w{12}\]\]", re.MULTILINE)


def _fit(text: str) -> str:
    return _UNFIT.sub(" ", text[:200]).encode()[:_NAME_BYTES].decode(errors="ignore").strip(". ")


def _as_edited(text: str) -> str:
    """What is left of a text once an editor has had it."""
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def _digest(memory: pb.Memory) -> str:
    plain = to_plain(memory)
    values = [plain[name] for name in (*_EDITABLE, "time", "expire_time")]
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def notes_of(memories: Sequence[pb.Memory]) -> Iterator[tuple[str, str]]:
    """Each file's path and text."""
    names = {memory.id: f"{_fit(memory.text)} {memory.id}".strip() for memory in memories}
    pages: defaultdict[str, list[pb.Memory]] = defaultdict(list)
    for order, memory in enumerate(memories, 1):
        state, page = to_word(pb.MemoryState, memory.state), _page_of(memory)
        place = _FOLDERS.get(state) or _FOLDERS[to_word(pb.MemoryKind, memory.kind)]
        fields = {"housekey": "record", **_properties(memory, names), "order": order, "digest": _digest(memory)}
        yield f"{place}/{names[memory.id]}.md", _note(fields, _as_edited(memory.text))
        if page and state == "current":
            pages[page.casefold()].append(memory)
    for members in pages.values():
        body = "\n\n".join(f"![[{names[memory.id]}]]" for memory in members)
        yield f"{_page_of(members[0])}.md", front_matter.join({"housekey": "page"}, body)


def _note(fields: dict[str, Any], body: str) -> str:
    safe_fields, safe_body = fields | {name: inert(fields[name]) for name in _TEXTS if name in fields}, inert(body)
    is_escaped = (safe_fields, safe_body) != (fields, body)
    return front_matter.join(safe_fields | ({"escaped": True} if is_escaped else {}), safe_body)


def _page_of(memory: pb.Memory) -> str:
    if memory.title:
        parts = [_fit(part) or "Untitled" for part in memory.title.split("/", 1)]
        return "/".join(["Notes", _fit(memory.title) or "Untitled"] if memory.import_key else ["Pages", *parts])
    if memory.kind == pb.MEMORY_KIND_EPISODE and memory.conversation:
        return f"Conversations/{_fit(memory.conversation) or 'Untitled'}"
    return "Pages/About me" if memory.kind == pb.MEMORY_KIND_PROFILE else ""


def _properties(memory: pb.Memory, names: dict[str, str]) -> dict[str, Any]:
    fields = to_plain(memory)
    for name in _LINKS:
        ids = fields[name] if name == "derived_from" else filter(None, [fields[name]])
        fields[name] = [f"[[{names.get(each, each)}]]" for each in ids]
    fields["reads"] = [f"{read['time']} {read['run_id']}" for read in fields["reads"]]
    fields["read_count"] = memory.read_count or None
    if fields.pop("text") != _as_edited(memory.text):
        fields["exact_text"] = json.dumps(memory.text)
    return {name: value for name, value in fields.items() if value not in ("", None, [])}


def kind_of_note(text: str) -> str:
    """ "record" or "page" if an export wrote it."""
    found = _OURS.search(front_matter.split(text)[0])
    return found[1] if found else ""


def added_to_page(text: str) -> str:
    """What the owner wrote on a page, on its own lines."""
    body = front_matter.split(text)[1]
    return "\n" * text[: len(text) - len(body)].count("\n") + _EMBED.sub("", body)


def read_record(text: str, name: str, read_time: Callable[[str], datetime]) -> tuple[int, pb.ImportedMemory]:
    """Also returns its place in the export, since turns must go back in their order."""
    yaml, body = front_matter.split(text)
    properties = front_matter.parse(yaml, name).items()
    fields = {key: value for key, value in properties if value and (value != "null" or key in _NAMES)}
    try:
        if _one(fields, "escaped").lower() == "true":
            fields |= {name: restored(_one(fields, name)) for name in _TEXTS}
            body = restored(body)
        memory = _memory_of(fields, body, read_time)
        order = int(_one(fields, "order") or 0)
    except ValueError:
        raise FileError(name, 0, "One of confidence, read_count, order and exact_text is malformed.") from None
    except HousekeyError as error:
        raise FileError(name, 0, str(error)) from None
    return order, pb.ImportedMemory(memory=memory, edited=_digest(memory) != fields.get("digest"))


def _many(fields: dict[str, Any], name: str) -> list[str]:
    values = value if isinstance(value := fields.get(name, []), list) else [value]
    if not all(isinstance(each, str) for each in values):
        raise HousekeyError(f"The property {name} should be text; a link needs quotes around it.")
    return values


def _one(fields: dict[str, Any], name: str) -> str:
    if len(values := _many(fields, name)) > 1:
        raise HousekeyError(f"The property {name} takes one value.")
    return "".join(values)


def _ids_in(links: Iterable[str]) -> list[str]:
    return [found[-1] for link in links if (found := re.findall(r"mem_\w{12}", link))]


def _memory_of(fields: dict[str, Any], body: str, read_time: Callable[[str], datetime]) -> pb.Memory:
    values: dict[str, Any] = {name: _one(fields, name) for name in _NAMES}
    values |= {name: _one(fields, name).strip() or None for name in _WORDS}
    values |= {name: read_time(_one(fields, name)) for name in _TIMES if name in fields}
    values |= {name: "".join(_ids_in([_one(fields, name)])) for name in ("superseded_by", "conflicts_with")}
    exact = str(json.loads(_one(fields, "exact_text") or '""'))
    reads = (read.partition(" ") for read in _many(fields, "reads"))
    return build(
        pb.Memory,
        values,
        text=exact if _as_edited(exact) == body.strip() else body.strip(),
        labels=_many(fields, "labels"),
        derived_from=_ids_in(_many(fields, "derived_from")),
        confidence=float(_one(fields, "confidence") or 1),
        confirmed=_one(fields, "confirmed").lower() == "true",
        read_count=int(_one(fields, "read_count") or 0),
        reads=[build(pb.MemoryRead, {"run_id": run_id, "time": read_time(time)}) for time, _, run_id in reads],
    )
