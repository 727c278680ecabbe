"""Users whom an OpenID provider vouches for. Each is known by issuer and subject, and is asked about regularly."""

import asyncio
import logging
import re
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Any
from urllib.parse import quote

import grpc
import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Row, insert_row, rows_of, update_row
from housekey.common.database.user_deletion import has_departed
from housekey.common.errors import NotFoundError, RefusedError, StateError
from housekey.common.home import FIRST_USER, SYSTEM_OWNER
from housekey.common.rpc.clients import explain
from housekey.common.service import Service
from housekey.common.settings import Sso
from housekey.common.tasks import cancel_and_wait
from housekey.common.times import now
from housekey.gateway.tables import pairing_codes, pairings, sign_in_links, tokens, users
from housekey.gateway.users.standing import put_in_force
from housekey.v1 import sso_pb2 as pb
from housekey.v1.sso_pb2_grpc import SsoServiceStub

log = logging.getLogger(__name__)
CALLBACK_PATH = "/sign-in/callback"
_AT_ONCE = 20
# Longer than authd's requests can take together, or a refresh token that was replaced would be lost.
_PROVIDER_SECONDS = 320
_STOPPING_SECONDS, _RETRY_AFTER = 3, timedelta(seconds=10)


def _name_for(person: pb.SsoPerson) -> str:
    """Only a suggestion for a new user. It never finds an existing one."""
    return re.sub(r"[^a-z0-9.@_-]+", "-", person.name.lower())[:64].strip(".@_-")


def _groups_of(person: pb.SsoPerson) -> list[str]:
    """What a rule cannot spell is escaped, or whoever can make a group at the provider could join any here."""

    def escaped(name: str) -> str:
        is_odd_space = name != " ".join(name.split())
        unfit = "%,*" + " " * is_odd_space
        return "".join(quote(c, safe="", errors="replace") if c in unfit or not c.isprintable() else c for c in name)

    return [name for each in person.groups if len(name := escaped(each).lower()) <= 200]


def _is_in(person: pb.SsoPerson, groups: Sequence[str]) -> bool:
    return bool(set(person.groups) & set(groups))


def _is_allowed(person: pb.SsoPerson, settings: Sso) -> bool:
    return "*" in settings.allowed_groups or _is_in(person, [*settings.allowed_groups, *settings.operator_groups])


def _standing_of(person: pb.SsoPerson, settings: Sso) -> dict[str, Any]:
    """Outside the allowed groups they are only suspended, so that a slip in the settings can be undone."""
    end_time = now() + settings.max_unconfirmed * _is_allowed(person, settings)
    return {"in_operator_group": _is_in(person, settings.operator_groups), "access_end_time": end_time}


def _end_ways_in(connection: Connection, name: str) -> None:
    for table in (sign_in_links, pairing_codes, pairings, tokens):
        connection.execute(table.delete().where(table.c.owner == name))


def _remove(connection: Connection, user: Row) -> None:
    """Every way in ends for good, since the account may have been stolen. All else of theirs is kept."""
    _end_ways_in(connection, user.owner)
    update_row(connection, users, user, refresh_token="", access_end_time=now(), in_operator_group=False)


def bind(settings: Sso, name: str, subject: str, connection: Connection) -> None:
    """With no subject, they become a local user."""
    if name == FIRST_USER:
        raise StateError(f"{FIRST_USER} stays a local user, so that no provider can lock you out.")
    user, values = connection.execute(rows_of(users, name)).one(), dict[str, Any]()
    if subject and not settings.issuer:
        raise StateError("No provider is set; see [sso] in the settings.")
    if subject and (other := _user_of(settings, subject, connection)):
        raise StateError(f"That subject is bound to {other.owner} already.")
    if subject:
        _end_ways_in(connection, name)  # whoever had the name before may be someone else
        # Until they first sign in there, their routines go on as they do in an outage.
        end_time = user.access_end_time or now() + settings.max_unconfirmed
        values = {"issuer": settings.issuer, "subject": subject, "access_end_time": end_time, "check_time": now()}
    cleared = dict.fromkeys(("issuer", "subject", "access_end_time", "check_time"))
    update_row(connection, users, user, **cleared | values, refresh_token="", in_operator_group=False)


def _user_of(settings: Sso, subject: str, connection: Connection) -> Row | None:
    # A system query: the subject is what tells the owner.
    return connection.execute(sa.select(users).filter_by(issuer=settings.issuer, subject=subject)).first()


