import asyncio
import shlex
from collections import defaultdict
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy.engine import Connection

from housekey.agent.api.listings import runs_like, transcripts_of
from housekey.agent.conversations import listing
from housekey.agent.conversations.deletion import Deletions
from housekey.agent.memory.transcript_erasure import eraser, transcripts_in
from housekey.agent.queue.reasons import wait_message
from housekey.agent.runs.attachments import add_attachments, receiving
from housekey.agent.runs.attempts import Attempts, Orders
from housekey.agent.runs.dispatcher import Dispatcher
from housekey.agent.runs.exec_call import ExecCall
from housekey.agent.runs.journal import ENDED, Journal, add_event, create_run, run_message
from housekey.agent.runs.replies_to_reports import fetch_report
from housekey.agent.runs.resuming import resume
from housekey.agent.runs.steering import joined_before, note_joined, run_to_join, steer
from housekey.agent.shared_folders.marks import marks_on
from housekey.agent.tables import conversations, runs
from housekey.common.bus.outbox import is_first, made_before
from housekey.common.database.engine import MAX_PAGE_SIZE, Row, get_row, id_of_request, position_in, rows_of
from housekey.common.errors import HousekeyError, NotFoundError, StateError
from housekey.common.home import FIRST_USER
from housekey.common.rpc.messages import build, checked_text
from housekey.common.rpc.server import Call, current_owner, require_first_user
from housekey.common.service import Service
from housekey.common.tasks import Background
from housekey.common.times import now
from housekey.v1 import runs_pb2 as pb
from housekey.v1.policy_pb2 import Problem
from housekey.v1.runs_pb2_grpc import RunServiceServicer

MAX_PROMPT = 100_000


def _kept_for_the_conversation(request: pb.CreateRunRequest, last: Row | None) -> dict[str, Any]:
    """A restriction is never lifted, and a history must not pass to a persona or a model not meant to see it."""
    kind = "research" if request.research or (last and last.kind == "research") else "chat"
    persona, folders = request.persona.strip().lower(), [name.strip().lower() for name in request.folders]
    if request.in_group and folders:
        raise HousekeyError("A group chat is given no folders.")
    if last is None:
        return {"kind": kind, "no_memory": request.no_memory, "persona": persona, "folders": sorted(set(folders))}
    if request.in_group != last.in_group:
        raise StateError("A conversation is either a group's or private, from its start; start a new one.")
    if last.kind == "exec":
        raise StateError("The conversation of an exec cannot be continued.")
    if request.no_memory and not last.no_memory:
        raise StateError("That conversation began with memory, and its history holds some; start a new one.")
    if persona not in ("", last.persona):
        raise StateError("That conversation began with another persona; start a new one.")
    kept = {name: getattr(last, name) for name in ("sources", "no_memory", "persona")}
    return kept | {"kind": kind, "folders": sorted({*last.folders, *folders})}


def _can_carry(run: Row, kept: dict[str, Any]) -> bool:
    """A message that joined a run must not escape a restriction, or go without a folder."""
    return (kept["kind"] == "research") == (run.kind == "research") and set(kept["folders"]) <= set(run.folders)


def _last_run(connection: Connection, owner: str, conversation_id: str) -> Row | None:
    earlier = rows_of(runs, owner).where(runs.c.conversation_id == conversation_id).order_by(runs.c.position.desc())
    last = connection.execute(earlier.where(runs.c.parent_id == "").limit(1)).first()
    if last is None and connection.execute(earlier.limit(1)).first():
        raise StateError("That conversation is a child run's own; continue its parent's.")
    return last


