"""Chooses one of the run's connections, and makes requests with its placeholder."""

import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote, urljoin

import httpx2

from housekey.agent.harness.outputs import ToolError, as_data
from housekey.agent.harness.pages import WAIT_SECONDS
from housekey.v1.connections_pb2 import Connection

type Accounts = Sequence[Connection]
type Json = dict[str, Any]


def api_of(connection: Connection) -> str:
    return connection.based_on or connection.connector


def segment(text: str) -> str:
    """An id, in a form that cannot lead to another route."""
    if text.strip() in ("", ".", ".."):
        raise ToolError("An id is missing; take it from a search or a list.")
    return quote(text.strip(), safe="@=")


class Service:
    """What a provider's class builds on."""

    # Where its routes begin.
    root = ""

    def __init__(self, connection: Connection, client: httpx2.AsyncClient) -> None:
        self.connection, self._client = connection, client

    async def call(self, method: str, path: str, tolerated: Sequence[int] = (), **options: Any) -> httpx2.Response:
        """`path` follows `root`, or is a whole URL. The options are those of httpx."""
        url = urljoin(f"https://{self.connection.hosts[0]}", path if "://" in path else self.root + path)
        try:
            response = await self._client.request(method, url, **options)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            doubt = "" if method in ("GET", "PROPFIND", "REPORT") else " The change may have been made; check first."
            raise ToolError(f"{self.connection.connector} gave no answer ({type(error).__name__}).{doubt}") from None
        if "Housekey-Verdict" in response.headers and response.is_error:
            raise ToolError(f"HTTP {response.status_code}\n{response.text}")
        if not response.is_success and response.status_code not in tolerated:
            raise ToolError(f"HTTP {response.status_code}\n{as_data(self.connection.connector, response.text[:2000])}")
        return response

    async def get(self, path: str, query: Mapping[str, Any] | None = None) -> Any:
        return (await self.call("GET", path, params=query)).json()


def _choose(usable: Accounts, wanted: str, what: str) -> Connection:
    names = {each.connector + f" ({each.account})" * (each.account != "default"): each for each in usable}
    if not names:
        raise ToolError(f"No {what} is connected.")
    if not wanted and len(names) == 1:
        return usable[0]
    found = [each for name, each in names.items() if wanted.strip().lower() == name.lower()]
    if not (found := found or [each for each in usable if wanted in (each.connector, each.account)]) or found[1:]:
        raise ToolError(f"Give `account` as one of: {', '.join(names)}.")
    return found[0]


@asynccontextmanager
async def opened[S](
    accounts: Accounts, wanted: str, what: str, providers: Mapping[str, Callable[[Connection, httpx2.AsyncClient], S]]
) -> AsyncIterator[S]:
    connection = _choose([each for each in accounts if api_of(each) in providers], wanted, what)
    placeholder, headers = os.environ[connection.env], {"User-Agent": "Housekey"}
    login = (connection.user, placeholder) if api_of(connection) == "caldav" and connection.user else None
    headers |= {} if login else {"Authorization": f"Bearer {placeholder}"}
    async with httpx2.AsyncClient(headers=headers, auth=login, timeout=WAIT_SECONDS) as client:
        try:
            yield providers[api_of(connection)](connection, client)
        except (LookupError, TypeError, AttributeError, SyntaxError) as error:
            raise ToolError(
                f"A reply of {connection.connector} does not fit its API ({type(error).__name__})."
            ) from None
