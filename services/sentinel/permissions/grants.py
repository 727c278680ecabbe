"""Stores grants, and narrows them down for a request. Whether one holds is for the Rego to say."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import batched, islice, zip_longest
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Row, insert_row
from housekey.common.errors import HousekeyError
from housekey.formats.targets import read_targets
from housekey.sentinel.audit import chain
from housekey.sentinel.naming.routes import fits
from housekey.sentinel.naming.selection import MAX_TARGET_LENGTH, MAX_TARGETS
from housekey.sentinel.tables import grant_keys, grants

# A pattern is filed under its literal start or end, cut back to a separator or to one of these lengths.
_AFFIX_LENGTHS = (4, 8, 12, 16, 24, 32)
_SEPARATOR = re.compile(r"[\W_]")
_MAX_SEPARATORS = 12

_KEY_SLOTS = [f"key_{index}" for index in range(24)]
_SCOPE_SLOTS = [f"scope_{index}" for index in range(6)]
_FOR_POLICY = (
    "id",
    "action",
    "targets",
    "wildcards",
    "account",
    "scope",
    "scope_id",
    "routine_revision",
    "approval_id",
    "seconded",
)

_filed = sa.select(grant_keys.c.grant_position).where(grant_keys.c.key.in_(list(map(sa.bindparam, _KEY_SLOTS))))
_CANDIDATES = sa.select(*(grants.c[name] for name in (*_FOR_POLICY, "owner", "expire_time"))).where(
    grants.c.position.in_(_filed),
    ~grants.c.held,
    # As an expression, so that the database does not prefer this column's index to the keys.
    grants.c.scope_id.concat("").in_(list(map(sa.bindparam, _SCOPE_SLOTS))),
)
_FEW = 200
_first_few = sa.select(grants.c.action).where(grants.c.owner == sa.bindparam("owner")).limit(_FEW)
_action = _first_few.subquery().c.action
_ACTIONS = sa.select(_action, sa.func.count().label("total")).group_by(_action)
_CROWD = sa.select(sa.func.count()).select_from(
    sa.select(grant_keys.c.key).where(grant_keys.c.key == sa.bindparam("key")).limit(100).subquery()
)


def _key(*parts: str) -> str:
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=12).hexdigest()


def _starts(text: str) -> list[str]:
    """Shortest first. Those of a text include all those of any start of it."""
    separators = (found.end() for found in islice(_SEPARATOR.finditer(text), _MAX_SEPARATORS))
    return [text[:length] for length in sorted({*_AFFIX_LENGTHS, *separators}) if length <= len(text)]


def filings_of(pattern: str) -> list[str]:
    """The places where a pattern with a `*` may be filed."""
    start, *_, end = pattern.casefold().split("*")
    filings = [*("<" + each for each in _starts(start)[-1:]), *(">" + each for each in _starts(end[::-1])[-1:])]
    return sorted(filings, key=len, reverse=True) or ["*"]


def filings_that_could_match(target: str) -> list[str]:
    text = target.casefold()
    return ["*", "=" + text, *("<" + each for each in _starts(text)), *(">" + each for each in _starts(text[::-1]))]


def _keys_for(connection: Connection, grant: Row) -> Iterator[str]:
    if grant.scope == "once":
        yield _key(grant.owner, grant.action, "#" + grant.scope_id)
        return
    for target in grant.targets:
        filings = filings_of(target) if grant.wildcards and "*" in target else ["=" + target.casefold()]
        # Thousands of patterns may share an end, such as a mail domain, and differ at the start.
        keys = [_key(grant.owner, grant.action, each) for each in filings]
        yield min(keys, key=lambda key: connection.scalar(_CROWD, {"key": key}) or 0) if keys[1:] else keys[0]


def checked_patterns(patterns: Sequence[str], action: str = "", are_typed: bool = True) -> list[str]:
    """Those of a stored grant may come from a request, so reading them again could widen it."""
    if not patterns or not all(map(str.strip, patterns)):
        raise HousekeyError("A grant needs a target; '*' stands for any.")
    targets = read_targets(patterns, action) if are_typed else list(dict.fromkeys(patterns))
    if len(targets) > MAX_TARGETS or not all(len(each) <= MAX_TARGET_LENGTH and each.isprintable() for each in targets):
        raise HousekeyError(f"A grant takes up to {MAX_TARGETS} targets of {MAX_TARGET_LENGTH:,} printable characters.")
    return targets


def create_grant(connection: Connection, owner: str, **values: Any) -> Row:
    grant = insert_row(connection, grants, owner=owner, **values)
    keys = [{"owner": owner, "grant_position": grant.position, "key": key} for key in set(_keys_for(connection, grant))]
    connection.execute(grant_keys.insert(), keys)
    chain.append(connection, owner, "grant", {"event": "created"} | _on_record(grant))
    return grant


def end_grants(connection: Connection, owner: str, why: str, *conditions: sa.ColumnElement[bool]) -> list[Row]:
    ended = list(connection.execute(grants.delete().where(grants.c.owner == owner, *conditions).returning(grants)))
    for grant in ended:
        chain.append(connection, owner, "grant", {"event": why} | _on_record(grant))
    return ended


def granted_actions(connection: Connection, owner: str) -> set[str] | None:
    """Most requests are reads, which seldom have a grant to look for. None if there are too many grants to tell."""
    found = connection.execute(_ACTIONS, {"owner": owner}).all()
    return {each.action for each in found} if sum(each.total for each in found) < _FEW else None


def candidate_grants(
    connection: Connection, run: Row, action: str, targets: tuple[str, ...], digest: str
) -> list[dict[str, Any]]:
    """Every grant that could cover the request, and few others."""
    scope_ids = ("", digest, run.id, run.parent_id, run.conversation_id, run.routine_id)
    scopes = dict(zip(_SCOPE_SLOTS, scope_ids, strict=True))
    found = {
        grant.id: _for_policy(grant)
        for keys in batched(_keys_to_look_up(run.owner, action, targets, digest), len(_KEY_SLOTS))
        for grant in connection.execute(_CANDIDATES, scopes | dict(zip_longest(_KEY_SLOTS, keys)))
        if grant.owner == run.owner and any(fits(granted, target) for granted in grant.targets for target in targets)
    }
    return [found[grant_id] for grant_id in sorted(found)]


# Each decision looks twice: before it asks OPA, and as it records the answer.
@lru_cache(maxsize=32)
def _keys_to_look_up(owner: str, action: str, targets: tuple[str, ...], digest: str) -> list[str]:
    filings = {"#" + digest, *(filing for target in targets for filing in filings_that_could_match(target))}
    return [_key(owner, action, filing) for filing in filings]


def _for_policy(grant: Row) -> dict[str, Any]:
    expire_ms = grant.expire_time and int(grant.expire_time.timestamp() * 1000)
    return {name: getattr(grant, name) for name in _FOR_POLICY} | {"expire_ms": expire_ms}


def _on_record(grant: Row) -> dict[str, Any]:
    details = _for_policy(grant)
    return {"grant_id": details.pop("id"), **details}
