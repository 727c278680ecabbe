"""One request to the console: who makes it, what it says, and the ways to answer it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import grpc
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from housekey.common.database.engine import Database, Row
from housekey.common.errors import HousekeyError
from housekey.common.home import FIRST_USER, Home
from housekey.common.rpc.messages import storable
from housekey.common.times import parse_duration
from housekey.gateway.api.own_client import Api
from housekey.gateway.console.changes import Changes
from housekey.gateway.console.guards import Site
from housekey.gateway.users.accounts import is_operator
from housekey.gateway.users.sso import SingleSignOn
from housekey.v1.approvals_pb2 import ListApprovalsRequest
from housekey.v1.feed_pb2 import ListFeedItemsRequest, ListFeedItemsResponse
from housekey.v1.notices_pb2 import ListNoticesRequest, ListNoticesResponse
from housekey.v1.restores_pb2 import GetRestoreRequest

_COUNT_SECONDS = 2

type Handler = Callable[["Visit"], Awaitable[Response]]
# By method and path, such as "GET /runs/{id}".
HANDLERS: dict[str, Handler] = {}


def route(method_and_path: str) -> Callable[[Handler], Handler]:
    """Of two routes that fit a request, the one that was marked first gets it."""
    return lambda handler: HANDLERS.setdefault(method_and_path, handler)


async def render_in_thread(template: str, /, **values: Any) -> str:
    """A hostile text may take long, and the other services share this process. Jinja is loaded by the first page."""

    def render() -> str:
        from housekey.gateway.console import rendering

        return rendering.render(template, **values)

    return await asyncio.to_thread(render)


async def _unread(listing: Awaitable[ListFeedItemsResponse | ListNoticesResponse]) -> int:
    """An approval must still be answerable while the scheduler is down."""
    try:
        return (await listing).unread_count
    except grpc.aio.AioRpcError:
        return 0


@dataclass
class Visit:
    request: Request
    site: Site
    home: Home
    database: Database
    changes: Changes
    api: Api
    sso: SingleSignOn
    session: Row | None = None
    form: FormData = field(default_factory=FormData)
    # The user's time zone. Empty until they have one.
    zone: str = ""

    def __getitem__(self, name: str) -> str:
        """A part of the path, a field of the form, or else a parameter. Empty if there is none."""
        return self.text(name).strip()

    def text(self, name: str) -> str:
        given = self.form if self.request.method == "POST" else self.request.query_params
        value = self.request.path_params.get(name) or given.get(name, "")
        return storable(value).replace("\r\n", "\n") if isinstance(value, str) else ""

    def words(self, name: str) -> list[str]:
        return self[name].replace(",", " ").split()

    def number(self, name: str) -> int:
        if not (written := self[name] or "0").isdecimal() or len(written) > 9:
            raise HousekeyError(f"{written[:100]!r} is not a whole number of up to nine digits.")
        return int(written)

    def duration(self, name: str) -> timedelta | None:
        return parse_duration(self[name]) if self[name] else None

    @property
    def user(self) -> str:
        return str(self.session.owner) if self.session else ""

    @property
    def is_operator(self) -> bool:
        return self.session is not None and is_operator(self.session)

    @property
    def is_first_user(self) -> bool:
        return self.user == FIRST_USER

    async def render(self, template: str, /, **values: Any) -> str:
        return await render_in_thread(template, visit=self, **values)

    async def page(self, template: str, /, **values: Any) -> Response:
        """Values that are calls under way are awaited, all at once."""
        values["pending"] = self.api.approvals.ListApprovals(ListApprovalsRequest(include_referred=True))
        values["restored"] = self.api.restores.GetRestore(GetRestoreRequest())
        values["unread_items"] = _unread(
            self.api.feed.ListFeedItems(ListFeedItemsRequest(page_size=1), timeout=_COUNT_SECONDS)
        )
        values["unread_notices"] = _unread(self.api.notices.ListNotices(ListNoticesRequest(page_size=1)))
        calls = {name: value for name, value in values.items() if isinstance(value, Awaitable)}
        values |= zip(calls, await asyncio.gather(*calls.values()), strict=True)
        return HTMLResponse(await self.render(template, **values))

    async def part(self, template: str, /, **values: Any) -> Response:
        """The answer to a form, shown in its place for output."""
        return JSONResponse({"html": await self.render(f"parts/{template}", **values)})


def done(message: str = "", location: str = "") -> Response:
    """The answer to a form that changed something. The browser loads the location, or else its page again."""
    return JSONResponse({"message": message, "location": location})
