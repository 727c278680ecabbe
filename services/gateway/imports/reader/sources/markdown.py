"""Any folder of notes, documents and JSON Lines, such as Obsidian's. Links stay as they were written."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain

from housekey.common.errors import FileError
from housekey.formats import memory_markdown
from housekey.gateway.imports.reader import items
from housekey.gateway.imports.reader.documents.kinds import documents_among
from housekey.gateway.imports.reader.found_secrets import find_in_files
from housekey.gateway.imports.reader.json_lines import LINES_SUFFIXES, records_in
from housekey.gateway.imports.reader.lenient_values import text_at
from housekey.gateway.imports.reader.notes import NOTE_SUFFIXES, note
from housekey.gateway.imports.reader.source import Found, Source
from housekey.gateway.imports.reader.tree import File
from housekey.v1.imports_pb2 import ImportedFolder, Item
from housekey.v1.memory_pb2 import MEMORY_KIND_UNSPECIFIED

_OF_ANOTHER_KIND = "It is no note, and no kind of document that is read."
_TEMPLATE_SETTINGS = {
    ".obsidian/templates.json": "folder",
    ".obsidian/plugins/templater-obsidian/data.json": "templates_folder",
}


def read(source: Source) -> Iterator[Found]:
    files = source.tree.under("")
    _skip_templates(source)
    if not source.is_memory_only:
        find_in_files(source, files)
        yield from items.skills_in(source, files, among_notes=True)
    yield from notes_among(source, files)
    yield from documents_among(source, files)
    is_named = source.is_memory_only and source.tree.is_one_file
    for file in (each for each in files if (is_named or _has_lines(each)) and source.take(each)):
        with source.reading(file.name), file.open() as opened:
            if not (_has_lines(file) or file.name.endswith(".json") or b"{" in opened.read(16)):
                raise FileError(file.name, 0, "is not JSON Lines (.jsonl), Markdown (.md), text (.txt) or a document")
            yield from records_in(source, file)
    source.passed_over = sum(not source.has_taken(file) for file in files)
    source.skip_files(files, _OF_ANOTHER_KIND)


def read_in_step(source: Source, unchanged: Mapping[str, str], held: Iterable[str]) -> Iterator[Found]:
    """It may run with nobody looking, so it brings only passages: no skill, and no record that claims its own trust."""
    files = source.tree.under("")
    _skip_templates(source)
    find_in_files(source, files)
    for file in (each for each in files if each.name in unchanged and source.take(each) and unchanged[each.name]):
        source.skip(file.name, unchanged[file.name], is_damage=True)
    for found in chain(notes_among(source, files), documents_among(source, files)):
        if found.item.HasField("document"):
            found.item.document.erases = True
        elif not found.item.memory.key:
            source.skip(found.where, "It is an exported record, which only an import that is not in step reads.")
            continue
        elif not source.is_vouched:
            found.item.memory.memory.labels[:] = ["untrusted"]
        yield found
    source.skip_files(files, _OF_ANOTHER_KIND)
    folder = ImportedFolder(path=str(source.tree.path), names=[*source.tree.files, *held])
    yield Found(folder.path, Item(folder=folder))


def _skip_templates(source: Source) -> None:
    for name, key in _TEMPLATE_SETTINGS.items():
        with suppress(KeyError, FileError, OSError):
            if folder := text_at(source.json(source.tree.files[name]), key).strip("/ "):
                source.skip_files(source.tree.under(folder), "It is a template.")


def _has_lines(file: File) -> bool:
    return file.pure.suffix.lower() in LINES_SUFFIXES


def notes_among(source: Source, files: list[File]) -> Iterator[Found]:
    """Those that nothing has dealt with yet."""
    notes, exported = [], dict[str, tuple[int, Found]]()
    for file in files:
        if any(part.startswith(".") for part in file.pure.parts) and not source.tree.is_one_file:
            source.skip_files([file], "It is hidden, or one of a program's settings.")
        elif any(part.lower().strip("_0123456789 .-") == "templates" for part in file.pure.parts[:-1]):
            source.skip_files([file], "It is a template.")
        elif file.name.endswith(".excalidraw.md"):
            source.skip_files([file], "It is a drawing.")
        elif file.pure.suffix.lower() in NOTE_SUFFIXES and source.take(file):
            notes.append(file)
    source.fetch(notes)
    for file in notes:
        with source.reading(file.name):
            if memory_markdown.kind_of_note(text := source.text(file)) != "record":
                yield from note(source, text, file.name, file.path, file.time, MEMORY_KIND_UNSPECIFIED)
                continue
            order, record = memory_markdown.read_record(text, file.name, source.time)
            if twin := exported.get(record.memory.id):
                raise FileError("", 0, f"It has the id of {twin[1].where}; without its id it is a record of its own.")
            record.memory.text = source.clean(record.memory.text, file.name)
            exported[record.memory.id or file.name] = order, Found(file.name, Item(memory=record))
    # What `memory export` wrote goes back in its own order, sources first.
    yield from (found for _, found in sorted(exported.values(), key=lambda each: each[0]))
