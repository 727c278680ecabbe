from functools import partial

from housekey.common.home import FIRST_USER
from housekey.common.service import Frame
from housekey.gateway.channels.api import ChannelApi
from housekey.gateway.channels.news import News
from housekey.gateway.channels.stations import Stations, forget_regularly
from housekey.gateway.deliveries import Deliveries
from housekey.gateway.forwarding import forwarding_handlers
from housekey.gateway.imports import ImportApi
from housekey.gateway.leaving import Leaving
from housekey.gateway.notices import Notices
from housekey.gateway.public_address import listen_publicly
from housekey.gateway.restores import RestoreApi
from housekey.gateway.token_api import TokenApi
from housekey.gateway.users import ensure_first_user, identify_user
from housekey.gateway.web.listener import open_port
from housekey.v1.channels_pb2_grpc import add_ChannelServiceServicer_to_server
from housekey.v1.imports_pb2_grpc import add_ImportServiceServicer_to_server
from housekey.v1.notices_pb2_grpc import add_NoticeServiceServicer_to_server
from housekey.v1.restores_pb2_grpc import add_RestoreServiceServicer_to_server
from housekey.v1.tokens_pb2_grpc import add_TokenServiceServicer_to_server, add_UserServiceServicer_to_server


async def start(frame: Frame) -> None:
    given = frame.settings.grpc.owner_token_file
    token_file = frame.home.locate(given) if given else frame.home.owner_token_file
    await frame.database.write(FIRST_USER, partial(ensure_first_user, token_file, is_given=bool(given)))
    frame.identify = partial(identify_user, frame.database)
    frame.server.add_generic_rpc_handlers(forwarding_handlers(frame.peers, frame.database))
    origin = open_port(frame)
    frame.jobs.append((leaving := Leaving(frame)).finish_regularly)
    add_TokenServiceServicer_to_server(tokens := TokenApi(frame, leaving, origin), frame.server)
    add_UserServiceServicer_to_server(tokens, frame.server)
    add_ImportServiceServicer_to_server(ImportApi(frame.database, frame.peers), frame.server)
    add_RestoreServiceServicer_to_server(RestoreApi(frame.database, frame.peers), frame.server)
    listen_publicly(frame)

    notices = Notices(frame.database)
    add_NoticeServiceServicer_to_server(notices, frame.server)
    news, stations = News(frame, origin), Stations(frame)
    add_ChannelServiceServicer_to_server(ChannelApi(frame, stations), frame.server)
    frame.jobs += [stations.run, partial(forget_regularly, frame.database)]
    frame.cleanup.push_async_callback(stations.release)
    frame.departures.after.append(stations.look_again)

    frame.bus.consume("approval_requested", notices.on_approval_requested, news.on_approval_requested)
    frame.bus.consume("approval_settled", news.on_approval_settled)
    frame.bus.consume("run_ended", news.on_run_ended)
    frame.bus.consume("connection_failed", notices.on_connection_failed)
    frame.bus.consume("policy_rejected", notices.on_policy_rejected)
    frame.bus.consume("delivery_requested", Deliveries(frame.peers, notices, news).on_delivery_requested)
    frame.bus.consume("effect_unknown", notices.on_effect_unknown)
    frame.bus.consume("budget_reached", notices.on_budget_reached)
    frame.bus.consume("question_asked", notices.on_question_asked, news.on_question_asked)
    frame.bus.consume("skill_proposed", notices.on_skill_proposed)
    frame.bus.consume("folder_restored", notices.on_folder_restored)
