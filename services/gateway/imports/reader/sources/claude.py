"""A Claude export: chats, projects, and what Claude remembered. Which file holds what has changed more than once."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from housekey.gateway.imports.reader import items
from housekey.gateway.imports.reader.chat_exports import objects_of, shards_of, skip_the_rest
from housekey.gateway.imports.reader.item_keys import key_of
from housekey.gateway.imports.reader.items import Turn
from housekey.gateway.imports.reader.lenient_values import dict_at, list_at, said_in, text_at, time_at
from housekey.gateway.imports.reader.parts import Part, document
from housekey.gateway.imports.reader.source import Found, Source
from housekey.gateway.imports.reader.tree import File, Tree

_MARKS = re.compile(rb'"(?:chat_messages|prompt_template|conversations_memory|project_memories|memory_files)"\s*:')
_OF_THE_ACCOUNT = ("users.json", "login_history.json")
_NO_PARENT = "00000000-0000-4000-8000-000000000000"
# A message's `text` has this for each use of a tool.
_PLACEHOLDER = "```\nThis block is not supported on your current device yet.\n```"
_BLOCKS = {"thinking": "thoughts", "tool_use": "tool messages", "tool_result": "tool messages"}


def is_export(tree: Tree) -> bool:
    files, shards = tree.under(""), shards_of(tree)
    if shards and tree.has("users.json"):
        return True
    is_all_json = all(file.pure.suffix.lower() in (".json", ".zip") or file.pure.name[0] == "." for file in files)
    telling = shards[:1] or [file for file in files if is_all_json and file.pure.suffix.lower() == ".json"][:5]
    return any(_MARKS.search(items.start_of(file)) for file in telling)


def read(source: Source) -> Iterator[Found]:
    files = source.tree.under("")
    files = [each for each in files if len(files) == 1 or each.name.lower().endswith(".json")]
    for file, where, each in objects_of(source, (file for file in files if file.pure.name not in _OF_THE_ACCOUNT)):
        time = time_at(source.zone, each, "created_at") or file.time
        if "chat_messages" in each:
            yield from _chat(source, each, where, time)
        elif each.keys() & {"prompt_template", "docs"}:
            yield from _project(source, each, time)
        elif each.keys() & {"conversations_memory", "project_memories", "memory_files"}:
            yield from _memory(source, each, file)
        else:
            source.skip(file.name, "It holds no chat, project or memory of Claude's.")
    skip_the_rest(source)


def _chat(source: Source, chat: dict[str, Any], where: str, time: datetime) -> Iterator[Found]:
    messages = [each for each in list_at(chat, "chat_messages") if isinstance(each, dict)]
    branch, title = _branch(messages, text_at(chat, "current_leaf_message_uuid")), text_at(chat, "name")
    turns = [turn for message in branch for turn in _turns(source, message)]
    if not any(isinstance(turn, Turn) for turn in turns):
        source.skip(where, "It holds no messages.")
        return
    turns += ["edited or regenerated messages"] * (len(messages) - len(branch))
    yield from items.chat(source, "Claude", text_at(chat, "uuid") or f"{title} {time}", title, turns, time)


def _branch(messages: list[dict[str, Any]], last: str) -> list[dict[str, Any]]:
    """All branches stand in one list, by time. An export does not say which was shown, so it is the latest."""
    places = {name: place for place, each in enumerate(messages) if (name := text_at(each, "uuid"))}
    branch, place = dict[int, None](), places.get(last, len(messages) - 1)
    while place >= 0 and place not in branch:
        branch[place], parent = None, text_at(messages[place], "parent_message_uuid")
        # Older exports name no parents.
        place = -1 if parent == _NO_PARENT else places.get(parent, place - 1)
    return [messages[place] for place in reversed(branch)]


def _turns(source: Source, message: dict[str, Any]) -> Iterator[Turn | str]:
    blocks, time = list_at(message, "content"), time_at(source.zone, message, "created_at")
    yield from (_BLOCKS[kind] for block in blocks if (kind := text_at(block, "type")) in _BLOCKS)
    if text := said_in(blocks) if blocks else text_at(message, "text").replace(_PLACEHOLDER, "").strip():
        yield Turn("user" if text_at(message, "sender") in ("human", "user") else "assistant", text, time)
    for attachment in list_at(message, "attachments"):
        if text := text_at(attachment, "extracted_content").strip():
            yield Turn("attachment", f"{text_at(attachment, 'file_name')}\n{text}".strip(), time)
    if list_at(message, "files"):
        yield "images and files"


def _project(source: Source, project: dict[str, Any], time: datetime) -> Iterator[Found]:
    name = " ".join(text_at(project, "name").split())[:100]
    where = f"Claude: project {source.clean(name, 'Claude: the name of a project')}"
    if project.get("is_starter_project") is True:
        source.skip(where, "It is Claude's own example.")
        return
    # A team's members write to one that is not private.
    is_shared = project.get("is_private") is False
    fields = {"description": "description", "instructions": "prompt_template"}
    parts = [Part(text_at(project, field), place, is_foreign=is_shared) for place, field in fields.items()]
    parts += [
        Part(text_at(doc, "content"), text_at(doc, "filename"), is_foreign=True) for doc in list_at(project, "docs")
    ]
    yield from document(source, where, f"{where} ({key_of(text_at(project, 'uuid'))[:6]})", where, parts, time, True)


def _memory(source: Source, memory: dict[str, Any], file: File) -> Iterator[Found]:
    """A model wrote it, from chats that may have repeated a page."""
    projects, where = dict_at(memory, "project_memories"), "Claude: memory"
    parts = [Part(text_at(memory, "conversations_memory"))]
    parts += [Part(text_at(projects, name), "of a project") for name in projects]
    parts += [Part(text_at(each, "content"), text_at(each, "path")) for each in list_at(memory, "memory_files")]
    path = f"{where} ({key_of(text_at(memory, 'account_uuid'))[:6]})"
    yield from document(source, where, path, where, parts, file.time, is_owners=False)
