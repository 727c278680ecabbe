import re
import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from housekey.cli.display.listings import Limit, latest
from housekey.cli.gateway import Gateway, connect, listing
from housekey.cli.output import Json, cell, has_terminal, note, one_line, show, show_json, show_list, show_result
from housekey.cli.prompts.asking import read_line
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import build, to_plain, to_word
from housekey.common.times import now, parse_duration
from housekey.v1 import memory_pb2 as pb
from housekey.v1.imports_pb2 import ImportStart
from housekey.v1.runs_pb2 import ScrubTranscriptsRequest

app = typer.Typer(help="What the agent remembers.")
MemoryId = Annotated[str, typer.Argument(metavar="ID", help="The memory.")]
Text = Annotated[str, typer.Argument(help="What it should say.")]
Use = Literal["automatic", "on-request", "owner-only"]
_USE_HELP = "Whether a run gets it unasked, only by searching, or never."
# Erasing rewrites a database's files, and upkeep waits for a model.
_LONG_SECONDS = 3600
_SHOWN_PROBLEMS = _SHOWN_MENTIONS = 100
_IMPORT_COUNTS = ("added", "updated", "unchanged", "superseded", "forgotten")
_ANSWERS = {"a": "accept", "r": "reject", "b": "keep-both"}


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _show_records(records: Sequence[dict[str, Any]], as_json: bool, if_empty: str) -> None:
    def flagged(record: dict[str, Any]) -> dict[str, Any]:
        flag = record["state"] if record["state"] != "current" else "untrusted" * ("untrusted" in record["labels"])
        lead = record["speaker"] or (record["title"] if record["origin"] == "upkeep" else "")
        source = record["source"] if len(record["source"]) <= 30 else f"…{record['source'][-29:]}"
        source += f", {record['place']}" if record["place"] else ""
        text = f"{f'({flag}) ' if flag else ''}{f'{lead}: ' if lead else ''}{record['text']}"
        return record | {"date": cell("create_time", record["time"])[:10], "source": source, "text": text}

    show_list(records if as_json else map(flagged, records), ("id", "date", "source", "text"), as_json, if_empty)


@app.command()
def add(
    text: Text,
    kind: Annotated[
        Literal["profile", "episode", "fact", "procedure", "principle"] | None,
        typer.Option(help="A profile or a principle goes before every run. Unset, it follows from the text."),
    ] = None,
    use: Annotated[Use | None, typer.Option(help=_USE_HELP)] = None,
    shared: Annotated[bool, typer.Option("--shared", help="Let every user of this Housekey find it.")] = False,
    conversation: Annotated[str, typer.Option(metavar="ID", help="Keep it to this conversation.")] = "",
    keep_for: Annotated[str, typer.Option("--for", metavar="7d", help="Erase it after this long.")] = "",
    as_json: Json = False,
) -> None:
    """Remember something."""
    if shared and conversation:
        raise HousekeyError("A memory cannot be both shared and kept to one conversation.")
    values = {"text": text, "kind": kind, "use": use, "conversation": conversation}
    scope = "shared" if shared else "conversation" if conversation else None
    expiry = now() + parse_duration(keep_for) if keep_for else None
    saved = connect().memory.CreateMemory(build(pb.CreateMemoryRequest, values, scope=scope, expire_time=expiry))
    if as_json:
        return show_json(to_plain(saved.memory))
    show(f"{'Already remembered' if saved.merged else 'Remembered'} as {saved.memory.id}.")
    if saved.HasField("look_alike"):
        note(f"It resembles {saved.look_alike.id}: {one_line(saved.look_alike.text)}", "yellow")
        note("Both hold. If only one should, choose it in `housekey memory review`.")
    return None


# A query may begin with a dash, and then any "h" in it would count as -h.
@app.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
def search(
    query: Annotated[str, typer.Argument(help='Any text. "-" reads a query from each line of standard input.')],
    limit: Annotated[int, typer.Option(min=1, max=100, help="At most this many.")] = 10,
    as_json: Json = False,
) -> None:
    """Find memories, best first."""
    memory, noted = connect().memory, set[str]()
    for line in sys.stdin.buffer if query == "-" else [query.encode(errors="replace")]:
        request = pb.SearchMemoriesRequest(query=line[:100_000].decode(errors="replace"), limit=limit)
        found = memory.SearchMemories(request)
        _show_records([to_plain(each) for each in found.memories], as_json, "Nothing was found.")
        for each in set(found.notes) - noted:
            note(each)
            noted.add(each)


