"""Shows a run as it happens."""

import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from housekey.cli.gateway import Gateway, each
from housekey.cli.output import note, one_line, safe
from housekey.cli.prompts.asking import put_question, put_to_owner
from housekey.v1 import runs_pb2 as pb
from housekey.v1.approvals_pb2 import ListApprovalsRequest

if TYPE_CHECKING:  # a script does without Rich's Markdown, which is slow to load
    from housekey.cli.display.markdown import StreamedReply


def describe_call(call: pb.ToolCall) -> str:
    try:
        arguments = " ".join(map(str, json.loads(call.arguments).values()))
    except (ValueError, AttributeError, RecursionError):
        arguments = call.arguments
    return one_line(f"{call.name} {arguments}".encode(errors="replace").decode(), 240)


class Transcript:
    """The reply goes to standard output, and all else to standard error."""

    def __init__(self, print_aside: Callable[[str], None] = note) -> None:
        self._print_aside, self._in_line = print_aside, False
        self._last_text = 0
        self._reply: StreamedReply | None = None
        if sys.stdout.isatty():
            from housekey.cli.display import markdown

            self._reply = markdown.StreamedReply()

    def show(self, event: pb.RunEvent) -> None:
        if event.text:
            self._write(event.text)
            self._last_text = event.sequence
            return
        self.end_line()
        if event.HasField("tool_call"):
            self._print_aside(f"> {describe_call(event.tool_call)}")
        elif event.HasField("tool_result"):
            self._print_aside(f"  {'failed: ' if event.tool_result.failed else ''}{one_line(event.tool_result.output)}")
        elif 0 < event.withdrawn_from <= self._last_text:
            self._print_aside("  (That reply broke off, and is withdrawn.)")
        elif event.progress:
            self._print_aside(event.progress)
        elif event.wait.text:
            self._print_aside(event.wait.text)
        elif event.note:
            self._print_aside(f"  ({one_line(event.note, 500)})")
        elif event.question:
            self._print_aside(f"? {one_line(event.question, 2000)}")
        elif event.HasField("file"):
            self._print_aside(f"Handed over {one_line(event.file.name, 200)}: housekey files get {event.file.id}")
        elif event.HasField("space"):
            self._print_aside(f"Published {one_line(event.space.name)}, which is on the console's Spaces page.")
        elif event.research_question:
            self._print_aside(f"Researching on the web: {one_line(event.research_question, 1000)}")
        elif event.child_id:
            self._print_aside(f"Handed to the child run {event.child_id}.")

    def _write(self, text: str) -> None:
        if self._reply:
            self._reply.write(text)
        else:
            print(safe(text), end="", flush=True)
            self._in_line = not text.endswith("\n")

    def end_line(self) -> None:
        if self._reply:
            self._reply.end()
        if self._in_line:
            print(flush=True)
        self._in_line = False


def follow(
    gateway: Gateway,
    run_id: str,
    show: Callable[[pb.RunEvent], None],
    ask: Callable[[Gateway, str], bool] = put_to_owner,
    answer: Callable[[Gateway, pb.Run], bool] = put_question,
) -> pb.Run:
    """Returns the run when it has ended. If it or a child has parked on what was left unanswered, returns that one."""
    asked, children = set(), []
    for event in gateway.watch(run_id):
        show(event)
        children += [event.child_id] if event.child_id else []
        if event.approval_id or event.state == pb.RUN_STATE_PARKED:
            pending = ListApprovalsRequest(run_id=run_id)
            for approval in list(each(gateway.approvals.ListApprovals, pending)):
                if approval.id not in asked:
                    asked.add(approval.id)
                    ask(gateway, approval.id)
        if event.state != pb.RUN_STATE_PARKED:
            continue
        while children:
            child = follow(gateway, children.pop(0), lambda event: None if event.text else show(event), ask, answer)
            if child.state == pb.RUN_STATE_PARKED:
                return child
        run = gateway.runs.GetRun(pb.GetRunRequest(id=run_id)).run
        is_answered = not run.question or answer(gateway, run)
        is_pending = gateway.approvals.ListApprovals(pending).approvals
        if run.state == pb.RUN_STATE_PARKED and (is_pending or not is_answered):
            return run
    return gateway.runs.GetRun(pb.GetRunRequest(id=run_id)).run
