"""Outlook's mail through Microsoft Graph: folders, searching, marks, drafts and sending."""

import base64
import re

from housekey.evaluation.demo.local_server import Reply
from housekey.evaluation.scenario import OWNER_ADDRESS
from housekey.evaluation.stand_ins.mail_store import SYSTEM_LABELS, MailStore, Message
from housekey.evaluation.stand_ins.routing import ApiError, Call, Json, Routes, find, json_reply
from housekey.sentinel.naming.graph_mail import RECIPIENT_HEADERS, as_mime
from housekey.sentinel.naming.unclear import UnclearError

_FOLDERS = {"inbox": "INBOX", "sentitems": "SENT", "drafts": "DRAFT", "deleteditems": "TRASH", "junkemail": "SPAM"}
_MARKS = {"UNREAD", "STARRED"}
# Real ids end in =, which must survive a URL.
_ONE = r"/v1.0/me/messages/(\w+)="


def person(address: str) -> Json:
    return {"emailAddress": {"name": "", "address": address}}


def _as_json(message: Message) -> Json:
    files = [
        {
            "@odata.type": "#microsoft.graph.fileAttachment",
            "name": each.get_filename(),
            "contentType": each.get_content_type(),
        }
        | {
            "contentBytes": base64.b64encode(
                data if isinstance(data := each.get_payload(decode=True), bytes) else b""
            ).decode()
        }
        for each in message.parsed.iter_attachments()
    ]
    return {name: list(map(person, message.addresses(header))) for name, header in RECIPIENT_HEADERS.items()} | {
        "id": f"{message.id}=",
        "changeKey": " ".join([*sorted(message.labels), str(hash(message.source))]),
        "internetMessageId": str(message.parsed.get("Message-ID", "")),
        "from": person([*message.addresses("From"), OWNER_ADDRESS][0]),
        "receivedDateTime": f"{message.time:%Y-%m-%dT%H:%M:%SZ}",
        "subject": message.subject,
        "bodyPreview": message.snippet,
        "body": {"contentType": "text", "content": message.text},
        "isRead": "UNREAD" not in message.labels,
        "flag": {"flagStatus": "flagged" if "STARRED" in message.labels else "notFlagged"},
        "attachments": files,
    }


def _selected(call: Call, message: Message) -> Json:
    whole = _as_json(message)
    names = call.parameter("$select").split(",") if call.parameter("$select") else whole.keys() - {"attachments"}
    return {name: whole[name] for name in ("id", *names, call.parameter("$expand")) if name in whole}


class Outlook:
    hosts, variable, paths = ("graph.microsoft.com",), "OUTLOOK_TOKEN", "/v1.0/me"

    def __init__(self, store: MailStore) -> None:
        self._store, self._messages = store, store.messages
        self.routes: Routes = {
            "GET /v1.0/me": lambda call: {"mail": OWNER_ADDRESS},
            "GET /v1.0/me/mailFolders": lambda call: {
                "value": [{"id": k, "displayName": v} for k, v in self._folders().items()]
            },
            "POST /v1.0/me/mailFolders": lambda call: {"id": store.add_label(call.body["displayName"])},
            r"GET /v1.0/me(?:/mailFolders/(\w+))?/messages": self._list,
            f"GET {_ONE}": lambda call, key: _selected(call, find(self._messages, key)),
            rf"GET {_ONE}/\$value": lambda call, key: Reply(
                200, find(self._messages, key).source, {"Content-Type": "text/plain"}
            ),
            f"PATCH {_ONE}": self._mark,
            f"POST {_ONE}/move": self._move,
            f"POST {_ONE}/send": self._send_draft,
            "POST /v1.0/me/messages": lambda call: json_reply(_as_json(self._write(call, "DRAFT", "")), 201),
            "POST /v1.0/me/sendMail": lambda call: self._write(call, "SENT", "message") and Reply(202),
        }

    def _folders(self) -> dict[str, str]:
        own = {key: name for key, name in self._store.labels.items() if key not in SYSTEM_LABELS}
        return {name: name.title() for name in (*_FOLDERS, "archive")} | own

    def _labels_of(self, folder: str) -> set[str]:
        find(self._folders(), folder if folder in self._folders() else (folder := folder.lower()))
        return {_FOLDERS.get(folder, folder)} - {"archive"}

    def _list(self, call: Call, folder: str | None) -> Json:
        search, conditions, order = (call.parameter(f"${name}") for name in ("search", "filter", "orderby"))
        if (search and (conditions or order)) or (conditions and not conditions.startswith(order.partition(" ")[0])):
            raise ApiError(400, "The restriction or sort order is too complex for this operation.")
        since = re.search(r"receivedDateTime g[et] (\S+)", conditions)
        terms = re.findall(r"(from:)?([^\s:]+)", re.sub(r'\\?"|\bAND\b', "", search).lower())
        found = [
            each
            for each in self._store.newest_first()
            if (folder is None or each.labels - _MARKS == self._labels_of(folder))
            and ("isRead eq false" not in conditions or "UNREAD" in each.labels)
            and (not since or _as_json(each)["receivedDateTime"] >= since[1])
            and all(
                word in (each.sender if key else f"{each.sender} {each.subject} {each.text}").lower()
                for key, word in terms
            )
        ]
        return {"value": [_selected(call, each) for each in found[: int(call.parameter("$top", "10"))]]}

    def _mark(self, call: Call, key: str) -> Json:
        now = _as_json(message := find(self._messages, key)) | call.body
        marks = {"UNREAD": not now["isRead"], "STARRED": now["flag"]["flagStatus"] == "flagged"}
        message.labels = (message.labels - _MARKS) | {name for name, is_set in marks.items() if is_set}
        return _as_json(message)

    def _move(self, call: Call, key: str) -> Reply:
        message, labels = find(self._messages, key), self._labels_of(call.body["destinationId"])
        # What was sent stays sent, and nothing else becomes so.
        message.labels = (message.labels & {*_MARKS, "SENT"}) | (labels - {"SENT"})
        return json_reply(_as_json(message), 201)

    def _write(self, call: Call, label: str, field: str) -> Message:
        if call.headers.get_content_type() == "text/plain":
            return self._store.write(base64.b64decode(call.data, validate=True), label)
        try:
            return self._store.write(as_mime(call.body, field), label)
        except UnclearError as error:
            raise ApiError(400, str(error)) from None

    def _send_draft(self, call: Call, key: str) -> Reply:
        self._store.write(find({each.id: each for each in self._store.own("DRAFT")}, key).source, "SENT", key)
        return Reply(202)
