"""The rows of spaces: who may see one, its revisions and its shares."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.spaces.code import ID_START, Files
from housekey.agent.spaces.sql_worker import PAGE_BYTES
from housekey.agent.tables import space_contents, space_pages, space_revisions, space_shares, spaces
from housekey.common.bus.outbox import emit
from housekey.common.database.engine import Query, Row, count_rows, get_row, insert_row, rows_of, update_row
from housekey.common.errors import NotFoundError, RefusedError, StateError
from housekey.common.rpc.messages import storable
from housekey.common.times import now
from housekey.formats.stored_files import size_in_words
from housekey.v1.events_pb2 import SpaceChanged

MAX_SPACES, MAX_REVISIONS = 100, 1000
# Going back may pass a limit by this factor, or a run that used it all up could put the snapshots out of reach.
ROOM_TO_GO_BACK = 2
_PARTS = (space_pages, space_contents, space_revisions, space_shares)


def visible_spaces(user: str) -> Query:
    """With their `access`. A system query: it crosses owners only by a share that names the user."""
    theirs = sa.select(space_shares.c.space_id).filter_by(member=user)
    access = sa.select(space_shares.c.access).filter_by(member=user, space_id=spaces.c.id).scalar_subquery()
    query = sa.select(spaces, sa.case((spaces.c.owner == user, "own"), else_=access).label("access"))
    return query.where(spaces.c.revision > 0, (spaces.c.owner == user) | spaces.c.id.in_(theirs))


def find_space(connection: Connection, user: str, named: str) -> Row:
    named = storable(named[:200].strip())
    owner, _, name = named.lower().rpartition("/")
    is_named = (spaces.c.name == "-".join(name.replace("_", " ").split())) & (
        spaces.c.owner == owner if owner else True
    )
    # An id is never taken for a name, or whoever chooses a name could put their space in another's place.
    is_meant = spaces.c.id == named if named.startswith(ID_START) else is_named
    found = connection.execute(visible_spaces(user).where(is_meant)).all()
    found = [each for each in found if each.access == "own"] or found
    if not found:
        raise NotFoundError(f"There is no space {named!r}.")
    if len(found) > 1:
        raise StateError(f"Several users share a space of that name; write {found[0].owner}/{found[0].name}.")
    return found[0]


def find_own_space(connection: Connection, user: str, named: str) -> Row:
    if (space := find_space(connection, user, named)).access != "own":
        raise RefusedError(f"Only {space.owner} may do that, since the space is theirs.")
    return space


def require_writable(space: Row) -> None:
    if space.access == "read":
        raise RefusedError(f"{space.owner} lets you read this space, but not change it.")


def labels_for_reader(space: Row) -> list[str]:
    """Another user's space is someone else's words."""
    return sorted({*space.labels, *["untrusted"] * (space.access != "own")})


def names_for_the_model(connection: Connection, user: str) -> list[str]:
    """A name that someone else may have chosen would be words without a label."""
    listed = visible_spaces(user).order_by(spaces.c.owner != user, spaces.c.update_time.desc())
    return [
        each.name
        if each.access == "own" and each.has_trusted_name
        else f"{each.id} (its name is in describe_space{'' if each.access == 'own' else f'; shared by {each.owner}'})"
        for each in connection.execute(listed.limit(MAX_SPACES))
    ]


def space_named(connection: Connection, owner: str, name: str) -> Row | None:
    return connection.execute(rows_of(spaces, owner).filter_by(name=name)).first()


def parts_of(table: sa.Table, space: Row) -> Query:
    return rows_of(table, space.owner).filter_by(space_id=space.id)


def get_revision(connection: Connection, space: Row, number: int) -> Row:
    if revision := connection.execute(parts_of(space_revisions, space).filter_by(number=number)).first():
        return revision
    raise NotFoundError(f"{space.name} has no revision {number}.")


def get_content(connection: Connection, space: Row, key: str) -> bytes:
    if row := connection.execute(parts_of(space_contents, space).filter_by(key=key)).first():
        return bytes(row.content)
    raise NotFoundError(f"A part of {space.name} is missing; it may have been deleted.")


def files_of(connection: Connection, space: Row, number: int) -> Files:
    listed = get_revision(connection, space, number).files
    return {path: get_content(connection, space, digest) for path, digest in listed.items()}


def shares_of(connection: Connection, space: Row) -> list[Row]:
    return list(connection.execute(parts_of(space_shares, space).order_by(space_shares.c.member)))


def announce(connection: Connection, space: Row) -> None:
    for user in (space.owner, *(each.member for each in shares_of(connection, space))):
        emit(connection, user, space_changed=SpaceChanged(space_id=space.id))


def add_labels(connection: Connection, space: Row, labels: Iterable[str]) -> Row:
    space = get_row(connection, spaces, space.owner, space.id, "space")
    return update_row(connection, spaces, space, labels=sorted({*space.labels, *labels}))


def create_space(connection: Connection, owner: str, name: str, labels: Iterable[str], **values: Any) -> Row:
    if count_rows(connection, rows_of(spaces, owner)) >= MAX_SPACES:
        raise StateError(f"An owner may have {MAX_SPACES} spaces; delete one first.")
    labels = sorted({"private", *labels})
    values |= {"labels": labels, "has_trusted_name": "untrusted" not in labels}
    return insert_row(connection, spaces, owner=owner, name=name, **values)


def take_snapshot(connection: Connection, space: Row) -> Row:
    values = {"snapshot_version": space.data_version, "snapshot_migrations": space.migrations}
    connection.execute(space_revisions.update().filter_by(space_id=space.id, number=space.revision).values(values))
    return update_row(connection, spaces, space, snapshot_version=space.data_version)


def add_revision(
    connection: Connection, space: Row, digests: dict[str, str], contents: Files, labels: Iterable[str], **values: Any
) -> Row:
    """`digests` is by path, and `contents` by digest. It may lack those that the space has already."""
    if space.revision >= MAX_REVISIONS * (ROOM_TO_GO_BACK if values["reverted_to"] else 1):
        raise StateError(f"A space may have {MAX_REVISIONS:,} revisions.")
    of_space, labels = {"owner": space.owner, "space_id": space.id}, sorted(labels)
    stored = set(connection.scalars(sa.select(space_contents.c.key).filter_by(**of_space)))
    for digest in contents.keys() - stored:
        connection.execute(space_contents.insert(), of_space | {"key": digest, "content": contents[digest]})
    insert_row(
        connection, space_revisions, **of_space, number=space.revision + 1, files=digests, labels=labels, **values
    )
    changes = {"revision": space.revision + 1, "needs_isolation": "untrusted" in labels, "update_time": now()}
    return update_row(connection, spaces, space, labels=sorted({*space.labels, *labels}), **changes)


def require_quota(connection: Connection, owner: str, quota_bytes: int) -> None:
    """Only a revision adds code or keeps old pages, and each space's present data has a limit of its own."""
    code = connection.scalar(sa.select(sa.func.sum(sa.func.length(space_contents.c.content))).filter_by(owner=owner))
    pages = connection.scalar(sa.select(sa.func.count()).select_from(space_pages).filter_by(owner=owner))
    if (code or 0) + (pages or 0) * PAGE_BYTES > quota_bytes:
        raise StateError(f"An owner's spaces may take {size_in_words(quota_bytes)} with their snapshots; delete one.")


