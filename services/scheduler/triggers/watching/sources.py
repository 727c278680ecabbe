"""One look at a feed, a page, a mailbox or a calendar."""

import asyncio
import base64
import json
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode, urljoin, urlsplit

from housekey.common.errors import StateError
from housekey.common.proxy_client.system_runs import Reply, SystemRun
from housekey.common.times import parse_duration
from housekey.scheduler.routines.specs import require_url
from housekey.scheduler.triggers.filters import fits
from housekey.scheduler.triggers.watching.accounts import Account, look_at_calendar, look_at_mailbox
from housekey.scheduler.triggers.watching.sightings import Item, Sighting
from housekey.v1.connections_pb2 import Connection
from housekey.v1.proxy_pb2 import OpenProxyResponse
from housekey.v1.routines_pb2 import Watch

MAX_BYTES = 5 << 20
_SECONDS, _MAX_REDIRECTS = 45, 5
# A server's clock may differ from ours.
_OVERLAP = timedelta(hours=1)
_IN_URLS = "%/:=&?#~+!$,;'@()*[]"
_CALDAV_QUERY = """<?xml version="1.0" encoding="utf-8"?>
<c:calendar-query xmlns:d="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav"><d:prop><c:calendar-data/></d:prop>
<c:filter><c:comp-filter name="VCALENDAR"><c:comp-filter name="VEVENT"><c:time-range start="{:%Y%m%dT%H%M%SZ}"/>
</c:comp-filter></c:comp-filter></c:filter></c:calendar-query>"""


def _host_of(url: str) -> str:
    """With its port only if that is unusual, as a browser sends it."""
    parts = urlsplit(url)
    return parts.netloc.removesuffix(":443" if parts.scheme == "https" else ":80")


def connection_for(watch: Watch, proxy: OpenProxyResponse) -> Connection | None:
    place = getattr(watch, watch.WhichOneof("source") or "")
    # The account with the plain variable comes first.
    connections = sorted(proxy.connections, key=lambda each: len(each.env))
    if "://" in place:
        host = _host_of(place)
        return next((each for each in connections if any(fits(pattern, host) for pattern in each.hosts)), None)
    if found := next(
        (each for each in connections if place in (each.connector, f"{each.connector}/{each.account}")), None
    ):
        return found
    raise StateError(f"{place} is not connected; run `housekey connect {place.partition('/')[0]}`.")


def actions_for(watch: Watch, proxy: OpenProxyResponse) -> list[str]:
    connection = connection_for(watch, proxy)
    return ["web.read", *(f"{connection.connector}.{verb}" for verb in ("read", "search") if connection)]


@dataclass(frozen=True)
class Look:
    run: SystemRun
    watch: Watch
    zone: str
    time: datetime
    last_time: datetime | None
    is_seen: Callable[[str], Awaitable[bool]]

    async def take(self) -> Sighting:
        watch, connection = self.watch, connection_for(self.watch, self.run.proxy)
        if watch.page:
            return Sighting(lines=await self._extract("page", await self._fetch(watch.page)))
        try:
            if watch.feed or (watch.calendar and "://" in watch.calendar):
                return Sighting([Item(**each) for each in await self._listed(connection)])
            assert connection
            account = Account(connection, partial(self._get_json, connection), self._since, self.is_seen)
            if watch.mailbox:
                return await look_at_mailbox(account)
            ahead = parse_duration(watch.before) if watch.before else None
            return await look_at_calendar(account, self.time, ahead, self._started_by)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise StateError("The reply does not fit the service's API.") from None

    @property
    def _since(self) -> datetime:
        return (self.last_time or self.time) - _OVERLAP

    async def _listed(self, connection: Connection | None) -> Any:
        url = self.watch.feed or self.watch.calendar
        if self.watch.feed or not (connection and connection.user):
            return await self._extract("feed" if self.watch.feed else "calendar", await self._fetch(url))
        login = base64.b64encode(f"{connection.user}:{self.run.proxy.environment[connection.env]}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Depth": "1", "Content-Type": "application/xml"}
        reply = await self._send("REPORT", url, headers, _CALDAV_QUERY.format(self.time).encode())
        return await self._extract("caldav", (url, _require_success(url, reply)))

    @property
    def _started_by(self) -> datetime:
        """What began while nobody looked is still reported, as long as it lasts."""
        return self.last_time or self.time

    async def _get_json(self, connection: Connection, url: str, query: dict[str, Any]) -> Any:
        headers = {"Authorization": f"Bearer {self.run.proxy.environment[connection.env]}"}
        reply = await self._send("GET", f"{url}?{urlencode(query, quote_via=quote)}".removesuffix("?"), headers)
        return json.loads(_require_success(url, reply).body)

    async def _fetch(self, url: str) -> tuple[str, Reply]:
        """With no credential. Returns where the redirects led."""
        for _ in range(_MAX_REDIRECTS + 1):
            reply = await self._send("GET", url, {"User-Agent": "Housekey", "Accept": "*/*"})
            if reply.status not in (301, 302, 303, 307, 308) or "Location" not in reply.headers:
                return url, _require_success(url, reply)
            # Headers are read as Latin-1, so this gives back the bytes that were sent.
            require_url(url := urljoin(url, quote(reply.headers["Location"], _IN_URLS, "latin-1")))
        raise StateError(f"It redirects more than {_MAX_REDIRECTS} times.")

    async def _send(self, method: str, url: str, headers: dict[str, str], body: bytes | None = None) -> Reply:
        parts = urlsplit(url)
        try:
            plain = parts._replace(netloc=_host_of(url).encode("idna").decode(), fragment="").geturl()
            reply = await self.run.send(method, quote(plain, _IN_URLS), headers, body, _SECONDS, MAX_BYTES)
        except (OSError, UnicodeError) as error:
            raise StateError(f"{parts.netloc} gave no answer ({type(error).__name__}).") from None
        if len(reply.body) > MAX_BYTES:
            raise StateError(f"The reply of {parts.netloc} is larger than the limit of {MAX_BYTES >> 20} MiB.")
        return reply

    async def _extract(self, kind: str, fetched: tuple[str, Reply]) -> Any:
        """In a process of its own, so that a document made to be slow or huge cannot hold up the services."""
        url, reply = fetched
        order = {"kind": kind, "url": url, "content_type": reply.headers.get("Content-Type", ""), "zone": self.zone}
        order |= {
            "select": self.watch.select,
            "time": self.time.isoformat(),
            "started_by": self._started_by.isoformat(),
        }
        order["until"] = (self.time + parse_duration(self.watch.before)).isoformat() if self.watch.before else ""
        command = (sys.executable, "-P", "-m", "housekey.scheduler.triggers.watching.extraction")
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe, env={})
        try:
            output, _ = await process.communicate(json.dumps(order).encode() + b"\n" + reply.body)
        finally:
            if process.returncode is None:
                process.kill()
        answer = json.loads(output) if process.returncode == 0 else {"error": "takes too much time or memory to read"}
        if "error" in answer:
            raise StateError(f"What {urlsplit(url).netloc} sent {answer['error']}.")
        return answer["found"]


def _require_success(url: str, reply: Reply) -> Reply:
    """None of the server's own words are used, since the owner is shown this as Housekey's."""
    if reply.refusal:
        raise StateError(f"The request was refused: {reply.refusal}")
    if reply.status not in (200, 207):
        raise StateError(f"{urlsplit(url).netloc} answered HTTP {reply.status}.")
    return reply
