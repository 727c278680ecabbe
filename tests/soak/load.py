"""The owner's side of the soak. Each job repeats a call until it is acknowledged, and puts that on record."""

import time
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from random import Random

import grpc

from housekey.client import reason_of
from housekey.v1 import approvals_pb2, files_pb2, grants_pb2, routines_pb2, runs_pb2, spaces_pb2
from housekey.v1.memory_pb2 import CreateMemoryRequest
from tests.soak.outside import FRIEND, RECEIPT, SITE, StubbornModel, send_command

ENDED = (runs_pb2.RUN_STATE_SUCCEEDED, runs_pb2.RUN_STATE_FAILED, runs_pb2.RUN_STATE_CANCELLED)
# Of 100 runs. A job `revocation` makes two, one before it and one after.
MIX = {"agent": 12, "asking_agent": 5, "browser": 3, "slot": 20, "asking_slot": 10}
MIX |= {"command": 30, "grant": 10, "revocation": 10}
SPACE, TABLES = "stock", ("bought", "paid")
_VERDICTS = ("NOT_FOUND", "WRONG_STATE", "BAD_INPUT", "REFUSED")
# It only ends a wait that would hang.
_PATIENCE_SECONDS = 180


class StuckError(Exception):
    pass


def until(check, what, pause=0.25):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (result := check()):
        if time.monotonic() > deadline:
            raise StuckError(f"waited {_PATIENCE_SECONDS} s for {what}")
        time.sleep(pause)
    return result


