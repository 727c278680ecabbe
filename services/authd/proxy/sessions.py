"""A session is one attempt's use of the proxy. Closing it closes its streams and voids its placeholders."""

import asyncio
import hashlib
import secrets
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from weakref import WeakValueDictionary

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.authd.credentials.placeholders import new_placeholder
from housekey.authd.ledger.effects import RunWrites
from housekey.authd.ledger.spending import Spender
from housekey.authd.links.given import Links
from housekey.authd.proxy.limits import RunUsage
from housekey.authd.proxy.pages import Pages
from housekey.authd.tables import attempts, connections
from housekey.authd.vault.store import MODEL, Account
from housekey.common.database.engine import Database, insert_row, rows_of
from housekey.common.errors import StateError
from housekey.common.proxy_client.local import BROWSER_PREFIX
from housekey.common.proxy_client.system_runs import CHANNEL_ACCOUNT
from housekey.common.rpc.messages import to_word
from housekey.common.settings import Limits
from housekey.common.times import now
from housekey.v1.proxy_pb2 import OpenProxyRequest
from housekey.v1.vocabulary_pb2 import RunKind

_IDLE_CONVERSATIONS_IN_MEMORY = 8


@dataclass(eq=False)
class Stream:
    """A request under way, and what lets it be."""

    abort: Callable[[], None]
    account: Account | None
    grant_ids: tuple[str, ...]


@dataclass(eq=False)
class Session:
    owner: str
    run_id: str
    attempt: int
    conversation_id: str
    placeholders: dict[bytes, Account]
    links: Links
    usage: RunUsage
    writes: RunWrites
    spender: Spender
    withheld: list[str] = field(default_factory=list)
    holder: str = ""
    in_clean_room: bool = False
    is_browser: bool = False
    # Those that a connected service gave to this attempt.
    upload_urls: set[str] = field(default_factory=set)
    pages: Pages = field(default_factory=Pages)
    streams: set[Stream] = field(default_factory=set)
    # A grant may end between a verdict and the start of its stream.
    ended_grants: set[str] = field(default_factory=set)
    closed: asyncio.Event = field(default_factory=asyncio.Event)
    # For each host, every secret that went to it and what to show instead. A replaced token may still be echoed.
    echoes: dict[str, dict[bytes, bytes]] = field(default_factory=dict, repr=False)


def _digest(credential: bytes) -> str:
    return hashlib.sha256(credential).hexdigest()


