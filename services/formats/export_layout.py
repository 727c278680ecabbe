"""The layout of an export, which docs/guides/moving.md describes."""

from google.protobuf.message import Message

from housekey.v1.imports_pb2 import FilePart, Item

MANIFEST, FORMAT, VERSION = "housekey-export.json", "housekey-export", 2
PERSONAS, READABLE, RECORDS, CONTENTS = "personas", "readable", "records", "files"
# Each field of Item and its file, in the order of an import.
FILES = {
    "labels": "labels.jsonl",
    "mark": "marks.jsonl",
    "skill": "skills.jsonl",
    "conversation": "conversations.jsonl",
    "transcript": "runs.jsonl",
    "file_part": "files.jsonl",
    "space_part": "spaces.jsonl",
    "memory": "memories.jsonl",
    "goal": "goals.jsonl",
    "routine": "routines.jsonl",
    "idea": "ideas.jsonl",
    "feed_item": "feed.jsonl",
    "grant": "grants.jsonl",
}


def part_in(item: Item) -> FilePart | None:
    """A file and a space each travel in parts, and lie whole in the folder of contents."""
    content = getattr(item, item.WhichOneof("kind") or "key")
    return content if isinstance(content, FilePart) else None


def line_of(item: Item, kind: str) -> Message:
    """The message that a line of that kind's file holds."""
    line: Message = item.memory.memory if kind == "memory" else getattr(item, kind)
    return line.file if isinstance(line, FilePart) else line
