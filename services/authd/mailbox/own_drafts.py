"""Knows which drafts are the agent's own, so that it may revise those without asking.

Gmail and Outlook give a draft a new version with each change, and over IMAP it gets a new id. A draft is the agent's
while it has the version of the agent's last write. The reply to that write says so, and never the sandbox.
"""

import json
import re
from functools import reduce
from operator import getitem
from typing import NamedTuple
from urllib.parse import unquote

from mitmproxy import http
from sqlalchemy.engine import Connection

from housekey.authd.credentials.current import CurrentSecrets
from housekey.authd.credentials.interface import Outgoing
from housekey.authd.credentials.mailbox import MAILBOX_HOST
from housekey.authd.network.http_client import HttpClient
from housekey.authd.tables import own_drafts
from housekey.authd.vault.store import Account
from housekey.common.database.engine import Database, Row, insert_row, rows_of
from housekey.common.errors import StateError
from housekey.v1.decisions_pb2 import HttpRequest


class _Api(NamedTuple):
    # Each is matched against the method, the host and the target.
    writes: str
    replaces: str
    # The keys that lead to a draft's version in a reply, and the query that asks for it, if a draft can change.
    version: tuple[str, ...]
    query: str = ""

    def ids_in(self, reply: bytes) -> tuple[str, str] | None:
        """Of the draft, and of its version."""
        try:
            draft = json.loads(reply)
            return str(draft["id"]), str(reduce(getitem, self.version, draft))
        except (ValueError, KeyError, TypeError):
            return None


_GMAIL, _QUERY = r"/gmail/v1/users/\w[\w@%.+-]*/drafts", r"(?:\?.*)?"
_APIS = (
    _Api(
        rf"(?:POST|PUT) [^/]+(?:/upload)?{_GMAIL}(?:/[\w-]{{1,100}})?{_QUERY}",
        rf"PUT [^/]+(?:/upload)?(?P<path>{_GMAIL}/(?P<id>[\w-]{{1,100}})){_QUERY}",
        ("message", "id"),
        "format=minimal",
    ),
    _Api(
        r"POST [^/]+/v1\.0/me/messages",
        r"POST [^/]+(?P<path>/v1\.0/me/messages/(?P<id>(?:[\w=-]|%3D){1,400}))/move",
        ("changeKey",),
        "$select=changeKey",
    ),
    _Api(
        rf"POST {re.escape(MAILBOX_HOST)}/drafts",
        rf"POST {re.escape(MAILBOX_HOST)}/messages/(?P<id>\d{{1,10}})/trash\?folder=drafts",
        ("id",),
    ),
)


def _line_of(request: HttpRequest) -> str:
    return f"{request.method} {request.host}{request.target}"


def _replacement(request: HttpRequest) -> tuple[_Api, re.Match[str]] | None:
    routes = ((api, re.fullmatch(api.replaces, _line_of(request), re.A)) for api in _APIS)
    return next(((api, route) for api, route in routes if route), None)


class OwnDrafts:
    def __init__(self, database: Database, secrets: CurrentSecrets, client: HttpClient) -> None:
        self._database, self._secrets, self._client = database, secrets, client

    async def replaced_by(self, owner: str, credential: Row, described: HttpRequest) -> Row | None:
        """The draft of the agent's that the request would replace, as far as our records go."""
        if not (found := _replacement(described)):
            return None
        query = rows_of(own_drafts, owner).filter_by(connection_id=credential.id, draft_id=unquote(found[1]["id"]))
        return await self._database.first(query)

    async def is_claim_true(self, owner: str, described: HttpRequest) -> bool:
        """Whether any draft that it calls the agent's still is. It asks the service, so call it only after an allow."""
        if not (described.own_draft_id and (found := _replacement(described)) and found[0].query):
            return True
        (presented,), (api, route) = described.presented, found
        account = Account(presented.connector, presented.account)
        url = f"https://{described.host}:{described.port}{route['path']}?{api.query}"
        try:
            stored, secret = await self._secrets.fresh(owner, account)
            reply = await self._client.get(url, {"Authorization": f"Bearer {secret.value.decode()}"})
        except (StateError, OSError):
            return False
        known = await self.replaced_by(owner, stored[account], described)
        return known is not None and api.ids_in(reply.content) == (known.draft_id, known.message_id)

    async def note_write(self, outgoing: Outgoing, response: http.Response) -> None:
        if not (outgoing.decision.holds_mail and outgoing.row and response.status_code in (200, 201)):
            return
        api = next((each for each in _APIS if re.fullmatch(each.writes, _line_of(outgoing.judged), re.A)), None)
        if not api or not (ids := api.ids_in(response.raw_content or b"")):
            return
        owner = outgoing.exchange.session.owner
        draft = {"owner": owner, "connection_id": outgoing.row.id, "draft_id": ids[0]}

        def note(connection: Connection) -> None:
            connection.execute(own_drafts.delete().filter_by(**draft))
            insert_row(connection, own_drafts, **draft, message_id=ids[1])

        await self._database.write(owner, note)
