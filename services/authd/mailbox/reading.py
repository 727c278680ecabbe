"""A stored message as the agent sees it: decoded, and with its one-time secrets already removed."""

import re
from collections.abc import Iterator
from email.message import Message
from typing import Any

from imapclient import IMAPClient

from housekey.authd.mailbox.folders import Folder, require_message
from housekey.authd.mailbox.imap import MAX_MESSAGE_BYTES
from housekey.authd.mailbox.problems import MailboxError
from housekey.formats.mail import mime
from housekey.formats.mail.markup import Page
from housekey.formats.mail.redaction import redact_in_place

MAX_TEXT_CHARACTERS = 200_000
_SNIPPET_CHARACTERS = 200
_STUB_WORDS = 50
_LISTED_HEADERS = ("from", "to", "cc", "subject", "date")
_OTHER_HEADERS = ("bcc", "reply-to", "message-id", "in-reply-to", "references")
_RARE_HEADERS = ("auto-submitted", "precedence", "authentication-results")


class Letter:
    def __init__(self, uid: int, fetched: dict[bytes, Any]) -> None:
        """Raises ValueError if the message cannot be checked for secrets."""
        self._uid, self._flags = uid, fetched.get(b"FLAGS", ())
        self._message = mime.parse(fetched.get(b"BODY[]") or fetched.get(b"BODY[]<0>") or b"")
        redact_in_place(self._message)
        parts = list(_shown_parts(self._message))
        self.attachments = [part for part in parts if not _is_body(part)]
        self.text = "\n\n".join(_text_of(part) for part in parts if _is_body(part))

    def header(self, name: str) -> str:
        return ", ".join(mime.header_text(value) for value in self._message.get_all(name, []))

    def summary(self) -> dict[str, Any]:
        return self._heading() | {
            "snippet": " ".join(self.text[: 5 * _SNIPPET_CHARACTERS].split())[:_SNIPPET_CHARACTERS]
        }

    def in_full(self) -> dict[str, Any]:
        attachments = [
            {
                "number": number,
                "name": mime.file_name(part),
                "type": part.get_content_type(),
                "bytes": len(bytes_of(part)),
            }
            for number, part in enumerate(self.attachments, 1)
        ]
        return {
            **self._heading(),
            **{name.replace("-", "_"): self.header(name) for name in _OTHER_HEADERS},
            **{name.replace("-", "_"): self.header(name) for name in _RARE_HEADERS if name in self._message},
            "text": self.text[:MAX_TEXT_CHARACTERS],
            "text_is_cut": len(self.text) > MAX_TEXT_CHARACTERS,
            "attachments": attachments,
        }

    def _heading(self) -> dict[str, Any]:
        flags = {"unread": rb"\Seen" not in self._flags, "flagged": rb"\Flagged" in self._flags}
        return {"id": self._uid, **{name: self.header(name) for name in _LISTED_HEADERS}, **flags}


def fetch_whole(client: IMAPClient, folder: Folder, uid: int) -> dict[bytes, Any]:
    """With its secrets still in it."""
    client.select_folder(folder.name, readonly=True)
    if require_message(client, folder, uid) > MAX_MESSAGE_BYTES:
        raise MailboxError(413, f"The message is larger than the {MAX_MESSAGE_BYTES >> 20} MiB that can be read.")
    return dict(client.fetch([uid], ["FLAGS", "BODY.PEEK[]"]).get(uid, {}))


def read(client: IMAPClient, folder: Folder, uid: int) -> Letter:
    fetched = fetch_whole(client, folder, uid)
    try:
        return Letter(uid, fetched)
    except ValueError as error:
        raise MailboxError(
            422, f"The message is withheld: it cannot be checked for one-time codes, as {error}."
        ) from None


def bytes_of(part: Message) -> bytes:
    return b"".join(each.as_bytes() for each in _children(part)) if part.is_multipart() else mime.content_of(part)


def _children(part: Message) -> list[Message]:
    return [each for each in part.get_payload() if isinstance(each, Message)]


def _shown_parts(part: Message) -> Iterator[Message]:
    if part.get_content_maintype() != "multipart":
        yield part
        return
    shown = [leaf for child in _children(part) for leaf in _shown_parts(child)]
    if part.get_content_subtype() == "alternative":
        plain, html = (
            [each for each in shown if _is_body(each) and each.get_content_subtype() == kind]
            for kind in ("plain", "html")
        )
        if plain and html:
            hidden = plain if _is_stub(*("\n".join(map(_text_of, each)) for each in (plain, html))) else html
            shown = [each for each in shown if each not in hidden]
    yield from shown


def _is_stub(plain: str, html: str) -> bool:
    """Such as "View this mail in a browser": it is short, and lacks most of the other version's words."""
    own, others = (set(re.findall(r"\w+", re.sub(r"https?://\S+", "", each).casefold())) for each in (plain, html))
    return not plain.strip() or (len(own) < max(len(others), _STUB_WORDS) and 2 * len(others - own) > len(others))


def _is_body(part: Message) -> bool:
    is_text = part.get_content_type() in ("text/plain", "text/html")
    return is_text and part.get_content_disposition() != "attachment" and not mime.file_name(part)


def _text_of(part: Message) -> str:
    text = mime.decode(mime.content_of(part), part.get_content_charset())[0]
    return (Page(text).text if part.get_content_subtype() == "html" else text.replace("\r\n", "\n")).strip()