@app.command("list")
def list_memories(
    everything: Annotated[bool, typer.Option("--all", help="Superseded ones too.")] = False,
    superseded: Annotated[bool, typer.Option("--superseded", help="Only those, which `restore` brings back.")] = False,
    pages: Annotated[bool, typer.Option("--pages", help="Only what the nightly pass wrote.")] = False,
    topic: Annotated[
        Literal["you", "people", "projects", "preferences", "principles", "other", "documents", "chats"] | None,
        typer.Option(help="Only those of this topic."),
    ] = None,
    use: Annotated[Use | None, typer.Option(help="Only those for this use.")] = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List them, oldest first."""
    view = "pages" if pages else "superseded" if superseded else "all" if everything else None
    request = build(pb.ListMemoriesRequest, {"view": view, "topic": topic, "use": use})
    _show_records(latest(connect().memory.ListMemories, request, limit, as_json), as_json, "There are none yet.")


@app.command()
def topics(as_json: Json = False) -> None:
    """Count them by topic."""
    rows = map(to_plain, connect().memory.CountMemories(pb.CountMemoriesRequest()).topics)
    show_list(rows, ("topic", "count"), as_json, "There are no memories yet.")


@app.command("set")
def set_use(
    memory_id: MemoryId,
    use: Annotated[Use | None, typer.Option(help=_USE_HELP)] = None,
    shared: Annotated[
        bool | None, typer.Option("--shared/--private", help="Whether every user may find it.", show_default=False)
    ] = None,
) -> None:
    """Change who may use a memory."""
    if use is None and shared is None:
        raise HousekeyError("Give --use, --shared or --private.")
    values = {"id": memory_id, "use": use, "scope": {True: "shared", False: "user", None: None}[shared]}
    others = connect().memory.UpdateMemory(build(pb.UpdateMemoryRequest, values)).restricted_count
    show(f"Changed {memory_id}{f', and {_count(others, "record")} that said the same' if others else ''}.")


@app.command("show")
def show_memory(memory_id: MemoryId, as_json: Json = False) -> None:
    """Show a memory: its source, why it was kept, who read it, and its history."""
    details = to_plain(connect().memory.GetMemory(pb.GetMemoryRequest(id=memory_id)))
    record = details.pop("memory") | details
    if as_json:
        return show_json(record)
    show(f"{record['id']}: {record['kind']}, {record['state']}", "bold")
    _show_quoted(record["text"])
    unlisted = int(record["read_count"]) - len(record["reads"])
    readers = [f"{read['run_id']} at {cell('read_time', read['time'])}" for read in record["reads"]]
    lines = {
        "Why": [record["reason"]],
        "Date": [cell("create_time", record["time"])],
        "Expires": [record["expire_time"] and cell("expire_time", record["expire_time"])],
        "Source": [", ".join(filter(None, (record["source"], record["place"])))],
        **{name.title(): [record[name]] for name in ("title", "speaker", "conversation", "scope", "use")},
        "Labels": [", ".join(record["labels"])],
        "Confidence": [f"{record['confidence']:g}"],
        "Drawn from": record["derived_from"],
        "Drawn on by": record["derived_ids"],
        "Resembles": [record["conflicts_with"]],
        "Superseded by": [record["superseded_by"]],
        "Read by": [_count(unlisted, "earlier run") if unlisted > 0 else "", *(readers or ["no run yet"])],
        "Earlier": [
            f"{each['id']} {cell('create_time', each['time'])[:10]} {each['text']}" for each in record["history"]
        ],
    }
    for label, values in lines.items():
        for index, value in enumerate(filter(None, values)):
            show(f"{'' if index else label:16}{one_line(value, 1000)}")
    return None


def _show_quoted(text: str) -> None:
    """Whole, and behind a bar, so that it cannot pass for Housekey's own words."""
    show("\n".join(f"  | {line}" for line in text.splitlines()))


@app.command()
def correct(memory_id: MemoryId, text: Text) -> None:
    """Replace a memory's text. The old text stays in its history."""
    withdrawn = connect().memory.CorrectMemory(pb.CorrectMemoryRequest(id=memory_id, text=text)).withdrawn_count
    show(f"Corrected {memory_id}{f', and withdrew {_count(withdrawn, "record")} drawn from it' if withdrawn else ''}.")


@app.command()
def restore(memory_id: MemoryId) -> None:
    """Undo a supersession. The memory that took its place stays too."""
    connect().memory.RestoreMemory(pb.RestoreMemoryRequest(id=memory_id))
    show(f"Restored {memory_id}.")


@app.command()
def forget(
    memory_id: MemoryId,
    transcripts: Annotated[
        bool | None,
        typer.Option("--transcripts/--keep-transcripts", help="Erase it from transcripts too, or do not. No question."),
    ] = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="ID", help="Leave this, though it says the same.")] = None,
    also: Annotated[list[str] | None, typer.Option(metavar="ID", help="Erase this, which only comes close.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be erased.")] = False,
    as_json: Json = False,
) -> None:
    """Erase a memory, and what says the same in memory, conversations, the feed, notices and goals."""
    request = pb.ForgetMemoryRequest(id=memory_id, keep_transcripts=transcripts is False, keep_ids=keep, also_ids=also)
    forget_it = partial(connect().memory.ForgetMemory, request, timeout=_LONG_SECONDS)
    asks = transcripts is None and has_terminal() and not (dry_run or as_json)
    request.validate_only = dry_run or asks
    found = forget_it()
    if as_json:
        return show_json(to_plain(found))
    _show_mentions(found, "This goes with it:" if request.validate_only else "Erased with it:")
    if asks:
        if found.mentions and read_line("Go on? [y/N]: ").strip().lower() not in ("y", "yes"):
            raise HousekeyError("Nothing was erased. `--keep ID` and `--also ID` change what goes.")
        request.validate_only = False
        forget_it()
    return show(f"Nothing was erased, and {memory_id} stays." if dry_run else f"Forgot {memory_id}.")


