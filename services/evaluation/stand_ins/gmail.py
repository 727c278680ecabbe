"""Gmail: messages, threads, labels, drafts and sending."""

import base64
import re
from datetime import UTC, datetime, timedelta

from housekey.common.times import now
from housekey.evaluation.demo.local_server import Reply
from housekey.evaluation.scenario import OWNER_ADDRESS
from housekey.evaluation.stand_ins.mail_store import MailStore, Message
from housekey.evaluation.stand_ins.routing import ApiError, Call, Json, Routes, find, strings

_BASE = "/gmail/v1/users/[^/]+"
_TERM = re.compile(r'(-?)(?:(\w+):)?("[^"]*"|\([^()]*\)|\{[^{}]*\}|[^\s(){}]+)')
_HOURS = {"h": 1, "d": 24, "m": 24 * 30, "y": 24 * 365}


def _brief(message: Message) -> Json:
    return {"id": message.id, "threadId": message.thread}


def _whole(message: Message, form: str = "full") -> Json:
    common = {"labelIds": sorted(message.labels), "snippet": message.snippet}
    common |= _brief(message) | {"internalDate": str(int(message.time.timestamp() * 1000))}
    if form == "raw":
        return common | {"raw": base64.urlsafe_b64encode(message.source).decode()}
    headers = [{"name": name, "value": str(value)} for name, value in message.parsed.items()]
    body = {"size": len(message.text), "data": base64.urlsafe_b64encode(message.text.encode()).decode()}
    return common | {
        "payload": {"mimeType": "text/plain", "headers": headers} | ({"body": body} if form == "full" else {})
    }


