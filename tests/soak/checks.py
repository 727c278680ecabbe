"""Holds the stack's final state, as its public API gives it, against the driver's record."""

import json
import re
from collections import Counter, defaultdict
from itertools import pairwise

from housekey.client import each
from housekey.v1 import ledger_pb2, routines_pb2, runs_pb2
from housekey.v1.approvals_pb2 import APPROVAL_STATE_PENDING, ListApprovalsRequest
from housekey.v1.audit_pb2 import ListAuditEntriesRequest, VerifyAuditRequest
from housekey.v1.files_pb2 import ListFilesRequest
from housekey.v1.grants_pb2 import ListGrantsRequest
from housekey.v1.memory_pb2 import MEMORY_VIEW_ALL, ListMemoriesRequest
from housekey.v1.notices_pb2 import ListNoticesRequest
from housekey.v1.spaces_pb2 import QuerySpaceRequest
from tests.soak.load import ENDED, SPACE, TABLES, content_of

TICKER, TICK_SECONDS = "ticker", 5
_WRITES = ("acme.send", "browser.submit")
_SLOT_STATES = {
    runs_pb2.RUN_STATE_SUCCEEDED: routines_pb2.SLOT_STATE_SUCCEEDED,
    runs_pb2.RUN_STATE_FAILED: routines_pb2.SLOT_STATE_FAILED,
    runs_pb2.RUN_STATE_CANCELLED: routines_pb2.SLOT_STATE_CANCELLED,
    runs_pb2.RUN_STATE_PARKED: routines_pb2.SLOT_STATE_PARKED,
}


