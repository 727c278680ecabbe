"""What an import would bring or has brought, and what it leaves out."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from housekey.cli.output import one_line, show
from housekey.v1.imports_pb2 import ImportReport, SkippedItem

_SHOWN = 15


def place_of(skipped: SkippedItem) -> str:
    return f"{skipped.where}, line {skipped.line}" if skipped.line else skipped.where


def added_by(report: ImportReport) -> dict[str, int]:
    return {each.noun: each.added_count for each in report.counts if each.added_count}


def _unchanged_by(report: ImportReport) -> dict[str, int]:
    return {each.noun: each.unchanged_count for each in report.counts if each.unchanged_count}


def to_json(report: ImportReport, source: str) -> dict[str, Any]:
    skipped = [{"where": place_of(each), "reason": each.reason, "is_damage": each.is_damage} for each in report.skipped]
    return ({"id": report.import_id} if report.import_id else {}) | {
        "kind": report.kind,
        "source": source,
        "added": {noun.replace(" ", "_"): count for noun, count in added_by(report).items()},
        "unchanged": {noun.replace(" ", "_"): count for noun, count in _unchanged_by(report).items()},
        "removed": report.removed_count,
        "names": {each.noun: list(each.names) for each in report.counts if each.names},
        "skipped": skipped,
        "secrets": [{"name": each.name, "where": each.where} for each in report.secrets],
        "remarks": list(report.remarks),
    }


def _show_some(lines: Sequence[str], indent: str, whole: bool) -> None:
    for line in lines if whole else lines[:_SHOWN]:
        show(indent + one_line(line, sys.maxsize))
    if not whole and len(lines) > _SHOWN:
        show(f"{indent}and {len(lines) - _SHOWN:,} more, which --all lists", "dim")


def show_report(report: ImportReport, heading: str, whole: bool) -> None:
    show(f"{heading}{':' if added_by(report) else ' nothing new.'}", "bold")
    for count in (each for each in report.counts if each.added_count):
        chats = f", from {report.chat_count:,} chats" if count.noun == "chat passages" else ""
        show(f"  {count.noun}: {count.added_count:,}{chats}")
        # What gives rights or starts work is never cut short.
        _show_some(count.names, "    ", whole or count.noun in ("grants", "marks", "routines"))
    if unchanged := _unchanged_by(report):
        show(f"Already here: {', '.join(f'{noun} {number:,}' for noun, number in unchanged.items())}.")
    if report.removed_count:
        show(f"Passages that go, since the source no longer holds them: {report.removed_count:,}.")

    by_reason = defaultdict[tuple[bool, str], list[str]](list)
    for each in report.skipped:
        by_reason[each.is_damage, each.reason].append(place_of(each))
    if by_reason:
        show("Skipped:", "bold")
    for (is_damage, reason), places in sorted(by_reason.items(), key=lambda each: each[0][0]):
        show(f"  {one_line(reason, 1000)}", "red" if is_damage else "")
        _show_some(places, "    ", whole or is_damage)
    _show_some(report.remarks, "", whole)
    if report.secrets:
        show("Secrets, of which none is copied unless you say so:", "bold")
        _show_some([f"{each.name} in {each.where}" for each in report.secrets], "  ", whole=True)
