"""Puts the owner's text in place of the agent's, in a request that sends a mail. Its headers stay as they are."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass
from email.message import EmailMessage, Message
from email.policy import SMTP
from typing import Any

from housekey.common.charsets import codec_for
from housekey.formats.recipients import parse_outgoing
from housekey.sentinel.naming.mail import Mail
from housekey.sentinel.naming.previews import MAX_PREVIEW_CHARACTERS, clean

_POLICY = SMTP.clone(refold_source="none")


@dataclass(frozen=True)
class EditableMail:
    text: str
    # The request's body, with another text.
    body_with: Callable[[str], bytes]


def _with_text(source: bytes, text: str) -> bytes:
    message, _ = parse_outgoing(source)
    (part,) = _texts_in(message)
    del part["content-type"], part["content-transfer-encoding"]
    part["Content-Type"], part["Content-Transfer-Encoding"] = "text/plain; charset=utf-8", "base64"
    # In base64, so that no line of it can be taken for a boundary, or be changed on the way.
    part.set_payload(base64.encodebytes(text.replace("\n", "\r\n").encode()).decode())
    if "mime-version" not in message:
        message["MIME-Version"] = "1.0"
    return message.as_bytes(policy=_POLICY)


def _texts_in(message: EmailMessage) -> list[Message]:
    return [each for each in message.walk() if each.get_content_maintype() == "text" and not each.get_filename()]


def editable(mail: Mail, place: str, document: Any) -> EditableMail | None:
    """None unless the mail has exactly one text. With an HTML twin, a reader could be shown the agent's words.

    `place` is the action's key `mail`. `document` is the request's body, if that is JSON.
    """
    texts, (form, _, field) = _texts_in(mail.message), place.partition(":")
    is_placed = form != "json" or (isinstance(document, dict) and isinstance(document.get(field), str))
    if not is_placed or [each.get_content_type() for each in texts] != ["text/plain"]:
        return None

    def body_with(text: str) -> bytes:
        if form == "graph" and document:
            body = {"body": {"contentType": "text", "content": text}}
            return json.dumps(document | ({field: document[field] | body} if field else body)).encode()
        data = _with_text(mail.source, text)
        if form == "json":
            return json.dumps(document | {field: base64.urlsafe_b64encode(data).decode()}).encode()
        return base64.b64encode(data) if form == "graph" else data

    data = texts[0].get_payload(decode=True)
    assert isinstance(data, bytes)
    text = data.decode(codec_for(texts[0].get_content_charset("utf-8")) or "utf-8", "replace").replace("\r\n", "\n")
    return EditableMail(clean(text), body_with) if len(text) <= MAX_PREVIEW_CHARACTERS else None
