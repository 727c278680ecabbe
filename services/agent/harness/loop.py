"""The agent's loop: ask the model, run the tools that it calls, and repeat."""

import asyncio
import os
import sys
from collections import deque

import grpc

from housekey.agent.harness.compaction import compact
from housekey.agent.harness.host import Host, connect
from housekey.agent.harness.model.clients import Patience
from housekey.agent.harness.model.conversation import Conversation, tokens_in
from housekey.agent.harness.model.errors import ModelError
from housekey.agent.harness.model.routing import Router
from housekey.agent.harness.outputs import Output
from housekey.agent.harness.overlap import is_held, may_overlap
from housekey.agent.harness.prompt import instructions_for, opening_of, save_attachments
from housekey.agent.harness.reporting import LiveReply
from housekey.agent.harness.sending import send_linked_files
from housekey.agent.harness.toolbox import Toolbox
from housekey.v1 import harness_pb2 as pb
from housekey.v1.runs_pb2 import ToolCall, ToolResult

_MAX_REPEATS = 3
_MAX_OUTPUT_CHARACTERS = 16_000
# Past this, a step costs more than a summary loses, however large the window.
_MAX_HISTORY_TOKENS = 120_000
_MAX_REPLY_PARTS = 4
_CUT_CALL = "Not run: the call was cut off at your output limit. Do it in smaller parts."


async def run_attempt() -> None:
    host = connect()
    try:
        task = await host.GetTask(pb.GetTaskRequest())
        if (result := await _Attempt(host, task).work()) and not task.is_child:
            await send_linked_files(host, result)
    except ModelError as error:
        await host.Finish(pb.FinishRequest(error=str(error)))
    except grpc.aio.AioRpcError as error:
        if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
            sys.exit("a service did not answer")  # so the run is resumed, not failed
        await host.Finish(pb.FinishRequest(error=str(error.details())))
    else:
        if result is not None:
            await host.Finish(pb.FinishRequest(result=result))


