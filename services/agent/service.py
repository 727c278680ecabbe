from functools import partial

from housekey.agent.api.browsers import BrowserApi
from housekey.agent.api.files import FileApi
from housekey.agent.api.runs import RunApi
from housekey.agent.api.skills import SkillApi
from housekey.agent.api.spaces import SpaceApi
from housekey.agent.api.transfer import AgentTransfer
from housekey.agent.browser.takeovers import Takeovers
from housekey.agent.conversations.deletion import Deletions
from housekey.agent.memory.retention import expire_regularly
from housekey.agent.memory.transcript_erasure import transcripts_in
from housekey.agent.runs.attempts import Attempts
from housekey.agent.runs.dispatcher import Dispatcher
from housekey.agent.runs.journal import Journal
from housekey.agent.sandboxes.launch import Sandboxes
from housekey.agent.setup.own_personas import PersonaApi
from housekey.agent.skills.store import SkillStore
from housekey.agent.speech.voice import Voice
from housekey.agent.user_deletion import stop_and_clear
from housekey.common.service import Service
from housekey.common.settings import secret_paths
from housekey.user_data.zones import ZoneCopy
from housekey.v1.files_pb2_grpc import add_FileServiceServicer_to_server
from housekey.v1.household_pb2_grpc import add_ZoneServiceServicer_to_server
from housekey.v1.live_browser_pb2_grpc import add_BrowserServiceServicer_to_server
from housekey.v1.mentions_pb2_grpc import add_MentionServiceServicer_to_server
from housekey.v1.personas_pb2_grpc import add_PersonaServiceServicer_to_server
from housekey.v1.runs_pb2_grpc import add_RunServiceServicer_to_server
from housekey.v1.skills_pb2_grpc import add_SkillServiceServicer_to_server
from housekey.v1.spaces_pb2_grpc import add_SpaceServiceServicer_to_server
from housekey.v1.transfer_pb2_grpc import add_TransferServiceServicer_to_server


async def start(service: Service) -> None:
    pods = None
    if service.mesh:
        from housekey.agent.sandboxes.pods import open_pods  # needless on one machine

        pods = await open_pods(service, service.mesh)
    journal = Journal(service.database)
    sandboxes = Sandboxes(service.home, service.settings.sandbox, secret_paths(service.home, service.settings), pods)
    skill_store = SkillStore(service.database, service.home)
    attempts = Attempts(service, journal, sandboxes, skill_store)
    service.cleanup.push_async_callback(sandboxes.fork_server.close)
    service.cleanup.push_async_callback(attempts.warm_pool.close)
    service.cleanup.push_async_callback(attempts.browsers.close)
    service.cleanup.push_async_callback(attempts.transcriber.close)
    takeovers = Takeovers(service, attempts.browsers, sandboxes)
    service.cleanup.push_async_callback(takeovers.close)
    file_store = attempts.file_store
    await file_store.recover()
    service.jobs.append(file_store.keep_sweeping)
    (space_store := attempts.space_store).copies.clear()
    service.cleanup.push_async_callback(space_store.close)
    dispatcher = Dispatcher(service, journal, attempts)
    await dispatcher.recover()
    service.cleanup.push_async_callback(dispatcher.stop)
    service.jobs += [dispatcher.queue.keep_filling, dispatcher.queue.keep_reviewing, dispatcher.keep_tidying]
    deletions = Deletions(service, dispatcher, attempts)
    service.jobs.append(deletions.keep_finishing)
    service.jobs += [
        partial(expire_regularly, service.database, service.settings.memory.keep_conversations, sandboxes, file_store)
    ]
    service.user_deletion.before.append(partial(stop_and_clear, service.database, dispatcher, attempts))
    service.bus.consume("routines_fired", dispatcher.on_routines_fired)
    service.jobs += [dispatcher.keep_leases] if service.mesh else []
    service.drains.append(dispatcher.drain)
    service.bus.consume("approval_requested", dispatcher.on_approval_requested)
    service.bus.consume("approval_settled", dispatcher.on_approval_settled)
    service.bus.consume("user_suspended", dispatcher.on_user_suspended)
    service.bus.consume("connection_made", dispatcher.on_connection_made)
    add_ZoneServiceServicer_to_server(ZoneCopy(service.database), service.server)
    add_BrowserServiceServicer_to_server(
        BrowserApi(journal, attempts.browsers, takeovers, dispatcher.queue.wake), service.server
    )
    add_FileServiceServicer_to_server(
        FileApi(file_store, attempts.transcriber, Voice(service, sandboxes)), service.server
    )
    add_RunServiceServicer_to_server(RunApi(service, journal, dispatcher, attempts, deletions), service.server)
    add_MentionServiceServicer_to_server(transcripts_in(service.database), service.server)
    add_SkillServiceServicer_to_server(SkillApi(service.database, skill_store), service.server)
    add_SpaceServiceServicer_to_server(SpaceApi(space_store), service.server)
    add_PersonaServiceServicer_to_server(PersonaApi(service.database, attempts.home_files), service.server)
    add_TransferServiceServicer_to_server(
        AgentTransfer(service.database, service.home, skill_store, file_store, space_store), service.server
    )
