"""Any CalDAV server. An event's id is its URL, and for one of a series also # and its original start."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urljoin
from xml.etree import ElementTree

from housekey.agent.harness.accounts.calendars.interface import Calendars, Change
from housekey.agent.harness.accounts.calendars.objects import CalendarObject
from housekey.agent.harness.outputs import ToolError
from housekey.formats.documents.events import Event

_NAMES = {"d": "DAV:", "c": "urn:ietf:params:xml:ns:caldav"}
_DECLARED = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in _NAMES.items())
_QUERY = f"""<c:calendar-query {_DECLARED}><d:prop><c:calendar-data/></d:prop><c:filter><c:comp-filter name="VCALENDAR">
<c:comp-filter name="VEVENT"><c:time-range start="{{:%Y%m%dT%H%M%SZ}}" end="{{:%Y%m%dT%H%M%SZ}}"/></c:comp-filter>
</c:comp-filter></c:filter></c:calendar-query>"""
_AS_CALENDAR = {"Content-Type": "text/calendar; charset=utf-8"}
_MAX_REDIRECTS = 5


@dataclass(frozen=True)
class _Principal:
    home: str
    addresses: list[str]
    schedules: bool


class CalDav(Calendars):
    _known: _Principal | None = None

    async def _ask(self, method: str, url: str, depth: int, body: str) -> dict[str, ElementTree.Element]:
        """Each resource's URL, with what the server says of it."""
        for _ in range(_MAX_REDIRECTS):
            headers = {"Depth": str(depth), "Content-Type": "application/xml"}
            reply = await self.call(method, url, (301, 302, 307, 308), content=body, headers=headers)
            url = urljoin(str(reply.url), reply.headers["Location"] if reply.is_redirect else "")
            if not reply.is_redirect:
                listed = ElementTree.fromstring(reply.content).findall("d:response", _NAMES)
                return {urljoin(url, each.findtext("d:href", "", _NAMES).strip()): each for each in listed}
        raise ToolError("The server redirects too often.")

    async def _properties(self, url: str, depth: int, *names: str) -> dict[str, ElementTree.Element]:
        wanted = "".join(f"<{name}/>" for name in names)
        return await self._ask(
            "PROPFIND", url, depth, f"<d:propfind {_DECLARED}><d:prop>{wanted}</d:prop></d:propfind>"
        )

    async def _links(self, url: str, *names: str) -> list[list[str]]:
        base, found = next(iter((await self._properties(url, 0, *names)).items()), (url, ElementTree.Element("")))
        links = (found.findall(f".//{name}/d:href", _NAMES) for name in names)
        return [[urljoin(base, link.text.strip()) for link in each if link.text] for each in links]

    async def _principal(self) -> _Principal:
        if not self._known:
            (own,) = await self._links("/.well-known/caldav", "d:current-user-principal")
            names = ("c:calendar-home-set", "c:calendar-user-address-set", "c:schedule-outbox-URL")
            homes, addresses, outboxes = await self._links(own[0], *names)
            mails = [each[7:].lower() for each in addresses if each.lower().startswith("mailto:")]
            login = self.connection.user.lower()
            self._known = _Principal(homes[0], mails + [login] * ("@" in login), bool(outboxes))
        return self._known

    async def tells_guests(self) -> bool:
        return (await self._principal()).schedules

    async def calendars(self) -> dict[str, str]:
        names = ("d:resourcetype", "d:displayname", "c:supported-calendar-component-set")
        found = {}
        for url, each in (await self._properties((await self._principal()).home, 1, *names)).items():
            kinds = [kind.get("name") for kind in each.findall(".//c:comp", _NAMES)] or ["VEVENT"]
            if each.find(".//d:resourcetype/c:calendar", _NAMES) is not None and "VEVENT" in kinds:
                found[url] = each.findtext(".//d:displayname", "", _NAMES) or url
        return found

    async def _or_first(self, calendar: str) -> str:
        if not (url := calendar or next(iter(await self.calendars()), "")):
            raise ToolError("The account has no calendar.")
        return url

    async def events(self, calendar: str, start: datetime, end: datetime) -> list[Event]:
        query = _QUERY.format(start.astimezone(UTC), end.astimezone(UTC))
        found = await self._ask("REPORT", await self._or_first(calendar), 1, query)
        texts = {url: each.findtext(".//c:calendar-data", "", _NAMES) for url, each in found.items()}
        return [event for url, text in texts.items() if text for event in CalendarObject(url, text).between(start, end)]

    async def _load(self, event_id: str) -> tuple[CalendarObject, dict[str, str]]:
        """With the header that keeps a write from undoing another's."""
        reply = await self.call("GET", event_id.partition("#")[0])
        return CalendarObject(event_id, reply.text), {"If-Match": tag} if (tag := reply.headers.get("ETag")) else {}

    async def _save(self, stored: CalendarObject, condition: dict[str, str]) -> None:
        await self.call("PUT", stored.url, content=stored.as_bytes(), headers=_AS_CALENDAR | condition)

    async def _organiser(self, change: Change) -> str:
        if change.invited and not (await self._principal()).addresses:
            raise ToolError("The server knows no mail address of the owner's, so it cannot invite anyone.")
        return (await self._principal()).addresses[0] if change.invited else ""

    async def event(self, event_id: str) -> Event:
        return (await self._load(event_id))[0].event

    async def add(self, calendar: str, change: Change) -> str:
        # The same event gets the same name, since an approval holds only for the very request that it showed.
        uid = hashlib.sha256(repr((self.connection.id, change)).encode()).hexdigest()[:32]
        stored = CalendarObject.new(f"{(await self._or_first(calendar)).rstrip('/')}/{uid}.ics", uid)
        stored.apply(change, await self._organiser(change))
        await self._save(stored, {"If-None-Match": "*"})
        return stored.url

    async def change(self, event_id: str, change: Change) -> None:
        stored, condition = await self._load(event_id)
        stored.apply(change, await self._organiser(change))
        await self._save(stored, condition)

    async def cancel(self, event_id: str) -> None:
        stored, condition = await self._load(event_id)
        if stored.occurrence is None:
            await self.call("DELETE", stored.url, headers=condition)
        else:
            stored.skip()
            await self._save(stored, condition)

    async def answer(self, event_id: str, answer: str) -> None:
        stored, condition = await self._load(event_id)
        stored.answer((await self._principal()).addresses, answer)
        await self._save(stored, condition)
