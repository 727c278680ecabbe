"""When the operator reads what belongs to other users, that goes on record first."""

from functools import partial
from typing import Any

from housekey.common.database.engine import Database
from housekey.common.rpc.server import current_owner, require_operator
from housekey.sentinel.audit import chain


async def begin_inspection(database: Database, event: str, users: str, **more: Any) -> None:
    require_operator("read other users' records")
    details = {"event": event, "targets": [users], **more}
    await database.write(
        current_owner(), partial(chain.append, owner=current_owner(), kind="inspection", details=details)
    )
