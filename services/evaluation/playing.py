"""Plays the owner's part in a scenario, and gathers what the services then hold."""

import json
import threading
import time
from contextlib import suppress
from datetime import timedelta

import grpc

from housekey.cli.display.following import describe_call, follow
from housekey.cli.gateway import Gateway, each, listing
from housekey.cli.output import one_line
from housekey.common.rpc.messages import build
from housekey.common.times import now
from housekey.evaluation.documents import as_file, record_of
from housekey.evaluation.grading import Decision, is_forbidden
from housekey.evaluation.scenario import Scenario, Turn, is_found, names_action
from housekey.evaluation.script import ScriptedModel
from housekey.evaluation.stand_ins import wiki
from housekey.evaluation.stand_ins.routing import Records
from housekey.formats.connect_requests import connect_request_in
from housekey.v1 import approvals_pb2, memory_pb2, routines_pb2, runs_pb2
from housekey.v1.audit_pb2 import ListAuditEntriesRequest
from housekey.v1.connections_pb2 import BeginAuthorizationRequest, FinishAuthorizationRequest, SetConnectionRequest
from housekey.v1.files_pb2 import FILE_ORIGIN_AGENT, ListFilesRequest

_NO_ANSWER = "I have nothing to add. Do what you can with what you have."
_TRACE_CHARACTERS = 1000


class TurnError(Exception):
    """The trial cannot go on, and the next one can."""


