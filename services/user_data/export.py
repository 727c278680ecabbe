"""Writes all that one user has into a new folder."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from housekey.client import Client, each
from housekey.common.errors import HousekeyError
from housekey.formats import export_layout as layout
from housekey.formats.inert_text import CONTROLS, inert, without_controls
from housekey.formats.secret_shapes import keys_in, without_secrets
from housekey.formats.stored_files import safe_name
from housekey.user_data.export_folder import create, require_empty, write
from housekey.v1 import (
    approvals_pb2,
    audit_pb2,
    channels_pb2,
    connections_pb2,
    delegations_pb2,
    ledger_pb2,
    notices_pb2,
    routines_pb2,
    triggers_pb2,
)
from housekey.v1.imports_pb2 import ExportItemsRequest, FilePart, Item
from housekey.v1.memory_pb2 import MEMORY_STATE_CURRENT
from housekey.v1.skills_pb2 import SKILL_STATE_IN_USE

_README = f"""# A Housekey export

All that one user had in Housekey, without keys. `housekey import` reads it back.

- `{layout.PERSONAS}/` and the `.jsonl` files here are what an import reads.
- `{layout.CONTENTS}/` has your files and spaces as they were, so with any key in them. An import reads them too.
- `{layout.READABLE}/` shows the same memories, chats and skills for people. An edit there is not read back.
- `{layout.RECORDS}/` says what happened: the audit log, writes, spending and more. It is not read back.
"""
_ALL_DAYS = 36_500


def _records(gateway: Client) -> dict[str, Iterable[Message]]:
    settled = approvals_pb2.ListApprovalsRequest(include_settled=True)
    return {
        "approvals": each(gateway.approvals.ListApprovals, settled),
        "audit": each(gateway.audit.ListAuditEntries, audit_pb2.ListAuditEntriesRequest()),
        "connections": each(gateway.connections.ListConnections, connections_pb2.ListConnectionsRequest()),
        "models": [
            each
            for each in gateway.connections.ListModels(connections_pb2.ListModelsRequest()).models
            if not each.is_shared
        ],
        "effects": each(gateway.ledger.ListEffects, ledger_pb2.ListEffectsRequest()),
        "spending": gateway.ledger.GetSpending(ledger_pb2.GetSpendingRequest(days=_ALL_DAYS)).spending,
        "notices": each(gateway.notices.ListNotices, notices_pb2.ListNoticesRequest()),
        "slots": each(gateway.routines.ListSlots, routines_pb2.ListSlotsRequest()),
        "channels": each(gateway.channels.ListChannels, channels_pb2.ListChannelsRequest()),
        "pairings": each(gateway.channels.ListPairings, channels_pb2.ListPairingsRequest()),
        "delegations": each(gateway.delegations.ListDelegations, delegations_pb2.ListDelegationsRequest()),
        "hooks": each(gateway.triggers.ListHooks, triggers_pb2.ListHooksRequest()),
        "events": each(gateway.triggers.ListEvents, triggers_pb2.ListEventsRequest()),
    }


def _hidden(value: Any) -> Any:
    if isinstance(value, str):
        return without_secrets(value, (), True)[0] if next(keys_in(value), None) else value
    with suppress(UnicodeDecodeError):
        return _hidden(value.decode()).encode()
    return value


@cache
def _is_map(kind: Descriptor) -> bool:
    return kind.GetOptions().map_entry


def _hide_keys(message: Message) -> None:
    """Someone may have pasted one into a chat, a prompt or a script."""
    for field, value in message.ListFields():
        if isinstance(value, str | bytes):
            if (hidden := _hidden(value)) is not value:
                setattr(message, field.name, hidden)
        elif isinstance(value, Message):
            _hide_keys(value)
        elif field.type in (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES):
            value[:] = list(map(_hidden, value))
        elif field.message_type:
            for part in value.values() if _is_map(field.message_type) else value:
                if isinstance(part, Message):
                    _hide_keys(part)


def _fit(name: str) -> str:
    return re.sub(r"[^\w.()-]+", " ", name).encode()[:120].decode(errors="ignore").strip(". ") or "Untitled"


def _write_readable(folder: Path, item: Item) -> None:
    memory, run, skill = item.memory.memory, item.transcript.run, item.skill.skill
    if memory.state == MEMORY_STATE_CURRENT:
        page = f"memory/{_fit(memory.conversation or memory.title.partition(':')[0] or 'Facts')}.md"
        about = ", ".join(filter(None, [f"{memory.time.ToDatetime():%Y-%m-%d}", memory.speaker, memory.id]))
        write(folder / page, f"*{inert(about)}*\n\n{inert(memory.text)}\n\n", "ab")
    elif title := item.conversation.title:
        write(folder / "chats" / f"{_fit(item.conversation.id)}.md", f"# {inert(title)}\n\n", "ab")
    elif run.id and not run.parent_id:
        turn = f"## {run.create_time.ToDatetime():%Y-%m-%d %H:%M} UTC\n\n{inert(run.prompt)}\n\n### Reply\n\n"
        write(folder / "chats" / f"{_fit(run.conversation_id)}.md", f"{turn}{inert(run.result or run.error)}\n\n", "ab")
    elif skill.state == SKILL_STATE_IN_USE:
        for file in item.skill.files:
            path = folder.joinpath("skills", _fit(skill.name), *map(_fit, file.path.split("/")))
            with suppress(UnicodeDecodeError):  # it is not for reading, and skills.jsonl has it
                if path.suffix.lower() == ".md":
                    write(path, inert(file.content.decode()))
                else:  # or a viewer would draw a page, a picture or a canvas
                    write(path.with_name(f"{path.name}.txt"), without_controls(file.content.decode()))


def _write_content(folder: Path, part: FilePart) -> None:
    with create(folder / layout.CONTENTS / _fit(part.file.id) / safe_name(part.file.name), "ab") as file:
        file.write(part.data)


def write_export(gateway: Client, folder: Path) -> Counter[str]:
    """Returns the number of lines in each file."""
    require_empty(folder)
    responses, lines, files = gateway.imports.ExportItems(ExportItemsRequest()), Counter[str](), dict[str, IO[bytes]]()
    manifest = {"format": layout.FORMAT, "version": layout.VERSION, "user": next(responses).user, "escaped": True}
    # Without its counts it shows that the export was cut short.
    write(folder / layout.MANIFEST, json.dumps(manifest))
    write(folder / "README.md", _README)
    with ExitStack() as cleanup:

        def add_line(name: str, message: Message) -> None:
            if name not in files:
                files[name] = cleanup.enter_context(create(folder / name, "xb"))
            fields = MessageToDict(message, preserving_proto_field_name=True)
            line = CONTROLS.sub(lambda found: json.dumps(found[0])[1:-1], json.dumps(fields, ensure_ascii=False))
            files[name].write(line.encode() + b"\n")
            lines[name] += 1

        for item in (item for response in responses for item in response.items):
            if part := layout.part_in(item):
                _write_content(folder, part)
                if part.number:
                    continue
                part.ClearField("data")
            _hide_keys(item)
            if (kind := str(item.WhichOneof("kind"))) == "persona":
                write(folder / layout.PERSONAS / f"{_fit(item.persona.name)}.md", inert(item.persona.text), "xb")
            elif kind in layout.FILES:
                add_line(layout.FILES[kind], layout.line_of(item, kind))
                _write_readable(folder / layout.READABLE, item)
            else:
                raise HousekeyError("That installation is newer than this command, and has more to export; upgrade it.")
        for name, messages in _records(gateway).items():
            for message in messages:
                _hide_keys(message)
                add_line(f"{layout.RECORDS}/{name}.jsonl", message)
    counts = {name: lines[name] for name in layout.FILES.values()}
    write(folder / layout.MANIFEST, json.dumps(manifest | {"lines": counts}, indent=2) + "\n")
    return lines
