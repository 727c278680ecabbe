"""A document is a row of parts, such as pages, cards or messages. Each becomes records that know their place."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from housekey.common.errors import FileError
from housekey.common.rpc.messages import without_half_emoji
from housekey.formats.language.phrases import passages
from housekey.gateway.imports.reader.item_keys import Keys
from housekey.gateway.imports.reader.source import Found, Source
from housekey.v1.imports_pb2 import Item
from housekey.v1.memory_pb2 import ImportedDocument, ImportedMemory, Memory

MAX_PASSAGES = 500_000
_MAX_NAME = 200


class Part(NamedTuple):
    text: str
    place: str = ""
    # Such as a mail's subject.
    heading: str = ""
    # Since 1970, if it has a time of its own.
    seconds: float | None = None
    speaker: str = ""
    # Someone else wrote it, whoever's the document is.
    is_foreign: bool = False
    # Why it is left out, or some of it.
    problem: str = ""
    is_damage: bool = False


def document(
    source: Source, where: str, path: str, name: str, parts: Iterable[Part], time: datetime, is_owners: bool
) -> Iterator[Found]:
    """A passage is not known by its place, so it stays the same record when a page or a row is put before it."""
    whole, keys, unread = ImportedDocument(source=path), Keys(), 0

    def label(text: str) -> str:
        return text and source.clean(" ".join(without_half_emoji(text).split()), where)[:_MAX_NAME]

    for part in parts:
        place, heading, speaker = map(label, (part.place, part.heading, part.speaker))
        title, spot = ": ".join(filter(None, (name, heading))), ", ".join(filter(None, (where, place)))
        if part.problem:
            source.skip(spot, part.problem, part.is_damage)
            unread += part.is_damage
        stated = datetime.fromtimestamp(part.seconds, UTC) if part.seconds and -1e10 < part.seconds < 1e11 else None
        for _, text in passages(source.clean(without_half_emoji(part.text), spot)):
            if len(whole.keys) == MAX_PASSAGES:
                raise FileError(where, 0, f"has more than {MAX_PASSAGES:,} passages, and no more come; split it")
            memory = Memory(text=text, source=path, place=place, title=title, speaker=speaker)
            memory.labels.extend([] if is_owners and not part.is_foreign else ["untrusted"])
            memory.time.FromDatetime(stated or time)
            whole.keys.append(keys.of(path, title, text))
            whole.places.append(place)
            yield Found(spot, Item(memory=ImportedMemory(memory=memory, key=whole.keys[-1])))
    if not (whole.keys or unread):
        source.skip(where, "It is empty.")
    # What could not be read may be what an earlier import brought, which must then stay.
    if not unread:
        yield Found(where, Item(document=whole))
