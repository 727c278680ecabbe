"""The process that runs a space's SQL. It uses only the standard library, so that it starts quickly.

It reads a job from each line of its input. An answer is a line with a kind and a length, and then so many bytes.
"""

import base64
import csv
import json
import os
import re
import resource
import signal
import sqlite3
import sys
from contextlib import closing, suppress
from typing import Any

PAGE_BYTES = 4096
MAX_DATA_BYTES = 200 << 20
MAX_RESULT_BYTES = 16 << 20
# Beside a database: the pages that the last job changed, each after its number in four bytes.
CHANGED = ".changed"
MEMORY_BYTES = 320 << 20
_FOR_ROWS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE}
_FOR_ROWS |= {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}
# The last is for FTS5.
_READING_PRAGMAS = ("table_info", "table_xinfo", "index_list", "index_info", "foreign_key_list", "data_version")
_UNSAFE_FUNCTIONS = ("load_extension", "fts3_tokenizer")
_REPLACES = re.compile(r"\breplace\b(?!\s*\()", re.IGNORECASE)
_CONFINED = "A space's SQL cannot attach, load or write other files, or set a pragma"
_TOO_LARGE = f"A space may hold {MAX_DATA_BYTES >> 20} MiB of data, and this would pass that."
_WAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24


class JobError(Exception):
    """The job has changed nothing."""


class WouldWriteError(Exception):
    """The statements change rows, and were only allowed to read."""

    def __init__(self, may_overwrite: bool) -> None:
        self.may_overwrite = may_overwrite


def _authorize_query(action: int, first: str | None, second: str | None, *_: object) -> int:
    if action == sqlite3.SQLITE_PRAGMA:
        is_allowed = str(first).lower() in _READING_PRAGMAS
    elif action == sqlite3.SQLITE_FUNCTION:
        is_allowed = str(second).lower() not in _UNSAFE_FUNCTIONS
    else:
        is_allowed = action in _FOR_ROWS
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


def _authorize_migration(action: int, first: str | None, second: str | None, *_: object) -> int:
    # Migrations are often written with these, and we see to all of them.
    if action == sqlite3.SQLITE_TRANSACTION:
        return sqlite3.SQLITE_DENY if first == "ROLLBACK" else sqlite3.SQLITE_IGNORE
    if action == sqlite3.SQLITE_PRAGMA and str(first).lower() in ("foreign_keys", "journal_mode"):
        return sqlite3.SQLITE_IGNORE
    # Adding a column with a constraint runs this one.
    if action == sqlite3.SQLITE_PRAGMA and first == "quick_check":
        return sqlite3.SQLITE_OK
    if action in (sqlite3.SQLITE_PRAGMA, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_ATTACH):
        return _authorize_query(action, first, second)
    return sqlite3.SQLITE_OK


def _open(file: str, to_write: bool) -> "closing[sqlite3.Connection]":
    database = sqlite3.connect(file, autocommit=True)
    database.setconfig(sqlite3.SQLITE_DBCONFIG_DEFENSIVE)
    database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_DATA_BYTES)
    database.text_factory = lambda text: text.decode(errors="replace")
    # The file is only a copy, so it need not outlast a power cut.
    writing = [f"page_size={PAGE_BYTES}", "journal_mode=WAL", f"max_page_count={MAX_DATA_BYTES // PAGE_BYTES}"]
    for pragma in ("synchronous=OFF", "secure_delete=ON", *(writing if to_write else ["query_only=ON"])):
        database.execute(f"PRAGMA {pragma}")
    return closing(database)


def _commit(database: sqlite3.Connection, file: str) -> None:
    database.set_authorizer(None)
    try:
        database.execute("COMMIT")
        _copy_changed_pages(file)
    except (sqlite3.OperationalError, MemoryError):
        sys.exit(1)  # the file may have changed, and the service drops a copy whose worker ended


def _copy_changed_pages(file: str) -> None:
    """They are in the write-ahead log, whose format SQLite documents. It may hold some earlier ones too."""
    with open(f"{file}-wal", "rb") as log, open(file + CHANGED, "wb") as changed:
        salts, committed, pending = log.read(_WAL_HEADER_BYTES)[16:24], dict[bytes, int](), dict[bytes, int]()
        while (frame := log.read(_FRAME_HEADER_BYTES)) and frame[8:16] == salts:
            pending[frame[:4]] = log.tell()
            if any(frame[4:8]):  # it ends a transaction
                committed |= pending
                pending.clear()
            log.seek(PAGE_BYTES, os.SEEK_CUR)
        for number, offset in committed.items():
            changed.write(number + os.pread(log.fileno(), PAGE_BYTES, offset))