class SingleSignOn:
    def __init__(self, service: Service, origin: str) -> None:
        self._database, self._peers, self._settings = service.database, service.peers, service.settings.sso
        self._authd, self._redirect_uri = SsoServiceStub(service.peers.to("authd")), origin + CALLBACK_PATH

    @property
    def is_on(self) -> bool:
        return bool(self._settings.issuer)

    async def begin(self, proof: str) -> str:
        """Returns the provider's page."""
        request = pb.BeginSsoRequest(redirect_uri=self._redirect_uri, proof=proof)
        return str((await self._authd.BeginSso(request, **self._options())).url)

    async def finish(self, proof: str, state: str, code: str) -> str:
        """Returns the user's name. One who comes for the first time is added."""
        request = pb.FinishSsoRequest(redirect_uri=self._redirect_uri, proof=proof, state=state, code=code)
        answer = await self._authd.FinishSso(request, **self._options())
        person, settings = answer.person, self._settings
        if not _is_allowed(person, settings):
            raise RefusedError("You are in none of the groups that may use this Housekey. Ask its operator.")
        known = await self._database.look_up(partial(_user_of, settings, person.subject))
        name = known.owner if known else _name_for(person)
        taken = RefusedError(
            (f"Another account has or had the name {name}." if name else "The provider gave no name that can be used.")
            + f" Ask the operator to bind a user to your subject, which is {person.subject[:300]}"
        )
        if name in ("", SYSTEM_OWNER) or await self._database.look_up(partial(has_departed, name)):
            raise taken

        def admit(connection: Connection) -> None:
            user = connection.execute(rows_of(users, name)).first()
            user = user or insert_row(connection, users, owner=name, issuer=settings.issuer, subject=person.subject)
            if (user.issuer, user.subject) != (settings.issuer, person.subject):
                raise taken
            values = {"refresh_token": answer.refresh_token, "check_time": now() + settings.check_every}
            update_row(connection, users, user, **values, **_standing_of(person, settings))

        await self._database.write(name, admit)
        await put_in_force(self._database, self._peers, name, _groups_of(person))
        return name

    async def check_regularly(self) -> None:
        """Also with no provider in the settings: those whom one vouched for must still lapse."""
        # A system query: the queue crosses owners.
        next_ones = sa.select(users).where(users.c.check_time.is_not(None)).order_by(users.c.check_time).limit(_AT_ONCE)
        while True:
            waiting = await self._database.all(next_ones)
            if due := [each for each in waiting if each.check_time <= now()]:
                checks = [asyncio.create_task(self._check(each)) for each in due]
                try:
                    await asyncio.wait(checks)
                finally:  # a stop must not lose a refresh token that the provider has just replaced
                    await asyncio.wait(checks, timeout=_STOPPING_SECONDS)
                    await cancel_and_wait(*(each for each in checks if not each.done()))
                await asyncio.gather(*checks)
            else:
                soonest = min([self._settings.check_every, *(each.check_time - now() for each in waiting)])
                await asyncio.sleep(soonest.total_seconds())

    async def _check(self, user: Row) -> None:
        # No other replica may use the refresh token meanwhile: a provider takes a second use for theft.
        lease_end = now() + timedelta(seconds=_PROVIDER_SECONDS + 30)
        is_theirs = users.update().filter_by(owner=user.owner)
        claiming = is_theirs.filter_by(check_time=user.check_time).values(check_time=lease_end)
        if not await self._database.execute(user.owner, claiming):
            return
        # A restore has local users checked too, once.
        next_time = now() + self._settings.check_every if user.subject else None
        try:
            can_ask = user.refresh_token and user.issuer == self._settings.issuer
            groups = await self._ask_about(user) if can_ask else None
            await put_in_force(self._database, self._peers, user.owner, groups)
        except grpc.aio.AioRpcError as error:
            log.warning("Sentinel has yet to hear how %s stands: %s", user.owner, explain(error))
            next_time = now() + _RETRY_AFTER
        finally:
            releasing = is_theirs.filter_by(check_time=lease_end).values(check_time=next_time)
            await self._database.execute(user.owner, releasing)

    async def _ask_about(self, user: Row) -> list[str] | None:
        """Records the provider's answer. Returns their groups, if it told them."""
        request = pb.RenewSsoRequest(subject=user.subject, refresh_token=user.refresh_token)
        try:
            answer = await self._authd.RenewSso(request, **self._options())
        except grpc.aio.AioRpcError as error:
            answer = pb.RenewSsoResponse(refresh_token=user.refresh_token, problem=explain(error))
        if not (is_known := answer.HasField("person")):
            log.warning("The provider did not vouch for %s: %s", user.owner, answer.refusal or answer.problem)

        def record(connection: Connection) -> bool:
            if not connection.execute(rows_of(users, user.owner).filter_by(refresh_token=user.refresh_token)).first():
                return False  # they have signed in meanwhile, or were unbound
            if answer.refusal:
                _remove(connection, user)
            else:
                standing = _standing_of(answer.person, self._settings) if is_known else {}
                update_row(connection, users, user, refresh_token=answer.refresh_token, **standing)
            return is_known

        return _groups_of(answer.person) if await self._database.write(user.owner, record) else None

    def _options(self) -> Any:
        if not self.is_on:
            raise NotFoundError("This Housekey has no single sign-on.")
        return self._peers.as_owner(SYSTEM_OWNER, _PROVIDER_SECONDS)
