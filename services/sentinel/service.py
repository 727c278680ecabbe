from functools import partial

from housekey.common.outbox import handle_once
from housekey.common.service import Frame
from housekey.common.tasks import Signals
from housekey.sentinel.approval_api import ApprovalApi
from housekey.sentinel.audit.anchors import BusAnchors
from housekey.sentinel.audit.api import AuditApi
from housekey.sentinel.audit.notary import Notary
from housekey.sentinel.coverage import Coverage
from housekey.sentinel.decision_api import DecisionApi
from housekey.sentinel.delegation_api import DelegationApi
from housekey.sentinel.grant_api import GrantApi
from housekey.sentinel.grants import end_grants
from housekey.sentinel.judge import Judge
from housekey.sentinel.leaving import close_chain, end_delegations
from housekey.sentinel.policy.engine import Engine
from housekey.sentinel.policy.store import PolicyStore
from housekey.sentinel.policy_api import PolicyApi
from housekey.sentinel.restores import HeldGrantApi
from housekey.sentinel.tables import grants
from housekey.sentinel.transfer import transfer
from housekey.sentinel.upkeep import expire_regularly, forget_regularly
from housekey.v1.approvals_pb2_grpc import add_ApprovalServiceServicer_to_server
from housekey.v1.audit_pb2_grpc import add_AuditServiceServicer_to_server
from housekey.v1.decisions_pb2_grpc import add_DecisionServiceServicer_to_server
from housekey.v1.delegations_pb2_grpc import add_DelegationServiceServicer_to_server
from housekey.v1.events_pb2 import Event
from housekey.v1.grants_pb2_grpc import add_GrantServiceServicer_to_server
from housekey.v1.policy_pb2_grpc import add_PolicyServiceServicer_to_server
from housekey.v1.restores_pb2_grpc import add_HeldGrantServiceServicer_to_server
from housekey.v1.transfer_pb2_grpc import add_TransferServiceServicer_to_server


async def start(frame: Frame) -> None:
    database, server = frame.database, frame.server
    store = PolicyStore(frame.home.path, database)
    await store.refresh()
    engine = Engine(frame.home.socket("opa"))
    frame.cleanup.push_async_callback(engine.close)
    judge, answers = Judge(database, store, engine, frame.settings.approvals), Signals()
    coverage = Coverage(database, store, judge, answers)
    key_file = frame.home.locate(frame.settings.audit.key_file) if frame.settings.audit.key_file else None
    anchors = BusAnchors(frame.home, frame.settings.bus) if frame.mesh else None
    audit = AuditApi(database, notary := Notary(frame.home.state / "audit", database, key_file, anchors))
    frame.departures.before.append(partial(end_delegations, database))
    frame.departures.after.append(partial(close_chain, database, notary))
    frame.cleanup.push_async_callback(audit.sign_heads)

    add_DecisionServiceServicer_to_server(DecisionApi(database, judge, answers, store, coverage), server)
    add_ApprovalServiceServicer_to_server(ApprovalApi(database, answers, coverage), server)
    add_GrantServiceServicer_to_server(GrantApi(database, store, coverage), server)
    add_DelegationServiceServicer_to_server(DelegationApi(database, store), server)
    add_HeldGrantServiceServicer_to_server(HeldGrantApi(database, coverage), server)
    add_PolicyServiceServicer_to_server(PolicyApi(database, store, judge), server)
    add_AuditServiceServicer_to_server(audit, server)
    add_TransferServiceServicer_to_server(transfer(database, store), server)

    async def end_routine_grants(event: Event) -> None:
        changed = event.routine_changed
        outdated = (grants.c.scope_id == changed.routine_id) & (grants.c.routine_revision < changed.revision)
        await handle_once(database, event, lambda connection: end_grants(connection, event.owner, "ended", outdated))

    frame.bus.consume("routine_changed", end_routine_grants)
    frame.jobs += [
        store.watch,
        coverage.settle_regularly,
        audit.sign_regularly,
        partial(expire_regularly, database),
        partial(forget_regularly, database, frame.settings.audit.keep_details),
    ]
