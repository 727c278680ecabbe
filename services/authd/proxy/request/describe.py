"""Describes a request's head for Sentinel, with placeholders still in it. `body.py` adds the body."""

import asyncio
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import quote_from_bytes

from housekey.authd.credentials.interface import Credential
from housekey.authd.credentials.kinds import Kinds
from housekey.authd.credentials.placeholders import PLACEHOLDER
from housekey.authd.credentials.token import foreign_places, placeholders_in
from housekey.authd.links.given import Link
from housekey.authd.links.packages import Index
from housekey.authd.mailbox.own_drafts import OwnDrafts
from housekey.authd.mcp.pins import Pins
from housekey.authd.models.accounts import models_in
from housekey.authd.network.addresses import is_plainly_private
from housekey.authd.network.dialling import Dialler
from housekey.authd.network.urls import Origin, canonical_host, origin_of
from housekey.authd.proxy.limits import MAX_TARGET_BYTES
from housekey.authd.proxy.mitm.exchange import Exchange
from housekey.authd.proxy.mitm.messages import is_websocket
from housekey.authd.proxy.request.browsing import Browsing
from housekey.authd.proxy.request.checks import objection_to
from housekey.authd.proxy.sessions import Session
from housekey.authd.vault.store import MODEL, Account, Vault, is_dead
from housekey.common.database.engine import Row
from housekey.common.errors import StateError
from housekey.common.home import FIRST_USER
from housekey.v1 import decisions_pb2 as pb
from housekey.v1.vocabulary_pb2 import Model

PRIVATE_ADDRESS = "The host has a private, loopback or link-local address, and network.connect_to does not name it."
PRINTABLE = bytes(range(0x21, 0x7F))


@dataclass(frozen=True)
class Described:
    # With any objection of ours, so that Sentinel records the denial.
    for_sentinel: pb.DecideRequest
    url: str
    # Whose placeholder it carries, and the kind of credential that it seems to need.
    account: Account | None
    credential: Credential
    # The owner's models at its address.
    models: list[Model]
    link: Link
    is_pip_page: bool
    may_be_private: bool

    @property
    def http(self) -> pb.HttpRequest:
        return self.for_sentinel.http

    @property
    def is_model(self) -> bool:
        return bool(self.models)


@dataclass(frozen=True)
class Describer:
    vault: Vault
    dialler: Dialler
    indexes: asyncio.Future[list[Index]]
    kinds: Kinds
    drafts: OwnDrafts
    browsing: Browsing

    async def describe(self, exchange: Exchange) -> Described:
        request, session = exchange.request, exchange.session
        for_sentinel = pb.DecideRequest(run_id=session.run_id, attempt=session.attempt)
        described = for_sentinel.http
        request.data.method = request.data.method.upper()
        try:
            request.data.host = canonical_host(request.host)
            objection = objection_to(request, exchange.flow.client_conn.sni)
        except ValueError:
            request.data.host, objection = "invalid", "The host's name is not valid."
        url = _describe_head(exchange, described)

        if session.is_browser:
            return await self._describe_browsing(exchange, for_sentinel, url, objection)

        accounts = [session.placeholders.get(placeholder) for placeholder in placeholders_in(request)]
        stored = await self.vault.with_borrowed(session.owner, accounts)
        models = _describe_accounts(session, described, accounts, stored)
        objection = objection or _objection_to_accounts(accounts, stored, described.host)
        account, credential = next(iter(accounts), None), Credential()
        if not objection:
            try:
                credential = await self.kinds.recognise(request, url, stored, account)
                credential.describe(described)
            except StateError as error:
                objection = str(error)
        if (
            not objection
            and account
            and (draft := await self.drafts.replaced_by(session.owner, stored[account], described))
        ):
            described.own_draft_id = draft.draft_id
        elif f"https://{described.host}{described.target}" in session.upload_urls:
            described.own_draft_id = "upload"
        if not objection and account and (pins := Pins.of(stored[account])):
            described.mcp.CopyFrom(pins.for_sentinel())

        link = Link()
        if described.method in ("GET", "HEAD") and not models and not accounts:
            link = await session.links.look_up(url, described.method)
            described.known_link, described.acting_link, described.link_bits = link.is_given, link.acts, link.bits
        is_pip_page = "pip" in await self._describe_package(session, described, url)

        # The settings, a package index and the operator's own choice of a model are each consent to an address.
        may_be_private = (
            self.dialler.is_named_by_operator(described.host, described.port)
            or any(each.is_shared or session.owner == FIRST_USER for each in models)
            or (described.package and session.links.package_file(url) is not False)  # False: a public index listed it
        )
        if is_plainly_private(described.host) and not may_be_private:
            objection = objection or PRIVATE_ADDRESS
        for_sentinel.objection = objection
        return Described(for_sentinel, url, account, credential, models, link, is_pip_page, may_be_private)

    async def _describe_browsing(
        self, exchange: Exchange, for_sentinel: pb.DecideRequest, url: str, objection: str
    ) -> Described:
        """It knows no connection, model or package index, so it is a stranger to every host."""
        host, port = exchange.request.host, exchange.request.port
        credential, of_browser = await self.browsing.describe(exchange, for_sentinel.http, url)
        may_be_private = self.dialler.is_named_by_operator(host, port)
        is_barred = is_plainly_private(host) and not may_be_private
        for_sentinel.objection = objection or (PRIVATE_ADDRESS if is_barred else of_browser)
        return Described(for_sentinel, url, None, credential, [], Link(), False, may_be_private)

    async def _describe_package(self, session: Session, described: pb.HttpRequest, url: str) -> set[str]:
        """Returns the package managers whose index it fetches from."""
        is_plain_read = described.method in ("GET", "HEAD") and not described.has_body and not described.websocket
        if not is_plain_read or session.in_clean_room:  # the operator's index may be a private one
            return set()
        indexes, origin = await asyncio.shield(self.indexes), _origin_of(described)
        clients = {index.client for index in indexes if index.serves(origin, described.target)}
        is_listed = session.links.package_file(url) is not None
        described.package = bool(clients) or is_listed
        described.known_link |= is_listed  # so it leaves in one spelling, like any given link
        return clients


