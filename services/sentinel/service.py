from functools import partial

from housekey.common.bus.outbox import handle_once
from housekey.common.service import Service
from housekey.common.tasks import Signals
from housekey.sentinel.api.approvals import ApprovalApi
from housekey.sentinel.api.audit import AuditApi
from housekey.sentinel.api.connector_files import ConnectorFileApi
from housekey.sentinel.api.decisions import DecisionApi
from housekey.sentinel.api.delegations import DelegationApi
from housekey.sentinel.api.grants import GrantApi
from housekey.sentinel.api.policy import PolicyApi
from housekey.sentinel.api.transfer import transfer
from housekey.sentinel.audit.anchors import BusAnchors
from housekey.sentinel.audit.notary import Notary
from housekey.sentinel.audit.signing import Signing
from housekey.sentinel.decision.judge import Judge
from housekey.sentinel.permissions.backlog import measure_regularly
from housekey.sentinel.permissions.coverage import Coverage
from housekey.sentinel.permissions.expiry import expire_regularly, forget_regularly
from housekey.sentinel.permissions.grants import end_grants
from housekey.sentinel.permissions.groups import MembershipApi
from housekey.sentinel.permissions.restores import HeldGrantApi
from housekey.sentinel.policy.engine import Engine
from housekey.sentinel.policy.store import PolicyStore
from housekey.sentinel.tables import grants
from housekey.sentinel.user_deletion import close_chain, end_delegations
from housekey.v1.approvals_pb2_grpc import add_ApprovalServiceServicer_to_server
from housekey.v1.audit_pb2_grpc import add_AuditServiceServicer_to_server
from housekey.v1.decisions_pb2_grpc import add_DecisionServiceServicer_to_server
from housekey.v1.delegations_pb2_grpc import add_DelegationServiceServicer_to_server
from housekey.v1.events_pb2 import Event
from housekey.v1.grants_pb2_grpc import add_GrantServiceServicer_to_server
from housekey.v1.household_pb2_grpc import add_MembershipServiceServicer_to_server
from housekey.v1.policy_pb2_grpc import add_ConnectorFileServiceServicer_to_server, add_PolicyServiceServicer_to_server
from housekey.v1.restores_pb2_grpc import add_HeldGrantServiceServicer_to_server
from housekey.v1.transfer_pb2_grpc import add_TransferServiceServicer_to_server


async def start(service: Service) -> None:
    database = service.database
    store = PolicyStore(service.home.path, database)
    await store.refresh()
    engine = Engine(service.home.socket("opa"))
    service.cleanup.push_async_callback(engine.close)
    judge, answers = Judge(database, store, engine, service.settings.approvals), Signals()
    coverage = Coverage(database, store, judge, answers)
    key_file = service.home.locate(service.settings.audit.key_file) if service.settings.audit.key_file else None
    anchors = BusAnchors(service.home, service.settings.bus) if service.mesh else None
    audit = AuditApi(database, notary := Notary(service.home.state / "audit", database, key_file, anchors))
    service.user_deletion.before.append(partial(end_delegations, database))
    service.user_deletion.after.append(partial(close_chain, database, notary))
    service.cleanup.push_async_callback((signing := Signing(database, notary)).sign)

    add_DecisionServiceServicer_to_server(DecisionApi(database, judge, answers, store, coverage), service.server)
    add_ApprovalServiceServicer_to_server(ApprovalApi(database, answers, coverage), service.server)
    add_GrantServiceServicer_to_server(GrantApi(database, store, coverage), service.server)
    add_DelegationServiceServicer_to_server(DelegationApi(database, store), service.server)
    add_HeldGrantServiceServicer_to_server(HeldGrantApi(database, coverage), service.server)
    add_MembershipServiceServicer_to_server(MembershipApi(database), service.server)
    add_PolicyServiceServicer_to_server(PolicyApi(database, store, judge), service.server)
    add_ConnectorFileServiceServicer_to_server(ConnectorFileApi(store), service.server)
    add_AuditServiceServicer_to_server(audit, service.server)
    add_TransferServiceServicer_to_server(transfer(database, store), service.server)

    async def end_routine_grants(event: Event) -> None:
        changed = event.routine_changed
        outdated = (grants.c.scope_id == changed.routine_id) & (grants.c.routine_revision < changed.revision)
        await handle_once(database, event, lambda connection: end_grants(connection, event.owner, "ended", outdated))

    service.bus.consume("routine_changed", end_routine_grants)
    service.jobs += [partial(measure_regularly, database)] if service.settings.telemetry.listen else []
    service.jobs += [
        store.watch,
        coverage.settle_regularly,
        signing.catch_up,
        signing.sign_regularly,
        partial(expire_regularly, database),
        partial(forget_regularly, database, service.settings.audit.keep_details),
    ]
