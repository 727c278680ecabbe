"""One service's database: a SQLite file, or a schema in PostgreSQL. The same queries run on both."""

import asyncio
import hashlib
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypedDict

import sqlalchemy as sa
from sqlalchemy.engine import Connection, Dialect
from sqlalchemy.schema import SchemaItem
from sqlcipher3 import dbapi2 as sqlcipher

from housekey.common.database.damage import DamageError, advice_for, is_damage
from housekey.common.database.sqlite_files import Keys, connect
from housekey.common.errors import HousekeyError, NotFoundError
from housekey.common.rpc.messages import storable
from housekey.common.times import now

type Row = sa.Row[*tuple[Any, ...]]
type Query = sa.Select[*tuple[Any, ...]]

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 500
# A gRPC client accepts 4 MiB, unless it is told otherwise.
MAX_PAGE_BYTES = 3 << 20
MAX_REQUEST_ID = 128
# A replica that stalls within a transaction holds its owner's lock until the server ends it.
_STALLED_SECONDS = 20
_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"


class Paging(TypedDict):
    """The fields that follow the items in a listing's response."""

    next_page_token: str
    total_size: int


class Time(sa.TypeDecorator[datetime]):
    """An instant, stored in UTC without a zone, since SQLite has none."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def new_id(prefix: str) -> str:
    return f"{prefix}_{''.join(secrets.choice(_ID_LETTERS) for _ in range(12))}"


def id_of_request(prefix: str, owner: str, request_id: str) -> str:
    """The id of what a request creates. It is the same for the same request id, so that a retry finds it."""
    if not request_id:
        return new_id(prefix)
    if len(request_id) > MAX_REQUEST_ID:
        raise HousekeyError(f"The request id has {len(request_id):,} characters; the limit is {MAX_REQUEST_ID}.")
    digest = hashlib.sha256(f"{prefix}\0{owner}\0{request_id}".encode()).digest()
    return f"{prefix}_{''.join(_ID_LETTERS[byte % len(_ID_LETTERS)] for byte in digest[:12])}"


def position_column() -> sa.Column[int]:
    # SQLite numbers rows by itself only if the key's type is exactly INTEGER.
    return sa.Column("position", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def text_column(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text, nullable=False, default="")


def integer_column(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, default=0)


def flag_column(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, default=False)


def list_column(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.JSON, nullable=False, default=list)


def partial_index(name: str, condition: str, *columns: str) -> sa.Index:
    """A query can use it only if it has the same condition, with no parameter in it."""
    return sa.Index(name, *columns, sqlite_where=sa.text(condition), postgresql_where=sa.text(condition))


def owned_table(name: str, metadata: sa.MetaData, *columns: SchemaItem, id_prefix: str = "") -> sa.Table:
    """A table whose rows have an owner, an order and a time. With a prefix they also get an `id`."""
    common: list[SchemaItem] = [
        position_column(),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("create_time", Time, nullable=False, default=now),
        sa.Index(f"{name}_by_owner", "owner", "position"),
    ]
    if id_prefix:
        common.append(sa.Column("id", sa.Text, nullable=False, default=lambda: new_id(id_prefix)))
        common.append(sa.Index(f"{name}_by_id", "id", unique=True))
    return sa.Table(name, metadata, *common, *columns)


def rows_of(table: sa.Table, owner: str) -> Query:
    return sa.select(table).where(table.c.owner == owner)


def get_row(connection: Connection, table: sa.Table, owner: str, row_id: str, noun: str) -> Row:
    row = connection.execute(rows_of(table, owner).where(table.c.id == storable(row_id))).first()
    if row is None:
        raise NotFoundError(f"There is no {noun} {storable(row_id)!r}.")
    return row


def count_rows(connection: Connection, query: Query) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(query.subquery())).scalar_one()


def insert_row(connection: Connection, table: sa.Table, /, **values: object) -> Row:
    return connection.execute(table.insert().returning(table), values).one()


def update_row(connection: Connection, table: sa.Table, row: Row, /, **values: object) -> Row:
    return connection.execute(
        table.update().where(table.c.position == row.position).values(values).returning(table)
    ).one()


def size_of_page(asked: int) -> int:
    return min(asked, MAX_PAGE_SIZE) if asked > 0 else DEFAULT_PAGE_SIZE


def position_in(page_token: str) -> int | None:
    if page_token and not (page_token.isascii() and page_token.isdecimal() and len(page_token) < 19):
        raise HousekeyError("The page token is not one that a listing returned.")
    return int(page_token) if page_token else None


def _bytes_in(value: object) -> int:
    return len(value if isinstance(value, bytes) else str(value).encode(errors="replace"))


class Database:
    def __init__(self, service: str, folder: Path, url: str = "", keys: Keys = ()) -> None:
        self.service, self.keys = service, keys
        self.is_postgres = bool(url)
        self.file = folder / f"{service}.db"
        self.engine = _postgres_engine(url, service) if url else _sqlite_engine(self.file, keys)
        # SQLite takes one writer at a time, and a queue is quicker than its retries.
        self._writers = ThreadPoolExecutor(4 if url else 1, thread_name_prefix=f"{service}-writer")
        self.before_write: Callable[[str, Connection], None] = lambda owner, connection: None
        self.after_write: Callable[[Connection], None] = lambda connection: None

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            if is_damage(error.orig):
                raise DamageError(advice_for(self.file)) from error
            raise

    def write_blocking[T](self, owner: str, work: Callable[[Connection], T]) -> T:
        """Runs one transaction. Those of one owner never overlap, on either database, even across processes."""
        with self._connected() as connection:
            with connection.begin():
                if self.is_postgres:
                    key = sa.func.hashtextextended(f"{self.service}/{owner}", 0)
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
                else:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                self.before_write(owner, connection)
                result = work(connection)
            self.after_write(connection)
            return result

    async def write[T](self, owner: str, work: Callable[[Connection], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._writers, self.write_blocking, owner, work)

    async def read[T](self, work: Callable[[Connection], T]) -> T:
        def run() -> T:
            with self._connected() as connection:
                return work(connection)

        return await asyncio.to_thread(run)

    async def look_up[T](self, work: Callable[[Connection], T]) -> T:
        """For a few rows by index. A SQLite reader never waits for a lock, and is done sooner than a thread starts."""
        if self.is_postgres:
            return await self._read_at_once(work)
        with self._connected() as connection:
            return work(connection)

    async def _read_at_once[T](self, work: Callable[[Connection], T]) -> T:
        """With no transaction, which only a stream of rows needs. In PostgreSQL it would add two round trips, and its
        rollback would make the driver forget the connection's prepared statements.
        """
        if not self.is_postgres:
            return await self.read(work)
        return await self.read(lambda connection: work(connection.execution_options(isolation_level="AUTOCOMMIT")))

    async def all(self, query: Query) -> list[Row]:
        return await self._read_at_once(lambda connection: list(connection.execute(query)))

    async def first(self, query: Query) -> Row | None:
        return await self._read_at_once(lambda connection: connection.execute(query).first())

    async def get(self, table: sa.Table, owner: str, row_id: str, noun: str) -> Row:
        return await self._read_at_once(lambda connection: get_row(connection, table, owner, row_id, noun))

    async def count(self, query: Query) -> int:
        return await self._read_at_once(lambda connection: count_rows(connection, query))

    async def execute(self, owner: str, statement: sa.Executable) -> int:
        """Returns the number of rows that it changed."""
        return await self.write(owner, lambda connection: connection.execute(statement).rowcount)

    async def page(
        self, query: Query, page_size: int, page_token: str, newest_first: bool = False
    ) -> tuple[list[Row], str]:
        """Returns the rows after the token, in order of `position`, and the token that follows them.

        A page of large rows is shorter than was asked for, but never empty.
        """
        size = size_of_page(page_size)
        position = query.selected_columns.position
        if (last := position_in(page_token)) is not None:
            query = query.where(position < last if newest_first else position > last)
        query = query.order_by(position.desc() if newest_first else position).limit(size + 1)

        def fill(connection: Connection) -> tuple[list[Row], str]:
            rows, total = list[Row](), 0
            with connection.execute(query.execution_options(yield_per=DEFAULT_PAGE_SIZE)) as found:
                for row in found:
                    total += sum(map(_bytes_in, row))
                    if len(rows) == size or (rows and total > MAX_PAGE_BYTES):
                        return rows, str(rows[-1].position)
                    rows.append(row)
            return rows, ""

        return await self.read(fill)

    async def counted_page(
        self, query: Query, page_size: int, page_token: str, newest_first: bool = False
    ) -> tuple[list[Row], Paging]:
        """Only the first page is given the total, or reading all pages would count every row again for each."""
        rows, token = await self.page(query, page_size, page_token, newest_first)
        positions = query.with_only_columns(query.selected_columns.position, maintain_column_froms=True)
        total = 0 if page_token else await self.count(positions) if token else len(rows)
        return rows, {"next_page_token": token, "total_size": total}

    def empty_log(self) -> None:
        """SQLite's log keeps what was overwritten."""
        if not self.is_postgres:
            with self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._writers.shutdown()
        self.engine.dispose()


def _sqlite_engine(file: Path, keys: Keys) -> sa.Engine:
    def open_file() -> Any:
        connection = connect(file, keys)
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")
        # A checkpoint stalls the commit that meets it. At the default, that is nearly one decision in a hundred.
        connection.execute("PRAGMA wal_autocheckpoint=4000")
        return connection

    url = sa.URL.create("sqlite", database=str(file))
    return sa.create_engine(url, module=sqlcipher, creator=open_file, hide_parameters=True)


def _postgres_engine(url: str, schema: str) -> sa.Engine:
    return sa.create_engine(
        sa.make_url(url).set(drivername="postgresql+psycopg"),
        connect_args={
            "options": f"-c search_path={schema},public -c idle_in_transaction_session_timeout={_STALLED_SECONDS}s",
            "application_name": f"housekey-{schema}",
            "connect_timeout": 5,
            "tcp_user_timeout": _STALLED_SECONDS * 1000,
        },
        pool_pre_ping=True,
        pool_size=5,
        hide_parameters=True,
    )
