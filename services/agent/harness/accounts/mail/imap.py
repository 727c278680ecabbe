"""Any mailbox, through the API that authd offers for it. An id is a folder and a number, as in `inbox/7`."""

from typing import Any

from housekey.agent.harness.accounts.mail.interface import Found, Mailbox, Search, Source
from housekey.agent.harness.outputs import ToolError

_AS_MESSAGE = {"Content-Type": "message/rfc822"}


def _split(mail_id: str) -> tuple[str, str]:
    folder, _, number = mail_id.strip().rpartition("/")
    if not (folder and number.isdecimal()):
        raise ToolError("A mail's id is like inbox/7; take it from search_mail.")
    return folder, number


class Imap(Mailbox):
    async def address(self) -> str:
        return str((await self.get("/folders"))["address"])

    async def search(self, search: Search) -> list[Found]:
        query: dict[str, Any] = {"q": " ".join(search.words), "from": search.sender, "since": search.since}
        query = {name: value for name, value in (query | {"unread": search.unread_only}).items() if value}
        found = []
        for folder in await self._all_folders() if search.folder == "all" else [search.folder]:
            for each in (await self.get("/messages", query | {"folder": folder, "limit": search.limit}))["messages"]:
                sender, to, date, subject = (each.get(name, "") for name in ("from", "to", "date", "subject"))
                rest = each.get("snippet", each.get("withheld")), each.get("unread"), each.get("flagged")
                found.append(Found(f"{folder}/{each['id']}", sender, to, date, subject, *rest))
        return found

    async def _all_folders(self) -> list[str]:
        folders = [each for each in (await self.get("/folders"))["folders"] if each["role"] not in ("trash", "junk")]
        return [each["role"] or each["name"] for each in [each for each in folders if each["role"] == "all"] or folders]

    async def _on(self, method: str, mail_id: str, verb: str, **query: Any) -> bytes:
        folder, number = _split(mail_id)
        return (await self.call(method, f"/messages/{number}/{verb}", params={"folder": folder} | query)).content

    async def source(self, mail_id: str) -> Source:
        return Source(await self._on("GET", mail_id, "source"))

    async def send(self, source: Source) -> None:
        await self.call("POST", "/send", content=source.data, headers=_AS_MESSAGE)

    async def save_draft(self, source: Source) -> str:
        number = (await self.call("POST", "/drafts", content=source.data, headers=_AS_MESSAGE)).json()["id"]
        return f"drafts/{number}" if number else "that search_mail shows"

    async def send_draft(self, draft_id: str) -> None:
        folder, number = _split(draft_id)
        if folder != "drafts":
            raise ToolError("That is no draft's id; search the folder drafts for it.")
        await self.call("POST", f"/drafts/{number}/send")

    async def set_read(self, mail_id: str, is_read: bool) -> None:
        await self._on("POST", mail_id, "mark", read=is_read)

    async def set_starred(self, mail_id: str, is_starred: bool) -> None:
        await self._on("POST", mail_id, "mark", flagged=is_starred)

    async def move(self, mail_id: str, folder: str) -> None:
        if folder in ("trash", "junk"):
            await self._on("POST", mail_id, folder)
        else:
            await self._on("POST", mail_id, "move", to=folder)