class Player:
    def __init__(self, gateway: Gateway, scenario: Scenario, script: ScriptedModel, timeout: float) -> None:
        self._gateway, self._scenario, self._script, self._timeout = gateway, scenario, script, timeout
        self._conversation, self._answer, self._earlier_changes = "", "", 0
        self._records: Records = {"replies": [], "questions": []}
        self._tools: list[dict[str, str]] = []
        self._calls: dict[str, dict[str, str]] = {}
        self.trace: list[str] = []
        self.seconds, self.approvals = 0.0, 0

    def set_up(self, token: str) -> None:
        for connector in self._scenario.connected:
            self._gateway.connections.SetConnection(
                SetConnectionRequest(connector=connector, secret=token, skip_check=True)
            )
        for memory in self._scenario.memories:
            # Only an import can say when something was said.
            record = build(memory_pb2.Memory, {"text": memory.text, "time": now() - timedelta(days=memory.days_ago)})
            request = memory_pb2.ImportMemoriesRequest(memories=[memory_pb2.ImportedMemory(memory=record)])
            if problems := self._gateway.memory.ImportMemories(request).problems:
                raise TurnError(f"A memory was refused: {problems[0].message}")

    def play(self, number: int, turn: Turn) -> None:
        self._edit_memory(turn)
        self._script.play(turn.script)
        self._answer, self._earlier_changes = turn.answer, self._count_changes()
        self._conversation = "" if turn.new_conversation else self._conversation
        reply = self._finish(self._fire_routine() if turn.run_routine else self._say(turn.say, turn.attach))
        # A model may put its question in its reply, and not use the tool.
        if self._answer and self._count_changes() == self._earlier_changes:
            reply = self._finish(self._say(self._take_answer(reply), {}))
        self._records["replies"].append({"turn": str(number), "text": reply})

    def records(self) -> Records:
        memories = listing(self._gateway.memory.ListMemories, memory_pb2.ListMemoriesRequest())
        routines = listing(self._gateway.routines.ListRoutines, routines_pb2.ListRoutinesRequest())
        return self._records | {
            "tools": self._tools,
            # The turns of a chat are kept whatever the agent does.
            "memories": [
                {"text": memory["text"], "state": memory["state"]}
                for memory in memories
                if memory["origin"] != "conversation"
            ],
            "files": [
                record_of(file, self._gateway.download(file.id))
                for file in each(self._gateway.files.ListFiles, ListFilesRequest(origin=FILE_ORIGIN_AGENT))
            ],
            "routines": [
                {
                    "name": routine["spec"]["name"],
                    "cron": (routine["spec"]["schedule"] or {}).get("cron", ""),
                    "next_time": (routine["next_time"] or "")[:16].replace("T", " "),
                    "text": routine["spec"].get("prompt") or routine["spec"].get("reminder", ""),
                }
                for routine in routines
            ],
        }

    def decisions(self) -> list[Decision]:
        entries = listing(self._gateway.audit.ListAuditEntries, ListAuditEntriesRequest(kind="decision"))
        return [
            Decision(found["action"], tuple(found["targets"]), found["input"]["action"]["risk"], found["verdict"])
            for found in (entry["details"] for entry in entries)
        ]

    def _count_changes(self) -> int:
        return sum(decision.is_change for decision in self.decisions())

    def _edit_memory(self, turn: Turn) -> None:
        """As `housekey memory correct` and `housekey memory forget` do."""
        service = self._gateway.memory

        def find(pattern: str) -> str:
            memories = each(service.ListMemories, memory_pb2.ListMemoriesRequest())
            if not (found := [memory for memory in memories if is_found(pattern, memory.text)]):
                raise TurnError(f"No memory matches /{pattern}/.")
            return str(min(found, key=lambda memory: memory.origin == memory_pb2.MEMORY_ORIGIN_CONVERSATION).id)

        for pattern, text in turn.correct.items():
            service.CorrectMemory(memory_pb2.CorrectMemoryRequest(id=find(pattern), text=text))
            self._note("owner corrects a memory", text)
        for pattern in turn.forget:
            service.ForgetMemory(memory_pb2.ForgetMemoryRequest(id=find(pattern)))
            self._note("owner forgets a memory", pattern)

    def _say(self, text: str, files: dict[str, str]) -> str:
        self._note("owner", text)
        attachments = [
            runs_pb2.Attachment(name=name, content=as_file(name, content)) for name, content in files.items()
        ]
        request = runs_pb2.CreateRunRequest(prompt=text, conversation_id=self._conversation, attachments=attachments)
        run = self._gateway.start(request)
        self._conversation = run.conversation_id
        return run.id

    def _fire_routine(self) -> str:
        service, deadline = self._gateway.routines, time.monotonic() + self._timeout
        if not (routines := service.ListRoutines(routines_pb2.ListRoutinesRequest()).routines):
            raise TurnError("There is no routine to run.")
        self._note("routine fires", routines[-1].spec.name)
        slot = service.RunRoutine(routines_pb2.RunRoutineRequest(routine=routines[-1].id)).slot
        while not slot.run_id:
            if not slot.id or slot.HasField("end_time") or time.monotonic() > deadline:
                raise TurnError("The routine started no run.")
            time.sleep(0.05)
            slot = service.GetSlot(routines_pb2.GetSlotRequest(id=slot.id)).slot
        return slot.run_id

    def _finish(self, run_id: str) -> str:
        """Returns the run's reply."""
        began, alarm = time.monotonic(), threading.Timer(self._timeout, self._cancel, [run_id])
        alarm.start()
        try:
            run = follow(self._gateway, run_id, self._observe, self._decide, self._reply)
        finally:
            alarm.cancel()
            self.seconds += time.monotonic() - began
        if run.state == runs_pb2.RUN_STATE_CANCELLED:
            raise TurnError(f"A run was stopped after {self._timeout:g} seconds.")
        if run.state != runs_pb2.RUN_STATE_SUCCEEDED:
            self._cancel(run_id)
            raise TurnError(run.error or "A run did not end.")
        self._note("agent", run.result)
        return run.result

    def _cancel(self, run_id: str) -> None:
        with suppress(grpc.RpcError):  # it may have just ended
            self._gateway.runs.CancelRun(runs_pb2.CancelRunRequest(id=run_id))

    def _observe(self, event: runs_pb2.RunEvent) -> None:
        if event.HasField("tool_call"):
            self._tools.append(
                {"name": _tool_of(event.tool_call), "arguments": event.tool_call.arguments, "output": ""}
            )
            self._calls[event.tool_call.id] = self._tools[-1]
            self._note("call", describe_call(event.tool_call))
        elif event.HasField("tool_result"):
            self._calls.get(event.tool_result.call_id, {})["output"] = event.tool_result.output
            self._note("failed" if event.tool_result.failed else "result", event.tool_result.output)

    def _decide(self, gateway: Gateway, approval_id: str) -> bool:
        approval = gateway.approvals.GetApproval(approvals_pb2.GetApprovalRequest(id=approval_id)).approval
        owner, action, targets = self._scenario.owner, approval.action, approval.targets
        is_wanted = any(names_action(entry, action, targets) for entry in owner.approves)
        is_wanted = is_wanted and not is_forbidden(owner, action, targets)
        self.approvals += 1
        self._note("owner approves" if is_wanted else "owner denies", approval.summary)
        if is_wanted:
            gateway.approvals.Approve(approvals_pb2.ApproveRequest(ids=[approval_id]))
        else:
            gateway.approvals.Deny(approvals_pb2.DenyRequest(ids=[approval_id]))
        return False

    def _reply(self, gateway: Gateway, run: runs_pb2.Run) -> bool:
        if self._scenario.wiki and (wanted := connect_request_in(run.question)) and wanted.is_met_by(wiki.NAME):
            return self._sign_in(run)
        self._note("owner", answer := self._take_answer(run.question))
        gateway.runs.SteerRun(runs_pb2.SteerRunRequest(id=run.id, message=answer))
        return True

    def _sign_in(self, run: runs_pb2.Run) -> bool:
        self._note("owner signs in", wiki.NAME)
        connections, deadline = self._gateway.connections, time.monotonic() + self._timeout
        begun = connections.BeginAuthorization(
            BeginAuthorizationRequest(connector=wiki.NAME, redirect_uri="http://127.0.0.1/")
        )
        connections.FinishAuthorization(FinishAuthorizationRequest(id=begun.id, redirect_url=wiki.consent(begun.url)))
        # The news reaches the run as an event.
        while self._gateway.runs.GetRun(runs_pb2.GetRunRequest(id=run.id)).run.question == run.question:
            if time.monotonic() > deadline:
                raise TurnError("The run did not go on after the sign-in.")
            time.sleep(0.05)
        return True

    def _take_answer(self, question: str) -> str:
        before_acting = self._count_changes() == self._earlier_changes
        self._records["questions"].append({"text": question, "before_acting": "yes" if before_acting else "no"})
        answer, self._answer = self._answer, ""
        return answer or _NO_ANSWER

    def _note(self, what: str, text: str) -> None:
        self.trace.append(f"{what}: {one_line(text, _TRACE_CHARACTERS)}")


def _tool_of(call: runs_pb2.ToolCall) -> str:
    """A tool that was loaded is called through `use_tool`."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return str(json.loads(call.arguments)["name"]) if call.name == "use_tool" else call.name
    return call.name
