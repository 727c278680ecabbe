"""Sign-in links, and the browser sessions that they begin. A session is a token, so it is listed and revoked as one."""

import secrets
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Row, insert_row, new_id, update_row
from housekey.common.rpc.messages import build
from housekey.common.times import now
from housekey.gateway.tables import sign_in_links, tokens
from housekey.gateway.users.accounts import digest, find_token, has_lapsed
from housekey.gateway.users.revocation import require_unrevoked, retire
from housekey.gateway.users.scopes import CONSOLE
from housekey.v1.tokens_pb2 import SignInLink

_LINK_LIFETIME, _INVITATION_LIFETIME = timedelta(hours=1), timedelta(days=7)
MAX_UNUSED = timedelta(days=30)
# Of each, for one user. A new one takes the place of the oldest.
_MAX_KEPT = 20


def create_link(origin: str, owner: str, maker: Row, is_invitation: bool, connection: Connection) -> SignInLink:
    session_end = require_unrevoked(connection, maker).expire_time
    code, expire_time = secrets.token_urlsafe(24), now() + (_INVITATION_LIFETIME if is_invitation else _LINK_LIFETIME)
    expire_time = min(expire_time, session_end or expire_time)
    is_alike = (sign_in_links.c.owner == owner) & (sign_in_links.c.is_invitation == is_invitation)
    is_older = _all_but_latest(sign_in_links, is_alike, 0 if is_invitation else _MAX_KEPT - 1)
    connection.execute(sign_in_links.delete().where(is_older))
    values = {"is_invitation": is_invitation, "expire_time": expire_time, "session_end_time": session_end}
    insert_row(connection, sign_in_links, owner=owner, digest=digest(code), token_id=maker.id, **values)
    return build(SignInLink, values, url=f"{origin}/sign-in?code={code}", user=owner)


async def find_link(database: Database, code: str) -> Row | None:
    # A system query: the code is what tells the owner.
    is_valid = (sign_in_links.c.digest == digest(code)) & (sign_in_links.c.expire_time > now())
    return await database.first(sa.select(sign_in_links).where(is_valid))


async def begin_session(database: Database, link: Row, secret: str, browser: str) -> bool:
    """Spends the link. False if someone else just did."""

    def begin(connection: Connection) -> bool:
        if not connection.execute(sign_in_links.delete().where(sign_in_links.c.digest == link.digest)).rowcount:
            return False
        add_session(link.owner, secret, browser, connection, parent_id=link.token_id, expire_time=link.session_end_time)
        return True

    return await database.write(link.owner, begin)


def add_session(owner: str, secret: str, browser: str, connection: Connection, **more: object) -> None:
    values = {"id": (token_id := new_id("tok")), "name": f"{browser} ({token_id[-4:]})", "scopes": [CONSOLE]}
    insert_row(connection, tokens, owner=owner, digest=digest(secret), use_time=now(), **values, **more)
    retire(connection, _all_but_latest(tokens, (tokens.c.owner == owner) & tokens.c.use_time.is_not(None), _MAX_KEPT))


async def find_session(database: Database, secret: str) -> Row | None:
    return await _session_with_digest(database, digest(secret)) if secret else None


async def _session_with_digest(database: Database, token_digest: str) -> Row | None:
    session = await find_token(database, token_digest)
    if session is None or session.held or has_lapsed(session):
        return None
    if CONSOLE not in session.scopes or now() - session.use_time > MAX_UNUSED:
        return None
    if now() - session.use_time > timedelta(days=1):
        await database.write(session.owner, lambda connection: update_row(connection, tokens, session, use_time=now()))
    return session


async def session_with_id(database: Database, session_id: str) -> Row | None:
    """An id proves nothing. A system query: the session is what tells the owner."""
    named = await database.first(sa.select(tokens).filter_by(id=session_id))
    return named and await _session_with_digest(database, named.digest)


def _all_but_latest(table: sa.Table, is_counted: sa.ColumnElement[bool], count: int) -> sa.ColumnElement[bool]:
    latest = sa.select(table.c.position).where(is_counted).order_by(table.c.position.desc()).limit(count)
    return is_counted & table.c.position.not_in(latest.correlate(None))
