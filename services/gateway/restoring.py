"""The gateway's part in a restore. These are system queries."""

from datetime import datetime
from functools import partial

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.bus.outbox import inbox, is_first
from housekey.common.database.engine import insert_row
from housekey.common.database.user_deletion import MARK, has_departed, mark_of
from housekey.common.home import FIRST_USER, SYSTEM_OWNER
from housekey.common.times import now
from housekey.gateway import tables
from housekey.gateway.tables import channels, incoming, leavers, outgoing, pairings, restores, tokens, users
from housekey.gateway.users.accounts import HOME_TOKEN
from housekey.user_data.restores import Restoring, carry_erased_texts, count_held, delete_gone

HELD_TABLES = (tokens, pairings)


def _follow(present: Connection, copy: Connection, table: sa.Table, *columns: str) -> None:
    """Gives the copy's rows the present values of those columns."""
    for row in present.execute(sa.select(table.c.id, *(table.c[name] for name in columns))):
        copy.execute(table.update().where(table.c.id == row.id).values(row._asdict()))


def _carry_removals(present: Connection, copy: Connection) -> None:
    # First, or what has passed to another token would be deleted with its former one.
    _follow(present, copy, tokens, "parent_id")
    _follow(present, copy, pairings, "token_id")
    _follow(present, copy, channels, "is_shared")
    # Who is an operator, and whom the provider has removed. Its refresh tokens, too, have moved on.
    for user in present.execute(sa.select(users)):
        standing = {key: value for key, value in user._asdict().items() if key not in ("position", "create_time")}
        copy.execute(users.update().filter_by(issuer=user.issuer or "", subject=user.subject).values(subject=None))
        copy.execute(users.update().filter_by(owner=user.owner).values(standing))
    for table in (tokens, pairings, channels, tables.push_devices):
        delete_gone(present, copy, table)


def users_in(connection: Connection) -> list[str]:
    return list(connection.scalars(sa.select(users.c.owner)))


def carry_deleted_users(present: Connection, copy: Connection) -> None:
    """From any service's present database to the gateway's copy. The gateway finishes each deletion as it starts."""
    names = users_in(copy)
    leaving = set(copy.scalars(sa.select(leavers.c.name)))
    for name in names:
        if has_departed(name, present) and name not in leaving:
            insert_row(copy, leavers, owner=SYSTEM_OWNER, name=name)
            for table in (tokens, pairings, channels, users):
                copy.execute(table.delete().where(table.c.owner == name))
    # The names of those who came and went after the backup are not given out again either.
    marks = set(present.scalars(sa.select(inbox.c.event_id).where(inbox.c.event_id.startswith(MARK))))
    for mark in marks - set(map(mark_of, names)):
        is_first(copy, SYSTEM_OWNER, mark)


def installed_at(connection: Connection) -> object:
    """It tells one installation from another."""
    return connection.scalar(sa.select(users.c.create_time).where(users.c.owner == FIRST_USER))


def _hold_back(copy: Connection) -> int:
    """Links and codes may have been used or revoked since the backup, and what waits may have been handled."""
    for table in (tables.sign_in_links, tables.pairing_codes, tables.pushes, tables.import_files):
        copy.execute(table.delete())
    # Sentinel's copy may not agree with this one about who is suspended.
    copy.execute(users.update().where(users.c.owner != FIRST_USER).values(check_time=now()))
    # It may have been released since, and on another machine its path may be another folder's.
    stopped = {"is_kept": False, "problem": "A restore has stopped keeping it in step."}
    copy.execute(tables.imports.update().where(tables.imports.c.is_kept).values(stopped))
    copy.execute(tables.channel_entries.delete().where(tables.channel_entries.c.is_fleeting))
    copy.execute(incoming.update().where(incoming.c.is_due).values(is_due=False, body={}))
    # The replies to these mails would be read again.
    copy.execute(outgoing.update().values(message_id=""))
    return copy.execute(outgoing.update().where(outgoing.c.state == "queued").values(state="sending")).rowcount


def waiting_since(connection: Connection) -> datetime | None:
    """The time of the backup, if its restore is not confirmed yet."""
    since: datetime | None = connection.scalar(sa.select(sa.func.min(restores.c.backup_time)))
    return since


def hold_access(backup_time: datetime, has_held_grants: bool, connection: Connection) -> None:
    """The operator's other tokens too, or one that was stolen and revoked could confirm the restore."""
    is_home = (tokens.c.owner == FIRST_USER) & (tokens.c.name == HOME_TOKEN)
    connection.execute(tokens.update().where(~is_home).values(held=True))
    connection.execute(pairings.update().values(held=True))
    if has_held_grants or count_held(HELD_TABLES, connection):
        insert_row(connection, restores, owner=SYSTEM_OWNER, backup_time=backup_time)


RESTORING = Restoring(tables.metadata, _carry_removals, partial(carry_erased_texts, tables.metadata), _hold_back)
