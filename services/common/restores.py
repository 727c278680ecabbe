"""What the services know of backups and restores."""

from collections.abc import Iterable

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.v1.restores_pb2 import HeldAccess

# A backup leaves one in each inbox, for ever, before it copies. A database that has it has lived on from that backup.
BACKUP_MARK = "backup/"


def held_column() -> sa.Column[bool]:
    """A held row does nothing until the operator has confirmed the restore that brought it back."""
    return sa.Column("held", sa.Boolean, nullable=False, server_default=sa.false())


def count_held(tables: Iterable[sa.Table], connection: Connection) -> list[HeldAccess]:
    """One for each table and owner. A system query."""
    return [
        HeldAccess(id=owner, **{table.name: count})
        for table in tables
        for owner, count in connection.execute(
            sa.select(table.c.owner, sa.func.count()).where(table.c.held).group_by(table.c.owner)
        )
    ]
