from functools import partial

from housekey.agent.host.attempts import Attempts
from housekey.agent.host.dispatcher import Dispatcher
from housekey.agent.host.journal import Journal
from housekey.agent.host.leaving import stop_and_clear
from housekey.agent.host.memory.retention import expire_regularly
from housekey.agent.host.memory.scrubbing import transcripts_in
from housekey.agent.host.run_api import RunApi
from housekey.agent.host.sandboxes.launch import Sandboxes
from housekey.agent.host.setup.own_personas import PersonaApi
from housekey.agent.host.skills.api import SkillApi
from housekey.agent.host.skills.library import Library
from housekey.agent.host.transfer import AgentTransfer
from housekey.common.service import Frame
from housekey.v1.mentions_pb2_grpc import add_MentionServiceServicer_to_server
from housekey.v1.personas_pb2_grpc import add_PersonaServiceServicer_to_server
from housekey.v1.runs_pb2_grpc import add_RunServiceServicer_to_server
from housekey.v1.skills_pb2_grpc import add_SkillServiceServicer_to_server
from housekey.v1.transfer_pb2_grpc import add_TransferServiceServicer_to_server


async def start(frame: Frame) -> None:
    pods = None
    if frame.mesh:
        from housekey.agent.host.sandboxes.pods import open_pods  # needless on one machine

        pods = await open_pods(frame, frame.mesh)
    journal = Journal(frame.database)
    sandboxes = Sandboxes(frame.home, frame.settings.sandbox, frame.settings.vault, pods)
    library = Library(frame.database, frame.home)
    attempts = Attempts(frame, journal, sandboxes, library)
    frame.cleanup.push_async_callback(attempts.berths.close)
    dispatcher = Dispatcher(frame, journal, attempts)
    await dispatcher.recover()
    frame.cleanup.push_async_callback(dispatcher.stop)
    frame.jobs += [dispatcher.queue.keep_filling, dispatcher.queue.keep_reviewing, dispatcher.keep_tidying]
    frame.jobs += [partial(expire_regularly, frame.database, frame.settings.memory.keep_conversations, sandboxes)]
    frame.departures.before.append(partial(stop_and_clear, frame.database, dispatcher, attempts))
    frame.bus.consume("routines_fired", dispatcher.on_routines_fired)
    frame.jobs += [dispatcher.keep_leases] if frame.mesh else []
    frame.drains.append(dispatcher.drain)
    frame.bus.consume("approval_requested", dispatcher.on_approval_requested)
    frame.bus.consume("approval_settled", dispatcher.on_approval_settled)
    add_RunServiceServicer_to_server(RunApi(frame.database, journal, dispatcher, attempts, sandboxes), frame.server)
    add_MentionServiceServicer_to_server(transcripts_in(frame.database), frame.server)
    add_SkillServiceServicer_to_server(SkillApi(frame.database, library), frame.server)
    add_PersonaServiceServicer_to_server(PersonaApi(frame.database, attempts.home_files), frame.server)
    add_TransferServiceServicer_to_server(AgentTransfer(frame.database, frame.home, library), frame.server)