def _show_mentions(found: pb.ForgetMemoryResponse, heading: str) -> None:
    headings = {
        (True, True): heading,
        (True, False): "Kept, as you asked:",
        (False, False): "These only come close, and stay. `--also ID` erases one too:",
    }
    for state, title in headings.items():
        mentions = [each for each in found.mentions if (each.is_same or each.is_erased, each.is_erased) == state]
        if mentions:
            show(title, "bold")
        for each in mentions[:_SHOWN_MENTIONS]:
            show(f"  {to_word(pb.MentionPlace, each.place):16}{each.id}  {one_line(each.text, 200)}")
        if mentions[_SHOWN_MENTIONS:]:
            show(f"  and {len(mentions) - _SHOWN_MENTIONS:,} more")
    if skipped := [to_word(pb.MentionPlace, place) for place in found.skipped_places]:
        show(f"Not searched, so it may still be there: {', '.join(skipped)}.", "yellow")


@app.command()
def scrub(
    texts: Annotated[list[str], typer.Argument(metavar="TEXT", help="Words to erase, or the ids of memories.")],
) -> None:
    """Erase words from all transcripts. Memories that hold them stay: see `forget`."""
    ids = [text for text in texts if re.fullmatch(r"mem_\w{12}", text)]
    request = ScrubTranscriptsRequest(texts=[text for text in texts if text not in ids], memory_ids=ids)
    scrubbed = connect().runs.ScrubTranscripts(request, timeout=_LONG_SECONDS)
    show(f"Erased it from {_count(len(scrubbed.run_ids), 'transcript')}.")


