"""All that a sandbox may ask of the agent service. The socket says whose run it is; the requests are not believed."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from functools import partial
from pathlib import Path

from sqlalchemy.engine import Connection

from housekey.agent.files.store import FileStore, file_message
from housekey.agent.runs import research
from housekey.agent.runs.attachments import attachments_of, note_handed_over
from housekey.agent.runs.capabilities import MAX_GRANTS, describe_capabilities
from housekey.agent.runs.children import create_child
from housekey.agent.runs.holds import Holds
from housekey.agent.runs.journal import Journal, add_event, add_message, withdraw_text
from housekey.agent.runs.steering import ask_owner
from housekey.agent.runs.steps import Outlook, describe_interruption, look
from housekey.agent.runs.task import Assignment, gather_task
from housekey.agent.skills.store import SkillStore
from housekey.agent.spaces.catalog import names_for_the_model
from housekey.agent.tools.browser import RunBrowser
from housekey.agent.tools.connectors import propose_connector
from housekey.agent.tools.files import RunFiles
from housekey.agent.tools.memory import RunMemory
from housekey.agent.tools.permissions import Permissions
from housekey.agent.tools.scheduler import SchedulerTool
from housekey.agent.tools.skills import RunSkills
from housekey.agent.tools.spaces import RunSpaces
from housekey.common.errors import StateError
from housekey.common.rpc.messages import checked_text, storable
from housekey.common.rpc.server import Call, new_server
from housekey.common.service import Service
from housekey.formats.connect_requests import ConnectRequest
from housekey.v1 import harness_pb2 as pb
from housekey.v1.grants_pb2 import ListGrantsRequest
from housekey.v1.grants_pb2_grpc import GrantServiceStub
from housekey.v1.harness_pb2_grpc import HarnessServiceServicer, add_HarnessServiceServicer_to_server
from housekey.v1.runs_pb2 import Attachment
from housekey.v1.spaces_pb2 import SpaceFile

MAX_STEPS = 1000
MAX_MESSAGE_BYTES = 3 << 20
MAX_JOURNAL_BYTES = 64 << 20
_MAX_TEXT = 10_000
_MAX_QUESTION = 2000
_MAX_RESULT = 200_000
_ROW_COST_BYTES = 256


class HarnessApi(HarnessServiceServicer):
    def __init__(
        self,
        service: Service,
        journal: Journal,
        skill_store: SkillStore,
        file_store: FileStore,
        spaces: RunSpaces,
        assignment: Assignment,
        browser: RunBrowser,
    ) -> None:
        self._browser = browser
        run, self._assignment, self._skill_store = assignment.run, assignment, skill_store
        self._peers, self._journal, self._run = service.peers, journal, run
        self._options = service.peers.as_owner(run.owner)
        self._permissions, self._memory = Permissions(service, run), RunMemory(service, journal, run)
        self._skills = RunSkills(skill_store, run, self._permissions, assignment.proxy.connections)
        self._file_store, self._run_files = file_store, RunFiles(file_store, journal, run, self._permissions)
        self._spaces = spaces
        self._scheduler_tool = SchedulerTool(service, assignment, self._permissions)
        self._grants = GrantServiceStub(service.peers.to("sentinel"))
        self._holds = Holds(journal, service.peers, run)
        # Gathered while the sandbox starts.
        self.task = asyncio.create_task(
            gather_task(journal, self._memory, self._permissions, assignment, service.settings.inference)
        )
        self._steps = self._journal_bytes = 0
        self.caller = "clean-room" if run.in_clean_room else "sandbox"
        # As of the last step.
        self._outlook: Outlook | None = None
        self._files: list[Attachment] = []
        # The state that the run goes to when the sandbox has gone, and what to store with it.
        self.ending: tuple[str, dict[str, str]] | None = None

    async def GetTask(self, request: pb.GetTaskRequest, context: Call) -> pb.GetTaskResponse:
        return await asyncio.shield(self.task)

    async def AppendMessage(self, request: pb.AppendMessageRequest, context: Call) -> pb.AppendMessageResponse:
        self._spend(request.ByteSize())
        outlook, files = self._outlook, self._files

        def append(connection: Connection) -> None:
            add_message(connection, self._run, request.message, request.is_summary)
            if kind := request.WhichOneof("report"):
                add_event(connection, self._run, **{kind: getattr(request, kind)})
            if request.holds_updates and outlook:
                outlook.note_heard(connection)
                if files:
                    note_handed_over(connection, self._run, files)

        await self._journal.change(self._run, append)
        return pb.AppendMessageResponse()

    async def Report(self, request: pb.ReportRequest, context: Call) -> pb.ReportResponse:
        self._spend(request.ByteSize())
        if request.withdraw_text:
            await self._journal.change(self._run, partial(withdraw_text, run=self._run))
        elif (kind := request.WhichOneof("kind")) and kind != "withdraw_text":
            await self._journal.add_event(self._run, **{kind: getattr(request, kind)})
        return pb.ReportResponse()

    async def BeginStep(self, request: pb.BeginStepRequest, context: Call) -> pb.BeginStepResponse:
        earlier, self._steps = self._outlook, self._steps + 1
        looking = look(self._journal, self._peers, self._run)
        if request.HasField("last_result"):
            _, outlook = await asyncio.gather(self.AppendMessage(request.last_result, context), looking)
        else:
            outlook = await looking
        if self._steps > MAX_STEPS:
            raise StateError(f"The run took more than {MAX_STEPS:,} steps, so it was stopped.")
        if outlook.must_wait:
            self.ending, self._browser.is_parking = ("parked", {}), True
            return pb.BeginStepResponse(park=True)
        self._outlook, updates = outlook, outlook.updates
        await self._holds.begin_step(outlook.pending_ids)
        waiting_files = partial(attachments_of, self._run, is_waiting=True)
        self._files = await self._journal.database.read(waiting_files) if outlook.run.steering else []
        answers = [each.result for each in outlook.untold_children if each.in_clean_room]
        # Before the sandbox has them.
        if answers or self._files:
            await self._permissions.add_labels(["untrusted"])
        await self._permissions.offer_links("\n".join(outlook.run.steering), "\n".join(answers))
        interruption = [
            describe_interruption(self._assignment.proxy.doubts, outlook.run.sandbox)
        ] * outlook.run.was_interrupted
        # An answer may have brought a grant.
        has_changed = earlier is None or len(earlier.approvals) != len(outlook.approvals)
        return pb.BeginStepResponse(
            updates="\n\n".join([*interruption, *updates]),
            needs_reply=bool(updates),
            attachments=self._files,
            capabilities=await self._capabilities() if has_changed else "",
            is_escalated=self._run.cheap_model and not outlook.run.cheap_model,
            has_pending_approvals=bool(outlook.pending_ids),
        )

    async def AwaitApproval(self, request: pb.AwaitApprovalRequest, context: Call) -> pb.AwaitApprovalResponse:
        await self._holds.await_next(request.end_hold)
        return pb.AwaitApprovalResponse()

    async def AskOwner(self, request: pb.AskOwnerRequest, context: Call) -> pb.AskOwnerResponse:
        await self._ask(checked_text(request.question, "question", _MAX_QUESTION))
        return pb.AskOwnerResponse()

    async def AskToConnect(self, request: pb.AskToConnectRequest, context: Call) -> pb.AskToConnectResponse:
        self._permissions.require_privacy()
        service = "-".join(request.service.lower().split())
        await self._ask(ConnectRequest(service, request.host.strip().lower()).question)
        return pb.AskToConnectResponse()

    async def _ask(self, question: str) -> None:
        self._spend(len(question.encode()))
        await self._journal.change(self._run, partial(ask_owner, run=self._run, question=question))

    async def Delegate(self, request: pb.DelegateRequest, context: Call) -> pb.DelegateResponse:
        if self._run.parent_id:
            raise StateError("A child run cannot have children.")
        task, persona = checked_text(request.task, "task", _MAX_TEXT), request.persona.strip().lower()
        self._assignment.setup.persona(persona)
        await self._permissions.require("run.delegate", [persona] if persona else [], task)
        create = partial(create_child, parent=self._run, task=task, persona=persona, cheap_model=request.cheap_model)
        return pb.DelegateResponse(run_id=(await self._journal.change(self._run, create)).id)

    async def Research(self, request: pb.ResearchRequest, context: Call) -> pb.ResearchResponse:
        if self._run.parent_id:
            raise StateError("A child run cannot have children; say in your reply what should be researched.")
        question = research.checked_question(request.question)
        await self._permissions.require("web.research", [question], question, research.REMARK)
        create = partial(research.create_clean_room, parent=self._run, question=question)
        return pb.ResearchResponse(run_id=(await self._journal.change(self._run, create)).id)

    async def Escalate(self, request: pb.EscalateRequest, context: Call) -> pb.EscalateResponse:
        proxy = self._assignment.proxy
        if proxy.model.role != "cheap" or len(proxy.models) < 2:
            raise StateError("There is no stronger model.")
        self._spend(0)
        await self._journal.update(self._run, cheap_model=False)
        return pb.EscalateResponse()

    async def SearchHistory(self, request: pb.SearchHistoryRequest, context: Call) -> pb.SearchHistoryResponse:
        return pb.SearchHistoryResponse(messages=await self._journal.search(self._run, request.words[:20]))

    async def LoadSkill(self, request: pb.LoadSkillRequest, context: Call) -> pb.LoadSkillResponse:
        return await self._skills.load(request.name)

    async def ProposeSkill(self, request: pb.ProposeSkillRequest, context: Call) -> pb.ProposeSkillResponse:
        self._spend(request.ByteSize())
        return pb.ProposeSkillResponse(id=await self._skills.propose(request.files))

    async def ProposeConnector(self, request: pb.ProposeConnectorRequest, context: Call) -> pb.ProposeConnectorResponse:
        self._spend(request.ByteSize())
        name = await propose_connector(self._peers, self._run.owner, self._permissions, request.proposal)
        return pb.ProposeConnectorResponse(name=name)

    async def Finish(self, request: pb.FinishRequest, context: Call) -> pb.FinishResponse:
        result = request.result
        if self._run.in_clean_room and not request.error:
            result = await self._journal.database.read(partial(research.with_sources, self._run, result))
        if len(result) > _MAX_RESULT:
            rest = f"{len(result) - _MAX_RESULT:,} more characters; `housekey runs show {self._run.id}` has all"
            result = f"{result[:_MAX_RESULT]}\n\n(The reply goes on for {rest}.)"
        texts = {
            "result": storable(result),
            "error": storable(" ".join(request.error.split())[:1000]),
        }
        self.ending = "failed" if request.error else "succeeded", texts
        return pb.FinishResponse()

    async def Remember(self, request: pb.RememberRequest, context: Call) -> pb.RememberResponse:
        self._spend(request.ByteSize())
        return await self._memory.remember(request)

    async def Recall(self, request: pb.RecallRequest, context: Call) -> pb.RecallResponse:
        return pb.RecallResponse(lines=await self._memory.recall(request.query[:_MAX_TEXT]))

    async def BrowseMemory(self, request: pb.BrowseMemoryRequest, context: Call) -> pb.BrowseMemoryResponse:
        return pb.BrowseMemoryResponse(lines=await self._memory.browse(request))

    async def ReviseMemory(self, request: pb.ReviseMemoryRequest, context: Call) -> pb.ReviseMemoryResponse:
        self._spend(request.ByteSize())
        await self._memory.revise(request)
        return pb.ReviseMemoryResponse()

    async def CallScheduler(self, request: pb.CallSchedulerRequest, context: Call) -> pb.CallSchedulerResponse:
        self._spend(request.ByteSize())
        return pb.CallSchedulerResponse(text=await self._scheduler_tool.run(request))

    async def SendFile(self, requests: AsyncIterator[pb.SendFileRequest], context: Call) -> pb.SendFileResponse:
        self._spend(0)
        return pb.SendFileResponse(file=file_message(await self._run_files.send(requests)))

    async def FindFiles(self, request: pb.FindFilesRequest, context: Call) -> pb.FindFilesResponse:
        return pb.FindFilesResponse(lines=await self._run_files.find(request.words))

    async def FetchFile(self, request: pb.FetchFileRequest, context: Call) -> AsyncIterator[pb.FetchFileResponse]:
        yield pb.FetchFileResponse(name=(file := await self._run_files.open(request.id)).name)
        async for data in self._file_store.read(file):
            yield pb.FetchFileResponse(data=data)

    async def RunSpaceSql(self, request: pb.RunSpaceSqlRequest, context: Call) -> pb.RunSpaceSqlResponse:
        self._spend(0)
        return await self._spaces.query(request.space, request.statement)

    async def FetchSpace(self, request: pb.FetchSpaceRequest, context: Call) -> AsyncIterator[pb.FetchSpaceResponse]:
        for path, content in (await self._spaces.fetch(request.space)).items():
            yield pb.FetchSpaceResponse(file=SpaceFile(path=path, content=content))

    async def SendSpace(self, requests: AsyncIterator[pb.SendSpaceRequest], context: Call) -> pb.SendSpaceResponse:
        self._spend(0)
        return await self._spaces.publish(requests)

    async def PreviewSpace(
        self, requests: AsyncIterator[pb.PreviewSpaceRequest], context: Call
    ) -> pb.PreviewSpaceResponse:
        self._spend(0)
        return await self._spaces.preview(requests)

    async def Browse(
        self, requests: AsyncIterator[pb.BrowseRequest], context: Call
    ) -> AsyncIterator[pb.BrowseResponse]:
        self._spend(0)
        async with aclosing(self._browser.browse(requests)) as responses:
            async for response in responses:
                yield response

    async def _capabilities(self) -> str:
        if self._run.in_clean_room:
            return ""
        if self._run.in_group:
            return describe_capabilities(self._run, self._assignment.setup, (), (), ())
        granted, skills, spaces = await asyncio.gather(
            self._grants.ListGrants(ListGrantsRequest(run_id=self._run.id, page_size=MAX_GRANTS), **self._options),
            self._skill_store.in_use(self._run.owner),
            self._journal.database.look_up(partial(names_for_the_model, user=self._run.owner)),
        )
        setup, connections = self._assignment.setup, self._assignment.proxy.connections
        sites = self._assignment.proxy.sites
        return describe_capabilities(self._run, setup, connections, granted.grants, skills, spaces, sites)

    def _spend(self, size: int) -> None:
        self._journal_bytes += size + _ROW_COST_BYTES
        if self._journal_bytes > MAX_JOURNAL_BYTES:
            raise StateError("The run wrote more than 64 MiB to its journal, so it was stopped.")


@asynccontextmanager
async def serve_harness(api: HarnessApi, socket: Path, owner: str) -> AsyncIterator[None]:
    async def identify(_metadata: Mapping[str, str | bytes]) -> tuple[str, str]:
        return api.caller, owner

    server = new_server(identify, max_calls=8, max_message_bytes=MAX_MESSAGE_BYTES)
    add_HarnessServiceServicer_to_server(api, server)
    server.add_insecure_port(f"unix:{socket}")
    await server.start()
    try:
        await asyncio.to_thread(socket.chmod, 0o666)
        yield
    finally:
        await server.stop(None)
