"""What has changed in a folder since memory was last brought in step with it. It goes by names and stamps alone."""

import unicodedata
from collections.abc import Collection, Iterator, Sequence
from itertools import batched

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Row, count_rows, get_row, rows_of, update_row
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import storable
from housekey.formats.source_files import HIDDEN
from housekey.gateway.tables import import_files, imports
from housekey.v1.import_reader_pb2 import ReaderOrder, ReaderResult
from housekey.v1.imports_pb2 import SourceFolder

_TOP = "./"


def _as_read(name: str) -> str:
    return storable(unicodedata.normalize("NFC", name))


def stamps_of(folder: SourceFolder) -> dict[str, str]:
    """A folder's name ends in a slash."""
    files = {_as_read(file.name): storable(file.stamp[:100]) for file in folder.files}
    return files | {f"{_as_read(name)}/": storable(each[:100]) for name, each in folder.identities.items()}


def _folders_of(name: str) -> Iterator[str]:
    while name := name.rpartition("/")[0]:
        yield f"{name}/"


def last_read(owner: str, import_id: str, connection: Connection) -> Sequence[Row]:
    columns = sa.select(import_files.c.name, import_files.c.stamp, import_files.c.problem)
    return connection.execute(columns.filter_by(owner=owner, import_id=import_id)).all()


class Step:
    def __init__(self, folder: SourceFolder, rows: Sequence[Row], unsettled: Collection[str] = ()) -> None:
        """What is `unsettled` is being written or moved, and is left as it was."""
        now, known = stamps_of(folder), {row.name: row.stamp for row in rows}
        files = [name for name, stamp in now.items() if stamp != HIDDEN and not name.endswith("/")]
        # A disk that is not mounted leaves an empty folder, and not the one that was there.
        if not files and now.get(_TOP, "") != known.get(_TOP):
            raise HousekeyError(f"{folder.path} is empty, as when its disk is not mounted, so nothing was changed.")
        filled = {_TOP, *(each for name in files for each in _folders_of(name))}
        away = {name for name in now.keys() - filled if name.endswith("/") and known.get(name, now[name]) != now[name]}
        self._unreadable = {f"{_as_read(each.where)}/": each.reason for each in folder.left_out if each.is_damage}
        away |= self._unreadable.keys()
        # Each with its new stamp, or None if it is gone.
        self.changes = {
            name: now.get(name)
            for name in now.keys() | known.keys()
            if not now.get(name) or now[name] != known.get(name)
            if name not in unsettled and away.isdisjoint(_folders_of(name))
        }
        problems = {row.name: row.problem for row in rows}
        self.order = ReaderOrder(
            unchanged={name: problems.get(name, "") for name in files if name not in self.changes},
            held=[*(name.removesuffix("/") for name in away), *(name for name in unsettled if name not in now)],
        )

    def save(self, owner: str, import_id: str, result: ReaderResult, connection: Connection) -> None:
        record, problems, unread = get_row(connection, imports, owner, import_id, "import"), {}, set(result.unread)
        for each in (each for each in result.report.skipped if each.is_damage):
            name = each.where if each.where in self.changes else each.where.rpartition(", ")[0]
            problems[name] = storable(each.reason[:1000])
        for names in batched(self.changes, 500):
            connection.execute(
                import_files.delete().filter_by(import_id=import_id).where(import_files.c.name.in_(names))
            )
        # Without a stamp, it is read again.
        rows = [
            {"name": name, "stamp": "" if name in unread else stamp, "problem": problems.get(name, "")}
            for name, stamp in self.changes.items()
            if stamp is not None
        ]
        if rows:
            connection.execute(import_files.insert().values(owner=owner, import_id=import_id), rows)
        update_row(connection, imports, record, problem=self.problem(owner, import_id, connection))

    def problem(self, owner: str, import_id: str, connection: Connection) -> str:
        faulty = rows_of(import_files, owner).filter_by(import_id=import_id).where(import_files.c.problem != "")
        told = [*self._unreadable.items(), *((row.name, row.problem) for row in connection.execute(faulty.limit(1)))]
        more = len(self._unreadable) + count_rows(connection, faulty) - 1
        return (
            storable(": ".join(told[0])[:2000]) + f" {more:,} more cannot be read either." * (more > 0) if told else ""
        )