def _origin_of(described: pb.HttpRequest) -> Origin:
    return Origin(described.scheme, described.host, described.port)


def _describe_head(exchange: Exchange, described: pb.HttpRequest) -> str:
    """Returns the URL."""
    request = exchange.request
    # A placeholder changes with each attempt, and an approval must outlast it.
    target = quote_from_bytes(PLACEHOLDER.sub(b"hk_ph", request.data.path[:MAX_TARGET_BYTES]), safe=PRINTABLE)
    described.method, described.target = request.data.method[:20].decode("ascii", "replace"), target
    described.scheme, described.host, described.port = request.scheme, request.host, request.port
    described.has_body, described.websocket = exchange.has_body, is_websocket(request)
    if not exchange.has_body:
        described.body_digest = hashlib.sha256().digest()
    described.content_type = request.headers.get("content-type", "").encode(errors="replace").decode()
    described.headers = bytes(request.headers)
    described.foreign_places.extend(sorted(foreign_places(request)))
    host = f"[{request.host}]" if ":" in request.host else request.host
    return f"{request.scheme}://{host}:{request.port}{target}"


def _describe_accounts(
    session: Session, described: pb.HttpRequest, presented: list[Account | None], stored: dict[Account, Row]
) -> list[Model]:
    # A channel's run knows only its own connection, and no other run knows that one.
    of_channel = [each for each in session.placeholders.values() if each.is_for_channel]
    known = of_channel or [each for each in stored if not each.is_for_channel]
    described.connected.extend({account.connector for account in known})
    described.withheld.extend(session.withheld)
    described.in_clean_room = session.in_clean_room
    described.presented.extend(pb.Account(connector=each.connector, account=each.name) for each in presented if each)
    # A model's placeholder makes it that model or none, so one provider's key never goes to another.
    meant: Iterable[Account] = [each for each in presented if each and each.connector == MODEL.connector]
    if any(presented) and not meant:  # a connector may share its host with the model
        return []
    all_models, origin = models_in(stored), _origin_of(described)
    candidates = (all_models[each] for each in meant or session.placeholders.values() if each in all_models)
    if models := [each for each in candidates if origin_of(each.base_url) == origin]:
        described.model.CopyFrom(models[0])
    return models


def _objection_to_accounts(accounts: list[Account | None], stored: dict[Account, Row], host: str) -> str:
    for account in accounts:
        if account is None:
            return "The request holds a placeholder of another run or attempt; use the one in your environment."
        if account not in stored:
            return f"{account} was disconnected; the owner can mend that with `{account.connect_command}`."
        if is_dead(stored[account]):
            return str(stored[account].problem)
        hosts = stored[account].settings.get("hosts", ["*"])
        if not any(fnmatchcase(host, each.partition(":")[0]) for each in hosts):
            return f"The credential for {account} was given for {', '.join(hosts)}, and works only there."
    return "A request may carry only one placeholder." if len(accounts) > 1 else ""
