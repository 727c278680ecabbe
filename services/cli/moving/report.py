"""What an import would bring or has brought, and what it leaves out."""

import sys
from collections import defaultdict
from dataclasses import asdict
from typing import Any

from housekey.cli.moving.sending import Tally
from housekey.cli.moving.source import Source
from housekey.cli.output import one_line, show

_SHOWN = 15


def as_json(source: Source, tally: Tally) -> dict[str, Any]:
    return {
        "added": {noun.replace(" ", "_"): count for noun, count in tally.added.items()},
        "unchanged": {noun.replace(" ", "_"): count for noun, count in tally.unchanged.items()},
        "names": tally.names,
        "skipped": [asdict(each) for each in dict.fromkeys(source.skipped)],
        "secrets": [{"name": each.name, "where": each.where} for each in source.secrets],
        "remarks": source.remarks,
    }


def _show_some(lines: list[str], indent: str, whole: bool) -> None:
    for line in lines if whole else lines[:_SHOWN]:
        show(indent + one_line(line, sys.maxsize))
    if not whole and len(lines) > _SHOWN:
        show(f"{indent}and {len(lines) - _SHOWN:,} more, which --all lists", "dim")


def show_tally(tally: Tally, heading: str, whole: bool) -> None:
    show(f"{heading}{':' if tally.added else ' nothing new.'}", "bold")
    for noun, count in tally.added.items():
        show(f"  {noun}: {count:,}" + (f", from {len(tally.conversations):,} chats" if noun == "chat passages" else ""))
        # What gives rights or starts work is never cut short.
        _show_some(tally.names.get(noun, []), "    ", whole or noun in ("grants", "marks", "routines"))
    if tally.unchanged:
        show(f"Already here: {', '.join(f'{noun} {count:,}' for noun, count in tally.unchanged.items())}.")


def show_the_rest(source: Source, whole: bool) -> None:
    by_reason = defaultdict[tuple[bool, str], list[str]](list)
    for each in dict.fromkeys(source.skipped):
        by_reason[each.is_damage, each.reason].append(each.where)
    if by_reason:
        show("Skipped:", "bold")
    for (is_damage, reason), places in sorted(by_reason.items(), key=lambda each: each[0][0]):
        show(f"  {one_line(reason, 1000)}", "red" if is_damage else "")
        _show_some(places, "    ", whole or is_damage)
    _show_some(source.remarks, "", whole)
    if source.secrets:
        show("Secrets, of which none is copied unless you say so:", "bold")
        _show_some([f"{each.name} in {each.where}" for each in source.secrets], "  ", whole=True)