def jobs_for(runs, random):
    """In the proportions of the mix, with at least one of each."""
    counts = {name: max(round(runs * share / 100), 1) for name, share in MIX.items()}
    counts["revocation"] = max(counts["revocation"] // 2, 1)
    counts["command"] += runs - sum(counts.values()) - counts["revocation"]
    jobs = [name for name, number in counts.items() for _ in range(number)] + ["memory"] * (runs // 4)
    jobs += ["file", "removed_file", "row", "revision"] * (runs // 16)
    random.shuffle(jobs)
    return jobs


def content_of(name):
    return (random := Random(name)).randbytes(random.choice([0, 900, 70_000, 300_000]))


class Owner:
    """A job takes its mark and its own source of randomness, and says whether all went as on a quiet day."""

    def __init__(self, gateway, record):
        self._gateway, self._record = gateway, record

    def insist(self, method, request, unless=()):
        """Returns the reply, or None for one of those refusals."""

        def attempt():
            try:
                return [method(request() if callable(request) else request)]
            except grpc.RpcError as error:
                if (reason := reason_of(error)) in unless:
                    return [None]
                if reason in _VERDICTS:
                    raise
                self._record.count(f"calls that failed: {reason}")

        return until(attempt, f"an answer to {type(request).__name__}")[0]

    def memory(self, mark, _random):
        text = f"Shelf {mark} was dusted."
        saved = self.insist(self._gateway.memory.CreateMemory, CreateMemoryRequest(text=text)).memory
        self._record.memories[saved.id] = text
        return True

    def file(self, mark, _random):
        self._record.files[self._upload(mark)] = mark
        return True

    def removed_file(self, mark, _random):
        removal = files_pb2.DeleteFileRequest(id=self._upload(mark))
        self.insist(self._gateway.files.DeleteFile, removal, unless=["NOT_FOUND"])
        self._record.removed_files.add(removal.id)
        return True

    def _upload(self, name):
        data = content_of(name)
        parts = [{"start": {"name": name, "size_bytes": len(data)}}, {"data": data[:50_000]}, {"data": data[50_000:]}]
        requests = [files_pb2.CreateFileRequest(**part) for part in parts]
        upload = partial(self.insist, self._gateway.files.CreateFile, lambda: iter(requests), unless=["WRONG_STATE"])
        return until(upload, f"room for the file {name}").file.id

    def row(self, mark, _random):
        """In two tables at once, with enough beside it to need new pages."""
        statements = [{"sql": f"INSERT OR IGNORE INTO {each} VALUES ('{mark}', randomblob(5000))"} for each in TABLES]
        self.insist(self._gateway.spaces.QuerySpace, spaces_pb2.QuerySpaceRequest(space=SPACE, statements=statements))
        self._record.rows.add(mark)
        return True

    def revision(self, mark, random):
        migration = "".join(f"CREATE TABLE {each} (mark TEXT PRIMARY KEY, filler BLOB);" for each in TABLES)
        code = {"index.html": f"<p>{mark}", "migrations/001.sql": migration}
        files = [{"path": path, "content": text.encode()} for path, text in code.items()]
        self.insist(self._gateway.spaces.PublishSpace, spaces_pb2.PublishSpaceRequest(name=SPACE, files=files))
        return self.row(mark, random)

    def browser(self, mark, random):
        return self.agent(mark, random, to=SITE)

    def agent(self, mark, random, to=FRIEND):
        request = runs_pb2.CreateRunRequest(
            prompt=StubbornModel.prompt(mark, to, random.random() < 0.5), request_id=mark
        )
        return self._see_through(self.insist(self._gateway.runs.CreateRun, request).run.id, mark, random)

    def asking_agent(self, mark, random):
        self._record.forbidden.add(mark)
        return self.agent(mark, random, to=f"stranger-{mark}")

    def slot(self, mark, random, to=FRIEND):
        """A routine of one command, which starts over when it is interrupted. The clock fires it, or the owner."""
        routines, is_by_hand = self._gateway.routines, random.random() < 0.5

        def creation():
            due = datetime.now(UTC) + timedelta(seconds=2, days=30 * is_by_hand)
            steps = [routines_pb2.Step(command=f"{send_command(mark, to)}; sleep 0.1")]
            spec = routines_pb2.RoutineSpec(name=mark, schedule={"at": due.isoformat()}, workflow={"steps": steps})
            return routines_pb2.CreateRoutineRequest(spec=spec)

        def routine():
            self.insist(routines.CreateRoutine, creation, unless=("WRONG_STATE", "BAD_INPUT"))  # made already, or late
            return self.insist(routines.GetRoutine, routines_pb2.GetRoutineRequest(routine=mark), unless=["NOT_FOUND"])

        def run_id():
            slots = self.insist(routines.ListSlots, routines_pb2.ListSlotsRequest(routine=mark)).slots
            return slots and slots[0].run_id

        routine_id = until(routine, f"the routine {mark}").routine.id
        self._record.routines[routine_id] = ""
        if is_by_hand:
            request = routines_pb2.RunRoutineRequest(routine=mark, request_id=mark)
            self._record.routines[routine_id] = self.insist(routines.RunRoutine, request).slot.id
        return self._see_through(until(run_id, f"the run of the routine {mark}", 0.5), mark, random)

    def asking_slot(self, mark, random):
        self._record.forbidden.add(mark)
        return self.slot(mark, random, to=f"stranger-{mark}")

    def command(self, mark, _random, to=FRIEND):
        """An exec, which tries three times. Only a call that got no run is made again."""
        # A call that broke before it named its run may still have started one, so the next is another write.
        marks = (f"{mark}.{number}" for number in count())

        def execute():
            fresh, run_id, output = next(marks), "", b""
            if mark in self._record.forbidden:
                self._record.forbidden.add(fresh)
            script = f"for try in 1 2 3; do {send_command(fresh, to)} | grep {RECEIPT} && break; sleep 0.1; done"
            start = runs_pb2.ExecRequest(start=runs_pb2.ExecStart(command=["bash", "-c", script]))
            try:
                for response in self._gateway.runs.Exec(iter([start]), timeout=_PATIENCE_SECONDS):
                    run_id, output = run_id or response.run_id, output + response.stdout
            except grpc.RpcError as error:
                self._record.count(f"calls that failed: {reason_of(error)}")
            return run_id and (fresh, run_id, output)

        sent_mark, run_id, output = until(execute, f"the exec {mark} to start", 0.5)
        self._record.runs[run_id] = None
        for approval in self._pending(run_id):
            self._answer(approval, is_yes=False)
        if is_sent := RECEIPT.encode() in output:
            self._record.confirmed.add(sent_mark)
        return is_sent

    def grant(self, mark, random):
        self._record.grants.add(self._give_grant(mark))
        return self.command(mark, random, to=f"guest-{mark}")

    def revocation(self, mark, random):
        grant_id = self._give_grant(mark)
        was_sent = self.command(mark, random, to=f"guest-{mark}")
        self.insist(self._gateway.grants.RevokeGrant, grants_pb2.RevokeGrantRequest(id=grant_id), unless=["NOT_FOUND"])
        self._record.revoked.add(grant_id)
        self._record.forbidden.add(f"{mark}-late")
        return not self.command(f"{mark}-late", random, to=f"guest-{mark}") and was_sent

    def _give_grant(self, mark):
        request = grants_pb2.CreateGrantRequest(action="acme.send", targets=[f"guest-{mark}"], request_id=mark)
        return self.insist(self._gateway.grants.CreateGrant, request).grant.id

    def _see_through(self, run_id, mark, random):
        """The owner says yes, no or nothing to the write, and always no to a possible repeat."""
        self._record.runs[run_id] = None
        answer = random.choices(["yes", "no", "nothing"], [7, 2, 1])[0] if mark in self._record.forbidden else "yes"

        def outcome():
            run = self.insist(self._gateway.runs.GetRun, runs_pb2.GetRunRequest(id=run_id)).run
            for approval in self._pending(run_id) if run.state == runs_pb2.RUN_STATE_PARKED else ():
                if answer == "nothing":
                    return run
                if is_yes := answer == "yes" and "may repeat" not in approval.reason:
                    self._record.forbidden.discard(mark)
                self._answer(approval, is_yes)
            return run.state in ENDED and run

        run = until(outcome, f"the run {run_id} ({mark}) to end", 0.5)
        self._record.runs[run_id] = run.state
        if RECEIPT in run.result:
            self._record.confirmed.add(mark)
        return run.state != runs_pb2.RUN_STATE_FAILED and (RECEIPT in run.result) == (answer == "yes")

    def _pending(self, run_id):
        request = approvals_pb2.ListApprovalsRequest(run_id=run_id)
        return self.insist(self._gateway.approvals.ListApprovals, request).approvals

    def _answer(self, approval, is_yes):
        approvals, ids = self._gateway.approvals, [approval.id]
        method, request, state = (
            (approvals.Approve, approvals_pb2.ApproveRequest(ids=ids), approvals_pb2.APPROVAL_STATE_APPROVED)
            if is_yes
            else (approvals.Deny, approvals_pb2.DenyRequest(ids=ids), approvals_pb2.APPROVAL_STATE_DENIED)
        )
        if self.insist(method, request, unless=["WRONG_STATE"]):
            self._record.answers[approval.id] = state
        if "may repeat" in approval.reason:
            self._record.count("repeats that asked")
