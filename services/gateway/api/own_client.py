"""The gateway's own public calls, made with a user's token. So the console and the doctor do no more than they may."""

from typing import Any, cast

import grpc

from housekey.common.rpc.clients import OPTIONS
from housekey.common.service import Service
from housekey.gateway.users.accounts import CONSOLE_PROOF
from housekey.v1.approvals_pb2_grpc import ApprovalServiceStub
from housekey.v1.audit_pb2_grpc import AuditServiceStub
from housekey.v1.channels_pb2_grpc import ChannelServiceStub
from housekey.v1.connections_pb2_grpc import ConnectionServiceStub
from housekey.v1.delegations_pb2_grpc import DelegationServiceStub
from housekey.v1.doctor_pb2_grpc import DoctorServiceStub
from housekey.v1.feed_pb2_grpc import FeedServiceStub
from housekey.v1.files_pb2_grpc import FileServiceStub
from housekey.v1.goals_pb2_grpc import GoalServiceStub
from housekey.v1.grants_pb2_grpc import GrantServiceStub
from housekey.v1.ideas_pb2_grpc import IdeaServiceStub
from housekey.v1.imports_pb2_grpc import ImportServiceStub
from housekey.v1.ledger_pb2_grpc import LedgerServiceStub
from housekey.v1.live_browser_pb2_grpc import BrowserServiceStub
from housekey.v1.memory_pb2_grpc import MemoryServiceStub
from housekey.v1.notices_pb2_grpc import NoticeServiceStub
from housekey.v1.policy_pb2_grpc import PolicyServiceStub
from housekey.v1.push_pb2_grpc import PushServiceStub
from housekey.v1.restores_pb2_grpc import RestoreServiceStub
from housekey.v1.routines_pb2_grpc import RoutineServiceStub
from housekey.v1.runs_pb2_grpc import RunServiceStub
from housekey.v1.sites_pb2_grpc import SiteServiceStub
from housekey.v1.skills_pb2_grpc import SkillServiceStub
from housekey.v1.spaces_pb2_grpc import SpaceServiceStub
from housekey.v1.tokens_pb2_grpc import TokenServiceStub, UserServiceStub
from housekey.v1.triggers_pb2_grpc import TriggerServiceStub

_TIMEOUT_SECONDS = 20
# For a call that waits for another server, or goes through all of a user's records.
PATIENT = 300


def to_own_socket(service: Service) -> grpc.aio.Channel:
    """To the gateway's own socket, also in a cluster."""
    channel = grpc.aio.insecure_channel(f"unix:{service.home.socket(service.name)}", OPTIONS)
    service.cleanup.push_async_callback(channel.close, None)
    return channel


class _WithSession:
    """Stands in for a channel. A method is set up only when it is called."""

    def __init__(self, channel: grpc.aio.Channel, secret: str) -> None:
        self._channel, self._metadata = channel, (("authorization", f"Bearer {secret}"), CONSOLE_PROOF)

    def unary_unary(self, *method: Any, **codecs: Any) -> Any:
        return lambda request, timeout=_TIMEOUT_SECONDS: self._channel.unary_unary(*method, **codecs)(
            request, metadata=self._metadata, timeout=timeout
        )

    def unary_stream(self, *method: Any, **codecs: Any) -> Any:
        return lambda request: self._channel.unary_stream(*method, **codecs)(request, metadata=self._metadata)

    def stream_unary(self, *method: Any, **codecs: Any) -> Any:
        return lambda requests: self._channel.stream_unary(*method, **codecs)(requests, metadata=self._metadata)

    def stream_stream(self, *method: Any, **codecs: Any) -> Any:
        return lambda: self._channel.stream_stream(*method, **codecs)(metadata=self._metadata)


class Api:
    def __init__(self, gateway: grpc.aio.Channel, secret: str) -> None:
        channel = cast(grpc.aio.Channel, _WithSession(gateway, secret))
        self.approvals = ApprovalServiceStub(channel)
        self.audit = AuditServiceStub(channel)
        self.browsers = BrowserServiceStub(channel)
        self.channels = ChannelServiceStub(channel)
        self.connections = ConnectionServiceStub(channel)
        self.delegations = DelegationServiceStub(channel)
        self.doctor = DoctorServiceStub(channel)
        self.feed = FeedServiceStub(channel)
        self.files = FileServiceStub(channel)
        self.goals = GoalServiceStub(channel)
        self.grants = GrantServiceStub(channel)
        self.ideas = IdeaServiceStub(channel)
        self.imports = ImportServiceStub(channel)
        self.ledger = LedgerServiceStub(channel)
        self.memory = MemoryServiceStub(channel)
        self.notices = NoticeServiceStub(channel)
        self.policy = PolicyServiceStub(channel)
        self.push = PushServiceStub(channel)
        self.restores = RestoreServiceStub(channel)
        self.routines = RoutineServiceStub(channel)
        self.runs = RunServiceStub(channel)
        self.sites = SiteServiceStub(channel)
        self.skills = SkillServiceStub(channel)
        self.spaces = SpaceServiceStub(channel)
        self.tokens = TokenServiceStub(channel)
        self.triggers = TriggerServiceStub(channel)
        self.users = UserServiceStub(channel)
