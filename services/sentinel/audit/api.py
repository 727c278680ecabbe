import asyncio
import json
import logging
from datetime import UTC

import sqlalchemy as sa
from google.protobuf.struct_pb2 import Struct

from housekey.common.database import Database, Row
from housekey.common.errors import StateError
from housekey.common.messages import build
from housekey.common.rpc import Call, current_owner
from housekey.sentinel.audit.chain import ENTRIES_WITH_DETAILS
from housekey.sentinel.audit.notary import Notary
from housekey.sentinel.tables import audit_details, audit_entries, audit_heads
from housekey.v1 import audit_pb2 as pb
from housekey.v1.audit_pb2_grpc import AuditServiceServicer

log = logging.getLogger(__name__)
_CHECKPOINT_SECONDS = 5


def _message(row: Row) -> pb.AuditEntry:
    details = None
    if row.details is not None:
        details = Struct()
        try:
            details.update(json.loads(row.details))
        except (ValueError, AttributeError):
            raise StateError(f"Audit entry {row.sequence} is damaged; run `housekey audit verify`.") from None
    return build(pb.AuditEntry, row._mapping, details=details)


class AuditApi(AuditServiceServicer):
    def __init__(self, database: Database, notary: Notary) -> None:
        self._database, self._notary = database, notary
        self._signed: dict[str, int] = {}

    async def ListAuditEntries(self, request: pb.ListAuditEntriesRequest, context: Call) -> pb.ListAuditEntriesResponse:
        query = ENTRIES_WITH_DETAILS.add_columns(audit_entries.c.sequence.label("position"))
        query = query.where(audit_entries.c.owner == current_owner())
        for column in (audit_entries.c.kind, audit_details.c.run_id, audit_details.c.verdict):
            if wanted := getattr(request, column.name):
                query = query.where(column == wanted)
        if request.action:
            pattern = request.action.lower().replace("/", "//").replace("%", "/%").replace("_", "/_").replace("*", "%")
            query = query.where(audit_details.c.action.like(pattern, escape="/"))
        if request.HasField("start_time"):
            query = query.where(audit_entries.c.create_time >= request.start_time.ToDatetime(UTC))
        if request.HasField("end_time"):
            query = query.where(audit_entries.c.create_time < request.end_time.ToDatetime(UTC))
        if request.last > 0 and not request.page_token:
            latest = query.with_only_columns(audit_entries.c.sequence).order_by(audit_entries.c.sequence.desc())
            if first := await self._database.all(latest.offset(request.last - 1).limit(1)):
                query = query.where(audit_entries.c.sequence >= first[0].sequence)
        rows, token = await self._database.page(query, request.page_size, request.page_token, request.newest_first)
        return pb.ListAuditEntriesResponse(entries=map(_message, rows), next_page_token=token)

    async def VerifyAudit(self, request: pb.VerifyAuditRequest, context: Call) -> pb.VerifyAuditResponse:
        count, problem = await asyncio.to_thread(self._notary.verify, current_owner())
        return pb.VerifyAuditResponse(entry_count=count, problem=problem)

    async def GetReceipt(self, request: pb.GetReceiptRequest, context: Call) -> pb.GetReceiptResponse:
        return pb.GetReceiptResponse(
            receipt=await asyncio.to_thread(self._notary.receipt, current_owner(), request.sequence)
        )

    async def GetAuditKey(self, request: pb.GetAuditKeyRequest, context: Call) -> pb.GetAuditKeyResponse:
        return pb.GetAuditKeyResponse(public_key=self._notary.public_key)

    async def sign_regularly(self) -> None:
        while True:
            await asyncio.sleep(_CHECKPOINT_SECONDS)
            await self.sign_heads()

    async def sign_heads(self) -> None:
        # A system query: it crosses owners, and reads only how long each chain is.
        for head in await self._database.all(sa.select(audit_heads.c.owner, audit_heads.c.sequence)):
            if self._signed.get(head.owner) != head.sequence:
                try:
                    fault = await asyncio.to_thread(self._notary.sign_head, head.owner)
                except StateError as error:
                    log.warning("%s", error)
                    return
                if fault:
                    log.error("The audit chain of %s is broken: %s", head.owner, fault)
                self._signed[head.owner] = head.sequence
