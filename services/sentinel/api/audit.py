import asyncio
import json
import logging
import re
from collections.abc import AsyncIterator
from datetime import UTC
from typing import Any

import sqlalchemy as sa
from google.protobuf.struct_pb2 import Struct

from housekey.common.database.engine import MAX_PAGE_SIZE, Database, Paging, Query, Row, size_of_page
from housekey.common.errors import HousekeyError, StateError
from housekey.common.rpc.messages import build, from_word, to_plain, to_word
from housekey.common.rpc.server import Call, current_owner
from housekey.formats.audit_kinds import AUDIT_KINDS
from housekey.sentinel.audit.chain import ENTRIES_WITH_DETAILS
from housekey.sentinel.audit.inspections import begin_inspection
from housekey.sentinel.audit.notary import Notary
from housekey.sentinel.naming.routes import fits
from housekey.sentinel.tables import IS_RARE_KIND, audit_details, audit_entries, audit_heads
from housekey.v1 import audit_pb2 as pb
from housekey.v1.audit_pb2_grpc import AuditServiceServicer
from housekey.v1.vocabulary_pb2 import Verdict

log = logging.getLogger(__name__)
# The database is asked, since another replica may make the entry.
_LOOK_SECONDS, _LOOK_AT_ALL_SECONDS = 0.2, 1


def _allowed_by(details: dict[str, Any]) -> str | None:
    """From the details alone, so that it holds for the entries of earlier versions too."""
    granted = details.get("grant_ids", [])
    if details.get("event") == "approved":
        return "grant" if granted else "owner"
    if details.get("verdict") != "allow" or "input" not in details:
        return None
    is_once = any(each["id"] in granted and each["scope"] == "once" for each in details["input"]["grants"])
    return "owner" if is_once or details.get("by_owner") else "grant" if granted else "policy"


def _message(row: Row) -> pb.AuditEntry:
    details, allowed_by = None, None
    if row.details is not None:
        details = Struct()
        try:
            details.update(plain := json.loads(row.details))
            allowed_by = _allowed_by(plain)
        except (ValueError, AttributeError, LookupError, TypeError):
            raise StateError(f"Audit entry {row.sequence} is damaged; run `housekey audit verify`.") from None
    return build(pb.AuditEntry, row._mapping, details=details, allowed_by=allowed_by, user=row.owner)


def _as_like(pattern: str) -> str:
    return pattern.lower().replace("/", "//").replace("%", "/%").replace("_", "/_").replace("*", "%")


def _sequences_like(owner: str, request: pb.ListAuditEntriesRequest) -> Query:
    """It reads indexes where it can, since a filter may have to pass over a whole log."""
    entries, details = audit_entries.c, audit_details.c
    if request.kind not in ("", *AUDIT_KINDS):
        raise HousekeyError(f"{request.kind[:100]!r} is not one of: {', '.join(AUDIT_KINDS)}.")
    if request.last < 0:
        raise HousekeyError("last cannot be negative.")
    verdict = request.verdict and to_word(Verdict, from_word(Verdict, request.verdict[:100]))
    of_entries = [entries.kind == request.kind] if request.kind else []
    of_entries += [IS_RARE_KIND] if request.kind not in ("", "decision") else []
    of_entries += [entries.create_time >= request.start_time.ToDatetime(UTC)] if request.HasField("start_time") else []
    of_entries += [entries.create_time < request.end_time.ToDatetime(UTC)] if request.HasField("end_time") else []
    of_details = [
        details[name] == wanted for name, wanted in (("run_id", request.run_id), ("verdict", verdict)) if wanted
    ]
    if request.action:
        of_details.append(details.action.like(_as_like(request.action), escape="/"))
    if request.target_pattern:
        # This only narrows them down. What JSON would escape may be anything.
        roughly = re.sub(r'[^ -~]|["\\]', "*", request.target_pattern)
        of_details.append(sa.func.lower(details.details).like(_as_like(f"*{roughly}*"), escape="/"))
    if not of_details:
        return sa.select(entries.sequence.label("position")).where(entries.owner == owner, *of_entries)
    # The owner as an expression, so that the database prefers the run's index.
    is_owners = (details.owner.concat("") if request.run_id else details.owner) == owner
    query = sa.select(details.sequence.label("position")).where(is_owners, *of_details)
    is_its_entry = (entries.owner == owner) & (entries.sequence == details.sequence)
    return query.where(sa.exists().where(is_its_entry, *of_entries)) if of_entries else query