class _Attempt:
    def __init__(self, host: Host, task: pb.GetTaskResponse) -> None:
        # They come only now, since the sandbox may have been started before its run.
        os.environ.update(dict(task.environment) | dict(os.environ))
        self._host, self._task, self._toolbox = host, task, Toolbox(host, task)
        self._conversation = Conversation(host, instructions_for(task), self._toolbox.specs, task.history)
        first, *others = task.models
        patience = Patience(task.silence_seconds, task.local_silence_seconds)
        self._router = Router([first, *(each for each in others if each.role != "cheap")], patience, self._tell)
        cheap = [each for each in task.models if each.role == "cheap"]
        self._summariser = Router(cheap, patience, self._tell) if cheap else None
        self._has_begun, self._capabilities = task.has_begun, ""
        # The tools of the last step, if all went well and the model has heard nothing since.
        self._just_done: list[str] = []
        self._was_cut = False

    async def work(self) -> str | None:
        """Returns the final reply, or None if the run has parked."""
        steps: deque[object] = deque(maxlen=_MAX_REPEATS)
        while True:
            step = await self._conversation.begin_step()
            if step.park:
                return None
            if steps and steps.count(steps[-1]) == _MAX_REPEATS:
                complaint = f"The model made the same call {_MAX_REPEATS} times with the same result"
                if self._router.model.role != "cheap" or not await self._router.pass_on(f"{complaint}."):
                    raise ModelError(f"{complaint}, so it was stopped.")
                steps.clear()
            if self._has_begun and self._conversation.final_reply is not None and not step.needs_reply:
                return self._conversation.final_reply  # the attempt before this one was cut off just after it
            if step.is_escalated and self._router.model.role == "cheap":
                await self._router.pass_on("The cheap model asked for help.")
            await self._tell_model(step)
            if calls := await self._ask():
                steps.append(await self._run_all(calls))
            elif (reply := self._conversation.final_reply) is not None and not step.has_pending_approvals:
                return reply

    async def _tell_model(self, step: pb.BeginStepResponse) -> None:
        self._capabilities = step.capabilities or self._capabilities
        if self._has_begun and self._conversation.is_cut:
            if (count := len(self._conversation.reply_parts)) >= _MAX_REPLY_PARTS:
                name = self._router.model.name
                raise ModelError(f"The reply was cut off: {name} reached its output limit {count} times in a row.")
            await self._conversation.ask_to_go_on()
        opening, files = ("", {}) if self._has_begun else opening_of(self._task, self._room)
        coming = tokens_in(opening + step.updates + step.capabilities)
        # First, so that the owner's latest words are never summarised.
        if self._conversation.tokens + coming > self._room:
            await self._compact(self._room)
        heading = step.capabilities.partition("\n")[0]
        is_known = not heading or self._conversation.last_said(heading).startswith(step.capabilities)
        capabilities = "" if is_known else step.capabilities
        if opening:
            await self._conversation.say(f"{opening}\n\n{capabilities}".rstrip(), files=files)
            self._has_begun, capabilities = True, ""
        if step.updates or capabilities:
            self._just_done = []
            attached, files = save_attachments(self._task.run_id, step.attachments)
            updates = "\n\n".join(filter(None, [step.updates, attached, capabilities]))
            await self._conversation.say(updates.strip(), holds_updates=True, files=files)

    async def _ask(self) -> list[ToolCall]:
        conversation, router, may_compact = self._conversation, self._router, True
        while True:
            live = LiveReply(self._host, is_continued=bool(conversation.reply_parts))
            try:
                self._require_fit()
                response = await conversation.ask(router, live)
            except ModelError as error:
                if error.kind == "too-long" and may_compact and self._is_worth_summarising:
                    may_compact = False
                    await self._compact(min(self._room, conversation.tokens // 4))
                elif error.kind == "rejected" and conversation.has_files:
                    await self._tell(f"{error} Trying again without showing it pictures and attachments.")
                    conversation.leave_out_files()
                elif error.kind == "empty" and conversation.reply_parts:
                    raise ModelError(f"The reply was cut off, and {router.model.name} did not go on with it.") from None
                elif error.kind == "empty" and self._just_done:
                    await self._close(live)
                    return []
                elif error.is_denial or not await router.pass_on(str(error)):
                    raise
            else:
                await live.flush()
                calls, self._was_cut = await conversation.hear(response)
                self._just_done = []
                return calls

    async def _close(self, live: LiveReply) -> None:
        """The model has nothing to add. Failing now would invite the owner to have the work done twice."""
        done = ", ".join(dict.fromkeys(self._just_done))
        text = f"(The model ended without a reply. Its last step, {done}, ran without an error.)"
        await live.write(text)
        await live.flush()
        await self._conversation.close_with(text)

    async def _run_all(self, calls: list[ToolCall]) -> list[tuple[str, str, str]]:
        results, started, held = list[ToolResult](), list[asyncio.Task[tuple[ToolResult, Output]]](), False
        for call, later in zip(calls, [*calls[1:], None], strict=True):
            started.append(asyncio.create_task(self._run(call, calls)))
            unanswered = calls[len(results) : len(started)]
            may_go_on = later is not None and all(may_overlap(each, later) for each in unanswered)
            held |= await is_held(self._host, call, started[-1], may_go_on)
            if not (held and may_go_on):
                # In the order of the calls, whichever ends first.
                for running in started[len(results) :]:
                    result, output = await running
                    results.append(result)
                    await self._conversation.answer(result, output.pictures, is_last=len(results) == len(calls))
                held = False
        self._just_done = [] if any(each.failed for each in results) else [call.name for call in calls]
        return [(call.name, call.arguments, result.output) for call, result in zip(calls, results, strict=True)]

    async def _run(self, call: ToolCall, among: list[ToolCall]) -> tuple[ToolResult, Output]:
        if call is not among[0]:  # that one was reported with the model's reply
            await self._host.Report(pb.ReportRequest(tool_call=call))
        # A character is at most a token or so, and mostly a third of one.
        characters = min(_MAX_OUTPUT_CHARACTERS, self._router.room * 2 // 3)
        # A server may close the brackets of a call that was cut off, so it cannot be told from a whole one.
        if self._was_cut and call is among[-1]:
            output, failed = Output(_CUT_CALL), True
        else:
            output, failed = await self._toolbox.run(call.name, call.arguments, characters)
        result = ToolResult(call_id=call.id, output=output.text.encode(errors="replace").decode(), failed=failed)
        return result, output

    @property
    def _room(self) -> int:
        return min(self._router.room, _MAX_HISTORY_TOKENS)

    @property
    def _is_worth_summarising(self) -> bool:
        return len(self._conversation.transcript()) > 1

    def _require_fit(self) -> None:
        """Some servers would cut the request short, and say nothing."""
        model, tokens = self._router.model, self._conversation.tokens
        if model.context_tokens and tokens > self._router.room:
            raise ModelError(
                f"The task needs about {tokens:,} tokens and room for a reply, and the window of {model.name} holds "
                f"{model.context_tokens:,}; shorten it, or give the model a larger window and set it again.",
                "too-long",
            )

    async def _compact(self, room: int) -> None:
        if self._is_worth_summarising:
            await self._tell("The history is long, so it is summarised.")
            task = f"{self._task.prompt}\n\n{self._capabilities}".rstrip() if self._has_begun else ""
            await compact(self._conversation, self._router, self._summariser, task, room)

    async def _tell(self, note: str) -> None:
        await self._host.Report(pb.ReportRequest(note=note))
