"""Says what each of a reply's steps did, such as "Read 12 mails".

The words come from Sentinel's verdicts and authd's ledger. The sandbox's own account only says when a step began.
"""

import asyncio
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from housekey.common.database.engine import MAX_PAGE_SIZE
from housekey.common.json_values import field_of
from housekey.common.rpc.messages import to_plain
from housekey.gateway.api.own_client import Api
from housekey.v1.audit_pb2 import ListAuditEntriesRequest
from housekey.v1.ledger_pb2 import EFFECT_STATE_DONE, Effect, ListEffectsRequest
from housekey.v1.runs_pb2 import RunTranscript

_SEARCH_MAIL = ("search", "searched", "your mail")
# For an action, or else for its last part: the verb, its past, and what it is done to. `#` counts the noun after it.
_WORDS = {
    "gmail.read": ("read", "read", "#mail"),
    "gmail.send": ("send", "sent", "#mail"),
    "gmail.draft": ("draft", "drafted", "#mail"),
    "gmail.trash": ("bin", "binned", "mail"),
    "gmail.label": ("label", "labelled", "mail"),
    "mailbox.search": _SEARCH_MAIL,
    "mailbox.read": ("read", "read", "#mail"),
    "mailbox.send": ("send", "sent", "#mail"),
    "mailbox.draft": ("draft", "drafted", "#mail"),
    "mailbox.move": ("move", "moved", "#mail"),
    "mailbox.trash": ("bin", "binned", "#mail"),
    "mailbox.mark": ("mark", "marked", "#mail"),
    "outlook.read": ("read", "read", "#mail"),
    "outlook.send": ("send", "sent", "#mail"),
    "outlook.draft": ("draft", "drafted", "#mail"),
    "outlook.trash": ("bin", "binned", "#mail"),
    "outlook.label": ("mark or file", "marked or filed", "mail"),
    "outlook.move": ("move", "moved", "#mail"),
    "outlook-calendar.read": ("read", "read", "your calendar"),
    "outlook-calendar.add": ("add", "added", "#appointment"),
    "outlook-calendar.change": ("change", "changed", "#appointment"),
    "outlook-calendar.cancel": ("cancel", "cancelled", "#appointment"),
    "outlook-calendar.answer": ("answer", "answered", "#invitation"),
    "caldav.read": ("read", "read", "your calendar"),
    "caldav.save": ("save", "saved", "#appointment"),
    "google-calendar.read": ("read", "read", "your calendar"),
    "google-calendar.add": ("add", "added", "#appointment"),
    "google-calendar.change": ("change", "changed", "#appointment"),
    "google-calendar.cancel": ("cancel", "cancelled", "#appointment"),
    "github.push": ("push", "pushed", "to GitHub"),
    "github.comment": ("write", "wrote", "#comment on GitHub"),
    "slack.send": ("send", "sent", "#message on Slack"),
    "brave.search": ("search", "searched", "the web"),
    "searxng.search": ("search", "searched", "the web"),
    "web.read": ("read", "read", "#page on the web"),
    "web.write": ("send", "sent", "#request to the web"),
    "web.research": ("research", "researched", "#question"),
    "browser.read": ("look", "looked", "at a page"),
    "browser.act": ("use", "used", "a page"),
    "browser.enter": ("fill in", "filled in", "#field"),
    "browser.visit": ("browse", "browsed", "as you"),
    "browser.sign_in": ("use", "used", "your login"),
    "browser.submit": ("send", "sent", "#form"),
    "package.fetch": ("fetch", "fetched", "packages"),
    "memory.read": ("look", "looked", "in memory"),
    "memory.write": ("remember", "remembered", "#thing"),
    "memory.correct": ("correct", "corrected", "a memory"),
    "memory.forget": ("forget", "forgot", "a memory"),
    "file.read": ("read", "read", "your files"),
    "file.send": ("hand over", "handed over", "#file"),
    "goal.read": ("read", "read", "your goals"),
    "goal.write": ("update", "updated", "your goals"),
    "routine.read": ("read", "read", "your routines"),
    "routine.create": ("add", "added", "#routine"),
    "routine.edit": ("change", "changed", "#routine"),
    "routine.remove": ("remove", "removed", "#routine"),
    "run.delegate": ("start", "started", "#child run"),
    "skill.propose": ("propose", "proposed", "#skill"),
    "connector.add": ("add", "added", "#connector"),
    "space.read": ("read", "read", "a space"),
    "space.write": ("change", "changed", "a space"),
    "space.drop": ("drop", "dropped", "data from a space"),
}
# These actions also cover lists, labels and attachments, which are not mails.
_READS_MAIL = ("gmail.read", "mailbox.read", "outlook.read")
_ONE_MAIL = re.compile(r"/(?:messages|threads)/[^/]+(?:/source|/\$value)?$")
# A file shows as itself, and one that the reply links to belongs to no step.
_UNTOLD = (("model.infer", "allow"), ("file.send", "allow"))
_UNDONE = {"ask": "asked to", "tried": "tried to", "deny": "was not allowed to", "hand-off": "left it to you to"}
# For a step without a verdict. These have only the sandbox's word, so none says that anything left it.
_TOOLS = {
    "shell": ("Running", "Ran", "Ran", "a command"),
    "read_file": ("Reading", "Read", "Could not read", "a file"),
    "write_file": ("Writing", "Wrote", "Could not write", "a file"),
    "edit_file": ("Editing", "Edited", "Could not edit", "a file"),
    "send_file": ("Picking", "Picked", "Could not send", "a file"),
    "load": ("Loading", "Loaded", "Could not load", "instructions"),
    "ask_to_connect": ("Asking", "Asked", "Could not ask", "for an account"),
    "ask_owner": ("Asking", "Asked", "Could not ask", "you"),
}


