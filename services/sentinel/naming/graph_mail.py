"""Microsoft Graph takes a mail as JSON too. This writes it as MIME, to be judged like any other."""

import re
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from typing import Any

from housekey.formats.recipients import parse_outgoing
from housekey.sentinel.naming.mail import decode_base64
from housekey.sentinel.naming.unclear import UnclearError

RECIPIENT_HEADERS = {"toRecipients": "To", "ccRecipients": "Cc", "bccRecipients": "Bcc", "replyTo": "Reply-To"}
FILE_FIELDS = ("@odata.type", "name", "contentType", "contentBytes")
_MAX_ITEMS = 200
# When the library folds a long name it drops its quotes, and a bracket in it could then hide the next address.
_UNFOLDED = SMTP.clone(max_line_length=None)


def _fields(node: Any, *known: str) -> dict[str, Any]:
    """Any other field could name a recipient, as an extended property can."""
    if not isinstance(node, dict) or not set(node) <= set(known):
        raise UnclearError(f"its message has a field that cannot be checked, beside {', '.join(known)}")
    return node


def _items(node: Any) -> list[Any]:
    if not isinstance(node, list) or len(node) > _MAX_ITEMS:
        raise UnclearError(f"its message has a field that is no list of up to {_MAX_ITEMS} items")
    return node


def _literal(text: str) -> str:
    """Graph takes a field as it is, where MIME would decode a word, or end the headers at a line end."""
    if re.search(r"=\?|[\x00-\x08\x0a-\x1f]", text):
        raise UnclearError("its message has a name or a subject with a control character or an encoded word")
    return text


def _address(recipient: Any) -> Address:
    # Exchange looks up a recipient who has only a name, so the address must be there.
    given = _fields(_fields(recipient, "emailAddress")["emailAddress"], "address", "name")
    address = Address(_literal(given.get("name", "")), addr_spec=given["address"])
    if address.addr_spec != given["address"]:
        raise UnclearError("its message has an address that could be read in two ways")
    return address


def as_mime(document: Any, field: str) -> bytes:
    """`field` holds the message, unless that is the whole document."""
    try:
        return _written(_fields(document, field, "saveToSentItems")[field] if field else document)
    except UnclearError:
        raise
    except Exception:  # the library raises errors of many kinds on hostile input
        raise UnclearError("its message is malformed") from None


def _written(node: Any) -> bytes:
    given, message = (
        _fields(node, "subject", "body", "importance", "attachments", *RECIPIENT_HEADERS),
        EmailMessage(SMTP),
    )
    meant = []
    for name, header in RECIPIENT_HEADERS.items():
        if addresses := list(map(_address, _items(given.get(name, [])))):
            message[header] = addresses
            meant += [each.addr_spec.lower() for each in addresses if header != "Reply-To"]
    # Graph gets the JSON, so the MIME that is judged must name the very same people.
    if parse_outgoing(message.as_bytes(policy=_UNFOLDED))[1] != meant:
        raise UnclearError("its recipients could be read in two ways")
    for name in ("subject", "importance"):
        if len(given.get(name, "")) > 1000:
            raise UnclearError(f"its {name} is too long")
        if name in given:
            message[name.title()] = _literal(given[name])
    body = _fields(given.get("body", {"contentType": "text"}), "contentType", "content")
    subtype = "plain" if body.get("contentType", "").lower() == "text" else "html"
    message.set_content(body.get("content", "").encode(), "text", subtype, params={"charset": "utf-8"})
    for each in _items(given.get("attachments", [])):
        if _fields(each, *FILE_FIELDS)["@odata.type"].lstrip("#") != "microsoft.graph.fileAttachment":
            raise UnclearError("its message has an attachment that is no file")
        kind, subtype = _literal(each.get("contentType", "application/octet-stream")).split("/")
        message.add_attachment(decode_base64(each["contentBytes"]), kind, subtype, filename=_literal(each["name"]))
    return message.as_bytes(policy=_UNFOLDED)
