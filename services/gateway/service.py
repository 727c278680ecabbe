from functools import partial

from housekey.common.home import FIRST_USER
from housekey.common.service import Service
from housekey.gateway.api.doctor import DoctorApi
from housekey.gateway.api.forgetting import forget_after_run, forgetting_handler
from housekey.gateway.api.forwarding import forwarding_handlers
from housekey.gateway.api.notices import Notices
from housekey.gateway.api.public_address import listen_publicly
from housekey.gateway.api.restores import RestoreApi
from housekey.gateway.api.tokens import TokenApi
from housekey.gateway.channels import principles
from housekey.gateway.channels.api import ChannelApi
from housekey.gateway.channels.following import report_once_a_day
from housekey.gateway.channels.notifications import Notifications
from housekey.gateway.channels.workers import ChannelWorkers, forget_regularly
from housekey.gateway.imports.api import ImportApi
from housekey.gateway.push.api import PushApi
from housekey.gateway.push.sending import Sender
from housekey.gateway.push.wording import Pushes
from housekey.gateway.scheduled_backups import ScheduledBackups
from housekey.gateway.users.accounts import ensure_first_user, identify_user
from housekey.gateway.users.deletion import Deletions
from housekey.gateway.users.sso import SingleSignOn
from housekey.gateway.web.listener import open_port
from housekey.v1.channels_pb2_grpc import add_ChannelServiceServicer_to_server
from housekey.v1.doctor_pb2_grpc import add_DoctorServiceServicer_to_server
from housekey.v1.imports_pb2_grpc import add_ImportServiceServicer_to_server
from housekey.v1.notices_pb2_grpc import add_NoticeServiceServicer_to_server
from housekey.v1.push_pb2_grpc import add_PushServiceServicer_to_server
from housekey.v1.restores_pb2_grpc import add_RestoreServiceServicer_to_server
from housekey.v1.tokens_pb2_grpc import add_TokenServiceServicer_to_server, add_UserServiceServicer_to_server


async def start(service: Service) -> None:
    given = service.settings.grpc.owner_token_file
    token_file = service.home.locate(given) if given else service.home.owner_token_file
    await service.database.write(FIRST_USER, partial(ensure_first_user, token_file, is_given=bool(given)))
    service.identify = partial(identify_user, service.database)
    # The first handler that knows a method serves it.
    handlers = [
        forgetting_handler(service.peers, service.database),
        *forwarding_handlers(service.peers, service.database),
    ]
    service.server.add_generic_rpc_handlers(handlers)
    origin = open_port(service)
    service.jobs.append((deletions := Deletions(service)).finish_regularly)
    service.jobs.append(SingleSignOn(service, origin).check_regularly)
    tokens = TokenApi(service, deletions, origin)
    add_TokenServiceServicer_to_server(tokens, service.server)
    add_UserServiceServicer_to_server(tokens, service.server)
    imports = ImportApi(service)
    service.jobs += [] if service.settings.cluster.host else [imports.keeper.run]
    add_ImportServiceServicer_to_server(imports, service.server)
    add_RestoreServiceServicer_to_server(RestoreApi(service.database, service.peers), service.server)
    add_DoctorServiceServicer_to_server(DoctorApi(service), service.server)
    listen_publicly(service)

    notices = Notices(service.database)
    add_NoticeServiceServicer_to_server(notices, service.server)
    if service.settings.backup.folder:
        service.jobs.append(ScheduledBackups(service, notices).run)
    notifications, workers = Notifications(service, origin, notices), ChannelWorkers(service, origin)
    add_ChannelServiceServicer_to_server(ChannelApi(service, workers), service.server)
    service.jobs += [workers.run, partial(forget_regularly, service.database), partial(report_once_a_day, service)]
    service.jobs.append(workers.note_polls)
    service.jobs += [workers.look_for_work] if service.database.is_postgres else []
    service.cleanup.push_async_callback(workers.release)
    service.user_deletion.after.append(workers.look_again)

    service.jobs.append((push_sender := Sender(service)).run)
    add_PushServiceServicer_to_server(PushApi(service, push_sender), service.server)
    push = Pushes(service, push_sender).on_event

    service.bus.consume("approval_requested", notices.on_approval_requested, notifications.on_approval_requested, push)
    service.bus.consume("approval_referred", notices.on_approval_referred, push)
    service.bus.consume("approval_settled", notifications.on_approval_settled)
    forget = partial(forget_after_run, service.peers, service.database)
    service.bus.consume("run_ended", notifications.on_run_ended, forget, push)
    service.bus.consume("connection_failed", notices.on_connection_failed)
    service.bus.consume("policy_rejected", notices.on_policy_rejected)
    service.bus.consume("delivery_requested", notifications.on_delivery_requested, push)
    service.bus.consume("effect_unknown", notices.on_effect_unknown)
    service.bus.consume("budget_reached", notices.on_budget_reached)
    service.bus.consume("question_asked", notices.on_question_asked, notifications.on_question_asked, push)
    service.bus.consume("skill_proposed", notices.on_skill_proposed)
    service.bus.consume("principle_proposed", partial(principles.ask, service, origin))
    service.bus.consume("folder_restored", notices.on_folder_restored)
