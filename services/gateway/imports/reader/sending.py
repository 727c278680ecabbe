"""Reads a source and has the gateway store its items, for a trial or for good, and keeps count."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from zoneinfo import ZoneInfo

from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import to_word
from housekey.formats.export_layout import part_in
from housekey.formats.routine_files import to_fields
from housekey.formats.stored_files import count_parts
from housekey.gateway.imports.reader.chat_exports import packed_parts_of
from housekey.gateway.imports.reader.documents.kinds import DOCUMENT_SUFFIXES
from housekey.gateway.imports.reader.pipe import Pipe
from housekey.gateway.imports.reader.recognition import FORMATS, recognise
from housekey.gateway.imports.reader.source import Found, Source
from housekey.gateway.imports.reader.sources.markdown import read_in_step
from housekey.gateway.imports.reader.spool import Spool
from housekey.gateway.imports.reader.tree import open_tree, unpack_within
from housekey.v1 import imports_pb2 as pb
from housekey.v1.grants_pb2 import MarkKind
from housekey.v1.import_reader_pb2 import ReaderOrder, ReaderResult
from housekey.v1.memory_pb2 import ImportMemoriesRequest, ImportMemoriesResponse
from housekey.v1.vocabulary_pb2 import Scope

_BATCH, _BATCH_BYTES = 500, 4 << 20
# With a full batch before it, it still fits one message.
_MAX_ITEM_MIB = 59
_MOSTLY_READ = (".md", ".txt", ".json", ".jsonl", ".af", ".db", ".sqlite", *DOCUMENT_SUFFIXES)
# The others are only parts of these.
_NOUNS = {"persona": "personas", "skill": "skills", "routine": "routines", "transcript": "runs", "goal": "goals"}
_NOUNS |= {"idea": "ideas", "feed_item": "feed items", "grant": "grants", "mark": "marks", "memory": "memories"}
_NOUNS |= {"file_part": "files", "space_part": "spaces"}


def import_source(pipe: Pipe, spool: Spool, order: ReaderOrder) -> ReaderResult:
    start, zone, report, user = order.start, ZoneInfo(order.zone), pb.ImportReport(), ""
    if start.kind not in ("", *FORMATS):
        raise HousekeyError(f"{start.kind[:40]!r} is not one of: {', '.join(FORMATS)}.")
    if start.vouched and start.untrusted:
        raise HousekeyError("A source cannot be both vouched for and untrusted.")
    with open_tree(start, spool, zone) as tree, ExitStack() as cleanup:
        if start.kind in ("", "chatgpt", "claude") and not (start.memory_only or start.in_step):
            size = spool.received or sum(file.size for file in packed_parts_of(tree))
            unpack_within(tree, packed_parts_of(tree), size, spool, zone, cleanup)
        report.kind = "markdown" if start.memory_only else "documents" if start.in_step else start.kind
        report.kind = report.kind or recognise(tree)
        report.title = FORMATS[report.kind].title
        if not start.memory_only:
            begin = pb.CreateImportRequest(
                kind=report.kind, source=start.source.path, validate_only=start.validate_only
            )
            pipe.send(create=begin)
            user = (begun := pipe.receive(pb.CreateImportResponse)).user
            report.import_id = "" if start.validate_only else getattr(begun, "import").id
            # A trial needs it to tell what would go.
            import_id = getattr(begun, "import").id if start.in_step else report.import_id
        source, chats = Source(tree, spool, start, user, zone), set[str]()
        found = (
            read_in_step(source, order.unchanged, order.held) if start.in_step else FORMATS[report.kind].read(source)
        )
        due = (file for name, file in tree.files.items() if name not in order.unchanged)
        total = sum(file.size for file in due if file.name.lower().endswith(_MOSTLY_READ))
        for batch in _batches(source, _distrusted(source, found) if start.untrusted else found):
            progress = pb.ImportProgress(read_bytes=min(source.bytes_read, total), total_bytes=total)
            pipe.send(response=pb.ImportSourceResponse(progress=progress))
            if start.memory_only:
                _store_memories(pipe, source, batch, report.memories)
            else:
                _store_items(pipe, source, batch, import_id, report, chats)
    report.chat_count, report.passed_over_count = len(chats), source.passed_over * start.memory_only
    if start.vouched and any(each.unchanged_count for each in report.counts):
        source.remarks.append("What was here already keeps its labels. To change them, undo the import first.")
    if passed := sum(not problem for problem in order.unchanged.values()):
        report.counts.add(noun="files", unchanged_count=passed)
    report.skipped.extend(pb.SkippedItem(**asdict(each)) for each in source.skipped)
    report.remarks.extend(dict.fromkeys(source.remarks))
    for each in source.secrets:
        report.secrets.add(name=each.name, where=each.where, is_movable=bool(each.value))
    values = {each.name: each.value for each in source.secrets if each.value}
    unread = [name for name, file in tree.files.items() if spool.has_failed(file.number)]
    return ReaderResult(report=report, secret_values=values, model=source.model, unread=unread)


def _store_memories(pipe: Pipe, source: Source, batch: list[Found], sums: ImportMemoriesResponse) -> None:
    records = [each for each in batch if each.item.HasField("memory")]
    documents = [each.item.document for each in batch if each.item.HasField("document")]
    pipe.send(memories=ImportMemoriesRequest(memories=[each.item.memory for each in records], documents=documents))
    response = pipe.receive(ImportMemoriesResponse)
    for problem in response.problems:
        source.skip(records[problem.index].where, problem.message, not problem.is_secret, records[problem.index].line)
    response.ClearField("problems")
    for field, count in response.ListFields():
        setattr(sums, field.name, getattr(sums, field.name) + count)


def _store_items(
    pipe: Pipe, source: Source, batch: list[Found], import_id: str, report: pb.ImportReport, chats: set[str]
) -> None:
    items = [each.item for each in batch]
    pipe.send(items=pb.ImportItemsRequest(import_id=import_id, items=items, validate_only=not report.import_id))
    for found, result in zip(batch, pipe.receive(pb.ImportItemsResponse).results, strict=True):
        memory = found.item.memory.memory
        report.removed_count += result.removed_count
        is_chat = memory.conversation and not memory.id
        if result.outcome == pb.ITEM_OUTCOME_REFUSED:
            source.skip(found.where, result.reason, line=found.line)
        elif (part := part_in(found.item)) and part.number < count_parts(part.file.size_bytes) - 1:
            continue
        elif noun := "chat passages" if is_chat else _NOUNS.get(str(found.item.WhichOneof("kind"))):
            count = next((each for each in report.counts if each.noun == noun), None) or report.counts.add(noun=noun)
            if result.outcome == pb.ITEM_OUTCOME_UNCHANGED:
                count.unchanged_count += 1
                continue
            count.added_count += 1
            count.names.extend(filter(None, [_named(found.item, result.name)]))
            chats.update([memory.conversation] if is_chat else [])


def _named(item: pb.Item, name: str) -> str:
    if item.HasField("routine"):
        schedule, is_paused = item.routine.spec.schedule, item.routine.pause_reason or not item.routine.id
        kind = schedule.WhichOneof("kind")
        when = f"{kind} {getattr(schedule, kind)}" if kind else f"on {item.routine.spec.on}"
        state = "paused" if is_paused else f"NOT paused: {json.dumps(to_fields(item.routine.spec), ensure_ascii=False)}"
        return f"{name or item.routine.spec.name} ({when}, {schedule.zone or 'local time'}; {state})"
    if item.HasField("grant"):
        return f"{item.grant.action} on {', '.join(item.grant.targets)} ({to_word(Scope, item.grant.scope)})"
    if item.HasField("mark"):
        return f"{item.mark.target} ({to_word(MarkKind, item.mark.kind)})"
    return name


def _distrusted(source: Source, found: Iterator[Found]) -> Iterator[Found]:
    for each in found:
        item = each.item
        if item.HasField("memory"):
            item.memory.edited = False  # an edit counts as the owner's own correction
            item.memory.memory.labels.append("untrusted")
        elif item.HasField("routine"):
            item.routine.ClearField("id")
            item.routine.spec.ClearField("grants")
            item.routine.labels.append("untrusted")
        elif item.HasField("skill"):
            item.skill.skill.ClearField("id")
        elif item.WhichOneof("kind") not in ("document", "folder"):
            source.skip(each.where, "With --untrusted only memories, skills and routines come.", line=each.line)
            continue
        yield each


def _batches(source: Source, found: Iterator[Found]) -> Iterator[list[Found]]:
    batch, room = list[Found](), _BATCH_BYTES
    for each in found:
        if (size := each.item.ByteSize()) > _MAX_ITEM_MIB << 20:
            source.skip(each.where, f"It is larger than {_MAX_ITEM_MIB} MiB.", True, each.line)
            continue
        batch.append(each)
        if (room := room - size) <= 0 or len(batch) == _BATCH:
            yield batch
            batch, room = [], _BATCH_BYTES
    if batch:
        yield batch