class RunApi(RunServiceServicer):
    def __init__(
        self, service: Service, journal: Journal, dispatcher: Dispatcher, attempts: Attempts, deletions: Deletions
    ) -> None:
        self._database, self._peers = service.database, service.peers
        self._journal, self._dispatcher = journal, dispatcher
        self._attempts, self._sandboxes, self._deletions = attempts, attempts.sandboxes, deletions
        self._ending = Background()
        # A search reads all that its owner said, so several at once could take the threads of everyone's queries.
        self._searches = defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def CreateRun(self, request: pb.CreateRunRequest, context: Call) -> pb.CreateRunResponse:
        owner, prompt = current_owner(), checked_text(request.prompt, "prompt", MAX_PROMPT)
        self._sandboxes.require_known(request.sandbox)
        if request.folders:
            self._sandboxes.require_able_to_share()
        setup = await self._attempts.home_files.read(owner)
        report = await fetch_report(self._peers, self._attempts.space_store, owner, request)
        values = {"state": "queued", "prompt": prompt}
        values |= {"sandbox": request.sandbox, "id": id_of_request("run", owner, request.request_id)}

        def create(connection: Connection) -> Row:
            if request.join and (joined := joined_before(connection, owner, request.conversation_id, values["id"])):
                return joined
            if made := made_before(connection, runs, owner, values["id"], request.request_id):
                return made
            last = _last_run(connection, owner, request.conversation_id)
            kept = _kept_for_the_conversation(request, last)
            may_join = request.join and not (request.untrusted or report)
            active = run_to_join(connection, last) if last and may_join else None
            if active and _can_carry(active, kept):
                note_joined(connection, active, values["id"])
                return steer(connection, active, prompt, files)
            setup.persona(kept["persona"])
            setup.paths_of(owner, kept["folders"])
            kept |= {"cheap_model": request.cheap_model, "in_group": request.in_group}
            kept["labels"] = ["untrusted"] * request.untrusted
            run = create_run(connection, owner, request.conversation_id, **values, **kept)
            if report:
                add_event(connection, run, report=report)
            add_attachments(connection, run, files)
            return run

        async with receiving(self._attempts.file_store, owner, request.attachments) as files:
            run = await self._database.write(owner, create)
        self._journal.changes.send(run.id)
        self._dispatcher.queue.wake.set()
        return pb.CreateRunResponse(run=run_message(run))

    async def GetRun(self, request: pb.GetRunRequest, context: Call) -> pb.GetRunResponse:
        return pb.GetRunResponse(run=run_message(await self._journal.get(current_owner(), request.id)))

    async def ListRuns(self, request: pb.ListRunsRequest, context: Call) -> pb.ListRunsResponse:
        query = runs_like(current_owner(), request)
        rows, paging = await self._database.counted_page(
            query, request.page_size, request.page_token, request.newest_first
        )
        return pb.ListRunsResponse(runs=map(run_message, rows), **paging)

    async def ListConversations(
        self, request: pb.ListConversationsRequest, context: Call
    ) -> pb.ListConversationsResponse:
        query, found = listing.conversations_of(owner := current_owner()), None
        if request.search.strip():
            async with self._searches[owner]:
                found = await self._database.read(partial(listing.search, owner, request.search))
            query = listing.among(found, owner, position_in(request.page_token), MAX_PAGE_SIZE + 1)
        rows, paging = await self._database.counted_page(query, request.page_size, request.page_token, True)
        if found and not request.page_token:
            paging["total_size"] = len(found)
        return pb.ListConversationsResponse(conversations=map(listing.conversation_message, rows), **paging)

    async def GetConversation(self, request: pb.GetConversationRequest, context: Call) -> pb.GetConversationResponse:
        get = partial(listing.get_conversation, owner=current_owner(), conversation_id=request.id)
        return pb.GetConversationResponse(conversation=listing.conversation_message(await self._database.read(get)))

    async def RenameConversation(
        self, request: pb.RenameConversationRequest, context: Call
    ) -> pb.RenameConversationResponse:
        owner, title = current_owner(), checked_text(" ".join(request.title.split()), "title", listing.MAX_TITLE)

        def rename(connection: Connection) -> Row:
            found = listing.get_conversation(connection, owner, request.id)
            connection.execute(conversations.update().filter_by(id=found.id).values(title=title))
            return listing.get_conversation(connection, owner, found.id)

        renamed = await self._database.write(owner, rename)
        return pb.RenameConversationResponse(conversation=listing.conversation_message(renamed))

    async def DeleteConversation(
        self, request: pb.DeleteConversationRequest, context: Call
    ) -> pb.DeleteConversationResponse:
        await self._deletions.delete(current_owner(), request.id)
        return pb.DeleteConversationResponse()

    async def GetTranscripts(self, request: pb.GetTranscriptsRequest, context: Call) -> pb.GetTranscriptsResponse:
        found = await self._database.read(partial(transcripts_of, current_owner(), request.run_ids))
        return pb.GetTranscriptsResponse(transcripts=found)

    async def CancelRun(self, request: pb.CancelRunRequest, context: Call) -> pb.CancelRunResponse:
        run = await self._journal.get(current_owner(), request.id)
        if run.state in ENDED:
            raise StateError(
                f"The run {run.id} has already ended: it {run.state.replace('cancelled', 'was cancelled')}."
            )
        return pb.CancelRunResponse(run=run_message(await asyncio.shield(self._dispatcher.cancel(run))))

    async def ResumeRun(self, request: pb.ResumeRunRequest, context: Call) -> pb.ResumeRunResponse:
        run = await self._database.write(current_owner(), partial(resume, owner=current_owner(), run_id=request.id))
        self._dispatcher.queue.wake.set()
        return pb.ResumeRunResponse(run=run_message(run))

    async def SteerRun(self, request: pb.SteerRunRequest, context: Call) -> pb.SteerRunResponse:
        owner, message = current_owner(), checked_text(request.message, "message", MAX_PROMPT)

        def give(connection: Connection) -> None:
            run = get_row(connection, runs, owner, request.id, "run")
            if request.request_id and not is_first(
                connection, owner, id_of_request("steer", owner, request.request_id)
            ):
                return
            if request.only_as_answer and not run_message(run).question:
                raise StateError(f"The run {run.id} waits for no answer.")
            steer(connection, run, message, files)

        async with receiving(self._attempts.file_store, owner, request.attachments) as files:
            await self._database.write(owner, give)
        self._journal.changes.send(request.id)
        self._dispatcher.queue.wake.set()
        return pb.SteerRunResponse()

    async def WatchRun(self, request: pb.WatchRunRequest, context: Call) -> AsyncIterator[pb.WatchRunResponse]:
        async for event in self._journal.events(
            current_owner(), request.id, request.after_sequence, not request.past_only
        ):
            yield pb.WatchRunResponse(event=event)

    async def Exec(
        self, request_iterator: AsyncIterator[pb.ExecRequest], context: Call
    ) -> AsyncIterator[pb.ExecResponse]:
        owner, requests = current_owner(), aiter(request_iterator)
        start = (await anext(requests, pb.ExecRequest())).start
        if (
            not start.command
            or not start.command[0]
            or any("\0" in each for each in (*start.command, start.terminal_type))
        ):
            raise HousekeyError("There is no command to run, or it holds a NUL.")
        self._sandboxes.require_known(start.sandbox)
        if start.shared_folder or start.read_only_paths:
            require_first_user("share this machine's folders")
        check_shares = partial(
            self._sandboxes.check_shares, start.shared_folder, list(start.read_only_paths), start.vouched
        )
        shares, queue = await asyncio.to_thread(check_shares), self._dispatcher.queue
        ticket = queue.join(owner)
        try:
            if reason := await ticket.first_reason():
                yield pb.ExecResponse(event=build(pb.RunEvent, {"wait": wait_message(reason), "create_time": now()}))
                await ticket.has_place.wait()
                shares = await asyncio.to_thread(check_shares)  # the folders may have changed meanwhile
        except BaseException:
            queue.leave(ticket.job)
            raise
        orders = Orders(
            command=list(start.command),
            shares=shares,
            terminal=(min(start.terminal.rows, 9999), min(start.terminal.columns, 9999))
            if start.HasField("terminal")
            else None,
            environment={"TERM": start.terminal_type or "dumb"},
        )
        values = {"kind": "exec", "state": "running", "attempt": 1, "sandbox": start.sandbox}
        values |= {"prompt": shlex.join(start.command)[:MAX_PROMPT], "shared_folder": str(shares.folder or "")}

        async def begin() -> tuple[Row, ExecCall, asyncio.Task[None]]:
            worker = self._journal.leases.worker
            try:
                run = await self._database.write(
                    owner, lambda each: create_run(each, owner, "", worker=worker, **values)
                )
            except BaseException:
                queue.leave(ticket.job)
                raise
            call = ExecCall(self._journal, run, requests)
            working = self._dispatcher.supervise(run, partial(call.work, self._attempts, orders))
            working.add_done_callback(lambda _: queue.leave(ticket.job))
            return run, call, working

        async def end(beginning: asyncio.Future[tuple[Row, ExecCall, asyncio.Task[None]]]) -> None:
            run, _, working = await beginning
            if not working.done():
                await self._dispatcher.cancel(run)

        # The caller may go at any moment, and its command must go with it.
        beginning = asyncio.ensure_future(begin())
        try:
            _, call, working = await asyncio.shield(beginning)
            async for response in call.responses(working):
                yield response
        finally:
            self._ending.start(end(beginning))

    async def ListSandboxes(self, request: pb.ListSandboxesRequest, context: Call) -> pb.ListSandboxesResponse:
        checks = {name: await self._sandboxes.check(name) for name in self._sandboxes.backends}
        return pb.ListSandboxesResponse(
            sandboxes=[
                pb.Sandbox(
                    id=name,
                    usable=usable,
                    problem=problem,
                    browser_problem=self._sandboxes.backends[name].check_browser(),
                )
                for name, (usable, problem) in checks.items()
            ]
        )

    async def GetSetup(self, request: pb.GetSetupRequest, context: Call) -> pb.GetSetupResponse:
        setup, owner = await self._attempts.home_files.read(current_owner()), current_owner()

        def describe_folders(connection: Connection) -> list[pb.Folder]:
            folders = []
            for name, each in setup.folders.items() if owner == FIRST_USER else ():
                folder = pb.Folder(id=name, path=str(setup.path_of(name)), writable=each.writable, vouched=each.vouched)
                folder.untrusted_run_id = next(
                    (mark.run_id for mark in marks_on(connection, owner, setup.path_of(name))), ""
                )
                folders.append(folder)
            return folders

        problems = [*setup.problems, *await self._attempts.skill_store.refresh(owner)]
        return pb.GetSetupResponse(
            personas=[
                build(pb.Persona, vars(each), id=name, has_all_connections=each.connections is None)
                for name, each in setup.personas.items()
            ],
            folders=await self._database.read(describe_folders),
            mcp_servers=[
                pb.ToolServer(id=name, description=each.description, address=each.url or shlex.join(each.command))
                for name, each in setup.mcp_servers.items()
            ],
            problems=map(str, problems),
            file_problems=[build(Problem, vars(each)) for each in problems],
        )

    async def VouchForFolder(self, request: pb.VouchForFolderRequest, context: Call) -> pb.VouchForFolderResponse:
        require_first_user("vouch for this machine's folders")
        if not request.path.startswith("/") or "\0" in request.path:
            raise HousekeyError("Give the folder's whole path, from /.")
        path = await asyncio.to_thread(Path(request.path).resolve)
        if not await asyncio.to_thread(path.exists):
            raise NotFoundError(f"There is no {path}.")
        await self._attempts.folders.vouch(current_owner(), path)
        return pb.VouchForFolderResponse()

    async def ScrubTranscripts(self, request: pb.ScrubTranscriptsRequest, context: Call) -> pb.ScrubTranscriptsResponse:
        owner, transcripts = current_owner(), transcripts_in(self._database)
        rewrite = await asyncio.to_thread(eraser, request.texts, request.memory_ids)
        run_ids = await transcripts.holders_changed_by(owner, rewrite)
        if not request.validate_only:
            await transcripts.rewrite(owner, rewrite, run_ids)
        return pb.ScrubTranscriptsResponse(run_ids=run_ids)
