"""Outlook, through Microsoft Graph."""

import base64
from datetime import UTC, date, datetime, time
from typing import Any

from housekey.agent.harness.accounts.access import Json, segment
from housekey.agent.harness.accounts.mail.interface import Found, Mailbox, Search, Source
from housekey.agent.harness.outputs import ToolError, as_data

_FOLDERS = {"inbox": "inbox", "archive": "archive", "sent": "sentitems", "drafts": "drafts"}
_FOLDERS |= {"trash": "deleteditems", "junk": "junkemail"}
_FIELDS = "from,toRecipients,receivedDateTime,subject,bodyPreview,isRead,flag"
_MAX_SEARCHED = 250


def _person(person: Json | None) -> str:
    named = (person or {}).get("emailAddress", {})
    return f"{named.get('name', '')} <{named['address']}>".strip() if named.get("address") else ""


def _found(each: Json) -> Found:
    people = _person(each.get("from")), ", ".join(map(_person, each["toRecipients"]))
    marks = not each["isRead"], each["flag"]["flagStatus"] == "flagged"
    return Found(each["id"], *people, each["receivedDateTime"], each["subject"] or "", each["bodyPreview"], *marks)


def _term(text: str) -> str:
    """In quotes within the quotes of $search."""
    return '\\"' + text.replace('"', " ").replace("\\", " ") + '\\"'


class Outlook(Mailbox):
    root = "/v1.0/me"

    async def address(self) -> str:
        return self.connection.identity

    async def search(self, search: Search) -> list[Found]:
        path = (
            "/messages"
            if search.folder == "all"
            else f"/mailFolders/{segment(await self._folder(search.folder))}/messages"
        )
        since = f"{datetime.combine(search.since or date(1971, 1, 1), time()).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        query: dict[str, Any]
        # Graph takes neither a filter nor an order with a search, and orders only by what leads the filter.
        if terms := [*map(_term, search.words), *[f"from:{_term(search.sender)}"] * bool(search.sender)]:
            query = {
                "$search": f'"{" AND ".join(terms)}"',
                "$top": _MAX_SEARCHED if search.unread_only else search.limit,
            }
        else:
            conditions = f"receivedDateTime ge {since}" + " and isRead eq false" * search.unread_only
            query = {"$filter": conditions, "$orderby": "receivedDateTime desc", "$top": search.limit}
        found = map(_found, (await self.get(path, query | {"$select": _FIELDS}))["value"])
        return [each for each in found if each.date >= since and (each.is_unread or not search.unread_only)][
            : search.limit
        ]

    async def _folder(self, name: str) -> str:
        if name in _FOLDERS:
            return _FOLDERS[name]
        listed = (await self.get("/mailFolders", {"$top": 250, "$expand": "childFolders"}))["value"]
        ids = {each["displayName"]: each["id"] for top in listed for each in (*top.get("childFolders", ()), top)}
        if found := next((key for shown, key in ids.items() if shown.lower() == name.lower()), None):
            return str(found)
        raise ToolError(f"There is no such folder. There are:\n{as_data('folders', ', '.join(ids))}")

    async def source(self, mail_id: str) -> Source:
        return Source((await self.call("GET", f"/messages/{segment(mail_id)}/$value")).content)

    async def _post(self, path: str, source: Source) -> Any:
        return await self.call(
            "POST", path, content=base64.b64encode(source.data), headers={"Content-Type": "text/plain"}
        )

    async def send(self, source: Source) -> None:
        await self._post("/sendMail", source)

    async def save_draft(self, source: Source) -> str:
        return str((await self._post("/messages", source)).json()["id"])

    async def send_draft(self, draft_id: str) -> None:
        await self.call("POST", f"/messages/{segment(draft_id)}/send")

    async def set_read(self, mail_id: str, is_read: bool) -> None:
        await self.call("PATCH", f"/messages/{segment(mail_id)}", json={"isRead": is_read})

    async def set_starred(self, mail_id: str, is_starred: bool) -> None:
        flag = {"flagStatus": "flagged" if is_starred else "notFlagged"}
        await self.call("PATCH", f"/messages/{segment(mail_id)}", json={"flag": flag})

    async def move(self, mail_id: str, folder: str) -> None:
        await self.call(
            "POST", f"/messages/{segment(mail_id)}/move", json={"destinationId": await self._folder(folder)}
        )