def set_share(connection: Connection, space: Row, member: str, access: str) -> None:
    announce(connection, space)
    was_shared = connection.execute(space_shares.delete().filter_by(space_id=space.id, member=member)).rowcount
    if access:
        insert_row(connection, space_shares, owner=space.owner, space_id=space.id, member=member, access=access)
    elif not was_shared:  # a mistyped name must not look like the end of a share
        raise NotFoundError(f"{space.name} is not shared with {member[:100]!r}.")


def delete_space(connection: Connection, space: Row) -> None:
    for table in _PARTS:
        connection.execute(table.delete().filter_by(owner=space.owner, space_id=space.id))
    connection.execute(spaces.delete().filter_by(owner=space.owner, id=space.id))


def carry_removed_spaces(present: Connection, copy: Connection) -> None:
    """For a restore, so these are system queries. A share counts only as far as it still does."""
    kept = set(present.scalars(sa.select(spaces.c.id)))
    for space in copy.execute(spaces.select()).all():
        if space.id not in kept:
            delete_space(copy, space)
    shares = {(each.space_id, each.member): each.access for each in present.execute(space_shares.select())}
    for share in copy.execute(space_shares.select()).all():
        if (access := shares.get((share.space_id, share.member))) is None:
            copy.execute(space_shares.delete().filter_by(position=share.position))
        elif access == "read":
            update_row(copy, space_shares, share, access=access)
