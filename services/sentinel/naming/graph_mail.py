"""Microsoft Graph takes a mail as JSON too. This writes it as MIME, to be judged like any other."""

from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from typing import Any

from housekey.sentinel.naming.mail import decode_base64
from housekey.sentinel.naming.unclear import UnclearError

RECIPIENT_HEADERS = {"toRecipients": "To", "ccRecipients": "Cc", "bccRecipients": "Bcc", "replyTo": "Reply-To"}
FILE_FIELDS = ("@odata.type", "name", "contentType", "contentBytes")
_MAX_ITEMS = 200


def _fields(node: Any, *known: str) -> dict[str, Any]:
    """Any other field could name a recipient, as an extended property can."""
    if not isinstance(node, dict) or not set(node) <= set(known):
        raise UnclearError(f"its message has a field that cannot be checked, beside {', '.join(known)}")
    return node


def _items(node: Any) -> list[Any]:
    if not isinstance(node, list) or len(node) > _MAX_ITEMS:
        raise UnclearError(f"its message has a field that is no list of up to {_MAX_ITEMS} items")
    return node


def _address(recipient: Any) -> Address:
    # Exchange looks up a recipient who has only a name, so the address must be there.
    given = _fields(_fields(recipient, "emailAddress")["emailAddress"], "address", "name")
    return Address(given.get("name", ""), addr_spec=given["address"])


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
    for name, header in RECIPIENT_HEADERS.items():
        if recipients := _items(given.get(name, [])):
            message[header] = list(map(_address, recipients))
    for name in ("subject", "importance"):
        if len(given.get(name, "")) > 1000:
            raise UnclearError(f"its {name} is too long")
        if name in given:
            message[name.title()] = given[name]
    body = _fields(given.get("body", {"contentType": "text"}), "contentType", "content")
    subtype = "plain" if body.get("contentType", "").lower() == "text" else "html"
    message.set_content(body.get("content", "").encode(), "text", subtype, params={"charset": "utf-8"})
    for each in _items(given.get("attachments", [])):
        if _fields(each, *FILE_FIELDS)["@odata.type"].lstrip("#") != "microsoft.graph.fileAttachment":
            raise UnclearError("its message has an attachment that is no file")
        kind, subtype = each.get("contentType", "application/octet-stream").split("/")
        message.add_attachment(decode_base64(each["contentBytes"]), kind, subtype, filename=each["name"])
    return message.as_bytes()