def tool_words(name: str, result: dict[str, Any] | None) -> str:
    begun, done, failed, what = _TOOLS.get(name, ("Using", "Used", "Used", "a tool"))
    return f"{begun if result is None else failed if result['failed'] else done} {what}"


def _phrase(action: str, outcome: str, count: int) -> str:
    connector, _, deed = action.partition(".")
    usual = ("read", "read", connector) if deed == "read" else ("use", "used", action)
    verb, past, what = _WORDS.get(action, usual)
    if what.startswith("#"):
        what = re.sub(r"#(child run|\w+)", rf"{count:,} \1{'s' * (count != 1)}", what)
    elif count > 1:
        what += f" {count:,} times"
    return f"{past} {what}" if outcome == "allow" else f"{_UNDONE[outcome]} {verb} {what}"


def headline(verdicts: Sequence[dict[str, Any]], effects: Sequence[Effect]) -> str:
    """A write counts as done only if the ledger says so."""
    counts = Counter[tuple[str, str]]()
    done = Counter(each.action for each in effects if each.state == EFFECT_STATE_DONE)
    for each in verdicts:
        action, outcome, request = each["action"], each["verdict"], field_of(each, "input", "request") or {}
        if (action, outcome) == ("browser.sign_in", "allow") and not request.get("method"):
            continue  # the form was only filled in, and has a verdict of its own as it leaves
        if action in _READS_MAIL and not _ONE_MAIL.search(request.get("path", "")):
            action = "mailbox.search"
        if outcome != "ask" and counts[action, "ask"]:  # it was answered while the request waited
            counts[action, "ask"] -= 1
        is_in_ledger = request.get("method") and field_of(each, "input", "action", "risk") in ("write", "critical")
        if outcome == "allow" and is_in_ledger:
            done[action] -= 1
            outcome = "allow" if done[action] >= 0 else "tried"
        counts[action, outcome] += 1
    sentence = ", ".join(_phrase(*key, count) for key, count in counts.items() if count)
    return sentence[:1].upper() + sentence[1:]


async def headlines(api: Api, transcript: RunTranscript) -> dict[int, str]:
    """By the sequence numbers of the tool calls. A step in which nothing was judged has none."""
    if not (calls := [event for event in transcript.events if event.HasField("tool_call")]):
        return {}
    of_run: dict[str, Any] = {"run_id": transcript.run_id, "page_size": MAX_PAGE_SIZE}
    judged, sent = await asyncio.gather(
        api.audit.ListAuditEntries(ListAuditEntriesRequest(kind="decision", **of_run)),
        api.ledger.ListEffects(ListEffectsRequest(**of_run)),
    )
    starts = [call.create_time.ToMicroseconds() for call in calls]
    verdicts, effects = defaultdict[int, list[dict[str, Any]]](list), defaultdict[int, list[Effect]](list)

    results = (event for event in transcript.events if event.HasField("tool_result"))
    ends = {each.tool_result.call_id: each.create_time.ToMicroseconds() for each in results}
    asked_in: dict[str, int] = {}

    def step_of(record: Any, approval_id: str = "") -> int:
        """A step that waits for an approval is still under way when the next ones begin."""
        time = record.create_time.ToMicroseconds()
        step = asked_in.get(approval_id, -1)
        if step < 0 or ends.get(calls[step].tool_call.id, time) < time:
            step = bisect_right(starts, time) - 1
        if approval_id:
            asked_in[approval_id] = step
        return step

    for entry in judged.entries:
        # authd's own read, or the page's.
        if "is_look_up" in entry.details or "page" in entry.details:
            continue
        if entry.details and (entry.details["action"], entry.details["verdict"]) not in _UNTOLD:
            details = to_plain(entry)["details"]
            verdicts[step_of(entry, details.get("approval_id", ""))].append(details)
    for effect in sent.effects:
        effects[step_of(effect, effect.approval_id)].append(effect)
    found = {step: headline(its, effects[step]) for step, its in verdicts.items()}
    if judged.next_page_token and (last := step_of(judged.entries[-1])) in found:
        found[last] += ", and perhaps more"
    return {calls[step].sequence: words for step, words in found.items() if step >= 0}
