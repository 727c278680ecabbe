"""One look at a connected mailbox or calendar, through its own API."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parseaddr
from typing import Any
from urllib.parse import quote

from housekey.common.errors import StateError
from housekey.scheduler.triggers.watching.sightings import Item, Sighting
from housekey.v1.connections_pb2 import Connection

_MAX_PAGES = 40
_GMAIL_HOST, _GOOGLE_HOST = "gmail.googleapis.com", "www.googleapis.com"
_GMAIL = f"https://{_GMAIL_HOST}/gmail/v1/users/me"
_GOOGLE_CALENDAR = f"https://{_GOOGLE_HOST}/calendar/v3/calendars/primary/events"
_GRAPH = "https://graph.microsoft.com/v1.0/me"


@dataclass(frozen=True)
class Account:
    connection: Connection
    get: Callable[[str, dict[str, Any]], Awaitable[Any]]
    # Nothing older can be new.
    since: datetime
    is_seen: Callable[[str], Awaitable[bool]]

    def speaks(self, api: str) -> bool:
        return api == (self.connection.based_on or self.connection.connector)

    async def google_pages(self, url: str, query: dict[str, Any], name: str) -> list[Any]:
        found = []
        for _ in range(_MAX_PAGES):
            page = await self.get(url, query)
            found += page.get(name, [])
            if not page.get("nextPageToken"):
                break
            query = query | {"pageToken": page["nextPageToken"]}
        return found

    async def graph_pages(self, url: str, query: dict[str, Any]) -> list[Any]:
        found = (page := await self.get(url, query | {"$top": 100}))["value"]
        for _ in range(_MAX_PAGES):
            if not page.get("@odata.nextLink"):
                break
            found += (page := await self.get(page["@odata.nextLink"], {}))["value"]
        return list(found)


async def look_at_mailbox(account: Account) -> Sighting:
    """Each lists ids, and fetches only the messages that it has not seen."""
    if account.connection.kind == "mailbox":
        return await _imap(account)
    if account.speaks("outlook"):
        return await _outlook(account)
    if _GMAIL_HOST in account.connection.hosts:
        return Sighting(await _gmail(account))
    raise StateError(f"{account.connection.connector} is no mailbox that can be watched.")


async def _imap(account: Account) -> Sighting:
    base, found = f"https://{account.connection.hosts[0]}", list[Item]()
    # IMAP searches by days, in a zone of the server's choosing.
    query: dict[str, Any] = {"since": (account.since - timedelta(days=1)).date().isoformat()}
    listed, marks = await account.get(f"{base}/ids", query), []
    for number in listed["ids"]:  # the newest first
        if await account.is_seen(mark := f"id {listed['version']} {number}"):
            query["after_id"] = number
            break
        marks.append(mark)
    if not marks:
        return Sighting()
    query |= {"before_id": listed["ids"][0] + 1, "limit": 25}
    for _ in range(_MAX_PAGES):
        page = await account.get(f"{base}/messages", query)
        for each in page["messages"]:
            # Not by id, which changes when a message is moved out and back.
            key = repr([each.get(name) for name in ("from", "date", "subject", "snippet")] if "date" in each else each)
            found.append(Item(key, each))
        if "next_before_id" not in page:
            break
        query["before_id"] = page["next_before_id"]
    own = (await account.get(f"{base}/folders", {}))["address"].lower()
    items = [Item(each.key, each.payload, parseaddr(each.payload.get("from", ""))[1].lower() == own) for each in found]
    return Sighting(items[::-1], marks=marks)


async def _gmail(account: Account) -> list[Item]:
    query, found = {"q": f"in:inbox after:{account.since.timestamp():.0f}", "maxResults": 100}, []
    for listed in reversed(await account.google_pages(f"{_GMAIL}/messages", query, "messages")):
        if await account.is_seen(listed["id"]):
            continue
        message = await account.get(f"{_GMAIL}/messages/{quote(listed['id'], safe='')}", {"format": "metadata"})
        headers = {each["name"].lower(): each["value"] for each in message["payload"]["headers"]}
        payload = {name: headers.get(name, "") for name in ("from", "to", "cc", "subject", "date")}
        payload |= {"id": listed["id"], "snippet": message.get("snippet", ""), "labels": message.get("labelIds", [])}
        found.append(Item(listed["id"], payload, "SENT" in payload["labels"]))
    return found


def _people(listed: list[Any]) -> str:
    named = (each["emailAddress"] for each in listed if each)
    return ", ".join(f"{each.get('name') or ''} <{each.get('address') or ''}>".strip() for each in named)


def _for_graph(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


async def _outlook(account: Account) -> Sighting:
    query = {"$filter": f"receivedDateTime ge {_for_graph(account.since)}", "$orderby": "receivedDateTime desc"}
    listing = await account.graph_pages(
        f"{_GRAPH}/mailFolders/inbox/messages", query | {"$select": "receivedDateTime,internetMessageId"}
    )
    found = []
    for listed in reversed(listing):
        # Not by id, which changes when a message is moved out and back.
        if await account.is_seen(key := repr([listed["receivedDateTime"], listed.get("internetMessageId")])):
            continue
        fields = {"$select": "from,toRecipients,ccRecipients,subject,bodyPreview"}
        message = await account.get(f"{_GRAPH}/messages/{quote(listed['id'], safe='=')}", fields)
        payload = {name: _people(message[f"{name}Recipients"]) for name in ("to", "cc")}
        payload |= {"id": listed["id"], "from": _people([message.get("from")]), "date": listed["receivedDateTime"]}
        payload |= {"subject": message["subject"] or "", "snippet": message["bodyPreview"]}
        found.append(Item(key, payload, payload["from"].lower().endswith(f"<{account.connection.identity.lower()}>")))
    return Sighting(found)


async def look_at_calendar(account: Account, time: datetime, ahead: timedelta | None, started_by: datetime) -> Sighting:
    """What has changed; or with `ahead`, what starts within that time."""
    if account.speaks("outlook-calendar"):
        events = await _outlook_events(account, time, ahead)
    elif _GOOGLE_HOST in account.connection.hosts and not account.speaks("google-drive"):
        events = await _google_events(account, time, ahead)
    else:
        raise StateError(f"{account.connection.connector} is no calendar that can be watched.")
    if not ahead:
        return Sighting([Item(repr([version, *event.values()]), event) for version, event in events])
    timed = (event for _, event in events if "T" in event["start"])
    return Sighting(
        [
            Item(repr([each["id"], each["start"]]), each)
            for each in timed
            if datetime.fromisoformat(each["start"]) >= started_by
        ]
    )


async def _google_events(account: Account, time: datetime, ahead: timedelta | None) -> list[tuple[Any, dict[str, Any]]]:
    # Google refuses to look far back.
    query = {"updatedMin": max(account.since, time - timedelta(days=14)).isoformat(), "showDeleted": "true"}
    if ahead:
        query = {"singleEvents": "true", "timeMin": time.isoformat(), "timeMax": (time + ahead).isoformat()}
    found = []
    for event in await account.google_pages(_GOOGLE_CALENDAR, query, "items"):
        start, end = (
            event.get(name, {}).get("dateTime") or event.get(name, {}).get("date", "") for name in ("start", "end")
        )
        payload = {name: event.get(name, "") for name in ("id", "location", "description", "status")}
        payload |= {"title": event.get("summary", ""), "start": start, "end": end, "link": event.get("htmlLink", "")}
        found.append((event.get("sequence"), payload))
    return found


async def _outlook_events(
    account: Account, time: datetime, ahead: timedelta | None
) -> list[tuple[Any, dict[str, Any]]]:
    """Graph does not list an event that was deleted."""
    path, query = "events", {"$filter": f"lastModifiedDateTime ge {_for_graph(account.since)}"}
    if ahead:
        path, query = "calendarView", {"startDateTime": _for_graph(time), "endDateTime": _for_graph(time + ahead)}
    found = []
    for event in await account.graph_pages(f"{_GRAPH}/{path}", query):
        start, end = (
            event[name]["dateTime"][:10] if event["isAllDay"] else f"{event[name]['dateTime'][:19]}+00:00"
            for name in ("start", "end")
        )
        payload = {"id": event["id"], "location": event["location"].get("displayName", "")}
        payload |= {
            "description": event.get("bodyPreview", ""),
            "status": "cancelled" if event.get("isCancelled") else "confirmed",
        }
        payload |= {"title": event["subject"] or "", "start": start, "end": end, "link": event.get("webLink", "")}
        if not (ahead and event.get("isCancelled")):
            found.append((None, payload))
    return found
