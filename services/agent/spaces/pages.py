"""A space's database is stored as rows of the service's own, one for each page of its SQLite file.

So every replica has it, and a backup and a user's deletion cover it. A write stores the pages that it changed under
the next version. A snapshot is a version whose pages are never deleted, so taking one copies nothing.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import batched
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.spaces.sql_worker import CHANGED, PAGE_BYTES, size_in
from housekey.agent.tables import space_pages, spaces
from housekey.common.database.engine import Row, update_row
from housekey.common.times import now

_BATCH = 500
# Its number, which counts from 1, and its content.
type Page = tuple[int, bytes]


def all_pages(file: Path) -> Iterator[Page]:
    with file.open("rb") as opened:
        yield from enumerate(iter(partial(opened.read, PAGE_BYTES), b""), 1)


def changed_pages(file: Path) -> Iterator[Page]:
    """Those of a worker's last job."""
    with open(f"{file}{CHANGED}", "rb") as opened:
        while number := opened.read(4):
            yield int.from_bytes(number), opened.read(PAGE_BYTES)


def store_pages(connection: Connection, space: Row, pages: Iterable[Page]) -> Row:
    """Returns the space at its next version. There must be a page."""
    version, size = space.data_version + 1, space.size_bytes
    replaceable = (
        space_pages.delete().filter_by(space_id=space.id).where(space_pages.c.version > space.snapshot_version)
    )
    shared = {"owner": space.owner, "space_id": space.id, "version": version, "create_time": now()}
    for batch in map(dict, batched(pages, _BATCH)):
        connection.execute(replaceable.where(space_pages.c.number.in_(batch)))
        rows = [shared | {"number": number, "content": content} for number, content in batch.items()]
        connection.execute(space_pages.insert(), rows)
        size = size_in(batch[1]) if 1 in batch else size
    return update_row(connection, spaces, space, data_version=version, size_bytes=size, update_time=now())


def load_pages(connection: Connection, space: Row, file: Path, after: int, snapshot: int = 0) -> int:
    """Brings a file from one version to the latest, or to a snapshot, and returns that version."""
    wanted = sa.select(*space_pages.c["number", "version", "content"]).filter_by(owner=space.owner, space_id=space.id)
    wanted = wanted.where(space_pages.c.version > after, space_pages.c.version <= snapshot if snapshot else sa.true())
    version = after
    file.touch(0o600)
    with file.open("r+b") as opened:
        # It is one query, so that it sees one moment.
        for number, version, content in connection.execute(  # noqa: B007
            wanted.order_by(space_pages.c.version).execution_options(yield_per=_BATCH)
        ):
            opened.seek((number - 1) * PAGE_BYTES)
            opened.write(content)
        opened.seek(0)
        opened.truncate(size_in(opened.read(PAGE_BYTES)))
    return version