class AuditApi(AuditServiceServicer):
    def __init__(self, database: Database, notary: Notary) -> None:
        self._database, self._notary = database, notary

    async def ListAuditEntries(self, request: pb.ListAuditEntriesRequest, context: Call) -> pb.ListAuditEntriesResponse:
        return await self._page(current_owner(), request)

    async def WatchAuditEntries(
        self, request: pb.WatchAuditEntriesRequest, context: Call
    ) -> AsyncIterator[pb.WatchAuditEntriesResponse]:
        like, sent = request.like, dict(request.after_sequences)
        if like.page_size or like.page_token or like.last or like.newest_first or like.after_sequence:
            raise HousekeyError("A watch takes only filters; after_sequences says where it starts.")
        _sequences_like("", like)  # refuses a wrong filter, even while there are no entries
        # With all_users, a system query.
        heads = sa.select(audit_heads.c.owner, audit_heads.c.sequence).order_by(audit_heads.c.owner)
        if request.all_users:
            filters = {name: value for name, value in to_plain(like).items() if value}
            await begin_inspection(self._database, "audit-read", "*", filters=filters, follows=not request.past_only)
        else:
            heads = heads.where(audit_heads.c.owner == current_owner())
        while True:
            for owner, head in await self._database.all(heads):
                like.page_size, like.page_token = MAX_PAGE_SIZE, ""
                like.after_sequence = sent.get(owner, 0)
                if like.after_sequence > head:  # or the entries up to there would be passed over
                    raise StateError(
                        f"The audit log of {owner} ends at entry {head}, before {like.after_sequence}; "
                        "a backup may have been restored, so read it afresh."
                    )
                while like.after_sequence < head:
                    page = await self._page(owner, like, through=head)
                    if page.entries:
                        yield pb.WatchAuditEntriesResponse(entries=page.entries)
                    sent[owner] = like.after_sequence = int(page.next_page_token or head)
            if request.past_only:
                return
            await asyncio.sleep(_LOOK_AT_ALL_SECONDS if request.all_users else _LOOK_SECONDS)

    async def _page(
        self, owner: str, request: pb.ListAuditEntriesRequest, through: int = 0
    ) -> pb.ListAuditEntriesResponse:
        """With `through`, it is one page of a watch, which ends at that entry and needs no total."""
        query = _sequences_like(owner, request)
        sequence = query.selected_columns.position
        query = query.where(sequence > request.after_sequence) if request.after_sequence else query
        query = query.where(sequence <= through) if through else query
        if request.last > 0 and not request.page_token:
            if request.target_pattern:
                latest, _ = await self._with_target(query, request.target_pattern, request.last, "", newest_first=True)
                first = latest[request.last - 1 :]
            else:
                first = await self._database.all(query.order_by(sequence.desc()).offset(request.last - 1).limit(1))
            query = query.where(sequence >= first[0].position) if first else query
        place = (request.page_token, request.newest_first)
        if request.target_pattern:
            size = size_of_page(request.page_size)
            found, token = await self._with_target(query, request.target_pattern, size, *place)
            # A count would mean reading every entry that might fit.
            paging: Paging = {"next_page_token": token, "total_size": 0 if token or place[0] else len(found)}
        elif through:
            found, token = await self._database.page(query, request.page_size, *place)
            paging = {"next_page_token": token, "total_size": 0}
        else:
            found, paging = await self._database.counted_page(query, request.page_size, *place)
        is_found = (audit_entries.c.owner == owner) & audit_entries.c.sequence.in_([row.position for row in found])
        whole = ENTRIES_WITH_DETAILS.add_columns(audit_entries.c.sequence.label("position")).where(is_found)
        # Their details may be too large for one page.
        rows, earlier_token = await self._database.page(whole, len(found), "", request.newest_first)
        paging["next_page_token"] = earlier_token or paging["next_page_token"]
        return pb.ListAuditEntriesResponse(entries=map(_message, rows), **paging)

    async def _with_target(
        self, query: Query, pattern: str, count: int, token: str, newest_first: bool
    ) -> tuple[list[Row], str]:
        """Like a page of the query, with only the entries that have such a target."""
        query, found = query.add_columns(audit_details.c.details), list[Row]()
        while True:
            rows, token = await self._database.page(query, 0, token, newest_first)
            targets = ((row, json.loads(row.details).get("targets", ())) for row in rows)
            found += [row for row, named in targets if any(fits(pattern, each) for each in named)]
            if len(found) > count:
                return found[:count], str(found[count - 1].position)
            if not token:
                return found, ""

    async def VerifyAudit(self, request: pb.VerifyAuditRequest, context: Call) -> pb.VerifyAuditResponse:
        count, problem = await asyncio.to_thread(self._notary.verify, current_owner())
        return pb.VerifyAuditResponse(entry_count=count, problem=problem)

    async def GetReceipt(self, request: pb.GetReceiptRequest, context: Call) -> pb.GetReceiptResponse:
        return pb.GetReceiptResponse(
            receipt=await asyncio.to_thread(self._notary.receipt, current_owner(), request.sequence)
        )

    async def GetAuditKey(self, request: pb.GetAuditKeyRequest, context: Call) -> pb.GetAuditKeyResponse:
        return pb.GetAuditKeyResponse(public_key=self._notary.public_key)
