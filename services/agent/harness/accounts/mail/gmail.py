"""Gmail, whose folders are labels, and whose drafts have ids of their own."""

import asyncio
import base64
import html
from datetime import datetime, time
from itertools import batched

from housekey.agent.harness.accounts.access import Json, segment
from housekey.agent.harness.accounts.mail.interface import Found, Mailbox, Search, Source
from housekey.agent.harness.outputs import ToolError

_DRAFT = "draft:"
_FOLDERS = {"inbox": "in:inbox", "archive": "-in:inbox -in:sent -in:drafts", "sent": "in:sent", "all": ""}
_FOLDERS |= {"drafts": "", "trash": "in:trash", "junk": "in:spam"}
# Google refuses many requests at once.
_AT_ONCE = 5


def _quoted(text: str) -> str:
    return '"' + text.replace('"', " ") + '"'


def _path_of(mail_id: str) -> str:
    return (
        f"/drafts/{segment(mail_id[len(_DRAFT) :])}" if mail_id.startswith(_DRAFT) else f"/messages/{segment(mail_id)}"
    )


def _message(source: Source) -> Json:
    return {"raw": base64.urlsafe_b64encode(source.data).decode()} | (
        {"threadId": source.thread} if source.thread else {}
    )


class Gmail(Mailbox):
    root = "/gmail/v1/users/me"

    async def address(self) -> str:
        return str((await self.get("/profile"))["emailAddress"])

    async def search(self, search: Search) -> list[Found]:
        terms = [_FOLDERS.get(search.folder, f"label:{_quoted(search.folder)}"), *map(_quoted, search.words)]
        terms += [f"from:{_quoted(search.sender)}"] * bool(search.sender) + ["is:unread"] * search.unread_only
        terms += [f"after:{datetime.combine(search.since, time()).timestamp():.0f}"] if search.since else []
        kind, prefix = ("drafts", _DRAFT) if search.folder == "drafts" else ("messages", "")
        query = {"q": " ".join(terms).strip(), "maxResults": search.limit}
        listed = await self.get(f"/{kind}", query | {"includeSpamTrash": search.folder in ("trash", "junk")})
        found: list[Found] = []
        for batch in batched(listed.get(kind, []), _AT_ONCE):
            found += await asyncio.gather(*(self._found(prefix + each["id"]) for each in batch))
        return found

    async def _fetch(self, mail_id: str, form: str) -> Json:
        reply = await self.get(_path_of(mail_id), {"format": form})
        return dict(reply.get("message", reply))

    async def _found(self, mail_id: str) -> Found:
        message = await self._fetch(mail_id, "metadata")
        headers = {each["name"].lower(): each["value"] for each in message["payload"].get("headers", [])}
        sender, to, date, subject = (headers.get(name, "") for name in ("from", "to", "date", "subject"))
        labels, snippet = message.get("labelIds", []), html.unescape(message.get("snippet", ""))
        return Found(mail_id, sender, to, date, subject, snippet, "UNREAD" in labels, "STARRED" in labels)

    async def source(self, mail_id: str) -> Source:
        message = await self._fetch(mail_id, "raw")
        return Source(base64.urlsafe_b64decode(message["raw"] + "=="), message["threadId"])

    async def send(self, source: Source) -> None:
        await self.call("POST", "/messages/send", json=_message(source))

    async def save_draft(self, source: Source) -> str:
        return _DRAFT + str((await self.call("POST", "/drafts", json={"message": _message(source)})).json()["id"])

    async def replace_draft(self, draft_id: str, source: Source) -> str:
        await self.call("PUT", f"/drafts/{segment(_draft(draft_id))}", json={"message": _message(source)})
        return draft_id

    async def send_draft(self, draft_id: str) -> None:
        await self.call("POST", "/drafts/send", json={"id": _draft(draft_id)})

    async def _label(self, mail_id: str, added: list[str], removed: list[str]) -> None:
        await self.call(
            "POST",
            f"{await self._message_path(mail_id)}/modify",
            json={"addLabelIds": added, "removeLabelIds": removed},
        )

    async def _message_path(self, mail_id: str) -> str:
        return _path_of((await self._fetch(mail_id, "minimal"))["id"] if mail_id.startswith(_DRAFT) else mail_id)

    async def set_read(self, mail_id: str, is_read: bool) -> None:
        await self._label(mail_id, ["UNREAD"] * (not is_read), ["UNREAD"] * is_read)

    async def set_starred(self, mail_id: str, is_starred: bool) -> None:
        await self._label(mail_id, ["STARRED"] * is_starred, ["STARRED"] * (not is_starred))

    async def move(self, mail_id: str, folder: str) -> None:
        if folder == "trash":
            await self.call("POST", f"{await self._message_path(mail_id)}/trash")
        elif folder == "inbox":
            await self._label(mail_id, ["INBOX"], ["TRASH", "SPAM"])
        else:
            added = [] if folder == "archive" else ["SPAM"] if folder == "junk" else [await self._label_id(folder)]
            await self._label(mail_id, added, ["INBOX"])

    async def _label_id(self, name: str) -> str:
        labels = (await self.get("/labels"))["labels"]
        if found := next((each for each in labels if each["name"].lower() == name.lower()), None):
            return str(found["id"])
        return str((await self.call("POST", "/labels", json={"name": name})).json()["id"])


def _draft(draft_id: str) -> str:
    if not draft_id.startswith(_DRAFT):
        raise ToolError("That is no draft's id; search the folder drafts for it.")
    return draft_id.removeprefix(_DRAFT)