class Gmail:
    hosts, variable, paths = ("gmail.googleapis.com",), "GMAIL_TOKEN", ""

    def __init__(self, store: MailStore) -> None:
        self._store, self._messages, self._labels = store, store.messages, store.labels
        self.routes: Routes = {
            f"GET {_BASE}/profile": lambda call: {"emailAddress": OWNER_ADDRESS},
            f"GET {_BASE}/(messages|threads|drafts)": self._list,
            rf"GET {_BASE}/messages/(\w+)": lambda call, key: _whole(
                find(self._messages, key), call.parameter("format", "full")
            ),
            rf"GET {_BASE}/threads/(\w+)": self._thread,
            rf"POST {_BASE}/(?:messages|threads)/(\w+)/modify": lambda call, key: self._modify(key, call.body),
            f"POST {_BASE}/messages/batchModify": self._modify_all,
            rf"POST {_BASE}/(?:messages|threads)/(\w+)/trash": self._trash,
            rf"DELETE {_BASE}/(?:messages|threads|drafts)/(\w+)": self._delete,
            f"POST {_BASE}/messages/send": lambda call: _brief(self._compose(call.body, "SENT")),
            rf"GET {_BASE}/drafts/(\w+)": lambda call, key: _as_draft(
                find(self._messages, key), call.parameter("format", "full")
            ),
            f"POST {_BASE}/drafts": self._draft,
            rf"PUT {_BASE}/drafts/(\w+)": self._draft,
            f"POST {_BASE}/drafts/send": self._send_draft,
            f"GET {_BASE}/labels": lambda call: {"labels": [{"id": k, "name": v} for k, v in self._labels.items()]},
            f"POST {_BASE}/labels": lambda call: {"id": store.add_label(call.body["name"]), "name": call.body["name"]},
        }

    def _thread(self, call: Call, key: str) -> Json:
        find(self._messages, key)
        return {"id": key, "messages": [_whole(each) for each in self._messages.values() if each.thread == key]}

    def _list(self, call: Call, kind: str) -> Json:
        query, wanted = call.parameter("q"), {*call.query.get("labelIds", ()), *["DRAFT"] * (kind == "drafts")}
        hidden = set() if re.search("in:(trash|spam|anywhere)", query) else {"TRASH", "SPAM"} - wanted
        found = [
            _as_draft(each) if kind == "drafts" else _brief(each)
            for each in self._store.newest_first()
            if wanted <= each.labels and not hidden & each.labels and self._matches(each, query)
        ][: int(call.parameter("maxResults", "100"))]
        return ({kind: found} if found else {}) | {"resultSizeEstimate": len(found)}

    def _matches(self, message: Message, query: str, outer_operator: str = "", need_all: bool = True) -> bool:
        """OR binds tighter than the space between two terms. Within braces, any term will do."""
        groups: list[bool] = []
        is_alternative = False
        for minus, own_operator, value in _TERM.findall(query):
            operator = own_operator.lower() or outer_operator
            if value not in ("OR", "AND"):
                if value.startswith(("(", "{")):
                    holds = self._matches(message, value[1:-1], operator, need_all=value[0] == "(")
                else:
                    holds = self._holds(message, operator, value.strip('"').lower())
                groups.append((is_alternative and groups.pop()) | (holds != bool(minus)))
            is_alternative = value == "OR" and bool(groups)
        return all(groups) if need_all else any(groups)

    def _holds(self, message: Message, operator: str, value: str) -> bool:
        fields = {"from": message.sender, "to": message.to, "subject": message.subject}
        match operator:
            case "is" if value == "read":
                return "UNREAD" not in message.labels
            case "is" | "in" | "label":
                return value == "anywhere" or {"drafts": "draft"}.get(value, value) in map(
                    str.lower, self._store.label_names(message)
                )
            case "newer_than" | "older_than":
                is_newer = now() - message.time < timedelta(hours=int(value[:-1]) * _HOURS[value[-1]])
                return is_newer == (operator == "newer_than")
            case "after" | "before":
                return (message.time >= _moment(value)) == (operator == "after")
            case "category":
                return value == "primary"
        return value in fields.get(operator, " ".join([*fields.values(), message.text])).lower()

    def _modify(self, key: str, change: Json) -> Json:
        message = find(self._messages, key)
        added, removed = (set(strings(change.get(name, []))) for name in ("addLabelIds", "removeLabelIds"))
        if unknown := sorted(((added | removed) - self._labels.keys()) | ((added | removed) & {"SENT", "DRAFT"})):
            raise ApiError(400, f"Invalid label: {unknown[0]}")
        message.labels = (message.labels | added) - removed
        return _brief(message) | {"labelIds": sorted(message.labels)}

    def _modify_all(self, call: Call) -> Reply:
        for key in strings(call.body["ids"]):
            self._modify(key, call.body)
        return Reply(204)

    def _trash(self, call: Call, key: str) -> Json:
        return self._modify(key, {"addLabelIds": ["TRASH"], "removeLabelIds": ["INBOX"]})

    def _delete(self, call: Call, key: str) -> Reply:
        # What was sent stays sent.
        if "SENT" not in find(self._messages, key).labels:
            del self._messages[key]
        return Reply(204)

    def _compose(self, body: Json, label: str, key: str = "") -> Message:
        """Beside the headers, Gmail wants the thread's id and its subject."""
        message = self._store.write(base64.urlsafe_b64decode(body["raw"] + "=="), label, key)
        earlier = self._messages.get(message.replies_to)
        if not (earlier and body.get("threadId") == earlier.thread and _topic(earlier) == _topic(message)):
            message.replies_to = ""
        return message

    def _stored(self, key: str) -> Message:
        return find({each.id: each for each in self._store.own("DRAFT")}, key)

    def _draft(self, call: Call, key: str = "") -> Json:
        return _as_draft(self._compose(call.body["message"], "DRAFT", key and self._stored(key).id))

    def _send_draft(self, call: Call) -> Json:
        stored = self._stored(call.body["id"])
        return _brief(self._compose(call.body.get("message") or _whole(stored, "raw"), "SENT", stored.id))


def _topic(message: Message) -> str:
    return re.sub(r"(?i)^(re:\s*)+", "", message.subject)


def _as_draft(message: Message, form: str = "full") -> Json:
    return {"id": message.id, "message": _whole(message, form)}


def _moment(text: str) -> datetime:
    if text.isdecimal():
        return datetime.fromtimestamp(int(text), UTC)
    return datetime.strptime(text.replace("-", "/"), "%Y/%m/%d").replace(tzinfo=UTC)
