"""What follows when a slot's run begins, parks or ends."""

import re
import shlex
from datetime import timedelta

from housekey.scheduler.ledger.firing import finish, start_step
from housekey.scheduler.ledger.sheet import Record, Sheet
from housekey.scheduler.specs import MAX_ITEMS, steps_of

MAX_FAILURES = 5
EDITED = "The routine was edited before this could start."
_FIRST_BACKOFF = timedelta(minutes=1)
# Models dress the word up.
_SILENCE = re.compile(r"\s*|\W*_*nothing[ _]to[ _]report[\W_]*", re.I)
_LINK = re.compile(r"https?://[^\s<>\"'`)\]]{1,2000}")


def is_current(slot: Record, step: int, run_id: str) -> bool:
    """Whether this is the run that the slot waits for. The first to come forward is."""
    return slot.state in ("fired", "parked") and slot.step == step and slot.run_ids[step:] in ([], [run_id])


def begin(sheet: Sheet, slot: Record, run_id: str) -> str:
    """Returns why the run is no longer wanted, or nothing."""
    is_first_attempt = run_id not in slot.run_ids
    _note_run(slot, run_id)
    slot.state = "fired"
    if slot.revision != sheet.routine.revision:
        cancel(sheet, slot, EDITED if is_first_attempt else "The routine was edited while this was under way.")
    elif sheet.routine.pause_reason and is_first_attempt and slot.cause not in ("manual", "replay"):
        cancel(sheet, slot, "The routine was paused before this could start.")
    return str(slot.reason)


def end(sheet: Sheet, slot: Record, run_id: str, state: str, result: str, error: str, labels: list[str]) -> None:
    _note_run(slot, run_id)
    slot.labels = sorted({*slot.labels, *labels})
    is_edited = slot.revision != sheet.routine.revision
    is_check = bool(sheet.spec.check) and slot.step == 0 and not is_edited
    if state in ("parked", "running"):
        slot.state = "parked" if state == "parked" else "fired"
    elif state == "failed":
        fail(sheet, slot, error or "It failed.")
    elif state == "cancelled" and is_check:
        sheet.close(slot, "skipped", error or "Its check was cancelled.")
        sheet.routine.failures, sheet.routine.backoff_time = 0, None
    elif state == "cancelled":
        sheet.close(slot, "cancelled", error or "Its run was cancelled.")
    elif slot.step + 1 >= slot.steps:
        _succeed(sheet, slot, result.strip())
    elif is_edited:
        cancel(sheet, slot, EDITED)
    elif not is_check and steps_of(sheet.spec)[slot.step].prompt and _SILENCE.fullmatch(result):
        _succeed(sheet, slot, "")
    else:
        slot.output = result
        start_step(sheet, slot, slot.step + 1)


def cancel(sheet: Sheet, slot: Record, reason: str) -> None:
    sheet.close(slot, "cancelled", reason)
    sheet.set_aside(slot, reason)


def fail(sheet: Sheet, slot: Record, error: str) -> None:
    """It is not tried again, since it may have written. The owner hears of the first failure, and of the pause."""
    routine = sheet.routine
    routine.failures += 1
    routine.backoff_time = sheet.time + _FIRST_BACKOFF * 4 ** min(routine.failures - 1, MAX_FAILURES)
    finish(sheet, slot, "failed", error)
    sheet.set_aside(slot, error)
    if routine.failures >= MAX_FAILURES and not routine.pause_reason:
        pause_after_failures(sheet, slot, f"It failed {routine.failures} times in a row.")
    elif routine.failures == 1 or slot.cause in ("manual", "replay"):
        sheet.tell(slot, "failure", f"{routine.name} failed: {error}")


def pause_after_failures(sheet: Sheet, slot: Record, reason: str) -> None:
    name, sheet.routine.pause_reason = sheet.routine.name, reason
    advice = f"When that is mended: housekey routines resume {shlex.quote(name)}"
    sheet.tell(slot, "failure", f"{name} is paused. {reason} The last error: {slot.reason}\n{advice}")


def _note_run(slot: Record, run_id: str) -> None:
    slot.run_id, slot.run_ids = run_id, [*slot.run_ids[: slot.step], run_id]


def _succeed(sheet: Sheet, slot: Record, result: str) -> None:
    finish(sheet, slot, "succeeded")
    if _SILENCE.fullmatch(result):
        return
    links = [*(event.link for event in sheet.events_of(slot)), *(url.rstrip(".,;:*") for url in _LINK.findall(result))]
    sheet.add_to_feed(slot, "result", result, list(dict.fromkeys(filter(None, links)))[:MAX_ITEMS])
    # Nobody asked research for this, so it waits in the feed.
    if not sheet.spec.sources:
        sheet.tell(slot, "result", result)