def _values_in(written: str) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, dict) and list(value) == ["base64"]:
            return base64.b64decode(value["base64"])
        if isinstance(value, dict | list):
            raise JobError("A value must be a text, a number or null. Turn a list or an object into JSON text.")
        return value

    values = json.loads(written or "[]")
    if not isinstance(values, dict | list):
        raise JobError("The values must be a list for `?`, or an object for `:name`.")
    return {name: plain(each) for name, each in values.items()} if isinstance(values, dict) else [*map(plain, values)]


_encode = json.JSONEncoder(
    ensure_ascii=False,
    allow_nan=False,
    separators=(",", ":"),
    default=lambda blob: {"base64": base64.b64encode(blob).decode()},
).encode


def query(file: str, statements: list[tuple[str, str]], to_write: bool) -> bytes:
    may_overwrite, added_to = False, set[str]()

    def authorize(action: int, first: str | None, second: str | None, *_: object) -> int:
        nonlocal may_overwrite
        # Opening a virtual table looks like an update of that one.
        may_overwrite |= action in (sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE) and first != "sqlite_master"
        if action == sqlite3.SQLITE_INSERT:
            added_to.add(str(first).lower())
        return _authorize_query(action, first, second)

    try:
        return _run_statements(file, statements, to_write, authorize)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_READONLY and not to_write:
            # The authorizer takes a REPLACE for an INSERT. It may also be in a table's definition, or in a trigger.
            texts = [*(sql for sql, _ in statements), *_definitions_of(file, added_to)]
            raise WouldWriteError(may_overwrite or any(map(_REPLACES.search, texts))) from None
        raise


def _definitions_of(file: str, tables: set[str]) -> list[str]:
    with _open(file, to_write=False) as database:
        listed = database.execute("SELECT tbl_name, sql FROM sqlite_master WHERE sql NOTNULL")
        return [sql for table, sql in listed if table.lower() in tables]


def _run_statements(file: str, statements: list[tuple[str, str]], to_write: bool, authorize: Any) -> bytes:
    results, room = [], MAX_RESULT_BYTES
    with _open(file, to_write) as database:
        database.execute("PRAGMA foreign_keys=ON")
        database.execute("BEGIN")
        database.set_authorizer(authorize)
        for sql, values in statements:
            before, cursor, pieces = database.total_changes, database.execute(sql, _values_in(values)), []
            while rows := cursor.fetchmany(200):
                pieces.append(_encode(rows)[1:-1].encode())
                if (room := room - len(pieces[-1])) < 0:
                    raise JobError(f"The result is larger than {MAX_RESULT_BYTES >> 20} MiB; ask for fewer rows.")
            head = {"columns": [each[0] for each in cursor.description or ()], "last_id": cursor.lastrowid}
            head["changes"] = (
                database.execute("SELECT changes()").fetchone()[0] if database.total_changes > before else 0
            )
            results.append(b'%b,"rows":[%b]}' % (_encode(head)[:-1].encode(), b",".join(pieces)))
        answer = b"[%b]" % b",".join(results)
        if to_write:
            _commit(database, file)
    return answer


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _tables(database: sqlite3.Connection, schema: str) -> dict[str, list[str]]:
    """With their columns. A virtual table keeps its data in ordinary ones."""
    listing = f"SELECT name FROM {schema}.sqlite_master WHERE type = 'table' AND rootpage AND name NOT GLOB 'sqlite_*'"
    return {
        table: [column[1] for column in database.execute(f"PRAGMA {schema}.table_info({_quoted(table)})")]
        for (table,) in database.execute(listing).fetchall()
    }


def _lost_from(database: sqlite3.Connection, table: str, old: list[str], successor: str, new: list[str]) -> list[str]:
    """What the successor lacks of the table. A new column in the place of an old one counts as renamed."""
    source, target = f"old.{_quoted(table)}", f"main.{_quoted(successor)}"
    renamed = {before: after for before, after in zip(old, new, strict=False) if after not in old}
    kept = {each: each if each in new else renamed[each] for each in old if each in new or each in renamed}
    lost = [
        f"the column {table}.{each}"
        for each in old
        if each not in kept and database.execute(f"SELECT 1 FROM {source} WHERE {_quoted(each)} NOTNULL").fetchone()
    ]
    before, after = (
        ", ".join(["1", *(f"{_quoted(each)} COLLATE BINARY" for each in names)]) for names in (kept, kept.values())
    )
    old_rows, new_rows = f"SELECT {before} FROM {source} NOT INDEXED", f"SELECT {after} FROM {target} NOT INDEXED"
    # Mostly they are as they were, and in the same order, which is much quicker to see.
    with closing(database.execute(new_rows)) as later, closing(database.execute(old_rows)) as earlier:
        if all(row == later.fetchone() for row in earlier):
            return lost
    has_fewer = f"(SELECT count(*) FROM {source}) > (SELECT count(*) FROM {target})"
    (differs,) = database.execute(f"SELECT {has_fewer} OR EXISTS ({old_rows} EXCEPT {new_rows})").fetchone()
    return [*lost, f"rows or values of {table}"] if differs else lost


