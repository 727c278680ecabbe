"""One attempt of a run: registered with Sentinel, given placeholders by authd, and started in a sandbox."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

import grpc

from housekey.agent.api.harness import HarnessApi, serve_harness
from housekey.agent.browser.pool import BrowserPool
from housekey.agent.browser.process import started_browser
from housekey.agent.files.store import FileStore
from housekey.agent.routines.reports import report
from housekey.agent.runs import research
from housekey.agent.runs.children import children_of
from housekey.agent.runs.journal import ENDED, Journal
from housekey.agent.runs.task import Assignment
from housekey.agent.sandboxes.launch import Launch, Sandboxes, Shares
from housekey.agent.sandboxes.pod_workspaces import PodWorkspaces
from housekey.agent.sandboxes.running import RunningSandbox
from housekey.agent.sandboxes.spare_pods import SparePods
from housekey.agent.sandboxes.warm_pool import WarmPool
from housekey.agent.setup.home_files import HomeFiles
from housekey.agent.setup.personas import Persona
from housekey.agent.shared_folders.sharing import SharedFolders
from housekey.agent.skills.store import SkillStore
from housekey.agent.spaces.preview import Previews
from housekey.agent.spaces.store import SpaceStore
from housekey.agent.speech.attached import transcribe_attachments
from housekey.agent.speech.transcriber import Transcriber
from housekey.agent.tools.browser import RunBrowser
from housekey.agent.tools.memory import RunMemory
from housekey.agent.tools.spaces import RunSpaces
from housekey.common.database.engine import Row
from housekey.common.errors import StateError
from housekey.common.home import SYSTEM_OWNER
from housekey.common.proxy_client.local import keep_connected
from housekey.common.rpc.messages import build
from housekey.common.service import Service
from housekey.common.tasks import cancel_and_wait
from housekey.common.telemetry import metrics, tracing
from housekey.v1.decisions_pb2 import EndRunRequest, RegisterAttemptRequest
from housekey.v1.decisions_pb2_grpc import DecisionServiceStub
from housekey.v1.proxy_pb2 import (
    CloseProxyRequest,
    ConnectionNames,
    GetProxyCertificateRequest,
    OpenProxyRequest,
    OpenProxyResponse,
)
from housekey.v1.proxy_pb2_grpc import ProxyServiceStub
from housekey.v1.vocabulary_pb2 import LinkOffer
from housekey.v1.work_pb2 import Work

_ENDED = metrics.Counter("runs_ended", "Runs, by how they ended.", "kind", "state")


@dataclass(frozen=True)
class Orders:
    """What an attempt gets besides its run."""

    # None for the harness.
    command: list[str] | None = None
    shares: Shares = field(default_factory=Shares)
    terminal: tuple[int, int] | None = None
    environment: dict[str, str] = field(default_factory=dict)
    # From the scheduler.
    work: Work | None = None


def _links_given_to(run: Row, persona: Persona, work: Work | None) -> LinkOffer:
    offer = LinkOffer()
    if work:
        offer.CopyFrom(work.offer)
    elif not (run.parent_id or run.routine_id):  # those prompts may be a run's writing
        # A forwarded mail is someone else's.
        setattr(offer, "personal_text" if "untrusted" in run.labels else "owner_text", run.prompt)
    offer.owner_text += f"\n{persona.instructions}"
    return offer


class Attempts:
    def __init__(self, service: Service, journal: Journal, sandboxes: Sandboxes, skill_store: SkillStore) -> None:
        self._service, self._peers, self._journal, self.sandboxes = service, service.peers, journal, sandboxes
        self._sentinel = DecisionServiceStub(service.peers.to("sentinel"))
        self._authd = ProxyServiceStub(service.peers.to("authd"))
        self.skill_store, self.home_files = skill_store, HomeFiles(service.home, service.database)
        self.folders, self.file_store = SharedFolders(service, journal), FileStore(service)
        # The copies that queries run on are not encrypted, so they stay out of the home. A pod has more room in it.
        copies = service.home.state if service.mesh else service.home.runtime
        self.space_store = SpaceStore(service.database, copies, self.file_store.quota_bytes)
        self._previews = Previews(self.space_store)
        self.browsers = BrowserPool(service.settings.browser)
        self.transcriber = Transcriber(service, sandboxes)
        self._pod_workspaces = PodWorkspaces(journal, self.file_store)
        self.warm_pool = WarmPool(sandboxes, service.settings.sandbox.warm_seconds)
        if service.mesh:
            self.warm_pool = spares = SparePods(sandboxes, service.settings.cluster.warm_pods, self._fetch_certificate)
            service.jobs.append(spares.keep_stocked)
            service.drains.append(spares.stop_stocking)

    async def _fetch_certificate(self) -> str:
        options = self._peers.as_owner(SYSTEM_OWNER, timeout=3600)
        return str((await self._authd.GetProxyCertificate(GetProxyCertificateRequest(), **options)).ca_certificate)

    @asynccontextmanager
    async def start(self, run: Row, orders: Orders) -> AsyncIterator[tuple[RunningSandbox, HarnessApi | None]]:
        setup = await self.home_files.read(run.owner)
        persona = setup.persona_of(run)
        if run.parent_id:
            persona = persona.within(setup.persona_of(await self._journal.get(run.owner, run.parent_id)))
        if run.in_clean_room:
            persona = research.persona_for(run, persona)
        proxy = await self._open_proxy(run, persona, orders)
        if orders.command is None and not proxy.models:
            raise StateError("No model is set; choose one with `housekey model set`.")

        async def progress(text: str) -> None:
            await self._journal.add_event(run, progress=text)

        backend = await self.sandboxes.choose(run.sandbox, progress)
        shares = orders.shares
        if run.folders:
            paths = setup.paths_of(run.owner, run.folders, may_write=run.kind != "research")
            is_vouched = all(setup.folders[name].vouched for name in run.folders)
            shares = await asyncio.to_thread(self.sandboxes.check_shares, *paths, is_vouched)
        await self._journal.update(run, sandbox=backend.name, shared_folder=str(shares.folder or ""))

        environment = orders.environment | dict(proxy.environment)
        if orders.command is None:  # the harness asks for the rest
            environment = {"HOUSEKEY_PRELOAD": environment["HOUSEKEY_MODEL_API"]}
        launch = Launch(
            orders.command,
            run.conversation_id,
            environment,
            proxy.ca_certificate,
            shares,
            orders.terminal,
            run.kind == "exec",
        )
        async with AsyncExitStack() as cleanup:
            harness, losses = None, list[str]()
            if orders.command is None:
                heard = await transcribe_attachments(self.transcriber, self._journal, self.file_store, run)
                assignment = Assignment(run, setup, persona, proxy, orders.work, heard)
                start = partial(started_browser, self.sandboxes, backend, proxy.ca_certificate, progress)
                browser = RunBrowser(self._service, self._journal, assignment, self.browsers, start)
                cleanup.push_async_callback(browser.close)
                spaces = RunSpaces(self._service, self._journal, run, self.space_store, self._previews, start)
                harness = HarnessApi(
                    self._service,
                    self._journal,
                    self.skill_store,
                    self.file_store,
                    spaces,
                    assignment,
                    browser,
                )
                cleanup.push_async_callback(cancel_and_wait, harness.task)
            use = await cleanup.enter_async_context(self.folders.share(run, shares))
            socket_folder, sandbox = await self.warm_pool.open(cleanup, backend, replace(launch, shares=use.shares))
            use.sandbox = sandbox
            if line := self.sandboxes.workspace_line(socket_folder):
                losses = await cleanup.enter_async_context(self._pod_workspaces.lent(run, line))
            await cleanup.enter_async_context(self.sandboxes.limit_workspace(run.conversation_id, sandbox))
            link = keep_connected(self._service.home.socket("proxy"), proxy.credential, sandbox.proxy_listener)
            cleanup.push_async_callback(cancel_and_wait, asyncio.create_task(link))
            if harness:
                await cleanup.enter_async_context(serve_harness(harness, socket_folder / "agent.sock", run.owner))
                await sandbox.write(b"")
            yield sandbox, harness
        if losses and harness and harness.ending and harness.ending[0] == "succeeded":
            harness.ending[1]["result"] += f"\n\n({losses[0]})"
        if harness and harness.ending and run.kind in ("chat", "research") and not (run.routine_id or run.is_passing):
            self.warm_pool.prepare(backend, launch)

    async def _open_proxy(self, run: Row, persona: Persona, orders: Orders) -> OpenProxyResponse:
        options = self._peers.as_owner(run.owner, timeout=30)
        registration = build(RegisterAttemptRequest, run._mapping, run_id=run.id)
        if run.in_clean_room:
            registration.actions.extend(research.ACTIONS)
        elif orders.command is None or run.folders or persona.is_own:  # a model is given the owner's words
            registration.labels.append("private")
        await self._sentinel.RegisterAttempt(registration, **options)
        opening = build(OpenProxyRequest, run._mapping, run_id=run.id, only_model=persona.model)
        if persona.connections is not None or run.in_group:
            opening.only_connections.CopyFrom(ConnectionNames(names=() if run.in_group else persona.connections))
        opening.offer.CopyFrom(_links_given_to(run, persona, orders.work))
        opening.cut_off_run_ids.extend([run.id] if run.was_interrupted else [])
        if run.attempt > 1:
            children = await self._journal.database.read(lambda connection: connection.execute(children_of(run)).all())
            opening.cut_off_run_ids.extend(each.id for each in children if each.state in ("failed", "cancelled"))
        return await self._authd.OpenProxy(opening, **options)

    async def close_proxy(self, run: Row) -> None:
        closing = build(CloseProxyRequest, run._mapping, run_id=run.id, will_resume=run.state not in ENDED)
        await self._authd.CloseProxy(closing, **self._peers.as_owner(run.owner))

    async def release(self, run: Row) -> None:
        """Tells the other services that the run has ended. It is safe to repeat."""
        # An exec can be run again once its approval is answered, so that stays.
        withdraw = run.kind != "exec" or run.state == "cancelled"
        ended = EndRunRequest(run_id=run.id, withdraw_approvals=withdraw)
        await asyncio.gather(self._sentinel.EndRun(ended, **self._peers.as_owner(run.owner)), self.close_proxy(run))
        if run.slot_id:
            await report(self._peers, run, run.state)
        if run.kind == "exec" or run.is_passing:
            await self.browsers.drop(run.conversation_id)
            await self.sandboxes.remove_workspace(run.conversation_id)
        if run.is_passing and self._service.mesh:
            with suppress(StateError):  # the bucket is not answering, and the hourly sweep comes to it
                await self._pod_workspaces.remove(run)
        if run.owes_turns:
            await RunMemory(self._service, self._journal, run).record_turns(run.result)
        await self._journal.update(run, released=True, owes_turns=False)
        _ENDED.add(run.kind, run.state)
        tracing.record_run(run.id, run.create_time, run.end_time, kind=run.kind, state=run.state)

    async def try_recording_turns(self, run: Row, reply: str) -> bool:
        """Before the run is seen to end, so that a `forget` straight after it finds them. Says if they are owed."""
        try:
            await RunMemory(self._service, self._journal, run).record_turns(reply)
        except grpc.aio.AioRpcError:
            return True
        return False
