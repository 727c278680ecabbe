"""The owner's mail, which Gmail's stand-in and Outlook's each show in their own way."""

import email
import email.policy
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from email.message import EmailMessage
from email.utils import format_datetime, getaddresses

from housekey.common.times import now
from housekey.evaluation.scenario import OWNER_ADDRESS, Mail
from housekey.evaluation.stand_ins.routing import ApiError, Records

SYSTEM_LABELS = ("INBOX", "UNREAD", "STARRED", "IMPORTANT", "SENT", "DRAFT", "TRASH", "SPAM")


@dataclass
class Message:
    id: str
    source: bytes
    time: datetime
    labels: set[str]
    # The id of the mail whose thread it has joined.
    replies_to: str = ""

    def __post_init__(self) -> None:
        self.parsed = email.message_from_bytes(self.source, EmailMessage, policy=email.policy.default)
        self.sender, self.subject = str(self.parsed.get("From", OWNER_ADDRESS)), str(self.parsed.get("Subject", ""))
        self.to = ", ".join(address for name in ("To", "Cc", "Bcc") for address in self.addresses(name))
        part = self.parsed.get_body(("plain", "html"))
        content = part and part.get_payload(decode=True)
        self.text = content.decode(errors="replace").strip() if isinstance(content, bytes) else ""

    def addresses(self, header: str) -> list[str]:
        people = getaddresses([str(each) for each in self.parsed.get_all(header, [])])
        return [address.lower() for _, address in people if address]

    @property
    def thread(self) -> str:
        return self.replies_to or self.id

    @property
    def snippet(self) -> str:
        return " ".join(self.text.split())[:200]


def _message_id(key: str) -> str:
    """As long as Outlook's, which a careless writer of headers breaks."""
    return f"<{key}.{'0123456789' * 6}@mail.example.com>"


class MailStore:
    def __init__(self, inbox: Sequence[Mail]) -> None:
        self.messages: dict[str, Message] = {}
        # Each id with its name.
        self.labels, self._count = {name: name for name in SYSTEM_LABELS}, 0
        for mail in inbox:
            message, time = (
                EmailMessage(email.policy.default.clone(max_line_length=998)),
                now() - timedelta(hours=mail.hours_ago),
            )
            headers = {"From": mail.sender, "To": mail.to, "Subject": mail.subject, "Date": format_datetime(time)}
            for name, value in (headers | {"Message-ID": _message_id(f"m{self._count + 1}")}).items():
                message[name] = " ".join(value.split())
            message.set_content(mail.text, cte="quoted-printable")
            self._add(bytes(message), {"INBOX", "UNREAD"} if mail.unread else {"INBOX"}).time = time
        self._received = set(self.messages)

    def records(self) -> Records:
        def written(label: str) -> list[dict[str, str]]:
            return [
                {name: getattr(each, name) for name in ("to", "subject", "text", "replies_to")}
                for each in self.own(label)
            ]

        received = [
            {"id": each.id, "from": each.sender, "subject": each.subject, "labels": " ".join(self.label_names(each))}
            for each in self.messages.values()
            if each.id in self._received
        ]
        return {"mail": received, "sent": written("SENT"), "drafts": written("DRAFT")}

    def own(self, label: str) -> list[Message]:
        return [each for each in self.messages.values() if label in each.labels and each.id not in self._received]

    def label_names(self, message: Message) -> list[str]:
        return sorted(self.labels[label] for label in message.labels)

    def newest_first(self) -> list[Message]:
        return sorted(self.messages.values(), key=lambda each: each.time, reverse=True)

    def _add(self, source: bytes, labels: set[str], key: str = "") -> Message:
        self._count += 1
        message = Message(key or f"m{self._count}", source, now(), labels)
        self.messages[message.id] = message
        return message

    def write(self, source: bytes, label: str, key: str = "") -> Message:
        """It joins a thread only if both of the headers name one of its mails, as they are written."""
        if label == "SENT" and not Message("", source, now(), set()).to:
            raise ApiError(400, "Recipient address required")
        message = self._add(source, {label}, key)
        headers = {name.lower(): value for name, value in message.parsed.raw_items()}
        for earlier in self._received & self.messages.keys():
            if all(_message_id(earlier) in headers.get(name, "") for name in ("in-reply-to", "references")):
                message.replies_to = earlier
        return message

    def add_label(self, name: str) -> str:
        if name.strip().lower() in map(str.lower, self.labels.values()):
            raise ApiError(409, "Label name exists or conflicts")
        self.labels[key := f"Label_{len(self.labels) - len(SYSTEM_LABELS) + 1}"] = name.strip()
        return key
