"""Tells what a source is by the files in it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from housekey.common.errors import HousekeyError
from housekey.formats.export_layout import MANIFEST
from housekey.formats.source_files import OPENCLAW_SETTINGS
from housekey.gateway.imports.reader.chat_exports import shards_of
from housekey.gateway.imports.reader.documents.kinds import kind_of
from housekey.gateway.imports.reader.items import start_of
from housekey.gateway.imports.reader.json_lines import LINES_SUFFIXES
from housekey.gateway.imports.reader.notes import NOTE_SUFFIXES
from housekey.gateway.imports.reader.source import Found, Source
from housekey.gateway.imports.reader.sources import chatgpt, claude, hermes, letta, markdown, openclaw, own_export
from housekey.gateway.imports.reader.tree import Tree


@dataclass(frozen=True)
class Format:
    title: str
    read: Callable[[Source], Iterator[Found]]


FORMATS = {
    "openclaw": Format("OpenClaw", openclaw.read),
    "hermes": Format("Hermes", hermes.read),
    "letta": Format("Letta", letta.read),
    "chatgpt": Format("ChatGPT", chatgpt.read),
    "claude": Format("Claude", claude.read),
    "documents": Format("documents", markdown.read),
    "markdown": Format("Obsidian or Markdown", markdown.read),
    "housekey": Format("Housekey", own_export.read),
}


def recognise(tree: Tree) -> str:
    suffixes = {file.pure.suffix.lower() for file in tree.files.values()}
    if tree.is_one_file and tree.has(MANIFEST, *OPENCLAW_SETTINGS, "jobs.json", "state.db"):
        raise HousekeyError(f"{next(iter(tree.files))} is only a part; name the agent's whole folder.")
    if tree.has(MANIFEST):
        return "housekey"
    if tree.has(*OPENCLAW_SETTINGS, openclaw.DATABASE):
        return "openclaw"
    if tree.has("memories/MEMORY.md", "memories/USER.md", "state.db"):
        return "hermes"
    if jobs := tree.files.get("cron/jobs.json"):
        return "openclaw" if b'"payload"' in start_of(jobs) or tree.under("workspace") else "hermes"
    if tree.has("config.yaml") and (tree.has("SOUL.md", ".env") or tree.under("skills")):
        return "hermes"
    workspace = "workspace/" if tree.under("workspace") else ""
    if tree.has(f"{workspace}SOUL.md", f"{workspace}IDENTITY.md", "workspace/MEMORY.md", "workspace/USER.md"):
        return "openclaw"
    if tree.under(f"{workspace}memory") and (workspace or tree.has("MEMORY.md", "USER.md", "AGENTS.md")):
        return "openclaw"
    if not tree.under(".obsidian"):
        if claude.is_export(tree):
            return "claude"
        if shards_of(tree):
            return "chatgpt"
        if ".af" in suffixes:
            return "letta"
    has_documents = any(kind_of(tree, file) for file in tree.files.values())
    if len(tree.files) == 1 and not (has_documents or suffixes & set(NOTE_SUFFIXES)):
        start = start_of(next(iter(tree.files.values())))
        if b'"mapping"' in start:
            return "chatgpt"
        if b'"data_files"' in start and b'"export_url"' in start:
            raise HousekeyError("It only lists Claude's export; download the archives that it names, and import those.")
        if b"block_ids" in start or b"core_memory" in start:
            return "letta"
    if suffixes & {*NOTE_SUFFIXES, *LINES_SUFFIXES}:
        return "markdown"
    if has_documents:
        return "documents"
    known = ", ".join(each.title for name, each in FORMATS.items() if name != "documents")
    known += ", PDF, Word, vCard, CSV, iCalendar and mbox"
    why = "".join(f" {each.where}: {each.reason}" for each in tree.left_out[:3])
    raise HousekeyError(f"It holds nothing that Housekey can import, which reads: {known}.{why}")
