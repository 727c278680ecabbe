"""Who may use the gateway. Only a token's hash is stored."""

import asyncio
import hashlib
import secrets
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import grpc
import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Row, insert_row, rows_of
from housekey.common.errors import RefusedError, StateError
from housekey.common.files import read_edited_file, write_private_file
from housekey.common.home import FIRST_USER
from housekey.common.rpc.clients import calling_operator
from housekey.common.rpc.server import METHOD_KEY
from housekey.common.rpc.statuses import CallError
from housekey.common.times import now
from housekey.gateway.tables import tokens, users
from housekey.gateway.users.revocation import retire, token_ended
from housekey.gateway.users.scopes import ALL, CONSOLE, missing_scope
from housekey.v1.routines_pb2 import CreateRoutineRequest, UpdateRoutineRequest

# The name of the operator's first token, whose secret is in a file.
HOME_TOKEN = "home"
# Metadata that only this process knows, so that a session is of no use as a token.
CONSOLE_PROOF = ("housekey-console", secrets.token_hex(16))
_MIN_LENGTH = 32
_RECHECK_SECONDS = 2
# These run Rego that the caller sends.
_RUN_DRAFTS = ("CheckPolicy", "TestPolicy", "DiffPolicy")
_token: ContextVar[Row] = ContextVar("token")


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def new_secret() -> str:
    return f"hk_user_{secrets.token_urlsafe(32)}"


def current_token() -> Row:
    return _token.get()


def ensure_first_user(token_file: Path, connection: Connection, is_given: bool = False) -> None:
    """Whoever can read the home is its first user, so a lost token file is simply made again."""
    if not connection.execute(rows_of(users, FIRST_USER)).first():
        insert_row(connection, users, owner=FIRST_USER)
    secret = read_edited_file(token_file, str(token_file)).strip() if is_given or token_file.exists() else ""
    is_home = (tokens.c.owner == FIRST_USER) & (tokens.c.name == HOME_TOKEN)
    if connection.execute(sa.select(tokens).where(is_home, tokens.c.digest == digest(secret))).first():
        return
    if not is_given:
        write_private_file(token_file, (secret := new_secret()).encode())
    elif len(secret) < _MIN_LENGTH:
        raise StateError(f"The token in {token_file} needs at least {_MIN_LENGTH} characters.")
    # Not a revocation of all that it made, since a restore into a new cluster replaces it too.
    retire(connection, is_home)
    insert_row(connection, tokens, owner=FIRST_USER, name=HOME_TOKEN, scopes=[ALL], digest=digest(secret))


def is_operator(user: Row) -> bool:
    """Also of a token's user, as `find_token` returns it."""
    return bool(user.owner == FIRST_USER or user.is_appointed or user.in_operator_group)


def has_lapsed(user: Row) -> bool:
    return bool(user.access_end_time and user.access_end_time <= now())


async def find_token(database: Database, token_digest: str) -> Row | None:
    # A system query: the token is what tells the owner.
    is_valid = tokens.c.expire_time.is_(None) | (tokens.c.expire_time > now())
    query = sa.select(tokens, users.c.is_appointed, users.c.in_operator_group, users.c.access_end_time)
    query = query.outerjoin(users, users.c.owner == tokens.c.owner)
    return await database.first(query.where(tokens.c.digest == token_digest, is_valid))


def bearer_token(metadata: Mapping[str, str | bytes]) -> str:
    scheme, _, secret = str(metadata.get("authorization", "")).partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


async def identify_user(database: Database, metadata: Mapping[str, str | bytes]) -> tuple[str, str] | None:
    if not (secret := bearer_token(metadata)) or (token := await find_token(database, digest(secret))) is None:
        return None
    if CONSOLE in token.scopes and digest(str(metadata.get(CONSOLE_PROOF[0], ""))) != digest(CONSOLE_PROOF[1]):
        return None
    if token.held:
        message = "Housekey was restored from a backup, and this token works once the operator has confirmed that."
        raise CallError(grpc.StatusCode.UNAUTHENTICATED, "RESTORE_UNCONFIRMED", message)
    if has_lapsed(token):
        message = "The sign-in provider has not vouched for you lately. Sign in to the console, and this works again."
        raise CallError(grpc.StatusCode.UNAUTHENTICATED, "SIGN_IN_UNCONFIRMED", message)
    require_scope(token, str(metadata[METHOD_KEY]))
    if not is_operator(token) and str(metadata[METHOD_KEY]).rpartition("/")[2] in _RUN_DRAFTS:
        raise RefusedError("Only the operator may check, test or compare policy files.")
    _token.set(token)
    calling_operator.set(token.owner if is_operator(token) else "")
    return "user", token.owner


def require_scope_for_grants(method: str, request: bytes) -> None:
    """Saving a routine gives the grants that it lists, which the scope `routines` alone must not."""
    kind: Any = {"CreateRoutine": CreateRoutineRequest, "UpdateRoutine": UpdateRoutineRequest}.get(method)
    if kind and kind.FromString(request).spec.grants:
        require_scope(current_token(), "/housekey.v1.GrantService/CreateGrant")


def require_scope(token: Row, method: str) -> None:
    if scope := missing_scope(token.scopes, method):
        message = f"This call needs the scope {scope}, and the token has: {', '.join(token.scopes)}."
        raise CallError(grpc.StatusCode.PERMISSION_DENIED, "MISSING_SCOPE", message, scope=scope)


async def require_live_token(database: Database) -> None:
    """The database is asked, since another replica may revoke it."""
    token = await find_token(database, current_token().digest)
    if token is None or has_lapsed(token) or (is_operator(current_token()) and not is_operator(token)):
        raise token_ended()


async def until_token_ends(database: Database) -> None:
    while True:
        await asyncio.sleep(_RECHECK_SECONDS)
        await require_live_token(database)