class Sessions:
    def __init__(self, database: Database, limits: Limits) -> None:
        self._database, self._limits = database, limits
        self._holder = secrets.token_hex(8)
        self._live: dict[str, Session] = {}
        self._links: OrderedDict[tuple[str, str], Links] = OrderedDict()
        # These outlive their session while a write waits for its answer.
        self._writes: WeakValueDictionary[tuple[str, str], RunWrites] = WeakValueDictionary()
        # Admitting must not interleave with closing, or a closed attempt could slip in.
        self._changing = asyncio.Lock()

    async def register(
        self, owner: str, request: OpenProxyRequest, accounts: Iterable[Account], withheld: Iterable[str]
    ) -> tuple[str, dict[Account, str]]:
        """Returns the attempt's proxy credential and placeholders."""
        credential, placeholders = secrets.token_urlsafe(32), {account: new_placeholder() for account in accounts}
        values = {
            name: getattr(request, name)
            for name in ("run_id", "attempt", "conversation_id", "routine_id", "routine_name", "parent_id")
        }
        values["withheld"], values["holder"] = sorted(withheld), self._holder
        values["kind"], values["in_clean_room"] = to_word(RunKind, request.kind), request.in_clean_room
        values["placeholders"] = {placeholder: account for account, placeholder in placeholders.items()}

        def register(connection: Connection) -> None:
            older = connection.execute(rows_of(attempts, owner).where(attempts.c.run_id == request.run_id)).first()
            if older and older.attempt > request.attempt:
                raise StateError("The run has a newer attempt.")
            _forget(connection, owner, request.run_id)
            insert_row(connection, attempts, owner=owner, credential_digest=_digest(credential.encode()), **values)

        async with self._changing:
            await self._database.write(owner, register)
            self._end(owner, request.run_id)
        return credential, placeholders

    async def admit(self, credential: bytes) -> Session | None:
        plain = credential.removeprefix(BROWSER_PREFIX.encode())
        async with self._changing:
            # A system query: the credential is what tells the owner.
            row = await self._database.first(attempts.select().filter_by(credential_digest=_digest(plain)))
            if row is None:
                return None
            usage = RunUsage(self._limits.requests_per_second, self._limits.spooled_mb << 20)
            if plain != credential:
                # It has no placeholder, and limits of its own, so that a page cannot starve the model's calls.
                # All else it shares with the attempt's session, and so ends with that.
                if (own := self._live.get(row.run_id)) is None or own.attempt != row.attempt:
                    return None  # in a cluster, the caller tries replicas until it finds the attempt's
                return replace(own, placeholders={}, usage=usage, is_browser=True, pages=Pages())
            taking = attempts.update().where(attempts.c.position == row.position).values(holder=self._holder)
            if row.holder != self._holder:
                await self._database.execute(row.owner, taking)
            placeholders = {
                placeholder.encode(): Account(*account) for placeholder, account in row.placeholders.items()
            }
            links = await self.links(row.owner, row.conversation_id)
            self._end(row.owner, row.run_id)
            # This attempt has writes already only if its connection to us broke, and their replies with it.
            await (writes := self.writes(row.owner, row.run_id, row.parent_id)).load(lost_from_attempt=row.attempt)
            await writes.join(row.conversation_id, row.routine_id)
            spender = Spender(row.owner, row.run_id, row.kind, row.routine_id, row.routine_name, row.parent_id)
            self._live[row.run_id] = Session(
                row.owner,
                row.run_id,
                row.attempt,
                row.conversation_id,
                placeholders,
                links,
                usage,
                writes,
                spender,
                row.withheld,
                self._holder,
                row.in_clean_room,
            )
            return self._live[row.run_id]

    async def close(self, owner: str, run_id: str, parent_id: str, will_resume: bool, attempt: int) -> None:
        is_newer = rows_of(attempts, owner).where(attempts.c.run_id == run_id, attempts.c.attempt > attempt)
        writes = self.writes(owner, run_id, parent_id)

        def close(connection: Connection) -> None:
            _forget(connection, owner, run_id)
            if not will_resume:
                writes.close(connection)

        has_replicas = self._database.is_postgres
        async with self._changing:
            if will_resume and await self._database.all(is_newer):
                return  # its worker was stalled
            self._end(owner, run_id)
            await self._database.write(owner, partial(_forget, owner=owner, run_id=run_id) if has_replicas else close)
        if has_replicas and not will_resume:
            await writes.wait_for_other_replicas()
            await self._database.write(owner, close)

    async def end_all_of(self, owner: str) -> None:
        for session in list(self._live.values()):
            self._end(owner, session.run_id)

    async def end_those_closed_elsewhere(self) -> list[Session]:
        """Returns those that go on."""
        live = list(self._live.values())
        # A system query: it crosses owners, and reads only which attempts are ours.
        ours = sa.select(attempts.c.run_id, attempts.c.attempt).where(attempts.c.holder == self._holder)
        held = {tuple(row) for row in await self._database.all(ours)} if live else set()
        for session in live:
            if (session.run_id, session.attempt) not in held:
                self.release(session)
        return [session for session in live if not session.closed.is_set()]

    async def channel_accounts(self) -> set[tuple[str, Account]]:
        """Those that are still connected, of the owners who have an attempt here. A system query."""
        owners = sa.select(attempts.c.owner).where(attempts.c.holder == self._holder)
        query = sa.select(connections.c.owner, connections.c.connector).filter_by(account=CHANNEL_ACCOUNT)
        rows = await self._database.all(query.where(connections.c.owner.in_(owners)))
        return {
            (owner, Account(connector, CHANNEL_ACCOUNT)) for owner, connector in rows if connector != MODEL.connector
        }

    def has_writes_under_way(self) -> bool:
        return any(writes.under_way for writes in self._writes.values())

    def writes(self, owner: str, run_id: str, parent_id: str) -> RunWrites:
        return self._writes.setdefault((owner, run_id), RunWrites(self._database, owner, run_id, parent_id or run_id))

    def release(self, session: Session) -> None:
        if self._live.get(session.run_id) is session:
            self._end(session.owner, session.run_id)

    def owners(self) -> set[str]:
        return {session.owner for session in self._live.values()}

    def abort_streams(self, owner: str, is_affected: Callable[[Stream], bool]) -> None:
        for session in self._live.values():
            if session.owner == owner:
                for stream in list(filter(is_affected, session.streams)):
                    stream.abort()

    def end_grant(self, owner: str, grant_id: str) -> None:
        for session in self._live.values():
            session.ended_grants.add(grant_id)
        self.abort_streams(owner, lambda stream: grant_id in stream.grant_ids)

    async def links(self, owner: str, conversation_id: str) -> Links:
        key = (owner, conversation_id)
        in_use = {(session.owner, session.conversation_id) for session in self._live.values()}
        # Some have been forgotten since, or another replica has added some.
        trusted_for = timedelta(days=0 if self._database.is_postgres else 1)
        if key in self._links and key not in in_use and self._links[key].load_time <= now() - trusted_for:
            del self._links[key]
        if key not in self._links:
            loaded = Links(self._database, owner, conversation_id)
            await loaded.load()
            self._links.setdefault(key, loaded)
        self._links.move_to_end(key)
        in_use = {(session.owner, session.conversation_id) for session in self._live.values()}
        for idle in [each for each in self._links if each not in in_use][:-_IDLE_CONVERSATIONS_IN_MEMORY]:
            del self._links[idle]
        return self._links[key]

    def _end(self, owner: str, run_id: str) -> None:
        if (session := self._live.get(run_id)) and session.owner == owner:
            del self._live[run_id]
            session.closed.set()
            for stream in list(session.streams):
                stream.abort()


def _forget(connection: Connection, owner: str, run_id: str) -> None:
    connection.execute(attempts.delete().where(attempts.c.owner == owner, attempts.c.run_id == run_id))