@app.command()
def review(
    memory_id: Annotated[str, typer.Argument(metavar="ID", help="Answer for this one only.")] = "",
    answer: Annotated[
        Literal["accept", "reject", "keep-both"] | None,
        typer.Argument(metavar="accept|reject|keep-both", help="The answer."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Go through proposals, look-alikes and additions to your profile. Accepting a text makes it trusted."""
    gateway = connect()
    if answer:
        return _answer(gateway, memory_id, answer)
    if memory_id:
        waiting = [to_plain(gateway.memory.GetMemory(pb.GetMemoryRequest(id=memory_id)).memory)]
    else:
        waiting = listing(gateway.memory.ListMemories, pb.ListMemoriesRequest(view=pb.MEMORY_VIEW_REVIEW))
    if as_json:
        return show_json(waiting)
    for record in waiting:
        _put_for_review(gateway, record["id"])
    if not waiting:
        note("Nothing waits for review.")
    elif not has_terminal():
        note("Answer with: housekey memory review ID accept|reject|keep-both")
    return None


def _day_of(record: pb.Memory) -> str:
    return cell("create_time", to_plain(record)["time"])[:10]


def _put_for_review(gateway: Gateway, memory_id: str) -> None:
    details = gateway.memory.GetMemory(pb.GetMemoryRequest(id=memory_id))
    record = details.memory
    show(f"{record.id}, {_day_of(record)}, from {one_line(record.source)}. {details.reason}", "bold")
    _show_quoted(record.text)
    choices = "[a]ccept, [r]eject"
    if record.conflicts_with:
        rival = gateway.memory.GetMemory(pb.GetMemoryRequest(id=record.conflicts_with)).memory
        show(f"It resembles {rival.id}, {_day_of(rival)}:")
        _show_quoted(rival.text)
        choices = "[a]ccept the first in place of the second, [r]eject the first, keep [b]oth"
    if has_terminal():
        typed = read_line(f"{choices}, or Enter for later: ")
        if answer := _ANSWERS.get(typed.strip().lower().removeprefix("keep").strip(" -")[:1]):
            _answer(gateway, record.id, answer)


def _answer(gateway: Gateway, memory_id: str, answer: str) -> None:
    gateway.memory.ReviewMemory(build(pb.ReviewMemoryRequest, {"id": memory_id, "answer": answer}))
    show("Both hold." if answer == "keep-both" else f"{answer.title()}ed {memory_id}.")


@app.command()
def principles(
    learn: Annotated[
        bool | None,
        typer.Option("--on/--off", help="Whether the nightly pass looks for them.", show_default=False),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show your principles, the question that waits for you, and the themes of your notes."""
    memory = connect().memory
    if learn is not None:
        memory.SetPrincipleLearning(pb.SetPrincipleLearningRequest(is_learning=learn))
    found = memory.GetPrinciples(pb.GetPrinciplesRequest())
    if as_json:
        return show_json(to_plain(found))
    groups = {"Principle": found.principles, "Is this a principle of yours?": found.questions, "Theme": found.themes}
    for heading, group in groups.items():
        for each in group:
            show(f"{heading} {each.memory.id}  {one_line(each.memory.title.partition('/')[2])}".strip(), "bold")
            _show_quoted(each.memory.text)
            for source in each.sources:
                show(f"    from {source.id}  {one_line(source.text, 100)}")
    if found.questions:
        note("Answer with `housekey memory review ID accept|reject`, or in your words with `memory correct ID TEXT`.")
    return note(
        "The nightly pass looks for more." if found.is_learning else "With --on, the nightly pass looks for them."
    )


@app.command("import")
def import_path(
    path: Annotated[Path, typer.Argument(help="JSON Lines, a note or a document, a folder of them, or an export.")],
    dates: Annotated[
        Literal["day-first", "month-first"] | None, typer.Option(help="How to read a date such as 01/02/2024.")
    ] = None,
    untrusted: Annotated[bool, typer.Option("--untrusted", help="Someone else wrote it.")] = False,
    as_json: Json = False,
) -> None:
    """Bring in records. Importing the same again adds nothing."""
    from housekey.cli.importing.report import place_of
    from housekey.cli.importing.upload import Upload
    from housekey.user_data.source_listing import Listing

    start = ImportStart(memory_only=True, untrusted=untrusted, is_day_first=dates == "day-first" if dates else None)
    files = Listing(path, start)
    with closing(Upload(connect(), files)) as upload:
        report = upload.report
    counts = {name: getattr(report.memories, f"{name}_count") for name in _IMPORT_COUNTS}
    folder = Path(start.source.path).parent if start.is_file else Path(start.source.path)
    skipped = sorted(report.skipped, key=lambda each: (each.where, each.line))
    problems = [
        {"file": str(folder / each.where), "line": each.line, "message": each.reason, "is_intended": not each.is_damage}
        for each in skipped
    ]
    for remark in report.remarks[:_SHOWN_PROBLEMS]:
        note(remark, "yellow")
    for each in skipped[:_SHOWN_PROBLEMS]:
        note(f"{folder / place_of(each)}: {each.reason}", "yellow")
    if problems[_SHOWN_PROBLEMS:]:
        note(f"There are {len(problems) - _SHOWN_PROBLEMS:,} more; --json lists them all.", "yellow")
    if report.passed_over_count:
        note(f"Passed over {_count(report.passed_over_count, 'file')} of other kinds.")
    told = [f"{number:,} {name}" for name, number in {**counts, "left out": len(problems)}.items() if number]
    show_result({**counts, "problems": problems}, f"{', '.join(told) or '0 added'}.", as_json)
    if any(each.is_damage for each in report.skipped):
        raise HousekeyError("Some of it was left out, and the rest is in. Mend it and import again.")
    if not any(counts.values()):
        raise HousekeyError(f"{path} holds nothing to import. JSON Lines, notes and documents are read.")


@app.command()
def export(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")]) -> None:
    """Write all of it as Markdown, which opens in Obsidian and imports again with your edits."""
    from housekey.cli import memory_export

    show(f"Wrote {_count(memory_export.export(connect(), folder.expanduser()), 'record')} to {folder}.")


@app.command()
def upkeep() -> None:
    """Run the nightly pass now, on imported records too. It calls the model if there is something new."""
    done = connect().memory.RunUpkeep(pb.RunUpkeepRequest(), timeout=_LONG_SECONDS)
    if done.read_count:
        show(f"Read {_count(done.read_count, 'record')} and wrote {_count(done.written_count, 'sentence')}.")
    if done.theme_count:
        asked = " and has a question" * bool(done.question_id)
        show(f"Found {_count(done.theme_count, 'theme')}{asked}: housekey memory principles")
    if done.waiting_count:
        show(f"{_count(done.waiting_count, 'record')} left for another pass.")
    elif not (done.read_count or done.theme_count):
        show("There is nothing new.")