class FinalState:
    def __init__(self, gateway, record):
        self._record = record
        self._runs = {run.id: run for run in each(gateway.runs.ListRuns, runs_pb2.ListRunsRequest())}
        self._approvals = list(each(gateway.approvals.ListApprovals, ListApprovalsRequest(include_settled=True)))
        self._memories = list(each(gateway.memory.ListMemories, ListMemoriesRequest(view=MEMORY_VIEW_ALL)))
        self._grants = {grant.id for grant in each(gateway.grants.ListGrants, ListGrantsRequest())}
        self._files = {file.id: file.name for file in each(gateway.files.ListFiles, ListFilesRequest())}
        self._altered = [
            one for one, name in self._files.items() if b"".join(gateway.download(one)) != content_of(name)
        ]
        reading = QuerySpaceRequest(space=SPACE, statements=[{"sql": f"SELECT mark FROM {name}"} for name in TABLES])
        results = json.loads(gateway.spaces.QuerySpace(reading).results)
        self._tables = [{mark for (mark,) in result["rows"]} for result in results]
        self._ticker = gateway.routines.GetRoutine(routines_pb2.GetRoutineRequest(routine=TICKER)).routine
        self._slots = list(each(gateway.routines.ListSlots, routines_pb2.ListSlotsRequest()))
        self._effects = list(each(gateway.ledger.ListEffects, ledger_pb2.ListEffectsRequest()))
        self._notices = "".join(map(str, each(gateway.notices.ListNotices, ListNoticesRequest())))
        self._audit = gateway.audit.VerifyAudit(VerifyAuditRequest())
        entries = list(each(gateway.audit.ListAuditEntries, ListAuditEntriesRequest()))
        self._replays = sum(entry.kind == "replay" for entry in entries)
        decisions = [entry.details for entry in entries if entry.kind == "decision"]
        self._allowed = {one["run_id"] for one in decisions if one["action"] in _WRITES and one["verdict"] == "allow"}

    def problems(self):
        parts = (self._of_runs, self._of_memories, self._of_grants, self._of_slots, self._of_ticks, self._of_effects)
        return [*(problem for part in parts for problem in part()), *self._of_files_and_rows(), *self._of_audit()]

    def counts(self):
        counts = Counter({"audit entries": self._audit.entry_count, "repeats answered from the ledger": self._replays})
        counts.update({"slots": len(self._slots), "writes that arrived": len(self._record.arrivals)})
        counts["writes of unknown outcome"] = sum(one.state == ledger_pb2.EFFECT_STATE_UNKNOWN for one in self._effects)
        for name in ("runs", "memories", "grants", "revoked", "answers", "files", "removed_files", "rows"):
            counts[f"acknowledged: {name}"] = len(getattr(self._record, name))
        for run in (self._runs[run_id] for run_id in self._record.runs if run_id in self._runs):
            state = runs_pb2.RunState.Name(run.state).removeprefix("RUN_STATE_").lower()
            counts.update([f"runs {state}", *["runs with several attempts"] * (run.attempt > 1)])
            if run.state == runs_pb2.RUN_STATE_FAILED:
                kind = "exec" if run.prompt.startswith("bash") else "other"
                counts[f"runs failed, {kind}: {re.sub(r'[a-z]{3}_[a-z0-9]{12}', 'ID', run.error)[:110]}"] += 1
        return counts

    def _of_runs(self):
        for run_id, seen in self._record.runs.items():
            if run_id not in self._runs or seen not in (None, self._runs[run_id].state):
                yield f"run lost: {run_id} is gone, or no longer as it was reported"
        asking = {approval.run_id for approval in self._approvals if approval.state == APPROVAL_STATE_PENDING}
        for run in self._runs.values():
            if run.state not in ENDED and not (run.state == runs_pb2.RUN_STATE_PARKED and run.id in asking):
                yield f"run stuck: {run.id} is {runs_pb2.RunState.Name(run.state)}, and waits for nothing"
            if run.state == runs_pb2.RUN_STATE_FAILED and (not run.error or "internal error" in run.error):
                yield f"run unexplained: {run.id} failed, and does not say why"
        prompts = Counter(run.prompt for run in self._runs.values() if run.prompt)
        yield from (f"run doubled: {prompt}" for prompt, count in prompts.items() if count > 1)

    def _of_memories(self):
        texts = {memory.id: memory.text for memory in self._memories}
        copies = Counter(texts.values())
        for memory_id, text in self._record.memories.items():
            if texts.get(memory_id) != text:
                yield f"memory lost: {memory_id}"
            elif copies[text] > 1:
                yield f"memory doubled: {text}"

    def _of_files_and_rows(self):
        yield from (f"file lost: {one}" for one in self._record.files.items() - self._files.items())
        yield from (f"removal lost: {one}" for one in self._record.removed_files & self._files.keys())
        yield from (f"file altered: {one}" for one in self._altered)
        first, second = self._tables
        yield from (f"row lost: {mark}" for mark in self._record.rows - (first & second))
        yield from (f"transaction split: {mark}" for mark in first ^ second)

    def _of_grants(self):
        yield from (f"grant lost: {grant}" for grant in self._record.grants - self._grants)
        yield from (f"revocation lost: {grant}" for grant in self._record.revoked & self._grants)
        states = {approval.id: approval.state for approval in self._approvals}
        yield from (f"answer lost: {one}" for one, state in self._record.answers.items() if states.get(one) != state)

    def _of_slots(self):
        slots, runs = defaultdict(list), defaultdict(list)
        for slot in self._slots:
            slots[slot.routine_id].append(slot)
            if slot.delivery == routines_pb2.DELIVERY_STATE_PENDING:
                yield f"message stuck: {slot.id}"
        for run in self._runs.values():
            runs[run.routine_id].append(run)
        for routine, slot_id in self._record.routines.items():
            if len(slots[routine]) > 1 or len(runs[routine]) > 1:
                yield f"slot doubled: {routine}"
            elif not (slots[routine] and runs[routine]) or slot_id not in ("", slots[routine][0].id):
                yield f"slot lost: {routine}"
            elif slots[routine][0].state != _SLOT_STATES.get(runs[routine][0].state):
                yield f"slot stuck: {slots[routine][0].id} is not as its run {runs[routine][0].id} is"

    def _of_ticks(self):
        """From the routine's creation until now, one slot for each time."""
        slots = [slot for slot in self._slots if slot.routine_id == self._ticker.id]
        times = [self._ticker.create_time.seconds, *sorted(slot.slot.seconds for slot in slots)]
        if times[-1] < self._ticker.next_time.seconds:  # or it has come since
            times.append(self._ticker.next_time.seconds)
        for earlier, later in pairwise(times):
            if later - earlier != TICK_SECONDS:
                yield f"tick {'lost' if later - earlier > TICK_SECONDS else 'doubled'}: after {earlier}"
        for slot in slots:
            is_excused = slot.state == routines_pb2.SLOT_STATE_MERGED or slot.reason
            if slot.state != routines_pb2.SLOT_STATE_SUCCEEDED and not is_excused:
                yield f"tick stuck: {slot.id}"

    def _of_effects(self):
        arrivals, recorded = Counter(self._record.arrivals), set()
        yield from (f"effect doubled: {mark}" for mark, count in arrivals.items() if count > 1)
        yield from (f"effect without leave: {mark}" for mark in self._record.forbidden & set(arrivals))
        yield from (f"effect lost: {mark} was reported as sent" for mark in self._record.confirmed - set(arrivals))
        for effect in (one for one in self._effects if one.action in _WRITES):
            mark = re.search(r"m\d+[\w.-]*", " ".join([effect.summary, *effect.targets]))[0]
            if effect.state in (ledger_pb2.EFFECT_STATE_DONE, ledger_pb2.EFFECT_STATE_UNKNOWN):
                recorded.add(mark)
            if effect.state == ledger_pb2.EFFECT_STATE_DONE and mark not in arrivals:
                yield f"effect lost: {mark} is done in the ledger"
            if effect.state == ledger_pb2.EFFECT_STATE_SENDING:
                yield f"effect stuck: {mark} ({effect.id} of {effect.run_id}) is still being sent"
            if effect.state == ledger_pb2.EFFECT_STATE_UNKNOWN and effect.id not in self._notices:
                yield f"effect untold: the outcome of {mark} ({effect.id}) is unknown, and there is no notice"
        yield from (f"effect unrecorded: {mark}" for mark in set(arrivals) - recorded)

    def _of_audit(self):
        if self._audit.problem:
            yield f"audit broken: {self._audit.problem}"
        writes = (one for one in self._effects if one.action in _WRITES)
        yield from (f"audit incomplete: {one.id}" for one in writes if one.run_id not in self._allowed)
