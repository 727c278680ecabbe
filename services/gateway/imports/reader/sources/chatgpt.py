"""A ChatGPT export. Each conversation is a tree, of which the branch that was last shown comes."""

import re
from collections.abc import Iterator
from typing import Any

from housekey.common.json_values import field_of
from housekey.gateway.imports.reader import items
from housekey.gateway.imports.reader.chat_exports import objects_of, shards_of, skip_the_rest
from housekey.gateway.imports.reader.item_keys import key_of
from housekey.gateway.imports.reader.items import Turn
from housekey.gateway.imports.reader.lenient_values import decoded, dict_at, list_at, said_in, text_at, time_at
from housekey.gateway.imports.reader.source import Found, Source
from housekey.v1.imports_pb2 import Item
from housekey.v1.memory_pb2 import MEMORY_KIND_PROCEDURE, MEMORY_KIND_PROFILE, ImportedMemory, Memory

_CONTEXT = "user_editable_context"
# Citations and widgets stand between characters of the private use area.
_WIDGET = re.compile("\ue200([^\ue201]{0,2000})\ue201|[\ue200-\ue206]")
_INSTRUCTIONS = {"about_user_message": MEMORY_KIND_PROFILE, "about_model_message": MEMORY_KIND_PROCEDURE}


def read(source: Source) -> Iterator[Found]:
    files = source.tree.under("")
    files = shards_of(source.tree) or [each for each in files if len(files) == 1 or each.name.endswith(".json")]
    # Custom instructions stand in each chat that they applied to, and only the latest hold.
    latest: tuple[float, dict[str, Any]] = (-1, {})
    for file, where, chat in objects_of(source, files):
        if not (mapping := dict_at(chat, "mapping")):
            source.skip(where, "It is Claude's." if "chat_messages" in chat else "It holds no messages.")
            continue
        time = time_at(source.zone, chat, "create_time") or time_at(source.zone, chat, "update_time")
        chat_id = text_at(chat, "conversation_id") or text_at(chat, "id") or f"{text_at(chat, 'title')} {time}"
        turns = _turns(source, mapping, text_at(chat, "current_node"))
        yield from items.chat(source, "ChatGPT", chat_id, text_at(chat, "title"), turns, time or file.time)
        if (seconds := time.timestamp() if time else 0) > latest[0]:
            given = next(filter(None, (_given_in(dict_at(node, "message")) for node in mapping.values())), None)
            latest = (seconds, given) if given else latest
    yield from _instructions(source, latest[1])
    skip_the_rest(source)


def _given_in(message: dict[str, Any]) -> dict[str, Any]:
    """Where the metadata lacks them, they stand in a fence, after a preamble for the model."""
    if given := dict_at(message, "metadata", "user_context_message_data"):
        return given
    if field_of(message, "content", "content_type") != _CONTEXT:
        return {}
    texts = (text_at(message, "content", name) for name in ("user_profile", "user_instructions"))
    fenced = (text.partition("```")[2].rpartition("```")[0] or text for text in texts)
    return {name: text for name, text in zip(_INSTRUCTIONS, fenced, strict=True) if text}


def _instructions(source: Source, given: dict[str, Any]) -> Iterator[Found]:
    where = "ChatGPT: custom instructions"
    for name, kind in _INSTRUCTIONS.items():
        if text := text_at(given, name).strip():
            memory = Memory(text=source.clean(text, where), kind=kind, source=where)
            yield Found(where, Item(memory=ImportedMemory(memory=memory, key=key_of(where, text))))


def _branch(source: Source, mapping: dict[str, Any], last: str) -> list[str]:
    if last not in mapping:
        parents = {text_at(node, "parent") for node in mapping.values()}
        leaves = [name for name in reversed(mapping) if name not in parents] or [*mapping]
        times = {name: time_at(source.zone, mapping[name], "message", "create_time") for name in leaves}
        last = max(leaves, key=lambda name: time.timestamp() if (time := times[name]) else 0)
    branch: dict[str, None] = {}
    while last in mapping and last not in branch:
        branch[last], last = None, text_at(mapping[last], "parent")
    return list(reversed(branch))


def _turns(source: Source, mapping: dict[str, Any], last: str) -> Iterator[Turn | str]:
    branch = _branch(source, mapping, last)
    for name in mapping.keys() - branch:
        if field_of(mapping[name], "message"):
            yield "edited or regenerated messages"
    for message in filter(None, (dict_at(mapping[name], "message") for name in branch)):
        role, content = text_at(message, "author", "role"), dict_at(message, "content")
        parts = list_at(content, "parts") or [field_of(content, "text") or text_at(message, "content")]
        text = _WIDGET.sub(_widget, said_in(parts)).strip()
        if any(isinstance(part, dict) and not field_of(part, "text") for part in parts):
            yield "images and sounds"
        is_hidden = field_of(message, "metadata", "is_visually_hidden_from_conversation")
        if role == "system" or is_hidden or content.get("content_type") == _CONTEXT:
            yield "hidden messages"
        elif role not in ("user", "assistant") or text_at(message, "recipient") not in ("", "all"):
            yield "tool messages"
        elif (
            text_at(content, "content_type") in ("thoughts", "reasoning_recap")
            or field_of(message, "channel") == "analysis"
        ):
            yield "thoughts"
        elif text:
            yield Turn(role, text, time_at(source.zone, message, "create_time"))


def _widget(found: re.Match[str]) -> str:
    """An entity's name is part of the sentence."""
    kind, _, rest = (found[1] or "").partition("\ue202")
    return text_at([*list_at(decoded(rest)), "", ""][1]) if kind == "entity" else ""