def _losses(database: sqlite3.Connection, file: str) -> list[str]:
    """It compares the data, so that a table may be renamed or rebuilt, and no way to delete is overlooked."""
    database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 1)
    database.execute("ATTACH ? AS old", [file])  # as it was before the open transaction
    old, new, losses = _tables(database, "old"), _tables(database, "main"), []
    for table, columns in old.items():
        if table in new:
            losses += _lost_from(database, table, columns, table, new[table])
        elif database.execute(f"SELECT 1 FROM old.{_quoted(table)}").fetchone() and all(
            _lost_from(database, table, columns, each, new[each]) for each in new if each not in old
        ):
            losses.append(f"the table {table}")
    return losses


def migrate(file: str, migrations: list[tuple[str, str]]) -> bytes:
    """Returns what was lost. Foreign keys are checked only at the end, or rebuilding a table would empty others."""
    with _open(file, to_write=True) as database:
        database.execute("BEGIN IMMEDIATE")
        database.set_authorizer(_authorize_migration)
        for path, text in migrations:
            try:
                database.executescript(text)
            except (sqlite3.Error, ValueError) as error:
                raise JobError(f"{path} failed, so nothing was changed: {_explain(error, '.')}") from None
        database.set_authorizer(None)
        if broken := database.execute("PRAGMA foreign_key_check").fetchone():
            raise JobError(f"The migrations leave a row of {broken[0]} without its row of {broken[2]}.")
        losses = _losses(database, file)
        _commit(database, file)
        database.execute("DETACH old")
    return _encode(losses).encode()


def size_in(first_page: bytes) -> int:
    """Of the whole database."""
    return int.from_bytes(first_page[28:32]) * PAGE_BYTES


def check(file: str) -> bytes:
    """Readies a database that came from elsewhere."""
    with _open(file, to_write=True) as database:
        if database.execute("PRAGMA page_size").fetchone() != (PAGE_BYTES,):
            raise JobError(f"Its pages should have {PAGE_BYTES} bytes.")
        if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise JobError("Its data is damaged.")
    # SQLite can do without this number, but each copy is made that large.
    with open(file, "rb") as opened:
        if size_in(opened.read(PAGE_BYTES)) != os.path.getsize(file):
            raise JobError("Its data is damaged.")
    return b""


def write_sqlite(file: str, to: str) -> bytes:
    with _open(file, to_write=True) as database:
        database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 1)
        database.execute("VACUUM INTO ?", [to])
    return b""


def _cell(value: object) -> object:
    if isinstance(value, str) and (value[:1] in ("\t", "\r") or value.lstrip()[:1] in tuple("=+-@＝＋－＠")):
        return f"'{value}"
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


def write_csv(file: str, table: str, to: str) -> bytes:
    # Excel needs the mark to read UTF-8. Where it splits at semicolons, only quotes keep a text in one cell.
    with _open(file, to_write=False) as database, open(to, "w", encoding="utf-8-sig", newline="") as output:
        database.set_authorizer(_authorize_query)
        cursor = database.execute(f"SELECT * FROM {_quoted(table)}")
        writer = csv.writer(output, quoting=csv.QUOTE_STRINGS)
        writer.writerow(_cell(each[0]) for each in cursor.description)
        writer.writerows(map(_cell, row) for row in cursor)
    return b""


def _explain(error: Exception, if_refused: str) -> str:
    code = getattr(error, "sqlite_errorcode", None)
    if code == sqlite3.SQLITE_AUTH or str(error).startswith(("not authorized", "cannot VACUUM")):
        return _CONFINED + if_refused
    if isinstance(error, MemoryError):
        return "It needs too much memory."
    return _TOO_LARGE if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_TOOBIG) else str(error)[:500]


def _answer(name: str, arguments: list[Any]) -> tuple[bytes, bytes]:
    jobs: dict[str, Any] = {each.__name__: each for each in (query, migrate, check, write_sqlite, write_csv)}
    try:
        return b"done", jobs[name](*arguments)
    except WouldWriteError as error:
        return b"overwrites" if error.may_overwrite else b"writes", b""
    except (JobError, sqlite3.Error, ValueError, TypeError, OverflowError, MemoryError, RecursionError) as error:
        if_refused = ". Only a migration changes tables, and each call is a transaction already."
        return b"failed", _explain(error, if_refused).encode(errors="replace")


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (5 * MAX_DATA_BYTES,) * 2)
    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES,) * 2)
    for line in sys.stdin.buffer:
        name, seconds, *arguments = json.loads(line)
        # The signal ends the process, which also stops a single slow function.
        signal.setitimer(signal.ITIMER_REAL, seconds)
        kind, body = _answer(name, arguments)
        signal.setitimer(signal.ITIMER_REAL, 0)
        sys.stdout.buffer.write(b"%b %d\n%b" % (kind, len(body), body))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
