"""A service's share of an import or an export. Each kind of item says how it is added, shown and removed."""

import re
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC
from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Row, insert_row, owned_table, rows_of, text_column
from housekey.common.errors import HousekeyError, NotFoundError, StateError
from housekey.common.rpc.messages import storable
from housekey.common.rpc.server import Call, current_owner
from housekey.v1 import transfer_pb2 as pb
from housekey.v1.imports_pb2 import ITEM_OUTCOME_ADDED, ITEM_OUTCOME_REFUSED, ITEM_OUTCOME_UNCHANGED, Item, ItemResult
from housekey.v1.transfer_pb2_grpc import TransferServiceServicer

# What each import added. It is written in the same transaction, so an undoing misses nothing.
imported = owned_table(
    "imported",
    sa.MetaData(),
    text_column("import_id"),
    text_column("kind"),
    text_column("key"),
    text_column("row_id"),
    sa.Index("imported_by_key", "owner", "kind", "key"),
    sa.Index("imported_by_import", "import_id"),
)
_REMOVED_AT_ONCE = _DUMPED_AT_ONCE = 200
_RESPONSE_BYTES = 256 << 10
_MAX_KEY = 200
_YEARS = range(1000, 9000)


@dataclass(frozen=True)
class Kind:
    table: sa.Table
    id_prefix: str
    # Returns None if the owner has its equal already.
    add: Callable[[Connection, str, Any], Row | None]
    # Returns None for a row that is not exported.
    show: Callable[[Connection, Row], Any]
    # Unset, the row is deleted.
    remove: Callable[[Connection, Row], object] | None = None
    # Its ids are unique for each owner only, and `add` deals with one that is there.
    merges: bool = False


def checked_id(row_id: str, prefix: str) -> str:
    """Some ids become the names of folders."""
    if not re.fullmatch(f"{prefix}_[a-z0-9]{{12}}", row_id):
        raise HousekeyError(f"An id should be as Housekey wrote it: {prefix}_ and twelve letters or digits.")
    return row_id


def as_exported(message: Any, *names: str) -> dict[str, Any]:
    """Its id, its times, and the named texts, where they are set."""
    values: dict[str, Any] = {}
    for field, value in message.ListFields():
        if field.name in ("create_time", "update_time", "end_time", "expire_time", "next_time", "time"):
            try:
                values[field.name] = value.ToDatetime(UTC)
            except (ValueError, OverflowError):
                raise HousekeyError(f"Its {field.name} is no time.") from None
            if values[field.name].year not in _YEARS:
                raise HousekeyError(f"Its {field.name} lies outside the years {_YEARS.start} to {_YEARS.stop}.")
        elif field.name in ("id", *names):
            values[field.name] = storable(value)
    return values


def _id_of(message: Any) -> str:
    first = getattr(message, message.DESCRIPTOR.fields[0].name)
    return str(getattr(message, "id", "") or getattr(first, "id", ""))


class Transfer(TransferServiceServicer):
    def __init__(
        self, database: Database, kinds: Mapping[str, Kind], on_change: Callable[[], object] = lambda: None
    ) -> None:
        """`kinds` is by the fields of Item, each after those that it refers to."""
        self._database, self._kinds, self._on_change = database, kinds, on_change

    async def AddItems(self, request: pb.AddItemsRequest, context: Call) -> pb.AddItemsResponse:
        owner = current_owner()

        def add_all(connection: Connection) -> list[ItemResult]:
            with connection.begin_nested() as whole:
                results = [self._try(connection, owner, request, item) for item in request.items]
                if request.validate_only:
                    whole.rollback()
            return results

        results = await self._database.write(owner, add_all)
        self._on_change()
        return pb.AddItemsResponse(results=results)

    async def RemoveItems(self, request: pb.RemoveItemsRequest, context: Call) -> pb.RemoveItemsResponse:
        owner, count = current_owner(), 0
        latest = rows_of(imported, owner).filter_by(import_id=request.import_id).order_by(imported.c.position.desc())

        def remove_some(connection: Connection) -> int:
            entries = connection.execute(latest.limit(_REMOVED_AT_ONCE)).all()
            for entry in entries:
                kind = self._kinds[entry.kind]
                for row in connection.execute(rows_of(kind.table, owner).filter_by(id=entry.row_id)).all():
                    if kind.remove:
                        kind.remove(connection, row)
                    else:
                        connection.execute(kind.table.delete().where(kind.table.c.position == row.position))
                connection.execute(imported.delete().where(imported.c.position == entry.position))
            return len(entries)

        while removed := await self._database.write(owner, remove_some):
            count += removed
        self._on_change()
        return pb.RemoveItemsResponse(removed_count=count)

    async def DumpItems(self, request: pb.DumpItemsRequest, context: Call) -> AsyncIterator[pb.DumpItemsResponse]:
        for name, kind in self._kinds.items():
            token = "0"
            while token:
                rows, token = await self._database.page(rows_of(kind.table, current_owner()), _DUMPED_AT_ONCE, token)
                waiting = deque(rows)
                while waiting:
                    yield await self._database.read(partial(self._take_shown, name, waiting))

    def _take_shown(self, name: str, rows: deque[Row], connection: Connection) -> pb.DumpItemsResponse:
        """As many as make a response of a fair size, since one item may be large."""
        response, size = pb.DumpItemsResponse(), 0
        while rows and size < _RESPONSE_BYTES:
            if (shown := self._kinds[name].show(connection, rows.popleft())) is not None:
                size += response.items.add(**{name: shown}).ByteSize()
        return response

    def _try(self, connection: Connection, owner: str, request: pb.AddItemsRequest, item: Item) -> ItemResult:
        try:
            with connection.begin_nested():
                row = self._add(connection, owner, request.import_id, item)
        except HousekeyError as error:
            # In a trial, what it refers to may have been in an earlier request.
            if request.validate_only and isinstance(error, NotFoundError):
                return ItemResult(outcome=ITEM_OUTCOME_ADDED)
            return ItemResult(outcome=ITEM_OUTCOME_REFUSED, reason=str(error))
        return ItemResult(outcome=ITEM_OUTCOME_ADDED if row else ITEM_OUTCOME_UNCHANGED, name=getattr(row, "name", ""))

    def _add(self, connection: Connection, owner: str, import_id: str, item: Item) -> Row | None:
        name, key = str(item.WhichOneof("kind")), storable(item.key)
        kind, message = self._kinds[name], getattr(item, name)
        if len(key) > _MAX_KEY:
            raise HousekeyError(f"An item's key may have {_MAX_KEY} characters.")
        if key and connection.execute(rows_of(imported, owner).filter_by(kind=name, key=key)).first():
            return None
        if (row_id := _id_of(message)) and not kind.merges:
            # A system query: ids are unique across owners.
            holder = sa.select(kind.table.c.owner).where(kind.table.c.id == checked_id(row_id, kind.id_prefix))
            if owner in (holders := connection.scalars(holder).all()):
                return None
            if holders:
                raise StateError("Its id is taken.")
        if row := kind.add(connection, owner, message):
            insert_row(connection, imported, owner=owner, import_id=import_id, kind=name, key=key, row_id=row.id)
        return row
